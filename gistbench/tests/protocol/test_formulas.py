"""The formulas: hand-worked values, and properties that hold for any verdicts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gistbench.metrics import Scores, category_scores, score_user
from gistbench.records.holdout import GroupCount, HeldOutCounts
from gistbench.schema import IGResult, ISResult
from gistbench.steps.scoring import compute_user_score

categories = st.integers(0, 6)
interests = st.lists(st.tuples(categories, st.booleans(), st.none() | st.floats(0, 1)))
oracles = st.sets(categories) | st.integers(0, 9)


@given(interests, oracles)
def test_every_figure_lies_between_zero_and_one(found, oracle):
    held_out = HeldOutCounts(GroupCount(2, 0), GroupCount(3, 3), GroupCount(2, 0))
    scores = score_user(category_scores(found), oracle, held_out)
    assert all(0 <= figure <= 1 for figure in scores if figure is not None)


@given(interests, oracles, st.randoms())
def test_order_never_matters(found, oracle, random):
    shuffled = random.sample(found, len(found))
    assert score_user(category_scores(shuffled), oracle) == score_user(
        category_scores(found), oracle
    )


@given(interests, st.sets(categories))
def test_an_unverified_interest_never_raises_groundedness(found, oracle):
    padded = score_user(category_scores([*found, (0, False, None)]), oracle)
    assert padded.f1 <= score_user(category_scores(found), oracle).f1 + 1e-12


def test_no_interests_is_zero():
    assert score_user({}, set()) == Scores(0, 0, 0, 0, 0)


@pytest.mark.parametrize(("oracle_count", "f1"), [(3, 0.6), (1, 6 / 7)])
def test_compute_user_score_caps_recall(oracle_count, f1):
    verdicts = {"a": True, "b": False, "c": True}
    ig = [IGResult("u", "d", "m", name, verified) for name, verified in verdicts.items()]
    tests = [ISResult("u", "d", "m", name, n, 4, 4) for name, n in {"a": 4, "b": 2, "c": 1}.items()]
    score = compute_user_score(ig, tests, "u", "d", "m", oracle_count, {"a": 1, "b": 1})
    assert (score.ig_precision, score.is_normalized) == (0.75, 0.5)
    assert score.ig_normalized == pytest.approx(f1)
    assert score.harmonic_mean == pytest.approx(f1 / (f1 + 0.5))
