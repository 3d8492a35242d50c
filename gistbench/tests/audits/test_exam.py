"""The judge's exam, alone and in the smoke test."""

import json
import random
import re

import pytest

from gistbench.errors import DownloadError
from gistbench.judges.base import MINILM
from gistbench.judges.registry import built_in_judge
from gistbench.tests.standin import EXAM, error
from gistbench.tests.standin import exam_answer as able

STAGES = ["relevance", "categorize", "shortlist", "retrieve", "holdout"]


def mappings(call, category_of):
    names = ((int(n), json.loads(quoted)) for n, quoted in call.items)
    pairs = [{"interest": n, "category": category_of(name)} for n, name in names]
    return json.dumps({"mappings": pairs})


def maps_at_random(call):
    if call.stage != "categorize":
        return able(call)
    ids = re.findall(r"^\[(\d+)\] ", call.body["messages"][0]["content"], re.MULTILINE)
    return mappings(call, lambda name: int(random.Random(name).choice(ids)))


def picks_everything(call):
    if call.stage == "categorize":
        return able(call)
    return json.dumps({"items": [int(n) for n, _ in call.items]})


@pytest.fixture
def exam(audit, server):
    def sit(behave, *options, exit_code):
        server.behave = behave
        fixed = ("--exam", "--judge", "j", "--base-url", server.url)
        return audit("judge", *fixed, *options, exit_code=exit_code)

    return sit


def failed(result):
    return [stage for stage, grade in result["questions"].items() if not grade["passed"]]


def test_an_able_judge_passes_in_nine_calls_which_are_paid_once(exam, server):
    full_marks = {"accuracy": 1.0, "passed": True, "unjudged": 0}
    expected = {"judge": "j", "passed": True, "questions": dict.fromkeys(STAGES, full_marks)}
    assert exam(able, exit_code=0) == exam(able, exit_code=0) == expected
    assert len(server.calls) == 9


def test_a_judge_that_maps_at_random_fails(exam):
    result = exam(maps_at_random, exit_code=4)
    assert (result["passed"], failed(result)) == (False, ["categorize"])


def test_a_mended_judge_sits_the_exam_again(exam):
    exam(picks_everything, exit_code=4)
    exam(able, exit_code=0)


def test_a_judge_that_picks_everything_fails(exam):
    result = exam(picks_everything, exit_code=4)
    assert failed(result) == ["relevance", "shortlist", "retrieve", "holdout"]
    assert result["questions"]["relevance"]["accuracy"] == 0.5


def test_a_judge_that_picks_nothing_fails(exam):
    result = exam(lambda call: able(call) if call.stage == "categorize" else "NONE", exit_code=4)
    assert [grade["accuracy"] for grade in result["questions"].values()] == [0.5, 1, 0.5, 0, 0.5]


def test_a_missed_item_and_a_wrong_pick_cost_their_shares(exam):
    def slips(call):
        if call.stage != "shortlist":
            return able(call)
        right = json.loads(able(call))["items"]
        return json.dumps({"items": [*right[3:], min(set(range(30)) - set(right))]})

    accuracy = exam(slips, exit_code=0)["questions"]["shortlist"]["accuracy"]
    assert accuracy == pytest.approx((9 / 12 + 17 / 18) / 2)


def test_an_unjudged_question_fails_and_has_no_accuracy(exam):
    result = exam(lambda call: "Sorry?" if call.stage == "retrieve" else able(call), exit_code=4)
    assert result["questions"]["retrieve"] == {"accuracy": None, "passed": False, "unjudged": 3}


def test_a_failed_call_is_no_verdict_on_the_judge(cli, server):
    server.behave = lambda call: error(500, "Oops") if call.stage == "holdout" else able(call)
    options = ("--exam", "--judge", "j", "--base-url", server.url, "--retries", 0)
    assert not cli("audit", "judge", *options, exit_code=3).stdout


@pytest.mark.parametrize("other", [("--labels", "l.csv"), ("--results-db", "r.db")])
def test_the_exam_goes_with_no_other_audit(cli, other):
    result = cli("audit", "judge", "--exam", "--judge", "builtin:lexical", *other, exit_code=2)
    assert "Give either" in result.stderr


@pytest.mark.minilm
def test_minilm_passes(cli):
    try:
        built_in_judge(MINILM)
    except DownloadError:
        pytest.skip("MiniLM cannot be downloaded")
    assert "Passed." in cli("audit", "judge", "--exam", "--judge", MINILM).stdout


@pytest.fixture
def smoke(cli, server, log):
    def invoke(behave, *options, exit_code=0):
        server.behave = behave
        fixed = ("--base-url", server.url, "--models", "strong", "--datasets", log)
        return cli("smoke-test", *fixed, *options, exit_code=exit_code)

    return invoke


def test_the_smoke_test_warns_with_the_question_and_a_remedy(smoke):
    [warning] = re.findall("^Warning: .*exam.*", smoke(maps_at_random).stderr, re.MULTILINE)
    assert "strong failed the exam's categorize questions" in warning
    assert "--mapper builtin:minilm" in warning


def test_under_exam_the_smoke_test_fails(smoke):
    assert "categorize" in smoke(maps_at_random, "--exam", exit_code=4).stderr.splitlines()[-1]
    assert "Every judge passed" in smoke(able, "--exam").stdout


def test_a_mapper_sits_the_mapping_questions(smoke):
    smoke(lambda c: able(c) if c.model == "m" else maps_at_random(c), "--exam", "--mapper", "m")


def is_exam_of_holdout(call):
    return call.stage == "holdout" and call.interests[0] in EXAM["topics"]


def test_a_judge_of_two_models_sits_once(smoke, server):
    smoke(able, "--models", "strong,middling", "--judge", "j")
    assert [call.model for call in filter(is_exam_of_holdout, server.calls)] == ["j"]


def test_an_exam_that_cannot_finish_is_only_a_warning(smoke):
    def broken(call):
        return error(500, "Oops") if is_exam_of_holdout(call) else None

    assert "could not finish the exam" in smoke(broken, "--retries", 0).stderr
