"""How full the engine keeps an endpoint, and what a call costs in CPU.

python -m benchmarks.engine
"""

import os

from benchmarks.endpoint import busy_seconds, simulated_endpoint
from benchmarks.official_shape import generate
from benchmarks.timed_run import timed_run
from gistbench.data import Dataset

USERS, SLOTS, CALL_SECONDS = 16, 64, 0.2
BASELINE_CALLS = 100  # one at a time, all 16 users would take twenty minutes


def main() -> None:
    dataset = Dataset.from_frame(generate(USERS), "generated")
    print(f"{USERS} users; {SLOTS} slots; {CALL_SECONDS * 1000:.0f} ms a call")
    print(f"Load average at the start: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores\n")
    print(f"{'':18}{'calls/s':>9}{'speed-up':>10}{'slot time':>11}{'CPU a call':>12}")
    baseline = None
    for concurrency, max_calls in [(1, BASELINE_CALLS), (SLOTS, None), (None, None)]:
        with simulated_endpoint(SLOTS, CALL_SECONDS) as url:
            run = timed_run(dataset, [url], concurrency, max_calls)
            used = busy_seconds(url) / (run.seconds * SLOTS)
        rate = run.usage.calls / run.seconds
        baseline = baseline or rate
        flag = f"--concurrency {concurrency}" if concurrency else "no flag"
        cpu_ms = run.cpu_seconds / run.usage.calls * 1000
        print(f"{flag:18}{rate:9.1f}{rate / baseline:9.1f}x{used:11.1%}{cpu_ms:9.2f} ms")
    verified = run.verified / run.interests
    print(f"\nA user has {run.interests / USERS:.0f} interests, of which {verified:.0%} verify")


if __name__ == "__main__":
    main()
