from functools import partial

import pytest

from gistbench.tests.known_tastes import KnownTastes


@pytest.fixture
def log():
    """`log.csv`, with 25 users whose tastes are known."""
    return KnownTastes(users=25, rows_each=60).write("log.csv")


@pytest.fixture
def gistbench(cli, server, log, monkeypatch):
    """A command on `log.csv` and the stand-in, with no other flag."""
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    return lambda command, *flags, **checks: cli(command, "-d", log, *flags, **checks)


@pytest.fixture
def taste(gistbench):
    return partial(gistbench, "run", "--only", "taste", "--judge", "judge")
