"""Results of different origins never share a row, and a run that fails changes no score."""

import json
from functools import partial
from pathlib import Path

import pytest

from gistbench.store.database import Database
from gistbench.store.results import unjudged_questions
from gistbench.tests.standin import answer, completion, cut_off, error, write_log
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, evidence, predict, query, write_oracle

CHESS = {f"u{n}": {"Chess videos": ["chess-0-0", "chess-0-1", "chess-0-2"]} for n in range(4)}


@pytest.fixture
def run(run):
    return partial(run, *EVIDENCE_ONLY)


def served_as(name, model="strong"):
    return lambda call: completion(call, answer(call), model=name) if call.model == model else None


@pytest.mark.parametrize("flags", [(), ("--fresh",)])
def test_a_file_never_replaces_paid_results_nor_calls_a_files(run, flags):
    run(*THREE)
    run(*predict(CHESS))
    before = evidence()
    assert "a model's calls" in run(*predict(CHESS, "strong"), *flags, exit_code=2).stderr
    assert "ready profiles" in run("-m", "mine", *flags, exit_code=2).stderr
    assert evidence() == before


def test_without_a_model_the_default_is_said(run, server):
    predict(CHESS)
    run("--predictions", "mine.jsonl", "--judge", "j")
    assert query("SELECT label FROM entries") == [("mine",)]
    server.behave = lambda call: error(404, "The model does not exist", code="model_not_found")
    shown = run("--results-db", "other.db", exit_code=1).stderr
    assert "No -m was given" in shown
    assert "give -m a model" in shown


def test_users_left_behind_by_an_edited_file_count_as_missing(run, scores):
    run(*THREE)
    run(*predict(CHESS))
    edited = {**CHESS, "u1": {}, "u2": {}, "u3": {}}
    assert "3 other users" in run(*predict(edited), "-n", 1).stderr  # the sample is u0
    assert [scores()["mine"][key] for key in ("users", "partial", "unfinished_users")] == [
        1,
        True,
        0,
    ]
    run(*predict(edited))
    assert scores()["mine"]["users"] == 4


def test_questions_of_users_left_behind_do_not_count_as_unjudged(run):
    run(*predict(CHESS), "--judge", "judge")
    query("UPDATE results SET unjudged = 1 WHERE user_id = 'u1'")
    run(*predict({**CHESS, "u1": {}}), "-n", 1)  # the sample is u0
    with Database("r.db") as db:
        assert unjudged_questions(db, 1, ["mine"])[0] == 0


def test_users_left_behind_by_a_fresh_run_get_the_new_weights_replies(run, server, scores):
    run(*THREE, "-m", "strong-too")
    server.behave = lambda call: "[]" if call.model == "strong-too" else None
    run("-m", "strong-too", "--fresh", "-n", 1)
    assert (scores()["strong-too"]["users"], scores()["strong-too"]["partial"]) == (1, True)
    server.calls.clear()
    run("-m", "strong-too")
    assert len(server.calls) == 3
    assert (scores()["strong-too"]["users"], scores()["strong-too"]["score"]) == (4, 0)


def test_fresh_shards_in_one_store_leave_each_other_alone(run, scores):
    run(*THREE)
    for shard in ("1/2", "2/2"):
        run(*THREE, "--fresh", "--shard", shard)
    assert {model["users"] for model in scores().values()} == {4}


@pytest.mark.parametrize("first", [("-n", 2), ("--max-calls", 2)])  # stored results; cached replies
def test_another_served_model_stops_a_resumed_run(run, server, scores, first):
    server.behave = served_as("weights-a")
    run(*THREE, *first, "--concurrency", 1, exit_code=0 if first[0] == "-n" else 3)
    server.behave = served_as("weights-b")
    shown = run(*THREE, exit_code=1).stderr
    assert all(word in shown for word in ("weights-a", "weights-b", "--fresh", "--same-model"))
    run(*THREE, exit_code=1)
    assert b"weights-b" not in Path("r.db.cache").read_bytes()
    server.behave = served_as("weights-a")
    run(*THREE)
    assert scores()["strong"]["users"] == 4


@pytest.mark.parametrize("flag", ["--fresh", "--same-model"])
def test_there_are_two_ways_to_go_on_with_it(run, server, flag):
    server.behave = served_as("weights-a")
    run("-m", "strong", "--judge", "judge", "-n", 1)
    server.behave = served_as("weights-b")
    run("-m", "strong", "-n", 2, flag)
    run("-m", "strong")


def test_another_object_name_is_refused_under_the_same_label(run, server, scores):
    run(*THREE, "-n", 2)
    server.calls.clear()
    assert "--object-name" in run("-m", "weak", "--object-name", "film", exit_code=2).stderr
    assert not server.calls
    run("-m", "weak", "--object-name", "film", "--label", "weak on films", "--same-model", "-n", 2)
    assert "weak on films" in scores()


@pytest.mark.parametrize(("status", "code"), [(404, 1), (500, 3)])
def test_a_failed_run_changes_no_score(run, server, scores, status, code):
    run(*THREE)
    before = scores()
    server.behave = lambda call: error(status, "no such model")
    oracle = write_oracle({f"u{n}": list(range(1, 30)) for n in range(4)})
    run("-m", "typo", *oracle, "--freeze-oracle", "--retries", 0, exit_code=code)
    run("-m", "weak", "--fresh", "--retries", 0, exit_code=code)
    assert scores() == before


