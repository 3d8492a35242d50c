"""Concurrency and rates. The adaptive limit is driven by a simulated clock, not a real one."""

import asyncio
import heapq
import time
from functools import partial
from types import SimpleNamespace

import pytest

from gistbench.client.limiter import FIRST_LIMIT, AdaptiveLimit
from gistbench.tests.standin import StandIn
from gistbench.tests.stores import EVIDENCE_ONLY, THREE


@pytest.fixture
def run(run):
    return partial(run, *EVIDENCE_ONLY)


def simulate(slots, *, seconds=1.0, reject_beyond=None, calls=8000):
    """The share of slot time used, the highest limit, and the share of calls rejected."""
    adaptive, free_at = AdaptiveLimit(None, 600), [0.0] * slots
    now, in_flight, done, rejected, highest = 0.0, [], 0, 0, 0
    while done < calls:
        while len(in_flight) < adaptive.limit:
            if reject_beyond and len(in_flight) >= reject_beyond:
                rejected += 1
                adaptive.overloaded(adaptive.window)
                break
            end = max(heapq.heappop(free_at), now) + seconds
            heapq.heappush(free_at, end)
            heapq.heappush(in_flight, (end, now, adaptive.window))
        highest = max(highest, adaptive.limit)
        now, began, window = heapq.heappop(in_flight)
        adaptive.answered(window, now - began)
        done += 1
    return calls * seconds / (now * slots), highest, rejected / calls


@pytest.mark.parametrize("slots", [1, 6, 64, 100])
def test_the_limit_finds_the_servers_slots(slots):
    used, highest, _ = simulate(slots)
    assert used > 0.85
    assert highest <= max(8, 4 * slots)


def test_the_limit_stays_near_a_rate_limit():
    used, _, rejected = simulate(20, reject_beyond=20)
    assert used > 0.7
    assert rejected < 0.05


def test_a_slow_server_is_not_queued_towards_its_timeout():
    assert simulate(1, seconds=100, calls=100)[1] == 4


def test_a_burst_of_rate_limits_lowers_the_limit_once_and_a_fixed_limit_never():
    adaptive, fixed = AdaptiveLimit(None, 600), AdaptiveLimit(4, 600)
    for _ in range(4):
        adaptive.overloaded(0)
        fixed.overloaded(0)
    assert (adaptive.limit, fixed.limit) == (2, 4)


def slowly(call):
    return asyncio.sleep(0.03)


def test_the_limit_rises_for_jobs_of_one_call_each(cli, server, tmp_path):
    rows = (f"u{user},o{user},Subject {user},explicit_positive" for user in range(60))
    log = tmp_path / "many.csv"
    log.write_text("\n".join(["user_id,object_id,object_text,interaction_type", *rows]))
    server.behave = lambda call: asyncio.sleep(0.1)
    cli(
        "profile", "-d", log, "-m", "strong", "--base-url", server.url, "-o", tmp_path / "out.jsonl"
    )
    assert server.most_in_flight > FIRST_LIMIT


def test_a_judge_at_the_models_endpoint_shares_its_limit(run, server):
    server.behave = slowly
    run(*THREE, "--concurrency", 3)
    assert server.most_in_flight == 3


def test_a_judge_elsewhere_has_a_limit_of_its_own(run, server):
    judge_is_busy = []

    async def wait_for_the_judge(call):
        if len(server.calls) > 1:  # it holds the models' only place until the judge has a call
            while not judge.calls:
                await asyncio.sleep(0.01)
            judge_is_busy.append(True)

    with StandIn() as judge:
        server.behave, judge.behave = wait_for_the_judge, slowly
        run(*THREE, "-n", 1, "--concurrency", 1, "--judge-base-url", judge.url, "--timeout", 20)
    assert (len(judge_is_busy), server.most_in_flight, judge.most_in_flight) == (2, 1, 1)


class SkippingClock:
    """The real clock, except that it jumps over waits."""

    def __init__(self):
        self.skipped_seconds = 0.0

    def monotonic(self):
        return time.monotonic() + self.skipped_seconds

    async def sleep(self, seconds):
        self.skipped_seconds += seconds


@pytest.mark.parametrize(("flag", "per_minute"), [("--rpm", 1), ("--tpm", 100)])
def test_rates_are_capped(run, server, monkeypatch, flag, per_minute):
    """At these rates the run must wait many minutes, which a slow machine cannot account for."""
    clock = SkippingClock()
    monkeypatch.setattr("gistbench.client.limiter.time", clock)
    skipping = SimpleNamespace(**{**vars(asyncio), "sleep": clock.sleep})
    monkeypatch.setattr("gistbench.client.limiter.asyncio", skipping)
    began = clock.monotonic()
    run("-m", "strong", "-n", 1, "--concurrency", 1, flag, per_minute)
    tokens = [sum(len(m["content"]) for m in call.body["messages"]) // 4 for call in server.calls]
    amounts = tokens if flag == "--tpm" else [1] * len(tokens)
    least_minutes = sum(amounts[:-1]) / per_minute  # nothing waits after the last call
    assert least_minutes >= 10
    assert (clock.monotonic() - began) / 60 >= least_minutes
    assert clock.skipped_seconds / 60 <= 1.2 * least_minutes


def test_azures_token_rate_counts_the_output_cap(run, server, monkeypatch):
    clock = SkippingClock()
    monkeypatch.setattr("gistbench.client.limiter.time", clock)
    skipping = SimpleNamespace(**{**vars(asyncio), "sleep": clock.sleep})
    monkeypatch.setattr("gistbench.client.limiter.asyncio", skipping)
    azure = ("--base-url", f"{server.root}?api-version=v")
    run("-m", "strong", "-n", 1, "--concurrency", 1, "--tpm", 100, *azure)
    caps = sum(call.body["max_tokens"] for call in server.calls[:-1])
    assert clock.skipped_seconds / 60 >= caps / 100
