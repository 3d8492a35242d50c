import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from gistbench.store import database
from gistbench.store.database import Database
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, evidence, predict, query, write_oracle

USERS = ["u0", "u1", "u2", "u3"]


@pytest.fixture
def run(run):
    return partial(run, *EVIDENCE_ONLY)


@pytest.fixture
def merge(cli):
    def invoke(*arguments, into="all.db", exit_code=0):
        return cli("merge", *arguments, "--results-db", into, exit_code=exit_code)

    return invoke


def cut(name, users, shard=None):
    """A copy of `r.db` as a run of its own over these users would have left it."""
    shutil.copy("r.db", name)
    others = f"user_id NOT IN ({', '.join('?' * len(users))})"
    with Database(name) as db:
        for table in ("results", "mappings", "histories"):
            db.execute(f"DELETE FROM {table} WHERE {others}", *users)
        details = "json_set(details, '$.shard', json(?))"
        db.execute(f"UPDATE runs SET uid = uid || ?, details = {details}", name, json.dumps(shard))
    return name


@pytest.fixture
def shards(run):
    run(*THREE)
    parts = [["u0", "u3"], ["u1"], ["u2"]]
    return [cut(f"s{n}.db", users, [n, 3]) for n, users in enumerate(parts, 1)]


def contents(*paths):
    return [Path(path).read_bytes() for path in paths]


def files():
    return sorted(path.name for path in Path().iterdir())


def rate(store, rater, edits):
    query("INSERT INTO rated_profiles VALUES (1, ?, 'now', ?, 0)", rater, 1 / edits, store=store)
    for rank in range(edits):
        query("INSERT INTO citation_edits VALUES (1, ?, 0, ?, 'x', NULL)", rater, rank, store=store)


def test_shards_merge_into_the_scores_and_evidence_of_a_plain_run(merge, run, scores):
    run(*THREE)
    shards = [f"s{n}.db" for n in (1, 2, 3)]
    for n, shard in enumerate(shards, 1):
        run(*THREE, "--shard", f"{n}/3", "--results-db", shard)
    before = contents(*shards)
    result = merge(*reversed(shards))
    assert scores("all.db") == scores()
    assert evidence("all.db") == evidence()
    assert result.stderr == ""
    assert contents(*shards) == before
    assert query("PRAGMA foreign_key_check", store="all.db") == []


def test_every_table_is_copied(merge, cli, server, log):
    both_tests = ("run", "-d", log, "--results-db", "r.db", "--base-url", server.url)
    cli(*both_tests, *THREE, *write_oracle({"u0": [1]}))
    rate("r.db", "a", edits=2)
    merge("r.db")
    for (table,) in query("SELECT name FROM sqlite_master WHERE type = 'table'"):
        everything = f"SELECT * FROM {table}"
        assert Counter(query(everything, store="all.db")) == Counter(query(everything)), table


def test_merging_again_changes_no_byte(merge, shards):
    merge(*shards)
    before = contents("all.db")
    result = merge(*shards, "all.db")
    assert contents("all.db") == before
    assert "s1.db: 0 results added, 6 already there." in result.stdout
    assert "Skipping all.db" in result.stderr


def test_a_merged_store_resumes_without_a_call(merge, shards, run, server):
    merge(*shards)
    server.calls.clear()
    run(*THREE, "--results-db", "all.db")
    assert server.calls == []


def test_more_inputs_than_sqlite_can_attach(merge, shards, scores):
    merge(shards[0])
    merge(*(cut(f"part{n}.db", [USERS[n % 4]]) for n in range(12)))
    assert scores("all.db") == scores()


def test_models_run_apart_share_a_board_and_other_settings_do_not(merge, run, scores):
    run(*THREE)
    run("-m", "weak", "--judge", "judge", "--seed", 1, "--results-db", "weak.db")
    for model in ("strong", "middling", "weak"):
        run("-m", model, "--judge", "judge", "--new-board", "--results-db", f"{model}.db")
    boards = json.loads(merge("strong.db", "middling.db", "weak.db", "--json").stdout)["boards"]
    assert [board["models"] for board in boards] == [["strong", "middling", "weak"], ["weak"]]
    assert {m: row["score"] for m, row in scores("all.db").items()} == {
        m: row["score"] for m, row in scores().items()
    }


