"""The public API's synchronous client for an OpenAI-compatible endpoint."""

from collections.abc import Callable

from gistbench.client.address import Address
from gistbench.client.calls import Messages, Reply, Request
from gistbench.records.board import Sampling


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
