"""Describe a dataset, and find what in it will hurt a run."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from gistbench.data.dataset import Dataset
from gistbench.data.rows import IS_POSITIVE, Array
from gistbench.files import shown
from gistbench.records.board import Board
from gistbench.records.engagement import EXPLICIT, SIGNALS, DatasetConfig
from gistbench.records.rule import EvidenceRule
from gistbench.text import plural

_LONG_TEXT = 2000
_IS_EXPLICIT = np.array([signal in EXPLICIT for signal in SIGNALS])


class Spread(NamedTuple):
    """How a count varies over users."""

    min: float
    p25: float
    median: float
    p75: float
    max: float
    mean: float

    @classmethod
    def of(cls, values: Array) -> "Spread":
        quartiles = np.percentile(values, [0, 25, 50, 75, 100]).tolist()
        return cls(*(round(value, 2) for value in [*quartiles, float(values.mean())]))


@dataclass(frozen=True)
class Hazard:
    """Something that will hurt a run. `kind` is a stable key, and `count` is what it counts."""

    kind: str
    count: int
    message: str


@dataclass(frozen=True)
class Inspection:
    name: str
    digest: str
    users: int
    objects: int
    engagements: int
    signals: dict[str, int]
    history_lengths: Spread
    config: DatasetConfig
    rule: EvidenceRule
    dropped: dict[str, int]
    findings: list[Hazard]

    def to_json(self) -> dict[str, object]:
        return vars(self) | {
            "history_lengths": self.history_lengths._asdict(),
            "config": dataclasses.asdict(self.config),
            "rule": self.rule.describe(),
            "findings": [dataclasses.asdict(finding) for finding in self.findings],
        }


def inspect_dataset(dataset: Dataset) -> Inspection:
    """The dataset's figures, under the default evidence rule."""
    rule = EvidenceRule(dataset.config.signals)
    return Inspection(
        dataset.name,
        dataset.digest,
        len(dataset.user_ids),
        dataset.object_count,
        dataset.engagement_count,
        dataset.rows.signal_counts,
        Spread.of(np.bincount(dataset.rows.users.codes)),
        dataset.config,
        rule,
        dict(dataset.tally.dropped.most_common()),
        [*_of_histories(dataset, rule), *_of_objects(dataset), *_of_times(dataset)],
    )


def _of_histories(dataset: Dataset, rule: EvidenceRule) -> Iterator[Hazard]:
    rows = dataset.rows
    pairs, times = rows.users.paired_with(rows.objects), np.nan_to_num(rows.times, nan=-np.inf)

    def example(row: int) -> str:
        return f"user {shown(rows.users.at(row))}, object {shown(rows.objects.at(row))}"

    # Each user's rows for an object come together, led by the one that speaks for it.
    order = np.lexsort((-times, ~_IS_EXPLICIT[rows.signals], pairs))
    starts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    sizes = np.diff(starts, append=len(order))

    repeated = np.sort(order[np.repeat(sizes > 1, sizes)])
    keys = np.column_stack(
        [pairs[repeated], rows.signals[repeated], times[repeated].view(np.int64)]
    )
    copies = np.delete(repeated, np.unique(keys, axis=0, return_index=True)[1])
    if len(copies):
        yield Hazard(
            "duplicate_rows",
            len(copies),
            f"{plural(len(copies), 'duplicate row')} (first: {example(copies[0])}). "
            "They lengthen the prompts, and count once as evidence.",
        )

    positives = np.add.reduceat(IS_POSITIVE[rows.signals[order]].astype(np.int64), starts)
    if len(torn := order[starts[(positives > 0) & (positives < sizes)]]):
        yield Hazard(
            "conflicting_signals",
            len(torn),
            f"{plural(len(torn), 'conflict')}, where a user has both a positive and a negative "
            f"signal for an object (such as {example(torn[0])}). Explicit beats implicit, then "
            "the latest wins.",
        )

    speaking = order[starts]
    counts = np.zeros((len(rows.users.values), len(SIGNALS)), np.int64)
    np.add.at(counts, (rows.users.codes[speaking], rows.signals[speaking]), 1)
    held = zip(rows.users.values.to_pylist(), counts.tolist(), strict=True)
    hopeless = [u for u, n in held if not rule.enough_positives(dict(zip(SIGNALS, n, strict=True)))]
    if hopeless:
        yield Hazard(
            "users_below_rule",
            len(hopeless),
            f"{plural(len(hopeless), 'user')} with too few positives to meet the evidence rule "
            f"(such as {shown(min(hopeless))}). No model can verify an interest for them: "
            "`gistbench convert --min-history` leaves short histories out.",
        )


def _of_objects(dataset: Dataset) -> Iterator[Hazard]:
    objects, texts = dataset.rows.objects, dataset.rows.texts
    _, rows = np.unique(objects.paired_with(texts), return_index=True)
    lengths = pc.utf8_length(texts.values).to_numpy()[texts.codes[rows]]
    swallowed = texts.matching(rf"(?s)\n.*({'|'.join(SIGNALS)})")[texts.codes[rows]]
    checks = {
        "empty_texts": (lengths == 0, "with no text", "They cannot support an interest."),
        "long_texts": (
            lengths > _LONG_TEXT,
            f"with a text of over {_LONG_TEXT:,} characters",
            "Such texts fill a model's context, and cost tokens.",
        ),
        "rows_inside_texts": (
            swallowed,
            "whose text seems to hold other rows",
            "Look for a stray double quote in the file.",
        ),
        "changing_texts": (
            np.bincount(objects.codes[rows])[objects.codes[rows]] > 1,
            "with more than one text",
            "Check that an id stands for one thing.",
        ),
        "shared_texts": (
            (np.bincount(texts.codes[rows])[texts.codes[rows]] > 1) & (lengths > 0),
            "with the same text as another",
            "A judge cannot tell them apart, which lowers specificity.",
        ),
    }
    for kind, (flagged, what, effect) in checks.items():
        if count := len(np.unique(objects.codes[rows[flagged]])):
            first = shown(objects.at(rows[flagged][0]))
            yield Hazard(
                kind, count, f"{plural(count, 'object')} {what} (such as {first}). {effect}"
            )
    if dataset.object_count < Board.test_set_size:
        yield Hazard(
            "few_objects",
            dataset.object_count,
            f"Only {plural(dataset.object_count, 'object')}, and a specificity test has "
            f"{Board.test_set_size}. Smaller tests are easier.",
        )


def _of_times(dataset: Dataset) -> Iterator[Hazard]:
    if count := int(np.isnan(dataset.rows.times).sum()):
        effect = (
            "They count as the oldest, in file order."
            if dataset.rows.timed
            else "A user's first rows count as the newest."
        )
        yield Hazard("untimed_rows", count, f"{plural(count, 'row')} with no time. {effect}")
