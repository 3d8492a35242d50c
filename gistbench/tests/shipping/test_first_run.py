"""A run with no set-up: its store, its estimate, its inherited flags, and what comes next."""

import json
import re
import shlex
from functools import partial
from pathlib import Path

import pytest

from gistbench.tests import stores
from gistbench.tests.standin import write_rows

query = partial(stores.query, store="results.db")
SMALL = ("-n", 5, "--pool-size", 60)


@pytest.fixture
def run(gistbench):
    return partial(gistbench, "run")


def signatures():
    return [signature for (signature,) in query("SELECT signature FROM boards")]


def estimated_calls(said):
    return int(re.search(r"about ([\d,]+) calls?", said)[1].replace(",", ""))


def next_command(result):
    return shlex.split(result.stderr.splitlines()[-1])[1:]


def test_each_run_ends_with_the_command_that_leads_on_to_profiles(run, cli):
    first = run("-m", "strong", "-n", 20, "--pool-size", 60)
    assert re.search(r"Lift +95% CI +IG_P +IS\n", first.stdout)
    assert "not ranked" not in first.stdout and "Need 3 models" in first.stdout
    assert first.stderr.index("new board") < first.stderr.index("Estimate for")
    names = {"OTHER": "weak", "JUDGE": "judge"}
    second = cli(*(names.get(word, word) for word in next_command(first)))
    assert "pool60" in signatures()[1]
    cli(*next_command(second))
    assert len(Path("profiles.jsonl").read_text().splitlines()) == 25


def test_every_command_finds_the_default_store(taste, cli, monkeypatch):
    monkeypatch.setenv("GISTBENCH_RESULTS_DB", "elsewhere.db")
    taste("-m", "strong", "-m", "weak")
    assert not Path("results.db").exists()
    assert "strong" in cli("score").stdout + cli("store", "list").stdout
    assert "mean lift of A - B" in cli("compare", "strong", "weak").stdout


def test_the_verdict_prices_a_thousand_profiles(taste, cli, server):
    shown = taste("-m", "strong", "-m", "baseline:keywords", "--price", "2,10").stdout
    tokens = query("SELECT input_tokens, output_tokens FROM spending WHERE stage = 'taste'")[0]
    cost = (2 * tokens[0] + 10 * tokens[1]) / 1e6 / 25 * 1000
    assert f"${cost:.2f} with strong, nothing with baseline:keywords" in " ".join(shown.split())
    models = json.loads(cli("score", "--json").stdout)["boards"][0]["models"]
    assert sorted(one["cost_per_1000_profiles"] for one in models) == [0, pytest.approx(cost)]


# The estimate


@pytest.mark.parametrize(
    "change", [("--is-sample", 1), ("--test-set-size", 20), ("--holdout", 0.3)]
)
def test_the_estimate_leaves_out_what_is_cached(run, server, change):
    options = ("-m", "strong", "--judge", "judge", *SMALL)
    whole = estimated_calls(run(*options).stderr)
    server.calls.clear()
    said = run(*options, *change, "--chunk-size", 100).stderr
    if "Estimate" in said:
        assert estimated_calls(said) == pytest.approx(len(server.calls), rel=0.25)
        assert estimated_calls(said) < whole
    else:
        assert not server.calls


def test_a_dry_run_changes_no_cache(run):
    run("-m", "strong", *SMALL)
    before = stores.query("SELECT * FROM sources", store="results.db.cache")
    run("-m", "weak", "--base-url", "http://127.0.0.1:9/v1", "--judge", "j", "--dry-run")
    assert stores.query("SELECT * FROM sources", store="results.db.cache") == before


@pytest.mark.parametrize(
    ("price", "flags", "answer", "asks"),
    [
        ("900,900", (), False, True),
        ("900,900", (), True, True),
        ("900,900", ("--yes",), True, False),
        ("900,900", ("--max-cost", 10**6), True, False),
        ("1,1", (), True, False),
    ],
)
def test_a_terminal_is_asked_before_a_large_bill(
    taste, server, monkeypatch, price, flags, answer, asks
):
    asked = []
    monkeypatch.setattr("gistbench.cli.spending._can_ask", lambda: True)
    monkeypatch.setattr("click.confirm", lambda *_, **__: asked.append(len(server.calls)) or answer)
    taste("-m", "strong", "--price", price, *flags, exit_code=0 if answer else 1)
    assert asked == [0] * asks
    assert bool(server.calls) == Path("results.db").exists() == answer


# Forgotten flags


@pytest.mark.parametrize(
    "flags",
    [
        ("--seed", 7, "--is-sample", 2, "--holdout", 0.2),
        ("--threshold", "min-explicit=3", "--no-taxonomy"),
        ("--no-judge",),
        ("--holdout", 0, "--judge-max-tokens", 900, "--mapper", "builtin:lexical"),
        ("--taxonomy", "two.csv"),
    ],
)
@pytest.mark.parametrize("judge", [(), ("--judge", "judge")])
def test_forgotten_flags_are_taken_from_the_latest_board(run, flags, judge):
    Path("two.csv").write_text("category_id,category_name\n1,Games\n2,Sports\n")
    run("-m", "strong", "--judge", "judge", *SMALL, *flags)
    assert "As on board 1: " in run("-m", "weak", "-n", 5, *judge).stderr
    assert len(signatures()) == 1


def test_a_flag_that_is_given_starts_a_board_and_says_why(run):
    run("-m", "strong", "--judge", "judge", *SMALL)
    said = run("-m", "strong", "-n", 1, "--seed", 7).stderr
    assert "seed is 7, not 42" in said and "pool1000, not 5of50,pool60" in said
    assert "new board" not in run("-m", "weak", *SMALL).stderr  # which fits the first


def test_new_board_takes_the_defaults(run):
    run("-m", "strong", "--judge", "judge", *SMALL)
    run("-m", "strong", "-n", 1, "--new-board")
    assert "judge:strong|" in signatures()[1] and "pool1000" in signatures()[1]


def test_a_log_that_has_grown_keeps_its_judge_and_settings(run, log):
    run("-m", "strong", "--judge", "judge", *SMALL)
    with log.open("a") as file:
        file.write("u0,new,#chess new,explicit_positive,99\n")
    assert "its rows have changed" in run("-m", "strong", "-n", 5).stderr
    before, after = (signature.partition("|")[2] for signature in signatures())
    assert before == after


def test_a_log_is_read_as_its_last_run_read_it(run, log):
    write_rows(log, [("u", str(n), "#chess", "watch", n) for n in range(9)])
    run("-m", "strong", "--judge", "judge", "--signal", "watch=implicit_positive")
    assert "as its last run did, with --signal" in run("-m", "weak").stderr
    assert len(signatures()) == 1


def test_an_inherited_holdout_is_no_word_for_what_predictions_saw(run, taste):
    taste("-m", "strong", "--holdout", 0.2)
    Path("p.jsonl").write_text('{"user_id": "u0", "likes": ["Chess"]}')
    assert "may have seen" in run("-m", "mine", "--predictions", "p.jsonl", exit_code=2).stderr


def test_help_shows_a_dozen_flags_and_help_all_the_rest(cli):
    short, whole = (
        set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", cli("run", flag).stdout, re.MULTILINE))
        for flag in ("--help", "--help-all")
    )
    assert len(short - {"--help-all"}) == 12
    assert short < whole and "--pool-size" in whole
