"""A model whose replies are kept, so that no request is paid for twice."""

import asyncio
from collections.abc import Sequence

from gistbench.client.cache import CallCache, call_key
from gistbench.client.caller import Caller
from gistbench.client.calls import Failure, Reply, Request
from gistbench.client.meter import Meter, account, usage_of
from gistbench.errors import GistbenchError
from gistbench.records.board import Sampling


class CachedChat:
    """A `Chat`. A request that is already in flight is waited for, not sent again."""

    def __init__(self, caller: Caller, sampling: Sampling, cache: CallCache, meter: Meter) -> None:
        self.name = caller.model
        self.caller = caller
        self.sampling = sampling
        self._cache = cache
        self._meter = meter
        self._in_flight: dict[bytes, asyncio.Event] = {}

    async def ask(self, request: Request) -> Reply:
        key = call_key(self.name, request.messages, self.sampling)
        while twin := self._in_flight.get(key):
            await twin.wait()
        if reply := self._cache.get(key):
            self._meter.reused += 1
        else:
            outcome = await self._pay(key, request)
            if isinstance(outcome, Failure):
                return Reply("", refused=True)
            reply = outcome
        if payer := account.get():
            payer.usage[request.stage, self.name] += usage_of(reply, self.caller.price)
        return reply

    async def _pay(self, key: bytes, request: Request) -> Reply | Failure:
        self._in_flight[key] = asyncio.Event()
        try:
            outcome = await self.caller.call(request)
            if isinstance(outcome, Reply):
                self._keep(key, outcome)
            return outcome
        finally:
            self._in_flight.pop(key).set()

    def _keep(self, key: bytes, reply: Reply) -> None:
        try:
            self._cache.put(key, reply)
        except GistbenchError as error:  # nothing more may be bought that cannot be kept
            raise self._meter.stop(error) from None

    async def forget(self, requests: Sequence[Request]) -> None:
        self._cache.drop(call_key(self.name, r.messages, self.sampling) for r in requests)
