"""Protocol 2's held-out stage in `explain` and the report, from a store that the release wrote.

On its board 2, user 500 has 9 liked and 3 passed-over items, beside 72 that only others liked.
"""

import shutil

import pytest

from gistbench.tests.release.recordings import FIXTURES
from gistbench.tests.report.pages import (
    everything_in,
    evidence_of,
    paragraph_of,
    table_rows,
    verdict_of,
    words,
)
from gistbench.tests.stores import query

BOARD = ("--board", 2)


@pytest.fixture(autouse=True)
def released():
    shutil.copy(FIXTURES[4] / "results.db", "r.db")


def test_both_figures_are_traced_to_their_items(explain):
    explanation = explain("middling", "500", *BOARD)
    assert {s["name"]: (s["working"], s["value"]) for s in explanation["held_out"]["steps"]} == {
        "Taste AUC": ("0.5 + (6/9 - 0/3) / 2", pytest.approx(5 / 6)),
        "Identity AUC": ("0.5 + (6/9 - 16/72) / 2", pytest.approx(13 / 18)),
        "Coverage": ("6/9", pytest.approx(2 / 3)),
    }
    assert (explanation["taste"], explanation["why_no_taste"]) == (None, None)
    shown = " ".join(explain("middling", "500", *BOARD, text=True).split())
    assert "Held-out test, liked: 6 of 9 items covered" in shown
    assert "not covered v52 #surfing clip 1.5" in shown
    assert "0.5 + (c(liked) - c(passed over)) / 2 0.5 + (6/9 - 0/3) / 2 0.833" in shown


def test_the_report_has_the_releases_figures_and_method(report):
    page = report(*BOARD)
    assert "interests of strong: 1.000 by the paper's score" in verdict_of(page)
    assert table_rows(page, 'id="held-out"')[1] == (
        "2 middling too few users to tell 0.833 0.833–0.833 4 "
        "0.764 0.736–0.792 too few users to tell 4 0.667"
    )
    assert table_rows(page, 'id="plot-taste-score"')[1] == "middling 0.800 0.833 0.833–0.833"
    assert "We hid from every system 40% of each user's objects" in paragraph_of(page)
    assert "Lift" not in words(page)
    assert dict(evidence_of(page)["500"]["texts"])["v52"] == "#surfing clip 1.5"
    assert "clip 1.5" not in everything_in(report(*BOARD, "--no-evidence"))


def test_a_profile_that_saw_the_future_is_marked(report, explain):
    query("UPDATE holdout_results SET hidden_cited = '[\"v52\"]'")
    assert "saw the future" in explain("middling", "500", *BOARD, "--brief", text=True)
    assert "middling cites held-out objects for 4 users" in words(report(*BOARD, "--no-evidence"))
