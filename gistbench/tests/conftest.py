"""Every test runs in its own folder, with its own cache and none of the developer's keys.

In CI, a test that skips fails.
"""

import json
import os
import re

import pytest
from click.testing import CliRunner
from hypothesis import settings

from gistbench.cli import main
from gistbench.tests.standin import StandIn, write_log

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def fail_a_skip_in_ci(report):
    """In CI a skip is a failure, unless its reason matches the pattern in GISTBENCH_MAY_SKIP."""
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        allowed = os.environ.get("GISTBENCH_MAY_SKIP")
        if not (allowed and re.search(allowed, reason)):
            report.outcome, report.longrepr = "failed", f"Nothing may skip in CI. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_a_skip_in_ci((yield))


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(
            ("OPENAI_", "AZURE_OPENAI_", "GISTBENCH_JUDGE_", "GISTBENCH_RESULTS_DB")
        )
    }
    saved = dict(os.environ)
    os.environ.clear()
    os.environ.update(environment, GISTBENCH_CACHE=str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)
    # Should a check fail, a call to the default endpoint still stays on this machine.
    monkeypatch.setattr("gistbench.client.address.OPENAI_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setattr("gistbench.client.caller.FIRST_BACKOFF_SECONDS", 0.01)
    yield
    os.environ.clear()  # also drops what a test's .env file added
    os.environ.update(saved)


@pytest.fixture
def cli():
    """Run a command line in this process, and check its exit code unless that is None."""

    def invoke(*arguments, exit_code=0):
        result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
        assert exit_code in (None, result.exit_code), result.output
        return result

    return invoke


@pytest.fixture
def server():
    with StandIn() as standin:
        yield standin


@pytest.fixture
def log():
    """`log.csv`, with four users whom the stand-in's models profile with differing skill."""
    return write_log()


@pytest.fixture
def run(cli, server, log):
    """`gistbench run` against the stand-in, on `log.csv` and into `r.db` unless told otherwise."""

    def invoke(*arguments, exit_code=0):
        fixed = ("-d", log, "--results-db", "r.db")
        endpoint = () if "--base-url" in arguments else ("--base-url", server.url)
        return cli("run", *fixed, *endpoint, *arguments, exit_code=exit_code)

    return invoke


@pytest.fixture
def scores(cli):
    """The models of a store's latest board, by name and best first, as `score --json` has them."""

    def read(store="r.db"):
        boards = json.loads(cli("score", "--results-db", store, "--json").stdout)["boards"]
        return {model["model"]: model for model in boards[0]["models"]}

    return read
