"""How well a judge's ratings agree with people's."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from gistbench import stats
from gistbench.citations.labels import Labels
from gistbench.citations.ratings import RatedResponse
from gistbench.citations.records import PASSAGES
from gistbench.records.citation_rating import CITED, CitationRating


class Correlations(NamedTuple):
    """Each is None where either side never varies. Kendall's is tau-b."""

    pearson: float | None
    spearman: float | None
    kendall: float | None


class Level(NamedTuple):
    """The agreement over `pairs` statements or responses: CiteEval-Auto's, and its two parts'."""

    pairs: int
    auto: Correlations
    iter_coe: Correlations
    edit_dist: Correlations


class Attribution(NamedTuple):
    """F1 for finding the statements that come from the passages, and for finding the others."""

    pairs: int
    retrieval_f1: float | None
    other_f1: float | None

    @property
    def f1(self) -> float | None:
        """The mean over whichever of the two classes occur."""
        known = [f1 for f1 in (self.retrieval_f1, self.other_f1) if f1 is not None]
        return fmean(known) if known else None


class Agreement(NamedTuple):
    statement: Level
    response: Level
    attribution: Attribution


def measure_agreement(rated: Iterable[RatedResponse], labels: Labels, scenario: str) -> Agreement:
    """Over what both people and the judge rated.

    A statement that only the judge found not applicable takes its response's rating. People's
    rating of a response is the mean over the statements that they rated.
    """
    statements: list[tuple[float, CitationRating]] = []
    responses: list[tuple[float, CitationRating]] = []
    sources: list[tuple[bool, bool]] = []
    for response in rated:
        own = []
        for number, label in labels.get(response.id, {}).items():
            statement = response.statements[number - 1]
            if label.from_passages is not None and statement.source:
                sources.append((label.from_passages, statement.source == PASSAGES))
            counts = statement.citations or scenario != CITED
            if response.rating and label.rating is not None and counts:
                own.append((label.rating, statement.rating or response.rating))
        if response.rating and own:
            statements += own
            responses.append((fmean(theirs for theirs, _ in own), response.rating))
    attribution = Attribution(len(sources), _f1(sources, True), _f1(sources, False))
    return Agreement(_level(statements), _level(responses), attribution)


def _level(pairs: Sequence[tuple[float, CitationRating]]) -> Level:
    def correlations(part: str) -> Correlations:
        # Rounded, so that equal means tie whatever order they were summed in.
        theirs = [round(rating, 12) for rating, _ in pairs]
        ours = [round(getattr(rating, part), 12) for _, rating in pairs]
        measures = (stats.pearson, stats.spearman, stats.kendall)
        return Correlations(*(measure(theirs, ours) for measure in measures))

    return Level(len(pairs), *map(correlations, ("rating", "iter_coe", "edit_dist")))


def _f1(pairs: Sequence[tuple[bool, bool]], wanted: bool) -> float | None:
    claimed = sum((theirs == wanted) + (ours == wanted) for theirs, ours in pairs)
    return 2 * pairs.count((wanted, wanted)) / claimed if claimed else None
