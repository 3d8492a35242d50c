import json
from pathlib import Path

import pytest
from scipy.stats import spearmanr

from gistbench.tests.standin import error, topic
from gistbench.tests.stores import THREE, predict

BOARDS = ("judge", "--results-db", "r.db")
PROFILE = {
    "Chess": [f"chess-0-{n}" for n in range(4)],
    "Baking": [f"baking-0-{n}" for n in range(4)],
    "Tennis": [f"tennis-0-{n}" for n in range(4)],
    "Opera": [f"camping-0-{n}" for n in range(4)],
    "Poker": ["chess-0-0"],
}


def harsh(call):
    """The judge `harsh` finds nothing to be about chess."""
    if call.model == "harsh" and call.stage == "relevance" and topic(call.interests[0]) == "chess":
        return '{"items": []}'
    return None


def test_two_judges_on_the_same_predictions(run, audit, server, cli):
    server.behave = harsh
    for judge in ("fair", "harsh"):
        run(*predict({"u0": PROFILE}), "--judge", judge)
    server.calls.clear()
    result = audit(*BOARDS)
    # They agree on 3 of 4, and verify 3 and 2, so chance is (3 * 2 + 1 * 2) / 16. Poker is not put.
    assert result["verdicts"] == {"n": 4, "agreement": 0.75, "kappa": 0.5}
    assert result["items"] == {"n": 16, "agreement": 0.75, "kappa": 0.5}
    assert result["categories"] == {"n": 5, "agreement": 1, "kappa": 1}
    assert (result["verified"], result["not_asked"], result["caveats"]) == ([3, 2], 1, [])
    assert server.calls == []
    assert audit(*BOARDS, "--board", 2)["verified"] == [2, 3]
    assert "fair (board 1) and harsh (board 2)" in cli("audit", *BOARDS).stdout


def test_scores_are_correlated_over_profiles_and_models(run, audit, server, cli):
    server.behave = harsh
    run(*THREE)
    run(*THREE, "--judge", "harsh")
    scores = []
    for board in (1, 2):
        cli("score", "--results-db", "r.db", "--board", board, "-o", "s.json")
        scores.append([row["harmonic_mean"] for row in json.loads(Path("s.json").read_text())])
    result = audit(*BOARDS)
    assert result["profiles"]["n"] == 12
    assert result["profiles"]["spearman"] == pytest.approx(spearmanr(*scores).statistic)
    assert result["profiles"]["spearman"] < 1
    assert result["ranking"] == pytest.approx({"n": 3, "spearman": 1, "kendall": 1})


def test_only_the_same_predictions_count_under_whatever_name(run, audit):
    run(*predict({"u0": PROFILE, "u1": {"Jazz": ["jazz-1-0"]}}, "first"), "--judge", "fair")
    run(*predict({"u0": PROFILE, "u1": {"Jazz": []}}, "second"), "--judge", "other", "--seed", 1)
    result = audit(*BOARDS)
    assert [(m["labels"], m["users"]) for m in result["models"]] == [(["first", "second"], 1)]
    assert result["unshared"] == 2
    assert "also differ in seed (42 and 1)" in result["caveats"][0]


def test_an_unjudged_interest_is_no_disagreement(run, audit, server):
    run(*predict({"u0": PROFILE}), "--judge", "fair")
    server.behave = lambda call: "Hmm." if call.interests == ["Opera"] else None
    run(*predict({"u0": PROFILE}), "--judge", "mute", exit_code=3)
    result = audit(*BOARDS)
    assert (result["verdicts"], result["unjudged"]) == ({"n": 3, "agreement": 1, "kappa": None}, 1)


def test_boards_that_cannot_be_compared_are_explained(run, cli):
    def refusal(*arguments):
        return cli("audit", *BOARDS, *arguments, exit_code=2).stderr

    run(*predict({"u0": PROFILE}), "--judge", "fair")
    run(*predict({"u0": PROFILE}), "--judge", "fair", "--no-judge")
    assert "takes two judged boards" in refusal()
    assert "Board 2 was imported or run with --no-judge" in refusal("--against", 2)
    run("-m", "weak", "--judge", "other")
    assert "no prediction in common" in refusal()
    run("-m", "weak", "--judge", "third")
    assert "--board N --against N" in refusal()
    assert "Give either" in refusal("--judge", "fair")


