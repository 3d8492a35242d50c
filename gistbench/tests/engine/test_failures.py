"""What real services do when they fail, each over HTTP."""

import asyncio
import gzip
import json
import socket
import time
import zlib
from email.utils import formatdate
from functools import partial

import pytest
from aiohttp import web

from gistbench.client.responses import read_response
from gistbench.tests.standin import answer, completion, error
from gistbench.tests.stores import (
    EVIDENCE_ONLY,
    THREE,
    evidence,
    findings_of,
    last_run,
    query,
    result_of,
)

ONE = ("-m", "strong", "--judge", "judge")


@pytest.fixture
def run(run):
    return partial(run, *EVIDENCE_ONLY)


async def trickle(call):
    response = web.StreamResponse()
    await response.prepare(call.request)
    while True:
        await response.write(b"\n")
        await asyncio.sleep(0.05)


def hang_up(call):
    call.request.transport.close()
    return web.Response()


async def half_a_body(call):
    response = web.StreamResponse(headers={"Content-Length": "500"})
    await response.prepare(call.request)
    await response.write(b'{"choices": [')
    return hang_up(call)


TRANSIENT = [
    lambda call: error(429, "Slow down", {"retry-after-ms": "10"}, code="rate_limit_exceeded"),
    lambda call: error(429, "Slow down", code="slow_down"),
    lambda call: error(402, "In-flight budget", {"Retry-After": "0"}),
    lambda call: error(408, "Timed out"),
    lambda call: error(500, "Context size has been exceeded."),
    lambda call: error(500, "Oops"),
    lambda call: error(498, "Flex tier capacity exceeded"),
    lambda call: web.Response(status=502, text="<html>Bad gateway</html>"),
    lambda call: error(503, "Server busy"),
    lambda call: {"error": {"code": 429, "message": "Rate limited upstream"}},
    lambda call: {"choices": [{"message": {}, "error": {"code": 502}, "finish_reason": "error"}]},
    lambda call: completion(call, "[", finish="insufficient_system_resource"),
    lambda call: web.Response(text="<html>Please wait</html>", content_type="text/html"),
    lambda call: web.Response(text="\n\n", content_type="application/json"),
    lambda call: completion(call, "", usage={"prompt_tokens": 0, "completion_tokens": 0}),
    hang_up,
    half_a_body,
]


def test_a_quarter_of_first_attempts_failing_changes_no_result(run, server):
    run(*THREE, "--results-db", "clean.db")
    keys = sorted({call.key for call in server.calls}, key=lambda key: zlib.crc32(key.encode()))
    failing = {key: TRANSIENT[n % len(TRANSIENT)] for n, key in enumerate(keys[::4])}
    assert len(failing) >= len(TRANSIENT)
    failing[keys[1]] = trickle
    retries = len(failing)
    server.behave = lambda call: failing.pop(call.key, lambda call: None)(call)
    assert f"{retries} retries" in run(*THREE, "--timeout", 4).stderr
    assert not failing
    assert evidence() == evidence("clean.db")


@pytest.mark.parametrize(
    ("status", "words", "fields"),
    [
        (401, "Incorrect API key provided", {}),
        (403, "Token quota exceeded", {}),
        (404, "The model `strong` does not exist", {"code": "model_not_found"}),
        (400, "strong is not a valid model ID", {}),
        (429, "You exceeded your current quota", {"type": "insufficient_quota"}),
        (429, "No credit left", {"code": "credit_balance_exhausted"}),
        (403, "Your account has been flagged for review", {}),
        (402, "Insufficient Balance", {}),
        (429, "Budget has been exceeded!", {"type": "budget_exceeded"}),
        (400, "Your credit balance is too low", {"type": "invalid_request_error"}),
        (200, "Unexpected endpoint or method. (POST /chat/completions)", {}),
    ],
)
def test_a_hopeless_endpoint_stops_the_run_in_its_own_words(run, server, status, words, fields):
    server.behave = lambda call: error(status, words, **fields)
    result = run(*THREE, "--concurrency", 1, exit_code=1)
    assert words in result.stderr
    assert len(server.calls) <= 7
    assert len({call.key for call in server.calls}) == len(server.calls)
    assert last_run()["status"] == "failed"


def test_a_stop_does_not_wait_for_a_slow_call(run, server):
    server.behave = lambda call: trickle(call) if call.model == "strong" else error(401, "Bad key")
    assert "Bad key" in run(*THREE, exit_code=1).stderr


def test_a_closed_port_is_named(run):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        assert "server is running" in run(*ONE, "--base-url", url, exit_code=1).stderr


def test_an_endpoint_that_keeps_failing_stops_the_run(run, server):
    server.behave = lambda call: error(500, "Oops")
    result = run(*ONE, "--chunk-size", 1, "--retries", 0, "--concurrency", 1, exit_code=3)
    assert "Calls keep failing" in result.stderr
    assert len(server.calls) == 16


def test_retry_after_is_honoured(run, server):
    arrivals = []

    def once(call):
        arrivals.append(time.monotonic())
        return error(429, "Wait", {"Retry-After": "0.5"}) if len(arrivals) == 1 else None

    server.behave = once
    run(*ONE, "-n", 1, "--retries", 0)
    assert arrivals[1] - arrivals[0] >= 0.5


