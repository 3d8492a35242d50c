"""Where an endpoint is, and the key that was given for it."""

import base64
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from gistbench.errors import InputError

OPENAI_URL = "https://api.openai.com/v1"
_DEPLOYMENTS = "/openai/deployments/"
_ENTRA_TOKEN = "eyJ"


def ambient_headers() -> dict[str, str]:
    """The headers that OpenAI's own clients take from the environment."""
    custom = (line.partition(":") for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").splitlines())
    headers = {
        "OpenAI-Organization": os.getenv("OPENAI_ORG_ID", ""),
        "OpenAI-Project": os.getenv("OPENAI_PROJECT_ID", ""),
        **{name.strip(): value.strip() for name, _, value in custom},
    }
    return {name: value for name, value in headers.items() if value}


@dataclass(frozen=True)
class Address:
    """A base URL, any further replicas' URLs, and their key.

    `ambient` lets the `OPENAI_*` header variables go there too.
    """

    url: str = field(repr=False)
    key: str | None = field(default=None, repr=False)
    ambient: bool = False
    more_urls: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        try:
            usable = self._parts.scheme in ("http", "https") and self.host and self._parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise InputError(
                "A base URL must look like http://localhost:8000/v1 or https://host/v1."
            )
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise InputError("The API key holds a character that no key has. Copy it again.")
        if self.names_deployment and "api-version" not in self.query:
            raise InputError(f"Azure needs a version: add ?api-version=2024-10-21 to {self}.")
        if self.more_urls and len({str(one) for one in self.replicas}) <= len(self.more_urls):
            raise InputError(f"A replica is given twice in {self}. Give each URL once.")

    @classmethod
    def of(cls, urls: Sequence[str], key: str | None, *, ambient: bool = False) -> "Address":
        first, *more = (url.strip() for url in urls)
        return cls(first, (key or "").strip() or None, ambient, tuple(more))

    @classmethod
    def of_models(cls, urls: Sequence[str], key: str | None) -> "Address":
        """The models' endpoint, with the environment filling in for what was not given."""
        urls = urls or [os.environ.get("OPENAI_BASE_URL") or OPENAI_URL]
        if not key and cls.of(urls, None).is_azure:
            key = os.environ.get("AZURE_OPENAI_AD_TOKEN") or os.environ.get("AZURE_OPENAI_API_KEY")
        return cls.of(urls, key or os.environ.get("OPENAI_API_KEY"), ambient=True)

    def __str__(self) -> str:
        """The URLs without anything secret, fit to be stored, compared and shown."""
        if self.more_urls:
            return " ".join(sorted(map(str, self.replicas)))
        version = self.query.get("api-version")
        return self._origin + self._path + (f"?api-version={version}" if version else "")

    @property
    def replicas(self) -> list["Address"]:
        return [Address(url, self.key, self.ambient) for url in (self.url, *self.more_urls)]

    @cached_property
    def _parts(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def _origin(self) -> str:
        return f"{self._parts.scheme}://{self._parts.netloc.rpartition('@')[2].lower()}"

    @property
    def _path(self) -> str:
        return self._parts.path.rstrip("/").removesuffix("/chat/completions")

    @property
    def host(self) -> str:
        return self._parts.hostname or ""

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self._parts.query))

    @property
    def headers(self) -> dict[str, str]:
        """What identifies the caller: the key, or a login written in the URL."""
        headers = ambient_headers() if self.ambient else {}
        if (user := self._parts.username) is not None:
            login = unquote(f"{user}:{self._parts.password or ''}")
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        elif self.key and self.is_dated_azure and not self.key.startswith(_ENTRA_TOKEN):
            headers["api-key"] = self.key
        elif self.key:
            headers["Authorization"] = f"Bearer {self.key}"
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
        if not self.key and self.url == OPENAI_URL:
            raise InputError(f"There is no API key for {self}. {remedy}")

    def base_for(self, model: str) -> str:
        """The URL that `/chat/completions` is added to."""
        root = self._origin + self._path.removesuffix("/openai")
        if self.is_dated_azure and not self.names_deployment:
            return root + _DEPLOYMENTS + quote(model, safe="")
        if self.is_azure and self._path in ("", "/openai"):
            return f"{root}/openai/v1"
        return self._origin + self._path

    def redact(self, text: str) -> str:
        """Remove this address's secrets from words that a server sent back."""
        in_query = [value for name, value in self.query.items() if name != "api-version"]
        in_headers = [value.rpartition(" ")[2] for value in self.headers.values()]
        for secret in (*in_headers, unquote(self._parts.password or ""), *in_query):
            if len(secret) > 3:  # a shorter one is a placeholder, and a part of words
                text = text.replace(secret, "[key]")
        return text
