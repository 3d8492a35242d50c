"""`builtin:multilingual`. The texts were written for these tests."""

import asyncio
import json
from pathlib import Path

import pytest

from gistbench.errors import DownloadError
from gistbench.judges.base import MULTILINGUAL
from gistbench.judges.registry import built_in_judge
from gistbench.tests.standin import write_rows
from gistbench.tests.stores import findings_of, predict

BASKETBALL = [
    "今天的篮球比赛太精彩了",
    "Ο αγώνας μπάσκετ κρίθηκε στο τελευταίο τρίποντο",
    "El base anotó treinta puntos en el partido de baloncesto",
]
TEXTS = [*BASKETBALL, "うちの猫がソファで寝ている", "Как испечь хлеб дома", "", "12345"]


@pytest.fixture(scope="session")
def _vectors(tmp_path_factory):
    """One embedding cache for these tests, so that the taxonomy is embedded once."""
    return tmp_path_factory.mktemp("multilingual")


@pytest.fixture
def judge(_vectors, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("GISTBENCH_CACHE", str(_vectors))
    try:
        return built_in_judge(MULTILINGUAL)
    except DownloadError as error:
        pytest.skip(str(error))


@pytest.mark.local
@pytest.mark.parametrize(
    ("interest", "expected"),
    [
        ("Basketball", [0, 1, 2]),
        ("篮球", [0, 1, 2]),
        ("Sports", [0, 1, 2]),
        ("Gatos", [3]),
        ("パン作り", [4]),
        ("Astronomy", []),
    ],
)
def test_interests_and_texts_may_be_in_any_language(judge, caplog, interest, expected):
    assert asyncio.run(judge.relevant(interest, TEXTS)) == expected
    assert not caplog.records


@pytest.mark.local
def test_a_vector_does_not_depend_on_its_batch(judge):
    from gistbench.local.multilingual import _network

    texts = [f"第{n}场篮球比赛" for n in range(10, 50)] + ["很长的故事" * 200]
    assert _network().embed(texts) == {text: _network().embed([text])[text] for text in texts}


@pytest.mark.local
def test_a_run_judges_and_maps_chinese_without_a_warning(judge, cli):
    texts = ["今天的篮球比赛太精彩了", "篮球投篮教学", "街头篮球扣篮集锦", "家常红烧肉的做法"]
    rows = [("u", f"v{n}", text, "implicit_positive") for n, text in enumerate(texts)]
    mine = predict({"u": {"篮球": ["v0", "v1", "v2", "v3"]}})
    options = ("-d", write_rows("log.csv", rows), *mine, "--base-url", "http://127.0.0.1:9/v1")
    Path("t.csv").write_text(
        "category_id,category_name,hints\n1,Baking,\n2,Basketball,NBA\n3,Cats,"
    )
    board = ("--judge", MULTILINGUAL, "--taxonomy", "t.csv")
    said = cli("run", *options, *board, "--results-db", "r.db").stderr
    assert "reads English" not in said
    finding = findings_of("mine", "u")["篮球"]
    assert [one.relevant for one in finding.citations] == [True, True, True, False]
    assert finding.category == 2
    baseline = ("-d", "log.csv", "-m", "baseline:keywords", *board, "--results-db", "r.db")
    assert "baseline:keywords is made for English" in cli("run", *baseline).stderr


@pytest.mark.local
def test_cite_goes_by_meaning_in_another_script(judge, cli):
    record = {"id": 1, "query": "?", "passages": ["Οι μέλισσες φτιάχνουν μέλι από νέκταρ."]}
    Path("a.json").write_text(json.dumps([{**record, "pred": "蜜蜂用花蜜酿造蜂蜜[1]。"}]))
    cli("cite", "a.json", "--judge", MULTILINGUAL, "-o", "out.json")
    [row] = json.loads(Path("out.json").read_text())
    assert "misleading" not in [edit["reason"] for edit in row["edits"]]
    assert row["status"] == "rated"


@pytest.mark.parametrize("role", ["--judge", "--mapper"])
def test_without_the_extra_nothing_is_paid_for(run, server, monkeypatch, role):
    monkeypatch.setattr("gistbench.local.find_spec", lambda name: None)
    assert "pip install" in run("-m", "strong", role, MULTILINGUAL, exit_code=2).stderr
    assert not server.calls


def test_the_warning_about_another_script_names_it(caplog):
    asyncio.run(built_in_judge("builtin:lexical").relevant("篮球", BASKETBALL))
    assert "Use builtin:multilingual" in caplog.text
