import pytest

from gistbench.tests.standin import write_log
from gistbench.tests.stores import THREE, found


@pytest.fixture
def plain(run, server):
    """What a plain run on eight users found in both tests, and the number of calls that it took."""
    write_log(users=8)
    run(*THREE, "--results-db", "plain.db", "--price", "2,2")
    calls = len(server.calls)
    server.calls.clear()
    return found("plain.db"), calls
