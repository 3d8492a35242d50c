"""A command's work and exit code survive whatever its stdout is, and however `.env` was saved."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gistbench.tests.stores import THREE


@pytest.fixture(autouse=True)
def buffered(monkeypatch):
    """As in a user's shell, where what could not be written is tried again at exit."""
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)


def gistbench(*arguments, **streams):
    command = [sys.executable, "-m", "gistbench", *arguments, "--results-db", "r.db"]
    return subprocess.run(command, **{"stderr": subprocess.PIPE, **streams}, check=False)


@pytest.mark.parametrize("exit_code", [0, 3])
def test_a_closed_pipe_changes_neither_the_exit_code_nor_the_files(server, log, exit_code):
    reader, writer = os.pipe()
    os.close(reader)
    files = ("-o", "o.json", "--report", "r.md")
    run = ("run", "-d", log, "--base-url", server.url, *THREE)
    if exit_code:
        assert gistbench(*run, "-n", "2", stdout=subprocess.PIPE).returncode == 0
        server.behave = lambda call: "Pardon?" if call.stage == "relevance" else None
    ended = gistbench(*run, *files, stdout=writer, stderr=writer)
    os.close(writer)
    assert ended.returncode == exit_code
    assert Path("o.json").stat().st_size
    assert Path("r.md").stat().st_size


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_stdout_is_one_message(run):
    run(*THREE, "-n", 1)
    with Path("/dev/full").open("wb") as full:
        ended = gistbench("score", stdout=full)
    said = b"Error: Cannot write to stdout: No space left on device. Send it elsewhere.\n"
    assert (ended.returncode, ended.stderr) == (1, said)


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.parametrize("stream", [1, 2])
def test_a_closed_stream_stops_no_work(run, stream):
    run(*THREE, "-n", 1)
    ended = gistbench("score", "-o", "o.json", preexec_fn=lambda: os.close(stream))
    assert ended.returncode == 0
    assert len(json.loads(Path("o.json").read_text())) >= 3


def test_what_an_encoding_lacks_is_escaped(run):
    run(*THREE, "-m", "é→", "-n", 1)
    latin = {**os.environ, "PYTHONIOENCODING": "latin-1"}
    ended = gistbench("score", stdout=subprocess.PIPE, env=latin)
    assert ended.returncode == 0
    assert b"\xe9\\u2192" in ended.stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_dotenv_is_read_as_it_was_saved(cli, encoding):
    Path(".env").write_text("OPENAI_API_KEY=sk-saved\r\n# clé\r\n", encoding=encoding)
    cli("datasets")
    assert os.environ["OPENAI_API_KEY"] == "sk-saved"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_an_unreadable_dotenv_is_named_and_not_quoted(cli, encoding):
    Path(".env").write_text("OPENAI_API_KEY=“sk-saved”\n", encoding=encoding)
    said = cli("datasets", exit_code=2).stderr
    assert ".env" in said
    assert "save it as UTF-8" in said
    assert "sk-saved" not in said
