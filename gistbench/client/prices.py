"""What a model's tokens cost."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gistbench.errors import InputError

BATCH_SHARE = 0.5
"""What a call through the Batch API costs, as a share of the price."""

_MILLION = 1_000_000
_CACHE_WRITE_SHARE = 1.25  # of the input price, at Anthropic and at OpenAI


@dataclass(frozen=True)
class Price:
    """US dollars per million tokens. `source` says whose figures these are.

    `flex` and `priority` are what a call in that service tier costs, as a share of the price.
    """

    input: float
    output: float
    cached: float
    source: str = "--price"
    cache_write: float | None = None
    flex: float = 0.5
    priority: float = 2.0

    def of(
        self,
        input_tokens: float,
        output_tokens: float,
        cached_tokens: float = 0,
        cache_write_tokens: float = 0,
    ) -> float:
        """Dollars. Tokens read from the server's cache, or written to it, are part of the input."""
        read = min(cached_tokens, input_tokens)
        written = min(cache_write_tokens, input_tokens - read)
        write_rate = (
            self.input * _CACHE_WRITE_SHARE if self.cache_write is None else self.cache_write
        )
        given = (input_tokens - read - written) * self.input + read * self.cached
        return (given + written * write_rate + output_tokens * self.output) / _MILLION

    def share_in(self, service_tier: str) -> float:
        return {"flex": self.flex, "priority": self.priority}.get(service_tier, 1.0)


def parse_price(text: str) -> tuple[str, Price]:
    """Read `[MODEL=]INPUT,OUTPUT[,CACHED]`. The model is empty for a bare price."""
    model, _, figures = text.rpartition("=")
    with suppress(ValueError):
        rates = [float(figure) for figure in figures.split(",")]
        if len(rates) in (2, 3) and all(0 <= rate <= _MILLION for rate in rates):
            return model, Price(rates[0], rates[1], rates[2] if len(rates) == 3 else rates[0])
    raise InputError(
        f"Cannot read the price {text!r}. Give dollars per million tokens as "
        "[MODEL=]INPUT,OUTPUT[,CACHED], such as gpt-4o-mini=0.15,0.60."
    )


def list_price(model: str, url: str) -> Price | None:
    """The price that genai-prices lists at this URL, else at the model's maker, else None."""
    from genai_prices import Usage, calc_price

    def quote(provider: dict[str, Any], tier: str = "default", **tokens: Any) -> Any:
        return calc_price(Usage(**tokens), model, price_context={"service_tier": tier}, **provider)

    def rate(provider: dict[str, Any], tier: str = "default", **tokens: int) -> float:
        return float(quote(provider, tier, **tokens).total_price * 1000)

    # A thousand tokens stay below every long-context tier, as our prompts do.
    for provider in ({"provider_api_url": url}, {}):
        with suppress(LookupError):
            fresh = rate(provider, input_tokens=1000)
            flex, priority = (
                rate(provider, tier, input_tokens=1000) / fresh if fresh else 1.0
                for tier in ("flex", "priority")
            )
            return Price(
                input=fresh,
                output=rate(provider, output_tokens=1000),
                cached=rate(provider, input_tokens=1000, cache_read_tokens=1000),
                source=f"{quote(provider, input_tokens=1000).provider.name}'s list price",
                cache_write=rate(provider, input_tokens=1000, cache_write_tokens=1000),
                flex=flex,
                priority=priority,
            )
    return None
