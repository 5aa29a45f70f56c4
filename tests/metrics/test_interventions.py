import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from orthobook import metrics
from orthobook.datasets.grid import FactorGrid

DATA = Path(__file__).parent / "data"
EXPECTED = json.loads((DATA / "metric_expected.json").read_text())["cases"]
SCORES = {"beta_vae_eval": metrics.beta_vae_score, "factor_vae_eval": metrics.factor_vae_score}


class Lookup(FactorGrid):
    """A grid whose observations are already the codes."""

    def __init__(self, case):
        super().__init__("abcde", (3, 4, 5, 6, 8), (10,))
        self.table = np.empty((3, 4, 5, 6, 8, 10))
        with np.load(DATA / "metric_cases.npz") as arrays:
            self.table[tuple(arrays[f"{case}_factors"].T)] = arrays[f"{case}_codes"]

    def observe(self, factors):
        return self.table[tuple(factors.T)]


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("case", EXPECTED)
def test_the_same_random_state_gives_the_score_of_the_library(case, name):
    state = np.random.RandomState(0)
    score = SCORES[name](Lookup(case), np.asarray, state, num_train=2000, num_eval=1000)
    assert score == approx(EXPECTED[case][name]["per_seed"][0], abs=0.002)


@pytest.mark.parametrize("score", SCORES.values())
def test_a_generator_will_do(score):
    random = np.random.default_rng(0)
    assert score(Lookup("perfect"), np.asarray, random, num_train=200, num_eval=50) > 0.95


def test_collapsed_codes_score_chance_or_zero():
    data, sizes = Lookup("perfect"), {"num_train": 100, "num_eval": 300}
    assert metrics.beta_vae_score(data, np.zeros_like, **sizes) == approx(0.2, abs=0.08)
    assert metrics.factor_vae_score(data, np.zeros_like, **sizes) == 0
    assert metrics.factor_vae_score(data, np.zeros_like, threshold=0, **sizes) == 0


@pytest.mark.parametrize("score", SCORES.values())
def test_bad_codes_and_sizes_are_refused(score):
    data = Lookup("perfect")
    with pytest.raises(ValueError, match="NaN"):
        score(data, lambda x: x * np.nan)
    with pytest.raises(ValueError, match="rows for"):
        score(data, np.transpose)
    with pytest.raises(ValueError, match="at least 2"):
        score(data, np.asarray, batch_size=1)
