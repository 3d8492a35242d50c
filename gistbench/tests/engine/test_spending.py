"""Counting, estimating and capping what a run costs."""

import asyncio
import sys
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

import genai_prices
import pytest

import gistbench
from gistbench.cli.progress import status_line
from gistbench.client.calls import Reply, Request
from gistbench.client.meter import Budget, Meter
from gistbench.client.prices import Call, list_price, parse_price
from gistbench.client.responses import read_response
from gistbench.errors import InputError
from gistbench.run.jobs import Progress
from gistbench.tests.standin import StandIn, answer, completion, error
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, evidence, query

USAGE = {
    "prompt_tokens": 4000,
    "completion_tokens": 100,
    "prompt_tokens_details": {"cached_tokens": 1000},
}
EXTRACT = """
    SELECT calls, input_tokens, cached_tokens, output_tokens, unmetered, dollars, unpriced
    FROM spending WHERE stage = 'extract'
"""


@pytest.fixture
def run(run):
    return partial(run, *EVIDENCE_ONLY)


def metered(server, usage):
    server.behave = lambda call: completion(call, answer(call), usage=usage)


def test_tokens_and_money_are_printed_and_stored(run, server):
    metered(server, USAGE)
    printed = run("-m", "strong", "--judge", "judge", "--price", "strong=2,10,1").stderr
    assert query(EXTRACT) == [(4, 16000, 4000, 400, 0, pytest.approx(0.032), 0)]
    assert "$0.0320" in printed
    assert "at least $0.0320" in printed  # the judge has no price


def test_missing_usage_is_unknown_not_zero(run, server):
    metered(server, None)
    printed = run("-m", "strong", "--price", "1,1").stderr
    assert query(EXTRACT) == [(4, 0, 0, 0, 4, 0, 4)]
    assert next(line for line in printed.splitlines() if "total" in line).count("unknown") == 4


def test_a_cost_that_the_server_states_is_used(run, server):
    metered(server, {**USAGE, "cost": 0.25})
    run("-m", "strong")
    assert query(EXTRACT)[0][5:] == (1.0, 0)


@pytest.mark.parametrize(
    "fields", ['"usage": {"prompt_cache_hit_tokens": 7}', '"timings": {"cache_n": 7}']
)
def test_other_spellings_of_cached_tokens(fields):
    text = f'{{"choices": [{{"message": {{"content": "x"}}}}], {fields}}}'
    assert read_response(200, {}, text).cached_tokens == 7


def test_list_prices():
    price = list_price("gpt-4o-mini", "https://api.openai.com/v1")
    assert (price.input, price.output, price.cached) == pytest.approx((0.15, 0.6, 0.075))
    assert list_price("my-own-model", "http://127.0.0.1:8000/v1") is None


def test_max_calls_stops_cleanly_and_resumes(run, server):
    run(*THREE, "--results-db", "whole.db")
    needed = len(server.calls)
    server.calls.clear()
    assert "--max-calls 30" in run(*THREE, "--max-calls", 30, exit_code=3).stderr
    assert len(server.calls) == 30
    run(*THREE, "--max-calls", needed - 30)
    assert len(server.calls) == needed
    assert evidence() == evidence("whole.db")


@pytest.mark.parametrize("usage", [USAGE, None])
def test_max_cost_stops_the_run(run, server, usage):
    metered(server, usage)
    run(*THREE, "--price", "10,0", "--max-cost", 0.1, "--concurrency", 1, exit_code=3)
    assert len(server.calls) in ((2, 3) if usage else range(4, 30))


def test_max_cost_needs_a_price(run, server):
    assert "--price" in run(*THREE, "--max-cost", 1, exit_code=2).stderr
    assert not server.calls


def test_a_dry_run_calls_nothing_and_makes_no_file(run, server):
    printed = run("-m", "gpt-4o-mini", "--dry-run", "--chunk-size", 10).stdout
    extract = next(line.split() for line in printed.splitlines() if "extract " in line)
    assert extract[:3] == ["extract", "gpt-4o-mini", "12"]  # four users, with 24 to 26 rows each
    assert "Assumptions" in printed
    assert "$0.15 in" in printed
    assert not server.calls
    assert [path.name for path in Path().iterdir()] == ["log.csv"]


