"""How well a board's scores agree with an outside measure."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from gistbench.analysis.leaderboard import board_json, waiting_for, why_unmeasured
from gistbench.errors import InputError
from gistbench.files import Record, StrPath, column_key, id_text, parse_number, read_table, shown
from gistbench.files.cells import MISSING
from gistbench.metrics import METRICS
from gistbench.scoring import BoardScores, cannot_measure
from gistbench.serialising import json_shape
from gistbench.stats import Interval, spearman, spearman_interval
from gistbench.text import listing, name_key, plural

log = logging.getLogger(__name__)


_MODEL_COLUMNS = ("model", "model_name")
_USER_COLUMNS = ("user_id", "user")
_KEY_COLUMNS = (*_MODEL_COLUMNS, *_USER_COLUMNS)
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


class MeasureKey(NamedTuple):
    """What a value is about: a model, a user, or a model's profile of a user."""

    model: str | None
    user_id: str | None


@dataclass(frozen=True)
class Measure:
    """One numeric column of a file. All its subjects are of one kind."""

    path: str
    column: str
    values: dict[MeasureKey, float]


def read_measure(path: StrPath, column: str | None = None) -> Measure:
    """Read `column`, or else the only column of numbers beside `model` and `user_id`."""
    header = read_table(path, [column] if column else [], _KEY_COLUMNS)[0].header
    model, user = _find(header, _MODEL_COLUMNS), _find(header, _USER_COLUMNS)
    if not model and not user:
        raise InputError(
            f"{path} needs a column named model or user_id, or both, and a column of numbers. "
            f"It has: {listing(header, 20)}."
        )
    keys = [name for name in (model, user) if name]
    if column and column_key(column) in map(column_key, keys):
        raise InputError(f"--measure {column} names the subjects. Give the column of numbers.")
    others = [name for name in header if name.strip() and name not in keys]
    rows = read_table(path, [], [*keys, *([column] if column else others)])
    column = column or _numeric_column(path, rows, others)
    known = [row for row in rows if row.values[column].lower() not in MISSING]
    if not known:
        raise InputError(f"{path} has no value under {column}. Fill it in, or give --measure.")
    if skipped := len(rows) - len(known):
        log.info("%s: skipped %s with no %s.", path, plural(skipped, "row"), column.strip())
    found: dict[MeasureKey, tuple[float, str]] = {}
    for row, value in zip(known, _numbers(known, column), strict=True):
        subject = MeasureKey(
            *(key and id_text(row.values[key], key, row.place) for key in (model, user))
        )
        earlier, place = found.setdefault(subject, (value, row.place))
        if earlier != value:
            raise InputError(
                f"{row.place}: {', '.join(map(shown, filter(None, subject)))} has another "
                f"{column} at {place}. Keep one row for each, with their mean if need be."
            )
    return Measure(str(path), column.strip(), {key: value for key, (value, _) in found.items()})


def _find(header: Sequence[str], names: Sequence[str]) -> str | None:
    spelled = {column_key(name): name for name in header}
    return next((spelled[key] for key in map(column_key, names) if key in spelled), None)


def _numeric_column(path: StrPath, rows: Sequence[Record], names: Sequence[str]) -> str:
    numeric = [name for name in names if any(_number(r.values[name]) is not None for r in rows)]
    if len(numeric or names) == 1:
        return (numeric or names)[0]
    if numeric:
        raise InputError(
            f"{path} has several columns of numbers: {listing(numeric, 20)}. "
            "Choose one with --measure."
        )
    raise InputError(f"{path} has no column of numbers. It has: {listing(rows[0].header, 20)}.")


def _number(text: str) -> float | None:
    """The number that a cell spells when taken alone, where a lone mark is a decimal one."""
    text = unicodedata.normalize("NFKC", text)
    number = parse_number(text.removesuffix("%"))
    return number / 100 if number and text.endswith("%") else number


