"""Derive each entry's lift from a board's stored taste test. The group is the unit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gistbench.lift import TasteScores, contrasts, mean_lift, mean_scores, score_taste
from gistbench.records.evidence import MOST_UNJUDGED
from gistbench.records.outcome import TASTE
from gistbench.records.taste import (
    GROUP_SIZE,
    Group,
    GroupTest,
    TasteResult,
    groups_by_user,
    users_in,
)
from gistbench.records.usage import total
from gistbench.store import taste
from gistbench.store.boards import StoredBoard
from gistbench.store.database import Database
from gistbench.text import plural

USERS_PRICED = 1000


@dataclass(frozen=True)
class EntryTaste:
    """An entry's current results and their scores by user, and each whole group's mean scores.

    It is `due` a result for so many users. Of the `questions` about an item, some went `unjudged`.
    """

    results: Mapping[str, TasteResult]
    by_user: Mapping[str, TasteScores]
    by_group: Mapping[Group, TasteScores]
    due: int
    unfinished: int
    questions: int
    unjudged: int

    @property
    def why_no_standing(self) -> str | None:
        """A mean over the users who happened to work could put an entry first."""
        if self.unfinished:
            return f"{self.unfinished:,} of its {plural(self.due, 'user')} are unfinished"
        if self.unjudged > MOST_UNJUDGED * self.questions:
            return f"the judge left {self.unjudged / self.questions:.0%} of its items unjudged"
        return None

    @property
    def profiling_cost(self) -> float | None:
        """What its own calls would cost for `USERS_PRICED` such users, if that is known."""
        results = self.results.values()
        own = total(usage for one in results for (s, _), usage in one.usage.items() if s == TASTE)
        if not results or own.cost is None or any(one.fingerprint for one in results):
            return None
        return own.cost * USERS_PRICED / len(results)

    @property
    def row_limit(self) -> int | None:
        return next((result.profile.row_limit for result in self.results.values()), None)


@dataclass(frozen=True)
class BoardTaste:
    """A board's groups with their tests, and the entries that are measured on any, by label."""

    tests: Mapping[Group, GroupTest]
    entries: Mapping[str, EntryTaste]

    @cached_property
    def group_of(self) -> dict[str, Group]:
        return groups_by_user(self.tests)

    @cached_property
    def has_groups(self) -> bool:
        """False where there were too few users for one, so that each was tested alone."""
        return any(group.number for group in self.tests)

    @cached_property
    def has_one_signal(self) -> bool:
        """Whether the log cannot tell liking: in any other, every group has several signals."""
        tests = [test for group, test in self.tests.items() if group.number]
        return len({item.signal for test in tests for own in test.values() for item in own}) == 1

    @property
    def users_per_unit(self) -> int:
        return GROUP_SIZE if self.has_groups else 1

    def counted_groups(self, label: str) -> list[Group]:
        """The groups that an entry's figures stand on. An entry without standing has none."""
        if not (entry := self.entries.get(label)) or entry.why_no_standing:
            return []
        return [group for group in entry.by_group if bool(group.number) == self.has_groups]

    def counted_users(self, label: str) -> list[str]:
        return sorted(users_in(self.counted_groups(label)))

    def values(self, label: str, field: str) -> dict[str, float]:
        """One of `TasteScores` by the group's name."""
        return {
            group.name: value
            for group in self.counted_groups(label)
            if (value := getattr(self.entries[label].by_group[group], field)) is not None
        }

    def of(self, labels: Collection[str], *, shared: bool) -> "BoardTaste":
        """These entries alone, and if `shared`, on the groups that all with a standing have."""
        entries = {label: entry for label, entry in self.entries.items() if label in labels}
        counted = {label: own for label in entries if (own := self.counted_groups(label))}
        if shared:
            common = [g for g in self.tests if all(g in own for own in counted.values())]
            users = users_in(common)
            for label in counted:
                entries[label] = replace(
                    entries[label],
                    by_user={user: entries[label].by_user[user] for user in users},
                    by_group={group: entries[label].by_group[group] for group in common},
                )
        return BoardTaste(self.tests, entries)


NO_TASTE = BoardTaste({}, {})


def load_taste(
    db: Database, stored: StoredBoard, user_ids: Collection[str] | None = None
) -> BoardTaste:
    """Load and score the board's taste test, or only the groups of `user_ids`."""
    with db.transaction(writing=False):
        tests = {
            group: taste.load_test(db, stored.id, group.members)
            for group in taste.board_groups(db, stored.id)
            if user_ids is None or any(user in user_ids for user in group.members)
        }
        entries = {
            label: _entry_taste(db, stored.id, label, tests, due=len(due))
            for label in stored.entries
            if (due := taste.due_users(db, stored.id, label))
        }
    return BoardTaste(tests, entries)


def _entry_taste(
    db: Database, board_id: int, label: str, tests: Mapping[Group, GroupTest], due: int
) -> EntryTaste:
    users = set(users_in(tests))
    results = taste.load_results(db, board_id, label, users)
    by_user: dict[str, TasteScores] = {}
    by_group = {}
    for group, test in tests.items():
        done = [user for user in group.members if user in results]
        by_user |= {user: score_taste(user, test, results[user]) for user in done}
        if len(done) == len(group.members):
            by_group[group] = _group_scores(test, results, [by_user[user] for user in done])
    unjudged, questions = taste.unjudged_questions(db, board_id, label)
    unfinished = len(taste.unfinished_users(db, board_id, label))
    return EntryTaste(results, by_user, by_group, due, unfinished, questions, unjudged)


def _group_scores(
    test: GroupTest, results: Mapping[str, TasteResult], scores: Sequence[TasteScores]
) -> TasteScores:
    means = mean_scores(scores)
    if means.lift is None:
        return means
    # From the contrasts themselves, in which one list for all cancels to the last digit.
    found = [contrast for user in test for contrast in contrasts(user, test, results[user])]
    return means._replace(lift=mean_lift(found))
