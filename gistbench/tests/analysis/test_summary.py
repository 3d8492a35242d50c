"""`score --summary`, `-m` and `--shared-users`, against figures worked out by hand."""

import csv
import json
import re
from pathlib import Path

import pytest
from pytest import approx

from gistbench.records.board import Entry
from gistbench.records.rule import EvidenceRule
from gistbench.tests.analysis.boards import (
    DB,
    as_json,
    board_of,
    column,
    good,
    scoring,
    write_board,
)
from gistbench.tests.standin import write_log
from gistbench.tests.stores import THREE, write_oracle


def flat(scores, users=2, **settings):
    """A board on which each model gives all its users one score."""
    return write_board({m: scoring(*[score] * users) for m, score in scores.items()}, **settings)


def summary_of(cli, *options):
    return as_json(cli, "score", "--summary", *options)


@pytest.fixture
def study():
    """Films has two seeds. Books has one, and fewer signals."""
    flat({"a": 0.9, "b": 0.5, "c": 0.2}, dataset="films", seed=1)
    flat({"a": 0.7, "b": 0.7, "c": 0.2}, dataset="films", seed=2)
    rule = EvidenceRule(("explicit_positive",))
    flat({"a": 0.3, "b": 0.6, "c": 0.3}, dataset="books", seed=1, rule=rule)


def test_each_dataset_weighs_the_same_whatever_its_seeds(study, cli):
    found = summary_of(cli)
    assert column(found, "mean") == approx({"b": 0.6, "a": 0.55, "c": 0.25})
    assert list(column(found, "rank").items()) == [("b", 1), ("a", 2), ("c", 3)]
    # On books, a and c share ranks 2 and 3.
    assert column(found, "mean_rank") == {"b": 1.5, "a": 1.75, "c": 2.75}
    assert column(found, "datasets")["a"] == approx({"films": 0.8, "books": 0.3})
    spread = column(found, "spread")["a"]
    assert (spread["films"]["seed_sd"], spread["books"]["seed_sd"]) == (approx(0.02**0.5), None)
    assert found["others"] == []
    assert set(column(summary_of(cli, "--metric", "ig_precision"), "mean").values()) == {1}


def test_every_format_has_the_table(study, cli):
    def printed(output_format):
        return cli("score", *DB, "--summary", "--format", output_format).stdout

    assert "2 a 0.800 ± 0.141 0.300 0.550 1.75" in " ".join(printed("terminal").split())
    assert "| 2 | a | 0.800 ± 0.141 | 0.300 | 0.550 | 1.75 |" in printed("markdown")
    assert r"2 & a & \textbf{0.800 $\pm$ 0.141} & 0.300 & 0.550 & 1.75" in printed("latex")
    rows = list(csv.DictReader(printed("csv").splitlines()))
    assert len(rows) == 6
    assert [rows[2][key] for key in ("model", "dataset", "boards")] == ["a", "films", "1; 2"]
    assert [float(rows[2][key]) for key in ("dataset_mean", "mean")] == approx([0.8, 0.55])


def test_repeats_are_one_model_and_are_averaged_within_each_seed(cli):
    one, two, three = (Entry("a", repeat=n, given_label="Model A") for n in (1, 2, 3))
    flat({one: 0.2, two: 0.4, three: 0.6, "b": 0.5, "c": 0.1}, seed=1)
    flat({one: 0.8, "b": 0.5, "c": 0.1}, seed=2)
    assert column(summary_of(cli), "mean") == approx({"Model A": 0.6, "b": 0.5, "c": 0.1})
    for name in ("Model A", "a"):
        [model] = summary_of(cli, "-m", name)["models"]
        spread = model["spread"]["log"]
        assert [spread[key] for key in ("repeats", "repeat_sd")] == approx([3, 0.2])
        assert spread["seed_sd"] == approx(0.08**0.5)
    assert "Model A 0.200 (3)" in " ".join(cli("score", *DB, "--summary").stdout.split())


def test_one_label_for_two_systems_is_not_averaged_in_silence(cli):
    for seed, model in enumerate(["small", "large"]):
        flat({Entry(model, given_label="Ours"): 0.5, "b": 0.5, "c": 0.1}, seed=seed)
    assert summary_of(cli)["caveats"][0].startswith("Ours stands for different settings")


def test_a_model_that_lacks_a_board_is_marked_and_moves_nobody(study, cli):
    flat({"easy": 1.0}, dataset="films", seed=1)
    flat({"easy": 1.0}, users=1, dataset="films", seed=2)
    found = summary_of(cli)
    assert column(found, "mean_rank") == {"b": 1.5, "a": 1.75, "c": 2.75, "easy": None}
    easy = found["models"][-1]
    assert (easy["mean"], easy["datasets"]) == (None, {"films": 1, "books": None})
    assert [(m["board"], m["partial"]) for m in easy["missing"]] == [(2, True), (3, False)]
    shown = " ".join(cli("score", *DB, "--summary").stdout.split())
    assert "- easy (incomplete) 1.000 (1/2 seeds) n/a n/a n/a" in shown
    assert "it lacks films at seed 2 (some users), books at seed 1" in shown
    shared = summary_of(cli, "-d", "films", "--shared-users", "-m", "easy", "-m", "c")
    assert column(shared, "mean") == approx({"easy": 1, "c": 0.2})


