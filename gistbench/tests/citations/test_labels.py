"""Agreement with people, and refitting the weights."""

import json
from pathlib import Path

import pytest
from pytest import approx

from gistbench.citations.ratings import PAPER
from gistbench.tests.citations.conftest import edit, write_answers, write_json


def label(citations, ratings, types="222", edits=None):
    return {"citations": citations, "types": list(types), "ratings": ratings, "edits": edits}


def write_labels(**samples):
    document = {
        id_: {"statements": {str(n): labelled for n, labelled in enumerate(statements, 1)}}
        for id_, statements in samples.items()
    }
    return write_json("labels.human.out", document)


def test_agreement_with_citebench(cite):
    write_answers("Chess [1].\nJazz.\nHello.", "Jazz [2].\nChess.", "Jazz.")
    write_labels(
        q1=[label([1], [1, 1, 1]), label([], [0, 0.5, None]), label([], [0, 1, 0.5], "422")],
        q2=[label([2], [0.75] * 3), label([], [float("nan"), "N/A", 0], "132")],
        q3=[label([], [0, 0, 0])],
    )
    found = cite("answers.json", "--labels", "labels.human.out").json["agreement"]
    # Statements: people 1, .25, .5, .75, 0 and the judge 1, 0, .5 (its response's), 1, 0.
    statement = found["statement"]
    assert statement["pairs"] == 5
    assert statement["pearson"] == approx(0.75 / (0.625 * 1) ** 0.5)
    assert statement["spearman"] == approx(9 / (10 * 9) ** 0.5)
    assert statement["kendall"] == approx(8 / (10 * 8) ** 0.5)
    # Responses: people 7/12, 3/4, 0 and the judge .5, .5, 0.
    assert (found["response"]["pairs"], found["response"]["kendall"]) == approx((3, 2 / 6**0.5))
    assert found["attribution"] == {"pairs": 6, "retrieval_f1": 0.8, "other_f1": 0, "f1": 0.4}

    cited = cite("answers.json", "--labels", "labels.human.out", "--cited").json["agreement"]
    assert (cited["statement"]["pairs"], cited["statement"]["pearson"]) == (2, None)


def test_an_expertqa_claim_that_is_null_is_refused(cli):
    claim = {"claim_string": None, "evidence": [], "support": "Missing"}
    record = {"question": "Q?", "answers": {"s": {"claims": [claim]}}}
    Path("experts.jsonl").write_text(json.dumps(record) + "\n")
    refusal = cli("cite", "experts.jsonl", "--judge", "builtin:lexical", exit_code=2).stderr
    assert "line 1 is not an ExpertQA record: claim_string is None" in refusal


def test_agreement_with_expertqa(cite):
    def claim(text, evidence, support, worthiness="Yes"):
        fields = {"claim_string": text, "evidence": evidence}
        return fields | {"support": support, "worthiness": worthiness}

    chess = ["[3] https://example.org/a\n\nChess is old."]
    claims = [
        claim("Chess is old [3].", chess, "Complete"),
        claim("Chess is ancient [3].", chess, "Partial"),
        claim("Chess is fun.", [], "Missing"),
        claim("Hello.", [], "Missing", "No"),
        claim("Chess again [3].", chess, "N/A"),
    ]
    only_urls = [claim("Chess [1].", ["[1] https://example.org/b"], "Complete")]
    records = [{"question": "Q?", "answers": {"s": {"claims": c}}} for c in (claims, only_urls)]
    Path("e.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    result = cite("e.jsonl", "--labels", "e.jsonl")
    assert result.stderr.count("left out 1 answer whose evidence is only URLs") == 1
    found = result.json["agreement"]  # people 1, .5, 0 and the judge 1, 1, 0
    assert (found["statement"]["pairs"], found["statement"]["pearson"]) == approx((3, 0.75**0.5))
    assert found["attribution"]["f1"] == 1


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ({"other": [label([1], [1])]}, "labels none of the responses"),
        ({"q1": [label([1], [1])] * 2}, "labels statement 2 of 'q1', which has 1 statement"),
        ({"q1": [label([1], [5, 4, 4])]}, "sample 'q1', statement 1: ratings is [5, 4, 4]"),
        ({"q1": [label([1], [1], "7")]}, "types is ['7']"),
    ],
)
def test_wrong_labels_are_refused_before_any_call(cite, server, samples, message):
    arguments = write_answers("Chess [1]."), "--labels", write_labels(**samples)
    assert message in cite(*arguments, exit_code=2).stderr
    assert not server.calls


def test_labels_of_other_citations_are_refused(cite):
    labels = write_labels(q1=[label([2], [1])])
    result = cite(write_answers("Chess [1]."), "--labels", labels, exit_code=2)
    assert "other citations than the responses in 1 statement (1 of 'q1')" in result.stderr


def test_refitted_weights_give_the_labels_ratings(cli, cite):
    misleading, redundant = [edit("delete", 1, "misleading")], [edit("delete", 1, "redundant")]
    statements = [  # as if keep were 0.75, misleading 0.25 and redundant 0.75
        label([1], [0.25] * 3, edits=misleading),
        label([1, 2], [0.5, 0.75, 1], edits=[misleading, redundant, []]),
    ]
    write_labels(a=statements, b=statements)
    fit = cli("cite", "--labels", "labels.human.out", "--fit-weights", "w.json", "--json").stdout
    shift = -PAPER["intercept"]
    fitted = {"keep": 0.75 + shift, "misleading": 0.25 + shift, "redundant": 0.75 + shift}
    assert json.loads(Path("w.json").read_text()) == approx(PAPER | fitted, abs=1e-6)
    assert json.loads(fit)["examples"] == 6
    assert json.loads(fit)["held_out_error"] == approx(0, abs=1e-6)

    found = cite(write_answers("Jazz [1][2]."), "--weights", "w.json").json
    assert found["response_edit_dist"] == approx(0.5, abs=1e-6)
    assert "weights:paper" not in found["signature"]


@pytest.mark.parametrize(
    ("edits", "message"), [(None, "nothing to fit"), (["x"], "edits is ['x']")]
)
def test_refitting_needs_edits(cli, edits, message):
    labels = write_labels(a=[label([1], [1], edits=edits)])
    assert message in cli("cite", "--labels", labels, "--fit-weights", "w.json", exit_code=2).stderr
    assert not Path("w.json").exists()
