"""Explain an entry's lift for one user, from its likes and dislikes to the final arithmetic."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gistbench.analysis.arithmetic import NOT_MEASURED, Step
from gistbench.lift import Contrast, Pairs, contrasts
from gistbench.metrics import LIFT, METRICS, TASTE_AUC
from gistbench.records.engagement import POSITIVE
from gistbench.records.taste import GRADES, GroupTest, TasteResult
from gistbench.scoring import BoardScores
from gistbench.text import plural

LIKE, DISLIKE, BOTH, NEITHER = "like", "dislike", "both", "neither"
RIGHT, WRONG, OPEN, SEEN = "right", "wrong", "open", "seen"

_BY_GRADE = (
    "Right: about a like and received better than usual for that user, or about a dislike and "
    "received worse. Wrong: the reverse."
)
_BY_SIGN = "Right: positive and about a like, or negative and about a dislike. Wrong: the reverse."
HOW_ORDER_COUNTS = (
    "A pair is two items with different signals. It is in order if the lists put the better "
    "received one higher. Order = (in order - reversed) / pairs / 2. Each side leaves out the "
    "items in the other user's visible history. One user's lift is noisy: judge by the mean."
)

_ABOUT = {(True, False): LIKE, (False, True): DISLIKE, (True, True): BOTH, (False, False): NEITHER}
_OUTCOMES = {1: RIGHT, 0: OPEN, -1: WRONG}


class TriedItem(NamedTuple):
    """A hidden item, and which list it is `about`: like, dislike, both or neither.

    `outcome` is right or wrong; open, where the lists or the signal point neither way; or seen, for
    a group mate's item that does not count since it is visible to the profile's user.
    """

    object_id: str
    text: str
    signal: str
    about: str
    outcome: str


@dataclass(frozen=True)
class TriedUser:
    """The profile on one user's hidden items. Of those `counted`, some are `right` or `wrong`."""

    user_id: str
    counted: int
    right: int
    wrong: int
    items: list[TriedItem]


@dataclass(frozen=True)
class ExplainedTaste:
    """One profile's taste test. A lone user has no `group` or `mates`.

    `failure` says why the model's `reply` was unusable. Only a profile with lift has `contrasts`.
    `meaning` says what right and wrong are, and the first of the `steps` is the main figure.
    """

    group: int | None
    likes: list[str]
    dislikes: list[str]
    failure: str | None
    reply: str
    notes: list[str]
    meaning: str
    own: TriedUser
    mates: list[TriedUser]
    contrasts: list[Contrast]
    steps: list[Step]


def explain_taste(scores: BoardScores, label: str, user_id: str) -> ExplainedTaste | None:
    """None where the entry has no current result for this user."""
    entry = scores.taste.entries.get(label)
    if not entry or user_id not in entry.by_user:
        return None
    group, result = scores.taste.group_of[user_id], entry.results[user_id]
    test, profile = scores.taste.tests[group], result.profile
    tried = {one: tried_on(one, test, user_id, result) for one in group.members}
    own, mates = tried.pop(user_id), list(tried.values())
    has_lift = entry.by_user[user_id].lift is not None
    found = contrasts(user_id, test, result) if has_lift else []
    workings = _workings(own, mates, Pairs.of(test[user_id], result), found)
    return ExplainedTaste(
        group.number,
        list(profile.likes),
        list(profile.dislikes),
        profile.failure,
        profile.reply,
        _notes(result, entry.why_no_standing),
        _BY_GRADE if _is_graded(test) else _BY_SIGN,
        own,
        mates,
        found,
        _steps(scores, label, user_id, workings),
    )


def why_no_taste(scores: BoardScores, label: str, user_id: str) -> str | None:
    """Why an entry has no result for this user, on a board where the taste test was made."""
    entry = scores.taste.entries.get(label)
    if not scores.taste.entries or (entry and user_id in entry.by_user):
        return None
    if user_id not in scores.taste.group_of:
        return "This user is not in the taste test, which takes the users with most evidence."
    return (
        "The taste test has no current result for this model and user. That is not a zero: run it "
        "to fill the gap."
    )


