"""The stopping rule of `run --precision`: evaluate users until every interval is narrow enough."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from gistbench.records.board import Board, Entry
from gistbench.records.events import Event, Kind, warn
from gistbench.records.oracle import MIN_ORACLE_MODELS, GivenOracle
from gistbench.scoring import BoardScores, score_board
from gistbench.seeds import digest
from gistbench.stats import mean_interval
from gistbench.store.boards import stored_board
from gistbench.store.database import Database
from gistbench.store.results import finished_results
from gistbench.text import listing, plural

log = logging.getLogger(__name__)

MIN_USERS = 30
SMALLEST_WAVE = 10

Values = dict[str, list[float]]
"""The scores so far, by entry label."""


def waves(
    db: Database,
    board_id: int,
    board: Board,
    entries: Sequence[Entry],
    user_ids: Sequence[str],
    half_width: float,
    given: GivenOracle | None = None,
) -> Iterator[list[str]]:
    """Yield the next users to evaluate. The caller stores them before it asks for more.

    It ends once each entry's intervals have this half-width, the users run out, or more users would
    not help, and logs which. The intervals are those of the score. Only the users yielded so far
    count, whatever else the store holds, so a resumed run stops where an unbroken one does.
    """
    labels = [entry.label for entry in entries]
    metric = "score" if board.use_judge else "ig_f1"
    scorable = _scorable_users(db, board_id, entries, user_ids, given)
    if scorable and len(scorable) < len(user_ids):
        others = plural(len(user_ids) - len(scorable), "user")
        log.info("--precision leaves out %s, who lack the three models for a score.", others)
    order = sorted(scorable or user_ids, key=lambda user: digest("precision", board.seed, user))
    values: Values = defaultdict(list)
    taken, wanted = 0, MIN_USERS
    while wanted and (wave := order[taken : taken + wanted]):
        yield list(wave)
        taken += len(wave)
        scores = _score(db, board_id, given, set(wave))
        if not scores or (stalled := [name for name in labels if not scores.profiles.get(name)]):
            names = listing(stalled if scores else labels)
            _missed(half_width, f"none of the last {len(wave):,} users was finished for {names}")
            return
        for label in labels:
            if found := scores.values(label, metric):
                values[label] += found.values()
        if not all(label in values for label in labels):
            _missed(half_width, "no user can be scored without three models or an --oracle")
            return
        wanted = max(users_wanted(scored, half_width) for scored in values.values())
    if taken:
        _report(values, half_width, taken, reached=not wanted)


def _scorable_users(
    db: Database,
    board_id: int,
    entries: Sequence[Entry],
    user_ids: Sequence[str],
    given: GivenOracle | None,
) -> list[str]:
    """The users who will have an oracle once this run has finished them."""
    names = {entry.label: entry.model for entry in entries if not entry.is_control}
    if stored := stored_board(db, board_id):
        feeding = (label for label, entry in stored.entries.items() if not entry.is_control)
        names |= {label: stored.model_name(label) for label in feeding}
    ours = {names[entry.label] for entry in entries if entry.label in names}
    models = {user: set(ours) for user in user_ids}
    for user, label, _ in finished_results(db, board_id):
        if label in names and user in models:
            models[user].add(names[label])
    in_file = given.oracle.category_ids if given else {}
    return [u for u in user_ids if u in in_file or len(models[u]) >= MIN_ORACLE_MODELS]


def users_wanted(scores: Sequence[float], half_width: float) -> int:
    """How many more users to take before looking again, or 0 where these scores are enough.

    A half-width falls with the root of the number of users. That forecast is noisy, so a wave goes
    half of the way to it, and at most doubles the users.
    """
    if len(scores) < MIN_USERS:
        return MIN_USERS - len(scores)
    if (ratio := mean_interval(scores).half_width / half_width) <= 1:
        return 0
    lacking = len(scores) * (min(ratio, math.sqrt(3)) ** 2 - 1)
    return max(round(lacking / 2), SMALLEST_WAVE)


def _score(
    db: Database, board_id: int, given: GivenOracle | None, user_ids: Collection[str]
) -> BoardScores | None:
    if not (stored := stored_board(db, board_id)):
        return None
    return score_board(db, stored, given, user_ids)


def _report(values: Values, half_width: float, taken: int, reached: bool) -> None:
    width, label = max((mean_interval(own).half_width, label) for label, own in values.items())
    widest = f"the widest interval is ±{width:.3g}, for {label}"
    if reached:
        log.info("Precision %g reached after %s: %s.", half_width, plural(taken, "user"), widest)
    elif (fewest := min(map(len, values.values()))) < MIN_USERS:
        _missed(half_width, f"it needs {MIN_USERS} scored users and has {fewest}; {widest}")
    else:
        needed = len(values[label]) * (width / half_width) * (width / half_width)
        _missed(
            half_width,
            f"the users ran out at {taken:,}, and {widest}. It would take about {needed:,.0f}",
        )


def _missed(half_width: float, why: str) -> None:
    warn(Event(Kind.PRECISION_MISSED, f"Precision {half_width:g} was not reached: {why}."))
