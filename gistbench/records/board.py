"""What makes results comparable (a board), and what is compared on it (entries).

The names of these records' fields are a file format: stores hold them as JSON.
"""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from gistbench.errors import InputError
from gistbench.records.rule import EvidenceRule
from gistbench.records.stored import NewerStoreError, from_stored
from gistbench.records.taste import CHUNKS_SHOWN
from gistbench.records.taxonomy import NO_TAXONOMY
from gistbench.seeds import digest
from gistbench.text import one_line

PROTOCOL_VERSION = 3
IMPORTED_PROTOCOL = 0
_FIRST_TASTE_PROTOCOL = 3

SELF_JUDGE = "self"
NO_JUDGE = "none"
EMBEDDED_PREFIX = "builtin:"
BASELINE_PREFIX = "baseline:"
CONTROL_PREFIX = "control:"

# The fields that have a short spelling of their own in a label or a signature.
_SPELLED_IN_SAMPLING = ("temperature", "max_tokens", "reasoning_effort", "extra_body")
_SPELLED_IN_LABEL = (
    "model",
    "chunk_size",
    "max_history",
    "prompt",
    "prompt_name",
    "sampling",
    "repeat",
    "given_label",
    "rename_ids",
    "taste_prompt",
    "taste_prompt_name",
)
_SPELLED_IN_SIGNATURE = (
    "data",
    "judge",
    "taxonomy",
    "rule",
    "judge_sampling",
    "use_judge",
    "test_set_size",
    "max_backing",
    "pool_size",
    "seed",
    "protocol",
)


def is_llm(name: str) -> bool:
    """Whether a model's or a judge's name stands for a language model, not something built in."""
    reserved = name.startswith((BASELINE_PREFIX, CONTROL_PREFIX, EMBEDDED_PREFIX))
    return not reserved and name not in (SELF_JUDGE, NO_JUDGE)


def check_runnable(protocol: int) -> None:
    """Refuse to be asked for any protocol but the current one."""
    if protocol != PROTOCOL_VERSION:
        raise InputError(
            f"This gistbench runs only protocol {PROTOCOL_VERSION}, not {protocol}. Boards of an "
            f"older one can still be read. Give --protocol {PROTOCOL_VERSION} for a new board."
        )


@dataclass(frozen=True)
class Sampling:
    """How a model is asked. Without `max_tokens`, the engine chooses the cap and may adapt it.

    `draw` is never sent. It only keeps one sample's replies apart from another's in the call cache.
    """

    temperature: float = 0.0
    max_tokens: int | None = None
    reasoning_effort: str | None = None
    extra_body: dict[str, Any] = field(default_factory=dict, hash=False)
    draw: str = ""

    def drawn(self, source: str) -> "Sampling":
        """The same settings, with cached replies of their own for this endpoint or checkpoint."""
        return replace(self, draw=f"{source} {self.draw}".strip())

    @property
    def departures(self) -> list[str]:
        """The settings that differ from the defaults, as they appear in a label."""
        settings = {
            "temperature": f"{self.temperature:g}" if self.temperature else None,
            "max_tokens": self.max_tokens,
            "effort": self.reasoning_effort,
            "body": digest(self.extra_body)[:6] if self.extra_body else None,
            **_other_departures(self, _SPELLED_IN_SAMPLING),
        }
        return [f"{name}={value}" for name, value in settings.items() if value is not None]