def _numbers(rows: Sequence[Record], column: str) -> list[float]:
    """`1,287` is read as the column's other cells show, and refused where its rank is in doubt."""
    numbers = []
    for row in rows:
        if (number := _number(row.values[column])) is None:
            raise InputError(
                f"{row.place}: {column} is {shown(row.values[column])}. "
                "Write a plain number, such as 1287.5, or leave it empty."
            )
        numbers.append(number)
    texts = [row.values[column] for row in rows]
    doubtful = {at: found[1] for at, t in enumerate(texts) if (found := _EITHER_MARK.fullmatch(t))}
    clear = [at for at in range(len(texts)) if at not in doubtful]
    decimal_marks = {_decimal_mark(texts[at]) for at in clear} - {None}
    hundreds = any(abs(numbers[at]) >= 100 for at in clear)
    mixed = len(decimal_marks) > 1 or len(set(doubtful.values())) > 1
    for at, mark in doubtful.items():
        if len(decimal_marks) == 1:
            if mark not in decimal_marks:
                numbers[at] = round(numbers[at] * 1000)
        elif mixed or hundreds or (clear and mark == ","):
            raise InputError(
                f"{rows[at].place}: {column} is {texts[at]}, where the mark could be for thousands "
                "or for decimals. Write the column without thousands marks, or with four decimals."
            )
    return numbers


def _decimal_mark(text: str) -> str | None:
    """The last mark of a number, unless it is repeated, as only a thousands mark is."""
    if not (marks := re.findall("[.,]", text)):
        return None
    last: str = marks[-1]
    return last if marks.count(last) == 1 else ".,".replace(last, "")


MIN_POINTS = 3


class Point(NamedTuple):
    """A model or a user, with our figure and the outside one."""

    name: str
    ours: float
    theirs: float


@json_shape(only=["across", "model", "n", "rho", "ci"])
@dataclass(frozen=True)
class Correlation:
    """A correlation across one entry's users, or across the entries where `model` is None.

    `rho` and `ci` are None under `MIN_POINTS` points, and where either side never varies.
    """

    model: str | None
    points: list[Point]
    rho: float | None
    ci: Interval | None

    @classmethod
    def of(cls, model: str | None, points: list[Point]) -> "Correlation":
        # Rounded, so that scores which differ in the last bit alone share a rank.
        ours, theirs = [round(p.ours, 12) for p in points], [p.theirs for p in points]
        rho = spearman(ours, theirs) if len(points) >= MIN_POINTS else None
        return cls(model, points, rho, None if rho is None else spearman_interval(rho, len(points)))

    @property
    def across(self) -> str:
        return "users" if self.model else "models"

    @property
    def n(self) -> int:
        return len(self.points)


@json_shape(
    only=["first", "provenance", "metric", "measure.column", "correlations"],
    inline=["first", "provenance"],
    rename={"measure.column": "measure"},
)
@dataclass(frozen=True)
class MeasureCorrelations:
    """The correlations between one of a board's `METRICS` and a measure."""

    scores: BoardScores
    metric: str
    measure: Measure
    correlations: list[Correlation]

    @property
    def first(self) -> Correlation:
        return self.correlations[0]

    @property
    def provenance(self) -> dict[str, Any]:
        return board_json(self.scores)


