"""Chat clients, and the request engine behind them, which knows nothing about interests."""

from gistbench.client.clients import LLMClient, OpenAIClient

__all__ = ["LLMClient", "OpenAIClient"]
