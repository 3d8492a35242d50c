import csv
import io
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from rich.cells import cell_len
from rich.console import Console

from gistbench.analysis.leaderboard import build_leaderboard
from gistbench.files.cells import escape_cell, unescape_cell
from gistbench.report.leaderboard import leaderboard_terminal
from gistbench.report.numbers import percent, signed_figure
from gistbench.report.tables import latex_text
from gistbench.store.boards import find_board
from gistbench.store.database import Database
from gistbench.tests.analysis.boards import DB, from_the_title, scoring, write_board, write_lifts

FORMATS = ("terminal", "json", "csv", "markdown", "latex")
LONG = "meta-llama/Llama-3.3-70B-Instruct-Turbo[history=200,chunk=50]"


def board_with(name, **settings):
    write_board({name: scoring(0.9, 0.7), "b": scoring(0.5, 0.4), "c": scoring(0.1, 0)}, **settings)


def printed(cli, output_format, *command):
    return cli(*command or ["score"], *DB, "--format", output_format).stdout


def on_screen(width):
    with Database("r.db") as db:
        table = leaderboard_terminal(build_leaderboard(db, find_board(db)))
    console = Console(width=width, file=io.StringIO())
    console.print(table)
    return console.file.getvalue()


@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize(
    "command", [["score"], ["score", "--failures"], ["compare", "a", "b"], ["correlate", "m.csv"]]
)
def test_every_format_has_the_caveat_and_the_signature(cli, output_format, command):
    board_with("a", judge="builtin:lexical")
    Path("m.csv").write_text("model,elo\na,3\nb,2\nc,1\n")
    text = printed(cli, output_format, *command)
    assert "builtin:lexical is an embedded judge" in text
    assert "is:5of50,pool1000" in text


@pytest.mark.parametrize("name", ["a", LONG, "通义千问" * 10])
@pytest.mark.parametrize("width", [40, 60, 79, 80, 100])
def test_no_number_is_cut_at_any_width(name, width):
    board_with(name)
    text, wide = on_screen(width), on_screen(300)
    numbers = re.compile(r"\d\.\d{3}(?:–\d\.\d{3})?")
    assert sorted(numbers.findall(text)) == sorted(numbers.findall(wide))
    assert len(numbers.findall(text)) == 3 * 6 + 1  # and the top score, in the verdict
    assert max(map(cell_len, text.splitlines())) <= width
    assert "…" not in text


def test_a_long_name_folds_and_the_ranking_stays_one_table_at_80_columns():
    board_with(LONG)
    lines = from_the_title(on_screen(80))
    assert " ".join(lines[2].split()) == "# Model IG_P IG_R IG_F1 IS Score 95% CI n Ties"
    assert lines[4].split()[:3] == ["1", "meta-llama/", "1.000"]


def test_a_table_that_is_too_wide_is_shown_in_halves_with_its_keys():
    board_with(LONG)
    headings = [" ".join(line.split()) for line in on_screen(60).splitlines() if "Model" in line]
    assert headings[:2] == ["# Model IG_P IG_R IG_F1 IS", "# Model Score 95% CI n Ties"]


def test_at_80_columns_lift_and_the_score_stay_side_by_side():
    name = "baseline:categories"
    write_lifts({name: [0.1, 0.2] * 4}, dict.fromkeys([name, "b", "c"], scoring(0.5, 0.4)))
    lines = on_screen(80).splitlines()
    assert lines[0].startswith(f"{name} knows these users")
    assert max(map(len, lines)) <= 80
    assert "# Model Lift 95% CI Score 95% CI Ties" in [" ".join(line.split()) for line in lines]


def test_the_metric_that_ranks_stands_beside_its_interval(cli):
    board_with("a")
    headings = from_the_title(printed(cli, "terminal", "score", "--metric", "ig_recall"))[2]
    assert " ".join(headings.split()) == "# Model IG_P IG_F1 IS Score IG_R 95% CI n Ties"


def test_a_piped_table_has_no_trailing_spaces(cli):
    board_with("a")
    lines = printed(cli, "terminal").splitlines()
    assert any(line.startswith("1  a ") for line in lines)
    assert [line for line in lines if line.endswith(" ")] == []


def test_csv_keeps_full_precision_and_runs_no_formula(cli):
    board_with('=HYPERLINK("x", "y")', dataset="@data")
    first, *_ = csv.DictReader(io.StringIO(printed(cli, "csv")))
    assert (first["model"], first["dataset"]) == ('\'=HYPERLINK("x", "y")', "'@data")
    assert float(first["is"]) == approx((9 / 11 + 7 / 13) / 2, abs=1e-15)
    assert (first["cost"], first["control"], first["tied_with"]) == ("", "false", "b; c")
    [pair] = csv.DictReader(io.StringIO(printed(cli, "csv", "compare", "c", "b")))
    assert float(pair["difference"]) == approx(-0.4)


def test_latex_runs_no_command(cli):
    board_with(r"\input{x}_50%&#", judge=r"\j$")
    text = printed(cli, "latex")
    assert r"1 & \textbackslash{}input\{x\}\_50\%\&\# & 1.000 & 1.000 & 1.000 & " in text
    assert r"\input" not in text and r"\j" not in text
    assert latex_text("[a]*--^^5c~\x00") == (
        r"{[}a{]}{*}-{}-\textasciicircum{}\textasciicircum{}5c\textasciitilde{}\textbackslash{}x00"
    )


def test_latex_is_ready_for_a_paper(cli):
    figures = {"control:everything": 0.9, "a --fast": 0.8, "b": 0.6, "judge": 0.4}
    profiles = {label: scoring(score, score) for label, score in figures.items()}
    write_board(profiles | {"late": scoring(1.0)}, judge="judge")
    table, notes = printed(cli, "latex").split(r"\end{tabular}", 1)
    assert r"\label{tab:log-board-1}" in table
    [best] = (line for line in table.splitlines() if "textbf" in line)
    assert best.startswith("2 & a -{}-fast")
    assert r"\textbf{0.800}" in best
    assert "do not compare with those in the GISTBench paper" in notes
    assert "so it is not ranked." in notes
    assert "never the winner: judge." in notes
    assert not re.search("-{}-(?!fast)|textasciigrave|Run ", notes)


def test_markdown_and_the_terminal_obey_no_name(cli):
    board_with("[bold]a|<b>\x1b[2J", judge="`j`")
    assert "[bold]a|<b>\\x1b[2J" in printed(cli, "terminal")
    text = printed(cli, "markdown")
    assert r"| 1 | \[bold\]a\|\<b\>\\x1b\[2J | 1.000 |" in text
    assert "Signature: ```data:" in text


def test_a_rare_failure_is_not_shown_as_none():
    assert [percent(x) for x in (0, 0.0001, 0.25, None)] == ["0.0%", "<0.1%", "25.0%", "n/a"]


def test_rounding_gives_no_zero_a_minus_sign():
    assert [signed_figure(x) for x in (0.3 - 0.1 - 0.2, -0.0, -1e-4)] == ["+0.000"] * 2 + ["-0.000"]


@given(st.text("'=+-@ \t\r\na1＝", max_size=6))
def test_escaping_a_cell_is_safe_and_reversible(text):
    cell = escape_cell(text)
    assert unescape_cell(cell) == text
    assert not cell.lstrip().startswith(tuple("=+-@＝")) and not cell.startswith(("\t", "\r"))


def test_ordinary_text_is_not_escaped():
    for text in ("", "007", "'tis", "a=b"):
        assert escape_cell(text) == unescape_cell(text) == text
