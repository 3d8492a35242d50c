"""The request engine: every call of a run is cached, limited, retried and counted here."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gistbench.client.address import Address
from gistbench.client.cache import CallCache, model_key
from gistbench.client.caller import Caller
from gistbench.client.calls import Link, is_local
from gistbench.client.chat import CachedChat
from gistbench.client.clients import ClientLink, LLMClient
from gistbench.client.dialect import Dialect
from gistbench.client.keys import secrets_in
from gistbench.client.limiter import Limiter, Limits
from gistbench.client.meter import Budget, Meter
from gistbench.client.prices import Price, list_price
from gistbench.client.replicas import FleetLink
from gistbench.errors import IncompleteError, InputError
from gistbench.records.board import Sampling
from gistbench.records.places import replicas_of

if TYPE_CHECKING:
    from gistbench.client.batch import BatchLink

Observations = dict[str, dict[str, Any]]

_NO_LIMIT = 10**9
_LOCAL_SLOTS = 256


@dataclass(frozen=True)
class EngineSettings:
    """How calls are made. None of this can change a score.

    The bare price, under "", is for any model at `models_address`, or at any address if that is
    None. What was asked before `fresh_since` is asked again. With `same_model`, a model at a new
    endpoint or served under a new name is the one that it was.
    """

    limits: Limits = field(default_factory=Limits)
    budget: Budget = field(default_factory=Budget)
    prices: Mapping[str, Price] = field(default_factory=dict)
    fresh_since: float = 0.0
    same_model: bool = False
    batch: bool = False
    stream: bool = False
    models_address: Address | None = None

    @property
    def fresh(self) -> bool:
        return bool(self.fresh_since)

    def price(self, model: str, address: Address | None) -> Price | None:
        """Away from the models' address, a bare price is only the last resort.

        So `--price 0,0` for one's own server does not make a paid judge look free.
        """
        if named := self.prices.get(model):
            return named
        if is_local(model):
            return Price(0, 0, 0, "running in this process")
        bare, home = self.prices.get(""), self.models_address
        is_elsewhere = address and home and not set(address.urls) & set(home.urls)
        if bare and not is_elsewhere:
            return bare
        listed = list_price(model, address.urls[0]) if address else None
        return listed or (replace(bare, source="the bare --price") if bare else None)


class Engine:
    """Hands out models that share one call cache, one budget and a limiter per endpoint.

    Use it with `async with`. Nothing is opened until a model is connected.
    """

    def __init__(self, settings: EngineSettings, cache_path: Path | None = None) -> None:
        self.settings = settings
        self.meter = Meter(settings.budget)
        self._cache_path = cache_path
        self._caches: dict[Path | None, CallCache] = {}
        self._limiters: dict[frozenset[str], Limiter] = {}
        self._chats: list[tuple[object, CachedChat]] = []

    async def __aenter__(self) -> "Engine":
        return self

    async def __aexit__(self, *error: object) -> None:
        for _, chat in self._chats:
            await chat.caller.close()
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
        self,
        model: str,
        address: Address,
        sampling: Sampling,
        *,
        alias: str = "",
        limits: Limits | None = None,
    ) -> CachedChat:
        """A model behind an OpenAI-compatible endpoint.

        An `alias` is its name in the cache and the accounts, where `model` does not identify it.
        `limits` replace the engine's for this endpoint.
        """
        name = alias or model
        sampling = self._at_source(sampling, name, str(address))
        neighbours = [chat for owner, chat in self._chats if owner == address]
        for chat in neighbours:
            if (chat.name, chat.sampling) == (name, sampling):
                return chat
            if address.names_deployment and chat.name != name and not alias:
                raise InputError(
                    f"{address} is one deployment, so it cannot be both {chat.name} and {model}. "
                    "Leave /openai/deployments/NAME out, and give deployments as the models' names."
                )
        price = self._price(model, address)
        limits, cache = limits or self.settings.limits, self._cache(self._cache_path)
        if self.settings.batch:
            limits = replace(limits, concurrency=_NO_LIMIT, rpm=None, tpm=None)
        limiter = self._limiter(address.urls, limits, meters_cap=address.is_azure)
        stream, batch = self.settings.stream, self.settings.batch
        dialect = Dialect(model, sampling, address.host, stream=stream, batch=batch)
        caller = Caller(
            name,
            str(address),
            batch=self._batch_link(address, dialect, cache),
            link=self._link(address, dialect, limiter, limits.timeout_seconds),
            dialect=dialect,
            limiter=limiter,
            meter=self.meter,
            price=price,
        )
        return self._chat(address, caller, cache)

    def adopt(
        self, model: str, client: LLMClient, place: str, sampling: Sampling, *, cached: bool
    ) -> CachedChat:
        """A model behind the caller's own client, which does its own retrying.

        All such clients share one limit, of one call at a time unless `concurrency` says otherwise.
        Replies are `cached` beyond this run only where `model` and `place` identify the model.
        """
        sampling = self._at_source(sampling, model, place) if cached else sampling.drawn(place)
        threads = self.settings.limits.concurrency or 1
        limiter = self._limiter([""], Limits(concurrency=threads, retries=0))
        caller = self._caller(model, "your client", sampling, ClientLink(client, threads), limiter)
        return self._chat(client, caller, self._cache(self._cache_path if cached else None))

    def host(self, model: str, sampling: Sampling, make_link: Callable[[], Link]) -> CachedChat:
        """A model in this process. Its link makes its batches from the calls in flight."""
        for owner, chat in self._chats:
            if (owner, chat.sampling) == (model, sampling):
                return chat
        slots = self.settings.limits.concurrency or _LOCAL_SLOTS
        limiter = self._limiter([model], Limits(concurrency=slots, retries=0))
        caller = self._caller(model, "this machine", sampling, make_link(), limiter)
        return self._chat(model, caller, self._cache(self._cache_path))

    def locate(self, model: str, place: str, moved_from: Collection[str]) -> None:
        """Say where a model was before it is connected, so that it keeps those replies alone."""
        self._cache(self._cache_path).source(model, replicas_of(place), moved_from)

    def _at_source(self, sampling: Sampling, model: str, place: str) -> Sampling:
        moved_from = None if self.settings.same_model else ()
        source = self._cache(self._cache_path).source(model, replicas_of(place), moved_from)
        return sampling.drawn(source)

    def observations(self) -> Observations:
        """By model: the names that its servers reported, and what the engine adapted."""
        seen: Observations = {}
        for _, chat in self._chats:
            caller = chat.caller
            notes = seen.setdefault(
                chat.name, {"served_as": [], "served_at": {}, "adaptations": []}
            )
            notes["served_as"] = sorted({*notes["served_as"], *chat.served_as})
            at_its_endpoint = {*notes["served_at"].get(caller.where, ()), *chat.served_as}
            notes["served_at"][caller.where] = sorted(at_its_endpoint)
            adaptations = caller.dialect.quirks.adaptations
            notes["adaptations"] = sorted({*notes["adaptations"], *adaptations})
            notes["price"] = vars(caller.price) if caller.price else None
        return seen

    def _price(self, model: str, address: Address | None) -> Price | None:
        price = self.settings.price(model, address)
        if price is None and self.settings.budget.max_dollars is not None:
            raise InputError(
                f"--max-cost needs the price of {model}, which is not listed. Add --price "
                f"{model}=INPUT,OUTPUT in dollars per million tokens. In a study file, that is "
                'price = "INPUT,OUTPUT" in its table.'
            )
        return price

    def _caller(
        self, model: str, where: str, sampling: Sampling, link: Link, limiter: Limiter
    ) -> Caller:
        """The caller of a model that has no address."""
        dialect, price = Dialect(model, sampling, None), self._price(model, None)
        return Caller(
            model, where, link=link, dialect=dialect, limiter=limiter, meter=self.meter, price=price
        )

    def _link(self, address: Address, dialect: Dialect, limiter: Limiter, timeout: float) -> Link:
        from gistbench.client.http import HttpLink, SdkClient

        secrets = list(secrets_in(dialect.sampling.extra_body))
        links = {
            str(one): HttpLink(SdkClient(one, one.base_for(dialect.model), timeout, secrets))
            for one in address.replicas
        }
        return FleetLink(limiter.fleet, links) if address.more_urls else links[str(address)]

    def _batch_link(
        self, address: Address, dialect: Dialect, cache: CallCache
    ) -> "BatchLink | None":
        """The link of a run with `--batch`. A run without it must not buy an open batch again."""
        if not self.settings.batch:
            for batch in cache.open_batches(dialect.model):
                if not self.settings.fresh:
                    raise InputError(
                        f"Calls to {dialect.model} are waiting in a batch, and would be paid for "
                        "twice. Collect them with `run --batch`, or give --fresh to abandon them."
                    )
                cache.close_batch(batch)
            return None

        from gistbench.client.batch import BatchApi, BatchLink
        from gistbench.client.http import SdkClient

        if address.more_urls:
            raise InputError("--batch takes one URL for each endpoint. Leave the replicas out.")
        if not cache.claim(model_key(dialect)):
            raise IncompleteError(
                f"Another process is sending {dialect.model}'s calls for this store in batches. "
                "Run again when it has ended."
            )
        timeout = self.settings.limits.timeout_seconds
        secrets = secrets_in(dialect.sampling.extra_body)
        api = BatchApi(SdkClient(address, address.batch_base, timeout, secrets))
        return BatchLink(api, dialect, cache, fresh=self.settings.fresh)

    def _limiter(self, urls: list[str], limits: Limits, *, meters_cap: bool = False) -> Limiter:
        limiter = Limiter(limits, urls, meters_cap=meters_cap)
        return self._limiters.setdefault(frozenset(urls), limiter)

    def _cache(self, path: Path | None) -> CallCache:
        if path not in self._caches:
            self._caches[path] = CallCache(path, since=self.settings.fresh_since)
        return self._caches[path]

    def _chat(self, owner: object, caller: Caller, cache: CallCache) -> CachedChat:
        chat = CachedChat(caller, cache, self.meter, same_model=self.settings.same_model)
        self._chats.append((owner, chat))
        return chat
