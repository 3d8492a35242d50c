"""A metric is declared once, and so is a caveat. Each must then reach every format."""

import csv
import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from gistbench import load_results
from gistbench.metrics import METRICS, Metric, Scores
from gistbench.records.scores import UserScore
from gistbench.tests.report.pages import data_of, evidence_of, table_rows, words
from gistbench.tests.report.test_held_out import CHESS, write_small_log
from gistbench.tests.standin import error
from gistbench.tests.stores import THREE, predict

DB = ("--results-db", "r.db")
TEXT_FORMATS = ("terminal", "markdown", "latex")


@dataclass
class WiderScore(UserScore):
    eighth: float | None = None


@pytest.mark.parametrize("held_out", [False, True])
def test_a_new_metric_reaches_every_format(run, cli, report, explain, monkeypatch, held_out):
    for name in "abc":
        run(*write_small_log(), *predict(CHESS, name))
    # Everyone's IG_P is 1, and no other figure on this board is 0.125.
    metric = Metric("eighth", "P8", "Eighth", "Some precision.", "IG_P / 8", held_out=held_out)
    monkeypatch.setitem(METRICS, "eighth", metric)
    monkeypatch.setattr(Scores, "eighth", property(lambda own: own.precision / 8), raising=False)
    monkeypatch.setattr("gistbench.metrics.UserScore", WiderScore)

    def printed(output_format, *command):
        return cli(*command, *DB, "--format", output_format).stdout

    for output_format in TEXT_FORMATS:
        shown = printed(output_format, "score")
        assert "P8" in shown and shown.count("0.125") == 3
        assert "P8" in printed(output_format, "compare", "a", "b")
    [board] = json.loads(printed("json", "score", "-o", "users.json"))["boards"]
    assert board["models"][0]["eighth"] == 0.125
    assert json.loads(Path("users.json").read_text())[0]["eighth"] == 0.125
    assert next(csv.DictReader(printed("csv", "score").splitlines()))["eighth"] == "0.125"
    assert json.loads(printed("json", "compare", "a", "b"))["by_metric"]["eighth"] == 0
    assert "eighth_difference" in printed("csv", "compare", "a", "b")

    assert "P8 IG_P / 8 0.125" in " ".join(explain("a", text=True).split())
    assert "Eighth (P8) 0.125" in explain("a", "u0", "--brief", text=True)
    assert explain("a")["steps"][-1]["name"] == "Score"

    page = report()
    assert "0.125" in table_rows(page, 'id="held-out"' if held_out else 'class="ranking"')[0]
    assert "Eighth (P8) Some precision." in words(page)
    assert data_of(page)["metrics"][-1] == {"key": "eighth", "heading": "P8", "name": "Eighth"}
    assert data_of(page)["users"][0]["figures"][0][-1] == 0.125
    assert "IG_P / 8" in json.dumps(evidence_of(page))

    results = load_results("r.db")
    assert set(results.users()["eighth"]) == {0.125}
    assert results.leaderboard("eighth")["ci"][0] == [0.125, 0.125]
    assert "0.125" in repr(results)


def test_a_new_metric_that_needs_no_oracle_is_shown_before_there_is_one(
    run, cli, report, explain, monkeypatch
):
    run("-m", "weak", "--judge", "judge")
    monkeypatch.setitem(METRICS, "again", Metric("precision", "P2", "Again", "Precision.", "IG_P"))
    assert "weak 0.333 1.000 0.333 4" in " ".join(cli("score", *DB).stdout.split())
    assert table_rows(report(), 'class="early"') == ["weak 0.333 1.000 0.333 4"]
    assert "P2" in [step["name"] for step in explain("weak")["early_steps"]]


def assert_shown_everywhere(cli, report, caveat, model):
    """The caveat is once in each output of `r.db`, and once on the report's first view."""
    commands = [("score",), ("score", "--summary"), ("compare", model, model)]
    outputs = [
        cli(*command, *DB, "--format", output_format).stdout
        for command in commands
        for output_format in TEXT_FORMATS
    ]
    outputs += [
        cli("explain", *DB, "-m", model, "--user", "u0", *flag).stdout for flag in ([], ["--json"])
    ]
    for command in commands:
        table = cli(*command, *DB, "--format", "csv").stdout.splitlines()
        document = json.loads(cli(*command, *DB, "--json").stdout)
        outputs.append(next(csv.DictReader(table))["caveats"])
        outputs.append(" ".join(document.get("boards", [document])[0]["caveats"]))
    results = load_results("r.db")
    outputs += [repr(results), words(results._repr_html_()), words(report("--summary"))]
    overview, explorer = report().split('id="explorer"')
    before, paragraph, after = re.split("</?blockquote", overview)
    outputs += map(words, [before + after, paragraph, explorer])
    assert [" ".join(text.split()).count(caveat) for text in outputs] == [1] * len(outputs)


def test_a_profile_that_saw_the_future_is_a_caveat_of_every_format(run, cli, report):
    run(*write_small_log(), *predict(CHESS | {"u0": {"Golf videos": ["secret0-2"]}}))
    assert_shown_everywhere(cli, report, "mine cites held-out objects for 1 user", "mine")


def test_a_recorded_doubt_is_a_caveat_of_every_format(run, server, cli, report):
    run(*THREE)
    server.behave = lambda call: error(500, "down") if "clip 2." in call.work else None
    run("-m", "weak-2", "--retries", 0, exit_code=3)
    assert_shown_everywhere(cli, report, "Calls failed for 1 user of weak-2.", "weak")
    assert "Calls failed for 1 user of weak-2." in words(report("--no-evidence"))
