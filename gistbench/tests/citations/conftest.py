"""A stand-in judge of citations: a passage supports a statement that starts with the same word."""

import json
import re
from pathlib import Path

import pytest

STAGES = ("attribute", "edit")
PASSAGES = [{"text": "Chess is old."}, {"text": "Jazz is newer.", "title": ""}, {"text": "Tea."}]


def topic(text):
    return re.search(r"\w+", text)[0].lower()


def entries(call):
    """The entries of a good reply."""
    topics = {int(n): topic(text.split(" - ")[-1]) for n, text in call.items}
    wanted = re.search(r"^Answer for statements: (.*)$", call.work, re.MULTILINE)[1].split(", ")
    lines = re.findall(r"^Statement (\d+)(?: \(cites (.*?)\))?: (.*)$", call.work, re.MULTILINE)
    for number, cites, text in (line for line in lines if line[0] in wanted):
        fitting = [n for n in topics if topics[n] == topic(text)]
        if call.stage == "attribute":
            yield {"statement": int(number), "source": "passages" if fitting else "knowledge"}
            continue
        cited = [int(n) for n in re.findall(r"\d+", cites)]
        edits = [edit("delete", n, "misleading") for n in cited if n not in fitting]
        supported = len(edits) < len(cited)
        edits += [] if supported else [edit("add", n, "evidence") for n in fitting[:1]]
        rating = 1 if not supported else 3 if edits else 5
        yield {"statement": int(number), "edits": edits, "rating": rating}


def edit(action, citation, reason):
    return {"action": action, "citation": citation, "reason": reason}


def judge(call):
    return json.dumps({"statements": list(entries(call))}) if call.stage in STAGES else None


def write_json(path, document):
    Path(path).write_text(json.dumps(document), encoding="utf-8")
    return path


def write_answers(*answers, path="answers.json"):
    records = [
        {"id": f"q{n}", "query": f"Question {n}?", "passages": PASSAGES, "pred": answer}
        for n, answer in enumerate(answers, 1)
    ]
    return write_json(path, records)


@pytest.fixture
def cite(cli, server):
    """`gistbench cite --json` with the stand-in as judge. The document is the result's `json`."""
    server.behave = judge

    def invoke(*arguments, exit_code=0):
        fixed = ("--judge", "judge", "--base-url", server.url, "--json")
        result = cli("cite", *fixed, *arguments, exit_code=exit_code)
        result.json = json.loads(result.stdout) if result.stdout else None
        return result

    return invoke
