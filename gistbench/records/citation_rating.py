"""Citation quality: who rated, the edits that they would make, and the ratings."""

import json
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from gistbench.records.board import EMBEDDED_PREFIX
from gistbench.records.stored import from_stored

CITATION_PROTOCOL = 1
"""Bumped by a change to a prompt or a rule that can move a citation rating."""

FULL, CITED = "full", "cited"
PAPER_WEIGHTS = "paper"

MISLEADING, SUBSTANDARD, REDUNDANT = "misleading", "substandard", "redundant"
EVIDENCE, REFINEMENT, CREDIBILITY = "evidence", "refinement", "credibility"
DELETIONS = (MISLEADING, SUBSTANDARD, REDUNDANT)
ADDITIONS = (EVIDENCE, REFINEMENT, CREDIBILITY)

PHRASES = {
    MISLEADING: "misleading",
    SUBSTANDARD: "weaker than another item",
    REDUNDANT: "redundant",
    EVIDENCE: "needed evidence was missed",
    REFINEMENT: "a better item was missed",
    CREDIBILITY: "further support was missed",
}


@dataclass(frozen=True)
class Rater:
    """The settings that citation ratings must share to be compared."""

    judge: str
    scenario: str = FULL
    weights: str = PAPER_WEIGHTS
    protocol: int = CITATION_PROTOCOL

    @property
    def signature(self) -> str:
        return "|".join(f"{name}:{value}" for name, value in asdict(self).items())

    @property
    def approximate(self) -> bool:
        return self.judge.startswith(EMBEDDED_PREFIX)

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> "Rater":
        return from_stored(cls, json.loads(text))


class CitationEdit(NamedTuple):
    """A cited object to delete, or an uncited one to add.

    `text` is None for an invented id. `object_id` is None too where nothing in the history gives
    the evidence that is lacking.
    """

    kind: str
    object_id: str | None
    text: str | None = None

    @property
    def adds(self) -> bool:
        return self.kind in ADDITIONS

    @property
    def phrase(self) -> str:
        """What is wrong, in plain words."""
        if self.object_id is None:
            return "no item supports part of it"
        return PHRASES[self.kind] + (" (not in the history)" if self.text is None else "")


@dataclass(frozen=True)
class CitationRating:
    """One interest's citations, rated."""

    iter_coe: float
    edit_dist: float
    edits: list[CitationEdit] = field(default_factory=list)

    @property
    def rating(self) -> float:
        """CiteEval-Auto."""
        return (self.iter_coe + self.edit_dist) / 2


@dataclass(frozen=True)
class ProfileRating:
    """`interests` is by position, and lacks those that are unjudged or not applicable."""

    rating: float | None
    interests: dict[int, CitationRating]
    unjudged: int = 0
