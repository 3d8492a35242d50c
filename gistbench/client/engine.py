"""The request engine: every call of a run is cached, limited, retried and counted here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gistbench.client.address import Address
from gistbench.client.cache import CallCache
from gistbench.client.caller import CachedChat, Caller
from gistbench.client.calls import Link
from gistbench.client.clients import ClientLink, LLMClient
from gistbench.client.dialect import Dialect
from gistbench.client.limiter import Limiter, Limits
from gistbench.client.meter import Budget, Meter
from gistbench.client.prices import Price, list_price
from gistbench.client.replicas import FleetLink
from gistbench.errors import InputError
from gistbench.records.board import Sampling

Observations = dict[str, dict[str, Any]]

_NO_LIMIT = 10**9


@dataclass(frozen=True)
class EngineSettings:
    """How calls are made. None of this can change a score.

    The price under "" is for any model. What was asked before `fresh_since` is asked again.
    """

    limits: Limits = field(default_factory=Limits)
    budget: Budget = field(default_factory=Budget)
    prices: Mapping[str, Price] = field(default_factory=dict)
    fresh_since: float = 0.0
    batch: bool = False

    @property
    def fresh(self) -> bool:
        return bool(self.fresh_since)

    def price(self, model: str, address: Address | None) -> Price | None:
        given = self.prices.get(model) or self.prices.get("")
        return given or (list_price(model, str(address.replicas[0])) if address else None)


class Engine:
    """Hands out models that share one call cache, one budget and a limiter per endpoint.

    Use it with `async with`. Nothing is opened until a model is connected.
    """

    def __init__(self, settings: EngineSettings, cache_path: Path | None = None) -> None:
        self.settings = settings
        self.meter = Meter(settings.budget, batch=settings.batch)
        self._cache_path = cache_path
        self._caches: dict[Path | None, CallCache] = {}
        self._limiters: dict[frozenset[str], Limiter] = {}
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
        return sum(limiter.slots for limiter in self._limiters.values())

    @property
    def crowded(self) -> bool:
        """Whether calls are waiting for a slot at any endpoint."""
        return any(limiter.crowded for limiter in self._limiters.values())

    def connect(
        self, model: str, address: Address, sampling: Sampling, *, alias: str = ""
    ) -> CachedChat:
        """A model behind an OpenAI-compatible endpoint.

        An `alias` is its name in the cache and the accounts, where `model` does not identify it.
        """
        name = alias or model
        neighbours = [chat for owner, chat in self._chats if owner == address]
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
        limits, cache = self.settings.limits, self._cache(self._cache_path)
        if self.settings.batch:
            limits = replace(limits, concurrency=_NO_LIMIT, rpm=None, tpm=None)
        limiter = self._limiter([str(replica) for replica in address.replicas], limits)
        dialect = Dialect(model, sampling, address.host)
        caller = Caller(
            name,
            str(address),
            link=self._link(address, dialect, limiter, cache),
            dialect=dialect,
            limiter=limiter,
            limits=limits,
            meter=self.meter,
            price=price,
        )
        return self._chat(address, caller, sampling, cache)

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
            limiter=self._limiter([""], limits),
            limits=limits,
            meter=self.meter,
            price=self.settings.price(model, None),
        )
        return self._chat(
            client, caller, sampling, self._cache(self._cache_path if cached else None)
        )

    def observations(self) -> Observations:
        """By model: the names that its server reported, and what the engine adapted or suspects."""
        seen: Observations = {}
        for _, chat in self._chats:
            caller = chat.caller
            notes = seen.setdefault(
                chat.name, {"served_as": [], "adaptations": [], "suspected_truncations": 0}
            )
            notes["served_as"] = sorted({*notes["served_as"], *caller.served_models})
            adaptations = caller.dialect.quirks.adaptations
            notes["adaptations"] = sorted({*notes["adaptations"], *adaptations})
            notes["suspected_truncations"] += caller.suspected_truncations
            notes["price"] = vars(caller.price) if caller.price else None
        return seen

    def _link(self, address: Address, dialect: Dialect, limiter: Limiter, cache: CallCache) -> Link:
        model, timeout = dialect.model, self.settings.limits.timeout_seconds
        if self.settings.batch:
            from gistbench.client.batch import BatchApi, BatchLink

            if address.more_urls:
                raise InputError("--batch takes one URL for each endpoint. Leave the replicas out.")
            return BatchLink(BatchApi(address, model, timeout), dialect, cache)

        from gistbench.client.http import HttpLink

        for batch in cache.open_batches(model):
            if not self.settings.fresh:
                raise InputError(
                    f"Calls to {model} are waiting in a batch, and would be paid for twice. "
                    "Collect them with `run --batch`, or give --fresh to abandon them."
                )
            cache.close_batch(batch)
        links = {str(replica): HttpLink(replica, model, timeout) for replica in address.replicas}
        return FleetLink(limiter.fleet, links) if address.more_urls else links[str(address)]

    def _limiter(self, urls: list[str], limits: Limits) -> Limiter:
        return self._limiters.setdefault(frozenset(urls), Limiter(limits, urls))

    def _cache(self, path: Path | None) -> CallCache:
        if path not in self._caches:
            self._caches[path] = CallCache(path, since=self.settings.fresh_since)
        return self._caches[path]

    def _chat(
        self, owner: object, caller: Caller, sampling: Sampling, cache: CallCache
    ) -> CachedChat:
        chat = CachedChat(caller, sampling, cache, self.meter)
        self._chats.append((owner, chat))
        return chat
