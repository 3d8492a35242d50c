"""What a Python caller's own client must be, and the link that lets the engine call it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol, runtime_checkable

from gistbench.client.calls import Body, Failure, Fault, Messages, Reply, Request
from gistbench.client.reasoning import final_answer
from gistbench.text import encodable


@runtime_checkable
class LLMClient(Protocol):
    """Anything that answers chat messages with text."""

    def chat(self, messages: Messages, temperature: float = 0.0, max_tokens: int = 4096) -> str: ...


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
