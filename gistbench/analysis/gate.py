"""What keeps an entry from passing a gate, whatever its interval."""

from gistbench.analysis.shortfall import out_of, shortfall_caveats
from gistbench.metrics import METRICS
from gistbench.profilers.predictions import NOT_PREDICTED
from gistbench.scoring import BoardScores
from gistbench.text import plural


def obstacle_to_gate(scores: BoardScores, a: str, b: str) -> str | None:
    """Why `a` cannot be shown to be no worse than `b`."""
    if scores.judged_itself(a):
        return f"{a} judged itself. Repeat its `gistbench run` with another --judge."
    if lacks := scores.shortfall(a, scores.metric):
        return shortfall_caveats([lacks])[0].removeprefix("Incomplete: ")
    theirs = _users(scores, b)
    if lacking := theirs - _users(scores, a):
        has = out_of(len(theirs) - len(lacking), len(theirs))
        return f"{a} has {has} that {b} has. Run it on the others too."
    if METRICS[scores.metric].held_out and (users := scores.saw_future.get(a)):
        return f"{a} cites held-out objects for {plural(users, 'user')}."
    return None


def unpredicted_units(scores: BoardScores, label: str) -> set[str]:
    """The users, or for the taste test the groups, of whom the entry's predictions lack any."""
    users = _unpredicted(scores, label)
    if scores.is_of_taste(scores.metric):
        return {scores.taste.group_of[user].name for user in users}
    return users


def _users(scores: BoardScores, label: str) -> set[str]:
    """Those whom the entry has a profile of. Its failures can leave others with no oracle."""
    if scores.is_of_taste(scores.metric):
        users = set(scores.taste.counted_users(label))
    elif METRICS[scores.metric].held_out:
        users = set(scores.headlines(label))
    else:
        users = set(scores.profiles[label])
    return users - _unpredicted(scores, label)


def _unpredicted(scores: BoardScores, label: str) -> set[str]:
    if not scores.is_of_taste(scores.metric):
        return set(scores.unpredicted.get(label, ()))
    entry = scores.taste.entries.get(label)
    results = entry.results if entry else {}
    return {user for user, result in results.items() if result.profile.failure == NOT_PREDICTED}
