"""A column of ratings is read on a scale that is known, or refused."""

import json

import pytest

from gistbench.tests.data.logs import contents, csv_text, load, refusal, save

LIKED, SEEN, DISLIKED = "explicit_positive", "implicit_positive", "explicit_negative"


def rated(*ratings):
    rows = [["a", at, f"Film {at}", rating] for at, rating in enumerate(ratings)]
    return csv_text(rows, ["user_id", "object_id", "object_text", "stars"])


def signals(ratings, **layout):
    return [row[3] for row in contents(load(rated(*ratings), rating_column="stars", **layout))]


def test_the_defaults_serve_five_stars():
    assert signals([0.5, 2, 2.5, 4, ""]) == [DISLIKED, DISLIKED, SEEN, LIKED, SEEN]
    assert signals([2, 3.5, 5], liked_from=3.5) == [DISLIKED, LIKED, LIKED]


@pytest.mark.parametrize(
    "ratings", [(1, 0), (1, 1), (1, -1), (1, 2, 3), (0.2, 0.9), (0.1, 4), (4, 6), (4, 10), (20, 95)]
)
@pytest.mark.parametrize("one_flag", [{}, {"liked_from": 8}, {"disliked_to": 0}])
def test_any_other_scale_needs_both_cut_offs(ratings, one_flag):
    message = refusal(rated(*ratings), rating_column="stars", **one_flag)
    assert f"stars runs from {min(ratings)} to {max(ratings)}" in message
    assert "both --liked-from and --disliked-to" in message


def test_cut_offs_that_are_given_hold_even_if_they_equal_the_defaults():
    assert signals([2, 3, 7], liked_from=4, disliked_to=2) == [DISLIKED, SEEN, LIKED]
    assert signals([1, 0, -1], liked_from=1, disliked_to=-1) == [LIKED, SEEN, DISLIKED]


def test_a_rating_with_a_signal_is_not_on_the_scale():
    assert signals([1, 0], signals={"1": SEEN, "0": DISLIKED}) == [SEEN, DISLIKED]
    assert signals([1, 5, 99], signals={"99": "drop", "5": SEEN}) == [DISLIKED, SEEN]


@pytest.mark.parametrize(
    ("rating", "cut_offs"), [(0, {}), (-1, {"liked_from": 8, "disliked_to": 4})]
)
def test_a_rating_of_zero_or_less_needs_a_meaning(rating, cut_offs):
    top = 9 if cut_offs else 5
    message = refusal(rated(top, f"{rating}.0"), rating_column="stars", **cut_offs)
    assert f"line 3: stars is {rating}, which could mean unrated or disliked" in message
    assert f"--signal {rating}={SEEN}" in message
    assert signals([top, rating], signals={str(rating): SEEN}, **cut_offs) == [LIKED, SEEN]
    assert signals([top, rating], **cut_offs | {"disliked_to": 0.5}) == [LIKED, DISLIKED]


def test_a_negative_rating_can_be_named_in_a_flag(cli):
    flags = ["--rating-column", "stars", "--signal", "-1=drop", "--json"]
    report = json.loads(cli("inspect", save(rated(5, -1)), *flags).stdout)
    assert report["dropped"] == {"stars is '-1'": 1}


def test_a_run_records_a_cut_off_that_equals_the_default(cli, server):
    flags = ["--rating-column", "stars", "--liked-from", 8, "--disliked-to", 2, "-m", "strong"]
    cli("run", "-d", save(rated(9, 2)), *flags, "--base-url", server.url, "--results-db", "r.db")
    assert "disliked_to = 2" in cli("study", "--from-store", "r.db").stdout
