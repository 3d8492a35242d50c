import csv
import json
import shlex
from pathlib import Path

import pytest

from gistbench.prompts.replies import read_interests
from gistbench.tests.standin import write_log, write_rows
from gistbench.tests.stores import predict, query

LIKE, WATCH, SKIP = "explicit_positive", "implicit_positive", "implicit_negative"
JUDGE = ("--judge", "judge")


@pytest.fixture
def export(cli):
    def invoke(*arguments, exit_code=0):
        fixed = ("--results-db", "r.db", "--training", "t.jsonl")
        return cli("export", *fixed, *arguments, exit_code=exit_code)

    return invoke


def examples(name="t.jsonl"):
    lines = [json.loads(line) for line in Path(name).read_text(encoding="utf-8").splitlines()]
    assert all(list(line) == ["messages"] for line in lines)
    return [line["messages"] for line in lines]


def prompts(name="t.jsonl"):
    return sorted(json.dumps(messages[:-1]) for messages in examples(name))


def sent(server, model):
    calls = [call for call in server.stages("extract") if call.model == model]
    return sorted(json.dumps(call.body["messages"]) for call in calls)


def answers():
    read = [read_interests(messages[-1]["content"]) for messages in examples()]
    return [{one.name: one.item_ids for one in answer.interests} for answer in read]


def one_user(*ids, skipped=()):
    """A log in which an object's id is its topic and a number. All are watched, or skipped."""
    rows = [("u", id_, f"{id_[:-1]} clip {id_}", SKIP if id_ in skipped else WATCH) for id_ in ids]
    write_rows("log.csv", rows)


def run_printed(cli, result, server):
    command = shlex.split(result.stdout.splitlines()[-1].replace("MODEL", "tuned"))
    return cli(*command[1:], "--base-url", server.url)


@pytest.mark.parametrize(
    "options",
    [
        ("--chunk-size", 9),
        ("--max-history", 13, "--chunk-size", 9, "--object-name", "recipe"),
        ("--prompt", "mine.txt", "--threshold", "min-implicit=4"),
    ],
)
def test_the_prompts_are_those_that_run_sent(run, export, server, options):
    Path("mine.txt").write_text("Name topics, given {rule}.\n{items}\nAs JSON.")
    with Path("log.csv").open("a") as log:  # a store keeps one row of an object, a prompt each
        log.write(f"u0,chess-0-1,#chess clip 0.1,{WATCH}\n")
    run("-m", "strong", *JUDGE, *options)
    export("--keep-empty")
    assert prompts() == sent(server, "strong")
    assert {tuple(one["role"] for one in messages) for messages in examples()} == {
        ("system", "user", "assistant")
    }


def test_examples_are_made_from_whole_histories(run, export):
    run("-m", "strong", *JUDGE)
    assert "visible" not in export().stderr
    text = Path("t.jsonl").read_text()
    rows = csv.DictReader(Path("log.csv").read_text().splitlines())
    assert all(f"[{row['object_id']}]" in text for row in rows)


def test_an_answer_holds_only_what_its_own_chunk_verifies(run, export):
    chess, jazz = [f"chess{n}" for n in range(7)], ["jazz0", "jazz1", "jazz2"]
    # The first row is the newest, and chunks are cut from the oldest.
    one_user("chess6", *chess[:3], "jazz0", "poker0", *chess[3:6], "jazz1", "jazz2")
    profile = {"Chess": [*chess, "poker0", "nowhere"], "Jazz": jazz, "Opera": chess}
    run(*predict({"u": profile}), *JUDGE)
    said = export("--chunk-size", 5).stderr
    assert answers() == [{}, {"Chess": chess[:3]}, {"Chess": chess[3:6]}]
    assert "Left out: 1 verified interest with too little evidence" in said
    assert examples()[2][-1]["content"] == (
        '[{"interest":"Chess","item_ids":["chess3","chess4","chess5"],'
        '"evidence_excerpt":"chess clip chess3",'
        '"brief_rationale":"3 positive items on this topic"}]'
    )


def test_a_teachers_notes_are_kept_only_with_all_their_evidence(run, export):
    chess = [f"chess{n}" for n in range(6)]
    one_user(*chess)
    notes = {"evidence_excerpt": "clip chess5", "brief_rationale": "Échecs"}
    line = {"user_id": "u", "interests": [{"interest": "Chess", "item_ids": chess, **notes}]}
    Path("p.jsonl").write_text(json.dumps(line))
    run("-m", "mine", "--predictions", "p.jsonl", *JUDGE)
    export()
    assert json.loads(examples()[0][-1]["content"]) == line["interests"]
    export("--chunk-size", 3)
    assert "chess5" not in examples()[0][-1]["content"]


