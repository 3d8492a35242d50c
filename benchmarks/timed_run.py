"""One run of the evidence test, timed from its first call to its last stored user."""

import asyncio
import contextlib
import io
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import gistbench.client.http  # noqa: F401  (so that no run is charged for importing the SDK)
from gistbench.client.meter import BudgetError
from gistbench.data import Dataset
from gistbench.options.runs import RunOptions
from gistbench.records.usage import Usage, total
from gistbench.run.prepare import prepare_run
from gistbench.run.runner import execute
from gistbench.run.settings import run_settings
from gistbench.store.database import Database
from gistbench.store.runs import board_spending


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    usage: Usage
    interests: int
    verified: int


def timed_run(
    dataset: Dataset,
    urls: Sequence[str],
    concurrency: int | None,
    max_calls: int | None = None,
    store: Path | None = None,
) -> Timing:
    options = {"base_url": urls, "concurrency": concurrency, "max_calls": max_calls}
    settings = run_settings(
        ["model"], RunOptions(judge="judge", price="1,1", only="evidence", **options)
    )
    run = prepare_run(settings, dataset, None)
    with tempfile.TemporaryDirectory() as folder:
        store = store or Path(folder) / "results.db"
        began, cpu = time.perf_counter(), time.process_time()
        with contextlib.redirect_stderr(io.StringIO()), contextlib.suppress(BudgetError):
            if reason := asyncio.run(execute(run, store)).why_incomplete:
                raise SystemExit(reason)
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
        with Database(store) as db:
            [counts] = db.rows("SELECT COUNT(*), TOTAL(verified) FROM interests")
            return Timing(seconds, cpu, total(board_spending(db, 1).values()), *map(int, counts))
