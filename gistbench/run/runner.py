"""The runner: takes a prepared run's users through the pipeline, and stores each as it ends."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from gistbench.client.calls import Chat
from gistbench.client.engine import Engine, Observations
from gistbench.client.meter import BudgetError
from gistbench.client.tasks import run_jobs
from gistbench.data.rows import has_times
from gistbench.errors import IncompleteError
from gistbench.files import StrPath
from gistbench.records.board import SELF_JUDGE, Board
from gistbench.records.events import Event, Kind, by_entry, collecting, record, warn
from gistbench.records.oracle import NO_ORACLE
from gistbench.records.outcome import EVIDENCE, TASTE, TestName, UserJob, UserOutcome
from gistbench.records.usage import Ledger, Usage, new_ledger
from gistbench.run.cluster import ray_cluster
from gistbench.run.connections import place_of
from gistbench.run.engines import open_engine
from gistbench.run.forgotten import check_nobody_was_forgotten
from gistbench.run.jobs import Progress, ShowProgress, Unjudged, rows_at_once, show_nothing
from gistbench.run.monitor import Refusals, ResultWarnings
from gistbench.run.outdating import Outdating
from gistbench.run.plan import ChatKey, Role
from gistbench.run.precision import waves
from gistbench.run.prepare import PreparedRun
from gistbench.run.probation import Probation
from gistbench.run.reproduction import options_to_repeat
from gistbench.run.tasting import Tasting
from gistbench.steps.stages import Pipeline
from gistbench.store import runs
from gistbench.store.boards import (
    add_board,
    add_entry,
    board_oracle,
    set_board_oracle,
)
from gistbench.store.database import Database, cache_path_of
from gistbench.store.events import add_events
from gistbench.store.origins import count_stale, has_answered
from gistbench.store.queries import count_with_finished
from gistbench.store.results import known_categories, save_outcome, unjudged_questions
from gistbench.text import listing, plural

log = logging.getLogger(__name__)

T = TypeVar("T")

Evaluate = Callable[[UserJob], Awaitable[UserOutcome]]
"""`Pipeline.evaluate`, in this process or on Ray."""


class RunOutcome(NamedTuple):
    """How a run ended. `why_incomplete` is None unless it must be made again."""

    board_id: int
    progress: Progress
    why_incomplete: str | None


async def execute(
    run: PreparedRun, store: Database | StrPath, show_progress: ShowProgress = show_nothing
) -> RunOutcome:
    """Evaluate and store every user who has anything left to ask."""
    [outcome] = await execute_all([run], store, show_progress)
    return outcome


async def execute_all(
    prepared: Sequence[PreparedRun],
    store: Database | StrPath,
    show_progress: ShowProgress = show_nothing,
    *,
    exam_first: bool = False,
) -> list[RunOutcome]:
    """Execute runs in turn, with one engine: one budget, call cache and progress display.

    Every model is found before a store that is given by its path is made, and before any call.
    The runs share a judge, which with `exam_first` sits the exam whatever it answers.
    """
    cache_path = cache_path_of(store.path if isinstance(store, Database) else store)
    parts = [Progress("user", total=len({*run.user_ids, *run.taste_user_ids})) for run in prepared]
    events = [list(run.events) for run in prepared]
    first = prepared[0].settings
    asks_an_llm = first.judge.makes_calls or (
        exam_first and first.mapper and first.mapper.makes_calls
    )
    probation = Probation(
        [run.plan for run in prepared], is_over=first.skip_exam or not asks_an_llm
    )

    def build_pipelines(engine: Engine) -> list[Pipeline]:
        pipelines = []
        for run, own_events in zip(prepared, events, strict=True):
            with collecting(own_events):
                pipelines.append(run.plan.build_pipeline(partial(_connect, run, engine, probation)))
        return pipelines

    overall = Progress("user", parts=parts)
    async with AsyncExitStack() as stack:
        engine, pipelines = await stack.enter_async_context(
            open_engine(first.engine, cache_path, build_pipelines, overall, show_progress)
        )
        stack.push_async_callback(probation.forget_if_failed)
        if not isinstance(store, Database):
            store = stack.enter_context(Database(store, create=True))
        stack.enter_context(store.in_use())
        for run in prepared:
            check_nobody_was_forgotten(run.plan.dataset, store)

        outcomes: list[RunOutcome] = []
        spent_before = new_ledger()
        for run, pipeline, progress, own in zip(prepared, pipelines, parts, events, strict=True):
            runner = Runner(run, store, engine, probation, progress, spent_before, own)
            with runner.recording():
                if exam_first:
                    await probation.examine(pipeline)
                await runner.evaluate_all(pipeline)
            outcomes.append(RunOutcome(runner.board_id, progress, runner.why_incomplete()))
            spent_before = engine.meter.spent.copy()
        return outcomes


def connect_model(run: PreparedRun, engine: Engine, key: ChatKey) -> Chat:
    name, connection, earlier = run.find(key)
    if connection.is_named and (place := place_of(connection, name)):
        engine.locate(name, place, earlier.moved_from)
    chat = connection.connect(engine, name, key.sampling)
    chat.continue_from(earlier.served_as, earlier.since)
    return chat


def _connect(run: PreparedRun, engine: Engine, probation: Probation, key: ChatKey) -> Chat:
    chat = connect_model(run, engine, key)
    return chat if key.role is Role.MODEL else probation.watching(chat)


class Runner:
    """One run under way. Making it adds its board, entries and record to the store.

    Nothing that could change a score is written until the run has a result to store, or has ended
    well. `spent_before` is what the engine had paid for other runs, and `events` has the
    run's events so far.
    """

    def __init__(
        self,
        run: PreparedRun,
        db: Database,
        engine: Engine,
        probation: Probation,
        progress: Progress,
        spent_before: Ledger,
        events: list[Event],
    ) -> None:
        self._run, self._db, self._engine, self._probation = run, db, engine, probation
        self._progress, self._spent_before = progress, spent_before
        self._details = _describe(run)
        self._events, self._events_stored = events, 0
        self._warnings = ResultWarnings()
        self._begun: set[str] = set()
        self._left_unjudged = False
        self._evidence_users = 0
        self._store_thread = ThreadPoolExecutor(1)
        plan, dataset = run.plan, run.plan.dataset
        size = (len(dataset.user_ids), dataset.object_count, dataset.engagement_count)
        with db.transaction():
            self.board_id = add_board(db, plan.board, plan.taxonomy, plan.pool, size)
            for entry in plan.entries:
                add_entry(db, self.board_id, entry)
            self._note_due([] if run.settings.precision else run.all_user_ids)
            self._run_id = runs.start_run(db, self.board_id, self._details)
        self._tasting = Tasting(run, db, self.board_id)
        self._outdating = Outdating(run, db, self.board_id)
        answered = [label for label in plan.labels if has_answered(db, self.board_id, label)]
        self._refusals = Refusals([] if run.settings.engine.fresh else answered)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record the run's status, spending and events, however the block ends."""
        status = runs.INCOMPLETE  # which stands after an interrupt
        self._details.stopped = "interrupt"
        try:
            with collecting(self._events), self._store_thread:
                yield
            self._details.stopped = None
            self._details.reached_end = not self._progress.unfinished
            status = runs.INCOMPLETE if self.why_incomplete() else runs.DONE
        except Exception as error:
            self._details.stopped = "budget" if isinstance(error, BudgetError) else "error"
            status = runs.INCOMPLETE if isinstance(error, IncompleteError) else runs.FAILED
            raise
        finally:
            self._events_stored = 0  # a save that failed took its events with it
            self._record(status, *self._engine_state())

    async def evaluate_all(self, pipeline: Pipeline) -> None:
        """Take every user through the pipeline, here or on Ray."""
        run = self._run
        async with AsyncExitStack() as stack:
            evaluate: Evaluate = pipeline.evaluate
            fewest_at_once = 0
            if run.settings.ray:
                connect = partial(_connect, run, self._engine, self._probation)
                cluster = await stack.enter_async_context(
                    ray_cluster(run.settings.ray, run.plan, connect)
                )
                evaluate, fewest_at_once = cluster.evaluate, cluster.users_at_once
            _announce(run)
            self._progress.total = 0  # each wave adds its own
            for users in self._waves():
                await self._evaluate_users(users, pipeline, evaluate, fewest_at_once)
        self._refusals.check(at_end=True)
        if not self._progress.unfinished:
            self._begin(run.plan.labels)
        self._warnings.warn_of_unusable_replies()
        self._report_users_left_out()

    def why_incomplete(self) -> str | None:
        """Why the run must be made again. All stored users count, so resuming changes nothing."""
        unjudged = self._tasting.unjudged()
        if self._left_unjudged:
            counts = unjudged_questions(self._db, self.board_id, self._run.plan.labels)
            unjudged.insert(0, Unjudged(*counts))
        return self._progress.why_incomplete(unjudged)

    def _note_due(self, user_ids: Sequence[str]) -> None:
        self._details.due = {
            label: count_with_finished(self._db, self.board_id, label, user_ids)
            for label in self._run.plan.taking(EVIDENCE)
        }

    @property
    def _changes_oracle(self) -> bool:
        settings = self._run.settings
        return settings.keep_oracle and bool(self._run.oracle or settings.oracle == NO_ORACLE)

    def _waves(self) -> Iterator[Mapping[TestName, Sequence[str]]]:
        """The users of each test. Those of the taste test all go in the first wave."""
        tested = self._run.taste_user_ids
        evidence_waves = iter(self._evidence_waves())
        yield {TASTE: tested, EVIDENCE: next(evidence_waves, [])}
        yield from ({EVIDENCE: user_ids} for user_ids in evidence_waves)
        while self._tasting.has_halved and not self._progress.unfinished:
            self._tasting.has_halved = False
            yield {TASTE: list(self._run.pending(self._db, {TASTE: tested}))}

    def _evidence_waves(self) -> Iterable[list[str]]:
        """The users to evaluate: all at once, or under --precision a few more at a time."""
        run, plan = self._run, self._run.plan
        oracle = run.oracle
        if run.settings.keep_oracle and not self._changes_oracle:
            oracle = board_oracle(self._db, self.board_id)
            if oracle:
                log.info(
                    "Oracle: %s, as before on this board (--oracle none drops it).", oracle.name
                )
        if (precision := run.settings.precision) is None or not run.user_ids:
            return [run.user_ids]
        entries = [entry for entry in plan.entries if entry.label in plan.taking(EVIDENCE)]
        return waves(self._db, self.board_id, plan.board, entries, run.user_ids, precision, oracle)

    async def _evaluate_users(
        self,
        users: Mapping[TestName, Sequence[str]],
        pipeline: Pipeline,
        evaluate: Evaluate,
        fewest_at_once: int,
    ) -> None:
        """Evaluate and store whichever of these users have anything left to ask."""
        plan = self._run.plan
        pending = self._run.pending(self._db, users)
        if self._run.settings.precision and users.get(EVIDENCE):
            self._note_due(users[EVIDENCE])
        self._progress.add_jobs(len(set().union(*users.values())), len(pending))
        self._evidence_users += len(users.get(EVIDENCE, ()))
        most_rows = rows_at_once(self._engine.settings.batch)

        async def evaluate_user(user_id: str) -> None:
            job = self._tasting.equipped(pending[user_id])
            known = await self._in_store_thread(
                known_categories, self._db, self.board_id, user_id, self._outdating.renewal
            )
            outcome = await evaluate(replace(job, known_categories=known))
            await store(await self._probation.screen(pipeline, outcome))

        async def store(outcomes: Iterable[UserOutcome]) -> None:
            for evaluated in outcomes:
                outcome, held_back = self._refusals.screen(evaluated)
                for one in (*held_back, outcome):
                    saved = await self._in_store_thread(self._save, one, *self._engine_state())
                if saved:
                    self._count(outcome)
                    self._warnings.note(evaluated)
                else:  # another process has mapped one of the same names meanwhile
                    await evaluate_user(outcome.user_id)
                self._refusals.check(at_end=False)

        def memory_share(user_id: str) -> float:
            return plan.dataset.history_length(user_id) * len(pending[user_id].parts) / most_rows

        await run_jobs(
            self._engine, pending, evaluate_user, memory_share, fewest_at_once, jobs_are_users=True
        )
        await store(await self._probation.screen(pipeline, None))

    def _count(self, outcome: UserOutcome) -> None:
        results = outcome.results.values()
        self._progress.done += 1
        if outcome.errors or not all(result.finished for result in results):
            self._progress.unfinished += 1
        if any(result.counters.unjudged for result in results):
            self._left_unjudged = True
        for (test, label), error in outcome.errors.items():
            kind = Kind.FAILED_CALL if test == EVIDENCE else Kind.FAILED_TASTE_CALL
            unfinished = f"User {outcome.user_id} is unfinished for {label}."
            record(Event(kind, f"{unfinished} {error}", label, outcome.user_id))
            self._progress.record_failure(error, unfinished)

    def _report_users_left_out(self) -> None:
        run, progress = self._run, self._progress
        if progress.earlier:
            hint = "" if run.settings.engine.fresh else " (--fresh asks again)"
            log.info("%s had been finished already%s.", plural(progress.earlier, "user"), hint)
        if run.settings.precision:
            spared = f"{len(run.user_ids) - self._evidence_users:,}"
            log.info("--precision spared %s of %s.", spared, plural(len(run.user_ids), "user"))
        own, tested = len(run.taste_user_ids), sum(len(group.members) for group in run.groups)
        if own < tested:
            message = "This shard has %d of the taste test's %d users. Merge the shards for lift."
            log.info(message, own, tested)
        for label in run.plan.labels:
            for test in (EVIDENCE, TASTE):
                if stale := count_stale(self._db, self.board_id, label, test):
                    noun = "other user" if test in run.plan.tests_of(label) else "user"
                    message = (
                        f"{label} has moved on since its {test} test of {plural(stale, noun)}, who "
                        "count as missing until it takes that test on them again."
                    )
                    warn(Event(Kind.STALE_RESULTS, message, label))

    async def _in_store_thread(self, function: Callable[..., T], *arguments: object) -> T:
        """Use the store on its own thread, so that a slow disk or a lock holds up no call."""
        return await asyncio.wrap_future(self._store_thread.submit(function, *arguments))

    def _engine_state(self) -> tuple[Observations, Ledger]:
        """Copies of what the engine has noticed, and spent on this run, for the store's thread."""
        spent = new_ledger()
        for line, usage in self._engine.meter.spent.items():
            if usage != (before := self._spent_before.get(line, Usage())):
                spent[line] = usage - before
        return self._engine.observations(), spent

    def _save(self, outcome: UserOutcome, observations: Observations, spent: Ledger) -> bool:
        plan = self._run.plan
        for label, result in outcome.results.items():
            result.fingerprint = plan.fingerprint(label, EVIDENCE, outcome.user_id)
        finished = [label for label, result in outcome.results.items() if result.finished]
        history = plan.dataset.history(outcome.user_id)
        with self._db.transaction():
            self._record(runs.RUNNING, observations, spent)
            self._begin([*finished, *outcome.tastes])
            self._outdating.if_the_judge_changed(self._details)
            self._tasting.save(self._run_id, outcome)
            return save_outcome(
                self._db, self.board_id, self._run_id, history, outcome, self._outdating.renewal
            )

    def _begin(self, labels: Iterable[str]) -> None:
        """Change what the store must, now that these entries have worked.

        The board keeps the run's oracle file and groups, and outdated results stop counting.
        """
        run, db = self._run, self._db
        for label in labels:
            if label in self._begun:
                continue
            if not self._begun and self._changes_oracle:
                set_board_oracle(db, self.board_id, run.oracle)
                self._details.set_oracle = True
            self._begun.add(label)
            self._outdating.of_entry(label, run.current_since(label))
            self._tasting.begin(label)
            if run.settings.engine.fresh:
                self._details.renewed.append(label)

    def _record(self, status: str, observations: Observations, spent: Ledger) -> None:
        self._details.observations = observations
        with self._db.transaction():
            runs.update_run(self._db, self._run_id, status, self._details, spent)
            self._store_new_events()

    def _store_new_events(self) -> None:
        plan = self._run.plan
        models = {entry.label: entry.model for entry in plan.entries}
        judges = (plan.board.judge, plan.board.mapper)
        new = self._events[self._events_stored :]
        self._events_stored += len(new)
        attributed = (one for event in new for one in by_entry(event, models, judges))
        add_events(self._db, self._run_id, attributed)


