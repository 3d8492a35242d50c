import json

import pytest

from gistbench.citations.llm_judge import (
    attribute_request,
    edit_request,
    read_sources,
    read_verdicts,
)
from gistbench.citations.records import Passage, Response, Statement
from gistbench.records.citation_rating import CITATION_PROTOCOL
from gistbench.seeds import digest
from gistbench.tests.citations.conftest import edit

ENTRY = json.dumps({"statement": 1, "edits": [edit("delete", 2, "redundant")], "rating": 4})
PASSAGES = {1: Passage("One\ntext", "Title"), 2: Passage("Two")}
STATEMENTS = [Statement("First.", (2, 7)), Statement("Second.")]
RESPONSE = Response("r", "Why\nso?", PASSAGES, STATEMENTS)


@pytest.mark.parametrize(
    "reply",
    [
        f'{{"statements": [{ENTRY}]}}',
        f"Passage [2] repeats [1].\n```json\n[{ENTRY},]\n```",
        ENTRY.replace("redundant", "Redundant").replace("4", '"4"'),
        f'{{"statements": [{ENTRY}, {{"statement": 2, "rating": 5, "edits": [',
    ],
)
def test_a_verdict_is_read(reply):
    assert read_verdicts(reply, PASSAGES) == {1: ([("redundant", 2)], 4)}


@pytest.mark.parametrize(
    "change",
    [
        {"rating": 6},
        {"rating": 0},
        {"rating": 4.5},
        {"rating": None},
        {"edits": None},
        {"edits": ["delete 2"]},
        {"edits": [edit("delete", 2, "dull")]},
        {"edits": [edit("add", 2, "misleading")]},
        {"edits": [edit("add", 9, "evidence")]},
    ],
)
def test_a_flawed_entry_is_no_verdict(change):
    assert read_verdicts(json.dumps(json.loads(ENTRY) | change), PASSAGES) == {}


def test_an_entry_cut_short_is_no_verdict():
    assert read_verdicts('{"statement": 1, "rating": 5, "edits": [', PASSAGES) == {}


def test_sources_are_words_or_citeeval_types():
    entries = [{"statement": n, "source": s} for n, s in enumerate(["Query", 2, "web", 5], 1)]
    assert read_sources(json.dumps(entries)) == {1: "query", 2: "passages"}


def test_wire_format():
    head = "Query: Why so?\n[1] Title - One text\n[2] Two\n"
    assert attribute_request(RESPONSE, [1, 2]).messages[-1]["content"] == (
        f"{head}Statement 1: First.\nStatement 2: Second.\nAnswer for statements: 1, 2"
    )
    assert edit_request(RESPONSE, [2]).messages[-1]["content"] == (
        f"{head}Statement 1 (cites 2, 7: no such passage): First.\n"
        "Statement 2 (cites nothing): Second.\nAnswer for statements: 2"
    )


def test_a_change_of_prompt_needs_a_new_protocol():
    interest = Response("r", "?", PASSAGES, STATEMENTS, is_interest=True)
    asked = (
        attribute_request(RESPONSE, [1]),
        edit_request(RESPONSE, [1]),
        edit_request(interest, [1]),
    )
    assert (CITATION_PROTOCOL, digest([r.messages for r in asked])[:12]) == (1, "37bfe4373cc1")
