"""Whole fits to tables as they come: other units, ties, placeholders, and broken assumptions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from orthobook import OrthogonalUnmixer
from orthobook.datasets import load_measured, scenes
from orthobook.metrics import mcc
from orthobook.synthetic import make_problem
from orthobook.synthetic.harder import hard_sample

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fit(seen, factors=None, **options):
    return OrthogonalUnmixer(factors, random_state=0, progress=False, **options).fit(seen)


@pytest.fixture
def sample():
    """Training rows, held-out rows, and their factors."""
    x, z = (p.numpy() for p in make_problem(3, "qd", "strong", "dependent").sample(12_000, seed=0))
    return x[:10_000], x[10_000:], z[10_000:]


def test_a_diagonal_metric_takes_columns_in_any_units(sample):
    (seen, x, z), units = sample, [1, 30, 1000]
    unmixer = fit(seen * units, metric="diagonal")
    assert mcc(unmixer.transform(x * units), z) > 0.98
    back = unmixer.inverse_transform(unmixer.transform(x * units))
    np.testing.assert_allclose(back / units, x, atol=1e-8)


@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize("factors", [None, 2])
def test_with_a_learned_metric_the_units_change_no_code(brief, rows, metric, factors):
    plain, other = (brief(factors, metric=metric).fit(rows * k) for k in (1, [64, 1, 1 / 64]))
    scaled = rows * [64, 1, 1 / 64]
    np.testing.assert_allclose(other.transform(scaled), plain.transform(rows), atol=1e-2)


@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_the_density_under_a_learned_metric_sums_to_one(brief, rows, metric):
    x = rows[:, :2] @ [[30, 1], [0, 0.5]]
    unmixer = brief(metric=metric, steps=10).fit(x)
    ticks = np.linspace(x.min(0) - np.ptp(x, axis=0), x.max(0) + np.ptp(x, axis=0), 200)
    plane = np.stack(np.meshgrid(*ticks.T), -1).reshape(-1, 2)
    mass = np.exp(unmixer.score_samples(plane)).sum() * (ticks[1] - ticks[0]).prod()
    assert mass == pytest.approx(1, abs=0.02)


def test_a_full_metric_finds_the_inks_in_their_colours():
    colours, inks = load_measured("inks")
    seen, held_out = np.split(np.random.default_rng(0).permutation(len(inks)), [620])
    codes = fit(colours[seen], metric="full").transform(colours[held_out])
    assert mcc(codes, inks[held_out]) > 0.98


def test_placeholder_rows_are_set_aside_with_a_warning(sample):
    seen, x, z = sample
    seen[5::50], seen[6::334] = 0, -999
    with pytest.warns(UserWarning, match="Set aside 230 of 10,000 rows.* value 0 in row 5"):
        unmixer = fit(seen, steps=200)
    assert unmixer.set_aside_["placeholder"] == 230
    assert mcc(unmixer.transform(x), z) > 0.98


def test_the_warning_names_the_column_of_one_wild_value(brief, rows):
    rows[7, 2] = -9999
    with pytest.warns(UserWarning, match="column 'c' has the value -9999 in row 7"):
        brief().fit(pd.DataFrame(rows, columns=["a", "b", "c"]))


def test_a_wide_column_doesnt_take_the_blame_for_a_placeholder(brief, rows):
    rows[:, 0] *= 1e5
    rows[::20, 2] = -999
    with pytest.warns(UserWarning, match="column 2 has the value -999 in row 0"):
        brief().fit(rows)


@pytest.mark.filterwarnings("error")
def test_rounded_rows_fit(sample):
    seen, x, z = sample
    step = seen.std() / 8
    assert mcc(fit((seen / step).round() * step, steps=200).transform(x), z) > 0.97


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(5000, 2), (400, 2)])
def test_integers_fit(shape):
    x = np.random.default_rng(0).integers(10, size=shape)
    assert mcc(fit(x, steps=60).transform(x), x) > 0.97


def test_too_few_rows_besides_the_placeholders_are_refused(brief, rows):
    rows[10:] = 0
    with pytest.raises(ValueError, match="Too few rows: 10 are left.*placeholders"):
        brief(3).fit(rows)


def ring(z):
    return (1 + z[:, :1]) * np.column_stack(
        [np.cos(2 * np.pi * z[:, 1]), np.sin(2 * np.pi * z[:, 1])]
    )


CAUSES = {
    "a loop": (ring, {"loops": 0}),
    "separate clusters": (lambda z: z + 3 * (np.arange(len(z)) % 3)[:, None], {}),
    "try fewer components": (
        lambda z: np.c_[z[:, :2], np.sin(z[:, :1]) + 0.003 * z[:, 2:]],
        {"n_components": 3},
    ),
    "try more components": (lambda z: z, {"n_components": 2}),
    "units differ": (lambda z: z * [1, 10, 100], {"metric": "euclidean"}),
}


@pytest.mark.parametrize("cause", [*CAUSES, None])
def test_the_report_names_the_cause_first(brief, cause):
    make, options = CAUSES.get(cause, (lambda z: z, {}))
    seen, held_out = np.split(make(np.random.default_rng(0).random((3000, 3))), [2000])
    reasons = brief(**options).fit(seen).diagnose(held_out).reasons
    named = [name for reason in reasons for name in CAUSES if name in reason]
    assert named[:1] == ([cause] if cause else [])


def test_correlated_gaussian_factors_raise_the_alarm():
    x = hard_sample(6000, seed=0, marginal="gaussian", correlation=0.5)[0].numpy()
    report = fit(x[:5000], steps=200).diagnose(x[5000:])
    assert report.verdict == "signs of failure" and "fit equally well" in str(report)


@pytest.mark.slow
@pytest.mark.parametrize("scene", [scenes.lamp_on_heads, scenes.turning_toy])
def test_two_factors_are_found_under_nuisance_and_on_a_thin_strip(scene):
    x, z = scene(2000, seed=0)
    assert mcc(fit(x[:1500], 2).transform(x[1500:]), z[1500:]) > 0.93


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("shape", [(8, 2), (12, 3), (4, 2)], ids=str)
def test_the_fewest_rows_that_are_allowed_fit(brief, shape):
    x = np.random.default_rng(0).random(shape)
    assert np.isfinite(brief(shape[0] // 4).fit_transform(x)).all()


def test_a_table_sorted_by_a_measurement_fits(rows):
    ordered = rows[rows[:, 1].argsort()]
    assert mcc(fit(ordered, steps=0).transform(rows), rows) > 0.98


@pytest.mark.filterwarnings("error")
def test_a_table_like_pyarrows_is_read_with_its_names(brief, rows):
    class Arrow:
        column_names, columns = ["a", "b", "c"], list(rows.T)

        def __getitem__(self, name):
            return self.columns[self.column_names.index(name)]

    unmixer = brief().fit(Arrow())
    frame = pd.DataFrame(rows, columns=Arrow.column_names)
    np.testing.assert_array_equal(unmixer.transform(Arrow()), brief().fit_transform(frame))
    assert list(unmixer.feature_names_in_) == Arrow.column_names


@pytest.mark.parametrize("wrap", [lambda unmixer: unmixer, make_pipeline], ids=["bare", "pipeline"])
def test_warnings_point_at_the_callers_line(brief, rows, wrap):
    rows[7, 2] = -9999
    with pytest.warns(UserWarning) as caught:
        wrap(brief()).fit_transform(rows[:200])
    assert len(caught) >= 2  # from the table's checks, and from deeper in the fit
    assert {warning.filename for warning in caught} == {__file__}


def test_placeholder_cells_are_set_aside_before_a_chart():
    rng = np.random.default_rng(0)
    z = rng.random((3000, 3))
    x = z @ np.linalg.qr(rng.normal(size=(10, 3)))[0].T
    missing = rng.random((2000, 10)) < 0.02
    with pytest.warns(UserWarning, match="the value -999"):
        unmixer = fit(np.where(missing, -999, x[:2000]), 3, steps=200)
    assert unmixer.set_aside_["placeholder"] == missing.any(1).sum()
    assert mcc(unmixer.transform(x[2000:]), z[2000:]) > 0.99


def test_a_learned_metric_doesnt_blow_up_columns_of_noise():
    rng = np.random.default_rng(0)
    amounts = rng.random((3000, 3))
    bands = np.exp(-50 * (np.linspace(-0.5, 1.5, 120) - np.c_[[0.35, 0.5, 0.65]]) ** 2)
    x = np.exp(-amounts @ bands) + 0.002 * rng.normal(size=(3000, 120))
    assert mcc(fit(x[:2000], 3, metric="full").transform(x[2000:]), amounts[2000:]) > 0.98


@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_the_density_on_a_chart_with_a_learned_metric_sums_to_one(brief, rows, metric):
    slants = np.random.default_rng(0).normal(size=(7, 2)) * np.geomspace(1, 100, 7)[:, None]
    axes = np.linalg.qr(slants)[0].T
    unmixer = brief(2, metric=metric, steps=30).fit(50 * rows[:, :2] @ axes)
    ticks = np.linspace(-100, 200, 201)
    plane = np.stack(np.meshgrid(ticks, ticks), -1).reshape(-1, 2) @ axes
    mass = np.exp(unmixer.score_samples(plane)).sum() * (ticks[1] - ticks[0]) ** 2
    assert mass == pytest.approx(1, abs=0.02)


def test_a_lopsided_doughnut_has_two_loops_and_a_report_of_them_if_they_are_cut():
    a, b = np.random.default_rng(2).uniform(0, 2 * np.pi, (2, 2500))
    x = np.column_stack([(3 + np.cos(b)) * np.cos(a), (3 + np.cos(b)) * np.sin(a), np.sin(b) - 2])
    x /= (x**2).sum(1, keepdims=True)
    assert fit(x[:2000], 2).kinds_ == ["loop", "loop"]
    assert "a loop" in str(fit(x[:2000], 2, steps=0, loops=0).diagnose(x[2000:]))


def test_a_table_with_a_placeholder_in_every_row_is_refused(brief, rows):
    rng = np.random.default_rng(1)
    x = np.where(rng.random((400, 900)) < 0.015, -999, rows @ rng.normal(size=(3, 900)))
    with pytest.raises(ValueError, match="-999.*Fill those"):
        brief(3).fit(x)
