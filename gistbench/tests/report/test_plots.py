"""The report's plots, with partial entries, awkward names and many entries."""

import re
from xml.etree import ElementTree

import pytest

from gistbench.records.board import Entry
from gistbench.report.html.canvas import PAPER, SERIES, WIDTH_INCHES, Mark
from gistbench.tests.analysis.boards import bad, good, scoring, write_board
from gistbench.tests.report.pages import saved_plots, table_rows

THREE = {"a": scoring(0.9, 0.8), "b": scoring(0.7, 0.6), "c": scoring(0.5, 0.4)}


def elements(svg, tag):
    return list(ElementTree.fromstring(svg).iter(f"{{http://www.w3.org/2000/svg}}{tag}"))


def texts(svg):
    return [text.text for text in elements(svg, "text")]


def font_sizes(svg):
    return [float(re.search(r"([\d.]+)px", text.get("style"))[1]) for text in elements(svg, "text")]


def lines(svg, style):
    """How many points each line of this style joins."""
    drawn = (
        path
        for path in elements(svg, "path")
        if style in path.get("style", "") and not path.get("id")
    )
    return [len(re.findall("[ML]", path.get("d"))) for path in drawn]


def test_a_partial_entry_is_hollow_named_and_joined_to_nothing(report):
    lengths = {"u000": 1, "u001": 5, "u002": 9}
    whole = {name: scoring(0.9 - n / 10, 0.8, 0.7) for n, name in enumerate("abc")}
    partial = {"u000": [good(1), bad(2)], "u001": [good(1)]}
    shorter = {
        Entry("a", max_history=9): scoring(0.1, 0.1, 0.1),
        Entry("a", max_history=5): partial,
    }
    write_board(whole | shorter, lengths=lengths)
    page = report()
    assert table_rows(page, 'class="ranking"')[-1].startswith("– a[history=5] partial")
    assert "a[history=5] (partial)" in table_rows(page, 'id="plot-spread"')[-1]
    plots = saved_plots(page)
    assert len(plots) == 7
    for svg in plots.values():
        assert "a[history=5] (partial)" in texts(svg)
        assert "a[history=5] is partial: it has 2 of 3 users." in texts(svg)
        marks = [
            use.get("style") for use in elements(svg, "use") if SERIES[4] in use.get("style", "")
        ]
        assert marks
        assert all(style.startswith(f"fill: {PAPER}") for style in marks)
    assert lines(plots["history-length"], f"stroke: {SERIES[0]}; stroke-width: 1.2") == [3]
    assert lines(plots["history-length"], f"stroke: {SERIES[4]}") == []
    assert lines(plots["history-shown"], "stroke-width: 0.8") == [2]


@pytest.mark.parametrize(
    "name",
    [
        "meta-llama/Llama-4-Maverick-17B-128E-Instruct-FP8-with-a-longer-suffix-72",
        "x" * 150,
        "模型" * 30,
    ],
)
def test_a_long_name_wraps_and_keeps_its_size(report, name):
    write_board({**THREE, name: {user: [good(1), bad(2)] for user in THREE["a"]}})
    for svg in saved_plots(report()).values():
        assert name not in texts(svg)
        assert name in "".join(texts(svg))
        assert min(font_sizes(svg)) >= 7.5
        points = float(ElementTree.fromstring(svg).get("width").removesuffix("pt"))
        assert points < 1.05 * 72 * WIDTH_INCHES


def test_a_name_breaks_between_its_parts():
    assert Mark("org/model-7b[effort=low]", 0, False).lines(13) == ["org/model-7b", "[effort=low]"]


def test_many_entries_get_more_charts_and_no_smaller_text(report):
    write_board({f"m{n:02}": scoring(0.9 - n / 50, 0.5) for n in range(11)})
    plots = saved_plots(report())
    assert [text for text in texts(plots["domains-2"]) if text.startswith("m")] == ["m09", "m10"]
    assert min(font_sizes(plots["domains"])) >= 7.5


def test_characters_that_xml_forbids_are_spelled_out(report):
    name = "a\uffff\ufffe\x01b"
    write_board({**THREE, name: scoring(0.3)})
    for svg in saved_plots(report()).values():
        assert r"a\uffff\ufffe\x01b (partial)" in texts(svg)
