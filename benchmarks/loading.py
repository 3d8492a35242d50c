"""Time and memory to load, check and digest a log shaped like the official split.

    python benchmarks/loading.py [--users 1000] [--rounds 3]

Each figure comes from a new process, is the best of the rounds, and leaves imports out.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LOOKUPS = 50


def bare_pandas(path: str) -> dict[str, float]:
    import pandas as pd

    began = time.perf_counter()
    frame = pd.read_csv(path)
    seconds = time.perf_counter() - began
    lookup = median_seconds(lambda user: frame[frame.user_id == user], range(1, LOOKUPS + 1))
    return {"seconds": seconds, "lookup": lookup}


def gistbench(path: str) -> dict[str, float]:
    import pandas  # noqa: F401 - Arrow imports it on first use

    from gistbench.download import open_dataset

    began = time.perf_counter()
    dataset = open_dataset(path)
    assert dataset.digest
    seconds = time.perf_counter() - began
    lookup = median_seconds(dataset.history, dataset.sample_users(LOOKUPS))
    return {"seconds": seconds, "lookup": lookup}


def median_seconds(find, users) -> float:
    times = []
    for user in users:
        began = time.perf_counter()
        find(user)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def measure(loader, path: Path, rounds: int) -> dict[str, float]:
    command = [sys.executable, __file__, "--child", loader.__name__, str(path)]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(rounds)]
    return min(runs, key=lambda run: run["seconds"]) | {"peak": max(run["peak"] for run in runs)}


def main(users: int, rounds: int) -> None:
    results = {}
    print(f"{'users':>6} {'MB':>5}  {'loader':<12} {'seconds':>8} {'peak GB':>8} {'ms a user':>10}")
    with tempfile.TemporaryDirectory() as folder:
        for count in (users // 10, users):
            path = Path(folder, f"{count}.csv")
            generator = Path(__file__).with_name("official_shape.py")
            subprocess.run([sys.executable, generator, str(count), path], check=True)
            for loader in (bare_pandas, gistbench):
                run = results[count, loader] = measure(loader, path, rounds)
                print(
                    f"{count:>6} {path.stat().st_size / 1e6:>5.0f}  {loader.__name__:<12} "
                    f"{run['seconds']:>8.2f} {run['peak'] / 1e9:>8.2f} {run['lookup'] * 1e3:>10.1f}"
                )
    ours, small = results[users, gistbench], results[users // 10, gistbench]
    print(f"Time against pandas: {ours['seconds'] / results[users, bare_pandas]['seconds']:.2f}x")
    print(
        f"Ten times the rows: {ours['seconds'] / small['seconds']:.1f}x to load, "
        f"{ours['lookup'] / small['lookup']:.1f}x to find a user"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Benchmark the loading of a large log.")
    parser.add_argument("--users", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        name, file = arguments.child
        figures = {"bare_pandas": bare_pandas, "gistbench": gistbench}[name](file)
        unit = 1 if sys.platform == "darwin" else 1024
        print(json.dumps(figures | {"peak": resource.getrusage(0).ru_maxrss * unit}))
    else:
        main(arguments.users, arguments.rounds)
