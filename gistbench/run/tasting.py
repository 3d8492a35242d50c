"""The taste test's part of a run under way: its groups' items, its row limits and its results."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from gistbench.records.outcome import TASTE, UserJob, UserOutcome
from gistbench.records.taste import GroupTest
from gistbench.run.jobs import Unjudged
from gistbench.run.prepare import PreparedRun
from gistbench.store import taste
from gistbench.store.database import Database

log = logging.getLogger(__name__)

_TESTS_IN_MEMORY = 256


class Tasting:
    """Where an entry's context overflows, all its users are shown as few rows as then fit."""

    def __init__(self, run: PreparedRun, db: Database, board_id: int) -> None:
        self._run, self._db, self._board_id = run, db, board_id
        self._labels = run.plan.taking(TASTE)
        self._test = lru_cache(_TESTS_IN_MEMORY)(self._make_test)
        since = run.settings.engine.fresh_since
        self._row_limits = {
            label: taste.row_limit(db, board_id, label, since) for label in self._labels
        }
        self.has_halved = False

    def equipped(self, job: UserJob) -> UserJob:
        """The job, with what its taste test needs."""
        if not job.taste:
            return job
        test = self._test(self._run.group_of[job.user_id].members)
        return replace(job, group_test=test, row_limits=dict(self._row_limits))

    def _make_test(self, members: Sequence[str]) -> GroupTest:
        assert self._run.plan.holdout
        return self._run.plan.holdout.test(members)

    def begin(self, label: str) -> None:
        """Store the run's groups, and that this entry is measured on them."""
        if label in self._labels:
            taste.add_groups(self._db, self._board_id, self._run.groups)
            taste.set_due(self._db, self._board_id, label, self._run.group_of)

    def save(self, run_id: int, outcome: UserOutcome) -> None:
        user_id = outcome.user_id
        if outcome.tastes:
            taste.save_test(
                self._db, self._board_id, self._test(self._run.group_of[user_id].members)
            )
        for label, result in outcome.tastes.items():
            result.fingerprint = self._run.plan.fingerprint(label, TASTE, user_id)
            taste.save_result(self._db, self._board_id, run_id, label, user_id, result)
            if limit := result.profile.row_limit:
                self._note_limit(label, limit)

    def _note_limit(self, label: str, limit: int) -> None:
        if limit < (self._row_limits[label] or self._run.model(label).entry.taste_rows):
            log.info("%s has too little context, so its taste prompts show %d rows.", label, limit)
            self._row_limits[label], self.has_halved = limit, True

    def unjudged(self) -> list[Unjudged]:
        return [
            Unjudged(
                *taste.unjudged_questions(self._db, self._board_id, label), "hidden item", label
            )
            for label in self._labels
        ]
