"""Share work among threads. It pays for Arrow and numpy, which release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 8)


def in_parallel(work: Callable[[Part], Result], parts: Iterable[Part]) -> Iterator[Result]:
    """Like `map`, in the same order, but working on the next few parts meanwhile."""
    with ThreadPoolExecutor(THREADS) as pool:
        started: deque[Future[Result]] = deque()
        for part in parts:
            started.append(pool.submit(work, part))
            if len(started) > THREADS:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
