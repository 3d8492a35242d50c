"""Two entries' results for one user, side by side."""

from collections.abc import Callable, Iterator

from gistbench.analysis.explanation import MISSING, UNFINISHED, Explanation
from gistbench.analysis.verdicts import LEFT_OUT, NOT_VERIFIED, VERIFIED, signal_name
from gistbench.metrics import METRICS
from gistbench.report.numbers import UNKNOWN, figure
from gistbench.report.tables import Table
from gistbench.scoring import BoardScores

_HEADINGS = {VERIFIED: "Verified", NOT_VERIFIED: "Not verified", LEFT_OUT: "Unjudged"}


def side_by_side(
    scores: BoardScores, a: Explanation, b: Explanation, *, brief: bool
) -> Iterator[Table]:
    """Their figures and names, and unless `brief`, the hidden items on which they differ."""

    def row(name: str, cell: Callable[[Explanation], str]) -> list[str]:
        return [name, cell(a), cell(b)]

    values = [scores.of_user(one.model, one.user_id) for one in (a, b)]
    figures = {key: [own and own.value(key) for own in values] for key in scores.metrics}
    rows = [
        [METRICS[key].heading, *(figure(value, signed=METRICS[key].signed) for value in pair)]
        for key, pair in figures.items()
        if pair != [None, None]
    ]
    if a.taste or b.taste:
        rows.append(row("Likes", lambda one: _names(one.taste.likes if one.taste else None)))
        rows.append(row("Dislikes", lambda one: _names(one.taste.dislikes if one.taste else None)))
    statuses = {interest.status for interest in (*a.interests, *b.interests)}
    for status, heading in _HEADINGS.items():
        if status in statuses:
            rows.append([heading, _interests(a, status), _interests(b, status)])
    if a.missed or b.missed:
        rows.append(row("Missed", _missed))
    notes = [
        f"{one.model}: {note}"
        for one in (a, b)
        for note in (*one.notes, *(one.taste.notes if one.taste else ()))
    ]
    yield Table(f"User {a.user_id}", ["", a.model, b.model], rows, notes, text=[0, 1, 2])

    if a.taste and b.taste and not brief:
        rows = [
            [
                ours.text,
                signal_name(ours.signal),
                *(f"{i.about}: {i.outcome}" for i in (ours, theirs)),
            ]
            for ours, theirs in zip(a.taste.own.items, b.taste.own.items, strict=True)
            if ours.outcome != theirs.outcome
        ]
        headings = ["Hidden item", "Signal", a.model, b.model]
        if rows:
            yield Table("Where they differ", headings, rows, [a.taste.meaning], text=range(4))


def _interests(explanation: Explanation, status: str) -> str:
    names = [one.name for one in explanation.interests if one.status == status]
    return _names(None if explanation.status == MISSING else names)


def _missed(explanation: Explanation) -> str:
    names = [category.name for category in explanation.missed]
    return _names(None if explanation.status in (MISSING, UNFINISHED) else names)


def _names(names: list[str] | None) -> str:
    return UNKNOWN if names is None else "; ".join(names) or "(none)"