def test_a_dry_run_leaves_out_finished_users(run):
    run("-m", "strong", "-n", 3)
    assert "Estimate for 1 user" in run("-m", "strong", "--dry-run").stdout


def test_the_progress_line():
    meter, reply = Meter(Budget()), Reply("", input_tokens=900_000, output_tokens=100_000)
    for _ in range(20):
        meter.charge(Request("extract", []), reply, "m", parse_price("1,1")[1])
    assert status_line(Progress("user", total=10, done=4, earlier=2), meter, 40) == (
        "4/10 users, 0.5 calls/s, tokens 20,000,000, cost $20.00, 0 retries, 0:02:00 left"
    )


def test_progress_is_plain_lines_off_a_terminal(run, monkeypatch):
    monkeypatch.setattr("gistbench.cli.progress.PLAIN_SECONDS", 0.01)
    printed = run(*THREE).stderr
    assert "/4 users" in printed
    assert "\x1b" not in printed


def test_plain_progress_is_silent_while_nothing_happens(run, server, monkeypatch):
    monkeypatch.setattr("gistbench.cli.progress.PLAIN_SECONDS", 0.01)
    server.behave = lambda call: asyncio.sleep(0.5) if len(server.calls) == 1 else None
    lines = run("-m", "strong", "-n", 1, "--concurrency", 1).stderr.splitlines()
    assert lines.count("0/1 user") == 1


