"""`cite FILE`, with a judge over HTTP."""

import json
from pathlib import Path

import pytest
from pytest import approx

from gistbench.tests.citations.conftest import PASSAGES, entries, judge, write_answers, write_json
from gistbench.tests.standin import error

ANSWERS = ("Chess is old [1]. Jazz is new [1][2]. Hello there.", "Jazz is new. Chess is fun [7].")
MIXED = (0.5 + 0.52526999) / 2  # grade 3, with one of two citations misleading
INVALID = ((0.06935712 + 0) / 2 - 0.01090173) / 2  # grade 1, with one deleted and one added
FIRST, SECOND = (1 + MIXED) / 2, (0 + INVALID) / 2


def test_figures_and_statements(cite, server):
    found = cite(write_answers(*ANSWERS), "-o", "out.json").json
    assert found["response_rating"] == approx((FIRST + SECOND) / 2)
    assert found["statement_rating"] == approx((3 * FIRST + 2 * SECOND) / 5)
    assert found["response_iter_coe"] == (0.75 + 0) / 2
    assert found["response_edit_dist"] == approx(FIRST + SECOND - 0.375)
    assert found["response_ci"][0] < found["response_rating"] < found["response_ci"][1]
    assert (found["length"], found["density"]) == (2.5, 0.6)
    assert (found["unjudged"], found["invalid_citations"], found["approximate"]) == (0, 1, False)
    assert sorted(call.stage for call in server.calls) == ["attribute"] * 2 + ["edit"] * 2

    rows = json.loads(Path("out.json").read_text())
    assert [row["rating"] for row in rows] == approx([1, MIXED, None, 0, INVALID])
    assert (rows[2]["attribution"], rows[2]["status"]) == ("knowledge", "not_applicable")
    assert rows[1]["edits"] == [{"action": "delete", "citation": 1, "reason": "misleading"}]
    assert rows[4]["invalid_citations"] == [7]


def test_cited_reuses_the_replies_of_full(cite, server):
    cite(write_answers(*ANSWERS))
    found = cite("answers.json", "--cited").json
    assert found["response_rating"] == approx((FIRST + INVALID) / 2)
    assert "scenario:cited" in found["signature"]
    assert len(server.calls) == 4


def test_the_split_format_gives_the_same_questions(cite, server):
    expected = cite(write_answers("Chess is old [1]. Jazz is new [1, 2].")).json["response_rating"]
    sentences = [
        {"id": 1, "sentence": "Chess is old.", "citations": [1]},
        {"id": 2, "sentence": "Jazz is new [1, 2].", "citations": []},
    ]
    record = {"sample_idx": 0, "query": "Question 1?", "passages": PASSAGES, "prediction": "unused"}
    write_json("a.citeeval", [record | {"prediction_sentences_and_citations": sentences}])
    assert cite("a.citeeval").json["response_rating"] == expected
    assert len(server.calls) == 2


def test_a_stopped_run_resumes_and_pays_once(cite, server):
    write_answers(*ANSWERS)
    cite("answers.json", "--max-calls", 3, exit_code=3)
    assert len(server.calls) == 3
    resumed = cite("answers.json").json
    assert len(server.calls) == len({call.key for call in server.calls}) == 4
    assert cite("answers.json", "--call-cache", "other.cache").json == resumed
    assert len(server.calls) == 8


def test_a_failed_call_leaves_its_response_to_be_resumed(cite, server):
    def flaky(call):
        broken = call.stage == "edit" and "Question 2" in call.work
        return error(500, "down") if broken else judge(call)

    server.behave = flaky
    result = cite(write_answers(*ANSWERS), "--retries", 0, exit_code=3)
    assert "1 response of 2 unfinished" in result.stderr
    assert result.json["response_rating"] == approx(FIRST)
    server.behave = judge
    assert cite("answers.json").json["response_rating"] == approx((FIRST + SECOND) / 2)
    assert len(server.calls) == 5


def test_an_unreadable_reply_is_unjudged_and_asked_afresh(cite, server):
    server.behave = lambda call: "All fine, 5 of 5." if call.stage == "edit" else judge(call)
    found = cite(write_answers("Chess is old [1]."), exit_code=3).json
    assert (found["response_rating"], found["statement_rating"], found["unjudged"]) == (
        None,
        None,
        1,
    )
    assert len(server.stages("edit")) == 3
    server.behave = judge
    assert cite("answers.json").json["response_rating"] == 1
    assert (len(server.stages("edit")), len(server.stages("attribute"))) == (4, 1)


