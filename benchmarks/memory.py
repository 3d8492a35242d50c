"""A run's memory beyond the loaded table, as users go by. Linux only; five minutes or more.

python -m benchmarks.memory [USERS]
"""

import ctypes
import gc
import os
import sqlite3
import sys
import tempfile
import threading
from contextlib import closing, suppress
from pathlib import Path

import pyarrow

from benchmarks.endpoint import simulated_endpoint
from benchmarks.official_shape import generate
from benchmarks.timed_run import timed_run
from gistbench.data import Dataset


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def release_freed_memory() -> None:
    """Otherwise the run could grow, unseen, into what loading has let go of."""
    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)


def main(users: int) -> None:
    dataset = Dataset.from_frame(generate(users), "generated")
    print(f"{dataset.engagement_count:,} rows, digest {dataset.digest[:12]}")
    release_freed_memory()
    loaded, finished, samples = resident_mb(), threading.Event(), []

    def watch(store: Path) -> None:
        while not finished.wait(0.5):
            with (
                suppress(sqlite3.Error),
                closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as db,
            ):
                [(done,)] = db.execute("SELECT COUNT(*) FROM results").fetchall()
                samples.append((done, resident_mb() - loaded))

    with tempfile.TemporaryDirectory() as folder, simulated_endpoint(64, 0) as url:
        store = Path(folder) / "results.db"
        threading.Thread(target=watch, args=(store,)).start()
        try:
            timed_run(dataset, [url], 64, store=store)
        finally:
            finished.set()
        sizes = [path.stat().st_size / 1e6 for path in (store, Path(f"{store}.cache"))]
    early, late = (max(mb for done, mb in samples if done <= n) for n in (users // 10, users))
    print(f"With the table loaded: {loaded:.0f} MB")
    print(f"Peak beyond it, by user {users // 10}: {early:.0f} MB; by user {users}: {late:.0f} MB")
    print(f"Ratio: {late / early:.2f}. Store: {sizes[0]:.0f} MB. Call cache: {sizes[1]:.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
