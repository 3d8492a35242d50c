"""Nothing adds to a board of an older protocol, as those of the version 1 store are."""

import pytest

from gistbench.records.board import PROTOCOL_VERSION
from gistbench.tests.release.recordings import copy_fixtures
from gistbench.tests.release.session import LOG, STORE, printed, query

MODEL = ("-m", "strong", "--judge", "judge")
FIRST = (*STORE, "--board", 1)
TABLES = ("boards", "entries", "runs", "results", "rated_profiles")


@pytest.fixture(autouse=True)
def released_files(isolated):
    copy_fixtures(1)


@pytest.fixture
def refused(cli, server):
    """Run a command, check that it stops with no call and no new row, and return what it said."""

    def rows():
        return [query("results.db", f"SELECT COUNT(*) FROM {table}") for table in TABLES]

    def invoke(*arguments, calls=True):
        before, endpoint = rows(), ("--base-url", server.url) if calls else ()
        said = cli(*arguments, *endpoint, exit_code=2).stderr
        assert (server.calls, rows()) == ([], before)
        return " ".join(said.split())

    return invoke


def test_a_run_says_how_to_start_a_new_board(refused):
    assert f"--protocol {PROTOCOL_VERSION}" in refused("run", *LOG, *MODEL)


def test_the_older_protocol_cannot_be_asked_for(refused):
    assert "not 1" in refused("run", *LOG, *MODEL, "--protocol", 1)


def test_a_new_board_leaves_the_older_ones_as_they_were(cli, server):
    before = printed("score", *STORE)["boards"]
    run = ("run", *LOG, *MODEL, "--base-url", server.url)
    cli(*run, "--protocol", PROTOCOL_VERSION, "-n", 1)
    cli(*run, "-n", 2)
    new, *older = printed("score", *STORE)["boards"]
    assert f"protocol:{PROTOCOL_VERSION}" in new["signature"]
    assert older == before


@pytest.mark.parametrize("command", [("cite",), ("audit", "evidence")], ids=" ".join)
def test_no_judge_is_asked_about_an_older_board(refused, command):
    assert "protocol 1" in refused(*command, *FIRST, "--judge", "another")


def test_its_prompts_are_not_rebuilt(refused):
    export = ("export", *FIRST, "-d", "log.csv", "--training", "examples.jsonl")
    assert "protocol 1" in refused(*export, calls=False)
