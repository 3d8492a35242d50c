import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from gistbench.records.oracle import Oracle
from gistbench.records.taxonomy import OFFICIAL_SIGNATURE
from gistbench.store import ResultsStore
from gistbench.tests.stores import query

HEADER = "model,dataset,user_id,interest,ig_verified,is_correct,is_selected,is_backing"
ROWS = [
    ("a", "toy", "007", "jazz", 1, 4, 4, 4),
    ("a", "toy", "007", "bebop", 0, 1, 2, 2),
    ("a", "toy", "007", "chess", 1, 1, 4, 4),
    ("a", "toy", "007", "opera", 0, 0, 0, 0),
    ("b", "toy", "007", "tennis", 1, 3, 3, 3),
    ("c", "toy", "007", "opera", 0, 2, 2, 2),
]
CATEGORIES = {"jazz": 1, "bebop": 1, "chess": 2, "opera": 3, "tennis": 4}
# The oracle is {1, 2, 4}. For a, G = (1/2, 1, 0), so IG_P = IG_R = 1/2, and IS = (3/4 + 1/4) / 2.
# For b, IG_P = 1 and IG_R = 1/3.
EXPECTED = {"a": (0.5, 0.5, 0.5), "b": (0.5, 1, 2 / 3), "c": (0, 0, 0)}


def write_store(rows=ROWS, categories=CATEGORIES, path="old.db"):
    Path(path).unlink(missing_ok=True)
    key = "model TEXT, dataset TEXT, user_id TEXT, interest TEXT"
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(f"CREATE TABLE ig_results ({key}, verified)")
        db.execute(f"CREATE TABLE is_results ({key}, correct, selected, backing)")
        db.execute("CREATE TABLE taxonomy_map (interest TEXT, category_id)")
        db.executemany("INSERT INTO ig_results VALUES (?, ?, ?, ?, ?)", [r[:5] for r in rows])
        tests = [row[:4] + row[5:] for row in rows if row[5:]]
        db.executemany("INSERT INTO is_results VALUES (?, ?, ?, ?, ?, ?, ?)", tests)
        db.executemany("INSERT INTO taxonomy_map VALUES (?, ?)", categories.items())
    return path


def write_tables(rows=ROWS, categories=CATEGORIES, **dialect):
    tables = {
        "metrics.csv": [HEADER.split(","), *rows],
        "taxonomy.csv": [("interest_text", "category_id"), *categories.items()],
    }
    for name, table in tables.items():
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, **dialect).writerows(table)
    return list(tables)


@pytest.fixture
def import_(cli):
    def invoke(*arguments, exit_code=0):
        return cli("import", *arguments, "--results-db", "r.db", exit_code=exit_code)

    return invoke


def figures(scores):
    return {s.model: (s.ig_normalized, s.is_normalized, s.harmonic_mean) for s in scores}


def rescored(dataset="toy", **options):
    with ResultsStore("r.db") as store:
        return figures(store.rescore_all(dataset, **options))


def test_a_store_gives_the_scores_worked_by_hand_and_is_left_untouched(import_, cli):
    before = Path(write_store()).read_bytes()
    import_("old.db")
    cli("score", "--results-db", "r.db", "-o", "scores.json")
    rows = json.loads(Path("scores.json").read_text())
    assert {(r["user_id"], r["dataset"], r["oracle_count"]) for r in rows} == {("007", "toy", 3)}
    assert {r["model"]: r["harmonic_mean"] for r in rows} == {"a": 0.5, "b": 2 / 3, "c": 0}
    assert rescored() == EXPECTED
    assert Path("old.db").read_bytes() == before
    assert query("SELECT DISTINCT history_length FROM results") == [(None,)]


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_the_csv_files_give_the_same(import_, delimiter):
    import_(*write_tables(delimiter=delimiter))
    assert rescored() == EXPECTED


def test_importing_again_in_any_form_changes_no_byte(import_):
    import_(write_store())
    before = Path("r.db").read_bytes()
    for sources in (["old.db"], write_tables(ROWS[::-1]), ["."]):
        assert "0 results added, 3 already there" in import_(*sources).stdout
    assert Path("r.db").read_bytes() == before


