"""`gistbench run`, end to end over HTTP."""

import json
from pathlib import Path

import pytest

from gistbench.tests.standin import write_rows
from gistbench.tests.stores import THREE, write_oracle


def test_three_models_one_at_a_time(run, scores):
    first = run("-m", "weak", "--judge", "judge")
    assert "Need 3 models to build oracle, have 1. Run 2 more." in first.stdout
    assert "Need 3 models to build oracle, have 2. Run 1 more." in run("-m", "strong").stdout
    table = run("-m", "middling").stdout
    assert table.index("strong") < table.index("middling") < table.index("weak")
    assert list(scores()) == ["strong", "middling", "weak"]


def test_the_output_file_and_the_report(run):
    run(*THREE, "-o", "out/scores.json", "--report", "r.md", "--report-dir", "reports")
    rows = json.loads(Path("out/scores.json").read_text())
    assert len(rows) == 12
    assert rows[2] == {
        "user_id": "u0",
        "dataset": "log",
        "model": "weak",
        "oracle_count": 4,
        "ig_precision": 1 / 3,
        "ig_recall": 1 / 4,
        "is_normalized": 1,
        "ig_normalized": pytest.approx(2 / 7),
        "harmonic_mean": pytest.approx(4 / 9),
        "lift": None,  # four users are too few for a group
        "taste_group": None,
        "taste_auc": 0.75,
        "identity_auc": None,
        "coverage": 1 / 6,
    }
    assert "| strong |" in Path("reports/r.md").read_text()


def test_the_references_flags_are_all_taken(run, server):
    result = run(
        *("--mock", "--model", "strong", "--num-users", 2, "--seed", 1, "--api-key", "k"),
        *("--taxonomy-cache", "t.json", "--report-dir", ".", "--chunk-size", 100),
        *("--test-set-size", 10, "--max-backing", 2, "--pool-size", 20),
    )
    assert "on 2 users" in result.stderr
    assert len(server.stages("extract")) == 2


def test_an_exported_oracle_scores_one_more_model_alone(cli, run, scores):
    run(*THREE)
    cli("export-oracle", "--results-db", "r.db", "-d", "log.csv", "-o", "oracle.json")
    written = json.loads(Path("oracle.json").read_text())
    assert (written["dataset"], written["judge"]) == ("log", "judge")
    assert written["models"] == ["middling", "strong", "weak"]
    run("-m", "weak", "--judge", "judge", "--oracle", "oracle.json", "--results-db", "alone.db")
    assert scores("alone.db")["weak"]["score"] == scores()["weak"]["score"]


def test_a_board_keeps_its_oracle_until_it_is_dropped(run):
    run("-m", "weak", *write_oracle({"u0": [1], "u1": [1]}))
    result = run("-m", "strong")
    assert "as before on this board" in result.stderr
    assert "Not scored yet: 2 users" in result.stdout
    assert "have 2." in run("-m", "strong", "--oracle", "none").stdout


def test_export_oracle_merges_and_needs_three_models(cli, run):
    run("-m", "strong", "--judge", "judge")
    export = ("export-oracle", "--results-db", "r.db", "-o", "new.json")
    assert "Need 3 models" in cli(*export, exit_code=2).stderr
    write_oracle({"u0": [1], "stranger": [2]})
    cli(*export, "--merge", "oracle.json")
    merged = json.loads(Path("new.json").read_text())["oracle"]
    assert {user: len(ids) for user, ids in merged.items()} == {"stranger": 1, "u0": 5}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("-d", "lgo.csv"), "lgo.csv"),
        (("-d", "kuairec"), "convert"),
        (("-m", "baseline:keyword"), "Did you mean 'baseline:keywords'?"),
        (("-m", "a", "-m", "a"), "given twice"),
        (("-m", ""), "no model"),
        (("--judge", "builtin:lexcal"), "builtin:lexical"),
        (("-m", "baseline:keywords", "--judge", "self"), "cannot judge itself"),
        (("--base-url", "localhost:8000"), "must look like"),
        (("--oracle", "nowhere.json"), "nowhere.json"),
        (("--oracle", "strangers.json"), "none of these users"),
        (("--oracle", "unknown.json", "--taxonomy", "default"), "999"),
        (("--oracle", "other.json"), "custom@1"),
        (("--freeze-oracle",), "--oracle"),
        (("--taxonomy", "default", "--no-taxonomy"), "not both"),
        (("--test-set-size", 5), "no room for distractors"),
        (("--chunk-size", 0), "--chunk-size"),
        (("--threshold", "min-explicit=0"), "NAME=N"),
        (("--temperature", "nan"), "--temperature"),
        (("--extra-body", "[1]"), "JSON object"),
        (("--price", "cheap"), "dollars per million"),
        (("--prompt", "empty.txt"), "is empty"),
        (("-o", "log.csv"), "already in use"),
        (("-o", "r.db"), "already in use"),
        (("-o", "."), "is a folder"),
        (("--report", "log.csv/report.md"), "not a writable folder"),
        (("--results-db", "log.csv"), "not a gistbench store"),
        (("--results-db", "."), "is a folder"),
    ],
    ids=lambda value: " ".join(map(str, value)) if isinstance(value, tuple) else "",
)
def test_bad_input_is_refused_before_any_call_or_file(run, server, options, words):
    Path("strangers.json").write_text('{"oracle": {"nobody": [1]}}')
    Path("unknown.json").write_text('{"oracle": {"u0": [1, 999]}}')
    Path("other.json").write_text('{"taxonomy": "custom@1", "oracle": {"u0": [1]}}')
    Path("empty.txt").write_text("\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert words in run(*options, exit_code=2).stderr
    assert not server.calls
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_without_a_key_or_url_the_fix_is_named(cli, log):
    assert "OPENAI_API_KEY" in cli("run", "-d", log, "--results-db", "r.db", exit_code=2).stderr
    assert not Path("r.db").exists()


def test_a_models_name_stays_text(run):
    name = "[red]strong\x1b[2J"
    result = run("-m", name, "-m", "middling", "-m", "weak", "--judge", "judge")
    assert "\x1b" not in result.output
    assert "[red]strong" in result.stdout


def test_an_embedded_judge_warns_of_another_script_before_it_is_asked_anything(cli):
    log = write_rows("log.csv", [("u", "1", "今天的篮球比赛", "implicit_positive")])
    options = ("-m", "baseline:keywords", "--judge", "builtin:lexical", "--results-db", "r.db")
    assert cli("run", "-d", log, *options).stderr.count("reads English") == 1
