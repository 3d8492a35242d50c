"""The probe of who engaged with what: a user's next row, against guesses that need no memory."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise, zip_longest
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd

from gistbench.contamination.probes import (
    Answers,
    CannotApplyError,
    Measurement,
    ProbeQuestion,
    Subject,
    difference_interval,
    id_order,
)
from gistbench.contamination.prompts import row_request
from gistbench.data import Dataset
from gistbench.data.layout import OBJECT, SIGNAL, USER
from gistbench.records.contamination import RECALL_ROW
from gistbench.sampling import draw, shuffled
from gistbench.stats import sign_flip_p_value
from gistbench.text import one_line

ROWS_SHOWN = 10
FEWEST_USERS = 6
"""With five, the lowest p is 1/32, which does not survive the correction for other probes."""

_LAST_NUMBER = re.compile(r"(.*?)(\d{1,30})(\D*)")
_PUNCTUATION = "\"'`*[](){}.,:;"


class Window(NamedTuple):
    """Consecutive rows of one user, in the file's order, and the object of the row after them."""

    user_id: str
    ids: list[str]
    signals: list[str]
    next_id: str


class RowProbe:
    """Which object comes next? The control is right wherever any of its guesses is.

    So no mixture of those guesses can beat it. Where the model names no object, neither does the
    control, or one that answers only what it remembers would lose. A user's questions are not
    independent, and they count as one in the test and in the rates.
    """

    stage = RECALL_ROW

    def __init__(self, subject: Subject) -> None:
        dataset = subject.dataset
        users = [user for user in dataset.user_ids if dataset.history_length(user) > ROWS_SHOWN]
        chosen = draw(users, subject.questions, "contamination", subject.seed)
        in_turn = zip_longest(*(_windows(dataset, user, subject.seed) for user in chosen))
        self._windows = list(islice(filter(None, chain.from_iterable(in_turn)), subject.questions))
        if (count := len({window.user_id for window in self._windows})) < FEWEST_USERS:
            raise CannotApplyError(
                f"It takes {FEWEST_USERS} users with a new object after {ROWS_SHOWN} rows, and "
                f"this log has {count}."
            )
        guesser = _Guesser(subject, self._windows)
        self._guessed = [
            {name: guess == window.next_id for name, guess in guesser.guesses(window).items()}
            for window in self._windows
        ]
        pairs = zip(self._windows, self._guessed, strict=True)
        if len({one.user_id for one, right in pairs if not any(right.values())}) < FEWEST_USERS:
            raise CannotApplyError(
                "Nearly every next row of this log can be guessed, as by adding one to the id, so "
                "memory would not show."
            )
        self._known = {one_line(id_) for id_ in dataset.rows[OBJECT].cat.categories}
        self.questions = [_question(subject, window) for window in self._windows]

    def measure(self, answers: Answers) -> Measurement:
        said = {at: self._id_in(reply, self._windows[at]) for at, (reply,) in answers.items()}
        right = {at: said[at] == one_line(self._windows[at].next_id) for at in answers}
        guessed = {at: bool(said[at]) and any(self._guessed[at].values()) for at in answers}
        by_user = defaultdict(list)
        for at in answers:
            by_user[self._windows[at].user_id].append(at)

        def rate(outcomes: dict[int, bool]) -> float:
            return fmean(fmean(outcomes[at] for at in own) for own in by_user.values())

        gains = [[right[at] - guessed[at] for at in own] for own in by_user.values()]
        return Measurement(
            scores=right,
            rate=rate(right),
            control=rate(guessed),
            ci=difference_interval([fmean(own) for own in gains]),
            p_value=sign_flip_p_value([sum(own) for own in gains]),
            hits=sum(right.values()),
            guesses={
                name: rate({at: self._guessed[at][name] for at in answers})
                for name in self._guessed[0]
            },
        )

    def _id_in(self, reply: str, window: Window) -> str | None:
        """The first id of the log that was not shown, so an echo or a list gains nothing."""
        shown = set(map(one_line, window.ids))
        reply = re.sub(rf"(?i)\buser:? {re.escape(one_line(window.user_id))}(?!\w)", "", reply)
        for line in map(one_line, reply.splitlines()):
            for part in (line, *re.findall(r"\[(.*?)\]", line), *re.split(r"[\s,]|::", line)):
                said = part if part in self._known else part.strip(_PUNCTUATION)
                if said in self._known and said not in shown:
                    return said
        return None


def _windows(dataset: Dataset, user_id: str, seed: int) -> Iterator[Window]:
    """The user's windows in a seeded order. Each asks for another object, not one it shows."""
    positions = np.sort(dataset.positions(user_id))
    objects, signals = dataset.rows[OBJECT].array[positions], dataset.rows[SIGNAL].array[positions]
    asked = set()
    for start in shuffled(dataset.object_hashes[objects.codes[ROWS_SHOWN:]], user_id, seed):
        *ids, next_id = objects[start : start + ROWS_SHOWN + 1].to_numpy().tolist()
        if next_id not in asked and next_id not in ids:
            asked.add(next_id)
            yield Window(user_id, ids, list(signals[start : start + ROWS_SHOWN]), next_id)


def _question(subject: Subject, window: Window) -> ProbeQuestion:
    rows = zip(window.ids, window.signals, strict=True)
    request = row_request(subject.name, subject.noun, window.user_id, rows)
    given = f"User {window.user_id}: ... {', '.join(window.ids[-3:])}"
    return ProbeQuestion(given, window.next_id, [request], window.user_id)


class _Guesser:
    """Guesses the next id from the window, the catalogue and other users' rows."""

    def __init__(self, subject: Subject, windows: Sequence[Window]) -> None:
        rows = subject.dataset.rows
        ids = rows[OBJECT].cat.categories.tolist()
        last_ids = {window.ids[-1] for window in windows}
        in_order = sorted(ids, key=id_order)
        self._following = {a: b for a, b in pairwise(in_order) if a in last_ids}
        counts = pd.Series(subject.popularity, ids).sort_index()
        self._most_popular = counts.nlargest(ROWS_SHOWN + 1).index.tolist()

        following = rows.groupby(USER, observed=True)[OBJECT].shift(-1)
        wanted = rows[OBJECT].isin(last_ids) & following.notna()
        pairs = rows.loc[wanted, [OBJECT, USER]].assign(next=following[wanted]).astype(str)
        self._successors = dict(iter(pairs.groupby(OBJECT)))

    def guesses(self, window: Window) -> dict[str, str | None]:
        before, last = window.ids[-2:]
        return {
            "id_plus_one": _stepped(last, 1),
            "same_step": _stepped(last, _number(last) - _number(before)),
            "next_in_catalogue": self._following.get(last),
            "most_popular": next(
                (id_ for id_ in self._most_popular if id_ not in window.ids), None
            ),
            "commonest_successor": self._successor(window),
        }

    def _successor(self, window: Window) -> str | None:
        if (pairs := self._successors.get(window.ids[-1])) is None:
            return None
        others = pairs["next"][(pairs[USER] != window.user_id) & ~pairs["next"].isin(window.ids)]
        return str(others.mode().iloc[0]) if len(others) else None


def _number(object_id: str) -> int:
    return int(found[2]) if (found := _LAST_NUMBER.fullmatch(object_id)) else 0


def _stepped(object_id: str, step: int) -> str | None:
    """The id with `step` added to its last number, which keeps any zeros in front."""
    if not (found := _LAST_NUMBER.fullmatch(object_id)):
        return None
    before, digits, after = found.groups()
    width = len(digits) if digits.startswith("0") else 1
    return f"{before}{int(digits) + step:0{width}}{after}"
