"""The taste test when a run is stopped, repeated, refused or short of context."""

import json
from functools import partial

import pytest

from gistbench.tests.known_tastes import KnownTastes
from gistbench.tests.standin import answer, completion, error
from gistbench.tests.stores import EVIDENCE_ONLY, events, groups, query, tastes

TASTE_ONLY = ("--only", "taste")


@pytest.fixture
def log():
    """Three groups. Each user has 26 visible rows."""
    return KnownTastes(users=15, rows_each=40).write("log.csv")


@pytest.fixture
def run(run):
    return partial(run, "-m", "strong", "--judge", "judge", "--pool-size", 40, "--no-taxonomy")


@pytest.fixture
def lift(scores):
    def read(store="r.db"):
        return scores(store)["strong"]["lift"], scores(store)["strong"]["lift_users"]

    return read


@pytest.fixture
def unbroken(run, server, lift):
    """The results and lift of a run that met no trouble, and its calls."""
    run(*TASTE_ONLY, "--results-db", "unbroken.db")
    keys = sorted(call.key for call in server.calls)
    server.calls.clear()
    assert lift("unbroken.db")[0] > 0
    return tastes("unbroken.db"), lift("unbroken.db"), keys


def is_profile_of(call, user):
    return call.stage == "taste" and f"[{user}-1]" in call.work


def test_budget_stops_pay_for_no_call_twice(run, server, lift, unbroken):
    for _ in range(2):
        run(*TASTE_ONLY, "--max-calls", 20, "--concurrency", 1, exit_code=3)
    assert 0 < len(tastes()) < 15
    assert lift()[0] is None
    run(*TASTE_ONLY)
    assert (tastes(), lift(), sorted(call.key for call in server.calls)) == unbroken


def test_a_failed_call_leaves_no_lift_until_it_is_made(run, server, lift, unbroken):
    server.behave = lambda call: error(500, "Down") if is_profile_of(call, "u3") else None
    assert "1 user of 15 unfinished" in run(*TASTE_ONLY, "--retries", 0, exit_code=3).stderr
    assert (lift()[0], events()) == (None, [("failed_taste_call", "strong", "u3")])
    server.behave = lambda call: None
    server.calls.clear()
    run(*TASTE_ONLY)
    assert (tastes(), lift(), len(server.calls)) == (*unbroken[:2], 3)


def test_unjudged_items_are_asked_again_and_the_profiles_are_not(run, server, lift, unbroken):
    server.behave = lambda call: "Pardon?" if "Chess videos" in call.interests else None
    assert "hidden items of strong unjudged" in run(*TASTE_ONLY, exit_code=3).stderr
    assert lift()[0] is None
    server.behave = lambda call: None
    server.calls.clear()
    run(*TASTE_ONLY)
    assert (tastes(), lift()) == unbroken[:2]
    assert all("Chess videos" in call.interests for call in server.calls)


def test_a_smaller_run_has_lift_after_a_larger_one_that_stopped(run, lift):
    run(*TASTE_ONLY, "-n", 5, "--results-db", "small.db")
    run(*TASTE_ONLY, "--max-calls", 35, "--concurrency", 1, exit_code=3)
    run(*TASTE_ONLY, "-n", 5)
    assert lift() == lift("small.db")
    assert lift()[1] == 5


def test_a_removal_keeps_the_items_of_results_that_count_again_later(
    run, server, cli, lift, unbroken
):
    last = groups("unbroken.db")[2][0]
    server.behave = lambda call: error(500, "Down") if is_profile_of(call, last) else None
    run(*TASTE_ONLY, "--retries", 0, exit_code=3)
    server.behave = lambda call: None
    run(*TASTE_ONLY, "-n", 5, "-m", "weak")
    cli("store", "remove", "--results-db", "r.db", "-m", "weak", "--yes")
    run(*TASTE_ONLY)
    assert (tastes(), lift()) == unbroken[:2]


