"""The entries whose profiles are made elsewhere: get them, and see which tests they can take."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from gistbench.data import Dataset
from gistbench.data.holdout import Holdout, hold_out
from gistbench.errors import InputError
from gistbench.profilers.predictions import PredictionsProfiler, ReadyProfile
from gistbench.records.engagement import History
from gistbench.records.events import Event, Kind, record, warn
from gistbench.records.outcome import EVIDENCE, TASTE, TestName
from gistbench.run.settings import ProfileFunction, RunSettings
from gistbench.text import listing, plural

log = logging.getLogger(__name__)

_MANY_USERS = 10

StoredUsers = Callable[[str, TestName], Collection[str]]
"""The users for whom the board has a result of this entry, in this test."""


class Predictions(NamedTuple):
    """An entry's ready profiles, and those of the run's tests that they are fit for."""

    profiler: PredictionsProfiler
    tests: list[TestName]


def gather_predictions(
    settings: RunSettings,
    dataset: Dataset,
    holdout: Holdout | None,
    users: Mapping[TestName, Sequence[str]],
    stored_users: StoredUsers,
) -> dict[str, Predictions]:
    """The predictions by label. `users` has the users of each test that the run makes."""
    given = {one.entry.label: one.predictions for one in settings.models if one.predictions}
    functions = {label: source for label, source in given.items() if callable(source)}
    made = _call_functions(functions, dataset, settings.hidden_share, holdout, users, stored_users)
    gathered = {}
    for label, source in given.items():
        if isinstance(source, str):
            profiler = PredictionsProfiler.from_file(source)
        else:
            profiler = source if isinstance(source, PredictionsProfiler) else made[label]
        tests = [EVIDENCE] if EVIDENCE in users and profiler.has_interests else []
        if holdout and TASTE in users:
            saw_only_visible = label in functions or settings.vouches_for_holdout
            if obstacle := _why_no_lift(label, profiler, dataset, holdout, saw_only_visible):
                if not tests:
                    raise InputError(obstacle.message)
                warn(obstacle)
            else:
                tests.append(TASTE)
        name = source if isinstance(source, str) else label
        _check_users(name, label, profiler, dataset, {test: users[test] for test in tests})
        gathered[label] = Predictions(profiler, tests)
    return gathered


def _call_functions(
    functions: Mapping[str, ProfileFunction],
    dataset: Dataset,
    hidden_share: float | None,
    holdout: Holdout | None,
    users: Mapping[TestName, Sequence[str]],
    stored_users: StoredUsers,
) -> dict[str, PredictionsProfiler]:
    """Visible rows come first, so that a function with a memory has seen no hidden row by then.

    A function is asked about its stored users too: nothing else shows that it has been edited.
    """

    def profiles(
        test: TestName, label: str, history_of: Callable[[str], History]
    ) -> dict[str, ReadyProfile]:
        own = list(dict.fromkeys([*users.get(test, ()), *stored_users(label, test)]))
        return functions[label](map(history_of, own), len(own))

    if hidden_share and not holdout and any(stored_users(label, TASTE) for label in functions):
        holdout = hold_out(dataset, hidden_share)
    for_taste = {
        label: profiles(TASTE, label, holdout.visible_history) if holdout else {}
        for label in functions
    }
    return {
        label: PredictionsProfiler(profiles(EVIDENCE, label, dataset.history), for_taste[label])
        for label in functions
    }


def _why_no_lift(
    label: str,
    profiler: PredictionsProfiler,
    dataset: Dataset,
    holdout: Holdout,
    saw_only_visible: bool,
) -> Event | None:
    """Profiles that were made from hidden rows would have lift for nothing."""
    flag = f"--holdout {holdout.share}"
    remedy = f"Make its profiles from what `gistbench convert log {flag}` writes, and give {flag}."
    if profiler.saw_whole_history:
        message = (
            f"{label} has no lift, since `gistbench profile` made it from the hidden rows too. For "
            "lift, run its model."
        )
        return Event(Kind.SAW_HIDDEN_ROWS, message, label)
    if not saw_only_visible:
        message = f"{label} has no lift, since its profiles may have seen the hidden rows. {remedy}"
        return Event(Kind.UNSURE_WHAT_WAS_SEEN, message, label)
    for user_id in profiler.for_taste.keys() & dataset.user_ids:
        interests = profiler.for_taste[user_id].interests or ()
        cited = {id_.strip("[] ") for interest in interests for id_ in interest.item_ids}
        if cited and not cited.isdisjoint(holdout.hidden_ids(user_id)):
            message = f"{label} has no lift, since its profiles cite hidden objects. {remedy}"
            return Event(Kind.SAW_HIDDEN_ROWS, message, label)
    return None


def _check_users(
    name: str,
    label: str,
    profiler: PredictionsProfiler,
    dataset: Dataset,
    users: Mapping[TestName, Sequence[str]],
) -> None:
    if not users:
        raise InputError(
            f"{name} has likes but no interests, so it needs the taste test, and this run makes "
            "none. Leave out --only evidence and --no-judge, and give --holdout."
        )
    wanted = list(dict.fromkeys(user for own in users.values() for user in own))
    held = profiler.for_evidence.keys() | profiler.for_taste.keys()
    if held.isdisjoint(wanted):
        raise InputError(
            f"{name} has none of this run's users. It has "
            f"{listing(sorted(held), 3) or 'nobody'}; they are {listing(wanted, 3)}."
        )
    lacking = {user for test, own in users.items() for user in own if not profiler.has(test, user)}
    if unknown := sorted(held - set(dataset.user_ids)):
        by_spelling = {_loosely(user): user for user in unknown}
        if respelled := sorted(user for user in lacking if _loosely(user) in by_spelling):
            raise InputError(
                f"{name} has the user {by_spelling[_loosely(respelled[0])]!r} where {dataset.name} "
                f"has {respelled[0]!r}, who would score 0. Write its ids as text, as the log does."
            )
        log.warning("These predicted users are not in %s: %s.", dataset.name, listing(unknown, 5))
    for test, own in users.items():
        absent = sum(not profiler.has(test, user) for user in own)
        if absent >= _MANY_USERS and 2 * absent > len(own):
            raise InputError(
                f"{name} lacks {absent:,} of the {test} test's {len(own):,} users, who would score "
                "0. Give the -n or --users that it was made for, or give those users `[]`."
            )
    if missing := [user for user in wanted if user in lacking]:
        count = plural(len(missing), "user")
        log.warning("%s lacks %s, who will score 0: %s.", name, count, listing(missing, 5))
        message = f"The predictions of {label} lack this user, who scores 0."
        for user in missing:
            record(Event(Kind.MISSING_PREDICTION, message, label, user))


def _loosely(user_id: str) -> str:
    """What is left of an id that has been through a column of numbers, or a change of case."""
    return user_id.casefold().removesuffix(".0").lstrip("0")
