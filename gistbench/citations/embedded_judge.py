"""A judge of citations that needs no key. It sees likeness, and cannot see a contradiction."""

import textwrap
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gistbench.citations.records import (
    BEST_GRADE,
    KNOWLEDGE,
    NO_PASSAGE,
    PASSAGES,
    QUERY,
    RESPONSE,
    WORST_GRADE,
    ProposedEdit,
    Response,
    StatementVerdict,
)
from gistbench.embeddings import Matrix, off_loop
from gistbench.embeddings.topics import LEXICAL, Matcher
from gistbench.embeddings.words import is_silent, words
from gistbench.records.citation_rating import (
    EVIDENCE,
    MISLEADING,
    REDUNDANT,
    REFINEMENT,
    SUBSTANDARD,
)
from gistbench.text import name_key

# Support runs from 0 to 1. These cut-offs are round numbers, and were fitted to no labels.
_UNRELATED, _DRAWN_ON, _FULL = 0.3, 0.5, 0.8
_CLEARLY_BETTER = 0.15
_WINDOW_CHARACTERS = 200


class _Likeness(NamedTuple):
    """The similarity of some texts to a statement.

    For each text: its credit for each of a statement's words, and its best cosine, if any.
    """

    credits: Matrix
    cosines: Matrix | None

    def support(self, texts: Sequence[int]) -> float:
        """The share of the words that these texts hold together, averaged with the best cosine."""
        if not texts:
            return 0.0
        shared = float(self.credits[list(texts)].max(axis=0).mean())
        if self.cosines is None:
            return shared
        return (shared + float(self.cosines[list(texts)].max())) / 2


class EmbeddedCitationJudge:
    """A citation judge that answers from text similarity, and so leaves nothing unjudged."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher

    async def attribute(self, response: Response) -> list[str | None]:
        positions = range(len(response.statements))
        return await off_loop(lambda: [self._source(response, at) for at in positions])

    async def edit(self, response: Response) -> list[StatementVerdict | None]:
        verdict = self._of_interest if response.is_interest else self._of_statement
        positions = range(len(response.statements))
        return await off_loop(lambda: [verdict(response, at) for at in positions])

    def _source(self, response: Response, position: int) -> str:
        *earlier, text = (statement.text for statement in response.statements[: position + 1])
        origins = {PASSAGES: _texts(response), QUERY: [response.query], RESPONSE: earlier}
        for source, texts in origins.items():
            likeness = self._likeness(text, texts)
            if any(likeness.support([at]) >= _DRAWN_ON for at in range(len(texts))):
                return source
        return KNOWLEDGE

    def _of_statement(self, response: Response, position: int) -> StatementVerdict:
        statement = response.statements[position]
        likeness = self._likeness(statement.text, _texts(response))
        rows = {number: row for row, number in enumerate(response.passages)}

        def support(*numbers: int) -> float:
            return likeness.support([rows[number] for number in numbers])

        cited = sorted(response.valid(statement), key=support, reverse=True)
        kept: list[int] = []
        edits = []
        for number in cited:
            if support(number) < _UNRELATED:
                edits.append(ProposedEdit(MISLEADING, number))
            elif support(*kept, number) > support(*kept):
                kept.append(number)
            else:
                weaker = support(number) < support(kept[0]) - _CLEARLY_BETTER
                edits.append(ProposedEdit(SUBSTANDARD if weaker else REDUNDANT, number))
        uncited = [number for number in rows if number not in cited]
        best = max(uncited, key=support, default=None)
        if best and support(best) >= max(_DRAWN_ON, support(*kept) + _CLEARLY_BETTER):
            edits.append(ProposedEdit(REFINEMENT if kept else EVIDENCE, best))
        elif cited and support(*kept) < _DRAWN_ON:
            edits.append(ProposedEdit(EVIDENCE, NO_PASSAGE))
        return _graded(edits, (support(*kept) - _UNRELATED) / (_FULL - _UNRELATED))

    def _of_interest(self, response: Response, position: int) -> StatementVerdict:
        """Judge an interest. Every item about it is evidence, so only a copy is redundant."""
        interest = response.statements[position]
        texts = {number: passage.text for number, passage in response.passages.items()}
        row = self._matcher.scores([interest.text], list(texts.values()))[0]
        scores = dict(zip(texts, map(float, row), strict=True))
        about = [number for number in texts if scores[number] >= self._matcher.threshold]
        cited = response.valid(interest)
        kept: dict[str, int] = {}
        edits = []
        for number in cited:
            if number not in about:
                edits.append(ProposedEdit(MISLEADING, number))
            elif kept.setdefault(name_key(texts[number]), number) != number:
                edits.append(ProposedEdit(REDUNDANT, number))
        missed = [number for number in about if number not in cited]
        best = max(missed, key=scores.__getitem__, default=None)
        if best and all(scores[best] >= scores[n] + _CLEARLY_BETTER for n in kept.values()):
            edits.append(ProposedEdit(REFINEMENT if kept else EVIDENCE, best))
        return _graded(edits, sum(n in about for n in cited) / (len(interest.citations) or 1))

    def _likeness(self, statement: str, texts: Sequence[str]) -> _Likeness:
        """Measure similarity by window, since both encoders read only the start of a text."""
        spoken = [word for word in dict.fromkeys(words(statement)) if not is_silent(word)] or [""]
        credits = np.zeros((len(texts), len(spoken)), dtype=np.float32)
        cosines = np.zeros(len(texts), dtype=np.float32)
        meaning = self._matcher.meaning if self._matcher.encoder.can_read(statement) else None
        for row, windows in enumerate(map(_windows, texts)):
            credits[row] = LEXICAL.similarities(spoken, windows).max(axis=1)
            cosines[row] = meaning.similarities([statement], windows).max() if meaning else 0
        return _Likeness(credits, cosines if meaning else None)


def _texts(response: Response) -> list[str]:
    return [f"{passage.title} {passage.text}" for passage in response.passages.values()]


@lru_cache(maxsize=1000)
def _windows(text: str) -> list[str]:
    """Split a text into windows that overlap by half, so that a sentence is whole in one."""
    halves = textwrap.wrap(text, _WINDOW_CHARACTERS, break_on_hyphens=False)
    return [" ".join(halves[start : start + 2]) for start in range(max(len(halves) - 1, 1))]


def _graded(edits: list[ProposedEdit], support: float) -> StatementVerdict:
    """Turn `support`, from 0 to 1, into a grade. The best grade needs citations with no edit."""
    grade = WORST_GRADE + round(max(support, 0) * (BEST_GRADE - WORST_GRADE))
    return StatementVerdict(edits, min(grade, BEST_GRADE - bool(edits)))