def test_missing_and_unfinished_shards_are_named_for_each_entry(merge, shards):
    query("UPDATE runs SET status = 'running'", store="s3.db")
    result = merge("s1.db", "s3.db")
    assert "shard 2/3 is missing for strong, middling, weak" in result.stderr
    assert "shard 3/3 is unfinished for strong, middling, weak" in result.stderr

    query("UPDATE runs SET status = 'done'", store="s3.db")
    query("UPDATE spending SET calls = 777", store="s3.db")
    query("UPDATE runs SET details = json_remove(details, '$.entries[2]')", store="s2.db")
    assert json.loads(merge(*shards, "--json").stdout)["missing_shards"] == [
        {"board": 1, "model": "weak", "shards": 3, "missing": [2], "unfinished": []}
    ]
    assert query("SELECT DISTINCT calls FROM spending WHERE run_id = 2", store="all.db") == [(777,)]


def test_an_unfinished_result_waits_for_the_finished_one(merge, shards, scores):
    query("UPDATE results SET finished = 0", store="s2.db")
    query("UPDATE interests SET verified = NULL", store="s2.db")
    assert "s2.db: 0 results added, 3 unfinished and not copied." in merge(*shards).stdout
    merge(cut("s2.db", ["u1"], [2, 3]))
    assert scores("all.db") == scores()


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE interests SET correct = 0 WHERE result_id = {} AND position = 0",
        "DELETE FROM interests WHERE result_id = {} AND position = 0",
        "UPDATE citations SET relevant = NULL WHERE result_id = {}",
    ],
)
def test_a_different_result_is_a_conflict_that_writes_nothing(merge, shards, change):
    cut("other.db", ["u1", "u2"])
    [(id_,)] = query("SELECT id FROM results WHERE entry_id = 1 AND user_id = 'u1'")
    query(change.format(id_), store="other.db")
    listed = files()
    result = merge("s2.db", "other.db", into="new/all.db", exit_code=2)
    assert "1 conflict:\n  other.db has another result of 'strong' for user 'u1'" in result.stderr
    assert files() == listed

    merge("s2.db")
    before = contents("all.db")
    merge("s1.db", "other.db", exit_code=2)
    assert contents("all.db") == before

    result = merge("s1.db", "other.db", "--keep-first")
    assert "other.db: 3 results added, 2 already there, 1 left out for a conflict" in result.stdout
    assert evidence("all.db") == evidence()


def remap(store, name, category):
    query("UPDATE mappings SET category_id = ? WHERE name_key = ?", category, name, store=store)
    query("UPDATE interests SET category = ? WHERE lower(name) = ?", category, name, store=store)


@pytest.fixture
def two_models(run):
    """Both name Chess for u0. The second also has an unverified, and so untested, Opera."""
    chess = ["chess-0-0", "chess-0-1", "chess-0-2"]
    for name, profile in {
        "a": {"Chess": chess, "Opera": []},
        "b": {"CHESS": chess, "Opera": []},
    }.items():
        run(*predict({"u0": profile}, name), "--judge", "judge", "--results-db", f"{name}.db")
        remap(f"{name}.db", "chess", 1)
        remap(f"{name}.db", "opera", 2)


def test_a_name_keeps_its_first_category(merge, two_models):
    remap("b.db", "chess", 3)
    result = merge("a.db", "b.db", exit_code=2)
    assert "b.db puts 'chess' in another category for user 'u0'" in result.stderr
    merge("a.db", "b.db", "--keep-first")
    categories = "SELECT name, category FROM interests WHERE verified ORDER BY name"
    assert query(categories, store="all.db") == [("CHESS", 1), ("Chess", 1)]
    before = contents("all.db")
    assert "left out" not in merge("a.db", "b.db", "--keep-first").stdout
    assert contents("all.db") == before


