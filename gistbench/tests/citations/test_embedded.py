import json
from pathlib import Path

import pytest

from gistbench.tests.citations.conftest import write_json

HONEY = "Bees make honey from the nectar of flowers."
FILLER = "The committee met again on Tuesday to discuss the budget. " * 40
PASSAGES = [FILLER + HONEY, "Volcanoes erupt when magma rises through the crust.", FILLER + HONEY]
ANSWER = """Bees make honey from nectar [1].
Bees make honey from nectar [2].
Bees make honey from nectar [1][3].
Volcanoes erupt when magma rises.
Pianos have eighty-eight keys."""

JUDGES = ["lexical", pytest.param("minilm", marks=pytest.mark.minilm)]


@pytest.mark.parametrize("name", JUDGES)
def test_another_script_is_matched_by_its_words(cli, name):
    record = {
        "id": 1,
        "query": "?",
        "passages": ["蜜蜂用花蜜酿造蜂蜜。"],
        "pred": "蜜蜂用花蜜酿造蜂蜜[1]。",
    }
    shown = cli("cite", write_json("a.json", [record]), "--judge", f"builtin:{name}", "--json")
    assert json.loads(shown.stdout)["response_rating"] == 1


@pytest.mark.parametrize("name", JUDGES)
def test_the_baseline_finds_each_fault_and_says_that_it_is_approximate(cli, name):
    write_json("a.json", [{"id": 1, "query": "Why?", "passages": PASSAGES, "pred": ANSWER}])
    shown = cli("cite", "a.json", "--judge", f"builtin:{name}", "-o", "out.json").stdout
    assert f"Approximate: builtin:{name}" in shown
    rows = json.loads(Path("out.json").read_text())
    assert [[(e["reason"], e["citation"]) for e in row["edits"]] for row in rows] == [
        [],
        [("misleading", 2), ("evidence", 1)],
        [("redundant", 3)],
        [("evidence", 2)],
        [],
    ]
    assert [row["attribution"] for row in rows] == ["passages"] * 4 + ["knowledge"]
    assert [row["iter_coe"] for row in rows[1:]] == [0, 0.75, 0, None]
