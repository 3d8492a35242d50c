import csv
import json

import numpy as np
import pytest
import scipy.stats
from pytest import approx

from gistbench.records.board import Entry
from gistbench.records.rule import EvidenceRule
from gistbench.tests.analysis.boards import DB, as_json, good, scoring, write_board

A = (0.9, 0.8, 0.5, 0.7, 0.2, 0.6, 0.9, 0.4)
B = (0.5, 0.6, 0.5, 0.4, 0.7, 0.5, 0.3, 0.4)
THREE = {"a": scoring(*A), "b": scoring(*B), "c": scoring(*[0.1] * 8)}


def test_two_models(cli):
    write_board(THREE)
    result = as_json(cli, "compare", "a", "b", "--top", 2)
    differences = np.subtract(A, B)
    exact = scipy.stats.permutation_test([differences], np.mean, permutation_type="samples")
    assert result["difference"] == approx(1.1 / 8)
    assert result["p_value"] == approx(exact.pvalue)
    assert result["ci"][0] < 0 < result["difference"] < result["ci"][1]
    assert (result["wins"], result["ties"], result["losses"]) == (5, 2, 1)
    largest = [(gap["user_id"], gap["difference"]) for gap in result["largest"]]
    assert largest == [("u006", approx(0.6)), ("u004", approx(-0.5))]
    assert result["by_metric"]["ig_f1"] == 0
    assert "a and b cannot be told apart (8 users)." in cli("compare", "a", "b", *DB).stdout


def test_the_order_turns_the_sign(cli):
    write_board(THREE)
    forward, back = as_json(cli, "compare", "a", "c"), as_json(cli, "compare", "c", "a")
    assert back["difference"] == -forward["difference"]
    assert back["ci"] == approx([-end for end in reversed(forward["ci"])], abs=1e-12)
    assert (back["p_value"], back["losses"]) == (forward["p_value"], 8)
    assert "a is better than c" in cli("compare", "c", "a", *DB).stdout


def test_several_models_are_holm_corrected(cli):
    write_board(THREE)
    result = as_json(cli, "compare", "a", "c", "b")
    pairs = {(pair["a"], pair["b"]): pair for pair in result["comparisons"]}
    assert list(pairs) == [("a", "c"), ("a", "b"), ("c", "b")]
    assert pairs["a", "c"]["p_uncorrected"] == 2 / 256
    assert result["p_value"] == pairs["a", "c"]["p_value"] == 6 / 256
    assert pairs["a", "b"]["p_value"] == pairs["a", "b"]["p_uncorrected"]


def test_an_entry_against_itself(cli):
    write_board(THREE)
    result = as_json(cli, "compare", "a", "a")
    assert [result[key] for key in ("difference", "ci", "p_value", "ties")] == [0, [0, 0], 1, 8]


def test_only_shared_users_are_compared(cli):
    write_board({**THREE, Entry("a", max_history=5): scoring(0.1, 0.2)})
    result = as_json(cli, "compare", "a", "a[history=5]")
    assert (result["users"], result["difference"]) == (2, approx(0.7))
    assert "the 2 users that both have, of 8" in cli("compare", "a", "a[history=5]", *DB).stdout


def test_without_a_judge_ig_f1_is_compared(cli):
    profiles = {"a": {"u": [good(1), good(2)]}, "b": {"u": [good(1)]}, "c": {"u": []}}
    write_board(profiles, use_judge=False)
    result = as_json(cli, "compare", "a", "b")
    assert (result["metric"], result["difference"]) == ("ig_f1", approx(1 / 3))
    assert result["by_metric"]["score"] is None


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"judge": "other"}, "differ in judge (judge vs other)."),
        ({"seed": 1}, "differ in seed (42 vs 1)."),
        ({"pool_size": 9}, "differ in IS settings (5of50,pool1000 vs 5of50,pool9)."),
        ({"rule": EvidenceRule(max_implicit_negative=9)}, "differ in rule ("),
        ({"dataset": "yelp"}, "differ in data (log@log000000000 vs yelp@yelp00000000)."),
    ],
)
@pytest.mark.parametrize("options", [(), ("--board", 1)])
def test_different_boards_are_refused(cli, settings, named, options):
    write_board(THREE)
    write_board({"d": scoring(*A)}, judge="far", seed=5, max_backing=2)
    write_board({"d": scoring(*A)}, **settings)
    assert named in cli("compare", "a", "d", *DB, *options, exit_code=2).stderr


def test_the_board_that_has_both_is_found(cli):
    write_board(THREE)
    write_board({"a": scoring(*A)}, judge="other")
    assert as_json(cli, "compare", "a", "b")["board"] == 1
    write_board({"b": scoring(*B)}, judge="other")
    assert "--board N" in cli("compare", "a", "b", *DB, exit_code=2).stderr
    assert "Need 3 models" in cli("compare", "a", "b", *DB, "--board", 2, exit_code=2).stderr


@pytest.mark.parametrize(
    ("models", "message"), [(["a"], "at least two"), (["a", "bb"], "Did you mean 'b'?")]
)
def test_bad_names(cli, models, message):
    write_board(THREE)
    assert message in cli("compare", *models, *DB, exit_code=2).stderr


def gate(cli, *arguments, exit_code):
    result = cli("compare", *arguments, *DB, "--json", exit_code=exit_code)
    return json.loads(result.stdout), result.stderr


def test_the_gate_is_on_the_interval_and_not_on_the_mean(cli):
    old = scoring(*[0.6] * 100)
    write_board({"new": scoring(*[0.54, 0.64] * 50), "old": old, "other": old})
    # new - old is -0.01, and 3.6% of users may lose 0.6 unseen: the interval starts at -0.031.
    found, _ = gate(cli, "new", "old", "--no-worse-than", 0.05, exit_code=0)
    assert found["gate"] == {"margin": 0.05, "passed": True}
    found, message = gate(cli, "new", "old", "--no-worse-than", 0.02, exit_code=4)
    assert found["gate"] == {"margin": 0.02, "passed": False}
    assert "does not lie above -0.02" in message
    gate(cli, "other", "old", "--no-worse-than", 0, exit_code=4)
    assert gate(cli, "new", "old", exit_code=0)[0]["gate"] is None
    shown = cli("compare", "new", "old", *DB, "--no-worse-than", 0.05, "--format", "csv").stdout
    assert next(csv.DictReader(shown.splitlines()))["gate_passed"] == "true"
    for wrong in (("other", "--no-worse-than", 0.05), ("--no-worse-than", -0.05)):
        cli("compare", "new", "old", *wrong, *DB, exit_code=2)


def test_too_few_users_never_pass_the_gate(cli):
    for users, exit_code in ((5, 4), (6, 0)):
        old = scoring(*[0.2] * users)
        write_board({"new": scoring(*[0.9] * users), "old": old, "other": old})
        found, message = gate(cli, "new", "old", "--no-worse-than", 0.05, exit_code=exit_code)
        assert found["too_few_users"] is ("at least 6 users, not 5" in message) is (users == 5)
        assert ("Too few users to tell" in cli("compare", "new", "old", *DB).stdout) is (users == 5)
