"""CiteEval's formulas: the ratings of statements, responses and systems, and paired tests."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from gistbench import stats
from gistbench.citations.records import (
    BEST_GRADE,
    NO_PASSAGE,
    PASSAGES,
    WORST_GRADE,
    ProposedEdit,
    Response,
    Statement,
    StatementVerdict,
)
from gistbench.errors import InputError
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
from gistbench.serialising import json_shape
from gistbench.text import name_key, plural

log = logging.getLogger(__name__)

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

EDITS = DELETIONS + ADDITIONS
ZERO, ONE = CitationRating(0.0, 0.0), CitationRating(1.0, 1.0)


class RatedStatement(NamedTuple):
    """A statement with the rating of its citations.

    Citations are passages' numbers, or object ids. `invalid` are those that name nothing. `rating`
    is None where the statement is `unjudged`, or not applicable.
    """

    text: str
    citations: Sequence[int | str]
    invalid: Sequence[int | str]
    source: str | None
    edits: Sequence[ProposedEdit | CitationEdit]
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


def effective_edits(citations: Sequence[int], edits: Sequence[ProposedEdit]) -> list[ProposedEdit]:
    """The edits that change something, one for each citation at most.

    Deleting an absent citation or adding a present one is nothing, and so are both together.
    """
    added = {edit.citation for edit in edits if edit.kind in ADDITIONS}
    deleted = {edit.citation for edit in edits if edit.kind in DELETIONS}
    changed = (added - deleted - set(citations)) | ((deleted - added) & set(citations))
    first: dict[int, ProposedEdit] = {}
    for edit in edits:
        first.setdefault(edit.citation, edit)
    return [edit for citation, edit in first.items() if citation in changed]


def edit_shares(citations: int, edits: Sequence[ProposedEdit]) -> dict[str, float]:
    """The share of the original and added citations that each kind of effective edit touches."""
    counts = Counter(edit.kind for edit in edits)
    counts[KEEP] = citations - sum(counts[kind] for kind in DELETIONS)
    return {kind: count / counts.total() for kind, count in counts.items()}


def weigh(shares: Mapping[str, float], weights: Weights) -> float:
    return sum(weights[kind] * share for kind, share in shares.items()) + weights[INTERCEPT]


def edit_dist(citations: int, edits: Sequence[ProposedEdit], weights: Weights) -> float:
    """1 with no edits; else the mean weight of original and added citations, plus the intercept."""
    return weigh(edit_shares(citations, edits), weights) if edits else 1.0


def mean_rating(ratings: Sequence[CitationRating]) -> CitationRating:
    return CitationRating(fmean(r.iter_coe for r in ratings), fmean(r.edit_dist for r in ratings))


def settled(
    response: Response, statement: Statement, verdict: StatementVerdict
) -> StatementVerdict:
    """A verdict with only its effective edits, and with no credit for an invalid citation.

    Whatever the judge said, such a citation is deleted as misleading. It rules out the best
    grade, and a statement that cites nothing else gets the worst.
    """
    valid = response.valid(statement)
    invalid = [number for number in statement.citations if number not in valid]
    # A cited [0] names no passage, and must not cancel the mark of a fact that is in none.
    own = [e for e in verdict.edits if e.citation != NO_PASSAGE or e.kind in ADDITIONS]
    edits = [ProposedEdit(MISLEADING, number) for number in invalid] + effective_edits(valid, own)
    best = BEST_GRADE
    if invalid:
        best = BEST_GRADE - 1 if valid else WORST_GRADE
    return StatementVerdict(edits, min(verdict.grade, best))


def rate_response(
    response: Response,
    sources: Sequence[str | None],
    verdicts: Sequence[StatementVerdict | None],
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
    verdict: StatementVerdict | None,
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


class QualityEstimate(NamedTuple):
    """CiteEval-Auto, its two parts and its 95% interval."""

    rating: float
    iter_coe: float
    edit_dist: float
    ci: stats.Interval


@json_shape(
    add=["levels", "length", "density", "unjudged_responses"],
    omit=["cited", "judged"],
    inline=["levels"],
    rename={"name": "system"},
)
@dataclass
class SystemRating:
    """One system's citation quality over all its responses.

    `unjudged` counts the statements that are left out of the ratings, for a judge's failure.
    `judged` has each rated response's rating and its number of statements, by id.
    """

    name: str
    responses: int = 0
    statements: int = 0
    cited: int = 0
    invalid_citations: int = 0
    unjudged: int = 0
    inapplicable_responses: int = 0
    edits: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(EDITS, 0)))
    judged: dict[str, tuple[CitationRating, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, responses: Iterable[RatedResponse]) -> "SystemRating":
        summary = cls(name)
        for response in responses:
            summary._add(response)
        return summary

    def _add(self, response: RatedResponse) -> None:
        statements = response.statements
        counted = [rated for rated in statements if response.rating and not rated.unjudged]
        self.responses += 1
        self.statements += len(statements)
        self.cited += sum(bool(rated.citations) for rated in statements)
        self.invalid_citations += sum(len(rated.invalid) for rated in statements)
        self.unjudged += len(statements) - len(counted)
        self.edits.update(edit.kind for rated in counted if rated.rating for edit in rated.edits)
        if response.rating:
            self.judged[response.id] = (response.rating, len(counted))
            unrated = not any(rated.rating for rated in statements)
            self.inapplicable_responses += unrated and response.rating.rating == 1

    @property
    def length(self) -> float:
        """Statements per response."""
        return self.statements / self.responses

    @property
    def density(self) -> float | None:
        """The share of statements that cite."""
        return self.cited / self.statements if self.statements else None

    @property
    def unjudged_responses(self) -> int:
        return self.responses - len(self.judged)

    @property
    def levels(self) -> dict[str, object]:
        """Both estimates' fields, as `statement_rating`, `response_ci` and so on."""
        return {
            f"{level}_{name}": getattr(estimate, name, None)
            for level, estimate in (
                ("statement", self.by_statement),
                ("response", self.by_response),
            )
            for name in QualityEstimate._fields
        }

    @cached_property
    def by_response(self) -> QualityEstimate | None:
        return _figure([(rating, 1) for rating, _ in self.judged.values()])

    @cached_property
    def by_statement(self) -> QualityEstimate | None:
        """The rating over statements. One that is not applicable takes its response's rating.

        So the mean over statements is the mean over responses, weighted by their lengths.
        """
        return _figure([(rating, length) for rating, length in self.judged.values() if length])


