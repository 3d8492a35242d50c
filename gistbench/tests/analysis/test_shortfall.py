"""A board that lacks users says so wherever it is shown."""

import json
from pathlib import Path

import pytest

import gistbench
from gistbench.tests.analysis.boards import DB, board_of
from gistbench.tests.standin import write_log
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, query


@pytest.fixture
def log():
    return write_log(users=10)


def said(result):
    return " ".join(result.output.split())


def incomplete(cli):
    return [one for one in board_of(cli)["caveats"] if one.startswith("Incomplete")]


def test_a_budget_stop_is_shown_everywhere(run, cli, caplog):
    run(*THREE, *EVIDENCE_ONLY, "--max-calls", 80, "--concurrency", 1, exit_code=3)
    board = board_of(cli)
    assert 0 < board["users"] < board["users_due"] == 10
    count = f"{board['users']} of 10 users"
    assert f"means over {count}" in said(cli("score", *DB))
    assert f"on {count}" in board["verdict"][-1]
    why = f"{count} in the evidence test, since the run stopped at its budget"
    Path("survey.csv").write_text("model,rating\nstrong,3\nmiddling,2\nweak,1\n")
    commands = [
        *(("score", "--format", kind) for kind in ("json", "csv", "markdown", "latex")),
        ("score", "--summary"),
        ("score", "--shared-users"),
        ("score", "--failures", "--format", "csv"),
        ("compare", "strong", "weak"),
        ("correlate", "survey.csv"),
        ("audit", "oracle"),
        ("audit", "oracle", "--json"),
        ("export-oracle", "-o", "oracle.json"),
        ("export", "-o", "tables"),
        ("store", "list"),
    ]
    for command in commands:
        assert why in said(cli(*command, *DB)), command
    cli("report", *DB, "-o", "report.html")
    assert why in Path("report.html").read_text()
    assert why in said(cli("compare", "strong", "weak", *DB, "--no-worse-than", 0.9, exit_code=4))
    results = gistbench.load_results("r.db")
    assert why in repr(results) and why in caplog.text
    assert set(results.leaderboard().users_due) == {10}

    run(*THREE, *EVIDENCE_ONLY)
    assert not incomplete(cli)


def test_missing_shards_are_named_in_both_tests(run, cli):
    for shard in (1, 2, 3):
        run(*THREE, "--shard", f"{shard}/3", "--results-db", f"{shard}.db")
    cli("merge", "1.db", *DB)
    board = board_of(cli)
    why = "the store holds 1 of 3 shards. Merge its other shards"
    assert f"{board['users']} of 10 users in the evidence test, since {why}" in incomplete(cli)[0]
    assert f"0 of 5 users in the taste test, since {why}" in incomplete(cli)[1]
    assert why in board["verdict"][0] and "Run it again" not in board["verdict"][0]
    cli("merge", "1.db", "2.db", "3.db", *DB)
    assert not incomplete(cli)


def test_a_run_of_the_first_release_is_measured_by_its_sample(run, cli):
    run(*THREE, *EVIDENCE_ONLY, "-n", 8, "--shard", "1/2")
    query("UPDATE runs SET details = json_remove(details, '$.due', '$.stopped')")
    assert " of 8 users" in incomplete(cli)[0]


def test_a_stopped_run_on_other_users_is_not_hidden_by_the_earlier_ones(run, cli):
    Path("first.txt").write_text("u0\nu1\nu2\nu3\n")
    Path("second.txt").write_text("u8\nu9\n")
    run(*THREE, *EVIDENCE_ONLY, "--users", "first.txt")
    run(*THREE, *EVIDENCE_ONLY, "--users", "second.txt", "--max-calls", 1, exit_code=3)
    assert "4 of 6 users" in incomplete(cli)[0]


def test_a_smaller_third_model_is_said_to_limit_the_scores(run, cli):
    run("-m", "strong", "-m", "middling", "--judge", "judge", *EVIDENCE_ONLY)
    run("-m", "weak", "-n", 3, *EVIDENCE_ONLY)
    assert "stand on 3 of 10 users" in said(cli("score", *DB, "--summary"))


def test_a_sample_or_a_forgotten_user_leaves_nobody_lacking(run, cli):
    run(*THREE, *EVIDENCE_ONLY, "-n", 4)
    [(user,)] = query("SELECT MIN(user_id) FROM results")
    cli("store", "forget", *DB, "--user", user, "--yes")
    board = board_of(cli)
    assert (board["users"], board["users_due"], incomplete(cli)) == (3, 3, [])


def test_a_board_has_one_signature(run, cli):
    run(*THREE, *EVIDENCE_ONLY, "-n", 2)

    def of_summary():
        return json.loads(cli("score", *DB, "--summary", "--json").stdout)["signature"]

    assert of_summary() == board_of(cli)["signature"]
    run(*THREE, *EVIDENCE_ONLY, "-n", 2, "--seed", 1)
    assert "|rule:2E+/3I+/1E+2I+,max3I-|" in of_summary()
