"""Throughput over one, two and four replicas, and the most that one process can drive.

python -m benchmarks.replicas
"""

from contextlib import ExitStack

from benchmarks.endpoint import simulated_endpoint
from benchmarks.official_shape import generate
from benchmarks.timed_run import timed_run
from gistbench.data import Dataset

SLOTS, CALL_SECONDS, USERS_PER_REPLICA = 16, 0.2, 4


def calls_per_second(replicas: int, slots: int, seconds: float, users: int) -> float:
    dataset = Dataset.from_frame(generate(users), "generated")
    with ExitStack() as stack:
        urls = [stack.enter_context(simulated_endpoint(slots, seconds)) for _ in range(replicas)]
        run = timed_run(dataset, urls, slots)
    return run.usage.calls / run.seconds


def main() -> None:
    print(f"{SLOTS} slots a replica; {CALL_SECONDS * 1000:.0f} ms a call\n")
    print(f"{'replicas':>8}{'calls/s':>9}{'speed-up':>10}")
    single = None
    for replicas in (1, 2, 4):
        rate = calls_per_second(replicas, SLOTS, CALL_SECONDS, USERS_PER_REPLICA * replicas)
        single = single or rate
        print(f"{replicas:8}{rate:9.1f}{rate / single:9.2f}x")
    print(
        f"\nAgainst an endpoint that answers at once: {calls_per_second(1, 64, 0, 16):.0f} calls/s"
    )


if __name__ == "__main__":
    main()
