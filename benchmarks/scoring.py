"""The time of `gistbench score` against a plain SELECT * of the same rows, and how it grows.

    python -m benchmarks.scoring [--rounds 3]

Each store has 8 models with 150 interests for each user. Times are of this process's CPU, are the
best of the rounds, and leave imports out.
"""

import argparse
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from click.testing import CliRunner

from benchmarks.large_store import write_large_store
from gistbench.cli import main

USERS = (100, 250, 500, 1000)


def select_all(store: Path) -> None:
    with closing(sqlite3.connect(store)) as db:
        db.execute("SELECT * FROM interests").fetchall()


def score(store: Path, *options: str) -> None:
    result = CliRunner().invoke(main, ["score", "--results-db", str(store), *options])
    assert result.exit_code == 0, result.output


def best_seconds(work: Callable[[], None], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def report(rounds: int, folder: Path) -> None:
    print(f"{'users':>6} {'SELECT *':>9} {'score':>8} {'ratio':>6} {'ms a user':>10}")
    per_user = []
    for users in USERS:
        store = folder / f"{users}.db"
        write_large_store(store, users=users)
        if not per_user:
            score(store, "--failures")  # imports everything
        plain = best_seconds(partial(select_all, store), rounds)
        scoring = best_seconds(partial(score, store), rounds)
        per_user.append(scoring / users * 1000)
        print(
            f"{users:6,} {plain:8.2f}s {scoring:7.2f}s {scoring / plain:6.2f} {per_user[-1]:10.2f}"
        )
    print(f"score / SELECT * at {users:,} users: {scoring / plain:.2f}")
    print(f"Time a user at {users:,} / at {USERS[0]}: {per_user[-1] / per_user[0]:.2f} (linear: 1)")
    for option in ("--failures", "--median"):
        seconds = best_seconds(partial(score, store, option), rounds)
        print(f"score {option} / SELECT *: {seconds / plain:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    with tempfile.TemporaryDirectory() as scratch:
        report(parser.parse_args().rounds, Path(scratch))
