"""Hold one endpoint to its limits: calls in flight, calls a minute and tokens a minute."""

import asyncio
import heapq
import itertools
import time
from dataclasses import dataclass

from gistbench.client.adaptive_limit import AdaptiveLimit
from gistbench.client.replicas import Fleet


@dataclass(frozen=True)
class Limits:
    """What each endpoint may be asked. Without `concurrency`, it adapts."""

    concurrency: int | None = None
    rpm: float | None = None
    tpm: float | None = None
    timeout_seconds: float = 600.0
    retries: int = 6


class Pace:
    """Spreads a quantity evenly over each minute, since services meter in shorter spans."""

    def __init__(self, per_minute: float | None) -> None:
        self._seconds_each = 60 / per_minute if per_minute else 0.0
        self._free_at = 0.0
        self._turn = asyncio.Lock()

    async def take(self, amount: float) -> None:
        if not self._seconds_each:
            return
        async with self._turn:
            while (wait := self._free_at - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            self._free_at = time.monotonic() + amount * self._seconds_each

    def correct(self, amount: float) -> None:
        """Account for `amount` more than was taken, or less if it is negative."""
        self._free_at += amount * self._seconds_each


class Limiter:
    """Places for calls, given out lowest priority first, so that users finish in order.

    There are the governor's slots for each replica that is alive. The rates are for all together.
    """

    def __init__(self, limits: Limits, replica_urls: list[str]) -> None:
        self.fleet = Fleet(replica_urls)
        self.governor = AdaptiveLimit(limits.concurrency, limits.timeout_seconds)
        self.calls = Pace(limits.rpm)
        self.tokens = Pace(limits.tpm)
        self._in_flight = 0
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    @property
    def slots(self) -> int:
        return self.governor.limit * self.fleet.alive

    @property
    def crowded(self) -> bool:
        return bool(self._waiting)

    async def acquire(self, priority: int) -> None:
        if not self._waiting and self._in_flight < self.slots:
            self._in_flight += 1
            return
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (priority, next(self._arrivals), turn))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # the place was given just before the cancellation
                self.release()
            raise

    def release(self) -> None:
        self._in_flight -= 1
        while self._waiting and self._in_flight < self.slots:
            *_, turn = heapq.heappop(self._waiting)
            if not turn.cancelled():
                self._in_flight += 1
                turn.set_result(None)
