"""Calls, tokens and money, spent or estimated."""

from dataclasses import replace
from typing import TYPE_CHECKING

from gistbench.records.usage import Ledger, Usage, total
from gistbench.report.numbers import UNKNOWN
from gistbench.report.tables import Table
from gistbench.text import plural

if TYPE_CHECKING:
    from gistbench.client.prices import Price
    from gistbench.run.jobs import Estimate

_STAGE_ORDER = ("extract", "relevance", "categorize", "shortlist", "retrieve", "taste", "holdout")


def money(usage: Usage) -> str:
    amount = f"${usage.dollars:,.2f}" if usage.dollars >= 1 else f"${usage.dollars:.4f}"
    return _known(amount, usage.unpriced, usage.calls)


def tokens(count: int, usage: Usage) -> str:
    """One of the token counts of `usage`."""
    return _known(f"{count:,}", usage.unmetered, usage.calls)


def _known(amount: str, missing: int, calls: int) -> str:
    if not missing:
        return amount
    return "unknown" if missing == calls else f"at least {amount}"


def cost(usage: Usage | None) -> str:
    """None stands for calls that were made elsewhere."""
    if usage is None:
        return UNKNOWN
    return money(usage) if usage.calls else "no calls"


def all_tokens(usage: Usage | None) -> str:
    return tokens(usage.counted_tokens, usage) if usage else UNKNOWN


def usage_table(ledger: Ledger, title: str) -> Table:
    """A row for each stage and model, in the protocol's order, and then the total."""
    order = {stage: position for position, stage in enumerate(_STAGE_ORDER)}
    lines = sorted(ledger.items(), key=lambda line: (order.get(line[0][0], len(order)), line[0]))
    rows = []
    for (stage, model), usage in [*lines, (("total", ""), total(ledger.values()))]:
        counts = (usage.input_tokens, usage.cached_tokens, usage.output_tokens)
        rows.append(
            [stage, model, f"{usage.calls:,}", *(tokens(n, usage) for n in counts), money(usage)]
        )
    headings = ["Stage", "Model", "Calls", "Tokens in", "(cached)", "Tokens out", "Cost"]
    return Table(title, headings, rows, keys=2, text={0, 1})


def estimate_table(estimate: "Estimate") -> Table:
    """What every `--dry-run` prints."""
    title = f"Estimate for {estimate.subject}; nothing was called"
    if not estimate.usage:
        return Table(
            title, notes=["This takes no calls, and costs nothing.", *_cache_note(estimate)]
        )
    prices = [_price_note(model, estimate.prices[model]) for model in sorted(estimate.prices)]
    notes = [
        *_cache_note(estimate),
        *estimate.notes,
        *prices,
        f"Assumptions: {estimate.assumptions}",
    ]
    return replace(usage_table(estimate.usage, title), notes=notes)


def estimate_sentence(estimate: "Estimate") -> str:
    """What a command says before its first call."""
    whole = total(estimate.usage.values())
    amounts = f"{plural(whole.calls, 'call')} and {whole.counted_tokens:,} tokens"
    sentence = f"Estimate for {estimate.subject}: about {amounts}. Cost: {money(whole)}."
    return " ".join([sentence, *_cache_note(estimate)])


def _cache_note(estimate: "Estimate") -> list[str]:
    cached = plural(estimate.cached, "reply", "replies")
    return [f"The call cache spares about {cached}."] if estimate.cached else []


def _price_note(model: str, price: "Price | None") -> str:
    if price is None:
        return f"{model} has no listed price. Give one with --price {model}=INPUT,OUTPUT."
    rates = f"${price.input:g} in and ${price.output:g} out per million tokens"
    return f"{model}: {rates} ({price.source})."
