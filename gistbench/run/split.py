"""The users whom nothing may be tuned on. `TasteTest` and `export --training` share this split."""

from gistbench.data.holdout import Holdout
from gistbench.records.taste import GROUP_SIZE
from gistbench.seeds import digest

DEFAULT_TEST_SHARE = 0.2

_GOLDEN_STEP = (3 - 5**0.5) / 2


def users_for_testing(holdout: Holdout, seed: int, share: float) -> set[str]:
    """That share of the log's groups, each whole, and of the users who are in none.

    It depends on no store and no number of users, and a larger share only adds to a smaller one.
    """
    ranked, _ = holdout.by_evidence(seed)
    grouped = ranked[: len(ranked) - len(ranked) % GROUP_SIZE]
    others = sorted({*holdout.user_ids} - {*grouped}, key=lambda user: digest("split", seed, user))
    return {user for at, user in enumerate(grouped) if _is_taken(at // GROUP_SIZE, share)} | {
        user for at, user in enumerate(others) if _is_taken(at, share)
    }


def _is_taken(position: int, share: float) -> bool:
    """Any run of positions has nearly its share taken. The second always is."""
    return (position - 1) * _GOLDEN_STEP % 1 < share
