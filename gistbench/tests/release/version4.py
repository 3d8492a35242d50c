"""How release 8464f5d wrote `fixtures/version4`. Every name and text in it is made up."""

import json
from pathlib import Path

from gistbench.tests.release.session import (
    LOG,
    STORE,
    cite,
    gistbench,
    judge_citations,
    query,
    read_csv,
    read_json,
    run,
)
from gistbench.tests.standin import TOPICS, answer, completion, error, write_rows

USERS = ["7", "500", "007", "ann"]
PROMPT = "Name the hobbies that each {object_name} shows.\n{signals}\n{rule}\n"
THREE = ("-m", "strong", "-m", "middling", "-m", "weak")
JUDGE = ("--judge", "judge")

# The options of each board, in the order of their numbers.
MAIN = (*THREE, *JUDGE)
HELD_OUT = (*THREE, *JUDGE, "--holdout", 0.4, "--is-sample", 2, "--mapper", "mapper")
STOPPED = (*THREE, "--judge", "referee", "--seed", 7, "--no-taxonomy")
TUNED = (
    *("-m", "strong", *JUDGE, "--seed", 8, "--chunk-size", 10, "--max-history", 20),
    *("--test-set-size", 12, "--max-backing", 3, "--pool-size", 40, "--no-taxonomy"),
    *("--threshold", "min-implicit=4", "--judge-max-tokens", 900),
    *("--judge-reasoning-effort", "high", "--judge-extra-body", '{"top_p": 0.5}'),
    *("--prompt", "prompt.txt", "--temperature", 0.6, "--max-tokens", 2000),
    *("--reasoning-effort", "low", "--extra-body", '{"top_k": 20}'),
)
BATCHED = ("-m", "picky", "--no-judge", "--no-taxonomy", "--batch")

FLAKY = ("-m", "flaky", *JUDGE, "--retries", 0)
MINE = ("-m", "mine", "--predictions", "mine.jsonl", *JUDGE)


def write_files(server):
    """Write the store and all that goes with it."""
    _write_log()
    Path("prompt.txt").write_text(PROMPT)
    _write_main_board(server)
    run(server, *LOG, *HELD_OUT)

    Path("results.db.cache").unlink()  # so that it holds little but the stopped run's replies
    run(server, *LOG, *STOPPED, "--concurrency", 1, "--max-calls", 60, exit_code=3)

    run(server, *LOG, *TUNED, "-n", 1)
    run(server, *LOG, *BATCHED, "-n", 2)


def _write_log():
    """Each user likes three topics and skips a fourth, from their first row to their last."""
    rows = []
    for number, user in enumerate(USERS):
        for turn in range(8):
            for offset in range(4):
                name = TOPICS[(number + 2 * offset) % len(TOPICS)]
                liked = "explicit_positive" if turn == offset else "implicit_positive"
                signal = "implicit_negative" if offset == 3 else liked
                item = (f"v{len(rows)}", f"#{name} clip {number}.{turn}")
                rows.append((user, *item, signal, 1_700_000_000 + 10 * turn + offset))
    write_rows("log.csv", rows)


def _write_main_board(server):
    run(server, *LOG, *MAIN)
    cite(server, "-m", "strong", "-m", "middling")
    probes = ("-m", "strong", "--probe", "recall-item", "-n", 12, "--base-url", server.url)
    server.behave = _knows_every_item
    gistbench("audit", "contamination", *LOG, *probes)

    server.behave = _with_faults
    run(server, *LOG, *FLAKY, exit_code=3)
    run(server, *LOG, "-m", "terse", *JUDGE, "--max-tokens", 50)
    run(server, *LOG, "-m", "judge", *JUDGE, "--precision", 0.001, "--same-model")
    server.behave = judge_citations

    # The file changes for everybody, and is then run on all but one user, whose result is stale.
    for teacher, users in (("weak", 4), ("middling", 3)):
        gistbench("export", *STORE, "-m", teacher, "--predictions", "new.jsonl")
        Path("new.jsonl").replace("mine.jsonl")
        run(server, *LOG, *MINE, "-n", users)

    # Unless the file knows more than the store, no score shows whether it was used.
    gistbench("export-oracle", *STORE, "-o", "oracle.json")
    oracle = read_json("oracle.json")
    oracle["oracle"] = {user: sorted({*ids, 1, 2}) for user, ids in oracle["oracle"].items()}
    Path("oracle.json").write_text(json.dumps(oracle))
    run(server, *LOG, *MAIN, "--oracle", "oracle.json")


def _knows_every_item(call):
    texts = {row["object_id"]: row["object_text"] for row in read_csv("log.csv")}
    return texts.get(call.work.rpartition("\nId: ")[2], "No idea.")


def _with_faults(call):
    """`flaky` fails on user 7, `terse` is cut off, and `judge` is served under a new name."""
    if call.model == "flaky" and "clip 0." in call.work:
        return error(500, "down")
    if call.model == "terse":
        return completion(call, answer(call)[:-9], finish="length")
    if call.model == "judge" and call.stage == "extract":
        return completion(call, answer(call), model="judge-2")
    return None


def stored_fields():
    """The field names of each record that results.db and its cache keep as JSON."""
    places = {
        "Board": ("results.db", "SELECT settings FROM boards"),
        "EvidenceRule": ("results.db", "SELECT json_extract(settings, '$.rule') FROM boards"),
        "Entry": ("results.db", "SELECT settings FROM entries"),
        "Sampling": ("results.db", "SELECT json_extract(settings, '$.sampling') FROM entries"),
        "RunDetails": ("results.db", "SELECT details FROM runs"),
        "GivenOracle": ("results.db", "SELECT oracle FROM boards WHERE oracle NOT NULL"),
        "Exposure": ("results.db", "SELECT finding FROM contamination"),
        "Rater": ("results.db", "SELECT rater FROM rated_profiles"),
        "Reply": ("results.db.cache", "SELECT reply FROM replies"),
        "Lessons": ("results.db.cache", "SELECT lessons FROM lessons"),
    }
    return {
        record: sorted({name for text in query(*place) for name in json.loads(text)})
        for record, place in places.items()
    }
