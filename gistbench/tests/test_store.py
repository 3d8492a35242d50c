"""Opening, migrating and protecting a store."""

import shutil
import sqlite3
from functools import partial
from pathlib import Path

import pytest

from gistbench.errors import InputError
from gistbench.records.engagement import History
from gistbench.records.evidence import Finding, UserResult
from gistbench.records.outcome import UserOutcome
from gistbench.store import ResultsStore, database
from gistbench.store.database import Database
from gistbench.store.results import save_outcome
from gistbench.tests.standin import write_log
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, evidence, query


@pytest.fixture
def run(run):
    return partial(run, *EVIDENCE_ONLY)


@pytest.mark.parametrize("command", [("score",), ("export-oracle", "-o", "o.json")])
def test_a_mistyped_path_creates_no_file(cli, command):
    assert "no store" in cli(*command, "--results-db", "sub/typo.db", exit_code=2).stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("CREATE TABLE ig_results (model)", "gistbench import"),
        ("CREATE TABLE customers (name)", "not a gistbench store"),
        (
            f"CREATE TABLE t (x); PRAGMA application_id = {database.APPLICATION_ID};"
            "PRAGMA user_version = 99",
            "newer",
        ),
    ],
)
def test_a_file_that_is_not_ours_to_change_is_left_untouched(script, words):
    with sqlite3.connect("r.db") as db:
        db.executescript(script)
    before = Path("r.db").read_bytes()
    with pytest.raises(InputError, match=words):
        ResultsStore("r.db")
    assert Path("r.db").read_bytes() == before


def test_a_later_migration_applies_whole_or_not_at_all(run, monkeypatch):
    run(*THREE)
    before, later = evidence(), Path("later.sql")
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, later])
    later.write_text("ALTER TABLE runs ADD COLUMN note TEXT;\nNOT SQL;\n")
    with pytest.raises(InputError, match="syntax error"):
        Database("r.db")
    later.write_text("ALTER TABLE runs ADD COLUMN note TEXT;\n")  # would fail if half applied
    assert evidence() == before
    assert query("PRAGMA user_version") == [(len(database.MIGRATIONS),)]


def test_a_dataset_is_picked_by_name_or_by_path(cli, run):
    run(*THREE)
    run(*THREE, "-d", write_log("second.csv", users=3))
    export = ("export-oracle", "--results-db", "r.db", "-o", "o.json")
    assert "several boards" in cli(*export, exit_code=2).stderr
    assert "second" in cli(*export, "-d", "third", exit_code=2).stderr
    for name in ("log", "log.csv", Path("log.csv").resolve()):
        assert "4 users" in cli(*export, "-d", name).stdout


def test_a_name_that_another_process_mapped_differently_stores_nothing(run):
    run("-m", "strong", "-n", 0)
    before = evidence()
    result = UserResult([Finding("Chess videos", category=0, verified=False)])
    outcome = UserOutcome("u0", {"strong": result}, categories={"chess videos": 0})
    with Database("r.db") as db:
        assert not save_outcome(db, 1, 1, History("u0", []), outcome)
    assert evidence() == before


def test_an_unfinished_result_does_not_replace_a_finished_one(run, server):
    run(*THREE)
    before = evidence()
    server.behave = lambda call: "Pardon?" if call.stage == "relevance" else None
    run(*THREE, "--fresh", "--skip-exam", exit_code=3)
    assert evidence() == before


def test_a_name_that_looks_like_a_uri_is_a_name(run, scores):
    run(*THREE, "--results-db", "file:s.db?mode=ro")
    assert len(scores("file:s.db?mode=ro")) == 3
    assert not list(Path().glob("s.db*"))


def test_a_released_store_that_cannot_be_written_is_read_from_a_copy(cli, monkeypatch):
    for name in ("r.db", "writable.db"):
        shutil.copy(Path(__file__).parent / "release/fixtures/results.db", name)
    before, connect = Path("r.db").read_bytes(), sqlite3.connect

    def read_only(path, **settings):  # permissions would not stop root
        if path == Path("r.db").absolute():
            return connect(f"{path.as_uri()}?mode=ro", uri=True, **settings)
        return connect(path, **settings)

    monkeypatch.setattr(sqlite3, "connect", read_only)
    score = ("score", "--json", "--results-db")
    assert cli(*score, "r.db").stdout == cli(*score, "writable.db").stdout
    refused = cli("merge", "writable.db", "--results-db", "r.db", exit_code=1)
    assert "Cannot write r.db" in refused.stderr
    assert Path("r.db").read_bytes() == before


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("UPDATE interests SET name = CAST(x'ff' AS TEXT)", "Could not decode"),
        ("DROP TABLE citations", "no such table: citations"),
    ],
)
def test_damage_is_named(run, cli, damage, words):
    run(*THREE, "-n", 1)
    query(damage)
    said = cli("report", "--results-db", "r.db", "-o", "r.html", exit_code=2).stderr
    assert "damaged" in said
    assert words in said


def test_a_fault_of_ours_is_not_put_down_to_the_store():
    with pytest.raises(sqlite3.IntegrityError), Database("r.db", create=True) as db:
        db.insert("datasets", [(1, None, 0, 0, 0)])


@pytest.mark.parametrize(
    "newer",
    [
        "UPDATE runs SET details = json_set(details, '$.mood', 1)",
        "INSERT INTO events VALUES (NULL, 1, 'mood', NULL, NULL, 'Glum.')",
    ],
)
def test_a_record_of_a_newer_gistbench_says_to_upgrade(run, cli, newer):
    run(*THREE, "-n", 1)
    query(newer)
    said = cli("report", "--results-db", "r.db", "-o", "r.html", exit_code=2).stderr
    assert "mood" in said and "upgrade gistbench" in said.lower()


def test_broken_json_in_a_store_is_damage(run, cli):
    run(*THREE)
    query("UPDATE boards SET settings = '{x'")
    assert "is damaged" in cli("score", "--results-db", "r.db", exit_code=2).stderr