def test_an_empty_answer_is_taught_only_where_it_is_known_or_asked_for(run, export, server):
    skipped = ["poker0", "poker1"]
    one_user("chess0", "chess1", "chess2", "a0", "b0", "c0", *skipped, "d0", skipped=skipped)
    run("-m", "strong", *JUDGE, "--chunk-size", 3)
    assert "Left out: 1 chunk with no verified interest" in export("-m", "strong").stderr
    assert [len(answer) for answer in answers()] == [1, 0]
    assert "[poker0]" in examples()[1][1]["content"]
    export("--keep-empty")
    assert [len(answer) for answer in answers()] == [1, 0, 0]

    server.behave = lambda call: "Sorry." if "[a0]" in call.work else None
    run("-m", "failing", *JUDGE, "--chunk-size", 3)
    export("-m", "failing", "--keep-empty")
    assert [len(answer) for answer in answers()] == [1, 0]


def test_several_teachers_give_one_answer_without_synonyms(run, export):
    chess, jazz = ["chess0", "chess1", "chess2"], ["jazz0", "jazz1", "jazz2"]
    one_user(*chess, *jazz)
    run(*predict({"u": {"Chess": chess}}, "first"), *JUDGE)
    run(*predict({"u": {"Chess games": chess, "Jazz": jazz}}, "second"), *JUDGE)
    run("-m", "control:random", *JUDGE)
    assert "Taught by first, second." in export().stderr
    assert answers() == [{"Chess": chess, "Jazz": jazz}]
    export("-m", "second", "-m", "first", "-m", "second")
    assert answers() == [{"Chess games": chess, "Jazz": jazz}]
    assert "is a control" in export("-m", "control:random", exit_code=2).stderr


def test_a_baseline_teaches_at_the_chunk_size_that_a_model_will_get(run, export, server):
    run("-m", "baseline:keywords", "--no-judge", "--no-taxonomy")
    assert "taken at their word" in export("--chunk-size", 10, "--keep-empty").stderr
    run("-m", "strong", "--no-judge", "--no-taxonomy", "--chunk-size", 10)
    assert prompts() == sent(server, "strong")
    assert [f"chess-0-{n}" for n in range(4)] in answers()[0].values()


def test_the_printed_command_evaluates_the_held_out_users_on_the_same_board(
    run, export, cli, server
):
    write_log(users=10)
    log = Path("log.csv").read_text().replace("user_id", "member").replace(LIKE, "like")
    Path("log.csv").write_text(log)
    Path("mine.txt").write_text("Name topics of each {object_name}.")
    layout = ("--column", "user_id=member", "--signal", f"like={LIKE}", "--month-first")
    board = ("--seed", 0, "--holdout", 0.2, "--threshold", "min-explicit=3", "--no-taxonomy")
    judge = (*JUDGE, "--judge-max-tokens", 999, "--judge-extra-body", '{"a": 1}')
    entry = ("--prompt", "mine.txt", "--chunk-size", 12, "--object-name", "clip")
    run("-m", "strong", "-n", 8, *layout, *board, *judge, *entry)
    run_printed(cli, export("--split", 0.25, "--keep-empty"), server)

    held_out = Path("t.heldout-users.txt").read_text().split()
    evaluated = "SELECT user_id FROM results JOIN entries e ON e.id = entry_id WHERE model = ?"
    assert len(held_out) == 2
    assert sorted(user for (user,) in query(evaluated, "tuned")) == held_out
    assert query("SELECT COUNT(*) FROM boards") == [(1,)]
    assert prompts("t.heldout.jsonl") == sent(server, "tuned")
    assert sorted(prompts() + prompts("t.heldout.jsonl")) == sent(server, "strong")
    assert "from an earlier --split" in export(exit_code=2).stderr


@pytest.mark.parametrize("options", [(), ("--holdout", 0), ("--no-judge",), ("--only", "evidence")])
def test_the_printed_command_joins_the_board_whatever_it_hides(run, export, cli, server, options):
    write_log(users=10)
    run("-m", "strong", *JUDGE, "--pool-size", 40, *options)
    exported = export("--split", 0.5)
    run_printed(cli, exported, server)
    assert query("SELECT COUNT(*) FROM boards") == [(1,)]


