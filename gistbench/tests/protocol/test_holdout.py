"""`--holdout`: the split, the two figures, and what the leaderboard makes of them."""

import csv
import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from gistbench.data import Dataset, load_dataset
from gistbench.data.holdout import Holdout
from gistbench.metrics import held_out_auc
from gistbench.profilers.baselines.methods import LocalProfiler
from gistbench.records.holdout import GroupCount
from gistbench.run.plan import BUILT_IN_PROFILERS
from gistbench.steps.pipeline import run_benchmark
from gistbench.tests.known_tastes import DISLIKED, LOVED, LUKEWARM, KnownTastes
from gistbench.tests.standin import write_rows
from gistbench.tests.stores import THREE, predict, query, result_of, write_oracle

LIKE, SKIP = "explicit_positive", "implicit_negative"
COLUMNS = ["user_id", "object_id", "object_text", "interaction_type", "interaction_time"]
SMALL_POOL = ("--pool-size", 60)


def dataset_of(rows):
    return Dataset.from_frame(pd.DataFrame(rows, columns=COLUMNS[: len(rows[0])]), "log")


def visible_ids(rows, share, user="u"):
    return list(Holdout(dataset_of(rows), share).visible.history(user).objects)


@pytest.fixture
def tastes():
    return KnownTastes(users=4, rows_each=150)


@pytest.fixture
def held_out(cli, server, tastes):
    """`run --holdout 0.2` on the log of known tastes."""
    tastes.write()

    def invoke(*arguments, store="r.db", exit_code=0):
        fixed = ("-d", "tastes.csv", "--results-db", store, "--base-url", server.url, *SMALL_POOL)
        return cli("run", *fixed, "--holdout", 0.2, *arguments, exit_code=exit_code)

    return invoke


def board(cli, *arguments, store="r.db"):
    return json.loads(cli("score", "--results-db", store, "--json", *arguments).stdout)["boards"][0]


# The split


def test_an_object_is_hidden_by_its_newest_row_with_all_its_rows():
    times = [("old", 1), ("a", 2), ("b", 3), ("tie-first", 4), ("tie-second", 4), ("old", 9)]
    rows = [("u", id_, "text", LIKE, time) for id_, time in times]
    assert visible_ids(rows, 0.59) == ["tie-second", "b", "a"]  # floor(0.59 x 5) = 2
    assert visible_ids(rows, 0.19) == ["old", "tie-first", "tie-second", "b", "a"]


def test_the_share_is_exact():
    assert len(visible_ids([("u", str(n), "text", LIKE, n) for n in range(100)], 0.29)) == 71


def test_without_times_the_share_is_random_whatever_the_order_of_the_rows(caplog):
    rows = [("u", str(n), "text", LIKE) for n in range(50)]
    with caplog.at_level("INFO", "gistbench"):
        kept = set(map(int, visible_ids(rows, 0.2)))
    assert "no times" in caplog.text
    assert len(kept) == 40
    assert kept not in (set(range(40)), set(range(10, 50)))
    assert kept == set(map(int, visible_ids(rows[::-1], 0.2)))


def test_the_groups_hold_up_to_100_and_others_are_liked_and_unseen():
    tastes = KnownTastes(users=2, rows_each=1200)
    test = Holdout(dataset_of(tastes.rows), 0.3).test("u0", seed=1)
    assert Counter(item.group for item in test.items) == dict.fromkeys(
        ["liked", "passed_over", "others"], 100
    )
    rows = {id_: (user, signal, time > 840) for user, id_, _, signal, time in tastes.rows}
    found = {(item.group, *rows[item.object_id]) for item in test.items}
    assert found - {("others", "u1", LIKE, False), ("others", "u1", LIKE, True)} == {
        ("liked", "u0", LIKE, True),
        ("passed_over", "u0", SKIP, True),
    }


def test_others_are_drawn_by_engagement():
    rows = [(f"fan{n}", f"hit{m}", "text", LIKE, m) for n in range(9) for m in range(300)]
    rows += [("one", f"rare{m}", "text", LIKE, m) for m in range(300)] + [("u", "x", "x", LIKE, 0)]
    holdout = Holdout(dataset_of(rows), 0.2)
    drawn = [item.object_id for seed in range(10) for item in holdout.test("u", seed).items]
    assert 0.85 < sum(id_.startswith("hit") for id_ in drawn) / len(drawn) < 0.93  # about 9 to 1


