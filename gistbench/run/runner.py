"""The runner: takes a prepared run's users through the pipeline, and stores each as it ends."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from typing import NamedTuple, TypeVar

from gistbench.client.calls import Chat
from gistbench.client.engine import Engine, Observations
from gistbench.client.tasks import run_jobs
from gistbench.errors import IncompleteError
from gistbench.files import StrPath
from gistbench.records.board import SELF_JUDGE
from gistbench.records.engagement import History
from gistbench.records.evidence import UserOutcome
from gistbench.records.oracle import NO_ORACLE
from gistbench.records.usage import Ledger
from gistbench.run.cluster import ray_cluster
from gistbench.run.connections import url_of
from gistbench.run.jobs import ROWS_IN_MEMORY, Progress, ShowProgress, Unjudged, show_nothing
from gistbench.run.plan import ChatKey, Role
from gistbench.run.precision import waves
from gistbench.run.prepare import PreparedRun
from gistbench.store import runs
from gistbench.store.boards import add_board, add_entry, board_oracle, set_board_oracle
from gistbench.store.database import Database, cache_path_of
from gistbench.store.results import known_categories, save_outcome, unjudged_questions
from gistbench.text import listing, plural

log = logging.getLogger(__name__)

T = TypeVar("T")

ROWS_IN_BATCHES = 5_000_000  # a batch can take a day, so far more users go through a stage together

Evaluate = Callable[[History, Sequence[str], Mapping[str, int]], Awaitable[UserOutcome]]
"""`Pipeline.evaluate`, in this process or on Ray."""


class RunOutcome(NamedTuple):
    """How a run ended. `why_incomplete` is None unless it must be made again."""

    board_id: int
    progress: Progress
    why_incomplete: str | None


async def execute(
    run: PreparedRun, store: Database | StrPath, show_progress: ShowProgress = show_nothing
) -> RunOutcome:
    """Evaluate and store every user who has anything left to ask.

    A store that is given by its path is made only once every model has been found.
    """
    settings = run.settings
    cache_path = cache_path_of(store.path if isinstance(store, Database) else store)
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(Engine(settings.engine, cache_path))
        connect = partial(_connect, run, engine)
        evaluate: Evaluate = run.plan.build_pipeline(connect).evaluate
        fewest_at_once = 0
        if settings.ray:
            cluster = await stack.enter_async_context(ray_cluster(settings.ray, run.plan, connect))
            evaluate, fewest_at_once = cluster.evaluate, cluster.users_at_once
        if not isinstance(store, Database):
            store = stack.enter_context(Database(store, create=True))

        runner = Runner(run, store, engine)
        with runner.recording():
            _announce(run)
            runner.keep_oracle()
            async with show_progress(runner.progress, engine.meter):
                for user_ids in runner.waves():
                    await runner.evaluate_users(user_ids, evaluate, fewest_at_once)
            _report_skipped_users(run, runner.progress)
        return RunOutcome(runner.board_id, runner.progress, runner.why_incomplete())


def _connect(run: PreparedRun, engine: Engine, key: ChatKey) -> Chat:
    if key.role is Role.JUDGE:
        return run.settings.judge.connection.connect(engine, key.name, key.sampling)
    if key.role is Role.MAPPER and run.settings.mapper:
        return run.settings.mapper.connection.connect(engine, key.name, key.sampling)
    model = run.model(key.name)
    return model.connection.connect(engine, model.name, key.sampling)


class Runner:
    """One run under way. Making it adds its board, entries and record to the store."""

    def __init__(self, run: PreparedRun, db: Database, engine: Engine) -> None:
        self.progress = Progress("user")
        self._run, self._db, self._engine = run, db, engine
        self._details = _describe(run)
        self._left_unjudged = False
        self._checked_judge = False
        self._saw_future: set[str] = set()
        self._store_thread = ThreadPoolExecutor(1)
        plan, dataset = run.plan, run.plan.dataset
        size = (len(dataset.user_ids), dataset.object_count, dataset.engagement_count)
        with db.transaction():
            self.board_id = add_board(db, plan.board, plan.taxonomy, plan.pool, size)
            for entry in plan.entries:
                add_entry(db, self.board_id, entry)
            self._run_id = runs.start_run(db, self.board_id, self._details)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record the run's status, spending and warnings, however the block ends."""
        status = runs.INCOMPLETE  # which stands after an interrupt
        try:
            with _collecting_warnings(self._details.warnings), self._store_thread:
                yield
            self._details.reached_end = not self.progress.unfinished
            status = runs.INCOMPLETE if self.why_incomplete() else runs.DONE
        except Exception as error:
            status = runs.INCOMPLETE if isinstance(error, IncompleteError) else runs.FAILED
            raise
        finally:
            self._record(status, *self._engine_state())

    def keep_oracle(self) -> None:
        """Keep the run's oracle file with the board, so that it is scored so from now on."""
        run = self._run
        if not run.settings.keep_oracle:
            return
        if run.oracle or run.settings.oracle == NO_ORACLE:
            set_board_oracle(self._db, self.board_id, run.oracle)
        elif kept := board_oracle(self._db, self.board_id):
            log.info("Oracle: %s, as before on this board (--oracle none drops it).", kept.name)

    def waves(self) -> Iterable[list[str]]:
        """The users to evaluate: all at once, or under --precision a few more at a time."""
        plan, user_ids, precision = self._run.plan, self._run.user_ids, self._run.settings.precision
        if precision is None:
            return [user_ids]
        return waves(self._db, self.board_id, plan.board, plan.entries, user_ids, precision)

    async def evaluate_users(
        self, user_ids: Sequence[str], evaluate: Evaluate, fewest_at_once: int
    ) -> None:
        """Evaluate and store whichever of these users have anything left to ask."""
        plan = self._run.plan
        pending = self._run.pending(self._db, user_ids)
        self.progress.add_jobs(len(user_ids), len(pending))
        most_rows = ROWS_IN_BATCHES if self._engine.settings.batch else ROWS_IN_MEMORY

        async def evaluate_user(user_id: str) -> None:
            history = plan.visible.history(user_id)
            saved = False
            while not saved:  # twice only if another process maps one of the same names meanwhile
                known = await self._in_store_thread(
                    known_categories, self._db, self.board_id, user_id
                )
                outcome = await evaluate(history, pending[user_id], known)
                for label, result in outcome.results.items():
                    result.fingerprint = plan.fingerprint(label, user_id)
                saved = await self._in_store_thread(self._save, outcome, *self._engine_state())
            self._count(outcome)

        def memory_share(user_id: str) -> float:
            return plan.visible.history_length(user_id) * len(pending[user_id]) / most_rows

        await run_jobs(self._engine, pending, evaluate_user, memory_share, fewest_at_once)

    def why_incomplete(self) -> str | None:
        """Why the run must be made again. All stored users count, so resuming changes nothing."""
        if not self._left_unjudged:
            return self.progress.why_incomplete()
        counts = unjudged_questions(self._db, self.board_id, self._run.plan.labels)
        return self.progress.why_incomplete([Unjudged(*counts)])

    def _count(self, outcome: UserOutcome) -> None:
        results = outcome.results.values()
        self.progress.done += 1
        if outcome.errors or not all(result.finished for result in results):
            self.progress.unfinished += 1
        if any(result.counters.unjudged for result in results):
            self._left_unjudged = True
        for label, result in outcome.results.items():
            if result.held_out and result.held_out.hidden_cited and label not in self._saw_future:
                self._saw_future.add(label)
                log.warning(
                    "%s cites held-out objects (%s, for user %s), so its profile saw the future. "
                    "They count as invented. Make profiles from `gistbench convert log --holdout`.",
                    label,
                    listing(result.held_out.hidden_cited, 3),
                    outcome.history.user_id,
                )
        for label, error in outcome.errors.items():
            context = f"User {outcome.history.user_id} is unfinished for {label}."
            self.progress.record_failure(error, context)

    async def _in_store_thread(self, function: Callable[..., T], *arguments: object) -> T:
        """Use the store on its own thread, so that a slow disk or a lock holds up no call."""
        return await asyncio.wrap_future(self._store_thread.submit(function, *arguments))

    def _engine_state(self) -> tuple[Observations, Ledger]:
        """Copies of what the engine has noticed and spent, which another thread may read."""
        return self._engine.observations(), self._engine.meter.spent.copy()

    def _save(self, outcome: UserOutcome, observations: Observations, spent: Ledger) -> bool:
        with self._db.transaction():
            self._record(runs.RUNNING, observations, spent)
            return save_outcome(self._db, self.board_id, self._run_id, outcome)

    def _record(self, status: str, observations: Observations, spent: Ledger) -> None:
        self._details.observations = observations
        self._warn_if_judge_changed()
        runs.update_run(self._db, self._run_id, status, self._details, spent)

    def _warn_if_judge_changed(self) -> None:
        """Warn, once, if the judge's server names another model than it did in earlier runs."""
        judge = self._run.plan.board.judge
        now = self._details.observations.get(judge, {}).get("served_as")
        if not now or self._checked_judge:
            return
        self._checked_judge = True
        earlier = {
            name
            for run in runs.list_runs(self._db)
            if run.board_id == self.board_id and run.id != self._run_id
            for name in run.details.observations.get(judge, {}).get("served_as", ())
        }
        if earlier and not earlier.issuperset(now):
            log.warning(
                "The judge %s is now served as %s, but was %s. If it has changed, this board's "
                "models are no longer judged alike.",
                judge,
                ", ".join(now),
                ", ".join(sorted(earlier)),
            )


