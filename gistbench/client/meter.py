"""Count what a run spends, and stop it at its budget."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from gistbench.client.calls import CHARACTERS_PER_TOKEN, Body, Reply, Request
from gistbench.client.prices import BATCH, Call, Price
from gistbench.errors import GistbenchError, IncompleteError
from gistbench.records.usage import Ledger, Usage, new_ledger


@dataclass(frozen=True)
class Account:
    """On whose behalf calls are made: their place in the queue, and where their usage is added.

    `user_id` is the user whom they are about, if any, by which `store forget` finds them.
    """

    priority: int = 0
    usage: Ledger = field(default_factory=new_ledger)
    user_id: str | None = None


account: ContextVar[Account | None] = ContextVar("account", default=None)


@contextmanager
def billing(usage: Ledger) -> Iterator[None]:
    """Add to `usage` every reply used in this block, and in the tasks that it starts."""
    token = account.set(replace(account.get() or Account(), usage=usage))
    try:
        yield
    finally:
        account.reset(token)


@dataclass
class Budget:
    """The most that one command may spend, and how much it has. Cached replies are free."""

    max_calls: int | None = None
    max_dollars: float | None = None
    calls: int = 0
    dollars: float = 0.0


class BudgetError(IncompleteError):
    """The run reached its budget."""


_CAP_WHERE_NONE_IS_SENT = 32_768
_FEWEST_BYTES_PER_TOKEN = 3  # as in Chinese, where a character is about a token
_GO_ON = "Every reply is kept: run again to go on."


def usage_of(reply: Reply, price: Price | None) -> Usage:
    """The user's price beats the cost that the server states, which beats a list price."""
    given, written = reply.input_tokens, reply.output_tokens
    dollars = reply.dollars
    if given is None or written is None:
        return Usage(1, unmetered=1, dollars=dollars or 0.0, unpriced=int(dollars is None))
    if price and (dollars is None or price.source == Price.source):
        tier = BATCH if reply.batched else reply.service_tier
        dollars = price.of(
            Call(given, written, reply.cached_tokens, reply.cache_write_tokens, tier)
        )
    return Usage(1, given, reply.cached_tokens, written, 0, dollars or 0.0, int(dollars is None))


def most_cost(request: Request, body: Body, price: Price, *, batched: bool) -> float:
    """What a call costs if its reply fills the output cap. `--extra-body` may set any of these."""

    def count(name: str) -> int:
        return value if isinstance(value := body.get(name), int) else 0

    cap = max(count("max_tokens"), count("max_completion_tokens")) or _CAP_WHERE_NONE_IS_SENT
    size = sum(len(one["content"].encode(errors="replace")) for one in request.messages)
    tier = BATCH if batched else str(body.get("service_tier", ""))
    return price.of(Call(size / _FEWEST_BYTES_PER_TOKEN, cap * max(count("n"), 1), tier=tier))


class Meter:
    """One run's spending. Once `stopped` is set, no further call begins."""

    def __init__(self, budget: Budget) -> None:
        self.spent = new_ledger()
        self.reused = 0
        self.retries = 0
        self.stopped: GistbenchError | None = None
        self._budget = budget
        self._in_flight = 0
        self._reserved = 0.0
        self._dearest: dict[tuple[str, str], float] = {}  # by stage and model
        self._changed = asyncio.Event()

    def stop(self, error: GistbenchError) -> GistbenchError:
        """Stop the run, and return the first reason that was given for stopping it."""
        self.stopped = self.stopped or error
        self._changed.set()
        return self.stopped

    def check(self) -> None:
        if self.stopped:
            raise self.stopped.with_traceback(None)

    @asynccontextmanager
    async def reserving(
        self, request: Request, body: Body, model: str, price: Price | None, *, batched: bool
    ) -> AsyncIterator[None]:
        """Hold the most that a call can cost while it is in flight, or stop the run."""
        self.check()
        dollars = 0.0
        if price and (most_dollars := self._budget.max_dollars) is not None:
            dearest = self._dearest.get((request.stage, model))
            dollars = max(most_cost(request, body, price, batched=batched), dearest or 0.0)
            # Waiting for room would cut a batch into many, each of which can take a day.
            while not batched and self._in_flight and self._held + dollars > most_dollars:
                self._changed.clear()
                await self._changed.wait()
                self.check()
            needed = dollars if batched else self._cost_alone(request, model, price, dollars)
            if self._held + needed > most_dollars:
                raise self.stop(self._over_budget(most_dollars, needed))
        most_calls = self._budget.max_calls
        if most_calls is not None and self._budget.calls + self._in_flight >= most_calls:
            raise self.stop(BudgetError(f"Stopped at --max-calls {most_calls}. {_GO_ON}"))
        self._in_flight += 1
        self._reserved += dollars
        try:
            yield
        finally:
            self._in_flight -= 1
            self._reserved = self._reserved - dollars if self._in_flight else 0.0
            self._changed.set()

    def charge(self, request: Request, reply: Reply, model: str, price: Price | None) -> None:
        usage, line = usage_of(reply, price), (request.stage, model)
        dollars = usage.dollars
        if usage.unpriced and price:  # a server that reports no usage must not defeat the budget
            written = len(reply.text) / CHARACTERS_PER_TOKEN or request.default_max_tokens
            dollars = price.of(Call(request.estimated_tokens, written))
        self.spent[line] += usage
        self._budget.calls += 1
        self._budget.dollars += dollars
        self._dearest[line] = max(dollars, self._dearest.get(line, 0.0))
        if reply.truncated:  # it is asked for again, with room for a reply of unknown length
            del self._dearest[line]

    @property
    def _held(self) -> float:
        return self._budget.dollars + self._reserved

    def _cost_alone(self, request: Request, model: str, price: Price, most: float) -> float:
        """The last of a budget goes one call at a time, each taken as its stage's dearest yet."""
        dearest = self._dearest.get((request.stage, model))
        return (
            most if dearest is None else max(dearest, price.of(Call(request.estimated_tokens, 0)))
        )

    def _over_budget(self, most_dollars: float, needed: float) -> BudgetError:
        held = f", and open batches up to ${self._reserved:.3g}" if self._in_flight else ""
        advice = _GO_ON if self._budget.calls + self._in_flight else "Raise --max-cost."
        return BudgetError(
            f"Stopped at --max-cost {most_dollars:g}: the next call could cost "
            f"${needed:.3g}{held}. {advice}"
        )
