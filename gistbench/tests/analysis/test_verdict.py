"""The verdict and the one table, on boards whose lifts and scores are written out."""

import csv
import io
import json
from pathlib import Path

import pytest
from pytest import approx

from gistbench.records.taste import TasteProfile, TasteResult
from gistbench.tests.analysis.boards import (
    DB,
    board_of,
    column,
    liked,
    scoring,
    with_lift,
    write_board,
    write_lifts,
)

# Eight groups: enough for three pairs to be told apart.
HIGH = [0.19, 0.21] * 4
LOW = [0.09, 0.11] * 4
NONE = [-0.01, 0.01] * 4
SCORES = {"a": scoring(*[0.5] * 10), "b": scoring(*[0.8] * 10), "c": scoring(*[0.2] * 10)}


@pytest.fixture
def verdict(cli):
    """`best_by_lift`, and all that the verdict says."""

    def read(*options):
        board = board_of(cli, *options)
        return board["best_by_lift"], " ".join(board["verdict"])

    return read


def test_it_names_the_best_by_lift_and_then_by_score_and_says_which_to_use(cli):
    write_lifts({"a": HIGH, "b": LOW, "c": NONE}, SCORES)
    board = board_of(cli)
    of_taste, of_evidence, advice = board["verdict"]
    assert board["best_by_lift"] == "a"
    assert of_taste.startswith("a knows these users best: lift +0.200 (95% CI +0.1")
    assert of_taste.endswith("on 40 users. Its lead over b and c is real.")
    assert of_evidence == (
        "The evidence best supports the interests of b: 0.800 by the paper's score, on 10 users. "
        "Its lead over a and c is real."
    )
    assert advice.startswith("Choose a model by lift")
    assert column(board, "rank") == {"b": 1, "a": 2, "c": 3}


@pytest.mark.parametrize("metric", ["lift", "ig_precision", "taste_auc"])
def test_the_verdict_is_the_same_whatever_ranks(verdict, metric):
    write_lifts({"a": HIGH, "b": LOW, "c": NONE}, SCORES)
    assert verdict("--metric", metric) == verdict()


def test_a_lead_that_could_be_chance_comes_with_the_users_that_it_would_take(verdict):
    # The gaps have mean 0.01 and variance 0.0025 * 8 / 7: (1.960 + 0.842)^2 * 28.57 is 225 groups.
    write_lifts({"a": [0.26, 0.16] * 4, "b": [0.2] * 8})
    best, text = verdict()
    assert best == "a"
    assert "Its lead over b could be chance: it would take about 1,100 users to tell." in text


def test_equal_lifts_are_level(verdict):
    write_lifts({"a": HIGH, "b": HIGH, "c": NONE})
    assert "on 40 users. It is level with b." in verdict()[1]


def test_one_model_is_compared_with_chance_and_needs_no_oracle(verdict):
    write_lifts({"a": HIGH, "control:random": NONE}, {"a": SCORES["a"]})
    best, text = verdict()
    assert best == "a"
    assert "a knows these users better than chance" in text
    assert "There is no score yet. Need 3 models to build oracle, have 1." in text


@pytest.mark.parametrize(
    ("lifts", "advice"),
    [
        ({"a": [0.06, -0.04] * 4, "b": NONE}, "It would take about 1,100 users to tell."),
        ({"a": NONE}, None),
        ({"a": NONE, "control:random": [0.06, -0.04] * 4}, None),
    ],
)
def test_nobody_may_be_above_chance(verdict, lifts, advice):
    write_lifts(lifts)
    best, text = verdict()
    assert best is None
    assert text.startswith("Nobody is above chance on these users.")
    assert advice in text if advice else "would take" not in text


def spiteful(user):
    """A profile that says nothing of its own user's items, and is wrong about all others'."""
    others = (liked(f"u{n:03}") for n in range(40) if f"u{n:03}" != user)
    return TasteResult(TasteProfile((), ("Jazz",)), about_dislikes=frozenset().union(*others))


@pytest.mark.parametrize(
    ("leader", "lifts", "reason"),
    [
        ("control:everything", HIGH, "it is a control"),
        ("a", [0.5, -0.25] * 4, "that could be chance"),
        ("a", [spiteful] * 8, "it orders its own users' items no better than chance"),
        ("judge", HIGH, "it judged itself"),
    ],
)
def test_a_leader_that_is_no_winner_does_not_promote_the_runner_up(verdict, leader, lifts, reason):
    write_lifts({leader: lifts, "b": LOW})
    best, text = verdict()
    assert best is None
    assert text.startswith(f"There is no winner by lift. {leader} has the highest")
    assert f"but {reason}" in text


def test_the_median_of_under_six_groups_shows_nothing(verdict):
    write_lifts({"a": HIGH[:5]})
    assert verdict("--median")[0] is None
    write_lifts({"a": HIGH[:6]})
    assert verdict("--median")[0] == "a"


def test_a_self_judged_board_has_no_winner(verdict):
    write_lifts({"a": HIGH}, judge="self")
    best, text = verdict()
    assert (best, "it judged itself" in text) == (None, True)


def test_a_small_run_does_not_win_by_having_easier_users(cli, verdict):
    write_lifts({"a": HIGH[:4], "b": [0.3] * 4 + [0.0] * 4})
    best, text = verdict()
    assert (best, "b was tested on other users" in text) == (None, True)
    assert "20–40 users for taste" in cli("score", *DB).stdout
    assert verdict("--shared-users")[0] == "b"


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (None, "5 of its 40 users are unfinished"),
        (lambda user: with_lift(user, 0.2, unjudged=24), "the judge left 3% of its items unjudged"),
    ],
)
def test_an_unfinished_entry_has_no_standing(cli, verdict, last, reason):
    write_lifts({"a": [*HIGH[:7], last], "b": LOW})
    best, text = verdict()
    assert best == "b"
    assert f"a has no standing in the taste test: {reason}." in text
    for options in ((), ("--shared-users",)):
        board = board_of(cli, *options)
        assert column(board, "lift") == {"b": approx(0.1), "a": None}
        assert column(board, "lift_users") == {"b": 40, "a": 0}
        assert column(board, "rank") == {"b": 1, "a": None}


