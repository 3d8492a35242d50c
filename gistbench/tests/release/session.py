"""The command line and the stand-in, as every scenario uses them.

`make_fixtures.py` runs the scenarios under a release and records what they return. The tests run
them under today's code and compare. So they use only the command line and the public API.
"""

import csv
import hashlib
import json
import re
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

from click.testing import CliRunner

from gistbench.cli import main
from gistbench.tests.scale.batch_standin import BatchStandIn

STORE = ("--results-db", "results.db")
LOG = ("-d", "log.csv", *STORE)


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
        """The requests since this was last called, by stage: the model, and the body's digest."""
        stages = {}
        for call in self.calls:
            digest = hashlib.sha256(json.dumps(call.body, sort_keys=True).encode()).hexdigest()
            stages.setdefault(call.stage, []).append(f"{call.model} {digest[:12]}")
        self.calls.clear()
        return {stage: sorted(requests) for stage, requests in sorted(stages.items())}


def gistbench(*arguments, exit_code=0):
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.stdout


def run(server, *arguments, exit_code=0):
    gistbench("run", "--base-url", server.url, *arguments, exit_code=exit_code)


def printed(*arguments):
    return json.loads(gistbench(*arguments, "--json"))


def cite(server, *arguments):
    """Rate the citations of the first board."""
    options = (*STORE, "--board", 1, "--judge", "judge", "--base-url", server.url)
    return printed("cite", *options, *arguments)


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
