"""Hold one endpoint to its limits: calls in flight, calls a minute and tokens a minute."""

import asyncio
import heapq
import itertools
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean

from gistbench.client.replicas import Fleet

FIRST_LIMIT = 4
HIGHEST_LIMIT = 512
_FEWEST_SAMPLES = 8
_WINDOWS_BETWEEN_PROBES = 8
_SHARE_OF_IDEAL_GAIN = 0.15
_BACK_OFF = 0.7
_CAUTIOUS_STEP = 0.125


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
    """Slots for calls, given out lowest priority first, so that users finish in order.

    Each live replica adds `per_replica.limit` slots. The rates are for all together.
    A service that `meters_cap`, as Azure does, counts a call's output cap and not its output.
    """

    def __init__(
        self, limits: Limits, replica_urls: list[str], *, meters_cap: bool = False
    ) -> None:
        self.limits = limits
        self.fleet = Fleet(replica_urls)
        self.per_replica = AdaptiveLimit(limits.concurrency, limits.timeout_seconds)
        self.awaited = 0
        self.last_answered: float | None = None
        self._calls = Pace(limits.rpm)
        self._tokens = Pace(limits.tpm)
        self._meters_cap = meters_cap
        self._in_flight = 0
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    @property
    def slots(self) -> int:
        return self.per_replica.limit * self.fleet.alive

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
            if not turn.cancelled():  # the slot was given just before the cancellation
                self.release()
            raise

    async def pace(self, prompt_tokens: int, cap: int | None) -> None:
        """Wait until the rates allow another call."""
        await self._tokens.take(prompt_tokens + (cap if cap and self._meters_cap else 0))
        await self._calls.take(1)

    def correct(self, more_prompt_tokens: int, output_tokens: int) -> None:
        """Account for what a call really used."""
        self._tokens.correct(more_prompt_tokens + (0 if self._meters_cap else output_tokens))

    @contextmanager
    def awaiting_reply(self) -> Iterator[None]:
        self.awaited += 1
        try:
            yield
        finally:
            self.awaited -= 1

    def answered(self, window: int, seconds: float) -> None:
        self.last_answered = time.monotonic()
        if self.crowded:
            self.per_replica.answered(window, seconds)

    def release(self) -> None:
        self._in_flight -= 1
        while self._waiting and self._in_flight < self.slots:
            *_, turn = heapq.heappop(self._waiting)
            if not turn.cancelled():
                self._in_flight += 1
                turn.set_result(None)


class AdaptiveLimit:
    """The limit for one endpoint. A `fixed` one never moves.

    Each change of limit opens a new `window`, and only calls begun in the current one count. So a
    burst of rate limits lowers the limit once, and a limit is judged by its own calls.
    """

    def __init__(self, fixed: int | None, timeout_seconds: float) -> None:
        self.limit = fixed or FIRST_LIMIT
        self.window = 0
        self._adaptive = fixed is None
        self._timeout_seconds = timeout_seconds
        self._latencies: list[float] = []
        self._before_probe: tuple[int, float] | None = None
        self._step = 1.0
        self._rest = 0

    def overloaded(self, window: int) -> None:
        """A call begun in `window` met a rate limit or timed out."""
        if self._adaptive and window == self.window:
            self._back_off()

    def answered(self, window: int, seconds: float) -> None:
        """A call begun in `window` was answered, while others were waiting for its slot."""
        if not self._adaptive or window != self.window:
            return
        self._latencies.append(seconds)
        # The first half entered a queue that was still filling, and would flatter a higher limit.
        settling = self.limit // 2
        if len(self._latencies) >= settling + max(settling, _FEWEST_SAMPLES):
            self._decide(fmean(self._latencies[settling:]))

    def _decide(self, latency: float) -> None:
        throughput = self.limit / max(latency, 1e-9)  # Little's law
        if latency > self._timeout_seconds / 2:
            self._back_off()
            return
        if self._before_probe:
            limit, earlier = self._before_probe
            self._before_probe = None
            if throughput / earlier - 1 < _SHARE_OF_IDEAL_GAIN * (self.limit / limit - 1):
                self._rest = _WINDOWS_BETWEEN_PROBES
                self._open(limit)
                return
            self._step = min(self._step * 2, 1.0)
        self._rest -= 1
        if self._rest > 0 or self.limit == HIGHEST_LIMIT or latency > self._timeout_seconds / 4:
            self._open(self.limit)
        else:
            self._before_probe = (self.limit, throughput)
            self._open(min(math.ceil(self.limit * (1 + self._step)), HIGHEST_LIMIT))

    def _back_off(self) -> None:
        self._before_probe, self._step, self._rest = None, _CAUTIOUS_STEP, 0
        self._open(max(int(self.limit * _BACK_OFF), 1))

    def _open(self, limit: int) -> None:
        self.limit = limit
        self.window += 1
        self._latencies = []
