"""`gistbench demo`, which needs no key."""

import json
import re
import shutil
from pathlib import Path

import pytest

from gistbench.errors import DownloadError

OLDER_STORE = Path(__file__).parent / "release" / "fixtures" / "demo.db"


@pytest.fixture
def offline(monkeypatch):
    def unreachable():
        raise DownloadError("offline")

    monkeypatch.setattr("gistbench.judges.embedded.minilm_judge", unreachable)


def suggestion(output, command):
    return next(line for line in output.splitlines() if f"  gistbench {command}" in line).split()[
        1:
    ]


def test_offline_the_demo_shows_a_baseline_with_lift_and_a_control_with_a_score_and_none(
    cli, offline, server, log
):
    result = cli("demo")
    said = " ".join(result.stdout.split())
    assert "builtin:lexical is the judge" in result.stderr
    assert "not comparable" in said
    lines = (result.stderr + result.stdout).splitlines()
    assert len([line for line in lines if " users, " not in line[:20]]) <= 30  # but for progress
    [headings] = (line for line in lines if line.startswith("Model"))
    assert all(f"{heading}: " in said for heading in re.split(r"\s{2,}", headings)[1:])
    assert "baseline:categories knows these users best" in said
    assert "control:everything does as well" in said

    [board] = json.loads(
        cli("score", "--results-db", "gistbench-demo/results.db", "--json").stdout
    )["boards"]
    models = {model["model"]: model for model in board["models"]}
    control = models.pop("control:everything")
    assert control["lift_ci"][0] < 0 < control["lift_ci"][1]
    assert control["score"] > 0.9
    assert [model["lift_users"] for model in models.values()] == [60, 60, 60]
    assert all(model["lift_ci"][0] > control["lift_ci"][1] for model in models.values())

    assert "gistbench-demo/report.html" in result.stdout
    assert Path("gistbench-demo/report.html").read_text().lower().startswith("<!doctype html>")
    explained = cli(*suggestion(result.stdout, "explain")).stdout
    assert "verified" in explained
    assert "Dislikes" in explained
    cli(*suggestion(result.stdout, "run"), "--base-url", server.url, "--dry-run")


def test_the_demo_starts_a_board_beside_an_older_demos(cli):
    shutil.copy(OLDER_STORE, "old.db")
    older = json.loads(cli("score", "--results-db", "old.db", "--board", 1, "--json").stdout)[
        "boards"
    ]
    result = cli("demo", "--results-db", "old.db", "--judge", "builtin:lexical")
    assert "--board 3" in result.stdout
    kept = cli("score", "--results-db", "old.db", "--board", 1, "--json")
    assert json.loads(kept.stdout)["boards"] == older
