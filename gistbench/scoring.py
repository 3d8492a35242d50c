"""Derive the oracle and every user's scores from a board's stored verdicts."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import TypeVar

from gistbench.errors import InputError
from gistbench.metrics import (
    LIFT,
    METRICS,
    TASTE_AUC,
    CategoryScore,
    Metric,
    Scores,
    category_scores,
    retrieval_score,
    score_user,
    verified_categories,
)
from gistbench.records.holdout import HeldOutCounts
from gistbench.records.oracle import MIN_ORACLE_MODELS, GivenOracle, Oracle
from gistbench.records.outcome import EVIDENCE, TASTE
from gistbench.records.scores import UserScore
from gistbench.records.shortfall import Shortfall
from gistbench.records.taxonomy import Category
from gistbench.seeds import digest
from gistbench.store.boards import StoredBoard
from gistbench.store.database import Database
from gistbench.store.queries import JudgedInterest, held_out_results, judged_profiles, tests_taken
from gistbench.taste_scoring import NO_TASTE, BoardTaste, load_taste

BoardProfiles = dict[str, dict[str, dict[Category, CategoryScore]]]
"""G_c and S_c by entry label, user and category, for finished users."""

Value = TypeVar("Value")


@dataclass(frozen=True)
class BoardScores:
    """A board's oracle, and the scores of its entries against it.

    `by_entry` has the scores by entry label and user. `oracle` has each scored user's categories,
    or only their number where the categories are not known. `models_finished` counts the distinct
    models that have finished each user. `early` has the metrics that need no oracle, for the
    finished users who have none yet. `chosen_metric` is that of `--metric`. `only_labels` and
    `only_users` limit who is listed, and leave the oracle as it is.

    `saw_future` counts, by entry, the users for whom it cites held-out objects. `doubts` has what
    the runs recorded that casts doubt on the results. `shortfalls` has the entries that lack
    users, and `unpredicted` the users whom each one's predictions left out. None changes a score.

    `taste` has the taste test, whose users need not be those of the evidence test.
    """

    stored: StoredBoard
    profiles: BoardProfiles
    given: GivenOracle | None
    contributors: list[str]
    models_finished: dict[str, int]
    oracle: dict[str, set[Category] | int]
    by_entry: dict[str, dict[str, Scores]]
    early: dict[str, dict[str, Scores]]
    chosen_metric: str | None = None
    only_labels: list[str] | None = None
    only_users: frozenset[str] | None = None
    saw_future: Mapping[str, int] = field(default_factory=dict)
    doubts: Sequence[str] = ()
    shortfalls: Sequence[Shortfall] = ()
    unpredicted: Mapping[str, Collection[str]] = field(default_factory=dict)
    taste: BoardTaste = NO_TASTE

    def oracle_size(self, user_id: str) -> int:
        oracle = self.oracle[user_id]
        return oracle if isinstance(oracle, int) else len(oracle)

    @property
    def oracle_digest(self) -> str:
        """A digest of the scored users and their oracles. Recall compares only if it is equal."""
        sizes_or_ids = {u: o if isinstance(o, int) else sorted(o) for u, o in self.oracle.items()}
        return digest(sizes_or_ids)[:12]

    def ranked_by(self, metric: str | None) -> "BoardScores":
        """The same scores under `--metric`, which this board must be able to measure."""
        if reason := cannot_measure(self.stored, metric):
            raise InputError(reason)
        return replace(self, chosen_metric=metric)

    @property
    def metrics(self) -> dict[str, Metric]:
        """Those of `METRICS` that have a column on this board."""
        return {
            key: metric
            for key, metric in METRICS.items()
            if not (metric.held_out and cannot_measure(self.stored, key))
        }

    @property
    def metrics_taken(self) -> list[str]:
        """The keys of its `metrics`, but for those of a test that no entry has taken."""
        if not self.stored.board.tests_taste:
            return list(self.metrics)
        return [
            key
            for key in self.metrics
            if (self.taste.entries if self.is_of_taste(key) else not self.has_only_taste)
        ]

    @property
    def evidence_metric(self) -> str:
        return "score" if self.stored.board.use_judge else "ig_f1"

    @property
    def metric(self) -> str:
        """The key of the metric that entries are ranked by.

        Unless chosen, it is the `evidence_metric`. A board with the taste test alone is ranked by
        that, and one of protocol 2 by `taste_auc` until somebody has an oracle.
        """
        if self.chosen_metric:
            return self.chosen_metric
        if self.stored.board.has_held_out_stage and not self.oracle:
            return TASTE_AUC
        if self.has_only_taste:
            return self.taste_metric
        return self.evidence_metric

    @property
    def has_only_taste(self) -> bool:
        """Whether the board has the taste test, and no finished user in the evidence test."""
        return bool(self.taste.entries) and not self.models_finished

    @property
    def taste_metric(self) -> str:
        """The key of the taste test's main figure: lift, or what stands in where there is none."""
        if self.taste.has_one_signal:
            return "identity_auc"
        return LIFT if self.taste.has_groups else TASTE_AUC

    def is_of_taste(self, metric: str) -> bool:
        """Whether the metric comes from the taste test, and so has a value for each group."""
        return METRICS[metric].held_out and self.stored.board.tests_taste

    def users_per_value(self, metric: str) -> int:
        return self.taste.users_per_unit if self.is_of_taste(metric) else 1

    @property
    def lists_early(self) -> bool:
        """Whether entries and users without an oracle are listed among the scored ones."""
        return bool(self.chosen_metric or self.stored.board.holdout)

    @property
    def labels(self) -> list[str]:
        """The sorted labels of the board's entries, or of the chosen ones."""
        return sorted(self.by_entry if self.only_labels is None else self.only_labels)

    @property
    def listed(self) -> list[str]:
        """The labels of the entries that have a scored user, or under `lists_early` any user."""
        return [
            label
            for label in self.labels
            if self._chosen(self.by_entry[label])
            or (self.lists_early and self.of_entry(label))
            or label in self.taste.entries
        ]

    @property
    def ranked_users(self) -> list[str]:
        """The users that the ranking stands on. For the evidence test, an entry needs them all."""
        if self.is_of_taste(self.metric):
            return sorted({u for one in self.taste.entries for u in self.taste.counted_users(one)})
        users = self.oracle if METRICS[self.metric].needs_oracle else self.models_finished
        return list(self._chosen(users))

    def shortfall(self, label: str, metric: str) -> Shortfall | None:
        """What the entry lacks in the test that this metric comes from."""
        place = (label, TASTE if self.is_of_taste(metric) else EVIDENCE)
        return next((one for one in self.shortfalls if (one.label, one.test) == place), None)

    def users_due(self, metric: str) -> int:
        """How many users the metric would stand on, were every listed entry's run finished."""
        due = [own.due for label in self.labels if (own := self.shortfall(label, metric))]
        if self.is_of_taste(metric):  # where an entry has all its users, or no figure
            counted = [len(self.taste.counted_users(label)) for label in self.labels]
            return max(counted, default=0) or max(due, default=0)
        return max([*due, len(self._chosen(self.models_finished))])

    def judged_itself(self, label: str) -> bool:
        return self.stored.board.is_judged_by(self.stored.entries[label])

    def _chosen(self, by_user: Mapping[str, Value]) -> Mapping[str, Value]:
        if self.only_users is None:
            return by_user
        return {user: value for user, value in by_user.items() if user in self.only_users}

    def of_entry(self, label: str) -> Mapping[str, Scores]:
        """The scores that an entry's figures stand on, by user.

        Those are its scored users, so that all its figures stand on the same ones. It is all its
        finished users where it has no scored one, or where the ranking needs no oracle.
        """
        scored = self._chosen(self.by_entry[label])
        if scored and METRICS[self.metric].needs_oracle:
            return scored
        return dict(sorted({**scored, **self._chosen(self.early[label])}.items()))

    def headlines(self, label: str) -> dict[str, float]:
        """An entry's values of the metric that entries are ranked by, by user."""
        return self.values(label, self.metric)

    def values(self, label: str, metric: str) -> dict[str, float]:
        """An entry's values of one of `METRICS`, by user, or for the taste test by group."""
        if self.is_of_taste(metric):
            return self.taste.values(label, METRICS[metric].field)
        values = {user: scores.value(metric) for user, scores in self.of_entry(label).items()}
        return {user: value for user, value in values.items() if value is not None}

    def user_values(self, label: str, metric: str) -> dict[str, float]:
        """The same values, but by user in the taste test too. Those of a group are related."""
        if not self.is_of_taste(metric):
            return self.values(label, metric)
        return {
            user: value
            for user in self.taste.counted_users(label)
            if (scores := self.of_user(label, user)) and (value := scores.value(metric)) is not None
        }

    def of_user(self, label: str, user_id: str) -> Scores | None:
        """An entry's figures for one user, from whichever tests it has finished them in."""
        scores = self.by_entry[label].get(user_id) or self.early[label].get(user_id)
        entry = self.taste.entries.get(label)
        if entry and (taste := entry.by_user.get(user_id)):
            return (scores or Scores())._replace(**taste._asdict())
        return scores

    @property
    def user_ids(self) -> list[str]:
        """The listed users whom some entry has finished in either test, sorted."""
        tested = {user for entry in self.taste.entries.values() for user in entry.by_user}
        return sorted({*self._chosen(self.models_finished), *tested})

    def user_scores(self, dataset: str | None = None) -> list[UserScore]:
        """A row per entry and listed user, ordered by user and then by entry."""
        name = self.stored.dataset if dataset is None else dataset
        rows = []
        for user, label in product(self.user_ids, self.labels):
            is_scored = user in self.by_entry[label]
            if (is_scored or self.lists_early) and (scores := self.of_user(label, user)):
                row = scores.as_row(
                    user, name, label, self.oracle_size(user) if is_scored else None
                )
                group = self.taste.group_of.get(user)
                rows.append(replace(row, taste_group=group.number if group else None))
        return rows

    def as_oracle(self, unscored: Collection[str] = ()) -> Oracle:
        """The oracle that gives these scores, with what is verified so far of the `unscored`."""
        found, board = _verified(self.profiles, self.contributors), self.stored.board
        ids = {user: found[user] for user in unscored if user in found}
        for user, own in self.oracle.items():
            ids[user] = found[user] if isinstance(own, int) else own
        models = [self.stored.entries[label].model for label in self.contributors]
        return Oracle(
            ids,
            dataset=self.stored.dataset,
            taxonomy=board.taxonomy,
            judge=board.judge_label,
            models=[*models, *(self.given.oracle.models if self.given else ())],
            data_digest=board.oracle_data,
            sizes={user: own for user, own in self.oracle.items() if isinstance(own, int)},
        )


