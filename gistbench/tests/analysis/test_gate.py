"""A gate is passed only by an entry that is shown to be no worse."""

import json
import shlex

import numpy as np
import pytest
from pytest import approx

import gistbench
from gistbench.errors import GateError, InputError
from gistbench.metrics import METRICS
from gistbench.records.board import Entry
from gistbench.stats import Interval, allowing_for_unseen, bootstrap_interval
from gistbench.tests.analysis.boards import DB, as_json, board_of, scoring, write_board, write_lifts
from gistbench.tests.standin import error, write_log
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, predict

OF_EVIDENCE = [key for key, metric in METRICS.items() if not metric.held_out]
OF_TASTE = [key for key, metric in METRICS.items() if metric.held_out]


def gate(cli, *arguments, margin=0.02, exit_code):
    result = cli("compare", *arguments, *DB, "--no-worse-than", margin, exit_code=exit_code)
    return " ".join(result.output.split())


def test_a_model_whose_calls_failed_passes_on_no_metric(run, cli, server):
    write_log(users=10)

    def behave(call):
        fails = call.model == "strong" and any(f"-{user}-" in call.work for user in (1, 2, 3))
        return error(500, "Down") if fails else None

    server.behave = behave
    run(*THREE, *EVIDENCE_ONLY, "--retries", 0, exit_code=3)
    for metric in OF_EVIDENCE:
        said = gate(cli, "strong", "weak", "--metric", metric, margin=0.9, exit_code=4)
        assert "strong has 7 of 10 users in the evidence test, since calls or the judge" in said
    server.behave = lambda call: None
    run(*THREE, *EVIDENCE_ONLY)
    assert "The gate is met" in gate(cli, "strong", "weak", exit_code=0)


def test_the_new_entry_needs_every_user_of_the_old(cli):
    old = scoring(*[0.1] * 30)
    write_board({"new": scoring(*[0.9] * 8), "old": old, "other": old})
    assert "new has 8 of 30 users that old has" in gate(cli, "new", "old", exit_code=4)
    gate(cli, "other", "new", margin=0.99, exit_code=0)


def test_an_entry_with_none_of_the_users_fails_the_gate(cli):
    write_board({"new": {"else": []}, **dict.fromkeys(["old", "b", "c"], scoring(*[0.1] * 8))})
    assert "new has 0 of 8 users" in gate(cli, "new", "old", exit_code=4)


@pytest.mark.parametrize("metric", OF_TASTE)
def test_it_needs_every_group_of_the_old_too(cli, metric):
    write_lifts({"new": [0.4] * 6, "old": [0.1] * 8})
    said = gate(cli, "new", "old", "--metric", metric, exit_code=4)
    assert "new has 30 of 40 users that old has" in said


def test_users_whom_predictions_leave_out_help_nobody_through(run, cli):
    write_log(users=10)
    run(*THREE, *EVIDENCE_ONLY)
    run(*predict({"u0": {}}, "one"), *EVIDENCE_ONLY)
    assert "one has 1 of 10 users" in gate(cli, "one", "weak", margin=0.9, exit_code=4)
    assert "at least 6 users, not 1" in gate(cli, "weak", "one", exit_code=4)


@pytest.mark.parametrize(("users", "exit_code"), [(10, 4), (100, 4), (150, 0)])
def test_equal_scores_pass_only_on_enough_users(cli, users, exit_code):
    write_board(dict.fromkeys(["new", "old", "other"], scoring(*[0.75] * users)))
    result = cli(
        "compare", "new", "old", *DB, "--no-worse-than", 0.02, "--json", exit_code=exit_code
    )
    reach = 0.75 * (1 - 0.025 ** (1 / users))
    assert json.loads(result.stdout)["ci"] == approx([-reach, reach])


def test_no_interval_of_scores_is_without_width(cli):
    write_board(dict.fromkeys(["new", "old", "other"], scoring(*[0.5] * 10)))
    assert board_of(cli)["models"][0]["ci"] == approx([0.3458, 0.6542], abs=1e-4)
    assert as_json(cli, "compare", "new", "old")["ci"] == approx([-0.1542, 0.1542], abs=1e-4)