def test_no_hidden_row_reaches_a_prompted_model(held_out, server, tastes):
    held_out("-m", "strong", "--judge", "judge", "--max-history", 125)
    shown = {id_ for call in server.stages("extract") for id_, _ in call.items}
    assert shown == {id_ for _, id_, _, _, time in tastes.rows if time <= 120}


@pytest.mark.parametrize("model", BUILT_IN_PROFILERS)
def test_no_hidden_row_reaches_a_baseline_or_a_control(model, held_out, tastes, monkeypatch):
    read = set()
    profile = LocalProfiler.profile

    def spy(self, history):
        dataset = self.context.dataset
        for seen in (history, *map(dataset.history, dataset.user_ids)):
            read.update(seen.objects)
        read.update(item.object_id for item in self.context.background)
        return profile(self, history)

    monkeypatch.setattr(LocalProfiler, "profile", spy)
    held_out("-m", model, "--judge", "builtin:lexical", "-n", 1)
    assert read == {id_ for _, id_, _, _, time in tastes.rows if time <= 120}


def test_convert_writes_the_visible_part_and_says_how_to_score_it(cli, tastes):
    result = cli("convert", "log", tastes.write(), "--holdout", 0.2, "-o", "visible.csv")
    assert "run -d tastes.csv --holdout 0.2" in result.stderr
    written = set(load_dataset("visible.csv").object_id)
    assert written == {id_ for _, id_, _, _, time in tastes.rows if time <= 120}


def test_a_cited_hidden_id_is_invented_and_warned_of(held_out, cli):
    result = held_out(*predict({"u0": {"Chess videos": ["u0-1", "u0-150"]}}), "--judge", "judge")
    assert "saw the future" in result.stderr
    assert result_of("mine", "u0").findings[0].invented_ids == ["u0-150"]
    assert board(cli)["saw_future"] == {"mine": 1}


def test_a_profile_that_is_out_of_date_no_longer_saw_the_future(held_out, cli):
    held_out(*predict({"u0": {"Chess videos": ["u0-1", "u0-150"]}}), "--judge", "judge")
    Path("users.txt").write_text("u1\n")
    held_out(*predict({"u1": {"Chess videos": ["u1-1"]}}), "--users", "users.txt")
    assert board(cli)["saw_future"] == {}


def test_it_needs_a_judge(held_out, server):
    assert "needs a judge" in held_out("-m", "strong", "--no-judge", exit_code=2).stderr
    assert not server.calls


def test_an_oracle_file_is_used_with_a_warning(held_out, cli):
    assert "whole histories" in held_out("-m", "strong", *write_oracle({"u0": [1]})).stderr
    assert board(cli)["users"] == 1


def test_a_whole_board_in_the_same_store_keeps_its_whole_histories(held_out, cli, server):
    held_out("-m", "strong", "-n", 1)
    same = ("-d", "tastes.csv", "--results-db", "r.db", "--base-url", server.url, *SMALL_POOL)
    cli("run", *same, "-m", "strong", "-n", 1)
    assert query("SELECT COUNT(*) FROM histories GROUP BY dataset_id") == [(120,), (150,)]


# The figures


def test_the_formula():
    assert held_out_auc(GroupCount(10, 8), GroupCount(4, 1)) == pytest.approx(0.775)
    assert held_out_auc(GroupCount(2, 0), GroupCount(2, 0)) == 0.5
    assert held_out_auc(GroupCount(1, 1), GroupCount(9, 0)) is None
    assert held_out_auc(GroupCount(9, 9), GroupCount(1, 0)) is None


