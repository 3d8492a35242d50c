"""The synchronous clients of the public API, and the link that lets the engine call any of them."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol, runtime_checkable

from gistbench.client.address import Address
from gistbench.client.calls import Body, Failure, Fault, Messages, Reply, Request
from gistbench.client.reasoning import final_answer
from gistbench.records.board import Sampling
from gistbench.text import encodable


@runtime_checkable
class LLMClient(Protocol):
    """Anything that answers chat messages with text."""

    def chat(self, messages: Messages, temperature: float = 0.0, max_tokens: int = 4096) -> str: ...


class OpenAIClient:
    """A model behind an OpenAI-compatible endpoint.

    The key and URL default to `OPENAI_API_KEY` and `OPENAI_BASE_URL`. With a URL, no key is needed.
    `api_key` may be a function that returns one. It is called again when its key has expired.
    """

    def __init__(
        self,
        model: str,
        api_key: str | Callable[[], str] | None = None,
        base_url: str | None = None,
    ) -> None:
        self.model = model
        self.address = Address.of_models([base_url] if base_url else [], api_key)
        self.address.require_key("Pass api_key or base_url, or set OPENAI_API_KEY.")

    def chat(self, messages: Messages, temperature: float = 0.0, max_tokens: int = 4096) -> str:
        """The final answer, after any retries. It is not cached."""
        from gistbench.client.engine import Engine, EngineSettings
        from gistbench.client.tasks import run_sync

        async def ask() -> Reply:
            async with Engine(EngineSettings()) as engine:
                chat = engine.connect(self.model, self.address, Sampling(temperature, max_tokens))
                return await chat.ask(Request("chat", messages, expects_json=False))

        return run_sync(ask()).text


class ClientLink:
    """Calls an `LLMClient` on worker threads, so that it may block."""

    def __init__(self, client: LLMClient, threads: int) -> None:
        self._client = client
        self._threads = ThreadPoolExecutor(threads)

    async def post(self, request: Request, body: Body) -> Reply | Failure:
        sampling = {name: body[name] for name in ("temperature", "max_tokens") if name in body}
        call = partial(self._client.chat, body["messages"], **sampling)
        try:
            text = await asyncio.get_running_loop().run_in_executor(self._threads, call)
        except Exception as error:  # any error of a caller's own client counts as transient
            return Failure(Fault.TRANSIENT, f"{type(error).__name__}: {error}")
        return Reply(encodable(final_answer(text)) if isinstance(text, str) else "")

    async def close(self) -> None:
        self._threads.shutdown(wait=False)
