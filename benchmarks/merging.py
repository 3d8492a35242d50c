"""How long a merge takes, against SQLite's own rebuilding of the same store.

python -m benchmarks.merging [STORE]
"""

import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.large_store import write_large_store
from gistbench.store.merging import merge_stores


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main():
    with TemporaryDirectory() as folder:
        source = Path(sys.argv[1]) if sys.argv[1:] else Path(folder, "source.db")
        if not sys.argv[1:]:
            write_large_store(source, users=100, evidence=True)
        with closing(sqlite3.connect(source)) as db:
            floor = seconds(lambda: db.execute("VACUUM INTO ?", [f"{folder}/rebuilt.db"]))
        print(f"{source.stat().st_size / 1e6:,.0f} MB. VACUUM INTO: {floor:.1f} s")
        for name in ("Into a new store", "Again, comparing every result"):
            taken = seconds(lambda: merge_stores({"source": source}, f"{folder}/merged.db"))
            print(f"{name}: {taken:.1f} s, {taken / floor:.1f} times as long")


if __name__ == "__main__":
    main()
