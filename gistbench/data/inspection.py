"""Describe a dataset, and find what in it will hurt a run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gistbench.data.dataset import Dataset
from gistbench.data.layout import OBJECT, SIGNAL, TEXT, TIME, USER
from gistbench.data.rows import Array, for_each_value, has_times, signal_counts
from gistbench.files import shown
from gistbench.records.board import Board
from gistbench.records.engagement import EXPLICIT, POSITIVE, SIGNALS, DatasetConfig
from gistbench.records.rule import EvidenceRule
from gistbench.serialising import json_shape
from gistbench.text import plural

_LONG_TEXT = 2000
_SIGNAL_NAME = re.compile("|".join(SIGNALS))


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
class Problem:
    """Something that will hurt a run. `kind` is a stable key, and `count` is what it counts."""

    kind: str
    count: int
    message: str


@json_shape(omit=["rule"], add=["rule_text"], rename={"rule_text": "rule"})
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
    findings: list[Problem]

    @property
    def rule_text(self) -> str:
        return self.rule.describe()


def inspect_dataset(dataset: Dataset) -> Inspection:
    """The dataset's figures, under the default evidence rule."""
    rule = EvidenceRule(dataset.config.signals)
    return Inspection(
        dataset.name,
        dataset.digest,
        len(dataset.user_ids),
        dataset.object_count,
        dataset.engagement_count,
        signal_counts(dataset.rows),
        Spread.of(dataset.rows[USER].value_counts().to_numpy()),
        dataset.config,
        rule,
        dict(dataset.counts.dropped.most_common()),
        [*_of_histories(dataset.rows, rule), *_of_objects(dataset), *_of_times(dataset.rows)],
    )


def _of_histories(rows: pd.DataFrame, rule: EvidenceRule) -> Iterator[Problem]:
    def example(found: pd.DataFrame) -> str:
        return f"user {shown(found[USER].iloc[0])}, object {shown(found[OBJECT].iloc[0])}"

    pair = [USER, OBJECT]
    is_repeated = rows.duplicated(pair, keep=False)
    repeated = rows[is_repeated]
    if len(copies := repeated[repeated.duplicated([*pair, SIGNAL, TIME])]):
        yield Problem(
            "duplicate_rows",
            len(copies),
            f"{plural(len(copies), 'duplicate row')} (first: {example(copies)}). "
            "They lengthen the prompts, and count once as evidence.",
        )

    sides = repeated[pair].assign(positive=repeated[SIGNAL].isin(POSITIVE)).drop_duplicates()
    if len(conflicts := sides[sides.duplicated(pair)].sort_values(pair)):
        yield Problem(
            "conflicting_signals",
            len(conflicts),
            f"{plural(len(conflicts), 'conflict')}, where a user has both a positive and a "
            f"negative signal for an object (such as {example(conflicts)}). Explicit beats "
            "implicit, then the latest wins.",
        )

    # One row counts for each of a user's objects: an explicit one first, then the latest.
    ranked = repeated.assign(explicit=repeated[SIGNAL].isin(EXPLICIT))
    ranked = ranked.sort_values(["explicit", TIME], ascending=False)
    counted = rows.drop(index=ranked.index[ranked.duplicated(pair)])
    counts = counted.groupby([USER, SIGNAL], observed=False).size().unstack().to_dict("index")
    below = [user for user, by_signal in counts.items() if not rule.enough_positives(by_signal)]
    if below:
        yield Problem(
            "users_below_rule",
            len(below),
            f"{plural(len(below), 'user')} with too few positives to meet the evidence rule "
            f"(such as {shown(min(below))}). No model can verify an interest for them: "
            "`gistbench convert --min-history` leaves short histories out.",
        )


def _of_objects(dataset: Dataset) -> Iterator[Problem]:
    items = dataset.rows[[OBJECT, TEXT]].drop_duplicates().sort_values([OBJECT, TEXT])
    lengths = for_each_value(items[TEXT].array, len, int)
    swallowed = for_each_value(items[TEXT].array, _holds_rows)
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
            items[OBJECT].duplicated(keep=False),
            "with more than one text",
            "Check that an id stands for one thing.",
        ),
        "shared_texts": (
            items[TEXT].duplicated(keep=False) & (lengths > 0),
            "with the same text as another",
            "A judge cannot tell them apart, which lowers specificity.",
        ),
    }
    for kind, (flagged, what, effect) in checks.items():
        if count := items[OBJECT][flagged].nunique():
            first = shown(items[OBJECT][flagged].iloc[0])
            yield Problem(
                kind, count, f"{plural(count, 'object')} {what} (such as {first}). {effect}"
            )
    if dataset.object_count < Board.test_set_size:
        yield Problem(
            "few_objects",
            dataset.object_count,
            f"Only {plural(dataset.object_count, 'object')}, and a specificity test has "
            f"{Board.test_set_size}. Smaller tests are easier.",
        )


def _holds_rows(text: str) -> bool:
    return bool(_SIGNAL_NAME.search(text.partition("\n")[2]))


def _of_times(rows: pd.DataFrame) -> Iterator[Problem]:
    if count := int(rows[TIME].isna().sum()):
        effect = (
            "They count as the oldest, in file order."
            if has_times(rows)
            else "A user's first rows count as the newest."
        )
        yield Problem("untimed_rows", count, f"{plural(count, 'row')} with no time. {effect}")
