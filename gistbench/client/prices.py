"""What a model's tokens cost."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gistbench.errors import InputError

BATCH_SHARE = 0.5
"""What a call through the Batch API costs, as a share of the price."""

_MILLION = 1_000_000


@dataclass(frozen=True)
class Price:
    """US dollars per million tokens. `source` says whose figures these are."""

    input: float
    output: float
    cached: float
    source: str = "--price"

    def of(self, input_tokens: float, output_tokens: float, cached_tokens: float = 0) -> float:
        cached_tokens = min(cached_tokens, input_tokens)
        fresh = (input_tokens - cached_tokens) * self.input
        return (fresh + cached_tokens * self.cached + output_tokens * self.output) / _MILLION


def parse_price(text: str) -> tuple[str, Price]:
    """Read `[MODEL=]INPUT,OUTPUT[,CACHED]`. The model is empty for a price that applies to all."""
    model, _, figures = text.rpartition("=")
    with suppress(ValueError):
        rates = [float(figure) for figure in figures.split(",")]
        if len(rates) in (2, 3) and all(math.isfinite(rate) and rate >= 0 for rate in rates):
            return model, Price(rates[0], rates[1], rates[2] if len(rates) == 3 else rates[0])
    raise InputError(
        f"Cannot read the price {text!r}. Give dollars per million tokens as "
        "[MODEL=]INPUT,OUTPUT[,CACHED], such as gpt-4o-mini=0.15,0.60."
    )


def list_price(model: str, url: str) -> Price | None:
    """The price that genai-prices lists at this URL, else at the model's maker, else None."""
    from genai_prices import Usage, calc_price

    def quote(provider: dict[str, Any], **tokens: Any) -> Any:
        return calc_price(Usage(**tokens), model, **provider)

    # A thousand tokens stay below every long-context tier, as our prompts do.
    for provider in ({"provider_api_url": url}, {}):
        with suppress(LookupError):
            quotes = (
                quote(provider, input_tokens=1000),
                quote(provider, output_tokens=1000),
                quote(provider, input_tokens=1000, cache_read_tokens=1000),
            )
            fresh, output, cached = (float(found.total_price * 1000) for found in quotes)
            return Price(fresh, output, cached, f"{quotes[0].provider.name}'s list price")
    return None
