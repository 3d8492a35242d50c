"""Progress on stderr: a live bar on a terminal, and plain periodic lines elsewhere."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar

from gistbench.cli.terminal import console, notice
from gistbench.client.meter import Meter
from gistbench.records.usage import total
from gistbench.report.usage import all_tokens, money, usage_table
from gistbench.run.jobs import Progress
from gistbench.text import plural

LIVE_SECONDS = 0.25
PLAIN_SECONDS = 10.0


def status_line(progress: Progress, meter: Meter, seconds: float) -> str:
    parts = [f"{progress.done:,}/{plural(progress.total, progress.noun)}"]
    if (spent := total(meter.spent.values())).calls:
        parts += [
            f"{spent.calls / seconds:,.1f} calls/s",
            f"tokens {all_tokens(spent)}",
            f"cost {money(spent)}",
            plural(meter.retries, "retry", "retries"),
        ]
    if progress.earlier < progress.done < progress.total:
        left = seconds / (progress.done - progress.earlier) * (progress.total - progress.done)
        parts.append(f"{timedelta(seconds=round(left))} left")
    return ", ".join(parts)


@asynccontextmanager
async def showing_progress(progress: Progress, meter: Meter) -> AsyncIterator[None]:
    """Show progress while the block runs, and what was spent once it ends, however it ends."""
    began = time.monotonic()

    async def tick(show: Callable[[str], None], period: float) -> None:
        shown = None
        while True:
            await asyncio.sleep(period)
            now = progress.overall()
            counts = (now.done, now.total, total(meter.spent.values()).calls, meter.retries)
            if counts != shown or sys.stderr.isatty():  # a rate or a time left alone is no news
                show(status_line(now, meter, time.monotonic() - began))
            shown = counts

    try:
        with _display(progress) as (show, period):
            ticker = asyncio.create_task(tick(show, period))
            try:
                yield
            finally:
                ticker.cancel()
    finally:
        if meter.spent:
            console(stderr=True).print(usage_table(meter.spent, "Paid for in this run"))
        if meter.reused or meter.retries:
            reused = plural(meter.reused, "reply", "replies")
            notice(
                f"{reused} reused from the call cache; {plural(meter.retries, 'retry', 'retries')}."
            )


@contextmanager
def _display(progress: Progress) -> Iterator[tuple[Callable[[str], None], float]]:
    if not sys.stderr.isatty():
        yield notice, PLAIN_SECONDS
        return
    terminal = console(stderr=True)
    with Live(console=terminal, transient=True, auto_refresh=False, redirect_stdout=False) as live:

        def show(line: str) -> None:
            now = progress.overall()
            live.update(Group(line, ProgressBar(now.total, now.done, 60)), refresh=True)

        yield show, LIVE_SECONDS