def _figure(weighted: Sequence[tuple[CitationRating, int]]) -> QualityEstimate | None:
    if not weighted:
        return None
    scale = fmean(weight for _, weight in weighted)
    iter_coe = fmean(rating.iter_coe * weight for rating, weight in weighted) / scale
    edit_dist = fmean(rating.edit_dist * weight for rating, weight in weighted) / scale
    mean = CitationRating(iter_coe, edit_dist).rating
    # Statements of one response are not independent, so whole responses are resampled: each
    # value is one's influence on the weighted mean.
    influences = [mean + (rating.rating - mean) * weight / scale for rating, weight in weighted]
    return QualityEstimate(mean, iter_coe, edit_dist, stats.bootstrap_interval(influences))


def ranked(summaries: Iterable[SystemRating]) -> list[SystemRating]:
    """Sort systems by response rating, best first, with unrated ones last."""
    return sorted(summaries, key=lambda s: -s.by_response.rating if s.by_response else math.inf)


class SystemComparison(NamedTuple):
    """The paired difference A - B in response ratings, over the responses rated for both."""

    a: str
    b: str
    difference: float
    ci: stats.Interval
    p_value: float
    p_holm: float
    wins: int
    ties: int
    losses: int


def compare(summaries: Sequence[SystemRating]) -> list[SystemComparison]:
    """Every pair that shares a rated response, with Holm's correction over them."""
    comparisons = []
    for a, b in combinations(summaries, 2):
        shared = [id_ for id_ in a.judged if id_ in b.judged]
        if gaps := [a.judged[id_][0].rating - b.judged[id_][0].rating for id_ in shared]:
            wins = sum(gap > stats.SAME for gap in gaps)
            losses = sum(gap < -stats.SAME for gap in gaps)
            ci, p = stats.bootstrap_interval(gaps, stats.SIGNED_RANGE), stats.paired_p_value(gaps)
            ties = len(gaps) - wins - losses
            comparisons.append(
                SystemComparison(a.name, b.name, fmean(gaps), ci, p, p, wins, ties, losses)
            )
    corrected = stats.holm([comparison.p_value for comparison in comparisons])
    return [c._replace(p_holm=p) for c, p in zip(comparisons, corrected, strict=True)]


def check_pairing(systems: Mapping[str, Sequence[Response]]) -> None:
    """Refuse files whose responses cannot be paired by id, and say so where only some can."""
    queries = {name: {r.id: name_key(r.query) for r in own} for name, own in systems.items()}
    for (a, first), (b, second) in combinations(queries.items(), 2):
        shared = [id_ for id_ in first if id_ in second]
        fix = "Give the answers to one query the same id, or rate each file by itself."
        if not shared:
            raise InputError(f"{a} and {b} share no id, so they cannot be compared. {fix}")
        if other := next((id_ for id_ in shared if first[id_] != second[id_]), None):
            raise InputError(f"The id {other!r} has one query in {a} and another in {b}. {fix}")
        if first.keys() != second.keys():
            log.warning(
                "%s and %s share only %s, and are compared on those.",
                a,
                b,
                plural(len(shared), "id"),
            )
