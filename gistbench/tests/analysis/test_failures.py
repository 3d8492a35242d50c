import csv
import io

import pytest
from pytest import approx

from gistbench.records.evidence import Finding
from gistbench.tests.analysis.boards import DB, bad, board_of, good, scoring, write_board
from gistbench.tests.stores import THREE, query, write_oracle

PROFILES = {
    "a": {
        "u": [good(1), bad(1, "invented_ids"), bad(3, "invented_ids"), Finding("unjudged")],
        "v": [good(1), bad(2, "explicit_negatives"), bad(4, "judged_irrelevant")],
        "unscored": [bad(1, "implicit_negatives")],
    },
    "b": {"u": [good(3)], "v": [good(3)]},
    "c": {"u": [good(2)], "v": []},
}


def modes(cli, *options):
    return {m["model"]: m for m in board_of(cli, "--failures", *options)["failure_modes"]}


def test_reasons_are_shares_of_the_unverified(cli):
    write_board(PROFILES)
    found = modes(cli)
    assert (found["a"]["interests"], found["a"]["verified"]) == (6, 2)
    assert found["a"]["reason_shares"] == {
        "invented_ids": 0.5,
        "too_few_positives": 0,
        "judged_irrelevant": 0.25,
        "implicit_negatives": 0,
        "explicit_negatives": 0.25,
        "name_too_long": 0,
    }
    assert set(found["b"]["reason_shares"].values()) == {None}
    lines = [" ".join(line.split()) for line in cli("score", *DB, "--failures").stdout.splitlines()]
    assert "a 4/6 50.0% 0.0% 25.0% 0.0% 25.0% 0.0%" in lines
    assert "a 0.500, 0.500 0.000, 0.000" in lines


def test_missed_categories_say_how_they_were_missed(cli):
    write_board(PROFILES)
    keys = ("name", "users", "not_predicted", "not_verified")
    missed = [tuple(category[key] for key in keys) for category in modes(cli)["a"]["missed"]]
    assert missed == [("Jazz", 2, 1, 1), ("Poker", 1, 1, 0)]


def test_domains_pool_all_users(cli):
    write_board(PROFILES)
    games, music = modes(cli)["a"]["by_domain"]
    # G is 1/2 and 1 for chess, and 0 for poker, which v's oracle lacks and u's has.
    assert list(games.values()) == ["Games", 3, 3, 0.5, 0.5]
    assert list(music.values()) == ["Music", 2, 2, 0, 0]


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        (range(1, 9), [(1, 2, 2, 0.15), (3, 4, 2, 0.35), (5, 6, 2, 0.55), (7, 8, 2, 0.75)]),
        ([5] * 6 + [9, 20], [(5, 5, 6, 0.35), (9, 20, 2, 0.75)]),
    ],
)
def test_history_lengths_are_cut_into_quarters(cli, lengths, expected):
    profiles = scoring(*(n / 10 for n in range(1, 9)))
    write_board(dict.fromkeys("abc", profiles), lengths=dict(zip(profiles, lengths, strict=True)))
    slices = [tuple(part.values()) for part in modes(cli)["a"]["by_history_length"]]
    assert slices == [approx(part) for part in expected]


def test_what_an_imported_board_lacks_is_unknown(cli):
    write_board(PROFILES, protocol=0, lengths=dict.fromkeys(PROFILES["a"], 0))
    query("DELETE FROM categories")
    found = modes(cli)["a"]
    assert [found[key] for key in ("reasons", "by_history_length", "by_domain")] == [None] * 3
    assert found["missed"][0]["name"] == "category 3"
    assert "record no reasons" in cli("score", *DB, "--failures").stdout


def test_an_oracle_of_sizes_names_no_missed_category(cli):
    write_board({name: {"u": PROFILES[name]["u"]} for name in "abc"})
    given = write_oracle({"u": [1, 2]})
    found = modes(cli, *given)["a"]
    assert found["missed"] is None and found["by_domain"][0]["ig_recall"] is None
    assert "only the sizes" in cli("score", *DB, "--failures", *given).stdout


def test_csv_has_a_row_for_each_figure(cli):
    write_board(PROFILES)
    rows = csv.DictReader(io.StringIO(cli("score", *DB, "--failures", "--format", "csv").stdout))
    values = {(r["model"], r["table"], r["group"], r["measure"]): r["value"] for r in rows}
    assert values["a", "reasons", "invented_ids", "share"] == "0.5"
    assert values["a", "missed", "Jazz", "not_verified"] == "1"


@pytest.mark.parametrize("options", [(), ("--no-taxonomy",)])
def test_the_reasons_of_a_real_run(cli, run, options):
    run(*THREE, *options)
    found = modes(cli)
    assert found["middling"]["reason_shares"]["judged_irrelevant"] == 1
    weak = found["weak"]["reasons"]
    assert (weak["invented_ids"], weak["too_few_positives"]) == (4, 4)
    assert found["strong"]["missed"] == []
