"""Which users take the taste test, and in which groups."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count, islice

from gistbench.data.holdout import Holdout
from gistbench.records.taste import DEFAULT_USERS, GROUP_SIZE, Group, groups_by_user


def choose_groups(
    holdout: Holdout,
    seed: int,
    stored: Sequence[Group],
    num_users: int,
    listed: Collection[str] | None = None,
) -> list[Group]:
    """The first floor(`num_users` / 5) groups, from the users with most evidence.

    The board's `stored` groups stay as they are, and only users who have none form new ones. Where
    some users are `listed`, nobody else is taken. On a board that then has no group, the few users
    that there are take the test alone, which measures no lift.
    """
    wanted = num_users or DEFAULT_USERS
    with_evidence, others = (
        [user for user in users if listed is None or user in listed]
        for users in holdout.by_evidence(seed)
    )
    groups = list(islice(_groups(with_evidence, stored), wanted // GROUP_SIZE))
    if groups or stored:
        return groups
    alone = (Group(None, (user,)) for user in [*with_evidence, *others])
    return list(islice(alone, min(wanted, GROUP_SIZE - 1)))


def _groups(users: Sequence[str], stored: Sequence[Group]) -> Iterator[Group]:
    """Each group of these users, as soon as its last member has come up."""
    held = groups_by_user(stored)
    numbers = count(max((group.number or 0 for group in stored), default=0) + 1)
    seen: set[str] = set()
    waiting: list[str] = []
    for user in users:
        seen.add(user)
        if user in held:
            if seen.issuperset(held[user].members):
                yield held[user]
            continue
        waiting.append(user)
        if len(waiting) == GROUP_SIZE:
            yield Group(next(numbers), tuple(sorted(waiting)))
            waiting = []
