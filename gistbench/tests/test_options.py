"""One record of options behind flags, study files and `evaluate`."""

import itertools
import json
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import gistbench
from gistbench.errors import InputError
from gistbench.options.runs import BoardOptions, RunOptions
from gistbench.records.board import Board
from gistbench.tests.stores import query

BOARD = {
    "seed": 7,
    "holdout": 0.3,
    "is_sample": 2,
    "test_set_size": 12,
    "max_backing": 3,
    "pool_size": 40,
}


def test_every_setting_of_a_board_has_an_option():
    resolved = {"data", "judge", "taxonomy", "rule", "judge_sampling", "use_judge"}
    resolved |= {"protocol", "mapper", "holdout"}  # a stored board that names none hid nothing
    plain = {field.name for field in fields(Board)} - resolved
    defaults = {name: getattr(Board, name) for name in plain}
    assert BoardOptions().shared_with(Board) == {**defaults, "holdout": 0.35}


def test_flags_a_study_and_python_make_the_same_board_and_entry(cli, server, log):
    options = {**BOARD, "chunk_size": 9, "threshold": "min-implicit=4", "base_url": server.url}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    cli("run", "-d", log, "-m", "strong", "--judge", "j", "--results-db", "flags.db", *flags)
    gistbench.evaluate(log, {"strong": "strong"}, judge="j", results_db="python.db", **options)
    lines = "\n".join(f"{name} = {json.dumps(value)}" for name, value in options.items())
    Path("study.toml").write_text(
        f'results_db = "study.db"\n[run]\n{lines}\n[judge]\nmodel = "j"\n'
        '[[datasets]]\npath = "log.csv"\n[[models]]\nmodel = "strong"\n'
    )
    cli("study", "study.toml")
    for store in ("flags.db", "python.db", "study.db"):
        [(board, entry)] = query(
            "SELECT boards.settings, entries.settings FROM boards, entries", store=store
        )
        board = json.loads(board)
        assert {name: board[name] for name in BOARD} == BOARD
        assert (board["rule"]["min_implicit"], json.loads(entry)["chunk_size"]) == (4, 9)


def test_the_library_does_not_import_the_command_line():
    script = (
        "import sys, gistbench, gistbench.run.study, gistbench.steps.pipeline; gistbench.evaluate; "
        "print([name for name in sys.modules if name.startswith('gistbench.cli.')])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_values_are_taken_as_python_has_them():
    options = RunOptions(
        num_users=np.int64(3),
        holdout=np.float32(0.5),
        label=2024,
        items=Path("items.csv"),
        text_column="title",
        signal={"a=b": "drop"},
        price={"m": "1,2"},
        is_sample=None,
    )
    assert options.given == {
        "num_users": 3,
        "holdout": 0.5,
        "label": "2024",
        "items": "items.csv",
        "text_columns": ("title",),
        "signals": {"a=b": "drop"},
        "price": ("m=1,2",),
    }


@pytest.mark.parametrize(
    "given",
    [
        {"num_users": True},
        {"num_users": -1},
        {"chunk_size": 1.5},
        {"temperature": float("nan")},
        {"fresh": 1},
        {"label": ["a", "b"]},
        {"shard": "3/2"},
        {"oracle": {"u0": [1]}},
        {"extra_body": {"model": "sk-123456789"}},
        {"api_key": ["sk-123456789"]},
    ],
)
def test_a_bad_value_is_refused_by_its_name_and_no_key_is_shown(given):
    with pytest.raises(InputError, match=f"^{next(iter(given))}: ") as refusal:
        RunOptions(**given)
    assert "sk-1" not in str(refusal.value)
    assert refusal.value.__suppress_context__


def test_a_record_does_not_show_its_keys():
    secret = "sk-123456789"
    options = RunOptions(
        api_key=secret, base_url=f"http://me:{secret}@127.0.0.1", extra_body={"key": secret}
    )
    assert secret not in repr(options)


def test_a_flag_is_refused_by_its_own_spelling(run):
    assert "'--column': 'x' is not of the form" in run("--column", "x", exit_code=2).stderr
    assert "'-n' / '--num-users'" in run("-n", "many", exit_code=2).stderr


@pytest.mark.parametrize(
    ("table", "path", "value"),
    [("boards", "$.later", 1), ("boards", "$.protocol", 99), ("entries", "$.sampling.later", 1)],
)
def test_a_setting_of_a_newer_gistbench_says_to_upgrade(run, cli, table, path, value):
    run("-m", "strong", "-n", 1)
    query(f"UPDATE {table} SET settings = json_set(settings, ?, ?)", path, value)
    assert "Upgrade gistbench" in cli("score", "--results-db", "r.db", exit_code=2).stderr


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--precision", "1e-200"),
        ("--precision", "5"),
        ("--repeats", "100000000"),
        ("--rpm", "1e-200"),
        ("--timeout", "1e308"),
        ("--temperature", "1e9"),
        ("--max-tokens", "9" * 400),
        ("--seed", "9" * 30),
        ("--shard", "1/99999999999"),
        ("--threshold", "min-implicit=" + "9" * 30),
        ("--price", "1e308,1e308"),
        ("--extra-body", '{"a":' * 400 + "1" + "}" * 400),
    ],
    ids=lambda text: text[:16],
)
def test_an_absurd_value_is_refused_at_once(run, server, flag, value):
    assert flag[2:] in run("-m", "strong", flag, value, exit_code=2).stderr
    assert not server.calls and not Path("r.db").exists()


@pytest.mark.parametrize(
    "line",
    [
        "extra_body = " + "{a = " * 3000 + "1" + "}" * 3000,
        "extra_body = {a = " + "[" * 100 + "]" * 100 + "}",
        "extra_body" + ".a" * 1200 + " = 1",
        "threshold" + ".a" * 1200 + " = 1",
        "repeats = 100000000",
        "max_tokens = " + "9" * 5000,
    ],
    ids=lambda text: text[:20],
)
def test_an_absurd_study_is_refused_at_once(cli, server, log, line):
    Path("study.toml").write_text(
        f'results_db = "r.db"\n[run]\nbase_url = "{server.url}"\n{line}\n[judge]\nmodel = "j"\n'
        '[[datasets]]\npath = "log.csv"\n[[models]]\nmodel = "strong"\n'
    )
    assert "study.toml" in cli("study", "study.toml", exit_code=2).stderr
    assert not server.calls


@pytest.mark.parametrize(
    ("cite", "message"),
    [
        (lambda rows: rows[["object_id"]], "item_ids is a table"),
        (lambda rows: rows[["object_id"]].to_numpy(), "item_ids is a table"),
        (lambda rows: (rows.object_id != "").to_numpy(), "an item id is"),
        (lambda rows: rows.itertuples(), "an item id is"),
        (lambda rows: itertools.count(), "over 1,000,000 values"),
    ],
)
def test_citations_that_are_no_list_of_ids_are_refused(log, cite, message):
    models = {"mine": lambda rows: [{"interest": "Chess", "item_ids": cite(rows)}]}
    with pytest.raises(InputError, match=message):
        gistbench.evaluate(log, models, judge="builtin:lexical")
