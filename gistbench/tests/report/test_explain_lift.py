"""The evidence behind lift in `explain`, against figures worked out by hand from `write_group`."""

import json

import pytest

from gistbench.tests.report.pages import LIKE, listed_users, write_group
from gistbench.tests.standin import error, write_rows


def shown(explain, *arguments):
    return " ".join(explain(*arguments, text=True).split())


def working(taste):
    return {s["name"]: (s["working"], s["value"] and round(s["value"], 5)) for s in taste["steps"]}


def outcomes(user):
    return [(item["about"], item["outcome"]) for item in user["items"]]


def test_lift_is_traced_to_the_hidden_items_of_the_group(run, explain):
    run(*write_group(), "-m", "strong", only=None)
    taste = explain("strong")["taste"]
    assert (taste["likes"], taste["dislikes"]) == (["Chess videos"], ["Opera videos"])
    # The chess that was only watched lies below two of u0's items, and above one.
    assert outcomes(taste["own"]) == [
        ("dislike", "right"),
        ("like", "wrong"),
        ("neither", "open"),
        ("like", "right"),
    ]
    assert outcomes(taste["mates"][0])[2:] == [("dislike", "wrong"), ("like", "seen")]
    tallies = [[mate[key] for key in ("counted", "right", "wrong")] for mate in taste["mates"]]
    assert tallies == [[3, 0, 1], [4, 0, 2], [4, 0, 2], [4, 0, 2]]
    assert taste["contrasts"][1] == {
        "mate": "u2",
        "own_pairs": {"pairs": 2, "in_order": 0, "reversed": 1},
        "own_order": -0.25,
        "their_pairs": {"pairs": 4, "in_order": 0, "reversed": 3},
        "their_order": -0.375,
        "difference": 0.125,
    }
    assert working(taste) == {
        "Lift": ("(0.450 + 0.125 + 0.575 + 0.575) / 4", 0.43125),
        "Taste AUC": ("0.5 + (3 - 1) / 5 / 2", 0.7),
        "Identity AUC": ("0.5 + (2/3 - 0/8) / 2", 0.83333),
        "Coverage": ("2/3", 0.66667),
    }

    whole, brief = shown(explain, "strong"), shown(explain, "strong", "u0", "--brief")
    for text in (whole, brief):
        assert "Lift +0.431. Not scored yet." in text
        assert (
            "Likes Chess videos Dislikes Opera videos Own items 2 right and 1 wrong, of 4" in text
        )
        assert "u1 own 5 3 1 +0.200 theirs 2 0 1 -0.250 +0.450" in text
        assert "Right: about a like and received better than usual" in text
    assert "Wrong [hidden0-2] implicit positive, about a like #chess of hidden0-2" in whole
    assert "(0.450 + 0.125 + 0.575 + 0.575) / 4 +0.431" in whole
    assert "#chess" not in brief
    assert "Likes" not in shown(explain, "strong", "u0", "--interest", 1)


def test_a_user_of_one_test_is_told_from_one_whose_calls_failed(run, explain, server, cli):
    log = write_group(users=6)
    run(*log, "-m", "strong", *listed_users("u0", "u1", "u2", "u3", "u4"), only="taste")
    run(*log, "-m", "strong", *listed_users("u5"))
    server.behave = lambda call: error(500, "down") if "seen1-1" in call.work else None
    run(*log, "-m", "weak", *listed_users("u1", "u5"), "--retries", 0, exit_code=3)

    assert shown(explain, "strong").startswith(
        "strong, user u0 Lift +0.431. This user took only the taste test"
    )
    assert "its calls failed" in explain("weak", "u1")["notes"][0]
    assert "no current result for this model and user" in shown(explain, "weak")
    assert "not in the taste test" in explain("strong", "u5")["why_no_taste"]
    refused = cli("explain", "--results-db", "r.db", "-m", "strong", "--user", "x", exit_code=2)
    assert "It has 6 users" in refused.stderr


def test_an_unusable_reply_and_unjudged_items_are_shown(run, explain, server):
    def behave(call):
        if call.stage == "taste" and "seen0-1" in call.work:
            return "Sorry, [bold]no[/bold].\x1b[2J"
        return "Hm." if call.interests == ["Chess videos"] else None

    server.behave = behave
    run(*write_group(), "-m", "strong", only="taste", exit_code=3)
    assert working(explain("strong")["taste"])["Lift"] == ("(0.000 + 0.000 + 0.000 + 0.000) / 4", 0)
    assert r"Reply Sorry, [bold]no[/bold].\x1b[2J" in shown(explain, "strong")
    assert "The reply was unusable" in shown(explain, "strong", "u0", "--brief")
    unjudged, no_standing = explain("strong", "u1")["taste"]["notes"]
    assert "left 20 of 40 questions" in unjudged
    assert "no standing in the taste test yet: the judge left 50%" in no_standing


def test_an_item_about_both_lists_is_open_and_covered(run, explain, server):
    lists = json.dumps({"likes": ["Chess"], "dislikes": ["Chess clubs"]})
    server.behave = lambda call: lists if call.stage == "taste" else None
    run(*write_group(users=2), "-m", "strong", only="taste")
    taste = explain("strong")["taste"]
    assert outcomes(taste["own"]) == [("neither", "open"), ("both", "open")] * 2
    assert (taste["group"], taste["mates"], taste["contrasts"]) == (None, [], [])
    assert working(taste) == {
        "Taste AUC": ("0.5 + (0 - 0) / 5 / 2", 0.5),
        "Identity AUC": ("not measured: no group", None),
        "Coverage": ("2/3", 0.66667),
        "Lift": ("not measured: no group", None),
    }
    assert "Taste AUC 0.500. This user took only" in shown(explain, "strong")


def test_a_log_of_one_signal_is_traced_to_identity(run, explain):
    topics = {
        user: ["chess"] * 3 + ["golf"] if user == 0 else ["golf"] * 3 + ["chess"]
        for user in range(5)
    }
    topics[4] = ["golf"] * 4
    rows = [
        (f"u{u}", f"{u}-{n}", f"#{t} {u}", LIKE, n + 1)
        for u in topics
        for n, t in enumerate(topics[u])
    ]
    log = ("-d", write_rows("likes.csv", rows), "--holdout", 0.5, "--judge", "judge")
    run(*log, "-m", "strong", only="taste")
    taste = explain("strong")["taste"]
    assert taste["steps"][0]["working"] == "0.5 + (1/2 - 3/8) / 2"
    assert taste["steps"][0]["value"] == pytest.approx(0.5625)
    assert working(taste)["Lift"] == ("not measured: all items have one signal", None)
    assert outcomes(taste["own"]) == [("neither", "open"), ("like", "right")]
    assert (taste["contrasts"], taste["meaning"][:15]) == ([], "Right: positive")
