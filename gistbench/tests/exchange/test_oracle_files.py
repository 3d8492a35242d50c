"""An oracle file gives its board's scores, and is used on no other people."""

import json
from pathlib import Path

import pandas as pd
import pytest

import gistbench
from gistbench.errors import InputError
from gistbench.schema import Oracle
from gistbench.steps.pipeline import run_benchmark
from gistbench.store import ResultsStore
from gistbench.tests.analysis.boards import DB, board_of, column
from gistbench.tests.stores import EVIDENCE_ONLY, THREE, predict, write_oracle

FROZEN = ("--oracle", "x.json", "--freeze-oracle")
ONE = ("-m", "strong", "--judge", "judge", *EVIDENCE_ONLY)


@pytest.fixture
def other_log(run, cli, server):
    """`x.json`, made on `log.csv`; and `other.csv`, which has the same ids."""
    run(*THREE, *EVIDENCE_ONLY)
    cli("export-oracle", *DB, "-o", "x.json")
    Path("other.csv").write_text(Path("log.csv").read_text().replace("#chess", "#golf"))
    server.calls.clear()
    return ("-d", "other.csv", "--results-db", "other.db")


def test_other_data_is_refused_unless_it_is_the_same_users(run, cli, server, other_log):
    assert "--same-users" in run(*ONE, *other_log, *FROZEN, exit_code=2).stderr
    assert not server.calls
    run(*ONE, *other_log, *FROZEN, "--same-users")
    store = ("--results-db", "other.db")
    for command in (("score", *FROZEN), ("export-oracle", "--merge", "x.json", "-o", "y.json")):
        assert "--same-users" in cli(*command, *store, exit_code=2).stderr
        cli(*command, *store, "--same-users")
    cli("score", *store, "--oracle", "y.json")
    study = cli("study", "--from-store", "other.db").stdout
    Path("study.toml").write_text(study)
    cli("study", "study.toml", "--dry-run")
    Path("study.toml").write_text(study.replace("same_users = true", ""))
    assert "same_users" in cli("study", "study.toml", exit_code=2).stderr


def test_python_refuses_other_data_too(other_log):
    oracle, rows = Oracle.from_file("x.json"), pd.read_csv("other.csv")
    options = {"judge_client": "builtin:lexical", "oracle": oracle, "dataset_name": "other"}
    with pytest.raises(InputError, match="same_users"):
        gistbench.evaluate(rows, {"k": "baseline:keywords"}, judge="builtin:lexical", oracle=oracle)
    with ResultsStore("other.db") as store:
        options["results_store"] = store
        with pytest.raises(InputError, match="same_users"):
            run_benchmark("baseline:keywords", rows, ["u0"], **options)
        assert run_benchmark("baseline:keywords", rows, ["u0"], same_users=True, **options)
        with pytest.raises(InputError, match="same_users"):
            store.rescore_with_oracle("other", oracle)
        assert store.rescore_with_oracle("other", oracle, same_users=True)


def test_the_same_rows_in_another_file_are_the_same_data(run, other_log):
    pd.read_csv("log.csv").to_parquet("copy.parquet")
    run(*ONE, "-d", "copy.parquet", "--results-db", "copy.db", *FROZEN)


@pytest.mark.parametrize("frozen", [(), ("--freeze-oracle",)])
@pytest.mark.parametrize("taxonomy", [(), ("--taxonomy", "default")])
def test_an_exported_file_gives_the_boards_scores(run, cli, frozen, taxonomy):
    given = write_oracle({"u0": list(range(1, 21)), "u1": [1]})
    run(*THREE, *EVIDENCE_ONLY, *given, *frozen, *taxonomy)
    board = board_of(cli)
    assert column(board, "score") != column(board_of(cli, "--oracle", "none"), "score")
    cli("export-oracle", *DB, "-o", "x.json")
    again = board_of(cli, *FROZEN)
    assert column(again, "score") == column(board, "score")
    assert again["oracle"]["digest"] == board["oracle"]["digest"]
    run(*ONE, *FROZEN, "--results-db", "alone.db")
    [alone] = json.loads(cli("score", "--results-db", "alone.db", "--json").stdout)["boards"]
    assert column(alone, "score")["strong"] == column(board, "score")["strong"]


def test_merged_ids_of_no_known_taxonomy_count_only_by_their_number(run, cli):
    run(*THREE, *EVIDENCE_ONLY)
    write_oracle({"u0": list(range(100, 110))})
    for taxonomy, size in (((), 10), (("--taxonomy", "default"), 14)):
        cli("export-oracle", *DB, "--merge", "oracle.json", "-o", "x.json", *taxonomy)
        assert Oracle.from_file("x.json").count("u0") == size


def test_predictions_whose_ids_were_spoiled_are_refused(run):
    said = run(
        *predict({"u0": {}, "U1": {}}), *EVIDENCE_ONLY, "--judge", "judge", exit_code=2
    ).stderr
    assert "'U1' where log has 'u1'" in said
