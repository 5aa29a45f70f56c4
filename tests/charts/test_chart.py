"""What a fitted chart promises, on surfaces whose geometry is known."""

import math

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

from orthobook import OrthogonalUnmixer
from orthobook.charts import Chart
from orthobook.charts.chart import log_volume
from orthobook.geometry import jacobian, signed_qr
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.straighten import distortion

pytestmark = pytest.mark.filterwarnings("ignore:.* rows are few")


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape))


def uniform(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).random(shape))


def globe(z):
    """A wide patch of a sphere, in six columns. No flat map of it keeps lengths."""
    longitude, latitude = 3.5 * z[:, 0], 1.8 * (z[:, 1] - 0.5)
    ring = latitude.cos()
    x = torch.stack([ring * longitude.cos(), ring * longitude.sin(), latitude.sin()], 1)
    return 5 * x @ signed_qr(normal(6, 3))[0].T + 2


def flat(rows):
    return uniform(rows, 3) * torch.tensor([1, 0.3, 0.01]) @ signed_qr(normal(40, 3))[0].T + 7


def fit_chart(x, dim, seed=0, steps=settings.CHART_STEPS):
    """The estimator's chart. A full survey would get so many ``steps``, and a small one fewer."""
    options = dict(loops=0, base="box", steps=1, compiled=False, progress=False)
    options |= dict(metric="euclidean", drop=None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(settings, "CHART_STEPS", steps)
        return OrthogonalUnmixer(dim, random_state=seed, **options).fit(x).chart_


def is_flat(chart):
    y = normal(20, chart.state()["anchors"].shape[1])
    middles = (chart.inverse_transform(y) + chart.inverse_transform(-y)) / 2
    return (middles - chart.inverse_transform(0 * y)).abs().max() < 1e-12


def log_det(chart, x):
    return -log_volume(chart, chart.transform(x))


@pytest.fixture(scope="module")
def chart():
    x = globe(uniform(1000, 2))
    x[:5] += 20 * normal(5, 6)
    return fit_chart(x, 2, steps=2140)


@pytest.fixture
def z():
    return uniform(200, 2, seed=1)


def test_keeps_angles_on_a_sphere_despite_outliers(chart, z):
    x = globe(z)
    frames = signed_qr(jacobian(globe, z))[0]
    assert distortion((chart.jacobian(x) @ frames).mT).mean() < 0.005
    assert chart.residual(x).mean() < 0.01


def test_coordinates_survive_a_round_trip(chart, z):
    y = chart.transform(globe(z))
    assert (chart.transform(chart.inverse_transform(y)) - y).abs().max() < 1e-6


def test_jacobian_matches_finite_differences(chart, z):
    x, step = chart.inverse_transform(chart.transform(globe(z))), 1e-3 * normal(200, 6)
    moved = (chart.transform(x + step) - chart.transform(x - step)) / 2
    expected = (chart.jacobian(x) @ step[..., None])[..., 0]
    assert (moved - expected).abs().max() < 1e-3 * expected.abs().max()


def test_the_volume_is_the_change_of_area(chart, z):
    frames = signed_qr(jacobian(globe, z))[0]
    area = (chart.jacobian(globe(z)) @ frames).slogdet().logabsdet
    assert (log_det(chart, globe(z)) - area).abs().mean() < 0.01


def test_residual_grows_with_the_distance_from_the_surface(chart, z):
    near, far = (chart.residual(2 + (globe(z) - 2) * k).mean() for k in (1.2, 1.4))
    assert far / near == pytest.approx(2, abs=0.1)


def test_a_row_does_not_depend_on_its_company(chart):
    x = globe(uniform(1500, 2, seed=2)) + 0.1 * normal(1500, 6)
    assert (chart.transform(x)[-3:] - chart.transform(x[-3:])).abs().max() < 1e-7
    assert chart.transform(x[:0]).shape == (0, 2)


def test_state_rebuilds_the_chart_without_pickle(chart, z, tmp_path):
    np.savez(tmp_path / "chart.npz", **chart.state())
    with np.load(tmp_path / "chart.npz", allow_pickle=False) as saved:
        loaded = Chart.from_state(saved)
    assert torch.equal(loaded.transform(globe(z)), chart.transform(globe(z)))


def test_a_damaged_or_newer_state_is_refused(chart):
    with pytest.raises(ValueError, match="format 1 to 3, not 4"):
        Chart.from_state(chart.state() | {"format": np.array(4)})
    for lost in ("axes", "radii", "weights_1", "weights_3"):
        with pytest.raises(ValueError, match=f"lacks {lost}"):
            Chart.from_state({key: part for key, part in chart.state().items() if key != lost})


@pytest.mark.parametrize("rows", [12, 3000])
def test_flat_data_come_out_exactly(rows):
    x = flat(rows)
    chart = fit_chart(x, 3)
    y = chart.transform(x)
    assert (chart.inverse_transform(y) - x).abs().max() < 1e-10
    stretch = torch.pdist(y[:10]) / torch.pdist(x[:10])
    assert torch.allclose(3 * stretch.log(), log_det(chart, x[:1]), atol=1e-9, rtol=0)


def test_noise_is_not_taken_for_curvature():
    x = torch.cat([uniform(300, 2), 0.02 * normal(300, 2)], 1)
    assert is_flat(fit_chart(x, 2))


def test_unrolls_a_helix_with_a_gap_and_repeated_rows():
    t = uniform(600)
    t = t[(t - 0.5).abs() > 0.01].repeat(20)
    x = torch.stack([(4 * math.pi * t).cos(), (4 * math.pi * t).sin(), 2 * t], 1)
    y = fit_chart(x, 1, steps=1000).transform(x[:500])
    assert abs(spearmanr(y[:, 0], t[:500]).statistic) > 0.999


def test_units_and_global_state_play_no_part():
    x = globe(uniform(400, 2))
    before = torch.get_rng_state()
    with torch.no_grad():
        charts = [fit_chart(v, 2, seed=3, steps=447) for v in (x, 1e6 * x, x + 1e6)]
    assert torch.equal(torch.get_rng_state(), before)
    y = charts[0].transform(x)
    assert not is_flat(charts[0])
    assert (charts[1].transform(1e6 * x) - y).abs().max() < 1e-6
    # The shift rounds the rows, and the straightening is chaotic: close, but not the same.
    assert (charts[2].transform(x + 1e6) - y).abs().max() < 0.01 * (y.max() - y.min())
    shift = log_det(charts[1], 1e6 * x) - log_det(charts[0], x)
    assert (shift + 2 * math.log(1e6)).abs().max() < 1e-6


def test_data_with_no_surface_still_get_a_chart():
    x = torch.cat([normal(150, 30), normal(150, 30, seed=1) + 50])
    assert fit_chart(x, 2, steps=7).transform(x).isfinite().all()


def test_more_coordinates_than_the_rows_span_are_refused():
    with pytest.raises(ValueError, match="span only 3"):
        fit_chart(flat(50), 4)


def test_a_row_that_is_not_finite_is_refused(chart):
    with pytest.raises(ValueError, match="NaN"):
        chart.transform(normal(4, 6) * torch.nan)


def test_other_widths_are_refused(chart):
    with pytest.raises(ValueError, match=r"\(N, 6\)"):
        chart.transform(normal(4, 5))
    with pytest.raises(ValueError, match=r"\(N, 2\)"):
        chart.inverse_transform(normal(4, 6))
