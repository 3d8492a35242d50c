"""Derive the oracle and every user's scores from a board's stored verdicts."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from gistbench.metrics import (
    CategoryScore,
    Scores,
    category_scores,
    retrieval_score,
    score_user,
    verified_categories,
)
from gistbench.records.oracle import MIN_ORACLE_MODELS, GivenOracle, Oracle
from gistbench.records.scores import UserScore
from gistbench.records.taxonomy import Category
from gistbench.seeds import digest
from gistbench.store.boards import StoredBoard
from gistbench.store.database import Database
from gistbench.store.queries import JudgedInterest, judged_profiles

BoardProfiles = dict[str, dict[str, dict[Category, CategoryScore]]]
"""G_c and S_c by entry label, user and category, for finished users."""


@dataclass(frozen=True)
class BoardScores:
    """A board's oracle, and the scores of its entries against it.

    `by_entry` has the scores by entry label and user. `oracle` has each scored user's categories,
    or only their number where the categories are not known. `models_finished` counts the distinct
    models that have finished each user.
    """

    stored: StoredBoard
    profiles: BoardProfiles
    given: GivenOracle | None
    contributors: list[str]
    models_finished: dict[str, int]
    oracle: dict[str, set[Category] | int]
    by_entry: dict[str, dict[str, Scores]]

    def oracle_size(self, user_id: str) -> int:
        oracle = self.oracle[user_id]
        return oracle if isinstance(oracle, int) else len(oracle)

    @property
    def oracle_digest(self) -> str:
        """A digest of the scored users and their oracles. Recall compares only if it is equal."""
        sizes_or_ids = {u: o if isinstance(o, int) else sorted(o) for u, o in self.oracle.items()}
        return digest(sizes_or_ids)[:12]

    @property
    def metric(self) -> str:
        """The key of the metric that entries are ranked by: `score`, or `ig_f1` without a judge."""
        return "score" if self.stored.board.use_judge else "ig_f1"

    def headlines(self, label: str) -> dict[str, float]:
        """An entry's values of the metric that entries are ranked by, for each scored user."""
        return self.values(label, self.metric)

    def values(self, label: str, metric: str) -> dict[str, float]:
        """An entry's values of one of `METRICS`, for the users on whom it was measured."""
        values = {user: scores.value(metric) for user, scores in self.by_entry[label].items()}
        return {user: value for user, value in values.items() if value is not None}

    def user_scores(self, dataset: str | None = None) -> list[UserScore]:
        """A row per entry and scored user, ordered by user and then by entry."""
        name = self.stored.dataset if dataset is None else dataset
        return [
            scores.as_row(user, name, label, self.oracle_size(user))
            for user in self.oracle
            for label in sorted(self.by_entry)
            if (scores := self.by_entry[label].get(user))
        ]

    def own_oracle(self) -> Oracle:
        """The scored users' oracle from the contributors alone, without any oracle file."""
        found, board = _verified(self.profiles, self.contributors), self.stored.board
        return Oracle(
            {user: found[user] for user in self.oracle if user in found},
            dataset=self.stored.dataset,
            taxonomy=board.taxonomy,
            judge=board.judge_label,
            models=[self.stored.entries[label].model for label in self.contributors],
        )


def load_profiles(
    db: Database, stored: StoredBoard, user_ids: Collection[str] | None = None
) -> BoardProfiles:
    """Load the profiles of all finished users, or only those of `user_ids`."""
    profiles: BoardProfiles = {label: {} for label in stored.entries}
    with db.transaction(writing=False):
        for label, user_id, interests in judged_profiles(db, stored.id, user_ids):
            if label in profiles:  # a run in another process may have added an entry
                profiles[label][user_id] = category_scores(
                    (interest.category, interest.verified, _specificity(interest))
                    for interest in interests
                )
    return profiles


def _specificity(interest: JudgedInterest) -> float | None:
    if interest.backing is None:
        return None
    return retrieval_score(interest.correct or 0, interest.backing)


def users_of(profiles: BoardProfiles) -> list[str]:
    """The users whom any entry has finished, sorted."""
    return sorted({user for by_user in profiles.values() for user in by_user})


def score_profiles(
    stored: StoredBoard,
    profiles: BoardProfiles,
    given: GivenOracle | None,
    *,
    min_models: int = MIN_ORACLE_MODELS,
    contributors: Collection[str] | None = None,
) -> BoardScores:
    """Score each user whom `given` has, or whom `min_models` distinct contributors have finished.

    `contributors` are the labels that feed the oracle: all but the controls, unless given.
    """
    feeding = sorted(
        label
        for label, entry in stored.entries.items()
        if not entry.is_control and (contributors is None or label in contributors)
    )
    users = users_of(profiles)
    models_finished = {
        user: len({stored.entries[label].model for label in feeding if user in profiles[label]})
        for user in users
    }
    verified = _verified(profiles, feeding)
    oracle: dict[str, set[Category] | int] = {}
    for user in users:
        if given and user in given.oracle.category_ids:
            from_file = given.oracle.category_ids[user]
            from_board = set() if given.frozen else verified[user]
            if given.sizes_only:
                oracle[user] = max(len(from_file), len(from_board))
            else:
                oracle[user] = from_file | from_board
        elif models_finished[user] >= min_models:
            oracle[user] = verified[user]
    measured = stored.board.use_judge
    by_entry = {
        label: {
            user: score_user(by_user[user], oracle[user], measure_specificity=measured)
            for user in oracle
            if user in by_user
        }
        for label, by_user in profiles.items()
    }
    return BoardScores(stored, profiles, given, feeding, models_finished, oracle, by_entry)


def _verified(profiles: BoardProfiles, labels: Collection[str]) -> defaultdict[str, set[Category]]:
    found: defaultdict[str, set[Category]] = defaultdict(set)
    for label in labels:
        for user, categories in profiles[label].items():
            found[user] |= verified_categories(categories)
    return found