@pytest.mark.parametrize(
    "setting",
    [{"judge": "other"}, {"holdout": 0.2}, {"protocol": 1}, {"rule": EvidenceRule(min_explicit=5)}],
)
def test_boards_with_other_settings_are_never_averaged_in(study, cli, setting):
    flat({"a": 0.1, "b": 0.1, "c": 1.0}, dataset="films", seed=3, **setting)
    result = cli("score", *DB, "--summary", "--json")
    found = json.loads(result.stdout)
    assert column(found, "mean") == approx({"b": 0.6, "a": 0.55, "c": 0.25})
    assert column(found["others"][0], "mean")["c"] == 1
    assert found["caveats"][0].startswith(f"Summarised apart, for having {next(iter(setting))} ")
    assert "2 summaries" in result.stderr


def test_a_board_without_a_ranking_is_left_out_for_everyone(cli):
    flat({"a": 0.9}, dataset="news")
    assert summary_of(cli)["models"] == []
    assert "Need 3 models" in cli("score", *DB, "--summary", "--format", "csv").stderr
    flat({"a": 0.9, "b": 0.5, "c": 0.2})
    found = summary_of(cli)
    assert (found["left_out"], found["models"][0]["mean"]) == ([1], approx(0.9))


def test_two_logs_of_one_name_are_two_columns_and_costs_add_up(run, cli, log):
    run(*THREE, "--price", "1,2")
    Path(log).write_text(Path(log).read_text().replace("clip", "film"))
    run(*THREE, "--price", "1,2")
    found = summary_of(cli)
    strong = found["models"][0]
    assert [name[:4] for name in strong["datasets"]] == ["log@", "log@"]
    rows = [board["models"][0] for board in as_json(cli, "score")["boards"]]
    assert strong["cost"] == approx(sum(row["cost"] for row in rows))
    assert strong["total_cost"] == approx(sum(row["cost"] + row["judge_cost"] for row in rows))
    assert strong["total_cost"] > strong["cost"] > 0


def test_chosen_entries_keep_the_oracle_of_the_whole_board(cli):
    write_board({"a": {"u": [good(1)]}, "b": {"u": [good(1), good(2)]}, "c": {"u": [good(3)]}})
    flat({"c": 0.5}, dataset="other")
    whole = board_of(cli, "--board", 1)
    [chosen] = as_json(cli, "score", "-m", "a", "-m", "b", "--failures", "-o", "u.json")["boards"]
    assert column(chosen, "ig_recall") == approx({"b": 2 / 3, "a": 1 / 3})
    assert chosen["oracle"] == whole["oracle"]
    assert len(chosen["pairs"]) == 1
    assert [row["model"] for row in json.loads(Path("u.json").read_text())] == ["a", "b"]
    assert "has no entry 'd'" in cli("score", *DB, "-m", "a", "-m", "d", exit_code=2).stderr


def test_one_larger_run_need_not_unrank_the_rest(cli):
    write_board({"large": scoring(0.4, 0.4, 1, 1), "x": scoring(0.6, 0.6), "y": scoring(0.2)})
    oracle = write_oracle({f"u00{n}": [1] for n in range(4)})
    whole, shared = board_of(cli, *oracle), board_of(cli, *oracle, "--shared-users")
    assert column(whole, "rank") == {"large": 1, "x": None, "y": None}
    assert column(shared, "rank") == {"x": 1, "large": 2, "y": 3}
    assert (shared["users"], shared["oracle"]) == (1, whole["oracle"])
    two = board_of(cli, *oracle, "--shared-users", "-m", "large", "-m", "x")
    assert (two["users"], column(two, "score")) == (2, approx({"x": 0.6, "large": 0.4}))
    write_board({"apart": {"stranger": [good(1)]}})
    assert "no user was finished by all" in cli("score", *DB, "--shared-users", exit_code=2).stderr


def test_a_log_with_one_signal_is_not_said_to_need_more_models(cli, run, log):
    write_log(users=5)
    run("-m", "strong", "--judge", "judge", "--only", "taste")
    log.write_text(re.sub(r"..plicit_\w+", "implicit_positive", log.read_text()))
    run("-m", "strong", "--judge", "judge", "--only", "taste", "-d", log.rename("likes.csv"))
    printed = cli("score", "--summary", "--metric", "taste_auc", "--results-db", "r.db", "--json")
    [left_out] = [one for one in json.loads(printed.stdout)["caveats"] if "Left out: likes" in one]
    assert "has one signal" in left_out