def _describe(run: PreparedRun) -> runs.RunDetails:
    plan, settings, dataset = run.plan, run.settings, run.plan.dataset
    urls = {
        entry.label: url
        for entry in plan.entries
        if plan.is_prompted(entry)
        and (url := place_of(run.model(entry.label).connection, entry.model))
    }
    called = [one for one in (settings.judge, settings.mapper) if one and one.makes_calls]
    judge_urls = [place_of(one.connection, one.name) for one in called]
    return runs.RunDetails(
        dataset=dataset.name,
        source=dataset.source,
        revision=dataset.revision,
        object_name=dataset.config.object_name,
        entries=plan.labels,
        model_url=next(iter(urls.values()), None),
        judge_url=next(filter(None, judge_urls), None),
        shard=settings.recorded_shard,
        fresh_since=settings.engine.fresh_since,
        model_urls=urls,
        options=options_to_repeat(run),
        same_model=settings.engine.same_model,
        has_times=has_times(dataset.rows),
    )


def _announce(run: PreparedRun) -> None:
    plan, board = run.plan, run.plan.board
    counts = {EVIDENCE: len(run.user_ids), TASTE: len(run.taste_user_ids)}
    tests = (f"the {test} test on {plural(counts[test], 'user')}" for test in plan.tests)
    log.info(
        "Running %s on %s%s, judged by %s: %s.",
        listing(plan.labels),
        plan.dataset.name,
        "" if board.seed == Board.seed else f" (seed {board.seed})",
        board.judge_label,
        " and ".join(tests),
    )
    own = [entry.label for entry in plan.entries if board.judge in (SELF_JUDGE, entry.model)]
    if board.use_judge and own:
        who = "Each model" if board.judge == SELF_JUDGE else board.judge
        message = (
            f"{who} judges its own answers, and self-preference may flatter it. A --judge from "
            "outside the ranking is fairer."
        )
        log.warning("%s", message)
        for label in own:
            record(Event(Kind.SELF_JUDGED, message, label))