def test_known_tastes_are_told_apart_whatever_is_cited(cli, server):
    tastes = KnownTastes(users=12, rows_each=1200)
    fixed = ("-d", tastes.write(), "--results-db", "r.db", "--base-url", server.url, *SMALL_POOL)
    profiles = {
        "everything": tastes.profiles({LOVED, LUKEWARM, DISLIKED}),
        "truth": tastes.profiles({LOVED}),
        "opposite": tastes.profiles({DISLIKED}),
        "truth-citing-skips": tastes.profiles({LOVED}, cite="everything"),
        "truth-citing-nothing": tastes.profiles({LOVED}, cite="nothing"),
    }
    for name, profile in profiles.items():
        cheap = ("--judge", "judge", "--holdout", 0.2, "--no-taxonomy", "--is-sample", 2)
        shown = cli("run", *fixed, *predict(profile, name), *cheap).stdout
    found = board(cli)
    taste = {model["model"]: model["taste_auc"] for model in found["models"]}
    # Of what a user likes, 0.9 / 1.65 is loved, and of what they skip 0.1 / 1.35.
    assert taste["truth"] == pytest.approx(0.735, abs=0.025)
    assert taste["opposite"] == pytest.approx(0.265, abs=0.025)
    assert taste["everything"] == 0.5
    assert taste["truth"] == taste["truth-citing-skips"] == taste["truth-citing-nothing"]

    assert found["models"][0]["model"] == "everything"
    assert ("everything", "truth") in {(pair["a"], pair["b"]) for pair in found["contradictions"]}
    assert "Taste AUC contradicts the ranking" in shown
    by_taste = board(cli, "--metric", "taste_auc")
    assert [(m["model"], m["rank"]) for m in by_taste["models"][-2:]] == [
        ("everything", 4),
        ("opposite", 5),
    ]
    assert by_taste["contradictions"] == []
    compare = ("compare", "truth", "everything", "--results-db", "r.db", "--json")
    gap = json.loads(cli(*compare, "--metric", "taste_auc").stdout)
    assert (gap["wins"], gap["p_value"]) == (12, 2 / 2**12)
    assert gap["difference"] == pytest.approx(taste["truth"] - 0.5)


def test_the_controls_show_the_weakness(cli, server, scores):
    log = KnownTastes(users=4, rows_each=1200).write()
    models = ("-m", "control:everything", "-m", "control:opposite", "--judge", "judge")
    fixed = ("-d", log, "--results-db", "r.db", "--base-url", server.url, *SMALL_POOL)
    cli("run", *fixed, *models, "--holdout", 0.2, "--is-sample", 1)
    everything, opposite = scores().values()
    assert (everything["taste_auc"], everything["coverage"]) == (0.5, 1)
    assert opposite["taste_auc"] == pytest.approx(0.265, abs=0.05)
    assert everything["ig_precision"] == opposite["ig_precision"] == 1
    assert query("SELECT DISTINCT signal FROM citations") == [(LIKE,)]


def test_the_judge_sees_every_name_but_no_signal_group_or_citation(held_out, server):
    names = {f"Chess {number:02} " + "x" * 100: [] for number in range(60)}
    held_out(*predict({"u0": names}), "--judge", "judge")
    calls = server.stages("holdout")
    assert {len(call.interests) for call in calls} == {50, 10}
    assert {name for call in calls for name in call.interests} == {name[:80] for name in names}
    assert not any("positive" in call.work or "negative" in call.work for call in calls)
    is_own = [" 0." in text for _, text in calls[0].items]
    assert is_own not in (sorted(is_own), sorted(is_own, reverse=True))


def test_an_empty_profile_gets_a_half_without_a_call(held_out, server, scores):
    held_out(*predict({"u0": {}}), "--judge", "judge")
    assert not server.calls
    assert [scores()["mine"][key] for key in ("taste_auc", "identity_auc")] == [0.5, 0.5]


def test_a_user_with_too_few_items_is_unmeasured_for_that_figure(cli, server, scores):
    rows = [(u, f"{u}{n}", f"#chess {n}", LIKE, n) for u in "ab" for n in range(10)]
    rows += [("b", f"skip{n}", f"#golf {n}", SKIP, 20 + n) for n in range(2)]
    fixed = ("-d", write_rows("few.csv", rows), "--results-db", "r.db", "--base-url", server.url)
    cli("run", *fixed, "-m", "strong", "--holdout", 0.4)
    found = scores()["strong"]
    assert (found["taste_auc"], found["taste_auc_users"]) == (1, 1)
    assert (found["identity_auc"], found["identity_auc_users"]) == (0.5, 2)


