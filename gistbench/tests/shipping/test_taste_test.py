"""`gistbench.TasteTest`."""

import json
from pathlib import Path

import pytest

from gistbench import TasteTest, load_results
from gistbench.errors import InputError
from gistbench.tests.standin import answer, error
from gistbench.tests.stores import groups, tastes

LISTS = {"likes": ["Chess videos", "Golf videos"], "dislikes": ["Jazz videos"]}


@pytest.fixture
def test(gistbench, log):
    return lambda **options: TasteTest(log, **{"judge": "judge", **options})


def users(test, split):
    return {example["user_id"] for example in test.examples(split)}


@pytest.mark.parametrize("judge", ["judge", "builtin:lexical"])
def test_the_same_replies_get_the_runs_lift_with_no_new_call(test, taste, server, judge):
    taste("-m", "middling", "--judge", judge, "--max-history", 30)
    lifts = load_results("results.db").users().set_index("user_id")["lift"].to_dict()
    replies = {json.dumps(call.body["messages"]): answer(call) for call in server.stages("taste")}
    server.calls.clear()
    own = test(judge=judge, max_history=30)
    examples = own.examples("train") + own.examples("test")
    ids = [example["user_id"] for example in examples]
    completions = [replies[json.dumps(example["prompt"])] for example in examples]
    rewards = own.reward(prompts=None, completions=completions, user_id=ids, trainer_state=None)
    assert dict(zip(ids, rewards, strict=True)) == lifts
    assert len(set(rewards)) > 20 and not server.calls


def test_every_form_of_a_completion_gets_one_grade(test):
    own, text = test(), json.dumps(LISTS)
    forms = [
        f'<think>{{"likes": ["Opera"]}}</think>```json\n{text}\n```',
        [{"role": "assistant", "content": text}],
        [{"role": "user", "content": "?"}, {"role": "assistant", "content": [{"text": text}]}],
        LISTS,
    ]
    grade = own.grade("u0", text)
    assert own.grade_all(["u0"] * 4, forms) == [grade] * 4
    opposite = own.grade("u0", {"likes": LISTS["dislikes"], "dislikes": LISTS["likes"]})
    assert opposite.reward == -grade.reward != 0
    assert "#chess" in grade.feedback or "#golf" in grade.feedback


def test_unusable_empty_and_unjudged_are_three_things(test, server):
    own = test(retries=0)
    assert [own.grade("u0", one).reward for one in ("Pardon?", "", [], "<think>{}")] == [-1] * 4
    assert own.grade("u0", {"likes": [], "dislikes": []}).reward == 0
    for failure in (lambda call: "Hm.", lambda call: error(500, "down")):
        server.behave = failure
        assert own.grade("u0", LISTS).reward is None
    with pytest.raises(InputError, match="not in this test"):
        own.grade("nobody", LISTS)


def test_a_template_is_a_taste_prompt(test, taste, server):
    Path("mine.txt").write_text(
        template := "Judge.\r\n{items}\nWhich {object_name}s?\n", newline=""
    )
    taste("-m", "weak", "--taste-prompt", "mine.txt")
    sent = [call.body["messages"] for call in server.stages("taste")]
    assert all(one["prompt"] in sent for one in test().examples("train", template=template))


def test_the_split_is_by_whole_groups_and_holds_as_users_are_added(test, taste):
    small, large = test(num_users=10), test()
    assert (len(users(large, "train")), len(users(large, "test"))) == (15, 10)
    assert users(small, "train") < users(large, "train")
    assert users(small, "test") < users(large, "test") < users(test(test_share=0.5), "test")
    taste("-m", "weak")
    assert tuple(sorted(users(small, "test"))) in groups("results.db")


def test_checking_on_the_test_users_first_moves_nobody(test, taste):
    before = users(test(), "test")
    Path("users.txt").write_text("\n".join(before))
    taste("-m", "weak", "--users", "users.txt")
    assert users(test(), "test") == before


def test_no_training_example_is_of_a_test_user(test, gistbench, cli):
    gistbench("run", "-m", "strong", "--judge", "judge", "--pool-size", 60)
    cli("export", "--training", "t.jsonl", "--split", 0.2)
    testing = users(test(), "test")
    assert set(Path("t.heldout-users.txt").read_text().split()) == testing
    assert not any(f"[{user}-" in Path("t.jsonl").read_text() for user in testing)


@pytest.mark.parametrize("teacher", ["strong", "baseline:keywords"])
def test_taste_examples_have_the_tests_prompts_and_no_test_user(test, taste, cli, teacher):
    taste("-m", teacher, "--judge", "builtin:lexical")
    shown = cli("export", "--training", "t.jsonl", "--taste", "--split", 0.2).stdout
    lines = [json.loads(line)["messages"] for line in Path("t.jsonl").read_text().splitlines()]
    prompts = {json.dumps(one["prompt"]): one["user_id"] for one in test().examples("train")}
    assert sorted(json.dumps(messages[:-1]) for messages in lines) == sorted(prompts)
    stored = tastes("results.db")
    for *prompt, reply in lines:
        likes, dislikes, *_ = stored[teacher, prompts[json.dumps(prompt)]]
        assert reply["content"] == f'{{"likes":{likes},"dislikes":{dislikes}}}'
    assert "--only taste" in shown
