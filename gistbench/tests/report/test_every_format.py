"""A metric is declared once, and so is a caveat. Each must then reach every format."""

import csv
import json
import re
from dataclasses import dataclass
from pathlib import Path

import click
import pytest

from gistbench import load_results
from gistbench.cli.commands.report import command as report_command
from gistbench.cli.commands.score import command as score_command
from gistbench.lift import TasteScores
from gistbench.metrics import METRICS, Metric, Scores
from gistbench.records.scores import UserScore
from gistbench.tests.report.pages import data_of, evidence_of, table_rows, words, write_group
from gistbench.tests.standin import error
from gistbench.tests.stores import THREE, predict

DB = ("--results-db", "r.db")
TEXT_FORMATS = ("terminal", "markdown", "latex")


@dataclass
class WiderScore(UserScore):
    eighth: float | None = None


@pytest.mark.parametrize("held_out", [False, True])
def test_a_new_metric_reaches_every_format(run, cli, report, explain, monkeypatch, held_out):
    run(*write_group(), "-m", "a", "-m", "b", "-m", "c", only=None)
    # No other figure on this board is 0.125, but for a contrast of two users.
    metric = Metric("eighth", "P8", "Eighth", "An eighth.", "1 / 8", held_out=held_out)
    monkeypatch.setitem(METRICS, "eighth", metric)
    for record in (Scores, TasteScores):
        monkeypatch.setattr(record, "eighth", 0.125, raising=False)
    monkeypatch.setattr("gistbench.metrics.UserScore", WiderScore)
    # Of the taste test's figures, the one table has only lift, unless another is asked for.
    asked = ("--metric", "eighth") if held_out else ()
    for command in (score_command, report_command):  # which read `METRICS` on import
        [option] = (one for one in command.params if one.name == "metric")
        monkeypatch.setattr(option, "type", click.Choice(list(METRICS)))

    def printed(output_format, *command):
        return cli(*command, *DB, "--format", output_format).stdout

    for output_format in TEXT_FORMATS:
        shown = printed(output_format, "score", *asked)
        assert "P8" in shown and len(re.findall(r" 0\.125\s", shown)) == 3
        assert "P8" in printed(output_format, "compare", "a", "b")
    [board] = json.loads(printed("json", "score", "-o", "users.json"))["boards"]
    assert board["models"][0]["eighth"] == 0.125
    assert json.loads(Path("users.json").read_text())[0]["eighth"] == 0.125
    assert next(csv.DictReader(printed("csv", "score").splitlines()))["eighth"] == "0.125"
    assert json.loads(printed("json", "compare", "a", "b"))["by_metric"]["eighth"] == 0
    assert "eighth_difference" in printed("csv", "compare", "a", "b")

    assert "P8 1 / 8 0.125" in " ".join(explain("a", text=True).split())
    assert "Eighth (P8) 0.125" in explain("a", "u0", "--brief", text=True)
    assert explain("a")["steps"][-1]["name"] == "Score"

    page = report(*asked)
    assert "0.125" in table_rows(page, 'class="ranking both"')[0]
    assert "Eighth (P8) An eighth." in words(page)
    assert data_of(page)["metrics"][-1]["heading"] == "P8"
    assert data_of(page)["users"][0]["figures"][0][-1] == 0.125
    assert "1 / 8" in json.dumps(evidence_of(page))

    results = load_results("r.db")
    assert set(results.users()["eighth"]) == {0.125}
    assert results.leaderboard("eighth")["eighth"][0] == 0.125
    low, high = results.leaderboard("eighth")["ci"][0]
    assert low < 0.125 < high
    assert held_out or "0.125" in repr(results)


def test_a_new_metric_that_needs_no_oracle_is_shown_before_there_is_one(
    run, cli, report, explain, monkeypatch
):
    run("-m", "weak", "--judge", "judge")
    monkeypatch.setitem(METRICS, "again", Metric("precision", "P2", "Again", "Precision.", "IG_P"))
    assert "weak 0.333 1.000 0.333 4" in " ".join(cli("score", *DB).stdout.split())
    assert table_rows(report(), 'class="cards early"') == ["weak 0.333 1.000 0.333 4"]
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
    run(*write_group(), *THREE[:6])
    run(*write_group(), *predict({"u0": {"Golf videos": ["hidden0-1"]}}), only=None)
    assert_shown_everywhere(cli, report, "as the profiles saw hidden objects", "mine")


def test_a_recorded_doubt_is_a_caveat_of_every_format(run, server, cli, report):
    run(*THREE)
    server.behave = lambda call: error(500, "down") if "clip 2." in call.work else None
    run("-m", "weak-2", "--retries", 0, exit_code=3)
    assert_shown_everywhere(cli, report, "calls or the judge failed for 1.", "weak")
    assert "calls or the judge failed for 1." in words(report("--no-evidence"))