def test_a_wait_of_a_day_stops_the_run_to_be_resumed(run, server):
    server.behave = lambda call: error(429, "Quota for today", {"Retry-After": "86400"})
    assert "86,400 s" in run(*ONE, exit_code=3).stderr


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, 0.25),
        ({"retry-after": "2"}, 2),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        ({"retry-after": "soon"}, None),
    ],
)
def test_forms_of_retry_after(headers, seconds):
    assert read_response(429, headers, "{}").retry_after_seconds == seconds


FILTERS = [
    lambda call: error(400, "The prompt was filtered", code="content_filter"),
    lambda call: error(400, "Content Exists Risk"),
    lambda call: error(400, "Input data may be unsuitable", code="data_inspection_failed"),
    lambda call: error(400, "The input breaks our safety rules"),
    lambda call: completion(call, "[]", finish="content_filter: RECITATION"),
    lambda call: error(403, "Your input was flagged by moderation"),
    lambda call: completion(call, None, finish="content_filter"),
    lambda call: {"choices": [{"message": {"content": None, "refusal": "I can't help."}}]},
]


@pytest.mark.parametrize("turn_away", FILTERS)
def test_a_filter_affects_only_its_item(run, server, turn_away):
    def strict(call):
        touchy = "[surfing-1-0]" in call.work or (
            call.stage == "relevance" and "chess clip 0." in call.work
        )
        return turn_away(call) if touchy else None

    server.behave = strict
    run(*ONE, exit_code=3)  # one unjudged question in 40 is over 2%
    assert result_of("strong", "u1").failures[0].reason == "refused or filtered"
    verdicts = [finding.verified for finding in findings_of("strong", "u0").values()]
    assert verdicts == [True, True, None, True]
    assert query("SELECT COUNT(*) FROM results WHERE finished") == [(4,)]


OVERFLOWS = [
    lambda: error(400, "Too long", code="context_length_exceeded"),
    lambda: error(400, "This model's maximum context length is 4096 tokens."),
    lambda: error(400, "Too big", type="exceed_context_size_error"),
    lambda: web.json_response({"error": "Input is over the context length"}, status=400),
    lambda: web.json_response({"error": "Input is over the context length"}),
    lambda: error(429, "Request too large for gpt-4o on tokens per min"),
]


@pytest.mark.parametrize("overflow", OVERFLOWS)
def test_a_judges_lists_are_split_without_changing_the_result(run, server, overflow):
    run(*ONE, "-n", 1, "--results-db", "roomy.db")
    most = {"relevance": 2, "shortlist": 30, "categorize": 1}
    server.behave = lambda call: overflow() if len(call.items) > most.get(call.stage, 99) else None
    run(*ONE, "-n", 1)
    assert evidence() == evidence("roomy.db")


@pytest.mark.parametrize(
    ("stage", "flag"),
    [("extract", "--chunk-size"), ("retrieve", "--test-set-size"), ("categorize", "--taxonomy")],
)
def test_an_overflow_that_cannot_be_split_names_the_flag(run, server, stage, flag):
    server.behave = lambda call: OVERFLOWS[1]() if call.stage == stage else None
    assert flag in run(*ONE, exit_code=1).stderr


def test_a_quota_by_the_minute_is_waited_for_and_the_wait_is_explained(run, server, monkeypatch):
    def out_of_quota():
        return error(429, "Allocated quota exceeded", code="insufficient_quota")

    server.behave = lambda call: out_of_quota() if 1 < len(server.calls) < 8 else None
    printed = run(*ONE, "-n", 1, "--concurrency", 1, "--retries", 0).stderr
    assert "Waiting for the rate limit" in printed
    assert "Allocated quota exceeded" in printed
    monkeypatch.setattr("gistbench.client.caller.QUOTA_REFILL_SECONDS", 0.2)
    server.calls.clear()
    server.behave = lambda call: out_of_quota() if len(server.calls) > 1 else None
    assert "account's quota" in run(*ONE, exit_code=1).stderr


@pytest.mark.parametrize("status", [200, 500])
def test_a_response_that_unpacks_beyond_the_limit_fails_only_its_call(run, server, status):
    packed = gzip.compress(b" " * 20 * 2**20)
    huge = {"body": packed, "status": status, "headers": {"Content-Encoding": "gzip"}}
    server.behave = lambda call: web.Response(**huge) if "[chess-0-0]" in call.work else None
    assert "limit of 4 MiB" in run(*ONE, exit_code=3).stderr
    assert len(server.stages("extract")) == 4
    assert query("SELECT COUNT(*) FROM results WHERE finished") == [(3,)]


def test_ids_nested_beyond_the_limit_fail_only_their_reply(run, server):
    nested = f'[{{"interest": "A", "item_ids": {"[" * 600}"1"{"]" * 600}}}]'
    server.behave = lambda call: nested if "[chess-0-0]" in call.work else None
    run(*ONE)
    assert [len(result_of("strong", user).failures) for user in ("u0", "u1")] == [1, 0]


def test_tens_of_thousands_of_citations_are_read(run, server):
    def cite_much(call):
        first, *_ = json.loads(answer(call))
        return json.dumps([{**first, "item_ids": [*first["item_ids"], *map(str, range(40_000))]}])

    server.behave = lambda call: cite_much(call) if call.stage == "extract" else None
    run(*ONE, "-n", 1)
    assert query("SELECT verified FROM interests") == [(1,)]
