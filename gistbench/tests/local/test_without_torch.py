"""`commonsense`, the reading of examples, and what is said where the extra is missing."""

import json
from pathlib import Path

import pytest
from scipy.stats import binomtest

from gistbench.commonsense.questions import Question, read_sets
from gistbench.errors import InputError
from gistbench.tests.standin import completion, error
from gistbench.tuning.examples import read_examples


def record(number, labels, answer):
    instruction = f"Question {number}?\n\nAnswer format: {labels}"
    output = f"the correct answer is {answer}"
    return {"instruction": instruction, "input": "", "output": output, "answer": answer}


def write(path, document):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(document))
    return path


@pytest.fixture
def commonsense(cli, server):
    """Ten questions of which 7 are true, and four of which 1 is option1."""
    truths = ["true"] * 7 + ["false"] * 3
    options = ["option1"] + ["option2"] * 3
    write("sets/boolq/test.json", [record(n, "true/false", a) for n, a in enumerate(truths)])
    write("sets/wino/test.json", [record(n, "option1/option2", a) for n, a in enumerate(options)])
    write("sets/gsm8k/test.json", [{"instruction": "1 + 1?", "answer": "2"}])

    def behave(call):
        first = call.work.rpartition(" ")[2].partition("/")[0]
        return completion(call, f"It is {first.title()}." if call.model == "first" else "Who knows")

    server.behave = behave

    def invoke(*arguments, exit_code=0):
        return cli("commonsense", *arguments, "--base-url", server.url, exit_code=exit_code)

    return invoke


def test_accuracy_with_intervals_the_majority_and_a_paired_test(commonsense):
    result = json.loads(commonsense("sets", "-m", "first", "-m", "mute", "--json").stdout)
    assert {name: (s["accuracy"], s["majority"]) for name, s in result["sets"].items()} == {
        "boolq": (0.7, 0.7),
        "wino": (0.25, 0.75),
    }
    assert result["sets"]["boolq"]["ci"] == pytest.approx(
        binomtest(7, 10).proportion_ci(method="wilson")
    )
    assert (result["average"], result["unanswered_rate"]) == (0.475, 0)
    assert result["average_ci"] == pytest.approx([0.2921, 0.7202], abs=1e-3)
    assert (result["models"][1]["average"], result["models"][1]["unanswered_rate"]) == (0, 1)
    [test] = result["comparisons"]
    assert (test["difference"], test["p"]) == (0.475, 2 / 2**8)  # 8 questions differ, all one way


def test_a_larger_sample_pays_only_for_its_new_questions(commonsense, server):
    assert "10 questions" in commonsense("sets/boolq", "-m", "first", "--dry-run").stdout
    commonsense("sets/boolq", "-m", "first", "-n", 4)
    assert len(server.calls) == 4
    assert "0.700 (0.397–0.892)" in commonsense("sets/boolq", "-m", "first").stdout
    assert len(server.calls) == 10


def test_a_failed_call_is_never_a_wrong_answer(commonsense, server):
    answer = server.behave
    server.behave = lambda call: error(503, "down") if "Question 3?" in call.work else answer(call)
    result = commonsense("sets/boolq", "-m", "first", "--retries", 0, exit_code=3)
    assert "1 question of 10 unfinished" in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("reply", "label"),
    [("Answer2, not answer1", "answer2"), ("answer12", None), ("**answer1**.", "answer1")],
)
def test_the_prediction_is_the_first_whole_label(reply, label):
    assert Question("", ("answer1", "answer2"), "answer1").label_in(reply) == label


def test_training_and_test_prompts_are_the_same_text():
    write("set/test.json", [record(1, "true/false", "true")])
    [[question, answer]] = read_examples(["set/test.json"], None, 0)
    assert [question] == read_sets("set")["set"][0].messages
    assert answer == {"role": "assistant", "content": "the correct answer is true"}


def test_the_sample_of_examples_ignores_the_order_of_the_files():
    a = write("a.json", [record(n, "true/false", "true") for n in range(20)])
    b = write("b.json", [record(n, "true/false", "true") for n in range(20, 40)])
    assert read_examples([a, b], 5, 1) == read_examples([b, a], 5, 1) != read_examples([a, b], 5, 2)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "has no examples"),
        ({"text": "hi"}, "is not an example"),
        ({"messages": [{"role": "user", "content": "hi"}]}, "has no answer to learn"),
        ({"messages": [{"role": "tool", "content": "hi"}]}, "system, user or assistant"),
    ],
)
def test_bad_examples_are_refused(document, message):
    with pytest.raises(InputError, match=message):
        read_examples([write("bad.json", document)], None, 0)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({}, "must be a JSON array"),
        ([{"instruction": "Why?"}], "question 1 has no"),
        ([record(1, "true/false", "maybe")], "one of its labels: true, false"),
    ],
)
def test_bad_sets_are_refused(document, message):
    write("set/test.json", document)
    with pytest.raises(InputError, match=message):
        read_sets("set")


def test_without_the_extra_its_commands_name_the_install_line(cli, run, commonsense, monkeypatch):
    monkeypatch.setattr("gistbench.local.find_spec", lambda name: None)
    results = [
        cli("train", "--base", "m", "--examples", "e.jsonl", "-o", "out", exit_code=2),
        run("-m", "local:m", exit_code=2),
        commonsense("sets", "-m", "local:m", exit_code=2),
    ]
    assert all("pip install '.[local]'" in result.stderr for result in results)
