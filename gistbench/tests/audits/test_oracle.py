from itertools import combinations
from pathlib import Path
from statistics import fmean

import pytest

from gistbench.tests.stores import THREE, write_oracle

ORACLE = ("oracle", "--results-db", "r.db")


@pytest.fixture
def verified(cli):
    """A board of one user, for whom each model verifies these letters and nothing else."""

    def make(**found):
        rows = [f"{model},toy,1,{name},1,,,\n" for model, names in found.items() for name in names]
        header = "model,dataset,user_id,interest,ig_verified,is_correct,is_selected,is_backing\n"
        Path("metrics.csv").write_text(header + "".join(rows))
        cli("import", "metrics.csv", "--no-taxonomy", "--results-db", "r.db")

    return make


def test_a_leader_that_rests_on_its_own_finds_is_passed(verified, audit, cli):
    verified(a="pqrs", b="pxy", c="xy")
    result = audit(*ORACLE)
    # With a precision of 1, IG_F1 = 2 * found / (found + the oracle's size).
    assert result["scores"] == pytest.approx({"a": 8 / 10, "b": 6 / 9, "c": 4 / 8})
    without_a, without_b, _ = result["left_out"]
    assert (without_a["model"], without_a["oracle_size"]) == ("a", 3)
    assert without_a["scores"] == pytest.approx({"a": 2 / 4, "b": 1, "c": 4 / 5})
    assert without_a["kendall"] == pytest.approx(-1 / 3)
    assert [(s["overtaken"], s["by"]) for s in without_a["swaps"]] == [("a", "b"), ("a", "c")]
    assert (without_b["oracle_size"], without_b["swaps"]) == (6, [])
    assert (result["ranking_holds"], result["others_hold"]) == (False, True)
    assert "Without a in the oracle, b passes a" in cli("audit", *ORACLE).stdout


def test_a_swap_among_the_models_that_stay_is_told_apart(verified, audit):
    # The control's finds count only while b puts them in the oracle.
    verified(a="pqr", b="wxyz", c="p", **{"control:random": "wx"})
    assert audit(*ORACLE)["others_hold"] is False


def test_growth_is_the_mean_over_every_choice_of_models(verified, audit):
    found = {"a": "pqrs", "b": "pxy", "c": "xy", "d": "pz"}
    verified(**found, **{"control:random": "klm"})
    result = audit(*ORACLE)
    sizes = [
        fmean(len(set("".join(chosen))) for chosen in combinations(found.values(), k))
        for k in range(1, 5)
    ]
    assert [step["oracle_size"] for step in result["growth"]] == pytest.approx(sizes)
    assert result["last_gain"] == pytest.approx(1 / 7)  # q, r, s and z, over 4 models and 7 in all
    assert result["still_growing"] is True
    assert [one["model"] for one in result["left_out"]] == list(found)


def test_an_oracle_that_every_model_shares_holds(verified, audit, cli):
    verified(a="pqr", b="pq", c="pr")
    result = audit(*ORACLE)
    assert (result["ranking_holds"], result["last_gain"], result["still_growing"]) == (
        True,
        0,
        False,
    )
    assert "The ranking holds" in cli("audit", *ORACLE).stdout


def test_a_model_leaves_with_all_its_entries_and_no_call_is_made(run, audit, server):
    run(*THREE)
    run("-m", "strong", "--chunk-size", 50)
    server.calls.clear()
    sizes = {one["model"]: one["oracle_size"] for one in audit(*ORACLE)["left_out"]}
    assert sizes == {"strong": 2, "middling": 4, "weak": 4}
    assert server.calls == []


def test_too_few_models_are_explained(run, cli):
    run("-m", "strong")
    assert "have 1. Run 2 more" in cli("audit", *ORACLE, exit_code=2).stderr
    run("-m", "strong", *write_oracle({"u0": [1]}))
    assert "needs two that feed the oracle" in cli("audit", *ORACLE, exit_code=2).stderr


def test_a_board_whose_judge_finished_nobody_says_to_finish_it(run, cli, server):
    server.behave = lambda call: "Pardon?" if call.stage == "relevance" else None
    run(*THREE, "--skip-exam", exit_code=3)
    for command in (
        ("audit", *ORACLE),
        ("cite", "--results-db", "r.db", "--judge", "builtin:lexical"),
    ):
        assert "Finish its run first." in cli(*command, exit_code=2).stderr
