"""The stopping rule of `run --precision`: evaluate users until every interval is narrow enough."""

import logging
import math
from collections.abc import Collection, Iterator, Sequence

from gistbench.scoring import BoardScores, load_profiles, score_profiles
from gistbench.seeds import digest
from gistbench.stats import bootstrap_interval
from gistbench.store.boards import board_oracle, stored_board
from gistbench.store.database import Database
from gistbench.text import listing, plural

log = logging.getLogger(__name__)

MIN_USERS = 30
SMALLEST_WAVE = 10


def waves(
    db: Database,
    board_id: int,
    labels: Sequence[str],
    user_ids: Sequence[str],
    seed: int,
    half_width: float,
) -> Iterator[list[str]]:
    """Yield the next users to evaluate. The caller stores them before it asks for more.

    It ends once each label's interval has this half-width, the users run out, or more users would
    not help, and logs which. Only the users yielded so far count, whatever else the store holds, so
    a resumed run stops where an unbroken one does.
    """
    order = sorted(user_ids, key=lambda user: digest("precision", seed, user))
    values: dict[str, list[float]] = {label: [] for label in labels}
    taken, wanted = 0, MIN_USERS
    while wanted and (wave := order[taken : taken + wanted]):
        yield list(wave)
        taken += len(wave)
        scores = _score(db, board_id, set(wave))
        if not scores or (stalled := [name for name in labels if not scores.profiles.get(name)]):
            names = listing(stalled if scores else labels)
            _missed(half_width, f"none of the last {len(wave):,} users was finished for {names}")
            return
        for label in labels:
            values[label] += scores.headlines(label).values()
        if not all(values.values()):
            _missed(half_width, "no user can be scored without three models or an --oracle")
            return
        wanted = max(users_wanted(scored, half_width) for scored in values.values())
    if taken:
        _report(values, half_width, taken, reached=not wanted)


def users_wanted(scores: Sequence[float], half_width: float) -> int:
    """How many more users to take before looking again, or 0 where these scores are enough.

    A half-width falls with the root of the number of users. That forecast is noisy, so a wave goes
    half of the way to it, and at most doubles the users.
    """
    if len(scores) < MIN_USERS:
        return MIN_USERS - len(scores)
    if (ratio := bootstrap_interval(scores).half_width / half_width) <= 1:
        return 0
    lacking = len(scores) * (min(ratio, math.sqrt(3)) ** 2 - 1)
    return max(round(lacking / 2), SMALLEST_WAVE)


def _score(db: Database, board_id: int, user_ids: Collection[str]) -> BoardScores | None:
    if not (stored := stored_board(db, board_id)):
        return None
    return score_profiles(stored, load_profiles(db, stored, user_ids), board_oracle(db, board_id))


def _report(values: dict[str, list[float]], half_width: float, taken: int, reached: bool) -> None:
    width, label = max((bootstrap_interval(v).half_width, label) for label, v in values.items())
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
    log.warning("Precision %g was not reached: %s.", half_width, why)
