"""Which stored results stop counting once a run has results of its own."""

import logging
from collections.abc import Sequence

from gistbench.records.outcome import EVIDENCE, TASTE, TestName
from gistbench.records.taste import users_in
from gistbench.run.prepare import PreparedRun
from gistbench.store import origins
from gistbench.store.boards import stored_board
from gistbench.store.database import Database
from gistbench.store.results import Renewal
from gistbench.store.runs import RunDetails, has_results
from gistbench.store.taste import board_groups
from gistbench.text import listing

log = logging.getLogger(__name__)


class Outdating:
    """Under --fresh the judge may be another, and then the board's other entries go out of date."""

    def __init__(self, run: PreparedRun, db: Database, board_id: int) -> None:
        self._run, self._db, self._board_id = run, db, board_id
        engine, labels = run.settings.engine, run.plan.labels
        self._others: list[str] = []
        self._earlier_names: dict[str, set[str]] = {}
        if engine.fresh and not engine.same_model and (stored := stored_board(db, board_id)):
            self._others = [label for label in stored.labels if label not in labels]
            current = [one.details for one in stored.runs if has_results(db, one)]
            self._earlier_names = self._judges_names(current)
        renewed = [*labels, *self._others] if run.has_new_judge else labels
        self.renewal = Renewal(renewed, engine.fresh_since)

    def of_entry(self, label: str, since: float) -> None:
        """Outdate the results from before `since`, and those of other profiles than the run's."""
        for test in (EVIDENCE, TASTE):
            place = (self._db, self._board_id, label, test)
            users = origins.users_stored_before(*place, since)
            if label in self._run.plan.predictions:
                stored = origins.stored_fingerprints(*place).items()
                users += [
                    u for u, held in stored if held != self._run.plan.fingerprint(label, test, u)
                ]
            origins.mark_stale(*place, self._of_this_shard(users, test))

    def if_the_judge_changed(self, details: RunDetails) -> None:
        names = self._judges_names([details])
        has_new_name = any(
            earlier and names[judge] and earlier.isdisjoint(names[judge])
            for judge, earlier in self._earlier_names.items()
        )
        if self._others and (self._run.has_new_judge or has_new_name):
            for label in self._others:
                self.of_entry(label, self.renewal.since)
            log.info("The judge has changed, so run these again too: %s.", listing(self._others))
            self._others = []

    def _of_this_shard(self, users: list[str], test: TestName) -> list[str]:
        if not (shard := self._run.settings.shard):
            return users
        if test == EVIDENCE:
            return shard.of(users)
        groups = shard.of_groups(board_groups(self._db, self._board_id))
        return sorted(set(users_in(groups)).intersection(users))

    def _judges_names(self, runs: Sequence[RunDetails]) -> dict[str, set[str]]:
        """The names under which the judge and the mapper were served in these runs."""
        board = self._run.plan.board
        return {
            judge: {name for run in runs for name in run.served_as(judge, run.judge_url)}
            for judge in filter(None, (board.judge, board.mapper))
        }
