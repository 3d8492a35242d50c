"""What goes into the engine and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

from gistbench.errors import GistbenchError

Messages = list[dict[str, str]]
Body = dict[str, Any]

CHARACTERS_PER_TOKEN = 4

LOCAL_PREFIX = "local:"
"""Starts the name of a model that runs in this process."""


def is_local(model: str | None) -> bool:
    return model is not None and model.startswith(LOCAL_PREFIX)


@dataclass(frozen=True)
class Request:
    """One question. `schema` is a JSON schema for the reply, used where the server takes one.

    A question that no other waits for can let `yields_to` later jobs go first. It then fills the
    slots that those jobs leave idle between their stages. Where the reply need not be JSON, prose
    that was cut off is kept as the answer, though a long stretch of it still raises the cap.
    Other calls open with the same system message, and the last message's `shared_characters`.
    """

    stage: str
    messages: Messages
    schema: dict[str, Any] | None = None
    default_max_tokens: int = 4096
    yields_to: int = 0
    expects_json: bool = True
    shared_characters: int = 0

    @property
    def estimated_tokens(self) -> int:
        return sum(len(message["content"]) for message in self.messages) // CHARACTERS_PER_TOKEN


@dataclass(frozen=True)
class Reply:
    """A final answer, without the reasoning that came first if the model `thought`.

    It is `truncated` if it was cut off at the highest cap that it may have. The text is then the
    start of the answer, or empty, and never a draft. It is `refused` by the model or by a content
    filter. Token counts are None where the server gave none. Where nothing of a cut reply is an
    answer, `discarded` has its start, for people to inspect. The call cache stores these names.
    """

    text: str
    truncated: bool = False
    refused: bool = False
    input_tokens: int | None = None
    cached_tokens: int = 0
    output_tokens: int | None = None
    dollars: float | None = None
    served_model: str = ""
    batched: bool = False
    thought: bool = False
    cache_write_tokens: int = 0
    service_tier: str = ""
    discarded: str = ""

    @property
    def is_empty(self) -> bool:
        """Whether it ended by itself, with no word."""
        return not (self.text.strip() or self.refused or self.truncated)


class Fault(Enum):
    """The kinds of failed attempt, by what to do next."""

    REROUTED = auto()  # try again at once: the next attempt goes another way
    TRANSIENT = auto()  # try again
    UNREACHABLE = auto()  # try again, but briefly if the endpoint has never answered
    OVERLOADED = auto()  # try again, with fewer calls in flight
    RATE_LIMITED = auto()  # likewise, for as long as it takes
    OUT_OF_QUOTA = auto()  # a rate limit if the endpoint has just answered, else fatal
    OVERSIZED = auto()  # the response was too large to read, and would be again
    REJECTED = auto()  # try again only with another request
    OVERFLOW = auto()  # the prompt is too long
    FILTERED = auto()  # this prompt will never be answered
    FATAL = auto()  # no prompt will
    UNSOUND = auto()  # the server answers, but not with the model's reply to the whole prompt


@dataclass(frozen=True)
class Failure:
    """A failed attempt, in the server's own words. `billed` is its usage, if it may have any."""

    fault: Fault
    message: str
    parameter: str = ""
    retry_after_seconds: float | None = None
    status: int = 0
    billed: Reply | None = None


class CallFailedError(GistbenchError):
    """A call got no reply, after its retries. Other calls may still succeed."""


class ContextOverflowError(GistbenchError):
    """A prompt does not fit the model's context."""


class Link(Protocol):
    """Makes one attempt at a call."""

    async def post(self, request: Request, body: Body) -> Reply | Failure: ...

    async def close(self) -> None: ...


class Chat(Protocol):
    """A model, as profilers and judges see it."""

    @property
    def name(self) -> str: ...

    async def ask(self, request: Request) -> Reply:
        """Raises `CallFailedError`, `ContextOverflowError`, or whatever has stopped the run."""

    async def forget(self, requests: Sequence[Request]) -> None:
        """Drop these requests' replies from the call cache, so that a later run asks afresh."""
