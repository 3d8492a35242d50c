"""Run coroutines together, a bounded number at a time, and from synchronous code."""

import asyncio
import gc
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from gistbench.client.calls import CallFailedError
from gistbench.client.engine import Engine
from gistbench.client.meter import Account, BudgetError, account
from gistbench.errors import GistbenchError

T = TypeVar("T")

_STARTS_PER_TURN = 4
_FEWEST_JOBS = 4
_LOOK_UP_SECONDS = 0.1
_GRACE_SECONDS = 2.0
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000
_STAGGER_SECONDS = 0.01  # between jobs' starts, while there are calls enough for every slot


async def together(awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Results in the order given.

    All run to their end even if one fails, so that every reply in flight reaches the cache. The
    error then raised is the most serious: a failed call only if there is no other.
    """
    tasks: list[asyncio.Future[T]] = []
    try:
        for awaitable in awaitables:
            tasks.append(asyncio.ensure_future(awaitable))
            if len(tasks) % _STARTS_PER_TURN == 0:
                await asyncio.sleep(0)  # or replies would wait while hundreds of prompts are built
    except BaseException:
        for task in tasks:
            task.cancel()
        raise
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    if errors := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
        raise min(errors, key=lambda error: isinstance(error, CallFailedError))
    return cast("list[T]", outcomes)


async def run_jobs(
    engine: Engine,
    jobs: Iterable[T],
    work: Callable[[T], Awaitable[None]],
    memory_share: Callable[[T], float] = lambda _: 0.0,
    fewest: int = 0,
    *,
    jobs_are_users: bool = False,
) -> None:
    """Do `work` for each job, with enough jobs under way to keep every endpoint full.

    Earlier jobs' calls go first. Beyond the `fewest`, the jobs under way hold a `memory_share` of
    about 1 in all. The first error stops the run, and is raised once calls in flight have had
    time to finish. Where `jobs_are_users`, the cache notes each job as its calls' user id.
    """
    under_way: dict[asyncio.Task[None], float] = {}

    async def perform(priority: int, job: T) -> None:
        # Every call that the job makes, however deep, finds its priority and owner here.
        account.set(Account(priority, user_id=str(job) if jobs_are_users else None))
        try:
            await work(job)
        except GistbenchError as error:
            engine.meter.stop(error)

    def is_full() -> bool:
        # Jobs of one call each must outnumber the slots: a limit rises only while calls wait.
        most = engine.capacity * (1 if engine.crowded else 2)
        busy = len(under_way) >= most or sum(under_way.values()) >= 1
        return busy and len(under_way) >= max(fewest, _FEWEST_JOBS)

    async def wait_while(condition: Callable[[], object]) -> None:
        while condition() and not engine.meter.stopped:
            done, _ = await asyncio.wait(
                under_way, timeout=_LOOK_UP_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            for task in done:
                del under_way[task]
                task.result()

    try:
        with _collecting_rarely():
            for priority, job in enumerate(jobs):
                await wait_while(is_full)
                if engine.meter.stopped:
                    break
                under_way[asyncio.create_task(perform(priority, job))] = memory_share(job)
                await asyncio.sleep(_STAGGER_SECONDS if engine.crowded else 0)
            await wait_while(lambda: under_way)
            if under_way:
                patient = isinstance(engine.meter.stopped, BudgetError)
                await asyncio.wait(under_way, timeout=None if patient else _GRACE_SECONDS)
            engine.meter.check()
    finally:
        for task in under_way:
            task.cancel()
        await asyncio.gather(*under_way, return_exceptions=True)


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Look for reference cycles less often while calls are under way.

    At Python's default the collector searches every history and task many times a user, and each
    pause leaves the endpoint's slots idle: about 8% of their time in `benchmarks/engine.py`.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, even where a loop is already running, as in a notebook."""
    if not _in_event_loop():
        if sys.version_info < (3, 11) and threading.current_thread() is threading.main_thread():
            return _run_interruptibly(coroutine)
        return asyncio.run(coroutine)
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    try:
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(loop.run_until_complete, task).result()
            finally:
                loop.call_soon_threadsafe(task.cancel)  # matters only after an interrupt
    finally:
        loop.close()


def _run_interruptibly(coroutine: Coroutine[Any, Any, T]) -> T:
    """Cancel on Ctrl-C, as later Pythons do. Python 3.10 raises in whichever task is running."""
    previous = signal.getsignal(signal.SIGINT)

    async def main() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(coroutine)

        def cancel(*_: object) -> None:
            signal.signal(signal.SIGINT, previous)
            loop.call_soon_threadsafe(task.cancel)

        if previous is signal.default_int_handler:
            signal.signal(signal.SIGINT, cancel)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, previous)


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
