import csv
import json
import shlex
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from gistbench.lift import TasteScores
from gistbench.store import ResultsStore
from gistbench.tests.known_tastes import KnownTastes
from gistbench.tests.stores import THREE, evidence, predict, query, write_oracle

CHESS = ["chess-0-0", "chess-0-1", "chess-0-2"]


@pytest.fixture
def export(cli):
    def invoke(*arguments, exit_code=0):
        return cli("export", "--results-db", "r.db", *arguments, exit_code=exit_code)

    return invoke


@pytest.fixture
def round_trip(export, cli):
    """Export, and import into NEW.db with the command that the export advises."""

    def invoke():
        result = export("-o", "out")
        cli(*shlex.split(result.stderr.rpartition("gistbench ")[2]))
        return result

    return invoke


def user_scores(store, min_models=3):
    """Those of the evidence test, which is all that the files hold."""
    with ResultsStore(store) as results:
        scores = results.rescore_all("log", min_models)
    assert scores
    of_taste = dict.fromkeys([*TasteScores._fields, "taste_group"])
    return [replace(one, **of_taste) for one in scores]


def predictions():
    return list(map(json.loads, Path("p.jsonl").read_text().splitlines()))


def table(name):
    with Path("out", name).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("options", [(), ("--no-judge",), ("--no-taxonomy",)])
def test_export_then_import_gives_the_same_scores(run, round_trip, options):
    run(*THREE, "-m", "control:random", *options)
    run(*predict({"u0": {"Chess": CHESS}, "u1": {}}), "--judge", "judge", *options)
    assert "Warning" not in round_trip().stderr
    assert user_scores("NEW.db") == user_scores("r.db")
    assert ",".join(table("metrics.csv")[0]) == (
        "model,dataset,user_id,interest,ig_verified,is_correct,is_selected,is_backing"
    )
    assert ["mine", "log", "u1", "", "0", "", "", ""] in table("metrics.csv")
    assert table("taxonomy.csv")[0] == ["interest_text", "category_id"]


def test_a_name_with_a_category_for_each_user_survives(run, round_trip):
    run(*THREE)
    query("UPDATE interests SET category = 7 WHERE name = 'Opera videos'")
    query("""
        UPDATE interests
        SET category = (SELECT category FROM interests WHERE name = 'Rowing videos')
        WHERE name = 'Opera videos' AND result_id IN (SELECT id FROM results WHERE user_id = 'u0')
    """)
    assert "The category of 1 name differs between users" in round_trip().stderr
    assert user_scores("NEW.db") == user_scores("r.db")
    assert ["Opera videos", "7"] in table("taxonomy.csv")


def test_text_is_never_a_formula_and_comes_back_unchanged(run, round_trip):
    names = ["=1+1", "'=1", "+a", "-b", "@c", "\t=d", ' e,"f" ', "g;=h", "i\r\nj", "NA", "e\u0301"]
    run(
        *predict({"u0": {f"Chess {n}": CHESS for n in range(len(names))}}, "=x"), "--judge", "judge"
    )
    for position, name in enumerate(names):
        query("UPDATE interests SET name = ? WHERE position = ?", name, position)
    query("UPDATE results SET user_id = '-5' WHERE user_id = 'u0'")
    round_trip()
    cells = [
        cell for name in ("metrics.csv", "taxonomy.csv") for row in table(name) for cell in row
    ]
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    assert '"g;=h"' in Path("out/taxonomy.csv").read_text(encoding="utf-8")
    assert query("SELECT name FROM interests", store="NEW.db") == [(n,) for n in sorted(names)]
    assert user_scores("NEW.db", 1) == user_scores("r.db", 1)


def test_what_the_judge_left_open_is_not_exported_as_a_zero(run, round_trip):
    run(*THREE)
    query("UPDATE interests SET verified = NULL WHERE result_id = 1 AND position = 0")
    query("UPDATE results SET finished = 0 WHERE id = 12")
    assert "Left out: 1 unfinished result" in round_trip().stderr
    assert user_scores("NEW.db") == user_scores("r.db")


def test_what_the_files_cannot_hold_is_said(run, export):
    run("-m", "strong", "-m", "weak", "--judge", "judge", *write_oracle({"u0": [1]}))
    run("-m", "strong", "--judge", "judge", "--max-history", 10)
    said = export("-o", "out").stderr
    assert "the --oracle oracle.json" in said
    assert "will score 4 users whom fewer than 3 distinct models" in said


