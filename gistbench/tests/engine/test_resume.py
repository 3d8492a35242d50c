"""No call is paid for twice."""

import asyncio
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from gistbench.client.cache import CallCache
from gistbench.files.database import on_local_disk
from gistbench.tests.standin import error, write_log
from gistbench.tests.stores import THREE, found, query


@pytest.fixture
def start(server, log):
    """`gistbench run` in a process of its own."""

    def process(*arguments, **options):
        fixed = ["-d", log, "--results-db", "r.db", "--base-url", server.url, "--concurrency", "3"]
        command = [sys.executable, "-m", "gistbench", "run", *fixed, *arguments]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)

    return process


def interrupt(server, start, after_calls, how):
    def behave(call):
        if len(server.calls) == after_calls:
            os.kill(process.pid, how)
        return asyncio.sleep(30) if len(server.calls) >= after_calls else None

    # A shell that runs the tests in the background has them ignore Ctrl-C.
    process = start(*THREE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    server.behave = behave
    stderr = process.communicate()[1]
    server.behave = lambda call: None
    return process.returncode, stderr


def test_a_run_killed_at_three_random_points_ends_as_an_unbroken_one(run, server, start):
    write_log(users=8)
    run(*THREE, "--results-db", "unbroken.db")
    needed = {call.key for call in server.calls}
    server.calls.clear()
    for point in sorted(random.Random(1).sample(range(5, len(needed), 10), 3)):
        assert interrupt(server, start, point, signal.SIGKILL)[0] == -signal.SIGKILL
    run(*THREE)
    assert found() == found("unbroken.db")
    assert {call.key for call in server.calls} == needed
    assert len(server.calls) <= len(needed) + 3 * 3  # only calls in flight are repeated


def test_ctrl_c_exits_3_without_a_traceback(server, start):
    code, stderr = interrupt(server, start, 20, signal.SIGINT)
    assert (code, "Traceback" in stderr) == (3, False)
    assert "Run the same command" in stderr
    assert query("SELECT status FROM runs") == [("incomplete",)]


def test_a_finished_run_makes_no_call_even_without_its_cache(run, server):
    first = run(*THREE).stdout
    assert len({call.key for call in server.calls}) == len(server.calls)
    server.calls.clear()
    Path("r.db.cache").unlink()
    assert run(*THREE).stdout == first
    assert not server.calls


def test_another_judge_or_more_users_reuse_the_extractions(run, server):
    run("-m", "strong", "--judge", "judge", "-n", 2)
    run("-m", "strong", "--judge", "other")
    run("-m", "strong", "--judge", "judge")
    assert len(server.stages("extract")) == 4


def test_fresh_asks_again_and_replaces(run, server):
    run(*THREE)
    calls = len(server.calls)
    run(*THREE, "--fresh")
    assert len(server.calls) == 2 * calls
    assert query("SELECT DISTINCT run_id FROM results") == [(2,)]


def test_a_fresh_run_that_stopped_goes_on_and_then_starts_over(run, server):
    run(*THREE)
    server.calls.clear()
    run(*THREE, "--fresh")
    needed = len(server.calls)
    server.calls.clear()
    run(*THREE, "--fresh", "--max-calls", needed // 2, "--concurrency", 1, exit_code=3)
    assert "may be missing" in run(*THREE).stderr
    assert len(server.calls) == needed // 2
    assert "Going on with the --fresh run" in run(*THREE, "--fresh").stderr
    assert len(server.calls) == needed
    assert query("SELECT DISTINCT run_id FROM results WHERE run_id NOT IN (3, 5)") == []
    assert "may be missing" not in run(*THREE).stderr
    run(*THREE, "--fresh")
    assert len(server.calls) == 2 * needed


def test_errors_are_not_cached(run, server):
    server.behave = lambda call: error(400, "Filtered", code="content_filter")
    run("-m", "strong", "-n", 1, exit_code=1)
    assert query("SELECT COUNT(*) FROM replies", store="r.db.cache") == [(0,)]


def test_two_processes_share_a_store(run, start):
    write_log(users=12)
    processes = [start("-m", model, "--judge", "judge") for model in ("strong", "middling", "weak")]
    assert [(process.communicate()[1], process.returncode)[1] for process in processes] == [0] * 3
    run(*THREE, "--results-db", "alone.db")
    assert found() == found("alone.db")


def test_a_full_disk_stops_the_run_and_loses_nothing(run, server, start):
    write_log(users=12)
    run(*THREE, "--results-db", "unbroken.db")
    needed = len(server.calls)
    server.calls.clear()

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    process = start(*THREE, preexec_fn=limit_file_size)
    stderr = process.communicate()[1]
    assert (process.returncode, "Traceback" in stderr) == (3, False), stderr
    assert "Free some disk space" in stderr
    assert 0 < len(server.calls) < needed
    run(*THREE)
    assert found() == found("unbroken.db")
    assert len(server.calls) <= needed + 3


def test_a_network_file_system_is_recognised(tmp_path):
    mounts = tmp_path / "mounts"
    mounts.write_text("/dev/a / ext4 rw 0 0\nhost:/x /my\\040share nfs4 rw 0 0\n")
    assert on_local_disk(Path("/my/r.db"), mounts)
    assert not on_local_disk(Path("/my share/runs/r.db"), mounts)
    assert not on_local_disk(Path("/r.db"), tmp_path / "unknown")


def test_off_a_local_disk_the_cache_keeps_no_write_ahead_log(run, server, monkeypatch):
    run("-m", "strong", "-n", 2)
    monkeypatch.setattr("gistbench.client.cache.on_local_disk", lambda path: False)
    CallCache(Path("r.db.cache")).close()
    assert sqlite3.connect("r.db.cache").execute("PRAGMA journal_mode").fetchone() == ("delete",)
    run("-m", "strong", "--judge", "other")
    assert len(server.stages("extract")) == 4


def test_a_damaged_cache_is_named(run):
    Path("r.db.cache").write_text("not a database, by any means")
    assert "Delete it" in run("-m", "strong", exit_code=2).stderr


def test_the_same_command_twice_at_once_pays_once(run, server, start):
    run(*THREE, "--results-db", "alone.db")
    needed = len(server.calls)
    server.calls.clear()
    both_are_running = threading.Event()

    async def hold(call):
        while not both_are_running.is_set():
            await asyncio.sleep(0.01)

    server.behave = hold
    processes = [start(*THREE), start(*THREE)]
    while not server.calls and processes[0].poll() is None:
        time.sleep(0.05)
    while query("SELECT COUNT(*) FROM runs") != [(2,)]:
        assert [process.poll() for process in processes] == [None, None]
        time.sleep(0.05)
    both_are_running.set()
    printed = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0], printed
    assert len(server.calls) == needed
    assert found() == found("alone.db")


def test_off_a_local_disk_replies_are_committed_off_the_event_loop(run, server, monkeypatch):
    threads, put = set(), CallCache.put

    def recording_put(cache, replies):
        threads.add(threading.current_thread())
        put(cache, replies)

    monkeypatch.setattr("gistbench.client.cache.on_local_disk", lambda path: False)
    monkeypatch.setattr(CallCache, "put", recording_put)
    run("-m", "strong")
    assert threading.current_thread() not in threads
    assert query("SELECT COUNT(*) FROM replies", store="r.db.cache") == [(len(server.calls),)]


@pytest.mark.parametrize(
    "damaged", ['{"text": "[', "[]", '{"text": 5}', '{"text": "", "dollars": NaN}', b"\xff"]
)
def test_a_damaged_reply_is_asked_again(run, server, damaged):
    run("-m", "strong", "-n", 1)
    query("UPDATE replies SET reply = ?", damaged, store="r.db.cache")
    assert "damaged" in run("-m", "strong", "-n", 1, "--judge", "other").stderr
    assert len(server.stages("extract")) == 2


def test_a_cache_of_a_newer_gistbench_says_to_upgrade_and_buys_nothing(run, server):
    run("-m", "strong", "-n", 1)
    query("UPDATE replies SET reply = json_set(reply, '$.mood', 1)", store="r.db.cache")
    server.calls.clear()
    said = run("-m", "strong", "-n", 1, "--judge", "other", exit_code=2).stderr
    assert "Upgrade gistbench" in said
    assert not server.calls


def test_damaged_pages_in_the_cache_are_named(run):
    run("-m", "strong", "-n", 1)
    cache = Path("r.db.cache")
    cache.write_bytes(cache.read_bytes()[:4096].ljust(cache.stat().st_size, b"\xff"))
    assert "Delete it" in run("-m", "strong", exit_code=2).stderr
