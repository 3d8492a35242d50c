"""`--metric lift` in each command, and the commands on a board that has only one test."""

import csv
import io
from pathlib import Path

import pytest
from pytest import approx

from gistbench import load_results
from gistbench.records.board import Entry
from gistbench.tests.analysis.boards import (
    DB,
    as_json,
    board_of,
    column,
    scoring,
    write_board,
    write_lifts,
)

LIFT = ("--metric", "lift")
SCORES = {"a": scoring(*[0.5] * 10), "b": scoring(*[0.8] * 10), "c": scoring(*[0.2] * 10)}


def said(result):
    return " ".join(result.output.split())


def test_score_ranks_by_lift_with_each_of_its_options(cli):
    write_lifts({"a": [0.1, 0.1, 0.4], "b": [0.15] * 3, "c": [0.3]}, SCORES)
    assert column(board_of(cli, *LIFT), "rank") == {"c": 1, "a": 2, "b": 3}
    assert column(board_of(cli, *LIFT), "users") == {"c": 5, "a": 15, "b": 15}
    chosen = board_of(cli, *LIFT, "-m", "a", "-m", "b", "--median")
    assert column(chosen, "lift") == approx({"b": 0.15, "a": 0.1})
    shared = board_of(cli, *LIFT, "--shared-users")
    assert (shared["users"], column(shared, "lift")) == (5, approx({"c": 0.3, "b": 0.15, "a": 0.1}))
    assert "testing 3 pairs takes at least 35 users" in said(cli("score", *DB, *LIFT))


def test_an_entry_without_the_evidence_test_takes_no_shared_users_from_the_others(cli):
    write_lifts({"a": [0.1], "d": [0.2]}, SCORES)
    scores = column(board_of(cli, "--shared-users"), "score")
    assert scores == {"b": approx(0.8), "a": approx(0.5), "c": approx(0.2), "d": None}


def test_failures_slice_each_users_own_lift_by_history_length(cli):
    lengths = {f"u{n:03}": 10 if n < 3 else 20 for n in range(10)}
    write_lifts({"a": [[0.1, 0.2, 0.3, 0.4, 0.5]]}, SCORES, lengths=lengths)
    [a, *_] = board_of(cli, *LIFT, "--failures")["failure_modes"]
    slices = [(one["longest"], one["users"], one["mean"]) for one in a["by_history_length"]]
    assert slices == [(10, 3, approx(0.2)), (20, 2, approx(0.45))]


def test_compare_tests_groups_and_says_so(cli):
    write_lifts({"a": [0.2] * 5 + [0.4], "b": [0.1] * 6})
    result = as_json(cli, "compare", "a", "b")
    assert (result["metric"], result["users"], result["wins"]) == ("lift", 30, 6)
    assert (result["difference"], result["p_value"]) == approx((0.8 / 6, 2 / 64))
    text = said(cli("compare", "a", "b", *DB, "--top", 1))
    assert "a is better than b (30 users in 6 groups)" in text
    assert "W/T/L: the groups of 5 users on which A wins" in text
    assert "group 6 +0.400 +0.100 +0.300 u025, u026, u027, u028, u029" in text
    assert "IG_P" not in text


def test_the_gate_takes_six_groups_and_a_standing(cli):
    write_lifts({"old": [0.1] * 6, "new": [0.09] * 6, "few": [0.3] * 5, "cut": [0.3] * 6 + [None]})

    def gate(model, margin, exit_code):
        options = (*LIFT, "--no-worse-than", margin)
        return said(cli("compare", model, "old", *DB, *options, exit_code=exit_code))

    assert "The gate is met" in gate("new", 0.03, 0)
    assert "does not lie above -0.005" in gate("new", 0.005, 4)
    few = gate("few", 0.02, 4)
    assert "few has 25 of 30 users that old has" in few
    assert "(the 25 users in 5 groups that both have, of 30): it takes at least 30." in few
    assert "cut has no lift yet: 5 of its 35 users are unfinished" in gate("cut", 0.02, 4)
    cli("compare", "cut", "old", *DB, exit_code=3)


def test_correlate_takes_each_users_own_lift(cli):
    write_lifts({"a": [[0.1, 0.2, 0.3, 0.4, 0.5]], "b": [0.2], "c": [0.1]}, SCORES)
    Path("survey.csv").write_text("user_id,trust\nu000,1\nu001,2\nu002,3\nu003,5\nu004,4\n")
    result = as_json(cli, "correlate", "survey.csv", *LIFT, "-m", "a")
    assert (result["n"], result["rho"]) == (5, approx(1 - 6 * 2 / (125 - 5)))
    Path("arena.csv").write_text("model,elo\na,3\nb,2\nc,1\n")
    assert as_json(cli, "correlate", "arena.csv", *LIFT)["rho"] == approx(1)


