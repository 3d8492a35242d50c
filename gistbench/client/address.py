"""Where an endpoint is, and the key that was given for it."""

import base64
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from gistbench.client.keys import KeyProvider, checked_key, is_from_openai
from gistbench.errors import InputError

OPENAI_URL = "https://api.openai.com/v1"
_DEPLOYMENTS = "/openai/deployments/"
_ENTRA_TOKEN = "eyJ"
_AZURE_KEYS = ("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY")

Key = str | KeyProvider | Callable[[], str] | None


def ambient_headers() -> dict[str, str]:
    """The headers that OpenAI's own clients take from the environment."""
    custom = (line.partition(":") for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").splitlines())
    headers = {
        "OpenAI-Organization": os.getenv("OPENAI_ORG_ID", ""),
        "OpenAI-Project": os.getenv("OPENAI_PROJECT_ID", ""),
        **{name.strip(): value.strip() for name, _, value in custom},
    }
    return {name: value for name, value in headers.items() if value}


def _server(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.rpartition("@")[2].lower()


@dataclass(frozen=True)
class Address:
    """A base URL, any further replicas' URLs, and their key or its provider.

    `ambient` lets the `OPENAI_*` header variables go there too. `withheld` says why it lacks a key
    that the environment has.
    """

    url: str = field(repr=False)
    key: str | None = field(default=None, repr=False)
    ambient: bool = False
    more_urls: tuple[str, ...] = field(default=(), repr=False)
    key_provider: KeyProvider | None = field(default=None, repr=False)
    withheld: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        try:
            usable = self._parts.scheme in ("http", "https") and self.host and self._parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise InputError(
                "A base URL must look like http://localhost:8000/v1 or https://host/v1."
            )
        checked_key(self.key or "")
        if self.names_deployment and "api-version" not in self.query:
            raise InputError(f"Azure needs a version: add ?api-version=2024-10-21 to {self}.")
        if self.more_urls and len(set(self.urls)) <= len(self.more_urls):
            raise InputError(f"A replica is given twice in {self}. Give each URL once.")

    @classmethod
    def of(cls, urls: Sequence[str], key: Key, *, ambient: bool = False) -> "Address":
        first, *more = (url.strip() for url in urls)
        if callable(key):
            key = KeyProvider(key)
        if isinstance(key, KeyProvider):
            return cls(first, None, ambient, tuple(more), key)
        return cls(first, (key or "").strip() or None, ambient, tuple(more))

    @classmethod
    def of_models(cls, urls: Sequence[str], key: Key) -> "Address":
        """The models' endpoint, with the environment filling in for what was not given."""
        urls = urls or [os.environ.get("OPENAI_BASE_URL") or OPENAI_URL]
        address = cls.of(urls, key, ambient=True)
        if key:
            return address
        variables = [*(_AZURE_KEYS if address.is_azure else ()), "OPENAI_API_KEY"]
        return address.with_key_from(variables, "--api-key")

    def with_key_from(self, variables: Sequence[str], flag: str) -> "Address":
        """With the first key that is set, unless OpenAI issued it and this is somebody else."""
        for variable in variables:
            if key := os.getenv(variable, "").strip():
                if is_from_openai(key) and not all(one._stands_for_openai for one in self.replicas):
                    why = f"{variable} holds a key of OpenAI's, which goes elsewhere only by {flag}"
                    return replace(self, withheld=why)
                return replace(self, key=key)
        return self

    @property
    def _stands_for_openai(self) -> bool:
        if self._parts.scheme == "https" and f".{self.host}".endswith(".api.openai.com"):
            return True
        homes = (OPENAI_URL, os.getenv("OPENAI_BASE_URL", "").strip())
        return _server(self.url) in map(_server, homes)

    def __str__(self) -> str:
        """The URLs without anything secret, fit to be stored, compared and shown."""
        if self.more_urls:
            return " ".join(sorted(self.urls))
        version = self.query.get("api-version")
        return self._origin + self._path + (f"?api-version={version}" if version else "")

    @property
    def replicas(self) -> list["Address"]:
        return [replace(self, url=url, more_urls=()) for url in (self.url, *self.more_urls)]

    @property
    def urls(self) -> list[str]:
        """Each replica's URL, without anything secret."""
        return [str(replica) for replica in self.replicas]

    @cached_property
    def _parts(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def _origin(self) -> str:
        return "://".join(_server(self.url))

    @property
    def _path(self) -> str:
        return self._parts.path.rstrip("/").removesuffix("/chat/completions")

    @property
    def host(self) -> str:
        return self._parts.hostname or ""

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self._parts.query))

    def headers(self, key: str | None) -> dict[str, str]:
        """What identifies the caller: the key, or a login written in the URL."""
        headers = ambient_headers() if self.ambient else {}
        if (user := self._parts.username) is not None:
            login = unquote(f"{user}:{self._parts.password or ''}")
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        elif key and self.is_dated_azure and not key.startswith(_ENTRA_TOKEN):
            headers["api-key"] = key
        elif key:
            headers["Authorization"] = f"Bearer {key}"
        return headers

    @property
    def is_azure(self) -> bool:
        return self.host.endswith(".azure.com") or "api-version" in self.query

    @property
    def is_dated_azure(self) -> bool:
        return "api-version" in self.query and not self._path.endswith("/v1")

    @property
    def names_deployment(self) -> bool:
        """Whether the URL itself picks the model, whatever name a request carries."""
        return _DEPLOYMENTS in self._path

    def require_key(self, remedy: str) -> None:
        if not self.key and not self.key_provider and self.url == OPENAI_URL:
            raise InputError(f"There is no API key for {self}. {remedy}")

    def base_for(self, model: str) -> str:
        """The URL that `/chat/completions` is added to."""
        root = self._origin + self._path.removesuffix("/openai")
        if self.is_dated_azure and not self.names_deployment:
            return root + _DEPLOYMENTS + quote(model, safe="")
        if self.is_azure and self._path in ("", "/openai"):
            return f"{root}/openai/v1"
        return self._origin + self._path

    @property
    def batch_base(self) -> str:
        """The URL that `/files` and `/batches` are added to. At Azure they are in no deployment."""
        if not self.is_dated_azure:
            return self.base_for("")
        return (
            f"{self._origin}{self._path.partition(_DEPLOYMENTS)[0].removesuffix('/openai')}/openai"
        )

    @property
    def deployment(self) -> str:
        """The deployment that the URL names, if it does."""
        return unquote(self._path.partition(_DEPLOYMENTS)[2])

    @property
    def secrets(self) -> list[str]:
        """Everything in this address that no message may show."""
        in_query = [value for name, value in self.query.items() if name != "api-version"]
        in_headers = [value.rpartition(" ")[2] for value in self.headers(self.key).values()]
        issued = self.key_provider.issued if self.key_provider else []
        return [*in_headers, unquote(self._parts.password or ""), *in_query, *issued]
