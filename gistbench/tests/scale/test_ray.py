"""`run --ray local`, on a real cluster. It runs in a process of its own, as Ray is global."""

import asyncio
import importlib.util
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from gistbench.embeddings import minilm
from gistbench.errors import DownloadError
from gistbench.run.cluster import Worker
from gistbench.tests.known_tastes import KnownTastes
from gistbench.tests.standin import error
from gistbench.tests.stores import THREE, events, found, predict, query

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("ray") or sys.platform != "linux", reason="needs Ray, on Linux"
)


def workers_of(pid):
    """The process ids of our workers among a process's descendants."""
    workers = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            is_ours = Path(f"/proc/{child}/cmdline").read_bytes().startswith(b"ray::Worker")
            workers += [child] if is_ours else workers_of(child)
    return workers


@pytest.fixture
def start(server, log):
    def process(*arguments):
        fixed = ["-d", log, "--results-db", "r.db", "--base-url", server.url, "--ray", "local"]
        command = [sys.executable, "-m", "gistbench", "run", *fixed, *arguments]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    return process


def test_a_budget_then_a_killed_worker_then_the_results_of_a_plain_run(start, server, plain):
    stopped = start(*THREE, "--max-calls", "10")
    assert "--max-calls 10" in stopped.communicate()[1]
    assert (stopped.returncode, len(server.calls)) == (3, 10)

    def kill_a_worker(call):
        if len(server.calls) == 40:
            os.kill(workers_of(process.pid)[0], signal.SIGKILL)
        return asyncio.sleep(0.02)

    server.behave, server.most_in_flight = kill_a_worker, 0
    process = start(*THREE, "--concurrency", "3")
    stderr = process.communicate()[1]
    assert process.returncode == 0, stderr
    assert "A Ray worker was lost" in stderr
    assert events() == [("worker_lost", None, None)]
    assert (found(), len(server.calls)) == plain  # not one call was made twice
    assert server.most_in_flight == 3
    tokens = "SELECT SUM(input_tokens) FROM usage"
    assert query(tokens) == query(tokens, store="plain.db")


def test_baselines_and_an_embedded_judge_run_on_the_workers(start, run):
    options = ("-m", "baseline:keywords", "-m", "baseline:clusters", "--judge", "builtin:lexical")
    process = start(*options)
    assert (process.communicate()[1], process.returncode)[1] == 0
    run(*options, "--results-db", "plain.db")
    assert found() == found("plain.db")


def test_lift_is_that_of_a_plain_run_also_where_the_rows_are_halved(start, run, server, scores):
    KnownTastes(users=10, rows_each=40).write("log.csv")
    options = ("-m", "strong", "--judge", "judge", "--only", "taste", "--chunk-size", "8")
    overflow = {"message": "Too long", "code": "context_length_exceeded"}
    server.behave = lambda call: (
        error(400, **overflow) if call.stage == "taste" and len(call.items) > 12 else None
    )
    run(*options, "--results-db", "plain.db")
    process = start(*options)
    assert "show 12 rows" in process.communicate()[1]
    assert (process.returncode, found(), scores()) == (0, found("plain.db"), scores("plain.db"))
    assert scores()["strong[chunk=8]"]["lift_users"] == 10


def test_a_workers_event_is_shown_once_and_stored(start):
    profiles = {f"u{n}": {"Шахматы": ["chess-0-0"]} for n in range(4)}
    process = start(*predict(profiles), "--judge", "builtin:lexical", "--only", "evidence")
    assert process.communicate()[1].count("reads English") == 1
    assert events() == [("judge_cannot_read", None, None)]


@pytest.mark.parametrize("address", ["local", "auto", "127.0.0.1:9"])
def test_usage_statistics_are_off_at_any_address(run, monkeypatch, address):
    def init(*_, **__):
        raise RuntimeError(f"statistics={os.environ['RAY_USAGE_STATS_ENABLED']}")

    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=init))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    assert "statistics=0" in run("-m", "strong", "--ray", address, exit_code=2).stderr


@pytest.mark.minilm
def test_a_worker_embeds_on_one_thread(monkeypatch):
    monkeypatch.setattr(minilm.Network, "threads", 0)
    plan = SimpleNamespace(build_pipeline=lambda _: minilm._network.__wrapped__())
    if isinstance(error := asyncio.run((worker := Worker()).start(plan)), DownloadError):
        pytest.skip(str(error))
    assert worker._pipeline._session.get_session_options().intra_op_num_threads == 1
