"""What a model's tokens cost."""

import sys
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gistbench.errors import InputError

BATCH = "batch"
"""The tier of a call through the Batch API."""

_MILLION = 1_000_000
_CACHE_WRITE_SHARE = 1.25  # of the input price, at Anthropic and at OpenAI
_TIER_SHARES = {BATCH: 0.5, "flex": 0.5, "priority": 2.0, "fast": 2.0, "ultrafast": 3.0}
_LISTS_TIERS = sys.version_info >= (3, 11)  # the last genai-prices for Python 3.10 has none


class Call(NamedTuple):
    """One call's tokens. Those read from the server's cache, or written to it, are input too."""

    input_tokens: float
    output_tokens: float
    cached_tokens: float = 0
    cache_write_tokens: float = 0
    tier: str = ""


@dataclass(frozen=True)
class Price:
    """US dollars per million tokens. `source` says whose figures these are.

    A price with a `listing` is looked up again for each call, since it may depend on the hour, the
    tier and the prompt's length.
    """

    input: float
    output: float
    cached: float
    source: str = "--price"
    listing: dict[str, str] = field(default_factory=dict, hash=False)

    def of(self, call: Call) -> float:
        """Dollars."""
        read = min(call.cached_tokens, call.input_tokens)
        written = min(call.cache_write_tokens, call.input_tokens - read)
        share = _TIER_SHARES.get(call.tier, 1.0)
        if self.listing:
            call = call._replace(cached_tokens=read, cache_write_tokens=written)
            return float(_quote(call, **self.listing).total_price) * (1 if _LISTS_TIERS else share)
        fresh = call.input_tokens - read + written * (_CACHE_WRITE_SHARE - 1)
        whole = fresh * self.input + read * self.cached + call.output_tokens * self.output
        return whole * share / _MILLION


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
    for listing in ({"model": model, "provider_api_url": url}, {"model": model}):
        with suppress(LookupError):
            # A thousand tokens stay below every long-context tier.
            calls = (Call(1000, 0), Call(0, 1000), Call(1000, 0, cached_tokens=1000))
            quotes = [_quote(call, **listing) for call in calls]
            given, written, cached = (float(quote.total_price * 1000) for quote in quotes)
            return Price(given, written, cached, f"{quotes[0].provider.name}'s list price", listing)
    return None


def _quote(call: Call, model: str, **provider: Any) -> Any:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=round(call.input_tokens),
        output_tokens=round(call.output_tokens),
        cache_read_tokens=round(call.cached_tokens),
        cache_write_tokens=round(call.cache_write_tokens),
    )
    if not _LISTS_TIERS:
        return calc_price(usage, model, **provider)
    context = (
        {"processing": BATCH} if call.tier == BATCH else {"service_tier": call.tier or "default"}
    )
    return calc_price(usage, model, price_context=context, **provider)
