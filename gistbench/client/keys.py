"""API keys: fetching those that expire, and keeping all of them out of files and messages."""

import asyncio
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gistbench.errors import InputError

HIDDEN = "[key]"

_COMMAND_SECONDS = 120
_SECRET_FIELD = re.compile(
    r"((?<!cache.)key|secret|password|authorization|credentials?"
    r"|(^|access|auth|api|bearer|session|ad|hf)[_-]?token)$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"Bearer \S|sk-\S{8}")
_FROM_OPENAI = re.compile(r"sk-(proj-|svcacct-|admin-|.*T3BlbkFJ)")  # the last is in older keys
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]*@")  # a proxy's, which no address knows of


def checked_key(key: str) -> str:
    if not (key.isascii() and key.isprintable()):
        raise InputError("The API key holds a character that no key has. Copy it again.")
    return key


def is_from_openai(key: str) -> bool:
    return bool(_FROM_OPENAI.match(key))


class KeyProvider:
    """A key that expires, such as an Entra token. `fetch` is called again when it is rejected."""

    def __init__(self, fetch: Callable[[], str]) -> None:
        self.issued: list[str] = []
        self._fetch = fetch
        self._fetching: asyncio.Future[None] | None = None

    async def key(self, *, rejected: str | None = None) -> str:
        """The newest key. Calls that were rejected together share one fetch."""
        if not self.issued or self.issued[-1] == rejected:
            if not self._fetching or self._fetching.done():
                self._fetching = asyncio.ensure_future(asyncio.to_thread(self._renew))
            await asyncio.shield(self._fetching)
        return self.issued[-1]

    def _renew(self) -> None:
        self.issued.append(checked_key(self._fetch().strip()))


def key_from_command(command: str) -> str:
    """What a shell command prints. Neither is shown in an error, since both may be secret."""
    try:
        done = subprocess.run(
            command, shell=True, stdout=subprocess.PIPE, timeout=_COMMAND_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"The key's command did not end within {_COMMAND_SECONDS} s.") from None
    if done.returncode or not done.stdout.strip():
        raise InputError(
            f"The key's command gave no key (exit code {done.returncode}). Try it in a shell."
        )
    return done.stdout.decode(errors="replace")


class Secret(str):
    """A key inside an extra body. It reads as `[key]` wherever it is stored, hashed or shown."""

    value: str

    def __new__(cls, value: str) -> "Secret":
        secret = super().__new__(cls, HIDDEN)
        secret.value = value
        return secret

    def __deepcopy__(self, memo: object) -> "Secret":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (HIDDEN,)  # a worker process makes no calls, and gets no key


def hide_secrets(value: Any, name: str = "") -> Any:
    """JSON in which each string that is a key, by its field's name or its look, is a `Secret`."""
    if isinstance(value, dict):
        return {field: hide_secrets(member, field) for field, member in value.items()}
    if isinstance(value, list):
        return [hide_secrets(member, name) for member in value]
    if type(value) is str and value != HIDDEN:
        return Secret(value) if _SECRET_FIELD.search(name) or _SECRET_VALUE.match(value) else value
    return value


def reveal_secrets(value: Any) -> Any:
    """JSON as it is sent."""
    if isinstance(value, dict):
        return {field: reveal_secrets(member) for field, member in value.items()}
    if isinstance(value, list):
        return [reveal_secrets(member) for member in value]
    if type(value) is str and value == HIDDEN:
        raise InputError(
            "The extra body held a key, which is never stored. Give --extra-body, or "
            "--judge-extra-body, again."
        )
    return value.value if isinstance(value, Secret) else value


def secrets_in(value: Any) -> Iterator[str]:
    if isinstance(value, Secret):
        yield value.value.rpartition(" ")[2]
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from secrets_in(member)


def redact(text: str, secrets: Iterable[str]) -> str:
    """Blank each secret in a server's words, whether plain or escaped for a URL, JSON or HTML."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) > 3:  # a shorter one is a placeholder, and a part of words
            text = re.sub("".join(map(_spellings, secret)), HIDDEN, text, flags=re.IGNORECASE)
    return _USER_IN_URL.sub("", text)


def _spellings(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    if character in " +":  # a query string reads one as the other
        return r"(?:[ +]|%(?:25)*2[0b]|\\+u002b|&#?\w+;)"
    in_url = "".join(f"%(?:25)*{byte:02x}" for byte in character.encode(errors="replace"))
    return rf"(?:{in_url}|&#?\w+;|\\+u{ord(character):04x}|\\{{0,3}}{re.escape(character)})"