def test_a_fresh_run_that_stopped_has_no_lift_and_goes_on(run, server, lift, unbroken):
    server.behave = lambda call: '{"likes": ["Opera"]}' if call.stage == "taste" else None
    run(*TASTE_ONLY)
    server.behave = lambda call: None
    server.calls.clear()
    run(*TASTE_ONLY, "--fresh", "--max-calls", 30, "--concurrency", 1, exit_code=3)
    assert lift()[0] is None
    run(*TASTE_ONLY, "--fresh")
    assert (tastes(), lift(), sorted(call.key for call in server.calls)) == unbroken


def test_a_fresh_run_of_one_test_puts_the_other_out_of_date(run, server, lift):
    run("-n", 5)
    before = lift()
    said = run("-n", 5, "--fresh", *EVIDENCE_ONLY).stderr
    assert "since its taste test of 5 users" in said
    assert lift()[0] is None
    server.calls.clear()
    run("-n", 5)
    assert (lift(), len(server.stages("taste")), server.stages("extract")) == (before, 5, [])


def test_an_endpoint_that_refuses_every_call_stops_the_run(run, server, lift, unbroken):
    server.behave = lambda call: completion(call, None, finish="content_filter")
    assert "Every taste prompt sent to strong" in run(*TASTE_ONLY, exit_code=1).stderr
    assert (tastes(), groups()) == ({}, [])
    server.behave = lambda call: None
    run(*TASTE_ONLY)
    assert (tastes(), lift()) == unbroken[:2]


def test_one_refusal_counts_against_the_model_even_if_it_comes_first(run, server, lift, unbroken):
    first = groups("unbroken.db")[0][0]
    server.behave = lambda call: (
        completion(call, None, finish="content_filter") if is_profile_of(call, first) else None
    )
    run(*TASTE_ONLY, "--concurrency", 1)
    failed = query("SELECT user_id, likes, failure FROM taste_results WHERE failure NOT NULL")
    assert (failed, lift()[1]) == ([(first, "[]", "refused or filtered")], 15)


@pytest.mark.parametrize("second", [TASTE_ONLY, EVIDENCE_ONLY])
def test_another_served_model_stops_the_run(run, server, second):
    run(*TASTE_ONLY, "-n", 5)
    before = tastes()
    server.behave = lambda call: (
        completion(call, answer(call), model="strong-2") if call.model == "strong" else None
    )
    assert "now served as strong-2" in run(*second, exit_code=1).stderr
    assert (tastes(), query("SELECT * FROM results")) == (before, [])


def test_one_overflow_halves_everybodys_rows_also_across_a_resume(run, server):
    run(*TASTE_ONLY, "--chunk-size", 4, "--results-db", "short.db")
    last = groups("short.db")[2][-1]

    def overflow(call):
        if call.stage == "taste" and f"[{last}-" in call.work and len(call.items) > 12:
            return error(400, "Too long", code="context_length_exceeded")
        return None

    server.behave = overflow
    run(*TASTE_ONLY, "--chunk-size", 8, "--max-calls", 60, exit_code=3)
    run(*TASTE_ONLY, "--chunk-size", 8)
    assert {user: own for (_, user), own in tastes().items()} == {
        user: own for (_, user), own in tastes("short.db").items()
    }


def test_empty_taste_replies_are_not_hidden_by_many_good_chunks(run, server):
    def behave(call):
        usage = {"completion_tokens": 1}
        return completion(call, "", usage=usage) if call.stage == "taste" and call.items else None

    server.behave = behave
    said = run("-n", 1, "--chunk-size", 2).stderr
    assert "against the model: 1 of 1 taste prompt for strong" in said


def test_store_list_counts_the_taste_tests_users(run, server, cli):
    server.behave = lambda call: error(500, "Down") if is_profile_of(call, "u3") else None
    run(*TASTE_ONLY, "--retries", 0, exit_code=3)
    listing = ("store", "list", "--results-db", "r.db")
    [entry] = json.loads(cli(*listing, "--json").stdout)["boards"][0]["entries"]
    assert (entry["results"], entry["taste_finished"], entry["taste_due"]) == (14, 14, 15)
    assert "14 of 15" in cli(*listing).stdout