def test_equal_lift_passes_only_on_enough_users(cli):
    write_lifts({"new": [0.3] * 6, "old": [0.3] * 6})
    assert "[-0.035, +0.035]" in gate(cli, "new", "old", exit_code=4)  # 0.3 of 11.6%
    gate(cli, "new", "old", margin=0.04, exit_code=0)


@pytest.mark.parametrize("users", [10, 30, 100])
def test_a_change_that_empties_some_profiles_seldom_passes(users):
    rng, passed = np.random.default_rng(0), 0
    for _ in range(100):  # 4% of profiles lose 0.75, so the true gap is -0.03
        gaps = np.where(rng.random(users) < 0.04, -0.75, rng.normal(0, 0.005, users))
        ci = bootstrap_interval(list(gaps), Interval(-1, 1))
        passed += allowing_for_unseen(ci, gaps.mean(), users, Interval(-0.75, 0.75)).low > -0.02
    assert passed <= 3


def test_an_entry_is_no_gate_for_itself(cli):
    write_board(dict.fromkeys([Entry("m", given_label="old"), "b", "c"], scoring(*[0.5] * 8)))
    for name in ("old", "m"):
        assert "two different ones" in gate(cli, name, "old", exit_code=2)


def test_python_has_the_same_gate():
    old = scoring(*[0.1] * 30)
    write_board({"new": scoring(*[0.9] * 30), "few": scoring(*[0.9] * 8), "old": old, "c": old})
    results = gistbench.load_results("r.db")
    assert results.compare("new", "old", no_worse_than=0.02).difference[0] == approx(0.8)
    with pytest.raises(GateError, match="8 of 30 users"):
        results.compare("few", "old", no_worse_than=0.02)
    for other, margin in (("new", 0.02), ("old", 2), ("old", float("nan"))):
        with pytest.raises(InputError):
            results.compare("new", other, no_worse_than=margin)


@pytest.mark.parametrize("judge", ["a", "self"])
def test_its_own_judge_never_wins(cli, judge):
    profiles = {
        name: scoring(*[score] * 8) for name, score in zip("abc", (0.9, 0.5, 0.2), strict=True)
    }
    write_lifts({"a": [0.3] * 6, "b": [0.1] * 6}, profiles, judge=judge)
    board = board_of(cli)
    by_lift, by_score, _ = board["verdict"]
    assert board["best_by_lift"] is None and board["models"][0]["judged_itself"]
    for paragraph in (by_lift, by_score):
        assert "no winner" in paragraph and "judged itself" in paragraph
    for metric in ("score", "lift"):
        assert "not met: a judged itself" in gate(cli, "a", "b", "--metric", metric, exit_code=4)
        assert "is better" not in cli("compare", "a", "b", *DB, "--metric", metric).stdout
    for kind in ("csv", "markdown", "latex"):
        for summary in ((), ("--summary",)):
            assert "never the winner" in cli("score", *DB, *summary, "--format", kind).stdout


def test_the_commands_that_are_given_judge_the_board_again(run, cli, server):
    run("-m", "strong", "-n", 3, "--seed", 7, "--chunk-size", 9, *EVIDENCE_ONLY)
    run("-m", "weak", "-m", "middling", "--judge", "strong", "-n", 3, "--seed", 7, *EVIDENCE_ONLY)
    lines = cli("score", *DB).stderr.splitlines()
    server.calls.clear()
    for line in (one for one in lines if one.startswith("  gistbench run")):
        cli(*shlex.split(line.replace("OTHER_MODEL", "judge"))[1:])
    assert {call.model for call in server.calls} == {"judge"}
    assert "best supports the interests of" in " ".join((board := board_of(cli))["verdict"])
    assert (board["board"], board["users"], len(board["models"])) == (2, 3, 3)
