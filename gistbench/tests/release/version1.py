"""What release 5ab0b58 gave for its own files. Its recordings are never made again."""

import csv
import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from gistbench.data import Dataset, load_dataset
from gistbench.schema import Oracle
from gistbench.store import ResultsStore
from gistbench.tests.release.session import (
    STORE,
    cite,
    gistbench,
    read_csv,
    read_json,
    user_scores,
)

FINISHED_BOARD = ("--board", 1)


def score(server):
    return {
        "boards": json.loads(gistbench("score", *STORE, "--json")),
        "users": user_scores(*STORE, *FINISHED_BOARD),
        "demo": json.loads(gistbench("score", "--results-db", "demo.db", "--json")),
    }


def score_against_the_oracle_file(server):
    board = (*STORE, *FINISHED_BOARD)
    return {
        "frozen": user_scores(*board, "--oracle", "oracle.json", "--freeze-oracle"),
        "without": user_scores(*board, "--oracle", "none"),
    }


def export(server):
    board = (*STORE, *FINISHED_BOARD)
    gistbench("export", *board, "-o", "tables")
    gistbench("export", *board, "-m", "middling", "--predictions", "middling.jsonl")
    gistbench("export-oracle", *board, "--oracle", "none", "-o", "exported.json")
    lines = Path("middling.jsonl").read_text(encoding="utf-8").splitlines()
    return {
        "metrics": read_csv("tables/metrics.csv"),
        "taxonomy": read_csv("tables/taxonomy.csv"),
        "predictions": [json.loads(line) for line in lines],
        "oracle": read_json("exported.json"),
    }


def explain(server):
    options = (*STORE, *FINISHED_BOARD, "-m", "middling", "--user", "u0", "--json")
    return json.loads(gistbench("explain", *options))


def rescore_in_python(server):
    oracle = Oracle.from_file("oracle.json")
    with ResultsStore("results.db") as store:
        return {
            "models": store.list_models("log"),
            "users": store.list_users("log"),
            "own": [asdict(row) for row in store.rescore_all("log")],
            "given": [asdict(row) for row in store.rescore_with_oracle("log", oracle)],
        }


def repeat_the_citation_ratings(server):
    ratings = cite(server, "-o", "statements.json")
    return {
        "requests": server.take_requests(),
        "ratings": ratings,
        "statements": read_json("statements.json"),
    }


def read_a_large_log(server):
    """The digest is hashed in blocks, so it takes a log of many blocks to pin it."""
    _write_large_log("large.csv")
    dataset = Dataset.from_frame(load_dataset("large.csv"), "large")
    return {
        "rows": dataset.engagement_count,
        "digest": dataset.digest,
        "users": dataset.sample_users(10, 42),
    }


def _write_large_log(path):
    """120,000 rows drawn from SHA-256, with tied and missing times and objects of two texts."""
    signals = ["explicit_positive", "implicit_positive", "implicit_negative", "explicit_negative"]
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["user_id", "object_id", "object_text", "interaction_type", "interaction_time"]
        )
        for row in range(120_000):
            drawn = hashlib.sha256(str(row).encode()).digest()
            user, item, time = (int.from_bytes(drawn[at : at + 4], "big") for at in (0, 4, 8))
            item %= 30_000
            text = f"Café clip {item}, {'très ' * (item % 4)}日本 take {drawn[12] % 2}"
            when = 1_700_000_000 + time % 2_000 if drawn[13] > 4 else ""
            writer.writerow([f"{user % 700:03}", item, text, signals[drawn[14] % 4], when])


SCENARIOS = [
    score,
    score_against_the_oracle_file,
    export,
    explain,
    rescore_in_python,
    repeat_the_citation_ratings,
    read_a_large_log,
]
