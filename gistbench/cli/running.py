"""Carry out a prepared run, for `run`, `demo` and `smoke-test`."""

import gc
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial

from gistbench.analysis.leaderboard import Leaderboard, build_leaderboard
from gistbench.cli.engine_options import Endpoints
from gistbench.cli.progress import showing_progress
from gistbench.cli.run_request import Prepared
from gistbench.cli.terminal import notice, show
from gistbench.client.engine import Engine, EngineSettings
from gistbench.files import StrPath
from gistbench.records.board import SELF_JUDGE
from gistbench.records.oracle_use import need_models
from gistbench.report.leaderboard import leaderboard_terminal
from gistbench.run.cluster import ray_cluster
from gistbench.run.plan import Plan, is_llm
from gistbench.run.precision import waves
from gistbench.run.runner import Evaluate, Session, describe_run
from gistbench.steps.pipeline import Pipeline
from gistbench.store.boards import board_oracle, list_boards
from gistbench.store.database import Database, cache_path_of
from gistbench.text import listing, plural

log = logging.getLogger(__name__)


async def execute(
    prepared: Prepared,
    store_path: StrPath,
    endpoints: Endpoints,
    settings: EngineSettings,
    ray_address: str | None = None,
) -> str | None:
    """Evaluate and store every user. Returns why the run must be made again, if it must."""
    plan = prepared.plan
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(Engine(settings, cache_path_of(store_path)))
        connections = (
            partial(endpoints.connect_model, engine),
            partial(endpoints.connect_judge, engine),
        )
        evaluate: Evaluate = Pipeline(plan, plan.build_models(*connections)).evaluate
        at_once = 0
        if ray_address:
            cluster = await stack.enter_async_context(ray_cluster(ray_address, plan, *connections))
            evaluate, at_once = cluster.evaluate, cluster.users_at_once

        stack.enter_context(_tuned_interpreter())
        details = describe_run(plan, *_urls(plan, endpoints))
        details.shard = list(prepared.shard) if prepared.shard else None
        db = stack.enter_context(Database(store_path, create=True))
        session = stack.enter_context(Session(db, plan, engine, details))
        _announce(plan, prepared.user_ids)
        if prepared.oracle or prepared.drop_oracle:
            session.use_oracle(prepared.oracle)
        elif kept := board_oracle(db, session.board_id):
            notice(f"Oracle: {kept.name}, as before on this board (--oracle none drops it).")

        async with showing_progress(session.tally, "user", engine.meter):
            for user_ids in _waves(prepared, session):
                await session.run(user_ids, evaluate, at_once=at_once)
        if earlier := session.tally.earlier:
            hint = "" if settings.fresh else " (--fresh asks again)"
            notice(f"{plural(earlier, 'user')} had been finished already{hint}.")
        if prepared.precision:
            spared = len(prepared.user_ids) - session.tally.total
            notice(f"--precision spared {spared:,} of {plural(len(prepared.user_ids), 'user')}.")
        return session.shortfall()


@contextmanager
def _tuned_interpreter() -> Iterator[None]:
    """Keep the event loop prompt: every pause of it leaves an endpoint's places idle.

    By default Python searches all the histories in memory for cycles many times a user, and lets
    the store's thread keep the loop waiting for 5 ms at a time.
    """
    thresholds, interval = gc.get_threshold(), sys.getswitchinterval()
    gc.set_threshold(100_000, *thresholds[1:])
    sys.setswitchinterval(0.0005)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(interval)


def _waves(prepared: Prepared, session: Session) -> Iterable[list[str]]:
    plan, user_ids, precision = prepared.plan, prepared.user_ids, prepared.precision
    if precision is None:
        return [user_ids]
    return waves(session.db, session.board_id, plan.labels, user_ids, plan.board.seed, precision)


def _urls(plan: Plan, endpoints: Endpoints) -> tuple[str | None, str | None]:
    calls_models = any(plan.calls(entry.model) for entry in plan.entries)
    return (
        str(endpoints.models) if calls_models else None,
        str(endpoints.judge) if is_llm(plan.board.judge) else None,
    )


def _announce(plan: Plan, user_ids: list[str]) -> None:
    judge = plan.board.judge
    notice(
        f"Running {listing(plan.labels)} on {plural(len(user_ids), 'user')} of "
        f"{plan.dataset.name}, judged by {plan.board.judge_label}."
    )
    judges_itself = judge == SELF_JUDGE or judge in (entry.model for entry in plan.entries)
    if judges_itself and plan.board.use_judge:
        log.warning(
            "%s judges its own answers, and self-preference may flatter it. A --judge from outside "
            "the ranking is fairer.",
            "Each model" if judge == SELF_JUDGE else judge,
        )


def leaderboard_of(db: Database, plan: Plan) -> Leaderboard | None:
    """The plan's board as it stands, unless nothing is stored on it."""
    boards = [s for s in list_boards(db) if s.board.signature == plan.board.signature]
    return build_leaderboard(db, boards[0]) if boards else None


def show_standing(leaderboard: Leaderboard, user_ids: list[str]) -> None:
    """Print the ranking, or else what the users are waiting for."""
    wanted = set(user_ids)
    if leaderboard.rows:
        show(leaderboard_terminal(leaderboard))
    elif have := [n for user, n in leaderboard.scores.models_finished.items() if user in wanted]:
        show(need_models(min(have)))
