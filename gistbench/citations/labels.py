"""Read people's labels (CiteBench's format, or ExpertQA), and measure a judge against them."""

import logging
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from gistbench import stats
from gistbench.citations.ratings import RatedResponse
from gistbench.citations.reading import is_expertqa, read_expertqa
from gistbench.citations.records import PASSAGES, SOURCES, Response
from gistbench.errors import InputError
from gistbench.files import StrPath, cell_text, parse_number, read_json, shown, tidy, whole_number
from gistbench.files.cells import MISSING
from gistbench.records.citation_rating import CITED, CitationRating
from gistbench.serialising import json_shape
from gistbench.text import listing, plural

log = logging.getLogger(__name__)


_RETRIEVAL_TYPE = SOURCES.index(PASSAGES) + 1
_SHAPE = '{"sample id": {"statements": {"1": {"citations", "types", "ratings"}}}}'


class Label(NamedTuple):
    """People's labels for one statement.

    `ratings` has one rating for each person, or None for not applicable. `edits` is as the file has
    it, since only refitting reads it.
    """

    citations: Sequence[int] | None
    from_passages: bool | None
    ratings: Sequence[float | None]
    edits: Any = None

    @property
    def rating(self) -> float | None:
        """The mean of the ratings given, or None if most people gave none."""
        given = [rating for rating in self.ratings if rating is not None]
        return fmean(given) if given and 2 * len(given) >= len(self.ratings) else None


Labels = dict[str, dict[int, Label]]
"""By the response's id, then by the statement's number."""


def read_labels(path: StrPath) -> Labels:
    if is_expertqa(path):
        return {
            response.id: {
                number: Label(None, claim.cite_worthy, [claim.rating])
                for number, claim in enumerate(claims, 1)
            }
            for response, claims in read_expertqa(path, quietly=True)
        }
    document = read_json(path)
    if not isinstance(document, dict) or not document:
        raise InputError(f"{path} holds no labels. Give ExpertQA's records, or JSON like {_SHAPE}.")
    return {
        tidy(cell_text(id_)): _sample(sample, f"{path}, sample {shown(id_)}")
        for id_, sample in document.items()
    }


def _sample(sample: Any, place: str) -> dict[int, Label]:
    statements = sample.get("statements") if isinstance(sample, dict) else None
    if not isinstance(statements, dict):
        raise InputError(f'{place} has no "statements" object. The file must be like {_SHAPE}.')
    labels = {}
    for key, fields in statements.items():
        number = whole_number(key)
        if number is None or number < 1 or number in labels or not isinstance(fields, dict):
            raise InputError(
                f"{place}: statement {shown(key)} must be an object, under a number of its own "
                "that counts from 1."
            )
        labels[number] = _label(fields, f"{place}, statement {number}")
    return labels


def _label(fields: dict[str, Any], place: str) -> Label:
    def numbers(key: str, low: float, high: float, wanted: str) -> list[float | None]:
        values = fields.get(key)
        if isinstance(values, list):
            read = [parse_number(cell_text(value)) for value in values]
            if all(
                cell_text(value).lower() in MISSING
                or (number is not None and low <= number <= high)
                for value, number in zip(values, read, strict=True)
            ):
                return read
        found = shown(values) if key in fields else "missing"
        raise InputError(f"{place}: {key} is {found}. It must be a list of {wanted}.")

    ratings = numbers("ratings", 0, 1, "ratings from 0 to 1, or null")
    types = [kind for kind in numbers("types", 1, len(SOURCES), "types from 1 to 4") if kind]
    from_passages = 2 * types.count(_RETRIEVAL_TYPE) > len(types) if types else None
    citations = None
    if fields.get("citations") is not None:
        cited = numbers("citations", 0, 10**9, "passages' numbers")
        citations = list(dict.fromkeys(int(number) for number in cited if number is not None))
    return Label(citations, from_passages, ratings, fields.get("edits"))


def check_labels(labels: Labels, responses: Sequence[Response], path: str) -> None:
    """Refuse labels that are not of these responses, or of other sentences of them."""
    labelled = [response for response in responses if response.id in labels]
    if not labelled:
        raise InputError(
            f"{path} labels none of the responses. Its ids are {listing(labels, 3)}, and theirs "
            f"are {listing((response.id for response in responses), 3)}."
        )
    if len(labelled) < len(responses):
        log.info("%s labels %d of %s.", path, len(labelled), plural(len(responses), "response"))
    fix = "Give the already split file that was labelled."
    differing = []
    for response in labelled:
        for number, label in labels[response.id].items():
            if number > len(response.statements):
                raise InputError(
                    f"{path} labels statement {number} of {shown(response.id)}, which has "
                    f"{plural(len(response.statements), 'statement')}. {fix}"
                )
            cited = response.statements[number - 1].citations
            if label.citations is not None and set(label.citations) != set(cited):
                differing.append(f"{number} of {shown(response.id)}")
    if differing:
        raise InputError(
            f"{path} has other citations than the responses in "
            f"{plural(len(differing), 'statement')} ({listing(differing, 3)}), so it may label "
            f"other sentences. {fix}"
        )


class Correlations(NamedTuple):
    """The correlations between people's ratings and a judge's.

    Each is None where either side is constant. Kendall's is tau-b.
    """

    pearson: float | None
    spearman: float | None
    kendall: float | None


@json_shape(inline=["auto"])
class Level(NamedTuple):
    """The agreement over `pairs` statements or responses: CiteEval-Auto's, and its two parts'."""

    pairs: int
    auto: Correlations
    iter_coe: Correlations
    edit_dist: Correlations


@json_shape(add=["f1"])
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


class HumanAgreement(NamedTuple):
    statement: Level
    response: Level
    attribution: Attribution


def measure_agreement(
    rated: Iterable[RatedResponse], labels: Labels, scenario: str
) -> HumanAgreement:
    """Measure the agreement over everything that both people and the judge rated.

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
    return HumanAgreement(_level(statements), _level(responses), attribution)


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