@dataclass(frozen=True)
class Entry:
    """A model with its own settings. Entries of one model count once towards the oracle's three.

    `repeat` numbers the samples of `--repeats`, and `given_label` is that of `--label`. With
    `rename_ids`, the model sees fresh ids in place of the objects' own.
    """

    model: str
    chunk_size: int = 100
    max_history: int | None = None
    prompt: str | None = None
    prompt_name: str = "custom"
    sampling: Sampling = field(default_factory=Sampling)
    repeat: int = 1
    given_label: str | None = None
    rename_ids: bool = False
    taste_prompt: str | None = None
    taste_prompt_name: str = "custom"

    def __post_init__(self) -> None:
        label = self.given_label
        if label is not None and (not label.strip() or label != one_line(label)):
            raise InputError(f"The label {label!r} must be one line of text, with single spaces.")
        for prefix in (BASELINE_PREFIX, CONTROL_PREFIX):
            if label and label.lower().startswith(prefix) and not self.model.startswith(prefix):
                raise InputError(
                    f"The label {label!r} would pass {self.model} off as a built-in "
                    f"{prefix.rstrip(':')}. Give one that does not start with {prefix!r}."
                )

    @property
    def label(self) -> str:
        """What the entry is called on its board."""
        if self.given_label:
            return _labelled(self.given_label, self._repeat_part)
        return self.default_label

    @property
    def default_label(self) -> str:
        """The model's name and what differs from the defaults: `gpt-5.4[history=200]`."""
        settings = {
            "history": self.max_history,
            "chunk": self.chunk_size if self.chunk_size != Entry.chunk_size else None,
            "prompt": _prompt_label(self.prompt_name, self.prompt),
            "taste-prompt": _prompt_label(self.taste_prompt_name, self.taste_prompt),
            "ids": "renamed" if self.rename_ids else None,
            **_other_departures(self, _SPELLED_IN_LABEL),
        }
        own = [f"{name}={value}" for name, value in settings.items() if value is not None]
        return _labelled(self.model, own + self.sampling.departures + self._repeat_part)

    @property
    def _repeat_part(self) -> list[str]:
        return [f"repeat={self.repeat}"] if self.repeat > 1 else []

    @property
    def uses_object_name(self) -> bool:
        """Whether what the dataset calls an object reaches this entry's prompt or names."""
        return any(not text or "{object_name}" in text for text in (self.prompt, self.taste_prompt))

    @property
    def taste_rows(self) -> int:
        """How many rows its taste prompt shows, if its context holds them."""
        return CHUNKS_SHOWN * self.chunk_size

    def is_like(self, other: "Entry") -> bool:
        """Whether the two have the same model and settings, whatever they are called."""
        return self.default_label == other.default_label

    @property
    def is_control(self) -> bool:
        """Controls are scored against the oracle, but never add to it."""
        return self.model.startswith(CONTROL_PREFIX)

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> "Entry":
        stored = json.loads(text)
        return from_stored(cls, stored, sampling=from_stored(Sampling, stored["sampling"]))


