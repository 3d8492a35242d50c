"""An interest as a response of one statement, with a bounded set of passages."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gistbench.citations.records import Passage, Response, Statement
from gistbench.embeddings.topics import lexical_matcher
from gistbench.embeddings.words import is_silent, stem, words
from gistbench.records.engagement import History
from gistbench.records.evidence import Finding
from gistbench.seeds import seeded

MOST_CITED = 30
MOST_UNCITED = 10
ITEM_CHARACTERS = 400

_QUERY = "What is this person interested in?"


class InterestResponse(NamedTuple):
    """An interest as a judge sees it, and the object id that each number stands for."""

    response: Response
    object_ids: dict[int, str]


class PassageSelector:
    """One user's objects, from which each interest's passages are drawn. It needs no model."""

    def __init__(self, history: History) -> None:
        self._objects = list(history.objects.values())
        self._texts = [row.object_text for row in self._objects]
        self._positions = {object_id: at for at, object_id in enumerate(history.objects)}

    def as_responses(self, findings: Sequence[Finding], seen: int | None) -> list[InterestResponse]:
        """Turn each finding into a response for the judge.

        Only the newest `seen` objects are offered uncited: the model was shown no others.
        """
        by_name = lexical_matcher().scores([f.name for f in findings], self._texts[:seen])
        return [
            self._as_response(f, likeness) for f, likeness in zip(findings, by_name, strict=True)
        ]

    def _as_response(self, finding: Finding, by_name: Any) -> InterestResponse:
        every = sorted({cited.object_id for cited in finding.citations} | {*finding.invented_ids})
        sample = seeded(finding.name, every).sample(every, min(len(every), MOST_CITED))
        real = [self._positions[id_] for id_ in every if id_ in self._positions]
        cited = {self._positions[id_] for id_ in sample if id_ in self._positions}
        shown = sorted([*cited, *self._nearest(real, by_name)])
        rows = {number: self._objects[at] for number, at in enumerate(shown, 1)}
        invented = dict(enumerate(sorted(set(sample) - self._positions.keys()), len(shown) + 1))
        numbers = [number for number, at in enumerate(shown, 1) if at in cited]
        passages = {
            number: Passage(row.object_text[:ITEM_CHARACTERS], row.interaction_type)
            for number, row in rows.items()
        }
        statement = Statement(finding.name, (*numbers, *invented))
        return InterestResponse(
            Response(finding.name, _QUERY, passages, [statement], is_interest=True),
            {number: row.object_id for number, row in rows.items()} | invented,
        )

    def _nearest(self, cited: list[int], by_name: Any) -> list[int]:
        """The uncited objects most like the name and the cited ones, the newest first in a tie."""
        likeness = by_name.astype(float)
        if cited:
            centre = np.asarray(self._vectors[cited].mean(axis=0)).ravel()
            likeness += (self._vectors @ centre)[: len(likeness)]
        # Rounded, so that no machine's last bits reach a prompt.
        order = np.argsort(-likeness.round(6), kind="stable")
        return [int(at) for at in order[~np.isin(order, cited)][:MOST_UNCITED]]

    @cached_property
    def _vectors(self) -> Any:
        from sklearn.feature_extraction.text import TfidfVectorizer

        return TfidfVectorizer(analyzer=_terms).fit_transform(self._texts)


def _terms(text: str) -> list[str]:
    """A text's stems. Never empty, since the vectorizer refuses a history without a word."""
    return [stem(word) for word in words(text) if not is_silent(word)] or [""]
