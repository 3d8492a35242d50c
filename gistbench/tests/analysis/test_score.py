import json
from pathlib import Path

import pytest
from pytest import approx

from gistbench.records.board import Entry
from gistbench.records.citation_rating import ProfileRating, Rater
from gistbench.records.evidence import Counters, UserResult
from gistbench.records.usage import Usage
from gistbench.store.citation_ratings import save_citation_ratings
from gistbench.store.database import Database
from gistbench.tests.analysis.boards import (
    DB,
    TAXONOMY,
    as_json,
    bad,
    board_of,
    column,
    from_the_title,
    good,
    scoring,
    write_board,
)
from gistbench.tests.stores import THREE, query, write_oracle

ONE_USER = {
    "a": {"u": [good(1, 4), good(2, 2), bad(2)]},
    "b": {"u": [good(3), bad(4)]},
    "c": {"u": [good(1)]},
}
WOBBLE = [0.02, -0.02] * 10


def test_figures_are_those_worked_by_hand(cli):
    write_board(ONE_USER)
    best = board_of(cli)["models"][0]
    # G is 1 and 1/2, of an oracle of three. S is 1 and 1/2.
    expected = {"ig_precision": 0.75, "ig_recall": 0.5, "ig_f1": 0.6, "is": 0.75, "score": 2 / 3}
    assert {key: best[key] for key in expected} == approx(expected)
    assert column(board_of(cli), "ci")["a"] == [0, 1]


def test_entries_that_cannot_be_told_apart_are_marked(cli):
    write_board(
        {
            "low": scoring(*[0.3] * 20),
            "near": scoring(*(0.799 + w for w in WOBBLE)),
            "top": scoring(*[0.8] * 20),
        }
    )
    board = board_of(cli)
    assert list(column(board, "rank").items()) == [("top", 1), ("near", 2), ("low", 3)]
    assert column(board, "tied_with") == {"top": ["near"], "near": ["top"], "low": []}
    assert [(p["a"], p["b"], p["p_value"] < 0.05) for p in board["pairs"]] == [
        ("top", "near", False),
        ("top", "low", True),
        ("near", "low", True),
    ]
    lines = from_the_title(cli("score", *DB).stdout)
    assert [line.split()[-1] for line in lines[4:7]] == ["2", "1", "-"]


def test_ties_are_corrected_for_every_pair(cli):
    write_board(
        {name: scoring(*[score] * 6) for name, score in {"a": 0.9, "b": 0.5, "c": 0.1}.items()}
    )
    # Six wins of six have p = 2 / 64, which three pairs make 6 / 64.
    assert [pair["p_value"] for pair in board_of(cli)["pairs"]] == approx([6 / 64] * 3)


@pytest.mark.parametrize("statistic", [(), ("--median",)])
def test_where_no_gap_could_pass_there_are_too_few_users_and_no_ties(cli, statistic):
    # Ten pairs need p < 0.005. The least p is 2 / 256 with 8 users, and 2 / 512 with 9.
    for users in (8, 9):
        write_board({str(n): scoring(*[n / 10] * users) for n in range(1, 6)})
        board, shown = board_of(cli, *statistic), cli("score", *DB, *statistic).stdout
        assert {pair["too_few_users"] for pair in board["pairs"]} == {users == 8}
        assert board["too_few_users"] is board["models"][0]["too_few_users"] is (users == 8)
        assert from_the_title(shown)[4].endswith("too few users" if users == 8 else "-")
        assert ("testing 10 pairs takes at least 9 users" in shown) is (users == 8)


def test_the_sign_test_is_exact(cli):
    halves = scoring(*[0.5] * 17)
    write_board({"a": scoring(*[0.6] * 13, *[0.4] * 4), "b": halves, "c": halves})
    # (1 + 17 + 136 + 680 + 2380) / 2^16 is 0.0490, and Holm's correction triples it.
    assert board_of(cli, "--median")["pairs"][0]["p_value"] == approx(3 * 3214 / 2**16, abs=1e-12)


def test_a_label_with_a_comma_can_feed_the_oracle(cli):
    write_board({model: scoring(0.5) for model in (Entry("a", given_label="A, 7B"), "b", "c")})
    assert board_of(cli, "--oracle-from", "A, 7B")["oracle"]["contributors"] == ["A, 7B"]


def test_equal_scores_share_a_rank(cli):
    write_board({"b": scoring(0.5, 0.7), "a": scoring(0.7, 0.5), "c": scoring(0.1, 0.1)})
    assert list(column(board_of(cli), "rank").items()) == [("a", 1), ("b", 1), ("c", 3)]


