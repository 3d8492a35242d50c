"""Where a language model is: at an endpoint, in this process, or behind a caller's client."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Protocol

from gistbench.client import LLMClient, OpenAIClient
from gistbench.client.address import Address, Key
from gistbench.client.calls import LOCAL_PREFIX, is_local
from gistbench.client.chat import CachedChat
from gistbench.client.engine import Engine
from gistbench.client.limiter import Limits
from gistbench.errors import InputError
from gistbench.local import require_extra
from gistbench.local.checkpoint import Checkpoint
from gistbench.records.board import Sampling
from gistbench.records.places import CLIENT_PREFIX

JUDGE_KEY_VARIABLE = "GISTBENCH_JUDGE_API_KEY"


class Connection(Protocol):
    """The way to a language model."""

    @property
    def address(self) -> Address | None:
        """Where calls go, or None for a client that does its own calling."""

    @property
    def place(self) -> str:
        """What tells its model from another of the same name: see `records.places`."""

    @property
    def is_named(self) -> bool:
        """Whether the model's name and place identify it, so that stored results are its own."""

    def connect(self, engine: Engine, model: str, sampling: Sampling) -> CachedChat:
        """The model, with its calls going through `engine`. No call is made yet."""


def place_of(connection: Connection, model: str | None) -> str | None:
    """The model's place, as the store keeps it. A local model has none: its weights identify it."""
    return None if is_local(model) else connection.place


@dataclass(frozen=True)
class Endpoint:
    """An OpenAI-compatible endpoint, as given: the URLs of its replicas, and its key.

    The environment fills in what is missing. A judge's endpoint falls back on that of the `models`.
    One that `stands_alone`, as each of a study's does, has no key but that in its `key_variable`.
    """

    base_urls: Sequence[str] = field(default=(), repr=False)
    api_key: Key = field(default=None, repr=False)
    models: "Endpoint | None" = None
    limits: Limits | None = None
    key_variable: str | None = None
    stands_alone: bool = False

    is_named = True

    @property
    def place(self) -> str:
        return str(self.address)

    @cached_property
    def address(self) -> Address:
        """A key goes only to the URL that it came with."""
        if self.key_variable or (self.stands_alone and self.base_urls):
            key = os.getenv(self.key_variable) if self.key_variable else None
            return Address.of(self.base_urls or Address.of_models((), None).urls, key)
        if not self.models:
            return Address.of_models(self.base_urls, self.api_key)
        shared = self.models.address
        if not self.base_urls:
            urls = [shared.url, *shared.more_urls]
            return Address.of(urls, self.api_key, ambient=True) if self.api_key else shared
        own = Address.of(self.base_urls, self.api_key)
        if not self.api_key:
            own = own.with_key_from([JUDGE_KEY_VARIABLE], "--judge-api-key")
        if own.key or own.key_provider or not set(own.urls) <= set(shared.urls):
            return own
        return replace(own, key=shared.key, key_provider=shared.key_provider, ambient=True)

    def connect(self, engine: Engine, model: str, sampling: Sampling) -> CachedChat:
        if is_local(model):
            return _connect_local(engine, model, sampling)
        if self.key_variable and not self.address.key:
            raise InputError(f"{self.key_variable} is not set. Put the key for {model} in it.")
        if self.models and self.address != self.models.address:
            self.address.require_key(f"Give --judge-api-key, or set {JUDGE_KEY_VARIABLE}.")
        else:
            self.address.require_key(
                "Set OPENAI_API_KEY, or give --api-key or --base-url. To try gistbench without a "
                "key, run `gistbench demo`."
            )
        return engine.connect(model, self.address, sampling, limits=self.limits)


def find_local(model: str) -> Checkpoint:
    """The checkpoint that `local:ID_OR_FOLDER` names."""
    require_extra(model)
    return Checkpoint.find(model.removeprefix(LOCAL_PREFIX))


def _connect_local(engine: Engine, model: str, sampling: Sampling) -> CachedChat:
    checkpoint = find_local(model)
    if not engine.settings.same_model:
        checkpoint.require_its_own_base()
    from gistbench.local.link import LocalLink

    # A folder may hold other weights tomorrow, and they must not get today's cached replies.
    sampling = sampling.drawn(checkpoint.identity)
    return engine.host(model, sampling, partial(LocalLink, checkpoint, sampling))


@dataclass(frozen=True)
class ClientConnection:
    """A Python caller's client. A plain `OpenAIClient` gets the engine's limits and retries."""

    client: LLMClient
    identity: str
    is_named: bool

    @property
    def place(self) -> str:
        return str(self.address or CLIENT_PREFIX + self.identity)

    @property
    def address(self) -> Address | None:
        return self._plain_client.address if self._plain_client else None

    def connect(self, engine: Engine, model: str, sampling: Sampling) -> CachedChat:
        if plain := self._plain_client:
            return engine.connect(plain.model, plain.address, sampling, alias=model)
        return engine.adopt(model, self.client, self.place, sampling, cached=self.is_named)

    @property
    def _plain_client(self) -> OpenAIClient | None:
        """None for a subclass or an instance with a `chat` of its own, which must be called."""
        client = self.client
        has_our_chat = getattr(client.chat, "__func__", None) is OpenAIClient.chat
        return client if has_our_chat and isinstance(client, OpenAIClient) else None
