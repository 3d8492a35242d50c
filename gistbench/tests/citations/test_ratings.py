"""Every rating rule, worked by hand."""

import pytest
from pytest import approx

from gistbench.citations.ratings import PAPER, SystemRating, rate_response
from gistbench.citations.records import Passage, ProposedEdit, Response, Statement, StatementVerdict

GOOD = StatementVerdict([], 5)


def rate(*rows, scenario="full", id_="r"):
    """Each row is a statement's citations, source and verdict. There are four passages."""
    passages = dict.fromkeys((1, 2, 3, 4), Passage("text"))
    response = Response(id_, "?", passages, [Statement("s", tuple(row[0])) for row in rows])
    sources, verdicts = [row[1] for row in rows], [row[2] for row in rows]
    return rate_response(response, sources, verdicts, scenario, PAPER)


def one(citations, edits=(), grade=5):
    verdict = StatementVerdict([ProposedEdit(*edit) for edit in edits], grade)
    return rate((citations, "passages", verdict)).statements[0]


@pytest.mark.parametrize(("grade", "expected"), [(1, 0), (2, 0.25), (3, 0.5), (4, 0.75), (5, 1)])
def test_iter_coe(grade, expected):
    assert one([1], grade=grade).rating.iter_coe == expected


@pytest.mark.parametrize(
    ("citations", "edits", "expected"),
    [
        ([1, 2], [], 1),
        ([1], [("misleading", 1)], 0.05845539),  # 0.992 in the authors' code
        ([1, 2], [("misleading", 1)], 0.52526999),
        ([1, 2], [("misleading", 2)], 0.52526999),
        ([1, 2], [("substandard", 2)], 0.88943124),
        ([1, 2], [("redundant", 2)], 0.75650753),
        ([1], [("evidence", 2)], 0.49059143),
        ([1], [("evidence", 0)], 0.49059143),
        ([1], [("credibility", 2)], 0.70761211),
        ([1], [("substandard", 1), ("refinement", 2)], 0.39605457),
        ([1], [("misleading", 2)], 1),  # absent
        ([1], [("evidence", 1)], 1),  # present
        ([1], [("misleading", 1), ("evidence", 1)], 1),  # these cancel
        ([1], [("evidence", 2), ("redundant", 2)], 1),
        ([1, 2], [("redundant", 2), ("misleading", 2)], 0.75650753),  # the first reason counts
    ],
)
def test_edit_dist(citations, edits, expected):
    assert one(citations, edits).rating.edit_dist == approx(expected, abs=1e-8)


def test_auto_is_the_mean_of_the_two():
    assert one([1, 2], [("redundant", 2)], 4).rating.rating == approx((0.75 + 0.75650753) / 2)


@pytest.mark.parametrize("source", ["query", "passages", "response", "knowledge", None])
def test_a_cited_statement_is_always_rated(source):
    assert rate(([1], source, StatementVerdict([], 3))).rating.rating == 0.75


def test_an_uncited_statement_is_zero_only_if_it_comes_from_the_passages():
    rated = rate(*(([], source, GOOD) for source in ("passages", "query", "response", "knowledge")))
    assert [s.rating and s.rating.rating for s in rated.statements] == [0, None, None, None]
    assert rated.rating.rating == 0


def test_a_response_with_nothing_applicable_is_one():
    for scenario in ("full", "cited"):
        assert rate(([], "knowledge", GOOD), scenario=scenario).rating.rating == 1
        assert rate(scenario=scenario).rating.rating == 1


def test_cited_leaves_uncited_statements_out():
    rows = ([1], "passages", GOOD), ([], "passages", GOOD)
    assert rate(*rows).rating.rating == 0.5
    assert rate(*rows, scenario="cited").rating.rating == 1


def test_cited_gives_zero_to_a_response_that_loses_all_its_rated_statements():
    rated = rate(([], "passages", GOOD), scenario="cited")
    assert (rated.rating.rating, rated.statements[0].rating) == (0, None)


def test_the_response_rating_is_not_the_statement_mean():
    long = rate(([1], "passages", GOOD), ([], "passages", GOOD), ([], "query", GOOD), id_="a")
    summary = SystemRating.of("s", [long, rate(([1], "passages", GOOD), id_="b")])
    assert summary.by_response.rating == (0.5 + 1) / 2
    assert summary.by_statement.rating == (1 + 0 + 0.5 + 1) / 4  # the third takes its response's
    assert (summary.length, summary.density) == (2, 0.5)


@pytest.mark.parametrize("number", [0, 5, 99])
def test_an_invalid_citation_is_misleading_whatever_the_judge_says(number):
    alone, beside = one([number]), one([1, number], [("redundant", number)])
    assert (alone.rating.iter_coe, alone.rating.edit_dist) == approx((0, 0.05845539))
    assert (beside.rating.iter_coe, beside.rating.edit_dist) == approx((0.75, 0.52526999))
    assert (beside.invalid, beside.edits) == ([number], [("misleading", number)])


def test_a_cited_zero_does_not_cancel_an_added_one():
    rated = one([0], [("misleading", 0), ("evidence", 0)])
    assert rated.edits == [("misleading", 0), ("evidence", 0)]


def test_a_failure_of_the_judge_is_neither_zero_nor_one():
    no_verdict = rate(([1], "passages", None), ([], "passages", None))
    no_source = ([1], None, GOOD), ([], None, GOOD)
    assert no_verdict.rating is None
    assert rate(*no_source).rating is None
    assert rate(*no_source, scenario="cited").rating.rating == 1
    assert rate(([], None, GOOD), scenario="cited").rating is None
    summary = SystemRating.of("s", [no_verdict])
    assert (summary.unjudged, summary.by_response, summary.by_statement) == (2, None, None)
