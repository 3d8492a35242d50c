"""`run --batch`, against a stand-in."""

import os
import signal
import subprocess
import sys
import time

import pytest

from gistbench.tests.known_tastes import KnownTastes
from gistbench.tests.scale.batch_standin import BatchStandIn
from gistbench.tests.standin import answer, completion, error
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, found, query

ONE = ("-m", "strong", "--judge", "judge", *EVIDENCE_ONLY)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("gistbench.client.batch.QUIET_SECONDS", 0.05)
    monkeypatch.setattr("gistbench.client.batch.FIRST_POLL_SECONDS", 0.02)
    with BatchStandIn() as standin:
        yield standin


def paid(server):
    return len(server.billed) + len(server.calls)


def test_unordered_and_expired_lines_give_a_plain_runs_results_at_half_price(run, server, plain):
    seen = []

    def expire_every_third_once(call):
        first_time = call.key not in seen
        seen.append(call.key)
        return first_time and len(seen) % 3 == 0

    server.expire = expire_every_third_once
    run(*THREE, "--batch", "--price", "2,2")
    assert server.deleted == {batch["input_file_id"] for batch in server.batches.values()}
    assert (found(), paid(server)) == plain
    assert len(seen) > len(server.billed)
    assert sorted(call.model for call in server.calls) == ["judge", "middling", "strong", "weak"]
    in_full = sum(sum(completion(call, answer(call))["usage"].values()) for call in server.calls)
    cost = "SELECT SUM(dollars) FROM spending"
    expected = (query(cost, store="plain.db")[0][0] + in_full * 2e-6) / 2
    assert query(cost)[0][0] == pytest.approx(expected)


@pytest.mark.parametrize("at_creation", [False, True])
def test_a_quota_or_a_size_limit_means_waves(run, server, plain, monkeypatch, at_creation):
    monkeypatch.setattr("gistbench.client.batch.MOST_REQUESTS", 15)
    server.quota, server.refuses_at_creation = 20, at_creation
    assert "smaller waves" in run(*THREE, "--batch").stderr
    assert (found(), paid(server)) == plain
    assert max(len(server.lines(batch)) for batch in server.batches.values()) == 15


def test_a_creation_whose_answer_was_lost_is_not_repeated(run, server, plain):
    server.creation_errors = [500, 502]
    run(*THREE, "--batch")
    assert (found(), paid(server)) == plain
    assert sum(len(server.lines(batch)) for batch in server.batches.values()) == len(server.billed)


def test_a_rejected_parameter_is_adapted(run, server, plain):
    rejection = {"message": "Unsupported value", "param": "temperature"}
    server.reject = lambda call: rejection if "temperature" in call.body else None
    run(*THREE, "--batch")
    assert (found(), paid(server)) == plain


def test_what_a_round_taught_outlives_the_run(run, server):
    rejection = {"message": "Unsupported value", "param": "temperature"}
    server.reject = lambda call: rejection if "temperature" in call.body else None
    run(*ONE, "--batch", "-n", 2)
    server.batches.clear()
    run(*ONE, "--batch")
    sent = [line["body"] for batch in server.batches.values() for line in server.lines(batch)]
    assert {"temperature" in body for body in sent} == {False}


@pytest.fixture
def submitted(server, log):
    """A run that was killed while its first batch was under way."""
    server.on_hold = True
    fixed = ["-d", log, "--results-db", "r.db", "--base-url", server.url, "--batch"]
    process = subprocess.Popen([sys.executable, "-m", "gistbench", "run", *fixed, *ONE])
    while not server.batches and process.poll() is None:
        time.sleep(0.02)
    os.kill(process.pid, signal.SIGKILL)
    process.wait()
    server.on_hold = False


def test_running_again_collects_and_never_submits_twice(run, server, submitted):
    assert "would be paid for twice" in run(*ONE, exit_code=2).stderr
    assert "Collecting an earlier batch of 3 calls" in run(*ONE, "--batch").stderr
    ids = [line["custom_id"] for batch in server.batches.values() for line in server.lines(batch)]
    assert len(ids) == len(set(ids))
    assert query("SELECT COUNT(*) FROM results WHERE finished") == [(4,)]
    assert query("SELECT * FROM batches", store="r.db.cache") == []


