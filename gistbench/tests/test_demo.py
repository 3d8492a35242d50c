"""`gistbench demo`, which needs no key."""

from pathlib import Path

import pytest

from gistbench.errors import DownloadError


@pytest.fixture
def offline(monkeypatch):
    def unreachable():
        raise DownloadError("offline")

    monkeypatch.setattr("gistbench.judges.embedded.minilm_judge", unreachable)


def test_the_demo_falls_back_to_the_lexical_judge_and_says_so(cli, offline):
    result = cli("demo")
    assert "builtin:lexical is the judge" in result.stderr
    assert "not comparable" in " ".join(result.stdout.split())
    assert all(
        f"baseline:{name}" in result.stdout for name in ("keywords", "clusters", "categories")
    )
    assert "gistbench-demo/report.html" in result.stdout
    assert Path("gistbench-demo/report.html").read_text().lower().startswith("<!doctype html>")
    suggested = next(line for line in result.stdout.splitlines() if "gistbench explain" in line)
    assert "verified" in cli(*suggested.split()[1:]).stdout