@pytest.mark.parametrize("order", [("half", "whole"), ("whole", "half")])
def test_a_merge_takes_a_shards_completed_results(run, cli, server, order):
    server.behave = lambda call: (
        "Hm." if call.stage == "retrieve" and "Chess" in call.work else None
    )
    run(*THREE, exit_code=3)
    Path("half.db").write_bytes(Path("r.db").read_bytes())
    server.behave = lambda call: None
    run(*THREE)
    Path("whole.db").write_bytes(Path("r.db").read_bytes())
    for name in order:
        cli("merge", f"{name}.db", "--results-db", "all.db")
    assert evidence("all.db") == evidence() != evidence("half.db")
    orphans = "SELECT COUNT(*) FROM interests WHERE result_id NOT IN (SELECT id FROM results)"
    assert query(orphans, store="all.db") == [(0,)]


@pytest.mark.parametrize(
    ("flags", "served", "message"),
    [
        (("--object-name", "film"), "a", "--object-name"),
        ((), "b", "served as a and the other as b"),
        (("--predictions", "mine.jsonl"), "a", "from a file"),
    ],
)
def test_a_merge_refuses_shards_of_different_origins(run, cli, server, flags, served, message):
    predict(CHESS)
    server.behave = served_as("a")
    run("-m", "strong", "--judge", "judge", "--shard", "1/2", "--results-db", "1.db")
    server.behave = served_as(served)
    run("-m", "strong", "--judge", "judge", "--shard", "2/2", "--results-db", "2.db", *flags)
    assert message in cli("merge", "1.db", "2.db", "--results-db", "all.db", exit_code=2).stderr


@pytest.mark.parametrize(
    ("refusal", "words"),
    [
        (lambda call: error(400, "Against policy 7", code="content_filter"), "Against policy 7"),
        (lambda call: completion(call, None, finish="content_filter"), "refused, filtered"),
    ],
)
def test_an_endpoint_that_refuses_every_chunk_stops_the_run(run, server, scores, refusal, words):
    server.behave = lambda call: refusal(call) if call.model == "strong" else None
    shown = run(*THREE, exit_code=1).stderr
    assert "Every chunk sent to strong" in shown
    assert words in shown
    assert "strong" not in {label for label, _ in evidence()}
    server.behave = lambda call: None
    run(*THREE)
    assert scores()["strong"]["score"] == 1


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_filtered_chunk_is_counted_apart_from_a_bad_format(run, server, scores, concurrency):
    def filter_the_first_user(call):
        if call.model == "strong" and "chess-0-0" in call.work:
            return completion(call, None, finish="content_filter")
        return None

    server.behave = filter_the_first_user
    assert "Filtered" in run(*THREE, "--concurrency", concurrency, "--report", "r.html").stdout
    assert "Filtered" in Path("r.html").read_text(encoding="utf-8")
    found = scores()["strong"]
    assert [found[key] for key in ("users", "filtered_rate", "format_failure_rate")] == [4, 0.25, 0]


def test_many_cut_replies_are_warned_of(run, server):
    def cut(call):
        return cut_off(call, answer(call)[:-20]) if call.stage == "extract" else None

    server.behave = cut
    shown = run("-m", "strong", "--judge", "judge", "--max-tokens", 50).stderr
    assert "cut off at the output cap" in shown
    assert "4 of 4 chunks" in shown


# Labels and repeats


def test_a_label_names_an_entry_that_still_counts_as_its_model(run, scores):
    run("-m", "strong", "--judge", "judge", "--extra-body", '{"top_k": 1}', "--label", "Qwen3 32B")
    assert "have 2" in run("-m", "strong", "-m", "weak").stdout
    run("-m", "middling")
    assert scores()["Qwen3 32B"]["score"] == 1
    assert "has Qwen3 32B already" in run("-m", "weak", "--label", "Qwen3 32B", exit_code=2).stderr
    assert "takes one -m" in run("-m", "a", "-m", "b", "--label", "x", exit_code=2).stderr


@pytest.mark.parametrize(("flags", "calls"), [((), 4), (("--temperature", 0.7), 8)])
def test_a_second_seed_samples_again_above_temperature_0(run, server, flags, calls):
    for seed in (1, 2, 2):
        run("-m", "strong", "--judge", "judge", "--seed", seed, *flags)
    assert len(server.stages("extract")) == calls


def test_repeats_are_samples_of_their_own_and_count_once(run, server):
    command = ("-m", "strong", "-m", "baseline:keywords", "--judge", "judge", "--temperature", 0.7)
    run(*command)
    shown = json.loads(run(*command, "--repeats", 3, "--json").stdout)
    assert len(server.stages("extract")) == 12
    assert not any("draw" in call.body for call in server.calls)
    [board] = shown["boards"]
    assert "have 2" in board["waiting"]
    assert [model["model"] for model in board["models"]] == [
        "baseline:keywords",
        "strong[temperature=0.7,repeat=2]",
        "strong[temperature=0.7,repeat=3]",
        "strong[temperature=0.7]",
    ]


def test_a_run_reports_the_spread_between_repeats(run, server):
    def forgetful_once(call):
        asked_before = sum(other.key == call.key for other in server.calls) > 1
        return "[]" if call.model == "strong" and asked_before else None

    server.behave = forgetful_once
    shown = run(*THREE, "-n", 1, "--repeats", 2).stdout
    assert "0.707" in shown  # the standard deviation of 1 and 0


def test_prose_that_was_cut_off_is_no_answer_but_is_kept_to_inspect(run, server):
    server.behave = lambda call: cut_off(call, "Let me think about chess")
    run("-m", "strong", "--judge", "judge", "-n", 1, "--max-tokens", 5)
    assert query("SELECT reply FROM failures") == [("Let me think about chess",)]


def test_predictions_that_lack_most_users_are_refused(run, server):
    write_log(users=30)
    predict(CHESS)
    refusal = run("-m", "mine", "--predictions", "mine.jsonl", "--judge", "j", exit_code=2).stderr
    assert "of the evidence test's 30 users" in refusal
    assert not server.calls