def test_a_store_that_grew_adds_what_is_new_and_one_that_changed_is_refused(import_):
    import_(write_store(ROWS[:5]))
    assert "1 result added, 2 already there" in import_(write_store()).stdout
    write_store([*ROWS[:5], ("c", "toy", "007", "opera", 1, 2, 2, 2)])
    assert "another result of 'c' for user '007'" in import_("old.db", exit_code=2).stderr
    import_("old.db", "--keep-first")
    assert rescored() == EXPECTED


def test_each_dataset_gets_a_board_apart_from_our_own_runs(import_, run):
    run("-m", "strong", "-n", 1)
    rows = [*ROWS, ("a", "log", "u0", "jazz", 1, 1, 1, 1)]
    boards = json.loads(import_(write_store(rows), "--json").stdout)["boards"]
    assert [(b["dataset"], b["models"]) for b in boards] == [
        ("log", ["strong"]),
        ("log", ["a"]),
        ("toy", ["a", "b", "c"]),
    ]
    for part in ("judge:self", f"taxonomy:{OFFICIAL_SIGNATURE}", "protocol:0"):
        assert part in boards[2]["signature"]


def test_unrecorded_settings_are_unknown_but_unmeasured_tests_make_another_board(import_, cli):
    import_(write_store())
    import_(*write_tables([(*row[:5], "", "", "") for row in ROWS]))
    boards = json.loads(cli("score", "--results-db", "r.db", "--json").stdout)["boards"]
    assert sorted(board["signature"].split("|", 3)[3] for board in boards) == [
        "rule:unknown|is:off|seed:unknown|protocol:0",
        "rule:unknown|is:unknown|seed:unknown|protocol:0",
    ]
    for board in boards:
        assert sum("were imported" in caveat for caveat in board["caveats"]) == 1


def test_spellings_that_the_reference_parts_stay_apart(import_):
    rows = [("a", "toy", "1", "Jazz", 1, 1, 1, 1), ("a", "toy", "1", "jazz ", 0, 0, 1, 1)]
    import_(*write_tables(rows, {"Jazz": 1, "jazz ": 2}))
    assert rescored(min_models=1) == {"a": (2 / 3, 1, pytest.approx(0.8))}


def test_without_tests_specificity_is_unmeasured(import_):
    import_(write_store([row[:5] for row in ROWS]))
    assert rescored()["a"] == (0.5, None, None)


def test_without_a_map_names_are_categories(import_):
    import_(write_store(categories={}))
    # a has 2 of 4 names verified, and the oracle has 3.
    assert rescored()["a"][:2] == (pytest.approx(4 / 7), 0.625)
    assert "already there" in import_(write_tables()[0], "--no-taxonomy").stdout


def test_a_gap_in_the_data_is_not_a_zero(import_):
    result = import_(write_store(categories={"jazz": 1, "bebop": 1, "opera": 3}))
    assert "2 names of 'toy', such as 'chess', had no category" in result.stderr
    assert "2 results added, 1 unfinished" in result.stdout
    assert rescored(min_models=1)["a"][:2] == (pytest.approx(1 / 3), 0.75)


def test_oracles_work_on_an_imported_board(import_, cli):
    import_(write_store())
    cli("export-oracle", "--results-db", "r.db", "-o", "oracle.json")
    oracle = Oracle.from_file("oracle.json")
    assert (oracle.category_ids, oracle.taxonomy) == ({"007": {1, 2, 4}}, OFFICIAL_SIGNATURE)
    larger = Oracle({"007": range(10, 17)})
    with ResultsStore("r.db") as store:  # as in the reference, recall is 1 over its size
        assert figures(store.rescore_with_oracle("toy", larger))["b"][0] == pytest.approx(1 / 4)
    larger.to_file("larger.json")
    scored = cli("score", "--results-db", "r.db", "--oracle", "larger.json", "--json")
    recalls = {m["model"]: m["ig_recall"] for m in json.loads(scored.stdout)["boards"][0]["models"]}
    assert recalls == {"a": 1.5 / 7, "b": 1 / 7, "c": 0}
    audit = json.loads(cli("audit", "oracle", "--results-db", "r.db", "--json").stdout)
    assert audit["oracle_size"] == 3