def test_an_unjudged_question_is_unmeasured_and_asked_again(held_out, server, scores):
    server.behave = lambda call: "Hm." if call.stage == "holdout" else None
    held_out("-m", "strong", "-n", 1, exit_code=3)
    assert (scores()["strong"]["taste_auc"], scores()["strong"]["taste_auc_users"]) == (None, 0)
    server.behave, server.calls[:] = lambda call: None, []
    held_out("-m", "strong", "-n", 1)
    assert {call.stage for call in server.calls} == {"holdout"}
    assert scores()["strong"]["taste_auc_users"] == 1


# What is shown


def test_one_model_is_listed_with_a_null_score_in_every_format(held_out, cli):
    held_out("-m", "weak", "-o", "users.json")
    [model] = board(cli)["models"]
    assert (model["score"], model["ig_recall"], model["taste_auc_users"]) == (None, None, 4)
    rows = json.loads(Path("users.json").read_text())
    assert [row["harmonic_mean"] for row in rows] == [None] * 4
    assert sum(row["taste_auc"] for row in rows) / 4 == pytest.approx(model["taste_auc"])
    score = ("score", "--results-db", "r.db", "--format")
    [record] = csv.DictReader(cli(*score, "csv").stdout.splitlines())
    assert float(record["taste_auc_ci_low"]) == model["taste_auc_ci"][0]
    for form in ("terminal", "markdown", "latex"):
        assert f"{model['identity_auc']:.3f}" in cli(*score, form).stdout


def test_without_holdout_early_figures_stay_out_of_the_released_keys(run, cli):
    shown = run("-m", "weak", "-m", "strong", "--judge", "judge", "-o", "users.json").stdout
    assert "Need 3 models to build oracle, have 2. Run 1 more. A baseline" in shown
    assert "--holdout" in shown
    assert not Path("users.json").exists()
    found = board(cli)
    assert (found["models"], found["users"]) == ([], 0)
    early = {model["model"]: model["ig_precision"] for model in found["unranked"]}
    assert early == {"strong": 1, "weak": pytest.approx(1 / 3)}

    found = board(cli, "--metric", "ig_precision")
    assert [(m["model"], m["rank"], m["score"]) for m in found["models"]] == [
        ("strong", 1, None),
        ("weak", 2, None),
    ]
    compare = ("compare", "strong", "weak", "--results-db", "r.db")
    assert "--metric" in cli(*compare, exit_code=2).stderr
    gap = json.loads(cli(*compare, "--metric", "ig_precision", "--json").stdout)
    assert gap["difference"] == pytest.approx(2 / 3)
    assert "--holdout" in cli(*compare, "--metric", "taste_auc", exit_code=2).stderr


def test_python_returns_users_who_have_no_oracle(tastes):
    df = load_dataset(tastes.write())
    [row] = run_benchmark(
        "control:everything", df, ["u1"], judge_client="builtin:lexical", holdout=0.2
    )
    assert (row.user_id, row.harmonic_mean, row.ig_precision) == ("u1", None, 1)
    assert 0.3 < row.taste_auc < 0.7


def test_shards_merge_to_the_figures_of_one_run(held_out, cli):
    held_out(*THREE)
    for shard in (1, 2):
        held_out(*THREE, "--shard", f"{shard}/2", store=f"{shard}.db")
    cli("merge", "1.db", "2.db", "--results-db", "all.db")
    assert board(cli, store="all.db")["models"] == board(cli)["models"]
    items = "SELECT * FROM holdout_items ORDER BY 2, 3"
    assert query(items, store="all.db") == query(items)


def test_precision_needs_no_oracle_on_a_held_out_board(cli, server):
    log = KnownTastes(users=45, rows_each=60).write()
    fixed = ("-d", log, "--results-db", "r.db", "--base-url", server.url, *SMALL_POOL)
    result = cli("run", *fixed, "-m", "weak", "--holdout", 0.2, "--precision", 0.1)
    assert "Precision 0.1 reached after 30 users" in result.stderr
    assert "taste_auc" in result.stderr


def test_the_estimate_counts_the_calls_that_are_made(held_out, server):
    estimate = held_out("-m", "strong", "--dry-run").stdout
    [line] = [line.split() for line in estimate.splitlines() if line.startswith("holdout")]
    held_out("-m", "strong")
    assert int(line[2]) == len(server.stages("holdout"))