@pytest.mark.parametrize(("others", "exit_code"), [(48, 3), (49, 0)])
def test_two_percent_may_be_unjudged(cite, server, others, exit_code):
    server.behave = lambda call: "?" if "Question 1?" in call.work else judge(call)
    write_answers("Chess [1].", "Jazz [2].\n" * others)
    assert cite("answers.json", exit_code=exit_code).json["unjudged"] == 1


def test_only_the_statements_that_a_reply_lacks_are_asked_again(cite, server):
    server.behave = lambda call: json.dumps(next(entries(call)))
    assert cite(write_answers("Chess [1].\n" * 5)).json["response_rating"] == 1
    asked = [call.work.rpartition(": ")[2] for call in server.stages("edit")]
    assert asked == ["1, 2, 3, 4, 5", "2, 3, 4, 5", "3, 4, 5", "4, 5", "5"]


def test_overflow_names_the_response(cite, server):
    message = "This model's maximum context length is 8 tokens."
    server.behave = lambda call: error(400, message, code="context_length_exceeded")
    assert "Response 'q1' does not fit" in cite(write_answers("Chess [1]."), exit_code=1).stderr


def test_files_are_compared_in_pairs(cite):
    write_answers(*["Chess is old."] * 5, "Jazz [2].", path="bad.json")
    write_answers(*["Chess is old [1]."] * 5, "Jazz [2].", path="good.json")
    found = cite("bad.json", "good.json").json
    assert [system["system"] for system in found["systems"]] == ["good.json", "bad.json"]
    (pair,) = found["comparisons"]
    assert (pair["a"], pair["wins"], pair["ties"], pair["losses"]) == ("good.json", 5, 1, 0)
    assert (pair["difference"], pair["p_value"]) == approx((5 / 6, 2 / 2**5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pred": None}, "(id 'b'): pred is missing"),
        ({"query": 7}, "(id 'b'): query is 7"),
        ({"passages": "Chess"}, "(id 'b'): passages is 'Chess'"),
        ({"passages": [{"title": "T"}]}, "(id 'b'): the text of passage 1 is missing"),
        (
            {"prediction_sentences_and_citations": [{"sentence": "S", "citations": ["x"]}]},
            "(id 'b'), sentence 1: citations is ['x']",
        ),
        ({"id": "a"}, "the id 'a' is given twice"),
        ({"id": None}, "record 2: id is empty"),
    ],
)
def test_a_malformed_record_is_refused_before_any_call(cite, server, change, message):
    good = {"id": "a", "query": "?", "passages": PASSAGES, "pred": "Chess [1]."}
    write_json("bad.json", [good, good | {"id": "b"} | change])
    assert message in cite("bad.json", exit_code=2).stderr
    assert not server.calls


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "There is no store results.db"),
        (["answers.json", "--results-db", "r.db"], "Give either a FILE"),
        (["answers.json", "-n", 3], "among a store's profiles"),
        (["answers.json", "./answers.json"], "given twice"),
        (["answers.json", "other.json"], "'q1' has one query in answers.json and another"),
        (["answers.json", "-o", "answers.json"], "already in use"),
        (["answers.json", "--call-cache", "answers.json"], "is an input"),
        (["answers.json", "--judge", "builtin:minlm"], "Did you mean 'builtin:minilm'?"),
        (["answers.json", "--weights", "other.json"], "no number for 'keep'"),
        (["--results-db", "r.db"], "There is no store"),
    ],
)
def test_bad_usage_is_refused_before_any_call(cite, server, arguments, message):
    write_answers("Chess [1].")
    write_json("other.json", [{"id": "q1", "query": "Else?", "passages": [], "pred": "No."}])
    assert message in cite(*arguments, exit_code=2).stderr
    assert not server.calls


def test_a_dry_run_counts_the_calls_and_makes_none(cli, server):
    write_answers("Chess [1].\n" * 26, "Jazz [2].")
    shown = cli(
        "cite", "answers.json", "--judge", "j", "--base-url", server.url, "--dry-run"
    ).stdout
    assert next(line.split()[1] for line in shown.splitlines() if "total" in line) == "6"
    assert not server.calls