WRITTEN_TO_CACHE = {**USAGE, "prompt_tokens_details": {"cache_write_tokens": 4000}}
OWN_KEY = {**USAGE, "cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}


@pytest.mark.parametrize(
    ("fields", "price", "dollars"),
    [
        ({"usage": {**USAGE, "total_tokens": 5100}}, "2,10", 0.008 + 0.011),
        ({"usage": WRITTEN_TO_CACHE}, "2,10", 0.010 + 0.001),
        ({"usage": USAGE, "service_tier": "flex"}, "2,10", 0.0045),
        ({"usage": USAGE, "service_tier": "priority"}, "2,10", 0.018),
        ({"usage": OWN_KEY}, None, 0.21),
    ],
)
def test_every_billed_token_is_priced(run, server, fields, price, dollars):
    server.behave = lambda call: completion(call, answer(call), **fields)
    run("-m", "strong", "-n", 1, *(("--price", price) if price else ()))
    assert query(EXTRACT)[0][5] == pytest.approx(dollars)


@pytest.mark.parametrize(
    ("model", "call", "share"),
    [
        ("claude-sonnet-4-5", Call(1000, 0, cache_write_tokens=1000), 1.25),
        ("gpt-5.5", Call(1000, 0, tier="flex"), 0.5),
        ("gpt-5.5", Call(1000, 0, tier="priority"), 2.5),
        ("gpt-5.5", Call(1000, 0, tier="batch"), 0.5),
        ("grok-4.3", Call(1000, 0, tier="batch"), 0.8),
    ],
)
def test_a_list_price_has_its_own_tiers_and_cache_writes(model, call, share):
    if sys.version_info < (3, 11):  # whose list has no tiers, so that the usual shares stand in
        share = {"priority": 2, "batch": 0.5}.get(call.tier, share)
    price = list_price(model, "http://127.0.0.1:8000/v1")
    assert price.of(call) == pytest.approx(share * price.of(Call(1000, 0)))


def test_a_list_price_is_looked_up_at_each_call(monkeypatch):
    price, quote = (
        list_price("deepseek-v4-flash", "https://api.deepseek.com"),
        genai_prices.calc_price,
    )

    def at(hour):
        when = datetime(2026, 12, 30, hour, tzinfo=timezone.utc)
        monkeypatch.setattr("genai_prices.calc_price", partial(quote, genai_request_timestamp=when))
        return price.of(Call(1000, 0))

    assert at(2) == pytest.approx(2 * at(12))


@pytest.mark.parametrize("figure", [float("nan"), float("inf"), 2**64 - 1, -1, True, "9"])
def test_usage_that_cannot_be_true_is_unknown(run, server, figure):
    metered(server, {"prompt_tokens": figure, "completion_tokens": figure, "cost": figure})
    run("-m", "strong", "-n", 1)
    assert query(EXTRACT) == [(1, 0, 0, 0, 1, 0, 1)]


def test_a_bare_price_does_not_make_a_listed_judge_elsewhere_free(run):
    options = ("-m", "strong", "--judge", "gpt-4o-mini", "--price", "0,0", "--max-cost", 0.0001)
    with StandIn() as judge:
        elsewhere = ("--judge-base-url", judge.url)
        assert "$0.15 in" in run(*options, *elsewhere, "--dry-run").stdout
        assert "--max-cost" in run(*options, *elsewhere, exit_code=3).stderr
    run(*options)


def test_an_attempt_that_a_gateway_cut_counts_against_the_budget(run, server):
    server.behave = lambda call: error(504, "Idle for 60 s")
    assert "--stream" in run("-m", "strong", "--max-calls", 3, exit_code=3).stderr
    assert len(server.calls) == 3
    assert query(EXTRACT) == [(3, 0, 0, 0, 3, 0, 3)]


def writing(server, tokens_of):
    """Slow replies of so many tokens, at $10 a million. Returns what each was billed."""
    bills = []

    async def behave(call):
        tokens = min(tokens_of(len(bills)), call.body["max_tokens"]) * call.body.get("n", 1)
        bills.append(tokens / 100_000)
        await asyncio.sleep(0.05)
        usage = {"prompt_tokens": 900, "completion_tokens": tokens}
        return completion(call, answer(call), usage=usage)

    server.behave = behave
    return bills


MANY_AT_ONCE = (*THREE, "--price", "0,10", "--concurrency", 256, "--chunk-size", 3)


@pytest.mark.parametrize(
    ("most", "short_replies", "options"),
    [
        (1, 0, ()),
        (0.05, 0, ()),
        (1, 12, ()),
        (1, 0, ("--extra-body", '{"n": 4}')),
    ],
)
def test_calls_in_flight_cannot_pass_the_budget(run, server, most, short_replies, options):
    bills = writing(server, lambda number: 10 if number < short_replies else 4000)
    run(*MANY_AT_ONCE, "--max-cost", most, *options, exit_code=3)
    assert most - max(bills) - 0.001 < sum(bills) <= most


def test_a_budget_that_covers_a_run_only_slows_it(run, server):
    bills = writing(server, lambda _: 10)
    run(*MANY_AT_ONCE, "-n", 1, "--max-cost", 0.2)  # which holds four caps of 4,096 tokens
    assert len(bills) > 20
    assert len(server.stages("extract")) > server.most_in_flight > 1


def test_a_budget_below_one_reply_buys_none(run, server):
    said = run(*MANY_AT_ONCE, "--max-cost", 0.01, exit_code=3).stderr
    assert "could cost $0.041. Raise --max-cost" in " ".join(said.split())
    assert not server.calls


def test_a_budget_needs_the_price_of_a_client_too(log):
    class Client:
        model = "mine"

        def chat(self, messages, **_):
            raise AssertionError

    with pytest.raises(InputError, match="needs the price of mine"):
        gistbench.evaluate(log, {"mine": Client()}, judge="builtin:lexical", max_cost=1)


def test_a_smoke_test_has_one_budget_for_all_its_models(cli, server, log):
    options = ("--models", "strong,middling", "--datasets", log, "--base-url", server.url, "-n", 1)
    cli("smoke-test", *options)
    most = len(server.calls) - 1
    server.calls.clear()
    cli("smoke-test", *options, "--max-calls", most, exit_code=3)
    assert len(server.calls) == most
