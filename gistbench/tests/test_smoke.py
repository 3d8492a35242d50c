"""`gistbench smoke-test`."""

import re
from pathlib import Path

import pytest

from gistbench.errors import DownloadError
from gistbench.tests.standin import error

STAGES = ["extract", "relevance", "categorize", "shortlist", "retrieve", "taste", "holdout"]


@pytest.fixture
def offline(monkeypatch):
    def unreachable():
        raise DownloadError("offline")

    monkeypatch.setattr("gistbench.judges.embedded.minilm_judge", unreachable)


@pytest.fixture
def smoke(cli, server, log):
    def invoke(*arguments, exit_code):
        fixed = ("--base-url", server.url, "--models", "strong", "--datasets", log)
        return cli("smoke-test", *fixed, *arguments, exit_code=exit_code)

    return invoke


def test_with_nothing_given_the_smoke_test_uses_the_embedded_default(cli, offline):
    result = cli("smoke-test")
    assert "embedded default on mock" in result.stderr
    assert "Every stage works" in result.stdout
    assert re.findall(r"(\w+) +ok ", result.stdout) == STAGES


def test_a_working_endpoint_passes_and_leaves_only_its_report(smoke):
    smoke("--report", "smoke.md", exit_code=0)
    assert Path("smoke.md").read_text().count("| ok |") == len(STAGES)
    assert sorted(path.name for path in Path().iterdir()) == ["log.csv", "smoke.md"]


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("reply", ["Sorry?", 500])
def test_a_broken_stage_is_named(smoke, server, stage, reply):
    def broken(call):
        return None if call.stage != stage else error(500, "Oops") if reply == 500 else reply

    server.behave = broken
    last_line = smoke("--retries", 0, exit_code=1).stderr.splitlines()[-1]
    assert f"stage {stage}" in last_line if reply == 500 else f"failed at {stage}" in last_line


@pytest.mark.parametrize("stage", ["extract", "relevance"])
def test_a_model_that_verifies_nothing_fails(smoke, server, stage):
    server.behave = lambda call: "[]" if call.stage == stage else None
    assert "verified nothing" in smoke(exit_code=1).stderr


@pytest.mark.parametrize(
    ("stage", "reply"), [("taste", '{"likes": [], "dislikes": []}'), ("holdout", '{"items": []}')]
)
def test_a_taste_test_in_which_nothing_matches_fails(smoke, server, stage, reply):
    server.behave = lambda call: reply if call.stage == stage else None
    assert f"failed at {stage}" in smoke(exit_code=1).stderr