def correlate(
    scores: BoardScores, measure: Measure, metric: str | None = None, labels: Sequence[str] = ()
) -> MeasureCorrelations:
    """Correlate across models, across each entry's users, or both, as the measure's rows allow.

    `labels` limits the entries. Without them, a measure by user leaves out the controls.
    """
    metric = metric or scores.metric
    if reason := cannot_measure(scores.stored, metric):
        raise InputError(reason)
    if METRICS[metric].held_out or not scores.oracle:
        scores = scores.ranked_by(metric)
    if not scores.is_of_taste(metric) and not scores.ranked_users:
        advice = waiting_for(scores) or "This board has only the taste test."
        raise InputError(f"No user is scored yet. {advice}")
    ours = {label: scores.user_values(label, metric) for label in labels or scores.listed}
    if not any(ours.values()) and METRICS[metric].held_out:
        raise InputError(why_unmeasured(scores, metric))
    by_model: defaultdict[str, dict[str | None, float]] = defaultdict(dict)
    for (model, user_id), value in measure.values.items():
        by_model[model or ""][user_id] = value
    if "" in by_model:
        entries = scores.stored.entries
        theirs = {label: by_model[""] for label in ours if labels or not entries[label].is_control}
    else:
        theirs = {label: by_model[name] for name, label in _match(scores, by_model).items()}
    theirs = {label: theirs[label] for label in ours if ours[label] and label in theirs}

    if next(iter(measure.values)).user_id is None:
        correlations = [_across_models(ours, theirs)]
    else:
        _warn_of_unscored_users(scores, measure)
        correlations = [_across_users(label, ours[label], theirs[label]) for label in theirs]
        if "" not in by_model and len(theirs) >= MIN_POINTS:
            correlations.insert(0, _across_models(ours, theirs))
    if (most := max((found.n for found in correlations), default=0)) < MIN_POINTS:
        raise _too_few(scores, measure, most)
    return MeasureCorrelations(scores, metric, measure, correlations)


def _match(scores: BoardScores, names: Mapping[str, object]) -> dict[str, str]:
    """The label that each name means: itself, the same but for case, or a model's only entry."""
    entries, matched = scores.stored.entries, dict[str, str]()
    for name in names:
        alike = [label for label in entries if name_key(label) == name_key(name)]
        of_model = [label for label in entries if name_key(entries[label].model) == name_key(name)]
        found = [name] if name in entries else alike or of_model
        if len(found) > 1:
            raise InputError(f"{name!r} could be any of {listing(found)}. Write the one meant.")
        if same := [other for other, label in matched.items() if [label] == found]:
            raise InputError(f"{same[0]!r} and {name!r} both mean {found[0]}. Keep one.")
        if found:
            matched[name] = found[0]
    if matched and (unknown := sorted(set(names) - set(matched))):
        log.warning("Left out, as board %s lacks them: %s.", scores.stored.id, listing(unknown))
    return matched


def _warn_of_unscored_users(scores: BoardScores, measure: Measure) -> None:
    users = {user_id for _, user_id in measure.values if user_id}
    if (unknown := sorted(users - set(scores.ranked_users))) and len(unknown) < len(users):
        count = plural(len(unknown), "user")
        log.warning("Left out %s with no score: %s.", count, listing(unknown, 5))


def _across_users(
    label: str, ours: Mapping[str, float], theirs: Mapping[str | None, float]
) -> Correlation:
    return Correlation.of(label, [Point(u, ours[u], theirs[u]) for u in ours if u in theirs])


def _across_models(
    ours: Mapping[str, Mapping[str, float]], theirs: Mapping[str, Mapping[str | None, float]]
) -> Correlation:
    """Correlate the entries' means, over the users they share, so that none has easier users."""
    had = [{u for u in ours[label] if None in on or u in on} for label, on in theirs.items()]
    shared = set.intersection(*had) if had else set()
    if any(users != shared for users in had):
        log.info("Means are over the %s that every entry has.", plural(len(shared), "user"))
    points = [
        Point(
            label,
            fmean(ours[label][user] for user in shared),
            on[None] if None in on else fmean(on[user] for user in shared),
        )
        for label, on in theirs.items()
        if shared
    ]
    return Correlation.of(None, sorted(points, key=lambda point: -point.ours))


def _too_few(scores: BoardScores, measure: Measure, matched: int) -> InputError:
    subjects = {", ".join(filter(None, subject)): subject for subject in measure.values}
    model, user_id = next(iter(subjects.values()))
    here = []
    if model:
        here.append(f"the entries {listing(scores.by_entry)}")
    if user_id:
        here.append(f"the users {listing(scores.ranked_users, 3)}")
    return InputError(
        f"A correlation needs {MIN_POINTS} {'users' if user_id else 'models'} with both a score "
        f"and a value, and {measure.path} gives {matched}. It has "
        f"{listing(map(repr, subjects), 3)}; board {scores.stored.id} has {' and '.join(here)}."
    )
