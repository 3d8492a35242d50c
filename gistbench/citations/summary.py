"""A system's figures, and the paired comparison of systems."""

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
from gistbench.citations.ratings import RatedResponse
from gistbench.citations.records import Response
from gistbench.errors import InputError
from gistbench.records.citation_rating import CitationRating
from gistbench.text import name_key, plural

log = logging.getLogger(__name__)


class Figure(NamedTuple):
    """CiteEval-Auto, its two parts and its 95% interval."""

    rating: float
    iter_coe: float
    edit_dist: float
    ci: stats.Interval


@dataclass
class Summary:
    """`unjudged` counts the statements that are left out of the ratings, for a judge's failure.

    `judged` has each rated response's rating and its number of statements, by id.
    """

    name: str
    responses: int = 0
    statements: int = 0
    cited: int = 0
    invalid_citations: int = 0
    unjudged: int = 0
    inapplicable_responses: int = 0
    edits: Counter[str] = field(default_factory=Counter)
    judged: dict[str, tuple[CitationRating, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, responses: Iterable[RatedResponse]) -> "Summary":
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

    @cached_property
    def by_response(self) -> Figure | None:
        return _figure([(rating, 1) for rating, _ in self.judged.values()])

    @cached_property
    def by_statement(self) -> Figure | None:
        """A statement that is not applicable takes its response's rating.

        So the mean over statements is the mean over responses, weighted by their lengths.
        """
        return _figure([(rating, length) for rating, length in self.judged.values() if length])


def _figure(weighted: Sequence[tuple[CitationRating, int]]) -> Figure | None:
    if not weighted:
        return None
    scale = fmean(weight for _, weight in weighted)
    iter_coe = fmean(rating.iter_coe * weight for rating, weight in weighted) / scale
    edit_dist = fmean(rating.edit_dist * weight for rating, weight in weighted) / scale
    mean = CitationRating(iter_coe, edit_dist).rating
    # Statements of one response are not independent, so whole responses are resampled: each
    # value is one's influence on the weighted mean.
    influences = [mean + (rating.rating - mean) * weight / scale for rating, weight in weighted]
    return Figure(mean, iter_coe, edit_dist, stats.bootstrap_interval(influences))


def ranked(summaries: Iterable[Summary]) -> list[Summary]:
    """The best response rating first, and any without one last."""
    return sorted(summaries, key=lambda s: -s.by_response.rating if s.by_response else math.inf)


class Comparison(NamedTuple):
    """A's response ratings less B's, over the responses that are rated for both."""

    a: str
    b: str
    difference: float
    ci: stats.Interval
    p_value: float
    p_holm: float
    wins: int
    ties: int
    losses: int


def compare(summaries: Sequence[Summary]) -> list[Comparison]:
    """Every pair that shares a rated response, with Holm's correction over them."""
    comparisons = []
    for a, b in combinations(summaries, 2):
        shared = [id_ for id_ in a.judged if id_ in b.judged]
        if gaps := [a.judged[id_][0].rating - b.judged[id_][0].rating for id_ in shared]:
            wins, losses = (sum(sign * gap > stats.SAME for gap in gaps) for sign in (1, -1))
            ci, p = stats.bootstrap_interval(gaps, stats.SIGNED_RANGE), stats.paired_p_value(gaps)
            ties = len(gaps) - wins - losses
            comparisons.append(
                Comparison(a.name, b.name, fmean(gaps), ci, p, p, wins, ties, losses)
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
