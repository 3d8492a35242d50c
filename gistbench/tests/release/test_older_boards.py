"""Nothing adds to a board of an older protocol, as those of both releases' stores are."""

import pytest

from gistbench.records.board import PROTOCOL_VERSION
from gistbench.store.database import Database
from gistbench.tests.release.recordings import FIXTURES, copy_fixtures
from gistbench.tests.release.session import LOG, STORE, printed, query

MODEL = ("-m", "strong", "--judge", "judge")
FIRST = (*STORE, "--board", 1)
TABLES = ("boards", "entries", "runs", "results", "rated_profiles", "taste_users")
PROTOCOLS = {1: 1, 4: 2}  # by the store's version


@pytest.fixture(autouse=True, params=FIXTURES, ids="version{}".format)
def protocol(isolated, request):
    """That of the released store, which is copied here and upgraded."""
    copy_fixtures(request.param)
    Database("results.db").close()
    return PROTOCOLS[request.param]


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


@pytest.mark.parametrize("options", [(), ("--only", "taste"), ("--fresh",), ("--holdout", 0.4)])
def test_a_run_says_how_to_start_a_new_board(refused, options):
    assert f"--protocol {PROTOCOL_VERSION}" in refused("run", *LOG, *MODEL, *options)


def test_the_older_protocol_cannot_be_asked_for(refused, protocol):
    assert f"not {protocol}" in refused("run", *LOG, *MODEL, "--protocol", protocol)


def test_a_new_board_leaves_the_older_ones_as_they_were(cli, server):
    before = printed("score", *STORE)["boards"]
    run = ("run", *LOG, *MODEL, "--base-url", server.url)
    cli(*run, "--protocol", PROTOCOL_VERSION, "-n", 1)
    cli(*run, "-n", 2)
    new, *older = printed("score", *STORE)["boards"]
    assert f"protocol:{PROTOCOL_VERSION}" in new["signature"]
    assert older == before


def test_a_merge_says_that_a_default_run_is_on_another_board(cli, server):
    new = ("-d", "log.csv", "--results-db", "new.db", "--base-url", server.url)
    cli("run", *new, *MODEL, "-n", 1)
    assert "differ only in their protocol" in cli("merge", "new.db", *STORE).stderr


@pytest.mark.parametrize("command", [("cite",), ("audit", "evidence")], ids=" ".join)
def test_no_judge_is_asked_about_an_older_board(refused, command, protocol):
    assert f"protocol {protocol}" in refused(*command, *FIRST, "--judge", "another")


def test_its_prompts_are_not_rebuilt(refused, protocol):
    export = ("export", *FIRST, "-d", "log.csv", "--training", "examples.jsonl")
    assert f"protocol {protocol}" in refused(*export, calls=False)


def test_judges_are_compared_on_each_boards_own_histories(cli, protocol):
    """A held-out board of protocol 2 stores only the visible part of a history."""
    ended = cli("audit", "judge", *STORE, "--board", 2, "--against", 1, exit_code=None)
    expected = {1: (0, "Is the interest verified?"), 2: (2, "no prediction in common")}
    exit_code, said = expected[protocol]
    assert (ended.exit_code, said in ended.output) == (exit_code, True)
