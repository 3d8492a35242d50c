"""The held-out test: the items that a profile is tried on, and which of them it covered."""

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


@dataclass(frozen=True)
class HeldOutTest:
    """One user's test, the same for every model. `hidden_ids` has all their hidden objects."""

    items: list[HeldOutItem]
    hidden_ids: frozenset[str]

    def size(self, group: str) -> int:
        return sum(item.group == group for item in self.items)

    @property
    def is_measurable(self) -> bool:
        """Whether the groups are large enough for either figure. If not, nothing is asked."""
        rivals = max(self.size(PASSED_OVER), self.size(OTHERS))
        return min(self.size(LIKED), rivals) >= FEWEST_PER_GROUP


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
