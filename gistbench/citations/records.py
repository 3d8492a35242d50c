"""A text that cites passages, and what a judge says of its citations. Numbers count from 1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

QUERY, PASSAGES, RESPONSE, KNOWLEDGE = "query", "passages", "response", "knowledge"
SOURCES = (QUERY, PASSAGES, RESPONSE, KNOWLEDGE)
"""Where a statement can come from, in the order of CiteEval's types 1 to 4."""

NO_PASSAGE = 0
"""Adding this citation marks a fact that is in no passage."""

WORST_GRADE, BEST_GRADE = 1, 5


class Passage(NamedTuple):
    text: str
    title: str = ""


class Statement(NamedTuple):
    """A sentence without its markers, and the distinct numbers that it cites."""

    text: str
    citations: tuple[int, ...] = ()


@dataclass(frozen=True)
class Response:
    """An answer to a query. An interest is one too: its passages' titles are their signals."""

    id: str
    query: str
    passages: Mapping[int, Passage]
    statements: Sequence[Statement]
    is_interest: bool = False

    def valid(self, statement: Statement) -> list[int]:
        """Its citations of passages that exist."""
        return [number for number in statement.citations if number in self.passages]


class ProposedEdit(NamedTuple):
    """A judge's change to one citation. `kind` is one of `DELETIONS` or `ADDITIONS`."""

    kind: str
    citation: int


class StatementVerdict(NamedTuple):
    """The edits that a statement's citations need, and the original ones' grade from 1 to 5."""

    edits: Sequence[ProposedEdit]
    grade: int
