"""A model as profilers and judges see it: the call cache first, and then the `Caller`."""

import asyncio
import logging
from collections.abc import Collection, Sequence

from gistbench.client.cache import CallCache, call_key
from gistbench.client.caller import Caller
from gistbench.client.calls import Failure, Reply, Request
from gistbench.client.meter import Meter, account, usage_of
from gistbench.errors import EndpointError, GistbenchError
from gistbench.records.events import Event, Kind, warn
from gistbench.text import listing

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


class CachedChat:
    """A `Chat` whose replies are kept, so that no request is paid for twice.

    A request that is in flight, in this process or in another on the same cache, is waited for.
    """

    def __init__(self, caller: Caller, cache: CallCache, meter: Meter) -> None:
        self.name = caller.model
        self.caller = caller
        self.sampling = caller.dialect.sampling
        self._cache = cache
        self._meter = meter
        self._in_flight: dict[bytes, asyncio.Event] = {}
        self._has_waited = False
        self.served_as: set[str] = set()
        self._must_be_served_as: set[str] | None = None
        self._since = 0.0

    def continue_from(self, served_as: Collection[str] | None, since: float) -> None:
        """Use no cached reply from before `since`, and no reply of another served model.

        Where `served_as` is empty, the first cached reply says which model it is. None takes any.
        """
        self._since = max(self._since, since)
        if served_as is not None:
            self._must_be_served_as = {*(self._must_be_served_as or ()), *served_as}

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
            if reply and self._may_reuse(reply.served_model):
                self._meter.reused += 1
                return reply
            outcome = await self.caller.call(request)
            if isinstance(outcome, Reply):
                self._check_served_model(outcome.served_model)
                await self._keep(key, outcome)
            return outcome
        finally:
            self._cache.release(key)

    def _may_reuse(self, served: str) -> bool:
        """Whether a cached reply came from the model that the other replies do."""
        if not served:
            return True
        if self._must_be_served_as is not None:
            if (known := self._must_be_served_as or self.served_as) and served not in known:
                return False
            if not known:
                self._must_be_served_as.add(served)
        self.served_as.add(served)
        return True

    def _check_served_model(self, served: str) -> None:
        """Stop at a reply of another model than the earlier ones. It must not reach the cache."""
        if not served or served in self.served_as:
            return
        if self._must_be_served_as and served not in self._must_be_served_as:
            earlier = listing(sorted(self._must_be_served_as))
            raise self._meter.stop(
                EndpointError(
                    f"{self.name} is now served as {served}, but its earlier replies came from "
                    f"{earlier}. Go back to that server, give --fresh to replace the earlier "
                    "results, or give --same-model if the two names are one model."
                )
            )
        if self._must_be_served_as == set() and len(self.served_as) == 1:
            [first] = self.served_as
            message = (
                f"{self.name} is served as both {first} and {served}. If those differ, its "
                "results mix two models."
            )
            warn(Event(Kind.MIXED_MODELS, message, model=self.name))
        self.served_as.add(served)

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