@pytest.fixture
def labelled(server):
    def write(text):
        Path("labels.csv").write_text(text)
        return ("judge", "--judge", "judge", "--base-url", server.url, "--labels", "labels.csv")

    return write


PAIRS = """interest,object_text,relevant,kind
Chess,#chess one,1,easy
Chess,#chess two,TRUE,easy
Chess,#gambit,1,hard
Chess,#jazz,0,easy
Jazz,#jazz one,yes,easy
Jazz,#jazz hands,0,hard
Jazz,#jazz apples,0,hard
Jazz,#chess,0,easy
Jazz,#chess,0,easy
"""


def test_a_judge_against_pairs(labelled, audit, server, cli):
    result = audit(*labelled(PAIRS))
    # 3 found, 1 missed, 2 wrongly kept and 2 rightly dropped. Chance agreement is 1/2.
    figures = [result[key] for key in ("n", "agreement", "kappa", "precision", "recall", "f1")]
    assert figures == pytest.approx([8, 5 / 8, 1 / 4, 3 / 5, 3 / 4, 2 / 3])
    assert result["kinds"] == {"easy": {"n": 5, "agreement": 1}, "hard": {"n": 3, "agreement": 0}}
    assert result["disagreements"][0]["text"] == "#gambit"
    # The rows' order never reaches the judge, so the calls are the same, and cached.
    header, *rows = PAIRS.splitlines()
    assert "62.5%" in cli("audit", *labelled("\n".join([header, *rows[::-1]]))).stdout
    assert len(server.calls) == 2


@pytest.mark.parametrize("reply", [lambda: "Hmm.", lambda: error(500, "down")])
def test_unjudged_pairs_are_neither_right_nor_wrong(labelled, audit, server, reply):
    server.behave = lambda call: reply() if call.interests == ["Jazz"] else None
    result = audit(*labelled(PAIRS), "--retries", 0, exit_code=3)
    assert (result["n"], result["unjudged"], result["agreement"]) == (4, 4, 0.75)


def test_a_judge_against_mappings(labelled, audit, server):
    Path("topics.csv").write_text("category_id,category_name\n1,Games\n2,Music\n3,Sport\n")
    ones = {"mappings": [{"interest": n, "category": 1} for n in range(4)]}
    server.behave = lambda call: json.dumps(ones)
    text = "interest,category_id,also_acceptable_ids\nChess,1,\nGo,1,\nPool,3,2 1\nJazz,2,3.0\n"
    result = audit(*labelled(text), "--taxonomy", "topics.csv")
    assert (result["agreement"], result["acceptable"], result["kappa"]) == (0.5, 0.75, 0)
    assert result["disagreements"] == [{"interest": "Jazz", "label": 2, "answer": 1}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("interest,text\nChess,a\n", "missing the required columns object_text, relevant"),
        (PAIRS + "Jazz,#x,maybe,\n", "line 11: relevant is 'maybe'"),
        (PAIRS + "Jazz,,1,\n", "line 11: object_text is empty"),
        (PAIRS + "Jazz,#chess,1,\n", "line 11 gives another label than labels.csv, line 9"),
        ("interest,category_id\nChess,999\n", "'999' is not a category id"),
        ("interest,category_id,category_name\nChess,1,Elsewhere\n", "Give the --taxonomy"),
    ],
)
def test_bad_labels_are_refused_before_any_call(labelled, cli, server, text, message):
    assert message in cli("audit", *labelled(text), exit_code=2).stderr
    assert server.calls == []


@pytest.mark.parametrize(
    ("flags", "said"),
    [(("--holdout", 0), "holdout (0.35 and off)"), (("--is-sample", 2), "is-sample (off and 2)")],
)
def test_a_setting_that_only_one_board_has_is_a_caveat(run, audit, flags, said):
    run(*predict({"u0": PROFILE}), "--judge", "fair")
    run(*predict({"u0": PROFILE}), "--judge", "other", *flags)
    [caveat] = audit(*BOARDS)["caveats"]
    assert said in caveat