def test_two_percent_unjudged_keeps_a_standing(verdict):
    write_lifts({"a": [*HIGH[:7], lambda user: with_lift(user, 0.2, unjudged=16)]})
    assert verdict()[0] == "a"


def test_under_five_users_there_is_no_lift_but_there_is_a_reason(cli, verdict):
    write_lifts({"a": [0.1, 0.2, 0.3]}, size=1)
    assert verdict()[1].startswith("There is no lift: it takes 5 users")
    [model] = board_of(cli)["models"]
    assert (model["lift"], model["taste_auc"]) == (None, approx(0.7))


@pytest.mark.parametrize(
    ("covered", "said"),
    [
        # 20 of 51 items, and none of the others': 0.5 + 20 / 51 / 2
        ({"a": HIGH, "b": LOW}, "a is best at recognising a user's feed: identity AUC 0.696"),
        ({"a": HIGH}, "a recognises a user's feed better than chance"),
        ({"a": [0.0] * 8}, "No model is shown to be best"),
        ({"a": LOW, "control:everything": HIGH}, "No model is shown to be best"),
    ],
)
def test_a_log_with_one_signal_can_only_show_who_recognises_a_feed(verdict, covered, said):
    write_lifts(covered, disliked="explicit_positive")
    best, text = verdict()
    assert best is None
    assert text.startswith("This log has one signal")
    assert said in text


def test_a_board_with_one_test_says_which_it_lacks(verdict):
    write_board(SCORES, holdout=0.35)
    assert verdict()[1].startswith("There is no lift, since the taste test was not made.")
    assert "Choose a model by lift" not in verdict()[1]
    write_lifts({"a": HIGH}, dataset="other")
    assert "no user has been through the evidence test" in verdict("-d", "other")[1]


@pytest.mark.parametrize(
    ("control", "said"),
    [([0.9] * 10, "does as well"), ([0.9, 0.6] * 5, "does about as well"), ([0.1] * 10, None)],
)
def test_a_control_that_reaches_the_top_score_is_a_limit_and_no_winner(verdict, control, said):
    write_board({**SCORES, "control:everything": scoring(*control)})
    text = verdict()[1]
    assert "The evidence best supports the interests of b: 0.800" in text
    limit = f"control:everything {said} while understanding nobody, which is a limit of that score"
    assert limit in text if said else "control" not in text


def test_scores_of_zero_have_no_winner(verdict):
    write_board({model: scoring(0, 0) for model in "abc"})
    assert "The evidence supports nobody's interests" in verdict()[1]


def test_the_verdict_comes_first_and_one_table_follows(cli):
    write_lifts({"a": [0.2] * 8, "b": LOW, "c": NONE}, SCORES)
    text = cli("score", *DB, "--format", "markdown").stdout
    assert text.startswith("a knows these users best")
    assert [line for line in text.splitlines() if line.startswith("##")] == [
        "## log (board 1): means over 40 users for taste, and 10 users for evidence, "
        "ranked by score"
    ]
    assert "| Model | Lift | 95% CI | Score | 95% CI | Ties | IG_P | IG_R | IG_F1 | IS |" in text
    assert r"| 2 | a | +0.200 | \[+0.200, +0.200\] | 0.500 | 0.346–0.654 | - | 1.000 |" in text
    latex = cli("score", *DB, "--format", "latex").stdout
    assert r"2 & a & \textbf{+0.200} & {[}+0.200, +0.200{]}" in latex


def test_only_the_rates_that_somebody_has_are_printed(cli):
    unusable = TasteResult(TasteProfile(failure="no likes or dislikes"))
    write_lifts({"a": [*HIGH[:7], lambda _: unusable], "b": LOW}, SCORES)
    text = cli("score", *DB, "--format", "markdown").stdout
    assert "| Model | No likes read |\n| --- | ---: |\n| b | 0.0% |\n| a | 12.5% |" in text


def test_json_csv_and_each_users_row_have_lift(cli):
    write_lifts({"a": [[0.1, 0.2, 0.3, 0.4, 0.5], 0.1]}, SCORES)
    model = next(one for one in board_of(cli)["models"] if one["model"] == "a")
    # Two groups, 0.3 and 0.1: Student's interval is 0.2 ± 12.7 * 0.1, within the range.
    assert (model["lift"], model["lift_ci"], model["lift_users"]) == (approx(0.2), [-1, 1], 10)
    text = cli("score", *DB, "--format", "csv", "-o", "users.json").stdout
    rows = {row["model"]: row for row in csv.DictReader(io.StringIO(text))}
    keys = ("lift", "lift_ci_low", "lift_ci_high", "lift_users")
    assert [float(rows["a"][key]) for key in keys] == approx([0.2, -1, 1, 10])
    assert [rows["b"][key] for key in keys] == ["", "", "", "0"]
    users = [row for row in json.loads(Path("users.json").read_text()) if row["model"] == "a"]
    assert [row["lift"] for row in users] == approx([0.1, 0.2, 0.3, 0.4, 0.5, *[0.1] * 5])
    assert [row["taste_group"] for row in users] == [1] * 5 + [2] * 5