def test_a_result_that_refiling_leaves_without_a_test_is_left_out(merge, two_models):
    remap("a.db", "opera", 1)
    assert "1 left out" in merge("a.db", "b.db", "--keep-first").stdout
    assert query("SELECT DISTINCT category FROM interests", store="all.db") == [(1,)]
    assert query("SELECT name FROM interests WHERE verified", store="all.db") == [("Chess",)]


def test_oracle_files_conflict_by_content_not_by_name(merge, shards):
    def give(store, name, ids):
        oracle = {"oracle": {"u0": ids}, "name": name, "models": []}
        query("UPDATE boards SET oracle = ?", json.dumps(oracle), store=store)

    give("s2.db", "first.json", [1, 2])
    give("s3.db", "copy.json", [2, 1])
    merge(*shards)
    give("s3.db", "other.json", [1])
    assert "another oracle file" in merge("s3.db", exit_code=2).stderr
    merge("s3.db", "--keep-first")
    assert query("SELECT json_extract(oracle, '$.name') FROM boards", store="all.db") == [
        ("first.json",)
    ]


def test_later_citation_ratings_come_whole_or_not_at_all(merge, run):
    run("-m", "strong", "-n", 1)
    merge("r.db")
    rate("all.db", "a", edits=1)
    rate("r.db", "a", edits=4)
    rate("r.db", "b", edits=2)
    merge("r.db")
    edits = "SELECT rater, COUNT(*) FROM citation_edits GROUP BY rater"
    assert query(edits, store="all.db") == [("a", 1), ("b", 2)]


def test_an_older_input_is_upgraded_in_a_copy_and_new_tables_are_found(merge, shards):
    Path("next.sql").write_text(
        "CREATE TABLE notes (result_id INTEGER REFERENCES results, note TEXT);\n"
        "INSERT INTO notes SELECT id, user_id FROM results;\n"
    )
    before = contents(*shards)
    database.MIGRATIONS.append(Path("next.sql"))
    try:
        merge(*reversed(shards))
    finally:
        database.MIGRATIONS.pop()
    assert contents(*shards) == before
    notes = "SELECT COUNT(*) FROM notes JOIN results ON id = result_id AND note = user_id"
    assert query(notes, store="all.db") == [(12,)]


def test_a_store_whose_writer_was_killed_is_read_as_last_committed(merge, run, scores):
    run(*THREE)
    with closing(sqlite3.connect("r.db")) as writer:
        writer.execute("PRAGMA cache_size = 1")  # so that the change reaches the file
        writer.execute("UPDATE interests SET verified = 0")
        writer.execute("UPDATE evidence SET excerpt = zeroblob(9000)")
        for suffix in ("", "-journal"):
            shutil.copy(f"r.db{suffix}", f"killed.db{suffix}")
    before = contents("killed.db", "killed.db-journal")
    merge("killed.db")
    assert scores("all.db") == scores()
    assert contents("killed.db", "killed.db-journal") == before


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nowhere.db", "There is no file nowhere.db"),
        ("log.csv", "log.csv is not a gistbench store"),
        ("r.db.cache", "is a call cache"),
        ("newer.db", "written by a newer gistbench"),
        ("cut.db", "Cannot read cut.db"),
        ("damaged.db", "Cannot read damaged.db"),
        ("all.db", "cannot be merged into itself"),
    ],
)
def test_a_bad_input_leaves_no_file(merge, run, name, message):
    run("-m", "strong", "-n", 1)
    whole = Path("r.db").read_bytes()
    query("PRAGMA user_version = 99", store=shutil.copy("r.db", "newer.db"))
    Path("cut.db").write_bytes(whole[: len(whole) // 2])
    [(page,)] = query("SELECT rootpage FROM sqlite_master WHERE name = 'citations'")
    Path("damaged.db").write_bytes(
        whole[: (page - 1) * 4096] + b"\xff" * 4096 + whole[page * 4096 :]
    )
    listed = files()
    assert message in merge("r.db", name, exit_code=2).stderr
    assert files() == listed


def test_a_connection_that_was_open_sees_the_merge(merge, shards):
    merge("s1.db")
    with Database("all.db") as db:
        assert db.value("SELECT COUNT(*) FROM results") == 6
        merge("s2.db")
        assert db.value("SELECT COUNT(*) FROM results") == 9
