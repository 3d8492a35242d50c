"""What a user does with files from the release. Each scenario returns what it saw, as JSON.

`make_fixtures.py` runs these under the release and records the results. The tests run them under
today's code and compare. So they use only the command line, the public API and `Dataset`.

A scenario that makes calls continues a stored board: a new board may follow a later protocol.
"""

import csv
import hashlib
import json
import re
import sqlite3
import zlib
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from click.testing import CliRunner

from gistbench.cli import main
from gistbench.client import OpenAIClient
from gistbench.data import Dataset, load_dataset
from gistbench.schema import Oracle
from gistbench.steps.pipeline import run_benchmark
from gistbench.store import ResultsStore
from gistbench.tests.scale.batch_standin import BatchStandIn

STORE = ("--results-db", "results.db")
LOG = ("-d", "log.csv", *STORE)
USERS = [f"u{n}" for n in range(6)]
MODELS = ["strong", "middling", "weak"]

# The boards of results.db, each as the commands that fill it.
FINISHED = [
    ("-m", "strong", "-m", "middling", "--judge", "judge"),
    (
        *("-m", "weak", "--judge", "judge", "--prompt", "prompt.txt", "--temperature", 0.6),
        *("--max-tokens", 2000, "--reasoning-effort", "low", "--extra-body", '{"top_k": 20}'),
    ),
]
UNFINISHED = ("-m", "strong", "-m", "middling", "-m", "weak", "--judge", "referee", "--seed", 7)
TUNED = (
    *("-m", "strong", "--judge", "judge", "--seed", 8, "--chunk-size", 10, "--max-history", 20),
    *("--test-set-size", 12, "--max-backing", 3, "--pool-size", 40, "--no-taxonomy"),
    *("--threshold", "min-implicit=4", "--judge-max-tokens", 900),
    *("--judge-reasoning-effort", "high", "--judge-extra-body", '{"top_p": 0.5}'),
)
BATCHED = ("-m", "picky", "--no-judge", "--no-taxonomy", "--batch")
FINISHED_BOARD, UNFINISHED_BOARD = ("--board", 1), ("--board", 2)

# The boards of demo.db.
BASELINES = ("-m", "baseline:keywords", "-m", "baseline:clusters", "-m", "baseline:categories")
CONTROLS = ("-m", "control:random", "-m", "control:shuffled", "-m", "control:popular")
DEMO = ("-d", "demo", "--results-db", "demo.db")
LEXICAL = (*DEMO, *BASELINES, *CONTROLS, "--judge", "builtin:lexical")
MINILM = (*DEMO, *BASELINES, "--judge", "builtin:minilm")


def judge_citations(call):
    """Finds a statement's first citation redundant in about half the calls."""
    if call.stage not in ("attribute", "edit"):
        return None
    statements = []
    for number, cited in re.findall(r"^Statement (\d+)(?: \(cites \D*(\d+))?", call.work, re.M):
        edits = []
        if cited and zlib.crc32(call.work.encode()) % 2:
            edits.append({"action": "delete", "citation": int(cited), "reason": "redundant"})
        verdict = {"source": "passages", "edits": edits, "rating": 4 if edits else 5}
        statements.append({"statement": int(number), **verdict})
    return json.dumps({"statements": statements})


class Server(BatchStandIn):
    """The stand-in, which also judges citations, and rejects a temperature in a batch."""

    def __init__(self):
        super().__init__()
        self.behave = judge_citations
        rejection = {"message": "Unsupported value: temperature", "param": "temperature"}
        self.reject = lambda call: rejection if "temperature" in call.body else None

    def take_requests(self):
        """The requests since this was last called, by stage: model, temperature and digest."""
        stages = {}
        for call in self.calls:
            messages = json.dumps(call.body["messages"], sort_keys=True)
            digest = hashlib.sha256(messages.encode()).hexdigest()[:16]
            request = f"{call.model} {call.body.get('temperature')} {digest}"
            stages.setdefault(call.stage, []).append(request)
        self.calls.clear()
        return {stage: sorted(requests) for stage, requests in sorted(stages.items())}


def gistbench(*arguments, exit_code=0):
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.stdout


def run(server, *arguments, exit_code=0):
    gistbench("run", "--base-url", server.url, *arguments, exit_code=exit_code)


