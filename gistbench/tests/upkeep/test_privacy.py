"""Users' data stays theirs: files' modes, outputs onto inputs, keys and the report's notices."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from gistbench.client import OpenAIClient
from gistbench.client.address import Address
from gistbench.embeddings.minilm import VectorCache
from gistbench.files import cache_folder
from gistbench.tests.standin import StandIn, error
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, predict, write_oracle

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs modes and links")

STORE = ("--results-db", "r.db")
ONE = ("-m", "strong", "--judge", "judge", "-n", 1, *EVIDENCE_ONLY)
KEY = "sk-proj-MADEUP"


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return Path(path).stat().st_mode & 0o777


def readable_by_others(folder="."):
    return {str(path) for path in Path(folder).rglob("*") if path.is_file() and mode(path) & 0o077}


def test_whatever_holds_users_data_is_for_its_owner_alone(run, server, cli, log):
    log.chmod(0o600)
    meanwhile = {}
    server.behave = lambda call: meanwhile.update(
        {p.name: mode(p) for p in Path().glob("*.cache*")}
    )
    run(*THREE, "-o", "scores.json", "--report", "report.html")
    assert set(meanwhile.values()) == {0o600}
    cli("export", *STORE, "-o", "tables", "-m", "strong", "--predictions", "p.jsonl")
    cli("export", *STORE, "--training", "t.jsonl", "--split", 0.3)
    cli("export-oracle", *STORE, "-o", "oracle.json")
    cli("merge", "r.db", "--results-db", "merged.db")
    cli("import", "tables", "--no-taxonomy", "--results-db", "imported.db")
    for name in ("log.parquet", "log.csv.gz"):
        cli("convert", "log", log, "-o", name)
    cli("report", *STORE, "--no-evidence", "-o", "public.html")
    assert readable_by_others() == {"public.html"}

    cli("audit", "judge", "--judge", "judge", "--exam", "--base-url", server.url, exit_code=None)
    VectorCache(cache_folder() / "vectors.sqlite").put({"text": b"vector"})
    assert (cache_folder() / "audit.cache").exists()
    assert readable_by_others(cache_folder()) == set()


@pytest.mark.parametrize("chosen", [0o600, 0o640, 0o444])
def test_a_file_that_is_written_again_keeps_its_mode(run, cli, chosen):
    run(*THREE, "-o", "scores.json")
    Path("scores.json").chmod(chosen)
    Path("r.db").chmod(0o660)
    run(*THREE, "-o", "scores.json")
    assert (mode("scores.json"), mode("r.db")) == (chosen, 0o660)


def test_no_output_replaces_a_recorded_input(run, cli, log):
    Path("prompt.txt").write_text("Name the interests.")
    Path("users.txt").write_text("u0\nu1\n")
    run(*THREE, "--prompt", "prompt.txt", "--users", "users.txt", *write_oracle({"u0": [1]}))
    run(*predict({"u0": {"Chess": ["chess-0-0"]}}), *EVIDENCE_ONLY)
    Path("soft.csv").symlink_to(log)
    os.link(log, "hard.csv")
    inputs = [log, "soft.csv", "hard.csv", "prompt.txt", "users.txt", "oracle.json", "mine.jsonl"]
    before = [Path(one).read_bytes() for one in inputs]
    commands = [
        ("score", "-o"),
        ("report", "-o"),
        ("export-oracle", "-o"),
        ("export", "-m", "mine", "--verified-only", "--predictions"),
        ("export", "--training"),
        ("cite", "--judge", "builtin:lexical", "-o"),
        ("run", "-d", "mock", "-m", "baseline:keywords", "--judge", "builtin:lexical", "-o"),
    ]
    for name, *flags in commands:
        for one in [*inputs, "r.db.cache", "r.db.cache-wal"]:
            assert "another file" in cli(name, *STORE, *flags, one, exit_code=2).stderr
    assert [Path(one).read_bytes() for one in inputs] == before


def test_nor_a_part_of_a_folder_or_what_was_imported(run, cli, log):
    Path("parts").mkdir()
    shutil.copy(log, "parts/metrics.csv")
    run(*THREE, "-d", "parts", "-o", "parts/metrics.csv", exit_code=2)
    run(*THREE, "-d", "parts")
    assert "is an input" in cli("export", *STORE, "-o", "parts", exit_code=2).stderr
    for _ in range(2):
        cli("export", *STORE, "-o", "tables")
        cli("report", *STORE, "-o", "parts/report.html")
    cli("import", "tables", "--no-taxonomy", "--results-db", "new.db")
    cli("export", "--results-db", "new.db", "-o", "tables", exit_code=2)


def test_nor_a_study_file(cli, log):
    Path("s.toml").write_text(
        f'results_db = "r.db"\n[judge]\nmodel = "builtin:lexical"\n[[datasets]]\npath = "{log}"\n'
        '[[models]]\nmodel = "baseline:keywords"\n'
    )
    cli("study", "s.toml")
    assert "is an input" in cli("report", *STORE, "-o", "s.toml", exit_code=2).stderr


def test_a_split_is_exported_again_but_never_undone(run, cli):
    run(*THREE)
    cli("export", *STORE, "--training", "t.jsonl", "--split", 0.3)
    run("-m", "tuned", "--users", "t.heldout-users.txt", *EVIDENCE_ONLY)
    cli("export", *STORE, "--training", "t.jsonl", "--split", 0.3)
    assert "Give --split" in cli("export", *STORE, "--training", "t.jsonl", exit_code=2).stderr


def keys_seen(server):
    return {call.headers.get("Authorization") for call in server.calls}


@pytest.mark.parametrize("key", [KEY, "sk-svcacct-MADEUP", " sk-admin-MADEUP", "sk-aT3BlbkFJb"])
def test_a_key_of_openais_goes_to_no_stranger(run, server, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    run(*ONE, "--mapper", "mapper")
    assert keys_seen(server) == {None}


def test_nor_from_any_other_command(run, cli, server, log, monkeypatch):
    run(*ONE)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("GISTBENCH_JUDGE_API_KEY", KEY)
    url = ("--base-url", server.url)
    known = ("extract", "taste", "categorize", "relevance", "shortlist", "retrieve", "holdout")
    server.behave = lambda call: None if call.stage in known else "Pardon?"
    Path("s.toml").write_text(
        f'results_db = "s.db"\n[run]\nbase_url = "{server.url}"\n[judge]\nmodel = "judge"\n'
        f'[[datasets]]\npath = "{log}"\nnum_users = 1\n[[models]]\nmodel = "strong"\n'
    )
    with StandIn() as home:
        monkeypatch.setenv("OPENAI_BASE_URL", home.url)
        for line in (
            ("study", "s.toml"),
            ("smoke-test", "--models", "strong", "--datasets", log, "-n", 1, *url),
            ("cite", *STORE, "--judge", "rater", "-n", 1, "--judge-base-url", server.url),
            ("audit", "evidence", *STORE, "--judge", "auditor", *url),
            ("audit", "contamination", "-d", "demo", "-m", "strong", "-n", 10, *url),
            ("run", "-d", log, "--results-db", "two.db", *ONE, "--base-url", home.url, *url),
        ):
            server.calls.clear()
            cli(*line, exit_code=None)
            assert keys_seen(server) == {None}, line
    assert OpenAIClient("m", base_url=server.url).address.key is None


def test_it_goes_where_it_was_meant_to(run, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.behave = lambda call: None if "Authorization" in call.headers else error(401, "No key")
    assert "only by --api-key" in " ".join(run(*ONE, exit_code=1).stderr.split())
    server.calls.clear()
    run(*ONE, "--api-key", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/")
    run(*ONE, "--results-db", "other.db")
    assert keys_seen(server) == {f"Bearer {KEY}"}


@pytest.mark.parametrize(
    ("url", "is_sent"),
    [
        ("https://api.openai.com/v1/", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://api.openai.com@host.example/v1", False),
        ("https://mine.openai.azure.com/openai/v1", False),
    ],
)
def test_which_hosts_are_openais(monkeypatch, url, is_sent):
    """No call is made: an address is only text."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert Address.of_models([url], None).key == (KEY if is_sent else None)


def test_a_report_has_no_url_and_says_that_it_holds_histories(run, server, cli):
    def fail(call):
        echo = f"No route from {server.url} or {server.root[7:]}"
        return error(500, echo) if call.model == "weak" and "[chess-0-0]" in call.work else None

    server.behave = fail
    said = run(*THREE, "--retries", 0, "--report", "first.html", exit_code=3).stderr
    for printed in (said, cli("report", *STORE).stderr):
        assert "holds users' ids and histories" in " ".join(printed.split())
    page = Path("report.html").read_text()
    assert "No route from (an endpoint) or (an endpoint)" in page
    assert "127.0.0.1" not in page
    assert "This file holds users&#39; ids and histories" in page.partition('id="leaderboard"')[0]
    assert "histories" not in cli("report", *STORE, "--no-evidence").stderr
    assert 'id="privacy"' not in Path("report.html").read_text()