def test_the_median_can_rank_differently(cli):
    write_board({"a": scoring(0, 0.6, 0.6), "b": scoring(0.5, 0.5, 0.5), "c": scoring(0, 0, 0.3)})
    assert list(column(board_of(cli), "score")) == ["b", "a", "c"]
    board = board_of(cli, "--median")
    assert board["statistic"] == "median"
    assert list(column(board, "score").values()) == approx([0.6, 0.5, 0])


def test_a_partial_entry_is_below_the_ranking(cli):
    write_board({**{name: scoring(0.2, 0.4) for name in "abc"}, "lucky": scoring(1)})
    last = board_of(cli)["models"][-1]
    assert (last["model"], last["rank"], last["partial"], last["users"]) == ("lucky", None, True, 1)
    assert "lucky (partial)" in cli("score", *DB).stdout


def test_a_control_is_marked_and_adds_nothing(cli):
    write_board(ONE_USER)
    before = board_of(cli)
    write_board({"control:popular": {"u": [good(1), good(4)]}})
    board = board_of(cli)
    assert board["oracle"] == before["oracle"]
    assert board["oracle"]["contributors"] == ["a", "b", "c"]
    assert [name for name, marked in column(board, "control").items() if marked] == [
        "control:popular"
    ]
    assert column(board, "ig_recall")["control:popular"] == approx(1 / 3)
    assert "never add to it" in cli("score", *DB).stdout


def test_the_oracles_digest_changes_when_it_grows(cli):
    write_board(ONE_USER)
    before = board_of(cli)
    write_board({"d": {"u": [good(4)]}})
    after = board_of(cli)
    assert after["signature"] == before["signature"]
    assert after["oracle"]["digest"] != before["oracle"]["digest"]


def test_every_board_is_listed_with_what_it_waits_for(cli):
    write_board(ONE_USER)
    ablation = Entry("a", max_history=5)
    two = {name: scoring(0.5) for name in ("a", ablation, "b", "control:random")}
    write_board(two, dataset="other")
    text = cli("score", *DB).stdout
    assert "log (board 1)" in text and "other (board 2)" in text
    assert "Need 3 models to build oracle, have 2. Run 1 more." in text
    assert board_of(cli, "--board", 2)["models"] == []
    assert "have 2" in cli("score", *DB, "--format", "csv").stderr
    assert "not written" in cli("score", *DB, "-d", "other", "-o", "out.json").stderr
    assert not Path("out.json").exists()


def test_rates_and_cost_cover_the_scored_users(cli):
    def result(**usage):
        made = UserResult([good(1)], counters=Counters(4, 1, 2, 10, 1, 100, 30))
        made.usage["extract", "m"] = Usage(4, 1000, 0, 100, **usage)
        made.usage["retrieve", "m"] = Usage(10, 500, 0, 5, dollars=0.25)
        return made

    write_board(
        {
            "a": {"u": result(dollars=0.5), "v": result(dollars=1), "alone": result(dollars=9)},
            "b": {"u": result(dollars=0.5), "v": result(unpriced=1, unmetered=1)},
            "baseline:keywords": {"u": [], "v": []},
            "file": {"u": UserResult(fingerprint="x"), "v": UserResult(finished=False)},
        }
    )
    board = board_of(cli)
    assert column(board, "cost") == {"a": 1.5, "b": None, "baseline:keywords": 0, "file": None}
    assert column(board, "tokens") == {"a": 2200, "b": None, "baseline:keywords": 0, "file": None}
    first = board["models"][0]
    rates = ("format_failure_rate", "truncation_rate", "unjudged_rate", "pool_removed_rate")
    assert [first[key] for key in (*rates, "judge_cost")] == [0.25, 0.5, 0.1, 0.3, 0.5]
    assert column(board, "unjudged_rate")["file"] is None
    text = cli("score", *DB).stdout
    for expected in ("at least $0.5000", "no calls", "Not scored yet: 1 user", "has 1 of 2 users"):
        assert expected in text


def test_an_imported_board_has_unknowns_not_zeros(cli):
    write_board(ONE_USER, protocol=0)
    first = board_of(cli)["models"][0]
    assert [first[key] for key in ("cost", "judge_cost", "format_failure_rate")] == [None] * 3
    assert "Cost" not in cli("score", *DB).stdout


def test_without_a_judge_ig_f1_ranks(cli):
    write_board(ONE_USER, use_judge=False)
    board = board_of(cli)
    assert board["metric"] == "ig_f1"
    assert list(column(board, "ig_f1").items()) == [("a", approx(0.6)), ("c", 0.5), ("b", 0.4)]
    assert set(column(board, "score").values()) == set(column(board, "is").values()) == {None}
    assert "interval of the mean IG_F1" in cli("score", *DB).stdout


