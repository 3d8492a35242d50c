"""The calls and tokens that a user costs in each test, and what is asked again when a log grows.

python -m benchmarks.spending [USERS]
"""

import asyncio
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.endpoint import simulated_endpoint
from benchmarks.official_shape import generate
from gistbench.data import Dataset
from gistbench.options.runs import RunOptions
from gistbench.records.usage import Ledger, Usage, total
from gistbench.run.prepare import prepare_run
from gistbench.run.runner import execute
from gistbench.run.settings import run_settings
from gistbench.store.database import Database
from gistbench.store.runs import board_spending

ROWS, ADDED_ROWS = 4200, 10
REFERENCE_CALLS, REFERENCE_TOKENS = 565, 800_000
OPTIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "--only evidence": {"only": "evidence"},
    "--only evidence --is-sample 10": {"only": "evidence", "is_sample": 10},
    "--only taste": {"only": "taste"},
}


def spending(dataset: Dataset, url: str, store: Path, options: dict[str, Any]) -> Ledger:
    """What a run of one model pays for, on a new board of this store."""
    settings = run_settings(
        ["model"], RunOptions(judge="judge", base_url=url, concurrency=64, **options)
    )
    outcome = asyncio.run(execute(prepare_run(settings, dataset, None), store))
    if outcome.why_incomplete:
        raise SystemExit(outcome.why_incomplete)
    with Database(store) as db:
        return board_spending(db, outcome.board_id)


def show(name: str, spent: Ledger, users: int) -> None:
    usage = total(spent.values())
    calls, tokens = usage.calls / users, (usage.input_tokens + usage.output_tokens) / users
    extractions = spent.get(("extract", "model"), Usage()).calls / users
    print(
        f"{name:32}{calls:5.0f} calls ({calls / REFERENCE_CALLS:3.0%})"
        f"{tokens / 1e6:8.3f}M tokens ({tokens / REFERENCE_TOKENS:5.1%})"
        f"{extractions:6.1f} extraction calls",
        flush=True,
    )


def main(users: int) -> None:
    rows = generate(users, ROWS + ADDED_ROWS)
    dataset = Dataset.from_frame(rows.groupby("user_id").head(ROWS), "generated")
    print(f"A user of {users}, against the reference's calls and tokens\n")
    with tempfile.TemporaryDirectory() as folder, simulated_endpoint(slots=64, seconds=0) as url:
        stores = {name: Path(folder) / f"{number}.db" for number, name in enumerate(OPTIONS)}
        for name, options in OPTIONS.items():
            show(name, spending(dataset, url, stores[name], options), users)
        again = spending(Dataset.from_frame(rows, "generated"), url, stores["default"], {})
        show(f"default, after {ADDED_ROWS} more rows", again, users)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
