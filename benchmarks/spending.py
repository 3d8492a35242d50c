"""The calls and tokens that a user costs, with and without the options that change them.

python -m benchmarks.spending
"""

import asyncio
from statistics import fmean

from benchmarks.endpoint import simulated_endpoint
from benchmarks.official_shape import generate
from gistbench.data import Dataset
from gistbench.options.runs import RunOptions
from gistbench.records.usage import total
from gistbench.run.prepare import prepare_run
from gistbench.run.runner import execute
from gistbench.run.settings import run_settings
from gistbench.scoring import load_profiles, score_profiles
from gistbench.store.boards import find_board
from gistbench.store.database import IN_MEMORY, Database
from gistbench.store.runs import board_spending

USERS = 32
REFERENCE_CALLS, REFERENCE_TOKENS = 565, 800_000
OPTIONS = {"default": {}, "--is-sample 10": {"is_sample": 10}, "--holdout 0.2": {"holdout": 0.2}}


def measure(dataset: Dataset, url: str, options: dict[str, float]) -> tuple[float, float, float]:
    """The calls and tokens of a user, and the mean score against the model's own oracle."""
    settings = run_settings(
        ["model"], RunOptions(judge="judge", base_url=url, concurrency=64, **options)
    )
    with Database(IN_MEMORY, create=True) as db:
        outcome = asyncio.run(execute(prepare_run(settings, dataset, db), db))
        if outcome.why_incomplete:
            raise SystemExit(outcome.why_incomplete)
        stored = find_board(db)
        scores = score_profiles(stored, load_profiles(db, stored), None, min_models=1)
        usage = total(board_spending(db, stored.id).values())
    tokens = usage.input_tokens + usage.output_tokens
    return usage.calls / USERS, tokens / USERS, fmean(scores.values("model", "score").values())


def main() -> None:
    dataset = Dataset.from_frame(generate(USERS), "generated")
    print(f"A user of {USERS}, against the reference's calls and tokens\n")
    with simulated_endpoint(slots=64, seconds=0) as url:
        for name, options in OPTIONS.items():
            calls, tokens, score = measure(dataset, url, options)
            print(
                f"{name:16}{calls:5.0f} calls ({calls / REFERENCE_CALLS:.0%})"
                f"{tokens / 1e6:8.3f}M tokens ({tokens / REFERENCE_TOKENS:.0%})   score {score:.3f}"
            )


if __name__ == "__main__":
    main()
