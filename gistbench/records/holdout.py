"""The held-out stage of protocol 2, as its boards hold it: the items, and which were covered."""

from dataclasses import dataclass
from typing import NamedTuple

LIKED, PASSED_OVER, OTHERS = "liked", "passed_over", "others"
GROUPS = {LIKED: "liked", PASSED_OVER: "passed over", OTHERS: "others'"}
"""What each group is called in a sentence."""

MOST_PER_GROUP = 100
FEWEST_PER_GROUP = 2


class HeldOutItem(NamedTuple):
    """An object that the judge is asked about. It never sees `group`, which is one of `GROUPS`."""

    object_id: str
    text: str
    group: str


class GroupCount(NamedTuple):
    """Of the `shown` items of a group, the judge found `selected` to be about some interest."""

    shown: int
    selected: int


class HeldOutCounts(NamedTuple):
    liked: GroupCount
    passed_over: GroupCount
    others: GroupCount


@dataclass(frozen=True)
class HeldOutResult:
    """How one profile did in its user's test.

    `counts` is None where the test was too small, or a question went unjudged. `hidden_cited` has
    the hidden ids that the profile cites, which an honest profiler could not have seen.
    """

    counts: HeldOutCounts | None
    selected_ids: list[str]
    hidden_cited: list[str]