def cannot_measure(stored: StoredBoard, metric: str | None) -> str | None:
    """Why a board has no such metric, or None if it has."""
    measures = stored.board.tests_taste if metric == LIFT else stored.board.holdout
    if metric and METRICS[metric].held_out and not measures:
        return f"Board {stored.id} has no {metric}. Run its models with the taste test."
    if metric and METRICS[metric].needs_judge and not stored.board.use_judge:
        return f"Board {stored.id} has no {metric}: it was run with --no-judge."
    return None


def require_evidence_test(db: Database, stored: StoredBoard, purpose: str) -> None:
    """Refuse a board that has only the taste test, for a `purpose` that needs interests."""
    if tests_taken(db, stored.id) == [TASTE]:
        raise InputError(
            f"Board {stored.id} has only the taste test, so it has no interests {purpose}. Run its "
            "models with --only evidence."
        )


def score_board(
    db: Database,
    stored: StoredBoard,
    given: GivenOracle | None,
    user_ids: Collection[str] | None = None,
) -> BoardScores:
    """Load and score all of a board's finished users, or only those of `user_ids`."""
    with db.transaction(writing=False):
        profiles = load_profiles(db, stored, user_ids)
        scores = score_profiles(stored, profiles, given, held_out=held_out_results(db, stored.id))
        return replace(scores, taste=load_taste(db, stored, user_ids))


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
    held_out: Mapping[tuple[str, str], HeldOutCounts] | None = None,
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
        user: len({stored.models[label] for label in feeding if user in profiles[label]})
        for user in users
    }
    verified = _verified(profiles, feeding)
    oracle: dict[str, set[Category] | int] = {}
    for user in users:
        if given and user in given.oracle.category_ids:
            from_board = set() if given.frozen else verified[user]
            if (size := given.bare_size(user)) is not None:
                oracle[user] = max(size, len(from_board))
            else:
                oracle[user] = given.oracle.category_ids[user] | from_board
        elif models_finished[user] >= min_models:
            oracle[user] = verified[user]
    measured = stored.board.use_judge
    by_entry: dict[str, dict[str, Scores]] = {label: {} for label in profiles}
    early: dict[str, dict[str, Scores]] = {label: {} for label in profiles}
    for label, by_user in profiles.items():
        for user, categories in sorted(by_user.items()):
            counts = held_out.get((label, user)) if held_out else None
            scores = score_user(categories, oracle.get(user), counts, measure_specificity=measured)
            (by_entry if user in oracle else early)[label][user] = scores
    return BoardScores(stored, profiles, given, feeding, models_finished, oracle, by_entry, early)


def _verified(profiles: BoardProfiles, labels: Collection[str]) -> defaultdict[str, set[Category]]:
    found: defaultdict[str, set[Category]] = defaultdict(set)
    for label in labels:
        for user, categories in profiles[label].items():
            found[user] |= verified_categories(categories)
    return found
