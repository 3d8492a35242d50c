"""A model as profilers and judges see it: the call cache first, and then the `Caller`."""

import asyncio
import logging
from collections.abc import Collection, Sequence

from gistbench.client.cache import CallCache, call_key
from gistbench.client.caller import Caller
from gistbench.client.calls import Failure, Reply, Request
from gistbench.client.meter import Meter, account, usage_of
from gistbench.client.services import VIA
from gistbench.errors import EndpointError, GistbenchError
from gistbench.text import listing

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


class CachedChat:
    """A `Chat` whose replies are kept, so that no request is paid for twice.

    A request that is in flight, in this process or in another on the same cache, is waited for.
    All replies must be served under one name, unless the names are said to be the `same_model`.
    """

    def __init__(self, caller: Caller, cache: CallCache, meter: Meter, *, same_model: bool) -> None:
        self.name = caller.model
        self.caller = caller
        self.sampling = caller.dialect.sampling
        self._cache = cache
        self._meter = meter
        self._in_flight: dict[bytes, asyncio.Event] = {}
        self._has_waited = False
        self.served_as: set[str] = set()
        self._expected_names: set[str] = set()
        self._takes_any_name = same_model
        self._since = 0.0
        self._first_call = asyncio.Lock()

    def continue_from(self, served_as: Collection[str], since: float) -> None:
        """Use no cached reply from before `since`, and expect the names of stored results."""
        self._since = max(self._since, since)
        self._expected_names.update(served_as)
        if served_as and not self._takes_any_name:
            self._keep_to_the_provider_of(min(served_as))

    async def ask(self, request: Request) -> Reply:
        key = call_key(self.name, request.messages, self.sampling)
        if (payer := account.get()) and payer.user_id is not None:
            self._cache.note_owner(key, payer.user_id)
        while duplicate := self._in_flight.get(key):
            await duplicate.wait()
        self._in_flight[key] = asyncio.Event()
        try:
            reply = await self._reuse_or_pay(key, request)
        finally:
            self._in_flight.pop(key).set()
        if isinstance(reply, Failure):
            return Reply("", refused=True)
        if payer:
            payer.usage[request.stage, self.name] += usage_of(reply, self.caller.price)
        return reply

    async def forget(self, requests: Sequence[Request]) -> None:
        self._cache.drop(call_key(self.name, r.messages, self.sampling) for r in requests)

    async def _reuse_or_pay(self, key: bytes, request: Request) -> Reply | Failure:
        if not self.caller.batch:  # whose link has claimed all the model's calls at once
            await self._claim(key)
        try:
            reply = await self._cache.find(key, self._since)
            if reply and self._is_same_model(reply.served_model):
                self._meter.reused += 1
                return reply
            if self.caller.dialect.is_routed:
                async with self._first_call:  # whose provider every other call keeps to
                    if not self._expected_names:
                        return await self._pay(key, request)
            return await self._pay(key, request)
        finally:
            self._cache.release(key)

    async def _pay(self, key: bytes, request: Request) -> Reply | Failure:
        outcome = await self.caller.call(request)
        if isinstance(outcome, Reply):
            if not self._is_same_model(outcome.served_model):  # so it must not be cached
                raise self._meter.stop(self._another_model(outcome.served_model))
            await self._keep(key, outcome)
        return outcome

    def _keep_to_the_provider_of(self, served: str) -> None:
        dialect = self.caller.dialect
        dialect.provider = dialect.provider or served.partition(VIA)[2] or None

    def _is_same_model(self, served: str) -> bool:
        """Whether a reply came from the model that the others did. The first says which that is."""
        if not served:
            return True
        if self._expected_names and served not in self._expected_names and not self._takes_any_name:
            return False
        self._expected_names.add(served)
        self.served_as.add(served)
        self._keep_to_the_provider_of(served)
        return True

    def _another_model(self, served: str) -> EndpointError:
        return EndpointError(
            f"{self.name} is now served as {served}, but its earlier replies came from "
            f"{listing(sorted(self._expected_names))}. Run again when that model is back. Or give "
            "--fresh to replace the earlier results, or --same-model if the names are one model."
        )

    async def _claim(self, key: bytes) -> None:
        while not self._cache.claim(key):
            if not self._has_waited:
                self._has_waited = True
                log.info("Another process is asking %s the same. Sharing its replies.", self.name)
            self._meter.check()
            await asyncio.sleep(_POLL_SECONDS)

    async def _keep(self, key: bytes, reply: Reply) -> None:
        try:
            await self._cache.keep(key, reply)
        except GistbenchError as error:  # nothing more may be bought that cannot be kept
            raise self._meter.stop(error) from None
