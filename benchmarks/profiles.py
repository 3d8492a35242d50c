"""Whether the time and memory of `profile` grow faster than its users.

python -m benchmarks.profiles [USERS ...]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.endpoint import simulated_endpoint

ROWS_EACH, OBJECTS, SLOTS, CALL_SECONDS = 30, 50_000, 256, 0.05


def write_log(path: Path, users: int) -> None:
    rng = np.random.default_rng(0)
    objects = pd.Series(rng.integers(OBJECTS, size=users * ROWS_EACH)).astype(str)
    columns = {
        "user_id": np.repeat(np.arange(users), ROWS_EACH),
        "object_id": objects,
        "object_text": "A video on subject number " + objects,
        "interaction_type": rng.choice(["implicit_positive", "implicit_negative"], len(objects)),
    }
    pd.DataFrame(columns).to_parquet(path)


def profile(folder: Path, url: str) -> tuple[float, float]:
    """The command's seconds, and its peak memory in MB."""
    command = [sys.executable, "-m", "gistbench", "profile", "-m", "simulated", "--base-url", url]
    for flag, name in (("-d", "log.parquet"), ("-o", "out.jsonl"), ("--results-db", "r.db")):
        command += [flag, str(folder / name)]
    quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    began = time.monotonic()
    _, status, usage = os.wait4(
        os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0
    )
    assert not status, command
    return time.monotonic() - began, usage.ru_maxrss / 1024


def main(sizes: list[int]) -> None:
    print(f"{ROWS_EACH} rows a user; {SLOTS} slots; {CALL_SECONDS * 1000:.0f} ms a call\n")
    print(f"{'users':>8}{'seconds':>9}{'growth':>8}{'peak MB':>9}{'growth':>8}{'again, s':>10}")
    first = None
    for users in sizes:
        with tempfile.TemporaryDirectory() as name, simulated_endpoint(SLOTS, CALL_SECONDS) as url:
            write_log(Path(name, "log.parquet"), users)
            (seconds, memory), (again, _) = (profile(Path(name), url) for _ in range(2))
        first = first or (seconds, memory)
        print(
            f"{users:8,}{seconds:9.1f}{seconds / first[0]:7.1f}x{memory:9.0f}"
            f"{memory / first[1]:7.1f}x{again:10.1f}"
        )


if __name__ == "__main__":
    main([int(users) for users in sys.argv[1:]] or [10_000, 100_000])
