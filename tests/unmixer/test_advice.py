"""For each cause of failure that a setting can cure, the report's first advice cures it."""

import ast
import re

import numpy as np
import pytest
from scipy import stats

from orthobook import OrthogonalUnmixer
from orthobook.metrics import mcc
from orthobook.synthetic import hard_sample, make_problem

X, Z = (part.numpy() for part in hard_sample(3000, seed=0, correlation=0.3))
SIX = X @ stats.ortho_group.rvs(6, random_state=0)[:3]
SIX += 0.005 * SIX.std() * np.random.default_rng(0).standard_normal(SIX.shape)
CAUSES = {
    "a code for each of six columns": (SIX, {"n_components": 6}, {"n_components": 3}),
    "a code too many": (SIX, {"n_components": 4}, {"n_components": 3}),
    "a code too few": (SIX, {"n_components": 2}, {"n_components": 3}),
    "units": (X * [1, 10, 100], {"metric": "euclidean"}, {"metric": "diagonal"}),
    "a slant": (X @ [[1, 0.5, 0], [0.5, 1, 0.5], [0, 0.5, 1]], {}, {"metric": "full"}),
}


def fit(x, **options):
    return OrthogonalUnmixer(steps=300, random_state=0, progress=False, **options).fit(x[:2000])


@pytest.mark.parametrize(("x", "options", "cure"), CAUSES.values(), ids=CAUSES)
def test_following_the_first_advice_cures_the_fit(x, options, cure):
    first = str(fit(x, **options).diagnose(x[2000:])).splitlines()[1]
    name, value = re.search(r'(\w+)=(\d+|"\w+")', first).groups()
    assert {name: ast.literal_eval(value)} == cure
    cured = fit(x, **options | cure)
    assert mcc(cured.transform(x[2000:]), Z[2000:]) > 0.97
    assert f"{name}={value}" not in str(cured.diagnose(x[2000:]))


def test_a_good_fit_of_500_rows_is_quiet():
    x, z = (part.numpy() for part in hard_sample(500, seed=0))
    unmixer = OrthogonalUnmixer(random_state=0, progress=False).fit(x[:375])
    assert mcc(unmixer.transform(x[375:]), z[375:]) > 0.95
    assert unmixer.diagnose(x[375:]).verdict == "no sign of failure"


def test_six_dependent_factors_get_advice_that_ends_at_six(brief):
    x = make_problem(6, "qd", "strong", "dependent", seed=1002).sample(3000, seed=1002)[0].numpy()
    assert "components" not in str(brief(6).fit(x).diagnose(x))
    assert "more components, n_components=6" in str(brief(3).fit(x).diagnose(x))


@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_no_advice_names_a_metric_that_the_chart_already_learns(brief, metric):
    x = np.column_stack([X * [1, 30, 900], X[:, 0] * X[:, 1]])
    assert "metric=" not in str(brief(3, metric=metric).fit(x[:2000]).diagnose(x[2000:]))
