"""The one thread that does the CPU work, so that the event loop stays free for HTTP calls."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_WORKER = ThreadPoolExecutor(1, thread_name_prefix="gistbench-embeddings")
_job = threading.local()


async def off_loop(work: Callable[[], T]) -> T:
    """Run `work` on the shared thread, after the jobs that came before it."""
    abandoned = threading.Event()

    def job() -> T:
        _job.abandoned = abandoned
        return work()

    try:
        return await asyncio.get_running_loop().run_in_executor(_WORKER, job)
    finally:
        abandoned.set()


def stop_if_abandoned() -> None:
    """Raise CancelledError if the job's caller was cancelled. Long jobs call this, for Ctrl-C."""
    if hasattr(_job, "abandoned") and _job.abandoned.is_set():
        raise CancelledError
