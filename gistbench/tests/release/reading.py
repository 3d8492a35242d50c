"""Scenarios that only read a released store. They hold for good, whatever the current protocol.

The first board of either version has the models strong, middling and weak.
"""

import csv
import json
import re
from dataclasses import asdict
from pathlib import Path

import gistbench as library
from gistbench.store import ResultsStore
from gistbench.tests.release.session import (
    STORE,
    gistbench,
    printed,
    query,
    read_csv,
    read_json,
    user_scores,
)

FIRST = (*STORE, "--board", 1)


def score(server):
    table = gistbench("score", *FIRST, "--format", "csv")
    return {
        **printed("score", *STORE),
        "csv": list(csv.DictReader(table.splitlines())),
    }


def score_each_user(server):
    return {
        "first": user_scores(*FIRST),
        "second": user_scores(*STORE, "--board", 2),
        "frozen": _means(*FIRST, "--oracle", "oracle.json", "--freeze-oracle"),
        "without": _means(*FIRST, "--oracle", "none"),
    }


def compare(server):
    return printed("compare", "strong", "middling", *FIRST)


def explain(server):
    user = query("results.db", "SELECT MIN(user_id) FROM results WHERE entry_id = 1")[0]
    return printed("explain", *FIRST, "-m", "middling", "--user", user)


def report(server):
    """The leading entries' scores, where the page shows them, and whose evidence it holds."""
    written = printed("report", *FIRST, "-o", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    means = [f"{mean:.3f}" for mean in _means(*FIRST).values()]
    return {
        "keys": dict.fromkeys(written, True),
        "scores": [mean for mean in means if re.search(rf">\s*{mean}\s*<", page)],
        "users_with_evidence": page.count('id="evidence-'),
    }


def export(server):
    gistbench("export", *FIRST, "-o", "tables")
    gistbench("export", *FIRST, "-m", "middling", "--predictions", "middling.jsonl")
    gistbench("export-oracle", *FIRST, "--oracle", "none", "-o", "exported.json")
    lines = Path("middling.jsonl").read_text(encoding="utf-8").splitlines()
    return {
        "metrics": [row for row in read_csv("tables/metrics.csv") if "middling" in row.values()],
        "taxonomy": read_csv("tables/taxonomy.csv"),
        "predictions": [json.loads(line) for line in lines],
        "oracle": read_json("exported.json"),
    }


def merge(server):
    merged = ("--results-db", "merged.db")
    return {
        "first": printed("merge", "results.db", *merged),
        "again": printed("merge", "results.db", *merged)["inputs"],
        "means": _means(*merged, "--board", 1),
    }


def list_the_store(server):
    return printed("store", "list", *STORE)


def remove_an_entry(server):
    gistbench("store", "remove", *STORE, "-m", "middling", "--yes")
    return {"means": _means(*FIRST), "spent": printed("store", "list", *STORE)["spent"]}


def read_in_python(server):
    results = library.load_results("results.db", board=1)
    with ResultsStore("results.db") as store:
        latest = {
            "models": store.list_models("log"),
            "users": store.list_users("log"),
            "scores": [asdict(row) for row in store.rescore_all("log", min_models=1)],
        }
    frames = {
        "leaderboard": results.leaderboard(),
        "users": results.users(),
        "interests": results.interests(),
        "compare": results.compare("strong", "middling"),
    }
    shapes = {
        name: {"rows": len(frame), "columns": dict.fromkeys(frame.columns, True)}
        for name, frame in frames.items()
    }
    return {"signature": results.signature, **shapes, "latest": latest}


def held_out_results(server):
    board = (*STORE, "--board", 2)
    return {
        "explained": printed("explain", *board, "-m", "middling", "--user", "500"),
        "compared": printed("compare", "strong", "weak", *board, "--metric", "taste_auc"),
    }


def users_without_a_score(server):
    """A failed call, and a stale result."""
    stale = query("results.db", "SELECT user_id FROM results WHERE stale")
    return {
        "failed": printed("explain", *FIRST, "-m", "flaky", "--user", "7"),
        "stale": [printed("explain", *FIRST, "-m", "mine", "--user", user) for user in stale],
    }


def _means(*board):
    [shown] = printed("score", *board)["boards"]
    return {model["model"]: model["score"] for model in shown["models"]}


_OF_BOTH = [compare, report, merge, list_the_store, remove_an_entry, read_in_python]
_OF_VERSION_4 = [score, score_each_user, explain, export, held_out_results, users_without_a_score]
SCENARIOS = {
    1: _OF_BOTH,  # `version1.py` has the rest, as that release itself gave them
    4: [*_OF_BOTH, *_OF_VERSION_4],
}
