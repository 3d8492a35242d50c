"""Calls, tokens and money as a table."""

from rich.table import Table

from gistbench.records.usage import Ledger, Usage, total
from gistbench.report.tables import terminal_table

_STAGE_ORDER = ("extract", "relevance", "categorize", "shortlist", "retrieve")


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


def usage_table(ledger: Ledger, title: str) -> Table:
    order = {stage: position for position, stage in enumerate(_STAGE_ORDER)}
    lines = sorted(ledger.items(), key=lambda line: (order.get(line[0][0], len(order)), line[0]))
    rows = []
    for (stage, model), usage in [*lines, (("total", ""), total(ledger.values()))]:
        counts = (usage.input_tokens, usage.cached_tokens, usage.output_tokens)
        rows.append(
            [stage, model, f"{usage.calls:,}", *(tokens(n, usage) for n in counts), money(usage)]
        )
    headings = ("Stage", "Model", "Calls", "Tokens in", "(cached)", "Tokens out", "Cost")
    return terminal_table(headings, rows, right=range(2, 7), title=title)
