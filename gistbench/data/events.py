"""Join events to their objects' texts, and account for every row that is left out."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gistbench.data.rows import Array, Coded, Rows
from gistbench.records.engagement import SIGNALS

log = logging.getLogger(__name__)

NO_ITEM = "its object is not in the item table"
NO_TEXT = "its object has no text"
_FEW_FOUND = 0.9


@dataclass
class Tally:
    """How many rows were read, and how many were dropped for each reason."""

    read: int = 0
    sought: int = 0
    dropped: Counter[str] = field(default_factory=Counter)

    def drop(self, reason: str, rows: int) -> None:
        if rows:
            self.dropped[reason] += int(rows)

    def describe(self) -> str:
        return "; ".join(f"{rows:,} where {reason}" for reason, rows in self.dropped.most_common())

    def warn_if_few_found(self) -> None:
        found = self.sought - self.dropped[NO_ITEM] - self.dropped[NO_TEXT]
        if found < _FEW_FOUND * self.sought:
            log.warning(
                "ONLY %s OF ROWS FOUND THEIR ITEM (%s of %s). The histories are fragments, so "
                "scores will not stand for this dataset. Check that the item file is whole, and "
                "from the same release as the log.",
                *(f"{found / self.sought:.1%}", f"{found:,}", f"{self.sought:,}"),
            )


@dataclass(frozen=True)
class Events:
    """Rows that have no text yet. A label is a signal, or the reason to drop the row."""

    users: Coded
    objects: Coded
    labels: Coded
    times: Array

    def rows(self, texts: Coded | Mapping[str, str], tally: Tally) -> Rows:
        """The rows that are kept. `texts` is a column, or the item table by object id."""
        labels = self.labels.values.to_pylist()
        signals = np.array([SIGNALS.index(x) if x in SIGNALS else -1 for x in labels], np.int8)
        signals = signals[self.labels.codes]
        kept = signals >= 0
        tally.read += len(kept)
        for code, rows in enumerate(np.bincount(self.labels.codes[~kept])):
            tally.drop(labels[code], rows)

        if not isinstance(texts, Coded):
            tally.sought += int(kept.sum())
            found = [texts.get(id_) for id_ in self.objects.values.to_pylist()]
            for reason, lacking in ((NO_ITEM, None), (NO_TEXT, "")):
                lost = kept & np.array([x == lacking for x in found], bool)[self.objects.codes]
                tally.drop(reason, lost.sum())
                kept &= ~lost
            texts = Coded.of_strings(found).take(self.objects.codes)
        rows = Rows(self.users, self.objects, texts, signals, self.times)
        return rows if kept.all() else rows.take(kept)
