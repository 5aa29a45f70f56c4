import numpy as np
import pytest
from scipy import stats

from orthobook import metrics
from orthobook.studies import causal


def factors(size=3000, seed=0, **options):
    return causal._sample_factors(size, np.random.default_rng(seed), 0.5, **options)


@pytest.mark.parametrize("reverse", [False, True])
def test_both_worlds_have_the_same_law(reverse):
    normal = stats.norm.ppf(factors(200_000, reverse=reverse))
    expected = [[1, 0.5, 0, 0.25], [0.5, 1, 0, 0.5], [0, 0, 1, 0.5], [0.25, 0.5, 0.5, 1]]
    np.testing.assert_allclose(np.cov(normal.T), expected, atol=0.01)


@pytest.mark.parametrize(("reverse", "means"), [(False, [1, 0.5, 0, 0.25]), (True, [1, 0, 0, 0])])
def test_a_push_reaches_only_the_descendants_and_so_shows_the_cause(reverse, means):
    pushed = factors(50_000, seed=1, push=1.0, reverse=reverse)
    np.testing.assert_allclose(stats.norm.ppf(pushed).mean(0), means, atol=0.02)
    assert causal._cause_among(factors()[:, [0, 1]], pushed[:300, [0, 1]], 0.01) == reverse
    assert causal._cause_among(factors()[:, [1, 0]], pushed[:300, [1, 0]], 0.01) == 1 - reverse


def test_pc_finds_the_true_class_whatever_the_order_and_the_warps():
    z = factors()
    codes = -np.exp(5 * z[:, [2, 0, 3, 1]])
    found = causal._discover(codes[:, metrics.match(codes, z).columns], 0.01)
    np.testing.assert_array_equal(found, causal._TRUE_CLASS)


def test_each_pair_counts_once():
    assert causal._wrong_pairs(causal._TRUE_CLASS) == 0
    assert causal._wrong_pairs(causal._TRUE_CLASS.T) == 2
    assert causal._wrong_pairs(np.zeros((4, 4), bool)) == 3
    assert causal._wrong_pairs(~np.eye(4, dtype=bool)) == 5
