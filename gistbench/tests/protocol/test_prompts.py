"""The prompts: the wire format, bounded replies, and what a judge's failures cost."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from gistbench.client.calls import Reply
from gistbench.judges.llm import LLMJudge
from gistbench.prompts.extraction import extraction_request, taste_request
from gistbench.prompts.mapping import categorize_request, category_spellings, narrowed_request
from gistbench.prompts.picking import (
    holdout_request,
    relevance_request,
    retrieve_request,
    shortlist_request,
)
from gistbench.prompts.replies import read_mappings
from gistbench.records.engagement import Engagement
from gistbench.records.rule import EvidenceRule
from gistbench.records.taxonomy import Taxonomy, load_default_taxonomy
from gistbench.seeds import digest
from gistbench.tests.standin import Call, answer, completion, write_rows
from gistbench.tests.stores import findings_of, predict, query

TEXTS = ["one\nline", "two", "three"]
ITEMS = [("0", "one line"), ("1", "two"), ("2", "three")]
QUOTED = [(number, f'"{text}"') for number, text in ITEMS]
ROWS = [Engagement("u", "007", "chess", "implicit_positive")]
CHESS = [("u", f"c{n}", f"chess {n}", "implicit_positive") for n in range(4)]
CHESS_IDS = [row[1] for row in CHESS]


def as_received(request):
    return Call(request.stage, {"messages": request.messages}, {}, "")


def test_the_prompts_of_protocol_3():
    """Stored boards and caches depend on every word, and `test_replay.py` shows that they work."""
    requests = [
        extraction_request(ROWS, EvidenceRule(), "video"),
        taste_request(ROWS, EvidenceRule(), "video"),
        relevance_request("Chess", TEXTS),
        shortlist_request(["Chess", "Go"], TEXTS),
        holdout_request(["Chess", "Go"], TEXTS),
        retrieve_request("Chess", TEXTS, 2),
        categorize_request(TEXTS, Taxonomy({1: "Games", 2: "Arts"})),
        narrowed_request(["Chess"], ["Game"], Taxonomy({1: "Games", 2: "Arts"})),
    ]
    assert digest([(r.stage, r.messages, r.schema) for r in requests])[:16] == "9be5dd9fa37a2846"


@pytest.mark.parametrize(
    ("request_", "items", "interests"),
    [
        (
            extraction_request(ROWS, EvidenceRule(), "video"),
            [("007", "implicit_positive - chess")],
            [],
        ),
        (taste_request(ROWS, EvidenceRule(), "video"), [("007", "implicit_positive - chess")], []),
        (relevance_request("a\n[9] b", TEXTS), ITEMS, ["a [9] b"]),
        (retrieve_request("a\nInterest: b", TEXTS, 2), ITEMS, ["a Interest: b"]),
        (shortlist_request(["a", "b"], TEXTS), ITEMS, ["a", "b"]),
        (holdout_request(["a", "b"], TEXTS), ITEMS, ["a", "b"]),
        (categorize_request(TEXTS, load_default_taxonomy()), QUOTED, []),
        (narrowed_request(TEXTS, ["Music"] * 3, load_default_taxonomy()), QUOTED, []),
    ],
)
def test_no_instruction_looks_like_work(request_, items, interests):
    call = as_received(request_)
    assert (call.items, call.interests) == (items, interests)


def test_a_users_template_is_the_whole_of_the_instructions():
    request = extraction_request(ROWS, EvidenceRule(), "video", "Read each {object_name}.")
    assert [message["content"] for message in request.messages] == [
        "Read each video.",
        "[007] implicit_positive - chess",
    ]


def test_a_list_of_picks_is_bounded_in_its_numbers_and_its_length():
    def bounds(request):
        picks = request.schema["properties"]["items"]
        return picks["items"]["minimum"], picks["items"]["maximum"], picks["maxItems"]

    assert bounds(relevance_request("a", TEXTS)) == (0, 2, 3)
    assert bounds(holdout_request(["a"], TEXTS)) == (0, 2, 3)
    assert bounds(retrieve_request("a", TEXTS, 2)) == (0, 2, 2)


def category_schema(names):
    request = narrowed_request(["a"], [""], Taxonomy(dict(enumerate(names))))
    return request.schema["properties"]["mappings"]["items"]["properties"]["category"]


@pytest.mark.parametrize(
    "names",
    [[f"c{n}" for n in range(1001)], [f"c{n:050}" for n in range(300)], ['12" records']],
)
def test_names_that_strict_mode_would_refuse_as_an_enum_are_bounded_in_length(names):
    schema = category_schema(names)
    assert "enum" not in schema
    assert max(map(len, names)) <= schema["maxLength"] < 60


def test_every_choice_of_category_is_read_as_itself():
    names = ["2", "Board  Games", "1984"]
    taxonomy = Taxonomy(dict(enumerate(names)))
    given = [*category_schema(names)["enum"], "board games", "[1] Board Games", 2, "Boards"]
    reply = json.dumps([{"interest": n, "category": one} for n, one in enumerate(given)])
    read = read_mappings(reply, list("abcdefg"), taxonomy.id_to_name, category_spellings(taxonomy))
    assert read == {0: 0, 1: 1, 2: 2, 3: 1, 4: 1, 5: 2}


def test_a_high_threshold_leaves_room_for_the_citations_that_it_needs():
    def asked(rule):
        return extraction_request(ROWS, rule, "video").messages[-1]["content"]

    assert "up to 8 different ids" in asked(EvidenceRule())
    assert "up to 25 different ids" in asked(EvidenceRule(min_implicit=20))


def test_a_judge_that_maps_in_its_own_words_chooses_among_the_categories_that_have_them():
    taxonomy = Taxonomy({1: "Anime", 2: "Ball Sports", 3: "Water Sports", 4: "Baseball"})
    replies = [
        [
            {"interest": 0, "synonyms": "manga", "category": "anime"},
            {"interest": 1, "synonyms": "baseball, team", "category": "Sport"},
        ],
        [{"interest": 0, "category": "Baseball"}],
    ]
    asked = []

    async def ask(request):
        asked.append(request)
        return Reply(json.dumps({"mappings": replies[len(asked) - 1]}))

    judge = LLMJudge(SimpleNamespace(ask=ask))
    assert asyncio.run(judge.categorize(["Naruto", "Yankees"], taxonomy)) == [1, 4]
    first, second = asked
    assert as_received(second).items == [("0", '"Yankees"')]
    candidates = 'Candidates for "Yankees": Baseball; Ball Sports; Water Sports\n'
    assert candidates in as_received(second).work
    assert second.messages[0] == first.messages[0]  # the whole taxonomy, still
    assert "enum" in json.dumps(second.schema) and "enum" not in json.dumps(first.schema)


@pytest.mark.parametrize("stage", ["relevance", "categorize", "shortlist", "retrieve"])
def test_a_judges_reply_that_was_cut_off_is_no_verdict(run, server, stage):
    def cut_after_a_whole_answer(call):
        return completion(call, answer(call), finish="length") if call.stage == stage else None

    write_rows("log.csv", CHESS)
    server.behave = cut_after_a_whole_answer
    run(*predict({"u": {"Chess": CHESS_IDS}}), "--judge", "j", exit_code=3)
    assert query("SELECT unjudged FROM results") == [(1,)]


@pytest.mark.parametrize(
    "name",
    [
        "Chess " * 3500,
        "Chess, go, poker, darts, golf, judo, polo, rugby, squash",
        "chess/go/poker/darts/golf/judo/polo/rugby/squash",
        "Chess" + "-and-more" * 9,
    ],
    ids=["huge", "list", "slashes", "characters"],
)
def test_a_stuffed_name_earns_nothing_and_is_never_shown_to_the_judge(run, server, name):
    write_rows("log.csv", CHESS)
    run(*predict({"u": {"Chess": CHESS_IDS, name: CHESS_IDS}}), "--judge", "j")
    plain, stuffed = findings_of("mine", "u").values()
    assert (plain.verified, plain.specificity) == (True, (4, 4, 4))
    assert (stuffed.verified, stuffed.left_out, stuffed.reason) == (False, False, "name_too_long")
    assert {named for call in server.calls for named in call.interests} == {"Chess"}
    assert max(len(call.work) for call in server.calls) < 2000
    assert query("SELECT finished, unjudged FROM results") == [(1, 0)]


def test_a_name_of_eight_words_is_judged(run):
    write_rows("log.csv", CHESS)
    name = "Chess openings that are played in fast games"
    run(*predict({"u": {name: CHESS_IDS}}), "--judge", "j")
    assert findings_of("mine", "u")[name].verified
