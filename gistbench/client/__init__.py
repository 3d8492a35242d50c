"""Chat clients, and the request engine behind them, which knows nothing about interests."""

from gistbench.client.clients import LLMClient
from gistbench.client.openai_client import OpenAIClient

__all__ = ["LLMClient", "OpenAIClient"]