def _is_graded(test: GroupTest) -> bool:
    return len({item.signal for items in test.values() for item in items}) > 1


def tried_on(owner: str, test: GroupTest, user_id: str, result: TasteResult) -> TriedUser:
    """The profile of `user_id` on the items of `owner`.

    An item was received better than usual if its grade beats more items than beat it. So a right
    item is one that wins more pairs than it loses against items with no stance.
    """
    items, graded = test[owner], _is_graded(test)
    signals = Counter(item.signal for item in items if user_id not in item.seen_by)
    reception = {
        signal: sum(n * _sign(GRADES[signal] - GRADES[other]) for other, n in signals.items())
        if graded
        else (1 if signal in POSITIVE else -1)
        for signal in signals
    }
    tried = []
    for id_, text, signal, seen_by in items:
        about = _ABOUT[id_ in result.about_likes, id_ in result.about_dislikes]
        outcome = SEEN
        if user_id not in seen_by:
            outcome = _OUTCOMES[_sign(reception[signal] * result.stance(id_))]
        tried.append(TriedItem(id_, text, signal, about, outcome))
    counts = Counter(item.outcome for item in tried)
    return TriedUser(owner, len(tried) - counts[SEEN], counts[RIGHT], counts[WRONG], tried)


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)


def _workings(
    own: TriedUser, mates: Sequence[TriedUser], pairs: Pairs, found: Sequence[Contrast]
) -> dict[str, str]:
    terms = " ".join(f"{one.difference:+.3f}" for one in found)
    total = terms.replace(" +", " + ").replace(" -", " - ").removeprefix("+")
    return {
        LIFT: f"({total}) / {len(found)}",
        TASTE_AUC: f"0.5 + ({pairs.in_order} - {pairs.reversed}) / {pairs.pairs} / 2",
        "identity_auc": f"0.5 + ({_covered([own])} - {_covered(mates)}) / 2",
        "coverage": _covered([own]),
    }


def _covered(users: Sequence[TriedUser]) -> str:
    """The share of these users' positives that is about a like, as a fraction."""
    covered = [
        item.about in (LIKE, BOTH)
        for user in users
        for item in user.items
        if item.signal in POSITIVE and item.outcome != SEEN
    ]
    return f"{sum(covered)}/{len(covered)}"


def _steps(scores: BoardScores, label: str, user_id: str, workings: dict[str, str]) -> list[Step]:
    values = scores.of_user(label, user_id)
    assert values, "a user with a result has figures"
    alone = len(scores.taste.group_of[user_id].members) == 1
    steps = []
    for key in sorted(METRICS, key=lambda key: key != scores.taste_metric):
        if (metric := METRICS[key]).held_out:
            value, working = values.value(key), workings.get(key, "")
            if value is None:
                working = f"{NOT_MEASURED}: {_lacking(key, alone=alone)}"
            steps.append(Step(metric.heading, metric.formula, working, value))
    return steps


def _lacking(metric: str, *, alone: bool) -> str:
    if alone and metric in (LIFT, "identity_auc"):
        return "no group"
    return "all items have one signal" if metric in (LIFT, TASTE_AUC) else "no positive item"


def _notes(result: TasteResult, why_no_standing: str | None) -> list[str]:
    profile, notes = result.profile, []
    if profile.failure:
        notes.append(f"The reply was unusable ({profile.failure}), so it counts as empty lists.")
    elif profile.truncated:
        notes.append("The reply was cut off. Its whole likes and dislikes were kept.")
    if result.unjudged:
        notes.append(
            f"The judge left {result.unjudged:,} of {plural(result.questions, 'question')} about "
            "the group's items unjudged. Those items count as not about that list."
        )
    if why_no_standing:
        notes.append(f"This model has no standing in the taste test yet: {why_no_standing}.")
    return notes