def test_predictions_are_judged_again_to_the_same_findings(run, export):
    run(*THREE)
    assert "4 profiles by weak" in export("-m", "weak", "--predictions", "p.jsonl").stdout
    run("-m", "weak", "--predictions", "p.jsonl", "--judge", "judge", "--results-db", "again.db")
    assert evidence("again.db") == {k: v for k, v in evidence().items() if k[0] == "weak"}


def test_an_invented_id_that_a_file_would_refuse_stays_invented(run, export):
    run("-m", "weak", "-n", 1)
    query("UPDATE evidence SET invented_ids = ?", json.dumps(["", "#N/A", "plain"]))
    export("--predictions", "p.jsonl")
    run("-m", "again", "--predictions", "p.jsonl", "-n", 1)
    assert query("SELECT DISTINCT json_array_length(invented_ids) FROM evidence") == [(3,)]


def test_bad_requests_write_nothing(run, export, round_trip, cli):
    run(*THREE)
    for arguments, message in {
        (): "Say what to write",
        ("--predictions", "p.jsonl"): "with -m: strong, middling, weak",
        ("--predictions", "p.jsonl", "-m", "strog"): "Did you mean 'strong'",
        ("--predictions", "r.db", "-m", "strong"): "already in use",
        ("-o", "out", "-m", "strong"): "goes with --predictions",
        ("-o", "out.csv"): "takes a folder",
        ("-o", "r.db"): "not a writable folder",
    }.items():
        assert message in export(*arguments, exit_code=2).stderr
    assert not Path("out").exists()
    round_trip()
    imported = ("--results-db", "NEW.db", "-m", "weak", "--predictions", "p.jsonl")
    assert "was imported" in cli("export", *imported, exit_code=2).stderr
    assert not Path("p.jsonl").exists()


def test_verified_only_has_categories_and_nothing_that_failed(run, export):
    Path("topics.csv").write_text("category_id,category_name\n7,Games\n")
    chess = [f"chess-0-{n}" for n in range(4)]
    mine = predict({"u0": {"Chess": [*chess, "baking-0-0", "nowhere"], "Opera": chess}, "u1": {}})
    run(*mine, "--judge", "judge", "--taxonomy", "topics.csv")
    query("UPDATE results SET finished = 0 WHERE user_id > 'u1'")
    said = export("--predictions", "p.jsonl", "--verified-only").stderr
    assert "Left out: 2 results" in said
    first, second = predictions()
    [interest] = first["interests"]
    assert (interest["interest"], sorted(interest["item_ids"])) == ("Chess", chess)
    assert (interest["category"], interest["category_id"]) == ("Games", 7)
    assert second == {"user_id": "u1", "interests": []}
    assert "goes with --predictions" in export("-o", "out", "--verified-only", exit_code=2).stderr


def test_profiles_that_are_out_of_date_are_not_mixed_in(run, export):
    run("-m", "strong")
    run("-m", "strong", "--fresh", "-n", 1)
    export("--predictions", "p.jsonl")
    keys = Counter(key for line in predictions() for key in line)
    assert (keys["interests"], keys["likes"]) == (1, 1)


def test_likes_and_dislikes_are_judged_again_to_the_same_lift(run, export, scores):
    KnownTastes(5, 60).write("log.csv")
    run("-m", "strong", "--judge", "judge", "--only", "taste")
    assert "--holdout 0.35." in export("--predictions", "p.jsonl").stderr
    assert {tuple(line) for line in predictions()} == {("user_id", "likes", "dislikes")}
    run("-m", "again", "--predictions", "p.jsonl", "--holdout", 0.35)
    assert scores()["again"]["lift"] == scores()["strong"]["lift"] > 0


def test_a_board_with_both_tests_exports_both_and_says_what_each_file_lacks(run, export, cli):
    run(*THREE)
    said = export("-m", "weak", "--predictions", "p.jsonl").stderr
    assert "take out the interests" in said
    first = predictions()[0]
    assert list(first) == ["user_id", "interests", "likes", "dislikes"]
    assert (len(first["likes"]), first["dislikes"]) == (1, ["Poker videos"])
    said += export("-o", "out").stderr
    assert "the evidence test alone" in said
    said += cli("export-oracle", "--results-db", "r.db", "-o", "oracle.json").stderr
    assert "visible part" not in said
