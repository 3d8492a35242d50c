"""A run under way: which users are left, and the storing of each as it ends."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from gistbench.client.engine import Engine, Observations
from gistbench.client.tasks import run_jobs
from gistbench.errors import IncompleteError
from gistbench.records.engagement import History
from gistbench.records.evidence import UserOutcome
from gistbench.records.oracle_use import GivenOracle
from gistbench.records.shortfall import (
    run_again,
    too_many_unjudged,
    unfinished_reason,
    unjudged_reason,
)
from gistbench.records.usage import Ledger
from gistbench.run.plan import Plan
from gistbench.run.resuming import pending_work
from gistbench.store import runs
from gistbench.store.boards import add_board, add_entry, set_board_oracle
from gistbench.store.database import Database
from gistbench.store.results import known_categories, save_outcome

log = logging.getLogger(__name__)

T = TypeVar("T")

ROWS_IN_MEMORY = 100_000
ROWS_IN_BATCHES = 5_000_000  # a stage can take a day, so far more users go through it together
_ERRORS_SHOWN = 3

Evaluate = Callable[[History, Sequence[str], Mapping[str, int]], Awaitable[UserOutcome]]
"""Evaluates a history for the entries with these labels, given the categories already known."""


@dataclass
class Tally:
    """Progress, in users. `earlier` of those `done` were already in the store."""

    total: int = 0
    done: int = 0
    earlier: int = 0
    unfinished: set[str] = field(default_factory=set)
    questions: int = 0
    unjudged: int = 0


class Session(logging.Handler):
    """Use it with `with`: the run is recorded, with its warnings, however the block ends."""

    def __init__(self, db: Database, plan: Plan, engine: Engine, details: runs.RunDetails) -> None:
        super().__init__(logging.WARNING)
        self.tally = Tally()
        self.db, self.plan, self.engine, self.details = db, plan, engine, details
        details.fresh_since = engine.settings.fresh_since
        self._last_error = ""
        self._errors_shown = 0
        self._checked_judge = False
        self._store_thread = ThreadPoolExecutor(1)
        dataset = plan.dataset
        size = (len(dataset.user_ids), dataset.object_count, dataset.engagement_count)
        with db.transaction():
            self.board_id = add_board(db, plan.board, plan.taxonomy, plan.pool, size)
            for entry in plan.entries:
                add_entry(db, self.board_id, entry)
            self._run_id = runs.start_run(db, self.board_id, details)

    def __enter__(self) -> "Session":
        logging.getLogger("gistbench").addHandler(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._store_thread.shutdown()
        logging.getLogger("gistbench").removeHandler(self)
        if isinstance(error, Exception) and not isinstance(error, IncompleteError):
            status = runs.FAILED
        else:
            status = runs.INCOMPLETE if error or self.shortfall() else runs.DONE
        self.details.reached_end = not error and not self.tally.unfinished
        self._record(status, *self._so_far())

    def emit(self, record: logging.LogRecord) -> None:
        self.details.warnings.append(record.getMessage())

    def use_oracle(self, given: GivenOracle | None) -> None:
        """Keep an oracle file with the board, so that it is scored the same way from now on."""
        set_board_oracle(self.db, self.board_id, given)

    async def run(
        self, user_ids: Sequence[str], evaluate: Evaluate, *, redo: bool = False, at_once: int = 0
    ) -> None:
        """Evaluate and store whichever of these users have anything left to ask.

        At least `at_once` of them are under way together.
        """
        since = time.time() if redo else self.engine.settings.fresh_since
        pending = pending_work(self.db, self.plan, user_ids, since=since)
        self.tally.total += len(user_ids)
        self.tally.earlier += len(user_ids) - len(pending)
        self.tally.done += len(user_ids) - len(pending)
        dataset = self.plan.dataset
        most_rows = ROWS_IN_BATCHES if self.engine.settings.batch else ROWS_IN_MEMORY

        async def work(user_id: str) -> None:
            history = dataset.history(user_id)
            while True:  # twice only if another process maps one of the same names meanwhile
                known = await self._aside(known_categories, self.db, self.board_id, user_id)
                outcome = await evaluate(history, pending[user_id], known)
                if await self._aside(self._save, outcome, *self._so_far()):
                    return self._count(outcome)

        def memory_share(user_id: str) -> float:
            return dataset.history_length(user_id) * len(pending[user_id]) / most_rows

        await run_jobs(self.engine, pending, work, memory_share, at_once)

    def shortfall(self) -> str | None:
        """Why the run must be made again, if it must."""
        tally, reasons = self.tally, []
        if tally.unfinished:
            reasons.append(unfinished_reason(len(tally.unfinished), tally.total, "user"))
        if tally.unjudged and (tally.unfinished or self._too_many_unjudged()):
            reasons.append(unjudged_reason(tally.unjudged, tally.questions, "question"))
        return run_again(reasons, self._last_error)

    def _too_many_unjudged(self) -> bool:
        """Over all the entries' stored users, so that a resumed run ends as an unbroken one."""
        query = """
            SELECT label, SUM(unjudged), SUM(questions) FROM results
            JOIN entries ON entries.id = entry_id WHERE board_id = ? GROUP BY label
        """
        rows = [row for row in self.db.rows(query, self.board_id) if row[0] in self.plan.labels]
        questions = sum(asked for *_, asked in rows)
        return too_many_unjudged(sum(unjudged for _, unjudged, _ in rows), questions)

    async def _aside(self, function: Callable[..., T], *arguments: object) -> T:
        """Use the store on its own thread, so that a slow disk or a lock holds up no call."""
        return await asyncio.wrap_future(self._store_thread.submit(function, *arguments))

    def _save(self, outcome: UserOutcome, observations: Observations, spent: Ledger) -> bool:
        with self.db.transaction():
            self._record(runs.RUNNING, observations, spent)
            return save_outcome(self.db, self.board_id, self._run_id, outcome)

    def _count(self, outcome: UserOutcome) -> None:
        tally, user_id, results = self.tally, outcome.history.user_id, outcome.results.values()
        tally.done += 1
        tally.questions += sum(result.counters.questions for result in results)
        tally.unjudged += sum(result.counters.unjudged for result in results)
        if outcome.errors or not all(result.finished for result in results):
            tally.unfinished.add(user_id)
        for label, error in outcome.errors.items():
            self._last_error = error
            self._errors_shown += 1
            level = logging.WARNING if self._errors_shown <= _ERRORS_SHOWN else logging.DEBUG
            log.log(level, "User %s is unfinished for %s. %s", user_id, label, error)

    def _so_far(self) -> tuple[Observations, Ledger]:
        return self.engine.observations(), self.engine.meter.spent.copy()

    def _record(self, status: str, observations: Observations, spent: Ledger) -> None:
        self.details.observations = observations
        self._check_judge()
        runs.update_run(self.db, self._run_id, status, self.details, spent)

    def _check_judge(self) -> None:
        """Warn, once, if the judge's server names another model than it did in earlier runs."""
        judge = self.plan.board.judge
        now = self.details.observations.get(judge, {}).get("served_as")
        if not now or self._checked_judge:
            return
        self._checked_judge = True
        earlier = {
            name
            for run in runs.list_runs(self.db)
            if run.board_id == self.board_id and run.id != self._run_id
            for name in run.details.observations.get(judge, {}).get("served_as", ())
        }
        if earlier and not earlier.issuperset(now):
            log.warning(
                "The judge %s is now served as %s, but was %s. If it has changed, this board's "
                "models are no longer judged alike.",
                *(judge, ", ".join(now), ", ".join(sorted(earlier))),
            )


def describe_run(plan: Plan, model_url: str | None, judge_url: str | None) -> runs.RunDetails:
    dataset = plan.dataset
    origin = (dataset.name, dataset.source, dataset.revision, dataset.config.object_name)
    return runs.RunDetails(*origin, plan.labels, model_url, judge_url)