def test_the_split_does_not_depend_on_the_teacher(run, export):
    run("-m", "strong", *JUDGE)
    run("-m", "weak", "-n", 3, *JUDGE)
    export("-m", "strong", "--split", 0.01)
    held_out = Path("t.heldout-users.txt").read_text()
    assert "Left out: 1 user whom" in export("-m", "weak", "--split", 0.01).stderr
    assert Path("t.heldout-users.txt").read_text() == held_out
    assert len(held_out.split()) == 1


def test_a_prompt_that_a_held_out_user_shares_is_not_trained_on(run, export):
    rows = [(user, f"chess{n}", "chess", WATCH) for user in "ab" for n in range(3)]
    rows += [(user, f"{user}{n}", "jazz", WATCH) for user in "ab" for n in range(3)]
    write_rows("log.csv", rows)
    run("-m", "strong", *JUDGE, "--chunk-size", 3)
    assert "1 repeated prompt" in export("--split", 0.5).stderr
    assert [list(answer) for answer in answers()] == [["Jazz videos"]]


def test_any_id_survives_the_file_of_users(run, export, cli, server):
    users = ["007", "NA", '"q"', "a\nb", "é, f"]
    lengths = dict.fromkeys("vwxyz", 6) | dict.fromkeys(users, 3)  # the second group is held out
    write_rows(
        "log.csv", [(u, f"{u}{n}", "chess", WATCH) for u in lengths for n in range(lengths[u])]
    )
    run("-m", "strong", *JUDGE)
    run_printed(cli, export("--split", 0.2), server)
    assert query("SELECT COUNT(*) FROM results") == [(10 + 5,)]


def test_users_are_sampled_from_a_file_and_checked(run, cli):
    Path("users.txt").write_bytes(b"\xef\xbb\xbfu1\r\n\r\n u3 \r\nu1\r\n")
    run("-m", "strong", "--users", "users.txt", "-n", 1)
    assert query("SELECT user_id FROM results") in ([("u1",)], [("u3",)])
    Path("sub").mkdir()
    Path("sub/study.toml").write_text(
        'results_db = "../s.db"\n[judge]\nmodel = "builtin:lexical"\n[[models]]\n'
        'model = "baseline:keywords"\n[[datasets]]\npath = "../log.csv"\nusers = "../users.txt"'
    )
    cli("study", "sub/study.toml")
    assert sorted(query("SELECT user_id FROM results", store="s.db")) == [("u1",), ("u3",)]
    for text, message in {"u1\nu9": "no user 'u9'", "\n": "names no user", '"u1': "line 1"}.items():
        Path("users.txt").write_text(text)
        assert message in run("-m", "strong", "--users", "users.txt", exit_code=2).stderr


def test_the_log_must_be_the_boards(run, export):
    run("-m", "strong", *JUDGE)
    export("-d", "log")
    expected = examples()
    Path("log.csv").rename("moved.csv")
    assert "Give that log, unchanged, with -d" in export(exit_code=2).stderr
    write_log(users=3)
    assert "has other rows" in export(exit_code=2).stderr
    assert examples() == expected
    Path("t.jsonl").unlink()
    export("-d", "moved.csv")
    assert examples() == expected


@pytest.mark.parametrize(
    ("name", "mark", "terms"),
    [
        ("log", "synthetic", "Licence: the official split is under CC-BY-NC 4.0"),
        ("log", "kuairec", "text from kuairec (CC BY-SA 4.0)"),
        ("kuairec", "", "Licence: not known"),
    ],
)
def test_the_terms_are_those_of_the_publisher_that_the_data_names(run, export, name, mark, terms):
    header, *rows = csv.reader(Path("log.csv").read_text().splitlines())
    with Path(f"{name}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*header, "dataset_config"], *([*row, mark] for row in rows)])
    run("-m", "strong", *JUDGE, "-d", f"{name}.csv")
    assert terms in export().stderr


def test_bad_requests_write_nothing(run, export, cli):
    run("-m", "strong", *JUDGE)
    log = Path("log.csv").read_bytes()
    for arguments, message in {
        ("--chunk-size", 1, "--split", 0.5): "nothing to train on",
        ("--training", "log.csv"): "already in use",
        ("--split", 1): "--split",
        ("-o", "out"): "goes alone",
        ("-m", "strog"): "Did you mean 'strong'",
    }.items():
        assert message in export(*arguments, exit_code=2).stderr
    alone = cli("export", "--results-db", "r.db", "-o", "out", "--split", 0.5, exit_code=2)
    assert "go with --training" in alone.stderr
    assert not list(Path().glob("*t.*"))
    assert Path("log.csv").read_bytes() == log
