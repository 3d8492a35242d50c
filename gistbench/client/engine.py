"""The request engine: every call of a run is cached, limited, retried and counted here."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gistbench.client.address import Address
from gistbench.client.cache import CallCache, call_key
from gistbench.client.caller import Caller
from gistbench.client.calls import Failure, Reply, Request
from gistbench.client.clients import ClientLink, LLMClient
from gistbench.client.dialect import Dialect
from gistbench.client.limiter import Limiter, Limits
from gistbench.client.meter import Budget, Meter, account, usage_of
from gistbench.client.prices import Price, list_price
from gistbench.errors import GistbenchError, InputError
from gistbench.records.board import Sampling


@dataclass(frozen=True)
class EngineSettings:
    """How calls are made. None of this can change a score. The price under "" is for any model."""

    limits: Limits = field(default_factory=Limits)
    budget: Budget = field(default_factory=Budget)
    prices: Mapping[str, Price] = field(default_factory=dict)
    fresh: bool = False

    def price(self, model: str, address: Address | None) -> Price | None:
        given = self.prices.get(model) or self.prices.get("")
        return given or (list_price(model, str(address)) if address else None)


class CachedChat:
    """A `Chat` that pays for each distinct request once."""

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


class Engine:
    """Hands out models that share one call cache, one budget and a limiter per endpoint.

    Use it with `async with`. Nothing is opened until a model is connected.
    """

    def __init__(self, settings: EngineSettings, cache_path: Path | None = None) -> None:
        self.settings = settings
        self.meter = Meter(settings.budget)
        self._cache_path = cache_path
        self._caches: dict[Path | None, CallCache] = {}
        self._limiters: dict[str, Limiter] = {}
        self._chats: list[tuple[object, CachedChat]] = []

    async def __aenter__(self) -> "Engine":
        return self

    async def __aexit__(self, *error: object) -> None:
        for _, chat in self._chats:
            await chat.caller.link.close()
        for cache in self._caches.values():
            cache.close()

    @property
    def capacity(self) -> int:
        """How many calls may be in flight just now, over all endpoints."""
        return sum(limiter.governor.limit for limiter in self._limiters.values())

    def connect(
        self, model: str, address: Address, sampling: Sampling, *, alias: str = ""
    ) -> CachedChat:
        """A model behind an OpenAI-compatible endpoint.

        An `alias` is its name in the cache and the accounts, where `model` does not identify it.
        """
        from gistbench.client.http import HttpLink

        name = alias or model
        neighbours = [chat for place, chat in self._chats if place == address]
        for chat in neighbours:
            if (chat.name, chat.sampling) == (name, sampling):
                return chat
            if address.names_deployment and chat.name != name and not alias:
                raise InputError(
                    f"{address} is one deployment, so it cannot be both {chat.name} and {model}. "
                    "Leave /openai/deployments/NAME out, and give deployments as the models' names."
                )
        price = self.settings.price(model, address)
        if price is None and self.settings.budget.max_dollars is not None:
            raise InputError(
                f"--max-cost needs the price of {model}, which is not listed. Add --price "
                f"{model}=INPUT,OUTPUT in dollars per million tokens."
            )
        limits = self.settings.limits
        caller = Caller(
            name,
            str(address),
            link=HttpLink(address, model, limits.timeout_seconds),
            dialect=Dialect(model, sampling, address.host),
            limiter=self._limiter(str(address), limits),
            limits=limits,
            meter=self.meter,
            price=price,
        )
        return self._chat(address, caller, sampling, self._cache_path)

    def adopt(
        self, model: str, client: LLMClient, sampling: Sampling, *, cached: bool
    ) -> CachedChat:
        """A model behind the caller's own client, which does its own retrying.

        All such clients share one limit, of one call at a time unless `concurrency` says otherwise.
        Replies are `cached` beyond this run only where `model` really identifies the model.
        """
        threads = self.settings.limits.concurrency or 1
        limits = Limits(concurrency=threads, retries=0)
        caller = Caller(
            model,
            "your client",
            link=ClientLink(client, threads),
            dialect=Dialect(model, sampling, None),
            limiter=self._limiter("", limits),
            limits=limits,
            meter=self.meter,
            price=self.settings.price(model, None),
        )
        return self._chat(client, caller, sampling, self._cache_path if cached else None)

    def observations(self) -> dict[str, dict[str, Any]]:
        """By model: the names that its server reported, and what the engine adapted or suspects."""
        seen: dict[str, dict[str, Any]] = {}
        for _, chat in self._chats:
            caller = chat.caller
            notes = seen.setdefault(
                chat.name, {"served_as": [], "adaptations": [], "suspected_truncations": 0}
            )
            notes["served_as"] = sorted({*notes["served_as"], *caller.served_models})
            notes["adaptations"] = sorted({*notes["adaptations"], *caller.dialect.adaptations})
            notes["suspected_truncations"] += caller.suspected_truncations
            notes["price"] = vars(caller.price) if caller.price else None
        return seen

    def _limiter(self, endpoint: str, limits: Limits) -> Limiter:
        return self._limiters.setdefault(endpoint, Limiter(limits))

    def _chat(
        self, place: object, caller: Caller, sampling: Sampling, cache_path: Path | None
    ) -> CachedChat:
        if cache_path not in self._caches:
            self._caches[cache_path] = CallCache(cache_path, fresh=self.settings.fresh)
        chat = CachedChat(caller, sampling, self._caches[cache_path], self.meter)
        self._chats.append((place, chat))
        return chat