@dataclass(frozen=True)
class Board:
    """The settings that runs must share to be compared.

    `data` is the dataset's digest and `taxonomy` a taxonomy's signature. Without `use_judge`, the
    judge only maps categories. `holdout` is the share of each user's objects that the taste test
    hides, `is_sample` the most categories that IS is measured on, and `mapper` who maps
    names to categories where the judge does not.
    """

    data: str
    judge: str
    taxonomy: str
    rule: EvidenceRule = field(default_factory=EvidenceRule)
    judge_sampling: Sampling = field(default_factory=Sampling)
    use_judge: bool = True
    test_set_size: int = 50
    max_backing: int = 5
    pool_size: int = 1000
    seed: int = 42
    protocol: int = PROTOCOL_VERSION
    holdout: float | None = None
    is_sample: int | None = None
    mapper: str | None = None

    def __post_init__(self) -> None:
        if self.test_set_size <= self.max_backing:
            raise InputError(
                f"A test of {self.test_set_size} items with up to {self.max_backing} answers has "
                "no room for distractors. Raise --test-set-size or lower --max-backing."
            )
        for flag, value in (("--holdout", self.holdout), ("--is-sample", self.is_sample)):
            if value and not self.use_judge:
                raise InputError(f"{flag} needs a judge. Leave out --no-judge.")
        if self.mapper and self.taxonomy == NO_TAXONOMY:
            raise InputError("--mapper has nothing to map under --no-taxonomy. Leave one out.")

    @property
    def tests_taste(self) -> bool:
        return bool(self.holdout) and self.protocol >= _FIRST_TASTE_PROTOCOL

    @property
    def has_held_out_stage(self) -> bool:
        """Whether its interests were made from the visible rows, and tried on the hidden ones."""
        return bool(self.holdout) and self.protocol < _FIRST_TASTE_PROTOCOL

    @property
    def oracle_data(self) -> str | None:
        """The digest of the rows that its oracle is made from. An imported board has no rows."""
        if self.imported:
            return None
        return f"{self.data}@{self.holdout}" if self.has_held_out_stage else self.data

    def is_judged_by(self, entry: Entry) -> bool:
        """Whether the entry's own model gave the verdicts on it."""
        return self.use_judge and self.judge in (SELF_JUDGE, entry.model)

    @property
    def judge_label(self) -> str:
        return _labelled(self.judge, self.judge_sampling.departures)

    @property
    def settings(self) -> dict[str, str]:
        """Each part of the signature, by name. A new field joins it unless at its default."""
        tests = f"{self.max_backing}of{self.test_set_size},pool{self.pool_size}"
        rule, seed = self.rule.signature, str(self.seed)
        if self.imported:  # the fields hold only the defaults
            rule = tests = seed = "unknown"
        return {
            "data": self.data[:12],
            "judge": self.judge_label,
            "taxonomy": self.taxonomy,
            "rule": rule,
            "is": tests if self.use_judge else "off",
            **_other_departures(self, _SPELLED_IN_SIGNATURE),
            "seed": seed,
            "protocol": str(self.protocol),
        }

    @property
    def signature(self) -> str:
        """One line to print beside every score."""
        return "|".join(f"{name}:{value}" for name, value in self.settings.items())

    def differences(self, other: "Board") -> dict[str, tuple[str, str]]:
        """The parts of the two signatures that differ, each with ours and theirs."""
        ours, theirs = self.settings, other.settings
        return {
            "IS" if name == "is" else name: (ours.get(name, "off"), theirs.get(name, "off"))
            for name in {**ours, **theirs}
            if ours.get(name) != theirs.get(name)
        }

    @property
    def approximate(self) -> bool:
        return self.judge.startswith(EMBEDDED_PREFIX)

    @property
    def imported(self) -> bool:
        """Whether it holds verdicts alone, with no histories, citations, tests or settings."""
        return self.protocol == IMPORTED_PROTOCOL

    @property
    def is_older(self) -> bool:
        """Whether its protocol no longer runs, so that it can be read but not added to."""
        return self.protocol < PROTOCOL_VERSION

    def require_current(self, purpose: str) -> None:
        """Refuse an older board, for a `purpose` that needs its prompts or would add to it."""
        if self.is_older:
            origin = "was imported" if self.imported else f"is of protocol {self.protocol}"
            raise InputError(
                f"This board {origin}, so it can be read, but not used {purpose}. Make a new one "
                f"with `gistbench run --protocol {PROTOCOL_VERSION}`."
            )

    @property
    def caveats(self) -> list[str]:
        """What must be said wherever this board's scores appear."""
        caveats = []
        if self.imported:
            caveats.append(
                "Settings unknown: these verdicts were imported from the reference implementation, "
                "which records no evidence rule, IS settings or seed."
            )
        if self.approximate:
            caveats.append(
                f"Approximate: {self.judge} is an embedded judge. These scores are not comparable "
                "with an LLM judge's."
            )
        elif self.mapper and self.mapper.startswith(EMBEDDED_PREFIX):
            caveats.append(f"Categories were mapped by {self.mapper}, which is approximate.")
        if self.judge == SELF_JUDGE:
            caveats.append("Self-judged: each model judged itself, so a lenient model gains.")
        if not self.use_judge:
            caveats.append(
                "No judge: citations are taken at their word, IS and the score are not measured, "
                "and models are ranked by IG_F1."
            )
        return caveats

    def sampling_of(self, entry: Entry) -> Sampling:
        """How the entry's model is asked on this board.

        Each repeat, and each seed above temperature 0, is a sample that reuses no other's replies.
        """
        sampling = entry.sampling
        if not (sampling.temperature or sampling.extra_body.get("temperature") or entry.repeat > 1):
            return sampling
        return replace(sampling, draw=f"seed {self.seed}, repeat {entry.repeat}")

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> "Board":
        stored = json.loads(text)
        if stored["protocol"] > PROTOCOL_VERSION:
            raise NewerStoreError(f"a board of protocol {stored['protocol']}")
        rule = from_stored(EvidenceRule, stored["rule"], signals=tuple(stored["rule"]["signals"]))
        sampling = from_stored(Sampling, stored["judge_sampling"])
        return from_stored(cls, stored, rule=rule, judge_sampling=sampling)


def _other_departures(record: Any, spelled: Collection[str]) -> dict[str, str]:
    """The fields that differ from their defaults, but for those `spelled` in a shorter way.

    So no setting can be left out of a label or a signature, and a new one renames no old board.
    """
    return {
        one.name.replace("_", "-"): str(getattr(record, one.name))
        for one in fields(record)
        if one.name not in spelled and getattr(record, one.name) != one.default
    }


def _prompt_label(name: str, text: str | None) -> str | None:
    return f"{name}@{digest(text)[:6]}" if text else None


def _labelled(name: str, departures: list[str]) -> str:
    return f"{name}[{','.join(departures)}]" if departures else name
