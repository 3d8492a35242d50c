"""One pass over a user: what is asked of it, and what it gives."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from gistbench.records.evidence import UserResult
from gistbench.records.taste import GroupTest, TasteResult

TestName = Literal["evidence", "taste"]
EVIDENCE: TestName = "evidence"
TASTE: TestName = "taste"


@dataclass(frozen=True)
class UserJob:
    """The labels of the entries that have each test left to do, and what those tests need.

    `known_categories` has the names already mapped, by `name_key`. `row_limits` has, by label, the
    fewest rows that an entry's context has been found to hold.
    """

    user_id: str
    evidence: Sequence[str]
    taste: Sequence[str]
    known_categories: Mapping[str, int] = field(default_factory=dict)
    group_test: GroupTest = field(default_factory=dict)
    row_limits: Mapping[str, int | None] = field(default_factory=dict)

    @property
    def parts(self) -> list[tuple[TestName, str]]:
        """The test and the label of each result that is wanted."""
        tests = {EVIDENCE: self.evidence, TASTE: self.taste}
        return [(test, label) for test, labels in tests.items() for label in labels]


@dataclass
class UserOutcome:
    """Each test's results by entry label, and the errors of calls that got no reply.

    `categories` holds the names that were newly mapped, by `name_key`.
    """

    user_id: str
    results: dict[str, UserResult] = field(default_factory=dict)
    tastes: dict[str, TasteResult] = field(default_factory=dict)
    errors: dict[tuple[TestName, str], str] = field(default_factory=dict)
    categories: dict[str, int] = field(default_factory=dict)

    def of(self, labels: Container[str]) -> "UserOutcome":
        """The same, with the results of these entries alone."""
        results = {label: one for label, one in self.results.items() if label in labels}
        tastes = {label: one for label, one in self.tastes.items() if label in labels}
        return replace(self, results=results, tastes=tastes)
