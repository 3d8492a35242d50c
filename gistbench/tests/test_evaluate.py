"""`gistbench.evaluate` and `load_results`, and what scripts written for the reference use."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import gistbench
from gistbench.client import OpenAIClient
from gistbench.data import detect_dataset_config, load_dataset
from gistbench.errors import InputError
from gistbench.schema import DATASET_CONFIGS, Interest, Oracle
from gistbench.steps.pipeline import run_benchmark
from gistbench.tests.known_tastes import DISLIKED, KnownTastes
from gistbench.tests.stores import predict

LEXICAL = {"judge": "builtin:lexical"}


def mostly_liked(history):
    topics = history.object_text.str.split().str[0].str.lstrip("#")
    liked = history.interaction_type.str.endswith("positive")
    return [
        {"interest": topic, "item_ids": history.object_id[liked & (topics == topic)]}
        for topic, share in liked.groupby(topics).mean().items()
        if share > 0.7
    ]


def test_every_kind_of_model_on_one_board(server, cli):
    tastes = KnownTastes(users=10, rows_each=200)
    opposite = {
        user: [Interest(name, ids) for name, ids in named.items()]
        for user, named in tastes.profiles({DISLIKED}).items()
    }
    predict(tastes.profiles({DISLIKED}), "opposite")
    models = {
        "mine": mostly_liked,
        "ready": opposite,
        "file": "opposite.jsonl",
        "keywords": "baseline:keywords",
        "gpt": OpenAIClient("strong", base_url=server.url),
        "named": "weak",
    }
    judge = OpenAIClient("judge", base_url=server.url)
    options = {"pool_size": 60, "base_url": server.url, "results_db": "r.db"}
    results = gistbench.evaluate(load_dataset(tastes.write()), models, judge=judge, **options)

    board = results.leaderboard()
    [printed] = json.loads(cli("score", "--results-db", "r.db", "--json").stdout)["boards"]
    assert list(board.columns) == list(printed["models"][0])
    assert board.score.tolist() == [model["score"] for model in printed["models"]]
    assert set(board.model) == set(models)
    lift = board.set_index("model").lift
    assert min(lift["mine"], lift["gpt"]) > 0.1
    assert pd.isna(lift["ready"]) and pd.isna(lift["file"])  # they were made from whole histories

    users = results.users()
    assert len(users) == 60
    assert users[users.model == "mine"].lift.mean() == pytest.approx(lift["mine"])
    interests = results.interests().query("model == 'named' and user_id == 'u0'")
    assert set(interests.interest[~interests.verified]) == {"Rowing videos", "Opera videos"}
    assert interests.category.str.len().gt(0).all()
    [gap] = results.compare("gpt", "named", metric="lift").itertuples()
    assert gap.difference == pytest.approx(lift["gpt"] - lift["named"])
    pd.testing.assert_frame_equal(gistbench.load_results("r.db").leaderboard(), board)


@pytest.mark.parametrize(("test", "newest"), [("taste", 16), ("evidence", 20)])
def test_a_function_sees_the_rows_that_its_test_shows_newest_first(test, newest):
    seen = []
    log = KnownTastes(users=1, rows_each=20).write()
    models = {"spy": lambda rows: seen.append(rows) or []}
    gistbench.evaluate(log, models, holdout=0.2, only=test, **LEXICAL)
    [rows] = seen
    assert rows.object_id.tolist() == [f"u0-{time}" for time in range(newest, 0, -1)]
    assert not list(Path().glob("*.db*"))


def test_one_model_has_early_figures_and_a_table_that_keeps_text_as_text():
    results = gistbench.evaluate("mock", {"<b>mine</b>": "baseline:keywords"}, **LEXICAL)
    [row] = results.leaderboard().itertuples()
    assert (row.ig_precision, pd.isna(row.score)) == (1, True)
    assert "Need 3 models" in repr(results)
    assert "&lt;b&gt;mine" in results._repr_html_()


def test_a_changed_function_replaces_its_results_and_an_unchanged_one_keeps_them(log):
    def users_after(function, **options):
        results = gistbench.evaluate(log, {"f": function}, results_db="r.db", **LEXICAL, **options)
        return len(results.users())

    assert users_after(mostly_liked) == 4
    assert users_after(mostly_liked, num_users=1) == 4
    assert users_after(lambda history: [], num_users=1) == 2  # each test has a user of its own


def test_a_frame_takes_the_options_for_ones_own_log():
    df = pd.DataFrame({"who": "a", "object_id": range(6), "object_text": "chess", "stars": 5})
    options = {"column": {"user_id": "who"}, "rating_column": "stars", **LEXICAL}
    results = gistbench.evaluate(df, {"mine": mostly_liked}, **options)
    assert results.interests()[["user_id", "interest", "verified"]].values.tolist() == [
        ["a", "chess", True]
    ]


def test_the_first_client_is_the_default_judge(server, log):
    gistbench.evaluate(log, {"gpt": OpenAIClient("strong", base_url=server.url)}, num_users=1)
    assert {call.model for call in server.stages("retrieve")} == {"strong"}


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ({"f": mostly_liked}, {"num_user": 3}, "Did you mean 'num_users'"),
        ({"f": mostly_liked}, {"holdout": 2}, "holdout: 2"),
        ({"f": lambda rows: "chess"}, {}, r"What f gave for user u\d"),
        ({"f": lambda rows: [{"interest": "Chess"}]}, {}, "item_ids is missing"),
        ({"f": 3}, {}, "is a int"),
        ([mostly_liked], {}, "by label"),
    ],
)
def test_a_mistake_is_named_before_any_call(server, log, models, options, message):
    with pytest.raises(InputError, match=message):
        gistbench.evaluate(log, models, judge="judge", base_url=server.url, **options)
    assert not server.calls


def test_importing_the_package_imports_nothing_heavy():
    script = "import gistbench, sys; print({'pandas', 'numpy', 'click'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_printed_prompt_is_the_default_one(cli, run, server):
    Path("mine.txt").write_text(cli("prompt").stdout)
    run("-m", "strong", "-n", 1)
    run("-m", "strong", "-n", 1, "--prompt", "mine.txt", "--fresh")
    default, edited = server.stages("extract")
    assert default.key == edited.key


def test_what_scripts_for_the_reference_use(log):
    oracle, df = Oracle({"u1": [1], "u0": [2]}), load_dataset(log)
    assert oracle.user_ids == oracle.user_ids() == ["u0", "u1"]
    assert detect_dataset_config(df, "kuairec") == DATASET_CONFIGS["kuairec"]
    assert not detect_dataset_config(df).has_explicit_negative
    options = {"judge_client": "builtin:lexical", "taxonomy_cache": {}}
    assert len(run_benchmark("baseline:keywords", df, ["u0"], oracle, **options)) == 1


def test_profiles_in_the_shapes_that_pandas_gives(log):
    frame = load_dataset(log).replace({"user_id": {f"u{n}": str(n) for n in range(4)}})
    chess = [{"interest": "Chess", "item_ids": ["chess-0-0", "chess-0-1"]}]
    models = {"floats": {0.0: chess}, "frame": lambda history: pd.DataFrame(chess)}
    found = gistbench.evaluate(frame, models, **LEXICAL).interests().query("user_id == '0'")
    assert dict(zip(found.model, found.item_ids.map(len), strict=True)) == {"floats": 2, "frame": 2}
    with pytest.raises(InputError, match="twice"):
        gistbench.evaluate(frame, {"mine": {0: chess, "0": []}}, **LEXICAL)


def test_ids_in_a_set_have_one_order(log):
    ids = [f"invented-{n}" for n in range(10)]
    models = {"mine": {"u0": [{"interest": "Chess", "item_ids": set(ids)}]}}
    assert gistbench.evaluate(log, models, **LEXICAL).interests().invented_ids[0] == ids


def test_errors_speak_of_the_label_as_it_must_be_given(log):
    with pytest.raises(InputError, match="looks like a built-in name"):
        gistbench.evaluate(log, {"baseline:mine": mostly_liked}, **LEXICAL)
    options = {"results_db": "r.db", "num_users": 1, **LEXICAL}
    gistbench.evaluate(log, {"My model": mostly_liked}, **options)
    with pytest.raises(InputError, match="store remove -m 'My model'"):
        gistbench.evaluate(log, {"My model": "baseline:keywords"}, **options)