def test_citation_quality_is_a_column_once_rated(cli):
    board_id = write_board(ONE_USER)
    assert "Cite" not in cli("score", *DB).stdout
    with Database("r.db") as db:
        save_citation_ratings(db, board_id, "b", "u", Rater("rater"), ProfileRating(0.625, {}))
    assert column(board_of(cli), "citation_quality") == {"a": None, "b": 0.625, "c": None}
    assert all(text in cli("score", *DB).stdout for text in ("Cite", "0.625", "CiteEval-Auto"))


def test_a_real_run_with_an_ablation(cli, run):
    run(*THREE, "-m", "control:random", "--price", "strong=1,2")
    run("-m", "strong", "--max-history", 5, "-o", "run.json")
    board = board_of(cli, "-o", "score.json")
    assert json.loads(Path("score.json").read_text()) == json.loads(Path("run.json").read_text())
    scores, cost = column(board, "score"), column(board, "cost")
    assert scores["strong"] > scores["strong[history=5]"]
    assert cost["strong"] > 0 and cost["weak"] is None and cost["control:random"] == 0


class TestOracles:
    @pytest.fixture(autouse=True)
    def board(self):
        write_board({**ONE_USER, "control:random": {"u": []}})

    def recall(self, cli, *options):
        return column(board_of(cli, *options), "ig_recall")["c"]

    def test_a_file_is_united_or_frozen_and_never_stored(self, cli):

        given = write_oracle({"u": [1, 4]}, taxonomy=TAXONOMY.signature)
        assert self.recall(cli, *given) == 1 / 4
        assert self.recall(cli, *given, "--freeze-oracle") == 1 / 2
        assert board_of(cli, *given, "--freeze-oracle")["oracle"]["contributors"] == []
        assert self.recall(cli) == self.recall(cli, "--oracle", "none") == 1 / 3

    def test_a_file_with_no_taxonomy_gives_sizes_unless_one_is_named(self, cli):
        given = (*write_oracle({"u": [2, 4]}), "--freeze-oracle")
        assert self.recall(cli, *given) == 1 / 2
        assert "only the sizes" in board_of(cli, *given)["caveats"][0]
        Path("t.csv").write_text("category_id,category_name\n1,Chess\n2,Poker\n3,Jazz\n4,Opera\n")
        assert self.recall(cli, *given, "--taxonomy", "t.csv") == 0

    @pytest.mark.parametrize("names", [("a", "--oracle-from", "c"), ("a,c",)])
    def test_contributors_can_be_chosen(self, cli, names):
        board = board_of(cli, "--oracle-from", *names)
        assert column(board, "ig_recall") == {"a": 0.75, "c": 0.5, "b": 0, "control:random": 0}
        assert board["oracle"]["contributors"] == ["a", "c"]
        assert "Small oracle" in board["caveats"][0]

    def test_users_with_an_empty_oracle_are_counted(self, cli):
        assert board_of(cli)["caveats"] == []
        write_board({model: {"v": [bad(1)]} for model in "abc"})
        [caveat] = board_of(cli)["caveats"]
        assert caveat.startswith("Empty oracle for 1 of 2 users")

    def test_choosing_contributors_does_not_lift_the_three_model_rule(self, cli):
        write_board({"a": {"v": [good(1)]}})
        assert board_of(cli, "--oracle-from", "a")["users"] == 1

    def test_an_imported_board_takes_a_file_in_its_taxonomy(self, cli):

        query("DELETE FROM categories")
        given = write_oracle({"u": [2, 4]}, taxonomy=TAXONOMY.signature)
        assert self.recall(cli, *given, "--freeze-oracle") == 0
        other = write_oracle({"u": [2, 4]}, taxonomy="default@00000000")
        assert "Give an oracle in that taxonomy" in cli("score", *DB, *other, exit_code=2).stderr

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            (("--oracle-from", "control:random"), "never adds to an oracle"),
            (("--oracle-from", "z"), "no entry 'z'"),
            (("--freeze-oracle",), "needs the file"),
            (("--taxonomy", "default"), "Give the --taxonomy that it was run with"),
            (("--oracle", "oracle.json"), "none of these users"),
            (("--oracle", "oracle.json", "-o", "oracle.json"), "already in use"),
            (("--json", "--format", "csv"), "not both"),
        ],
    )
    def test_refusals(self, cli, options, message):
        write_oracle({"stranger": [1]})
        assert message in cli("score", *DB, *options, exit_code=2).stderr

    def test_a_file_is_not_tried_on_every_dataset(self, cli):
        write_board(ONE_USER, dataset="other")
        given = write_oracle({"u": [1]})
        assert "several boards" in cli("score", *DB, *given, exit_code=2).stderr
        assert len(as_json(cli, "score", *given, "-d", "log")["boards"]) == 1
