"""One judge, separate boards, no gain from silence, and failures that are not zeros."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gistbench.download import open_dataset
from gistbench.options.runs import RunOptions
from gistbench.run.prepare import prepare_run
from gistbench.run.settings import run_settings
from gistbench.tests.standin import StandIn, answer, error, write_log
from gistbench.tests.stores import THREE, findings_of, last_run, predict, query, result_of


def judges(server):
    return {call.model for call in server.calls if call.stage not in ("extract", "taste")}


def test_a_first_run_uses_its_only_model_and_later_runs_inherit_it(run, server):
    assert "self-preference" in run("-m", "weak").stderr
    assert "Judge: weak" in run("-m", "strong").stderr
    assert judges(server) == {"weak"}
    assert query("SELECT COUNT(*) FROM boards") == [(1,)]


def test_judge_self_is_the_references_behaviour(run, server):
    result = run("-m", "strong", "-m", "middling", "-m", "weak", "--judge", "self")
    assert judges(server) == {"strong", "middling", "weak"}
    assert "Self-judged" in result.stdout


@pytest.mark.parametrize("model", ["baseline:keywords", "predicted"])
def test_baselines_and_predictions_default_to_the_embedded_judge(log, model):
    predict({"u0": {}})
    predictions = "mine.jsonl" if model == "predicted" else None
    settings = run_settings([model], RunOptions(predictions=predictions))
    prepared = prepare_run(settings, open_dataset(str(log)), None)
    assert prepared.plan.board.judge == "builtin:minilm"


def test_a_mistyped_model_does_not_become_the_judge(run, server):
    server.behave = lambda call: error(404, "no such model") if call.model == "strnog" else None
    run("-m", "strnog", exit_code=1)
    run("-m", "strong")
    assert judges(server) == {"strong"}


def test_an_inherited_judge_does_not_follow_another_model_to_its_url(run, server):
    run("-m", "weak")
    with StandIn() as other:
        refused = run("-m", "strong", "--base-url", other.url, exit_code=2)
        assert "--judge-base-url" in refused.stderr
        assert not other.calls
        run("-m", "strong", "--base-url", other.url, "--judge-base-url", server.url)
        assert {call.stage for call in other.calls} == {"extract", "taste"}


def test_a_server_may_move_between_runs_of_the_same_model(run):
    run("-m", "weak", "--judge", "judge", "-n", 2)
    with StandIn() as moved:
        run("-m", "weak", "--base-url", moved.url, "--same-model")
        assert len(moved.stages("extract")) == 2


@pytest.mark.parametrize(
    "option",
    [
        ("--judge", "other"),
        ("--seed", 1),
        ("--pool-size", 20),
        ("--test-set-size", 20),
        ("--max-backing", 2),
        ("--threshold", "min-explicit=3"),
        ("--judge-reasoning-effort", "low"),
        ("--no-taxonomy",),
        ("--no-judge",),
    ],
    ids=lambda option: option[0],
)
def test_a_different_setting_is_a_different_board(run, option):
    run("-m", "strong", "-m", "middling", "--judge", "judge")
    assert "have 1." in run("-m", "weak", "--judge", "judge", *option).stdout


def test_two_files_with_one_stem_never_mix(run):
    run("-m", "strong", "-m", "middling", "--judge", "judge")
    Path("other").mkdir()
    assert "have 1." in run("-m", "weak", "-d", write_log("other/log.csv", users=5)).stdout


def test_a_local_synthetic_csv_is_not_the_official_split(run):
    assert "Need 3 models" in run("-m", "weak", "-d", write_log("synthetic.csv")).stdout
    assert "taxonomy:default" in query("SELECT signature FROM boards")[0][0]


def test_a_models_settings_make_entries_but_not_more_models(run, server, scores):
    Path("terse.txt").write_text("List interests as JSON. Need {rule}. {other}")
    run("-m", "strong", "--judge", "judge")
    run("-m", "strong", "--max-history", 10, "--chunk-size", 5)
    assert "have 1." in run("-m", "strong", "--prompt", "terse.txt", "--temperature", 0.7).stdout
    last = server.stages("extract")[-1].body
    assert last["temperature"] == 0.7
    assert last["messages"][0]["content"].startswith("List interests as JSON. Need at least 2")
    assert {call.body["temperature"] for call in server.stages("relevance")} == {0}
    run("-m", "weak", "-m", "middling")
    assert {label.partition("@")[0] for label in scores()} == {
        *("strong", "middling", "weak"),
        "strong[history=10,chunk=5]",
        "strong[prompt=terse",
    }
    assert result_of("strong[history=10,chunk=5]", "u0").counters.chunks == 2


def test_controls_never_count_towards_three(run):
    controls = ("-m", "control:random", "-m", "control:popular")
    assert "have 1." in run("-m", "strong", *controls, "--judge", "builtin:lexical").stdout


@pytest.mark.parametrize(("reply", "calls", "failed"), [("[]", 1, 0), ("I cannot say.", 2, 1)])
def test_silence_scores_zero_and_stays_in_the_mean(run, server, scores, reply, calls, failed):
    def silent_on_u0(call):
        return reply if call.model == "strong" and "[chess-0-0]" in call.work else None

    server.behave = silent_on_u0
    run(*THREE, "-o", "out.json")
    rows = [row for row in json.loads(Path("out.json").read_text()) if row["model"] == "strong"]
    assert [row["harmonic_mean"] for row in rows] == [0, 1, 1, 1]
    assert (scores()["strong"]["users"], scores()["strong"]["score"]) == (4, 0.75)
    assert sum(map(bool, map(silent_on_u0, server.calls))) == calls
    assert result_of("strong", "u0").counters.failed_chunks == failed


def test_a_user_whom_predictions_lack_scores_zero(run, scores):
    run(*THREE)
    result = run(*predict({"u0": {"Chess": [f"chess-0-{n}" for n in range(4)]}}))
    assert "lacks 3 users" in result.stderr
    assert (scores()["mine"]["users"], scores()["mine"]["ig_precision"]) == (4, 0.25)


def test_a_partial_model_is_listed_below_the_ranking(run, scores):
    run(*THREE)
    assert "partial" in run("-m", "strong-too", "-n", 2).stdout
    assert list(scores()) == ["strong", "middling", "weak", "strong-too"]


def test_a_transport_failure_leaves_the_user_to_be_resumed(run, server, scores):
    server.behave = lambda call: (
        error(500, "oops") if call.model == "weak" and "[chess-0-0]" in call.work else None
    )
    assert "1 user of 4 unfinished" in run(*THREE, "--retries", 0, exit_code=3).stderr
    assert (result_of("weak", "u0"), last_run()["status"]) == (None, "incomplete")
    assert {model["users"] for model in scores().values()} == {3}
    server.behave, before = lambda call: None, len(server.stages("extract"))
    run(*THREE)
    assert len(server.stages("extract")) == before + 1
    assert {model["users"] for model in scores().values()} == {4}


@pytest.mark.parametrize("stage", ["relevance", "retrieve", "categorize", "shortlist"])
def test_an_unjudged_question_is_left_out_and_asked_afresh(run, server, scores, stage):
    def mumble(call):
        if call.stage == stage == "categorize":
            mapped = json.loads(answer(call))["mappings"]
            names = [json.loads(name) for _, name in call.items]
            return json.dumps(
                [pair for pair in mapped if names[pair["interest"]] != "Chess videos"]
            )
        return "Hmm, 1 or 2." if call.stage == stage and "Chess videos" in call.interests else None

    run("-m", "middling", "-m", "weak", "--judge", "judge")
    query("DELETE FROM mappings WHERE name_key = 'chess videos'")
    Path("r.db.cache").unlink()
    server.behave = mumble
    assert "unjudged" in run("-m", "strong", exit_code=3).stderr
    result = result_of("strong", "u0")
    questions = 4 if stage == "shortlist" else 1  # the pool is asked about in four blocks
    assert (result.finished, result.counters.unjudged) == (True, questions)
    assert scores()["strong"]["ig_precision"] == 1
    if stage == "shortlist":
        assert result.counters.pool_removed == 0
    else:
        assert scores()["strong"]["is"] == 1

    server.behave, server.calls = lambda call: None, []
    run("-m", "strong")
    assert server.stages(stage)
    assert not server.stages("extract")
    assert findings_of("strong", "u0")["Chess videos"].specificity == (4, 4, 4)


@pytest.mark.parametrize("stage", ["relevance", "retrieve", "categorize"])
def test_a_judge_that_always_fails_leaves_users_unfinished_not_zero(run, server, stage):
    server.behave = lambda call: "No idea." if call.stage == stage else None
    run(*THREE, exit_code=3)
    assert query("SELECT DISTINCT finished FROM results") == [(0,)]


def test_two_re_asks_and_a_few_unjudged_questions_still_exit_zero(run, server):
    def mumble(call):
        return (
            "?"
            if call.stage == "retrieve"
            and call.interests == ["Poker videos"]
            and "poker clip 2.1" in call.work
            else None
        )

    server.behave = mumble
    write_log(users=9)
    run("-m", "strong", "--judge", "judge")
    assert sum(map(bool, map(mumble, server.calls))) == 3
    assert query("SELECT SUM(unjudged) FROM results") == [(1,)]


def test_running_a_model_again_replaces_its_rows(run):
    run(*predict({"u0": {"Chess": ["chess-0-0"], "Jazz": []}}), "--judge", "judge")
    run(*predict({"u0": {"Baking": ["baking-0-0"]}}))
    assert query("SELECT name FROM interests") == [("Baking",)]
    assert query("SELECT object_id FROM citations") == [("baking-0-0",)]


def test_the_hash_seed_never_reaches_a_prompt(server, log):
    prompts = []
    for seed in ("1", "2"):
        command = ["run", "-d", log, *THREE, "--base-url", server.url, "--results-db", f"{seed}.db"]
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-m", "gistbench", *command], env=environment, check=True)
        prompts.append(sorted(call.key for call in server.calls))
        server.calls.clear()
    assert len(prompts[0]) > 50
    assert prompts[0] == prompts[1]
