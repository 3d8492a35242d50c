"""CiteEval's formulas: from a judge's verdicts to the ratings of statements and responses."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from gistbench.citations.records import (
    BEST_GRADE,
    NO_PASSAGE,
    PASSAGES,
    WORST_GRADE,
    Edit,
    Response,
    Statement,
    Verdict,
)
from gistbench.records.citation_rating import (
    ADDITIONS,
    CITED,
    CREDIBILITY,
    DELETIONS,
    EVIDENCE,
    MISLEADING,
    REDUNDANT,
    REFINEMENT,
    SUBSTANDARD,
    CitationEdit,
    CitationRating,
)

KEEP, INTERCEPT = "keep", "intercept"

Weights = Mapping[str, float]

PAPER: Weights = {
    KEEP: 1.00298631,
    MISLEADING: 0.06935712,
    SUBSTANDARD: 0.79767963,
    REDUNDANT: 0.5318322,
    EVIDENCE: 0.0,
    REFINEMENT: 0.01623296,
    CREDIBILITY: 0.43404136,
    INTERCEPT: -0.01090173,
}

ZERO, ONE = CitationRating(0.0, 0.0), CitationRating(1.0, 1.0)


class RatedStatement(NamedTuple):
    """Citations are passages' numbers, or object ids. `invalid` are those that name nothing.

    `rating` is None where the statement is `unjudged`, or not applicable.
    """

    text: str
    citations: Sequence[int | str]
    invalid: Sequence[int | str]
    source: str | None
    edits: Sequence[Edit | CitationEdit]
    rating: CitationRating | None
    unjudged: bool = False


@dataclass(frozen=True)
class RatedResponse:
    """A response or a whole profile. `rating` is None where it is unjudged."""

    id: str
    rating: CitationRating | None
    statements: Sequence[RatedStatement]


def iter_coe(grade: int) -> float:
    """(grade - 1) / 4, from 0 to 1."""
    return (grade - WORST_GRADE) / (BEST_GRADE - WORST_GRADE)


def effective_edits(citations: Sequence[int], edits: Sequence[Edit]) -> list[Edit]:
    """The edits that change something, one for each citation at most.

    Deleting an absent citation or adding a present one is nothing, and so are both together.
    """
    added = {edit.citation for edit in edits if edit.kind in ADDITIONS}
    deleted = {edit.citation for edit in edits if edit.kind in DELETIONS}
    changed = (added - deleted - set(citations)) | ((deleted - added) & set(citations))
    first: dict[int, Edit] = {}
    for edit in edits:
        first.setdefault(edit.citation, edit)
    return [edit for citation, edit in first.items() if citation in changed]


def edit_shares(citations: int, edits: Sequence[Edit]) -> dict[str, float]:
    """The share of the original and added citations that each kind of effective edit touches."""
    counts = Counter(edit.kind for edit in edits)
    counts[KEEP] = citations - sum(counts[kind] for kind in DELETIONS)
    return {kind: count / counts.total() for kind, count in counts.items()}


def weigh(shares: Mapping[str, float], weights: Weights) -> float:
    return sum(weights[kind] * share for kind, share in shares.items()) + weights[INTERCEPT]


def edit_dist(citations: int, edits: Sequence[Edit], weights: Weights) -> float:
    """1 with no edits; else the mean weight of original and added citations, plus the intercept."""
    return weigh(edit_shares(citations, edits), weights) if edits else 1.0


def mean_rating(ratings: Sequence[CitationRating]) -> CitationRating:
    return CitationRating(fmean(r.iter_coe for r in ratings), fmean(r.edit_dist for r in ratings))


def settled(response: Response, statement: Statement, verdict: Verdict) -> Verdict:
    """A verdict with only its effective edits, and with no credit for an invalid citation.

    Whatever the judge said, such a citation is deleted as misleading. It rules out the best
    grade, and a statement that cites nothing else gets the worst.
    """
    valid = response.valid(statement)
    invalid = [number for number in statement.citations if number not in valid]
    # A cited [0] names no passage, and must not cancel the mark of a fact that is in none.
    own = [e for e in verdict.edits if e.citation != NO_PASSAGE or e.kind in ADDITIONS]
    edits = [Edit(MISLEADING, number) for number in invalid] + effective_edits(valid, own)
    best = BEST_GRADE if not invalid else BEST_GRADE - 1 if valid else WORST_GRADE
    return Verdict(edits, min(verdict.grade, best))


def rate_response(
    response: Response,
    sources: Sequence[str | None],
    verdicts: Sequence[Verdict | None],
    scenario: str,
    weights: Weights,
) -> RatedResponse:
    """The mean over the applicable statements, or 1 if none is. None in the lists is unjudged.

    One unjudged statement leaves the response unjudged, since the rest may be only its zeros.
    """
    statements = [
        _rate_statement(response, statement, source, verdict, weights)
        for statement, source, verdict in zip(response.statements, sources, verdicts, strict=True)
    ]
    rating = _mean_of_applicable(statements)
    if scenario == CITED:
        statements = [
            rated if rated.citations else rated._replace(rating=None, unjudged=False)
            for rated in statements
        ]
        # With nothing cited, Full's figure stands: 0 if a citation was called for, else 1.
        if any(rated.citations for rated in statements):
            rating = _mean_of_applicable(statements)
    return RatedResponse(response.id, rating, statements)


def _mean_of_applicable(statements: Sequence[RatedStatement]) -> CitationRating | None:
    if any(rated.unjudged for rated in statements):
        return None
    return mean_rating([rated.rating for rated in statements if rated.rating] or [ONE])


def _rate_statement(
    response: Response,
    statement: Statement,
    source: str | None,
    verdict: Verdict | None,
    weights: Weights,
) -> RatedStatement:
    text, citations = statement
    verdict = verdict and settled(response, statement, verdict)
    edits = verdict.edits if verdict else []
    if not citations:
        rating, unjudged = ZERO if source == PASSAGES else None, source is None
    elif verdict:
        distance = edit_dist(len(citations), edits, weights)
        rating, unjudged = CitationRating(iter_coe(verdict.grade), distance), False
    else:
        rating, unjudged = None, True
    invalid = [number for number in citations if number not in response.passages]
    return RatedStatement(text, citations, invalid, source, edits, rating, unjudged)
