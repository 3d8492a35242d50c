"""The taste test: a user's likes and dislikes, and the hidden items that they are tried on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gistbench.records.engagement import SIGNALS, Item
from gistbench.records.evidence import is_too_long
from gistbench.records.usage import Ledger, new_ledger
from gistbench.text import name_key, one_line

DEFAULT_HOLDOUT = 0.35
DEFAULT_USERS = 200
GROUP_SIZE = 5
TESTED_PER_SIGNAL = 50
MOST_NAMES = 10
CHUNKS_SHOWN = 3

GRADES = {signal: grade for grade, signal in enumerate(reversed(SIGNALS))}
"""How much each signal says that an item was liked: from 0 for explicit_negative, up to 3."""


class Group(NamedTuple):
    """Users who are tested on each other's items, sorted. Without a `number`, it is a lone user."""

    number: int | None
    members: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"group {self.number}" if self.number else self.members[0]


class HiddenItem(NamedTuple):
    """One of a user's tested objects. `seen_by` has the group mates for whom it is visible."""

    object_id: str
    text: str
    signal: str
    seen_by: tuple[str, ...] = ()


GroupTest = Mapping[str, list[HiddenItem]]
"""The tested items of each member of a group. It is the same for every entry."""


def judged_items(test: GroupTest) -> list[Item]:
    """What the judge is asked about for each member: every tested object once, with no signal."""
    texts: dict[str, str] = {}
    for user_id in sorted(test):
        for item in test[user_id]:
            texts.setdefault(item.object_id, item.text)
    return [Item(*pair) for pair in sorted(texts.items())]


@dataclass(frozen=True)
class TasteProfile:
    """What a profiler says that a user likes and dislikes.

    `failure` says why its answer was unusable, and `reply` then holds it. `row_limit` is the most
    rows that a language model could be shown. `lender` is the user whose lists these really are.
    """

    likes: tuple[str, ...] = ()
    dislikes: tuple[str, ...] = ()
    failure: str | None = None
    reply: str = ""
    truncated: bool = False
    row_limit: int | None = None
    lender: str | None = field(default=None, compare=False)

    @classmethod
    def of(cls, likes: Iterable[str], dislikes: Iterable[str] = ()) -> "TasteProfile":
        """The names that count: the first ten distinct ones of each list that are not too long."""
        return cls(_counted(likes), _counted(dislikes))


def _counted(names: Iterable[str]) -> tuple[str, ...]:
    distinct: dict[str, str] = {}
    for name in map(one_line, names):
        if name and not is_too_long(name):
            distinct.setdefault(name_key(name), name)
    return tuple(distinct.values())[:MOST_NAMES]


@dataclass
class TasteResult:
    """One entry's profile of one user, tried on the items of the user's group.

    `about_likes` and `about_dislikes` have the ids that the judge found to be about any name of
    each list. Each item is one of the `questions` for each list that has a name. One that went
    `unjudged` counts as about neither. `fingerprint` identifies a profile that was made elsewhere.
    """

    profile: TasteProfile
    about_likes: frozenset[str] = frozenset()
    about_dislikes: frozenset[str] = frozenset()
    questions: int = 0
    unjudged: int = 0
    usage: Ledger = field(default_factory=new_ledger)
    fingerprint: str = ""

    def stance(self, object_id: str) -> int:
        """s(i): 1 for an item that the profile expects to be liked, -1 for disliked, else 0."""
        return (object_id in self.about_likes) - (object_id in self.about_dislikes)


def users_in(groups: Iterable[Group]) -> list[str]:
    return [user for group in groups for user in group.members]


def groups_by_user(groups: Iterable[Group]) -> dict[str, Group]:
    return {user: group for group in groups for user in group.members}
