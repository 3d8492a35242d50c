import json
from pathlib import Path

import pytest

from gistbench.tests.stores import THREE


@pytest.fixture
def run(run):
    """`run` with the evidence test alone, unless `only` is "taste", or None for both."""

    def invoke(*arguments, only="evidence", **options):
        return run(*arguments, *(("--only", only) if only else ()), **options)

    return invoke


@pytest.fixture
def three(run):
    """`r.db`, with the stand-in's three models on its four users.

    u0 likes baking, camping, chess and tennis. `strong` verifies all four; `middling` the first
    two, and cites the tennis for knitting; `weak` baking, beside two interests with no evidence.
    """
    run(*THREE)


@pytest.fixture
def explain(cli):
    """`gistbench explain` on `r.db`: its JSON, or with `text=True` what a terminal shows."""

    def invoke(model, user="u0", *arguments, text=False):
        command = ("explain", "--results-db", "r.db", "-m", model, "--user", user, *arguments)
        return cli(*command).stdout if text else json.loads(cli(*command, "--json").stdout)

    return invoke


@pytest.fixture
def report(cli):
    """`gistbench report` on `r.db`, giving the file's text."""

    def invoke(*arguments):
        cli("report", "--results-db", "r.db", *arguments)
        return Path("report.html").read_text(encoding="utf-8")

    return invoke