def cite(server, *arguments):
    options = (*STORE, *FINISHED_BOARD, "--judge", "judge", "--base-url", server.url)
    return json.loads(gistbench("cite", *options, "--json", *arguments))


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def query(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return [value for (value,) in db.execute(sql)]


def user_scores(*board):
    gistbench("score", *board, "-o", "scores.json")
    return read_json("scores.json")


def signatures(store="results.db"):
    return query(store, "SELECT signature FROM boards ORDER BY id")


def write_results(server):
    """Write results.db, its cache and oracle.json. Returns the unfinished board's requests."""
    for models in FINISHED:
        run(server, *LOG, *models, "-n", 3)
    gistbench("export-oracle", *STORE, "-o", "oracle.json")
    # Unless the file knows more than the store, no score shows whether it was used.
    oracle = read_json("oracle.json")
    oracle["oracle"] = {user: sorted({*ids, 1, 2}) for user, ids in oracle["oracle"].items()}
    Path("oracle.json").write_text(json.dumps(oracle))
    Oracle.from_file("oracle.json").to_file("oracle.json")
    cite(server)

    server.take_requests()
    run(server, *LOG, *UNFINISHED, "--concurrency", 1, "--max-calls", 75, exit_code=3)
    paid = server.take_requests()

    run(server, *LOG, *TUNED, "-n", 1)
    run(server, *LOG, *BATCHED, "-n", 1)
    # Last, since `ResultsStore` reads the board that was run last.
    run(server, *LOG, *FINISHED[0], "-n", 3, "--oracle", "oracle.json")
    return paid


def stored_fields():
    """The field names of each record that results.db and its cache keep as JSON."""
    places = {
        "Board": ("results.db", "SELECT settings FROM boards"),
        "EvidenceRule": ("results.db", "SELECT json_extract(settings, '$.rule') FROM boards"),
        "Entry": ("results.db", "SELECT settings FROM entries"),
        "Sampling": ("results.db", "SELECT json_extract(settings, '$.sampling') FROM entries"),
        "RunDetails": ("results.db", "SELECT details FROM runs"),
        "GivenOracle": ("results.db", "SELECT oracle FROM boards WHERE oracle NOT NULL"),
        "Rater": ("results.db", "SELECT rater FROM rated_profiles"),
        "Reply": ("results.db.cache", "SELECT reply FROM replies"),
        "Lessons": ("results.db.cache", "SELECT lessons FROM lessons"),
    }
    return {
        record: sorted({name for text in query(*place) for name in json.loads(text)})
        for record, place in places.items()
    }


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
    gistbench("export-oracle", *board, "-o", "exported.json")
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


def repeat_the_finished_board(server):
    Path("results.db.cache").unlink()  # the store alone must be enough
    for models in FINISHED:
        run(server, *LOG, *models, "-n", 3)
    return _outcome(server, FINISHED_BOARD)


def repeat_the_finished_board_in_python(server):
    Path("results.db.cache").unlink()
    users = query("results.db", "SELECT DISTINCT user_id FROM results WHERE entry_id = 1")
    returned = _benchmark(server, MODELS[:2], sorted(users), "judge")
    return {"returned": returned, **_outcome(server, FINISHED_BOARD)}


def repeat_the_citation_ratings(server):
    ratings = cite(server, "-o", "statements.json")
    return {
        "requests": server.take_requests(),
        "ratings": ratings,
        "statements": read_json("statements.json"),
    }


def extend_the_finished_board(server):
    for models in FINISHED:
        run(server, *LOG, *models)
    return {"ratings": cite(server), **_outcome(server, FINISHED_BOARD)}


def resume_the_unfinished_board(server):
    run(server, *LOG, *UNFINISHED)
    return _outcome(server, UNFINISHED_BOARD)


def resume_the_unfinished_board_in_python(server):
    returned = _benchmark(server, MODELS, USERS, "referee", seed=7)
    return {"returned": returned, **_outcome(server, UNFINISHED_BOARD)}


def extend_the_tuned_board(server):
    run(server, *LOG, *TUNED)
    gistbench("export", *STORE, "--board", 3, "-o", "tables")
    verdicts = read_csv("tables/metrics.csv")
    return {"requests": server.take_requests(), "signatures": signatures(), "verdicts": verdicts}


def extend_the_batched_board(server):
    """The cache says that this server rejects a temperature, so none is sent."""
    run(server, *LOG, *BATCHED, "-n", 2)
    lines = [line for batch in server.batches.values() for line in server.lines(batch)]
    return {
        "call_keys": [line["custom_id"] for line in lines],
        "temperatures": [line["body"].get("temperature") for line in lines],
        "signatures": signatures(),
    }


def extend_the_lexical_demo(server):
    run(server, *LEXICAL)
    return _demo_outcome(1)


def extend_the_minilm_demo(server):
    run(server, *MINILM)
    return _demo_outcome(2)


def read_a_large_log(server):
    """The digest is hashed in blocks, so it takes a log of many blocks to pin it."""
    _write_large_log("large.csv")
    dataset = Dataset.from_frame(load_dataset("large.csv"), "large")
    return {
        "rows": dataset.engagement_count,
        "digest": dataset.digest,
        "users": dataset.sample_users(10, 42),
        "objects": [f"{item.object_id}: {item.text}" for item in dataset.sample_objects(40, 42)],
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


def _benchmark(server, models, users, judge, **settings):
    frame, returned = load_dataset("log.csv"), []
    with ResultsStore("results.db") as store:
        for model in models:
            returned += run_benchmark(
                OpenAIClient(model, "key", server.url),
                frame,
                users,
                dataset_name="log",
                judge_client=OpenAIClient(judge, "key", server.url),
                results_store=store,
                **settings,
            )
    return [asdict(row) for row in returned]


def _outcome(server, board):
    return {
        "requests": server.take_requests(),
        "signatures": signatures(),
        "users": user_scores(*STORE, *board),
    }


def _demo_outcome(board):
    users = user_scores("--results-db", "demo.db", "--board", board)
    return {"signatures": signatures("demo.db"), "users": users}


SCENARIOS = [
    score,
    score_against_the_oracle_file,
    export,
    explain,
    rescore_in_python,
    repeat_the_finished_board,
    repeat_the_finished_board_in_python,
    repeat_the_citation_ratings,
    extend_the_finished_board,
    resume_the_unfinished_board,
    resume_the_unfinished_board_in_python,
    extend_the_tuned_board,
    extend_the_batched_board,
    extend_the_lexical_demo,
    extend_the_minilm_demo,
    read_a_large_log,
]
