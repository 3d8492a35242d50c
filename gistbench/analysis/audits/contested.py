"""Search one user's whole history for what speaks against an interest."""

from collections import Counter
from collections.abc import Collection, Sequence
from enum import Enum
from typing import NamedTuple

from gistbench.analysis.audits.asking import Asker, batches
from gistbench.client.tasks import together
from gistbench.records.engagement import POSITIVE, Engagement, History
from gistbench.records.rule import EvidenceRule

TEXTS_PER_CALL = 200


class Standing(Enum):
    """An interest is contested if it is over the limit, and skipped more than the user's rate."""

    WITHIN_LIMIT = "within_limit"
    OVER_LIMIT = "over_limit"
    CONTESTED = "contested"
    UNJUDGED = "unjudged"


class Outcome(NamedTuple):
    """The relevant objects found. Only a contested interest's positives are counted to the end."""

    standing: Standing
    negatives: Sequence[Engagement] = ()
    positives: int = 0


class HistorySearch:
    """The questions depend on the history and the name alone, so every model shares them."""

    def __init__(self, history: History, rule: EvidenceRule) -> None:
        rows = history.objects.values()
        self._rule = rule
        self._positives = [row for row in rows if row.interaction_type in POSITIVE]
        self._negatives = [row for row in rows if row.interaction_type not in POSITIVE]
        searched = self._negatives if self._over_limit(self._negatives) else []
        self._negative_batches = _text_batches(searched)
        self._positive_batches = _text_batches(self._positives)

    @property
    def negative_share(self) -> float:
        return len(self._negatives) / (len(self._negatives) + len(self._positives))

    def questions(self, *, at_most: bool) -> list[Sequence[str]]:
        """The texts of each question that every interest takes, or that one can take at most."""
        further = self._positive_batches if at_most and self._negative_batches else []
        return self._negative_batches + further

    async def search(self, interest: str, known: Collection[str], asker: Asker) -> Outcome:
        """`known` are texts that this judge has already found to be about the interest."""
        about = set(known)
        for kept in await together(asker.relevant(interest, b) for b in self._negative_batches):
            if kept is None:
                return Outcome(Standing.UNJUDGED)
            about |= kept
        negatives = [row for row in self._negatives if row.object_text in about]
        if not self._over_limit(negatives):
            return Outcome(Standing.WITHIN_LIMIT)

        # Further positives can only clear an interest, so the search ends as soon as they have.
        unread = list(self._positive_batches)
        while True:
            positives = sum(row.object_text in about for row in self._positives)
            if len(negatives) * len(self._positives) <= len(self._negatives) * positives:
                return Outcome(Standing.OVER_LIMIT)
            if not unread:
                return Outcome(Standing.CONTESTED, negatives, positives)
            if (kept := await asker.relevant(interest, unread.pop(0))) is None:
                return Outcome(Standing.UNJUDGED)
            about |= kept

    def _over_limit(self, rows: Sequence[Engagement]) -> bool:
        return bool(self._rule.exceeded(Counter(row.interaction_type for row in rows)))


def _text_batches(rows: Sequence[Engagement]) -> list[Sequence[str]]:
    return batches(list(dict.fromkeys(row.object_text for row in rows)), TEXTS_PER_CALL)
