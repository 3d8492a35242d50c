"""Count what a run spends, and stop it at its budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from gistbench.client.calls import CHARACTERS_PER_TOKEN, Reply, Request
from gistbench.client.prices import BATCH_SHARE, Price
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


@dataclass(frozen=True)
class Budget:
    """The most that one run may spend. Cached replies are free."""

    max_calls: int | None = None
    max_dollars: float | None = None


class BudgetError(IncompleteError):
    """The run reached its budget."""


_CALLS_BEFORE_PRICING_A_BATCH = 8
_GO_ON = "Every reply is kept: run again to go on."


def usage_of(reply: Reply, price: Price | None) -> Usage:
    """The user's price beats the cost that the server states, which beats a list price."""
    given, written = reply.input_tokens, reply.output_tokens
    dollars = reply.dollars
    if given is None or written is None:
        return Usage(1, unmetered=1, dollars=dollars or 0.0, unpriced=int(dollars is None))
    if price and (dollars is None or price.source == Price.source):
        share = BATCH_SHARE if reply.batched else price.share_in(reply.service_tier)
        dollars = share * price.of(given, written, reply.cached_tokens, reply.cache_write_tokens)
    return Usage(1, given, reply.cached_tokens, written, 0, dollars or 0.0, int(dollars is None))


class Meter:
    """One run's spending. Once `stopped` is set, no further call begins."""

    def __init__(self, budget: Budget, *, batch: bool = False) -> None:
        self.spent = new_ledger()
        self.reused = 0
        self.retries = 0
        self.stopped: GistbenchError | None = None
        self._budget = budget
        self._batch = batch
        self._calls = 0  # these two include the calls in flight
        self._dollars = 0.0

    def stop(self, error: GistbenchError) -> GistbenchError:
        """Stop the run, and return the first reason that was given for stopping it."""
        self.stopped = self.stopped or error
        return self.stopped

    def check(self) -> None:
        if self.stopped:
            raise self.stopped.with_traceback(None)

    @contextmanager
    def reserving(self, request: Request, model: str, price: Price | None) -> Iterator[None]:
        """Count a call against the budget while it is in flight, or stop the run."""
        self.check()
        dollars = self._likely_cost(request, model, price)
        most_calls, most_dollars = self._budget.max_calls, self._budget.max_dollars
        if most_calls is not None and self._calls >= most_calls:
            raise self.stop(BudgetError(f"Stopped at --max-calls {most_calls}. {_GO_ON}"))
        if most_dollars is not None and self._dollars + dollars > most_dollars:
            raise self.stop(BudgetError(f"Stopped at --max-cost {most_dollars:g}. {_GO_ON}"))
        self._calls += 1
        self._dollars += dollars
        try:
            yield
        finally:
            self._calls -= 1
            self._dollars -= dollars

    def charge(self, request: Request, reply: Reply, model: str, price: Price | None) -> None:
        usage = usage_of(reply, price)
        likely_cost = self._likely_cost(request, model, price) if usage.unpriced else 0.0
        self.spent[request.stage, model] += usage
        self._calls += 1
        self._dollars += usage.dollars
        if usage.unpriced and price:  # a server that reports no usage must not defeat the budget
            written = len(reply.text) / CHARACTERS_PER_TOKEN
            self._dollars += max(price.of(request.estimated_tokens, written), likely_cost)

    def _likely_cost(self, request: Request, model: str, price: Price | None) -> float:
        so_far = self.spent.get((request.stage, model))
        fewest = _CALLS_BEFORE_PRICING_A_BATCH if self._batch else 1
        if so_far and so_far.dollars and so_far.calls >= fewest:
            return so_far.dollars / (so_far.calls - so_far.unpriced)
        if not price:
            return 0.0
        if self._batch:  # a whole stage is bought before the length of any reply is known
            return price.of(request.estimated_tokens, request.default_max_tokens) * BATCH_SHARE
        return price.of(request.estimated_tokens, 0)