def test_results_have_lift_and_each_users_group():
    write_lifts({"a": [0.3, 0.1], "b": [0.1, 0.1]}, SCORES)
    results = load_results("r.db")
    assert list(results.leaderboard("lift").model) == ["a", "b", "c"]
    assert results.compare("a", "b", metric="lift").difference[0] == approx(0.1)
    by_group = results.users().query("model == 'a'").groupby("taste_group").lift.mean()
    assert by_group.to_dict() == approx({1: 0.3, 2: 0.1})


def test_the_summary_has_lift_beside_the_score_and_seeds_do_not_narrow_it(cli):
    # Student's t for three groups is 4.303, and the standard error here 0.05 / sqrt(3).
    reach = 4.302653 * 0.05 / 3**0.5
    write_lifts({"a": [0.05, 0.1, 0.15]}, SCORES, seed=1)
    write_lifts({"a": [0.15, 0.2, 0.25], Entry("a", repeat=2): [0.25, 0.3, 0.35]}, SCORES, seed=2)
    summary = as_json(cli, "score", "--summary")
    lifts = {model["model"]: model["lift"]["log"] for model in summary["models"]}
    ci = approx([0.175 - reach, 0.175 + reach])
    assert lifts["a"] == {"mean": approx(0.175), "ci": ci, "users": 15, "seeds": 2}
    assert lifts["b"] is None
    text = cli("score", *DB, "--summary", "--format", "markdown").stdout
    assert r"| 2 | a | 0.500 ± 0.000 | +0.175 \[+0.051, +0.299\] |" in text
    rows = csv.DictReader(io.StringIO(cli("score", *DB, "--summary", "--format", "csv").stdout))
    assert [float(row["lift_ci_low"]) for row in rows if row["lift"]] == approx([0.175 - reach])

    [a, *_] = as_json(cli, "score", "--summary", *LIFT)["models"]
    assert (a["mean"], a["spread"]["log"]["seed_sd"]) == (approx(0.175), None)
    assert "±" not in cli("score", *DB, "--summary", *LIFT).stdout


def test_until_there_is_a_score_the_summary_is_by_lift(cli):
    write_lifts({"a": [0.1, 0.2]}, size=1, dataset="tiny")
    write_lifts({"a": [0.1], "b": [0.2]}, {"a": SCORES["a"]})
    summary = as_json(cli, "score", "--summary")
    assert (summary["metric"], summary["left_out"]) == ("lift", [1])
    assert column(summary, "mean") == approx({"b": 0.2, "a": 0.1})


@pytest.mark.parametrize(
    "command",
    [
        ("export", "-o", "tables"),
        ("export", "--training", "train.jsonl"),
        ("export", "--predictions", "a.jsonl", "--verified-only"),
        ("export-oracle", "-o", "oracle.json"),
        ("cite", "--judge", "builtin:lexical"),
        ("audit", "oracle"),
        ("audit", "evidence", "--judge", "builtin:lexical"),
        ("audit", "judge", "--against", 2),
    ],
)
def test_what_needs_interests_refuses_a_board_with_only_the_taste_test(cli, command):
    write_lifts({"a": [0.1]})
    write_board(SCORES, judge="other")
    result = cli(*command, *DB, "--board", 1, exit_code=2)
    assert "Board 1 has only the taste test" in said(result)


def test_a_figure_of_the_test_that_was_not_made_is_refused_with_the_remedy(cli):
    write_lifts({"a": [0.1], "b": [0.2], "c": [0.3]}, dataset="tasted")
    write_board(SCORES, holdout=0.35)
    Path("arena.csv").write_text("model,elo\na,3\nb,2\nc,1\n")
    for command, dataset, metric, remedy in [
        (("compare", "a", "b"), "log", "lift", "--only taste"),
        (("correlate", "arena.csv"), "log", "lift", "--only taste"),
        (("compare", "a", "b"), "tasted", "score", "--only evidence"),
        (("correlate", "arena.csv"), "tasted", "score", "only the taste test"),
    ]:
        assert remedy in said(cli(*command, *DB, "-d", dataset, "--metric", metric, exit_code=2))
    assert "only the taste test" in said(cli("score", *DB, "-d", "tasted", "--failures"))
    assert "It has only the taste test" in said(cli("score", *DB, "--summary"))
    assert "Lift" not in cli("compare", "a", "b", *DB, "-d", "log").stdout
