"""What the contamination audit found. The names of these records' fields are a file format."""

import json
from dataclasses import asdict, dataclass, field

from gistbench.records.stored import from_stored
from gistbench.serialising import json_shape

RECALL_ITEM, RECALL_ROW, RECALL_TEXT = PROBES = ("recall-item", "recall-row", "recall-text")

EVIDENCE = "evidence of exposure"
NONE_FOUND = "none found"
INCONCLUSIVE = "inconclusive"
SKIPPED = "skipped"

_EXPOSED = {EVIDENCE: True, NONE_FOUND: False}


@json_shape(add=["exposed", "effect"])
@dataclass(frozen=True)
class ProbeResult:
    """One probe of one model. `reason` says why it was skipped, or is inconclusive.

    Of the `calls`, some were `refused`, `empty` or `failed`, and the figures stand on the `tested`
    questions that are left. `rate` is the model's and `control` its control's, and `ci` is the
    interval of their difference. `guesses` has how often each of the control's guesses is right.
    """

    verdict: str
    reason: str | None = None
    calls: int = 0
    refused: int = 0
    empty: int = 0
    failed: int = 0
    tested: int = 0
    hits: int | None = None
    rate: float | None = None
    control: float | None = None
    ci: list[float] | None = None
    p_uncorrected: float | None = None
    p_value: float | None = None
    guesses: dict[str, float] = field(default_factory=dict)

    @property
    def effect(self) -> float | None:
        return None if self.rate is None or self.control is None else self.rate - self.control

    @property
    def exposed(self) -> bool | None:
        return _EXPOSED.get(self.verdict)


@json_shape(add=["exposed", "verdict"], omit=["sources"])
@dataclass(frozen=True)
class Exposure:
    """One audit of one model: figures alone, with no id or text of the log.

    `data` is the dataset's digest and `dataset` its name. `settings` tells this audit from the
    model's others. `probes` is by stage. `sources` tell the model from its namesakes: the replicas
    of its endpoint, or a local one's weights. 0.1.0 recorded none.
    """

    model: str
    data: str
    dataset: str
    settings: str
    audited: str
    probes: dict[str, ProbeResult]
    sources: list[str] = field(default_factory=list)

    def is_of(self, model: str, sources: set[str]) -> bool:
        """Whether it is of that model. Where a side has no sources, the name decides."""
        are_apart = self.sources and sources and sources.isdisjoint(self.sources)
        return self.model == model and not are_apart

    @property
    def verdict(self) -> str:
        """Nothing is "none found" unless some probe ran, and every one that ran says so."""
        verdicts = {probe.verdict for probe in self.probes.values()} - {SKIPPED}
        if EVIDENCE in verdicts:
            return EVIDENCE
        return NONE_FOUND if verdicts == {NONE_FOUND} else INCONCLUSIVE

    @property
    def exposed(self) -> bool | None:
        return _EXPOSED.get(self.verdict)

    @property
    def strength(self) -> tuple[bool, int, str]:
        """Orders a model's audits, so that a smaller or later one never hides evidence."""
        return bool(self.exposed), sum(probe.tested for probe in self.probes.values()), self.audited

    def stages_with(self, verdict: str) -> list[str]:
        return [stage for stage, probe in self.probes.items() if probe.verdict == verdict]

    def to_stored(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_stored(cls, text: str) -> "Exposure":
        stored = json.loads(text)
        probes = {stage: ProbeResult(**probe) for stage, probe in stored["probes"].items()}
        return from_stored(cls, stored, probes=probes)
