"""The verdict and lift in the report, on each kind of board, and whose hidden items it holds."""

import json
import re

import pytest

from gistbench.report.html import explorer
from gistbench.tests.analysis.boards import board_of, scoring, write_lifts
from gistbench.tests.report.pages import (
    data_of,
    everything_in,
    evidence_of,
    paragraph_of,
    saved_plots,
    table_rows,
    verdict_of,
    words,
    write_group,
)
from gistbench.tests.report.test_plots import texts
from gistbench.tests.stores import THREE

TABLE = 'class="ranking both"'
LIFTS = {"a": [0.1] * 8, "b": [0.2] * 8, "c": [-0.1] * 8, "control:everything": [0] * 8}
SCORES = {"a": 0.8, "b": 0.6, "c": 0.4, "control:everything": 0.9}


def write_both():
    write_lifts(LIFTS, {name: scoring(score, score) for name, score in SCORES.items()})


def places(page, tag):
    """Where the table's marks of one kind lie along its axis, in per cent."""
    return [float(left) for left in re.findall(f'<{tag} style="left: (.*?)%', page)]


def test_the_boards_verdict_is_the_only_one_and_one_table_follows(report, cli):
    write_both()
    page = report("--evidence-users", 0)
    assert verdict_of(page) == " ".join(board_of(cli)["verdict"])
    assert verdict_of(page).startswith("b knows these users best: lift +0.200")
    assert page.count('class="lede"') == len(board_of(cli)["verdict"])
    assert len(re.findall('<table class="(?:ranking|early)', page)) == 1
    rows = table_rows(page, TABLE)
    assert rows[0].startswith("b best by lift +0.200 [+0.200, +0.200] 0.600")
    assert re.match(r"control:everything \+0.000 .* 0.900 \S+ #1 ", rows[2])
    assert rows[3].startswith("c -0.100 [-0.100, -0.100] 0.400")
    by_score = table_rows(report("--evidence-users", 0, "--metric", "score"), TABLE)
    assert [row.split()[0] for row in by_score] == list(SCORES)[-1:] + list(SCORES)[:3]
    assert "40 users for taste · 2 users for evidence" in words(page)
    assert table_rows(page, 'id="gaps-lift"')[0].startswith("3 b +0.100 * p = 0.047 +0.200 *")
    assert "#users?metric=lift&amp;sort=b&amp;order=descending&amp;of=b&amp;evidence=1" in page

    paragraph = paragraph_of(page)
    assert "on 40 users in the taste test, and in the evidence test on 2 users of log" in paragraph
    assert "stands on the users with most evidence" in paragraph
    assert "mean over groups of the Lift" in paragraph
    assert "The evidence test hid nothing" in paragraph
    assert "passed over" not in paragraph


def test_axes_reach_below_zero(report):
    write_both()
    page = report("--evidence-users", 0)
    # The axis runs from -0.2 to 0.3, and its six ticks come before the four entries.
    assert places(page, "span") == [0, 20, 40, 60, 80, 100, 80, 60, 40, 20]
    assert places(page, 'i class="chance"') == [40] * 4
    assert "\N{MINUS SIGN}0.10" in texts(saved_plots(page)["taste-score"])
    assert table_rows(page, 'id="plot-taste-score"')[3] == "c 0.400 -0.100 [-0.100, -0.100]"


def test_the_taste_test_alone_is_ranked_by_lift_and_spread_over_users(report):
    write_lifts({"a": [[-0.4, -0.2, 0, 0.2, 0.4], 0.2], "b": [0.3, 0.3]})
    page = report("--evidence-users", 0)
    assert [row.split()[:2] for row in table_rows(page, TABLE)] == [["1", "b"], ["2", "a"]]
    assert table_rows(page, 'id="plot-spread"')[1] == "a -0.310 0.050 0.200 0.200 0.310"
    assert "\N{MINUS SIGN}0.4" in texts(saved_plots(page)["spread"])
    assert "on 10 users of log, in the taste test alone." in paragraph_of(page)
    assert "verified" not in paragraph_of(page) + words(page.split('id="explorer"')[0])


@pytest.mark.parametrize(
    ("lifts", "options", "row", "method"),
    [
        (
            [0.2] * 2,
            {"profiles": {"a": scoring(0.5)}},
            "a +0.200 [+0.200, +0.200] 1.000",
            "Lift is",
        ),
        ([0.2] * 3, {"size": 1}, "1 a 0.700 0.700–0.700 0.400", "too few users for a group"),
        ([0.2] * 2, {"disliked": "explicit_positive"}, "1 a 0.696", "recognising a feed"),
        ([0.2, None], {}, "a n/a", "Lift is"),
    ],
    ids=["no score yet", "lone users", "one signal", "unfinished"],
)
def test_a_board_that_lacks_a_figure(report, cli, lifts, options, row, method):
    write_lifts({"a": lifts}, **options)
    page = report()
    assert verdict_of(page) == " ".join(board_of(cli)["verdict"])
    assert table_rows(page, TABLE)[0].startswith(row)
    assert method in paragraph_of(page)
    assert len(evidence_of(page)) == len(lifts) * options.get("size", 5)


def test_an_unfinished_entry_has_no_lift_beside_the_others(report):
    write_lifts({"a": [0.1, 0.1], "late": [0.4, None]})
    page = report("--evidence-users", 0)
    assert "late has no standing" in verdict_of(page)
    assert table_rows(page, TABLE)[1].startswith("– late n/a")


def test_hidden_items_are_held_once_and_only_with_their_users_evidence(run, report, server):
    lists = json.dumps({"likes": ["Chess secret"], "dislikes": []})
    replies = {"middling": lists, "weak": "A secret reply"}
    server.behave = lambda call: replies.get(call.model) if call.stage == "taste" else None
    run(*write_group(), *THREE[:6], only="taste")
    page = report()
    assert everything_in(page).count("#golf of hidden3-2") == 1
    assert "A secret reply" in everything_in(page)
    held = evidence_of(page)["u0"]
    assert held["hidden"][0] == ["hidden0-3", "#opera of hidden0-3", "implicit_negative"]
    [strong] = (own["taste"] for own in held["models"] if own["model"] == "strong")
    assert (strong["own"]["items"], strong["mates"][0]["items"]) == ("drlwnolr", "nonodwls")

    assert set(re.findall(r"hidden(\d)-", everything_in(report("--user", "u0")))) == {"0"}
    page = report("--no-evidence")
    assert not re.search(r"secret|hidden\d|Chess|\bu\d\b", everything_in(page).replace("\\u", ""))
    lift = [metric["key"] for metric in data_of(page)["metrics"]].index("lift")
    strong = data_of(page)["models"].index("strong")
    assert max(user["figures"][strong][lift] for user in data_of(page)["users"]) == 0.431


def test_a_picked_user_brings_their_group(report, monkeypatch):
    write_lifts({"a": [0.1, [0.1, 0.1, 0.4, 0.1, 0.1], 0.1], "b": [0.1] * 3})
    assert sorted(evidence_of(report("--evidence-users", 5))) == [f"u00{n}" for n in range(5, 10)]
    monkeypatch.setattr(explorer, "DEFAULT_USERS", 1)
    assert len(evidence_of(report())) == 15


def test_cost_is_that_of_the_test_that_ranks(run, report, scores):
    run(*write_group(), *THREE[:6], "-n", 2)
    alone = table_rows(report("--evidence-users", 0), 'id="plot-cost"')
    run(*write_group(), *THREE[:6], only="taste")
    assert table_rows(report("--evidence-users", 0), 'id="plot-cost"') == alone
