"""Scenarios that make calls under protocol 2, most of them adding to the version 4 store.

They hold only while that is the current protocol.
"""

from dataclasses import asdict
from pathlib import Path

from gistbench.client import OpenAIClient
from gistbench.data import load_dataset
from gistbench.steps.pipeline import run_benchmark
from gistbench.store import ResultsStore
from gistbench.tests.release import version4
from gistbench.tests.release.session import LOG, cite, printed, query, run, user_scores

NEW = ("-d", "log.csv", "--results-db", "new.db")
BUILT_IN = (
    *("-m", "baseline:keywords", "-m", "baseline:clusters", "-m", "baseline:categories"),
    *("-m", "control:random", "-m", "control:shuffled", "-m", "control:popular"),
)


def start_a_held_out_board(server):
    run(server, *NEW, *version4.HELD_OUT)
    return _outcome(server, "new.db", 1)


def run_without_a_stop(server):
    run(server, *NEW, *version4.STOPPED)
    return _outcome(server, "new.db", 1)


def repeat_finished_work(server):
    Path("results.db.cache").unlink()  # the store alone must be enough
    for options in (version4.MAIN, version4.HELD_OUT, (*version4.MINE, "-n", 3)):
        run(server, *LOG, *options)
    cite(server, "-m", "strong", "-m", "middling")
    return _outcome(server, "results.db", 2)


def resume_the_stopped_run(server):
    run(server, *LOG, *version4.STOPPED)
    return _outcome(server, "results.db", 3)


def resume_the_stopped_run_in_python(server):
    frame, returned = load_dataset("log.csv"), []
    with ResultsStore("results.db") as store:
        for model in ("strong", "middling", "weak"):
            returned = run_benchmark(
                OpenAIClient(model, "key", server.url),
                frame,
                version4.USERS,
                dataset_name="log",
                judge_client=OpenAIClient("referee", "key", server.url),
                use_taxonomy=False,
                results_store=store,
                seed=7,
            )
    return {"returned": [asdict(row) for row in returned], **_outcome(server, "results.db", 3)}


def finish_the_failed_and_the_stale_user(server):
    run(server, *LOG, *version4.FLAKY)
    run(server, *LOG, *version4.MINE)
    return _outcome(server, "results.db", 1)


def rate_more_citations(server):
    ratings = cite(server, "-m", "weak", "-m", "terse")
    return {"ratings": ratings, "requests": server.take_requests()}


def extend_the_tuned_board(server):
    run(server, *LOG, *version4.TUNED)
    return {"requests": server.take_requests(), "signatures": _signatures("results.db")}


def extend_the_batched_board(server):
    """The cache says that this server rejects a temperature, so none is sent."""
    run(server, *LOG, *version4.BATCHED, "-n", 3)
    lines = [line for batch in server.batches.values() for line in server.lines(batch)]
    return {
        "call_keys": [line["custom_id"] for line in lines],
        "temperatures": [line["body"].get("temperature") for line in lines],
        "signatures": _signatures("results.db"),
    }


def run_the_demo_with_the_lexical_judge(server):
    return _demo(server, "builtin:lexical")


def run_the_demo_with_minilm(server):
    return _demo(server, "builtin:minilm")


def _demo(server, judge):
    store = ("--results-db", "new.db")
    run(server, "-d", "demo", *store, *BUILT_IN, "--judge", judge, "-n", 4)
    [board] = printed("score", *store)["boards"]
    return {model["model"]: model["score"] for model in board["models"]}


def _signatures(store):
    return query(store, "SELECT signature FROM boards ORDER BY id")


def _outcome(server, store, board):
    rows = user_scores("--results-db", store, "--board", board)
    return {
        "requests": server.take_requests(),
        "signatures": _signatures(store),
        "scores": {f"{row['model']} {row['user_id']}": row["harmonic_mean"] for row in rows},
    }


SCENARIOS = [
    start_a_held_out_board,
    run_without_a_stop,
    repeat_finished_work,
    resume_the_stopped_run,
    resume_the_stopped_run_in_python,
    finish_the_failed_and_the_stale_user,
    rate_more_citations,
    extend_the_tuned_board,
    extend_the_batched_board,
    run_the_demo_with_the_lexical_judge,
    run_the_demo_with_minilm,
]