def test_a_fresh_run_abandons_an_open_batch(run, submitted):
    run(*ONE, "--fresh")
    assert "4 users had been finished" in run(*ONE).stderr


def test_a_batch_that_is_gone_goes_back_to_pending(run, server, submitted):
    server.batches.clear()
    run(*ONE, "--batch")
    assert query("SELECT COUNT(*) FROM results WHERE finished") == [(4,)]


def test_a_budget_bounds_what_is_submitted(run, server):
    run(*THREE, "--batch", "--max-calls", 5, exit_code=3)
    assert paid(server) == 5
    assert query("SELECT COUNT(*) FROM replies", store="r.db.cache") == [(5,)]


def test_a_cost_budget_allows_for_the_replies_of_a_first_batch(run, server):
    run(*ONE, "--batch", "--price", "0,1000", "--max-cost", 5, exit_code=3)
    assert len(server.billed) == 2  # each may take 4,096 tokens, at half of $1 a thousand


def test_an_endpoint_without_the_batch_api_says_so(run, server):
    url = f"{server.root}/elsewhere"
    assert "the Batch API: HTTP 404" in run(*ONE, "--batch", "--base-url", url, exit_code=1).stderr


def test_waves_grow_again_once_the_quota_is_free(run, server, plain, monkeypatch):
    def quota(_):
        return 1 if len(server.batches) <= 2 else None  # others' batches fill the queue at first

    monkeypatch.setattr(BatchStandIn, "quota", property(quota), raising=False)
    assert "smaller waves" in run(*ONE, "--batch").stderr
    assert len(server.batches) <= 20


def test_one_plain_call_finds_what_the_server_rejects(run, server):
    def picky(call):
        rejected = [name for name in ("max_tokens", "temperature") if name in call.body]
        return error(400, "Unsupported parameter", param=rejected[0]) if rejected else None

    server.behave = picky
    run(*ONE, "--batch")
    sent = [line["body"] for batch in server.batches.values() for line in server.lines(batch)]
    assert sent and not any({"max_tokens", "temperature", "stream"} & set(body) for body in sent)


@pytest.mark.parametrize("path", ["", "/openai/deployments/strong"])
def test_azures_dated_url_and_a_deployment_that_takes_only_batches(run, server, path):
    server.behave = lambda call: error(400, "Not for this SKU", code="OperationNotSupported")
    run("-m", "strong", "--batch", "--base-url", f"{server.root}{path}?api-version=v")
    assert sum(call.stage == "extract" for call in server.billed) == 4


def test_a_batch_that_another_key_cannot_see_is_not_bought_again(run, server, submitted):
    theirs = server.batches, server.files
    server.batches, server.files = {}, {}
    assert "key and URL that submitted it" in run(*ONE, "--batch", exit_code=1).stderr
    assert not any(call.stage == "extract" for call in server.billed)
    server.batches, server.files = theirs
    run(*ONE, "--batch")
    assert sum(call.stage == "extract" for call in server.billed) == 3


def test_the_taste_test_gives_a_plain_runs_lift(run, server, scores):
    KnownTastes(users=10, rows_each=40).write("log.csv")
    run(*THREE[2:], "--only", "taste", "--results-db", "plain.db")
    needed = len(server.calls)
    server.calls.clear()
    run(*THREE[2:], "--only", "taste", "--batch")
    assert (len(server.calls), paid(server)) == (3, needed)  # each model's first call is plain
    assert found() == found("plain.db")
    assert scores()["weak"]["lift"] == scores("plain.db")["weak"]["lift"] is not None


def test_a_user_who_is_forgotten_meanwhile_is_not_collected(run, cli, submitted):
    waiting = "SELECT group_concat(keys, ' ') FROM batches"
    [(keys,)] = query(waiting, store="r.db.cache")
    said = cli("store", "forget", "--results-db", "r.db", "--user", "u2", "--yes").stderr
    assert "1 call of theirs" in said
    assert "unknown users" not in said
    [(left,)] = query(waiting, store="r.db.cache")
    assert len(set(keys.split()) - set(left.split())) == 1
