"""`store list` and `store remove`."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from gistbench.tests.standin import error
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, evidence, predict, query, write_oracle

TWO = ("-m", "strong", "-m", "middling", "--judge", "judge")


@pytest.fixture
def run(run):
    return partial(run, *EVIDENCE_ONLY)


@pytest.fixture
def store(cli):
    return lambda *arguments, **expected: cli(
        "store", *arguments, "--results-db", "r.db", **expected
    )


@pytest.fixture
def listed(store):
    return lambda: json.loads(store("list", "--json").stdout)


def test_list_shows_boards_entries_runs_and_spending(run, server, store, listed):
    run(*THREE, "-n", 2, "--price", "1000,0")
    run("-m", "strong", "--seed", 7, "-n", 1, "--price", "1000,0")
    first, second = listed()["boards"]
    entries = [(entry["label"], entry["users"], entry["finished"]) for entry in first["entries"]]
    assert entries == [("strong", 2, 2), ("middling", 2, 2), ("weak", 2, 2)]
    assert [(one["status"], one["entries"]) for one in second["runs"]] == [("done", ["strong"])]
    tokens = sum(
        sum(len(message["content"]) for message in call.body["messages"]) // 4
        for call in server.calls
    )
    assert listed()["spent"]["calls"] == len(server.calls)
    assert listed()["spent"]["cost"] == pytest.approx(tokens / 1000)
    shown = store("list").stdout
    for part in (
        "Board 2: log",
        first["runs"][0]["started"][:10],
        f"all: {len(server.calls)} calls",
    ):
        assert part in shown


def test_a_removed_entry_leaves_the_scores_of_a_store_that_never_had_it(
    run, server, store, listed, scores
):
    run(*THREE, "--results-db", "never.db")
    run(*THREE)
    run("-m", "stray")
    spent, with_stray = listed()["spent"], evidence()
    assert "stray: 4 results" in store("remove", "-m", "stray", "--yes").stderr
    assert (scores(), listed()["spent"]) == (scores("never.db"), spent)
    assert query("SELECT 1 FROM entries WHERE label = 'stray'") == []
    server.calls.clear()
    run("-m", "stray")
    assert (evidence(), server.calls) == (with_stray, [])


def test_a_label_is_free_again_with_no_unfinished_run_or_shard_behind_it(run, server, store, cli):
    run(*TWO, "-n", 2)
    run("-m", "weak", "--shard", "1/2")
    server.behave = lambda call: error(500, "down") if "clip 0." in call.work else None
    run("-m", "weak", "--fresh", "--retries", 0, exit_code=3)
    server.behave = lambda call: None
    store("remove", "-m", "weak", "--yes")
    assert query("SELECT COUNT(DISTINCT user_id) FROM histories") == [(2,)]
    said = run(*predict({"u0": {}, "u1": {}, "u2": {}, "u3": {}}, name="weak")).stderr
    assert "--fresh" not in said
    assert "shard" not in cli("merge", "r.db", "--results-db", "all.db").output


def test_a_model_that_mapped_its_own_names_takes_them_along(run, store):
    run("-m", "strong", "--judge", "self")
    before = query("SELECT * FROM mappings")
    run("-m", "weak", "--judge", "self")
    assert query("SELECT * FROM mappings") != before
    store("remove", "-m", "weak", "--yes")
    assert query("SELECT * FROM mappings") == before


def test_a_removed_board_passes_nothing_on(run, store, listed, scores, cli):
    options = ("-n", 2)
    run(*THREE, *options)
    before, spent = scores(), listed()["spent"]
    run(*THREE, *options, *write_oracle({f"u{n}": [1] for n in range(4)}))
    assert "all of board 1" in store("remove", "--board", 1, "--yes").stderr
    assert (listed()["boards"], listed()["spent"]) == ([], spent)
    assert b"clip" not in Path("r.db").read_bytes()
    assert "latest run" not in run("-m", "strong", "--dry-run").stderr
    run(*THREE, *options)
    assert scores() == before
    cli("report", "--results-db", "r.db", "-o", "r.html")


def test_a_merge_brings_a_removed_board_back_and_its_cost_counts_once(run, store, listed, cli):
    run(*THREE, "-n", 1)
    shutil.copy("r.db", "copy.db")
    before, spent = evidence(), listed()["spent"]
    for board in (1, 2):
        store("remove", "--board", board, "--yes")
        assert listed()["spent"] == spent
        cli("merge", "copy.db", "--results-db", "r.db")
        assert (evidence(), listed()["spent"]) == (before, spent)


def test_a_label_goes_from_every_board_unless_one_is_named(run, store, listed):
    for seed in (1, 2, 3):
        run(*TWO, "-n", 1, "--seed", seed)
    store("remove", "-m", "strong", "--board", 2, "--yes")
    store("remove", "-m", "middling", "--yes")
    left = {board["board"]: [e["label"] for e in board["entries"]] for board in listed()["boards"]}
    assert left == {1: ["strong"], 3: ["strong"]}


def test_without_consent_or_a_target_nothing_changes(run, store):
    run(*TWO, "-n", 1)
    before = Path("r.db").read_bytes()
    for arguments, message in {
        ("remove", "--yes"): "Say what to remove",
        ("remove", "-m", "strog", "--yes"): "Did you mean 'strong'",
        ("remove", "--board", 9, "--yes"): "Its boards are: 1",
        ("remove", "--board", 9, "--board", 1, "--yes"): "takes only one",
        ("remove", "-m", "strong"): "Give --yes",
        ("forget", "--user", "nobody", "--yes"): "holds nothing of the user",
        ("forget", "--user", query("SELECT user_id FROM results")[0][0]): "Give --yes",
    }.items():
        assert message in store(*arguments, exit_code=2).stderr
    assert Path("r.db").read_bytes() == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("answer", "exit_code", "left"), [(b"\n", 1, 2), (b"y\n", 0, 1)])
def test_a_terminal_is_asked(run, answer, exit_code, left):
    run(*TWO, "-n", 1)
    keyboard, terminal = os.openpty()
    os.write(keyboard, answer)
    line = ["-m", "gistbench", "store", "remove", "-m", "strong", "--results-db", "r.db"]
    ended = subprocess.run(
        [sys.executable, *line], stdin=terminal, capture_output=True, check=False
    )
    os.close(keyboard)
    os.close(terminal)
    assert b"Go ahead?" in ended.stderr
    assert (ended.returncode, query("SELECT COUNT(*) FROM results")) == (exit_code, [(left,)])
