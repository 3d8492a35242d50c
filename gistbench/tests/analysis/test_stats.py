import numpy as np
import pytest
import scipy.stats
from pytest import approx
from sklearn.metrics import cohen_kappa_score

from gistbench import stats
from gistbench.tests.analysis import simulations
from gistbench.tests.analysis.simulations import POPULATIONS


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def scipy_p(differences, resamples):
    settings = {"permutation_type": "samples", "n_resamples": resamples, "random_state": 1}
    return scipy.stats.permutation_test([differences], np.mean, **settings).pvalue


def test_the_interval_of_normal_values_is_students(rng):
    values = rng.normal(0.5, 0.1, 60)
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert stats.bootstrap_interval(values) == approx(expected, abs=0.002)


def test_the_interval_of_skewed_values_agrees_with_scipys_bca(rng):
    values = rng.beta(0.5, 4, 400)
    expected = scipy.stats.bootstrap([values], np.mean, random_state=1).confidence_interval
    assert stats.bootstrap_interval(values) == approx(expected, abs=0.001)


def test_the_median_interval_agrees_with_scipy(rng):
    values = rng.beta(2, 4, 401)
    expected = scipy.stats.bootstrap([values], np.median, method="percentile", random_state=1)
    assert stats.median_interval(values) == approx(expected.confidence_interval, abs=0.003)


def test_intervals_of_too_little():
    assert stats.bootstrap_interval([0.4]) == stats.median_interval([0.4]) == (0, 1)
    assert stats.bootstrap_interval([0.4], stats.SIGNED_RANGE) == (-1, 1)
    assert stats.bootstrap_interval([0.25] * 9) == (0.25, 0.25)


def test_one_score_among_zeros_gives_a_finite_interval():
    # A resample of zeros alone is 0.02 low, with the least spread: 1 / sqrt(30) of the real one.
    assert stats.bootstrap_interval([0.0] * 29 + [0.6]) == approx((0, 0.02 + 0.02 * 30**0.5))


def test_no_result_depends_on_the_order_of_users(rng):
    values = list(rng.normal(0.02, 0.1, 40))
    for function in (stats.bootstrap_interval, stats.median_interval, stats.paired_p_value):
        assert function(values) == function(values[::-1])


@pytest.mark.parametrize("count", [2, 5, 13])
def test_a_few_differences_get_scipys_exact_p(rng, count):
    differences = rng.normal(0.05, 0.1, count).round(2)
    assert stats.paired_p_value(differences) == approx(scipy_p(differences, np.inf))


@pytest.mark.parametrize("shift", [0, 0.015, 0.03])
def test_many_differences_get_scipys_sampled_p(rng, shift):
    differences = rng.normal(shift, 0.1, 80)
    p = stats.paired_p_value(differences)
    assert p == approx(scipy_p(differences, 20_000), abs=0.015)
    assert p == stats.paired_p_value(-differences)


def test_no_difference_has_a_p_of_one():
    assert stats.paired_p_value([0.0] * 50) == stats.paired_p_value([]) == 1
    assert stats.paired_p_value([0.1 + 0.2 - 0.3] * 50) == 1


def test_a_clear_gap_survives_a_correction_for_a_thousand_pairs():
    assert 2 / 2**40 < stats.paired_p_value([0.1] * 40) == approx(2 * np.exp(-20))
    assert stats.paired_p_value([0.1] * 5000) > 0


def test_the_sign_test_is_the_binomial_test():
    differences = [0.9] * 2 + [-0.01] * 10 + [0] * 3
    assert stats.sign_p_value(differences) == approx(scipy.stats.binomtest(2, 12).pvalue)


def test_holm():
    assert stats.holm([0.04, 0.01, 0.03, 0.005]) == approx([0.06, 0.03, 0.06, 0.02])
    assert stats.holm([0.6, 0.7]) == [1, 1]


def test_kappa_agrees_with_scikit_learn(rng):
    a = list(rng.integers(3, size=100))
    b = [label if rng.random() < 0.6 else 0 for label in a]
    assert stats.cohen_kappa(a, b) == approx(cohen_kappa_score(a, b))
    assert stats.cohen_kappa([True] * 3, [True] * 3) is None


def test_correlations_agree_with_scipy_on_ties(rng):
    x = rng.integers(5, size=40)
    y = x + rng.integers(5, size=40)
    assert stats.pearson(x, y) == approx(scipy.stats.pearsonr(x, y).statistic)
    assert stats.spearman(x, y) == approx(scipy.stats.spearmanr(x, y).statistic)
    assert stats.kendall([1, 2, 3, 4], [1, 3, 2, 4]) == approx(4 / 6)
    for function in (stats.pearson, stats.spearman, stats.kendall):
        assert function([1, 1, 1], [1, 2, 3]) is None


def test_spearmans_interval():
    # tanh(atanh(0.6) -+ 1.96 * sqrt(1.18 / 25))
    assert stats.spearman_interval(0.6, 28) == approx((0.2611, 0.8072), abs=1e-4)
    assert stats.spearman_interval(-0.6, 28) == approx((-0.8072, -0.2611), abs=1e-4)
    assert stats.spearman_interval(1, 5) == approx((-0.169, 1), abs=1e-3)
    assert stats.spearman_interval(1, 3) == (-1, 1)


@pytest.mark.parametrize("population", POPULATIONS.values(), ids=POPULATIONS)
class TestCalibration:
    @pytest.fixture(autouse=True)
    def fewer_resamples(self, monkeypatch):
        monkeypatch.setattr(stats, "RESAMPLES", 600)

    def test_intervals_cover_95_percent(self, population):
        assert simulations.mean_coverage(population, 1000) == approx(0.95, abs=0.025)

    def test_intervals_cover_95_percent_under_precision(self, population):
        assert simulations.stopped_coverage(population, 300, 45) == approx(0.95, abs=0.03)

    def test_false_positives_are_5_percent(self, population):
        assert simulations.false_positives(population, 1000) == approx(0.05, abs=0.02)

    def test_holm_keeps_them_there_for_many_pairs(self, population):
        assert 0.01 < simulations.false_positives(population, 300, models=4) < 0.07


def test_median_and_spearman_intervals_cover_95_percent(monkeypatch):
    monkeypatch.setattr(stats, "RESAMPLES", 1000)
    assert simulations.median_coverage(POPULATIONS["skewed"], 500) == approx(0.95, abs=0.025)
    assert simulations.spearman_coverage(20, 1000) == approx(0.95, abs=0.025)
