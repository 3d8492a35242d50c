from pathlib import Path

import pytest
import scipy.stats
from pytest import approx

from gistbench.analysis.correlation import read_measure
from gistbench.errors import InputError
from gistbench.tests.analysis.boards import DB, as_json, scoring, write_board

SCORES = {
    "a": (0.9, 0.8, 0.7, 0.6, 0.5),
    "b": (0.5, 0.6, 0.5, 0.4, 0.7),
    "c": (0.2, 0.3, 0.4, 0.5, 0.6),
    "control:random": (0, 0, 0, 0, 0),
}


@pytest.fixture(autouse=True)
def board():
    write_board({model: scoring(*scores) for model, scores in SCORES.items()})


def measure(text, name="m.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def test_a_measure_by_model(cli):
    file = measure("Model,Maker,Elo\nA,x,1200\nb,y,1250\nc,z,1100\ncontrol:random,,900\nd,w,1\n")
    result = as_json(cli, "correlate", file)
    assert (result["across"], result["n"], result["measure"]) == ("models", 4, "Elo")
    assert result["rho"] == approx(0.8)  # 1 - 6 * 2 / (4 * 15)
    assert result["ci"] == approx([-0.8188, 0.9975], abs=1e-3)
    assert "board 1 lacks them: d." in cli("correlate", file, *DB).stderr


def test_a_measure_by_user(cli):
    answers = (5, 4, 4, 1, 2)
    rows = "".join(f"u00{n},{answer}\n" for n, answer in enumerate(answers))
    file = measure(f"user_id,answer\n{rows}stranger,3\nsilent,NA\n")
    found = {c["model"]: c["rho"] for c in as_json(cli, "correlate", file)["correlations"]}
    assert found == approx({m: scipy.stats.spearmanr(SCORES[m], answers)[0] for m in "abc"})
    assert as_json(cli, "correlate", file, "-m", "c")["rho"] == found["c"]
    notices = cli("correlate", file, *DB).stderr
    assert "1 user with no score: stranger" in notices and "skipped 1 row" in notices


def test_a_measure_by_model_and_user(cli):
    rows = (f"{m},u00{n},{-SCORES[m][n]}\n" for m in "abc" for n in range(3))
    result = as_json(cli, "correlate", measure("model,user,errors\n" + "".join(rows)))
    found = [(c["model"], c["n"], c["rho"]) for c in result["correlations"]]
    assert found == [(model, 3, approx(-1)) for model in (None, "a", "b", "c")]


def test_models_are_averaged_over_the_users_they_share(cli):
    write_board({"d": {"u004": scoring(0.65)["u000"]}})
    file = measure("model,elo\na,1\nb,4\nc,2\nd,3\n")
    assert as_json(cli, "correlate", file)["rho"] == approx(1)


def test_a_figure_that_never_varies_has_no_rho(cli):
    file = measure("model,elo\na,1\nb,2\nc,3\n")
    result = as_json(cli, "correlate", file, "--metric", "ig_f1")
    assert (result["metric"], result["rho"], result["ci"]) == ("ig_f1", None, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model,elo\na,1\nb,2\n", "needs 3 models"),
        ("model,elo\nx,1\ny,2\nz,3\n", "board 1 has the entries a, b"),
        ("user_id,x\n1,1\n2,2\n3,3\n", "board 1 has the users u000"),
        ("name,elo\na,1\n", "needs a column named model or user_id"),
        ("model,elo,votes\na,1,2\n", "Choose one with --measure"),
        ("model\na\n", "no column of numbers"),
        ("model,elo\na,1\nb,high\n", "line 3: elo is 'high'"),
        ("model,elo\na,1\nb,inf\n", "line 3: elo is 'inf'"),
        ("model,elo\na,1\na,2\n", "has another elo"),
        ("model,elo\na,1\nA,2\n", "both mean a"),
        ("model,elo\n,1\n", "model is empty"),
        ("model,elo\na,\n", "no value under elo"),
        ('model,elo\na,"1,287"\nb,987\n', "for thousands or for decimals"),
        ("model;elo\na;1.287\nb;987\n", "for thousands or for decimals"),
    ],
)
def test_refusals(cli, text, message):
    assert message in cli("correlate", measure(text), *DB, exit_code=2).stderr


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("\ufeffSurvey\n\nUser ID;Mean answer\r\n007;0,5\r\nNA;0,25\r\n", "m.csv"),
        ("user,share\n007,50%\nNA,25 %\n007,50%\n", "m.csv"),
        ('[{"user_id": "007", "x": 0.5}, {"user_id": "NA", "x": "0.25"}]', "m.json"),
    ],
)
def test_files_as_people_save_them(text, name):
    assert read_measure(measure(text, name)).values == {(None, "007"): 0.5, (None, "NA"): 0.25}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,287.5", "1,010", "987"], [1287.5, 1010, 987]),
        (["1.287,5", "1.010", "987"], [1287.5, 1010, 987]),
        (["1 287,5", "1 010", "９８７"], [1287.5, 1010, 987]),
        (["1,234,567", "12,345", "-3"], [1234567, 12345, -3]),
        (["1,010", "987.5", "1.125"], [1010, 987.5, 1.125]),
        (["4,125", "3,5", "4"], [4.125, 3.5, 4]),
        (["4.125", "3.875", "4"], [4.125, 3.875, 4]),
    ],
)
def test_a_columns_cells_settle_what_a_mark_means(cells, expected):
    rows = "".join(f'm{n},"{cell}"\n' for n, cell in enumerate(cells))
    assert list(read_measure(measure(f"model,elo\n{rows}")).values.values()) == expected


def test_a_column_can_be_named():
    file = measure("rank,model,Arena Score\n1,a,1300.5\n")
    assert read_measure(file, "arena_score").values == {("a", None): 1300.5}
    with pytest.raises(InputError, match="missing the required column elo"):
        read_measure(file, "elo")
