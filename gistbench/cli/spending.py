"""Say what a command will cost before its first call, and ask before a large bill."""

import sys
from typing import TYPE_CHECKING

import click

from gistbench.cli.help import Decorator, option
from gistbench.cli.terminal import notice
from gistbench.errors import GistbenchError
from gistbench.records.usage import total

if TYPE_CHECKING:
    from gistbench.client.engine import EngineSettings
    from gistbench.run.jobs import Estimate

LARGE_BILL_DOLLARS = 10

yes_option: Decorator = option(
    "-y",
    "--yes",
    is_flag=True,
    help=f"Do not ask before a bill of over ${LARGE_BILL_DOLLARS}. Nor does --max-cost.",
)


def confirm_spending(estimate: "Estimate", engine: "EngineSettings", yes: bool) -> None:
    """Without a terminal there is nobody to ask, so a script goes on."""
    from gistbench.report.usage import estimate_sentence

    if not estimate.usage:
        return
    notice(estimate_sentence(estimate))
    is_settled = yes or engine.budget.max_dollars is not None
    is_large = total(estimate.usage.values()).dollars > LARGE_BILL_DOLLARS
    if is_large and _can_ask() and not is_settled and not click.confirm("Go ahead?", err=True):
        raise GistbenchError("Nothing was spent. -n takes fewer users, and --dry-run says more.")


def _can_ask() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()