def _describe(run: PreparedRun) -> runs.RunDetails:
    plan, settings, dataset = run.plan, run.settings, run.plan.dataset
    prompted = [run.model(entry.label) for entry in plan.entries if plan.is_prompted(entry)]
    called = [one for one in (settings.judge, settings.mapper) if one and one.makes_calls]
    return runs.RunDetails(
        dataset=dataset.name,
        source=dataset.source,
        revision=dataset.revision,
        object_name=dataset.config.object_name,
        entries=plan.labels,
        model_url=url_of(prompted[0].connection) if prompted else None,
        judge_url=url_of(called[0].connection) if called else None,
        shard=list(settings.shard) if settings.shard else None,
        fresh_since=settings.engine.fresh_since,
    )


def _announce(run: PreparedRun) -> None:
    plan, board = run.plan, run.plan.board
    log.info(
        "Running %s on %s of %s, judged by %s.",
        listing(plan.labels),
        plural(len(run.user_ids), "user"),
        plan.dataset.name,
        board.judge_label,
    )
    if board.use_judge and board.judge in (SELF_JUDGE, *(entry.model for entry in plan.entries)):
        log.warning(
            "%s judges its own answers, and self-preference may flatter it. A --judge from outside "
            "the ranking is fairer.",
            "Each model" if board.judge == SELF_JUDGE else board.judge,
        )


def _report_skipped_users(run: PreparedRun, progress: Progress) -> None:
    if progress.earlier:
        hint = "" if run.settings.engine.fresh else " (--fresh asks again)"
        log.info("%s had been finished already%s.", plural(progress.earlier, "user"), hint)
    if run.settings.precision:
        spared = len(run.user_ids) - progress.total
        log.info("--precision spared %s of %s.", f"{spared:,}", plural(len(run.user_ids), "user"))


@contextmanager
def _collecting_warnings(messages: list[str]) -> Iterator[None]:
    """Add the library's warnings to `messages`, and still let the caller see them."""
    logger = logging.getLogger("gistbench")
    # Python prints a warning to stderr only while there is no handler, and this adds one.
    fallback = None if logger.hasHandlers() else logging.lastResort

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())
            if fallback:
                fallback.handle(record)

    collector = Collector(logging.WARNING)
    logger.addHandler(collector)
    try:
        yield
    finally:
        logger.removeHandler(collector)