def test_a_board_without_names_takes_the_ids_of_an_oracle_in_its_taxonomy(import_, cli):
    import_(write_store())
    same = Oracle({"007": [1, 10]}, taxonomy=OFFICIAL_SIGNATURE)
    same.to_file("same.json")
    # a has G = 0.5 in category 1 and 1 in another, of which sizes alone would count both.
    with ResultsStore("r.db") as store:
        rows = {row.model: row for row in store.rescore_with_oracle("toy", same)}
    assert rows["a"].ig_recall == 0.25
    frozen = ("--oracle", "same.json", "--freeze-oracle", "--json")
    [board] = json.loads(cli("score", "--results-db", "r.db", *frozen).stdout)["boards"]
    assert {m["model"]: m["ig_recall"] for m in board["models"]}["a"] == 0.25
    cli("export-oracle", "--results-db", "r.db", "-o", "both.json", "--merge", "same.json")
    assert Oracle.from_file("both.json").category_ids == {"007": {1, 2, 4, 10}}


def test_a_board_without_names_refuses_ids_that_may_mean_something_else(import_, cli):
    import_(write_store())
    other = Oracle({"007": [1]}, taxonomy="default@00000000")
    with ResultsStore("r.db") as store, pytest.raises(ValueError, match="in that taxonomy"):
        store.rescore_with_oracle("toy", other)
    merging = ("export-oracle", "--results-db", "r.db", "-o", "both.json", "--merge", "o.json")
    for oracle, message in [(other, "in that taxonomy"), (Oracle({"007": [1]}), "names no")]:
        oracle.to_file("o.json")
        assert message in cli(*merging, exit_code=2).stderr


def test_with_a_taxonomy_the_ids_have_names_and_meaning(import_):
    names = "".join(f"{n},Topic {n}\n" for n in range(1, 6))
    Path("topics.csv").write_text(f"category_id,category_name\n{names}")
    [board] = json.loads(import_(write_store(), "--taxonomy", "topics.csv", "--json").stdout)[
        "boards"
    ]
    signature = board["signature"].split("taxonomy:")[1].split("|")[0]
    with ResultsStore("r.db") as store:
        scored = store.rescore_with_oracle("toy", Oracle({"007": [2, 5]}, taxonomy=signature))
    assert {s.model: s.ig_recall for s in scored} == {"a": 0.5, "b": 0, "c": 0}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("a", "toy", "007", "jazz", 2, 1, 1, 1), "line 8: ig_verified is '2'"),
        (("a", "toy", "007", "new", 1, -1, 1, 1), "line 8: is_correct is '-1'"),
        (("a", "toy", "007", "new", 1, 1, 1, ""), "line 8: is_backing is ''"),
        (("a", "toy", "007", "jazz", 0, 4, 4, 4), "twice for the user '007'"),
        (("a", "toy", "1.2E+17", "jazz", 0, 4, 4, 4), "rounded"),
    ],
)
def test_a_bad_row_is_named_and_makes_no_store(import_, row, message):
    assert message in import_(*write_tables([*ROWS, row]), exit_code=2).stderr
    assert not Path("r.db").exists()


def test_wrong_sources_are_explained(import_, cli):
    write_tables()
    write_store(categories={"jazz": 400})
    ResultsStore("ours.db").close()
    for arguments, message in {
        ("metrics.csv",): "or --no-taxonomy",
        ("taxonomy.csv", "metrics.csv"): "metrics.csv first",
        ("ours.db",): "gistbench merge",
        ("old.db",): "lacks the category ids 400",
        ("old.db", "metrics.csv"): "by itself",
        ("r.db",): "Give a new --results-db",
        ("absent.db",): "There is no file absent.db",
    }.items():
        assert message in import_(*arguments, exit_code=2).stderr
    assert (
        "gistbench import old.db"
        in cli("merge", "old.db", "--results-db", "r.db", exit_code=2).stderr
    )
    assert not Path("r.db").exists()


def test_a_nameless_interest_with_a_test_still_counts(import_):
    rows = [("a", "toy", "1", "jazz", 1, 1, 1, 1), ("a", "toy", "1", "", 0, 0, 1, 1)]
    import_(write_store(rows, {"jazz": 1, "": 2}))
    assert rescored(min_models=1)["a"][0] == 2 / 3
