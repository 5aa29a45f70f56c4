"""Factors that go all the way round, through the estimator."""

import pickle

import numpy as np
import pytest
from matplotlib import pyplot as plt
from scipy.ndimage import gaussian_filter1d
from sklearn.base import clone

from orthobook import OrthogonalUnmixer, plots
from orthobook.datasets import scenes
from orthobook.metrics import match
from orthobook.neighbours import nearest
from orthobook.synthetic import DependentLatents
from orthobook.unmixer.steps.circles import on_a_circle
from orthobook.unmixer.steps.holes import longest_hole
from orthobook.unmixer.steps.survey import survey

TURN = 2 * np.pi
Z = DependentLatents(3, seed=0).sample(2500, seed=0).numpy() * [TURN, 1, 1]
A, S, T = Z.T
CIRCLE = np.column_stack([np.cos(A), np.sin(A)])
RING = CIRCLE * (2 + S[:, None])
TORUS = np.column_stack([CIRCLE, np.cos(TURN * S), np.sin(TURN * S)])


def fit(x, *args, **options):
    return OrthogonalUnmixer(*args, random_state=0, progress=False, **options).fit(x[:2000])


def scores(unmixer, x, z, loops=(0,)):
    return abs(match(unmixer.transform(x[2000:]), z[2000:], loops=loops).correlations)


@pytest.fixture(scope="module")
def ring():
    return fit(RING)


@pytest.fixture(scope="module")
def torus():
    return fit(TORUS, "auto")


def test_a_square_table_of_dependent_factors_gives_its_angle_and_its_radius(ring):
    assert ring.kinds_ == ["loop", "interval"] and scores(ring, RING, Z[:, :2]).min() > 0.97
    angles = ring.transform(RING)[:, 0]
    assert -np.pi <= angles.min() < -3.1 and 3.1 < angles.max() <= np.pi
    assert ring.diagnose(RING[2000:]).verdict == "no sign of failure"


def test_equal_radii_dont_mix_and_each_loop_counts_once(torus):
    assert torus.kinds_ == ["loop", "loop"] and torus.flows_ is None and torus.candidates_.empty
    assert scores(torus, TORUS, Z[:, :2] * [1, TURN], loops=[0, 1]).min() > 0.98
    assert torus.diagnose(TORUS[2000:]).verdict == "no sign of failure"


@pytest.mark.parametrize(
    ("x", "dim"),
    [
        (np.column_stack([CIRCLE * (1 + S[:, None]), 2 * T]), 3),
        (np.column_stack([CIRCLE * (3 + np.cos(5 * S))[:, None], np.sin(5 * S)]), 2),
        (scenes.turning_photograph(A) * (1 - 0.4 * S[:, None]), 2),
    ],
    ids=["thick pipe", "curled section", "photograph"],
)
def test_dependent_intervals_come_back_beside_a_loop(x, dim):
    unmixer = fit(x, dim)
    assert unmixer.kinds_ == ["loop"] + ["interval"] * (dim - 1)
    assert scores(unmixer, x, Z[:, :dim]).min() > 0.93


def test_a_loop_that_is_shorter_than_an_interval_still_comes_first():
    z = np.random.default_rng(0).random((2500, 2)) * [TURN, 12]
    x = np.column_stack([np.cos(z[:, 0]), np.sin(z[:, 0]), z[:, 1]])
    unmixer = fit(x, 2, steps=0)
    assert unmixer.kinds_ == ["loop", "interval"] and scores(unmixer, x, z).min() > 0.98


def test_one_loop_isnt_found_twice(brief):
    assert brief(2).fit(scenes.turning_photograph(A[:300])).kinds_ == ["loop", "interval"]


@pytest.mark.filterwarnings("ignore:72 rows are few", "ignore:The number of factors is unclear")
def test_one_turn_of_72_frames_is_one_loop():
    unmixer = fit(scenes.turning_photograph(TURN * np.arange(72) / 72), "auto")
    assert unmixer.kinds_ == ["loop"]
    assert scores(unmixer, scenes.turning_photograph(A), A[:, None]).min() > 0.99


def few_or_noisy_rings():
    rng, turn = np.random.default_rng(0), TURN * np.arange(180) / 180
    plane, hours = (
        np.linalg.qr(rng.normal(size=(500, 2)))[0].T,
        TURN * rng.integers(24, size=2000) / 24,
    )
    angles = TURN * rng.random(500)
    wavy = np.c_[on_a_circle(angles), np.cos(2 * angles) / 2] + rng.normal(0, 0.02, (500, 3))
    return {
        "500 noisy columns": (on_a_circle(turn) @ plane + rng.normal(0, 0.1, (180, 500)), turn),
        "near copies": (np.tile(wavy, (4, 1)) + rng.normal(0, 1e-7, (2000, 3)), np.tile(angles, 4)),
        "24 steps": (on_a_circle(hours), hours),
        "24 noisy steps": (on_a_circle(hours) + rng.normal(0, 0.005, (2000, 2)), hours),
        "24 steps and a height": (np.c_[on_a_circle(hours), 2 * rng.random(2000)], hours),
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", few_or_noisy_rings())
def test_a_loop_is_found_among_few_noisy_or_stepped_rows(name):
    x, angle = few_or_noisy_rings()[name]
    unmixer = fit(x, steps=20)
    assert unmixer.kinds_ == ["loop"] + ["interval"] * ("height" in name)
    assert match(unmixer.transform(x), angle[:, None], loops=[0]).correlations[0] ** 2 > 0.94


@pytest.mark.parametrize("size", [60, 200, 500])
def test_the_holes_that_chance_leaves_in_a_small_table_are_no_loops(size):
    tables = np.random.default_rng(size).normal(size=(4, size, 2))
    assert not any(survey(table / 2**0.5).loops for table in tables)


def test_a_slow_drift_that_crosses_its_own_path_is_no_loop():
    drift = gaussian_filter1d(np.random.default_rng(0).normal(size=(3000, 3)), 40, axis=0)
    points = np.random.default_rng(0).permutation(drift) / np.sqrt(drift.var(0).sum())
    assert longest_hole(points, nearest(points, 12)).life > 6 and not survey(points).loops


def test_decoding_has_no_seam_and_encoding_undoes_it(ring):
    turn = np.linspace(-np.pi, np.pi, 200)
    codes = np.column_stack([turn, np.full(200, np.median(ring.transform(RING)[:, 1]))])
    path = ring.inverse_transform(codes)
    np.testing.assert_allclose(path[0], path[-1], atol=1e-9)
    np.testing.assert_allclose(ring.inverse_transform(codes + [TURN, 0]), path, atol=1e-9)
    np.testing.assert_allclose(ring.transform(path)[1:-1], codes[1:-1], atol=1e-4)
    # Where rows are few, the surface can stop just short of one on the rim.
    errors = abs(ring.inverse_transform(ring.transform(RING)) - RING).max(1)
    assert np.mean(errors < 1e-4) > 0.998 and errors.max() < 0.05


def test_the_density_sums_to_one_over_the_plane_and_over_the_torus(ring, torus):
    ticks = np.linspace(-3.6, 3.6, 181)
    plane = np.stack(np.meshgrid(ticks, ticks), -1).reshape(-1, 2)
    assert np.exp(ring.score_samples(plane)).sum() * 0.04**2 == pytest.approx(1, abs=0.02)
    a, b = np.random.default_rng(0).uniform(0, TURN, (2, 5000))
    even = np.column_stack([np.cos(a), np.sin(a), np.cos(b), np.sin(b)])
    assert np.exp(torus.score_samples(even)).mean() * TURN**2 == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("name", "x"), [("ring", RING), ("torus", TORUS)])
def test_a_saved_or_pickled_loop_gives_identical_outputs(name, x, request, tmp_path):
    fitted, x = request.getfixturevalue(name), x[2000:]
    fitted.save(tmp_path / "model")
    for again in (OrthogonalUnmixer.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert again.kinds_ == fitted.kinds_ and again.diagnose(x) == fitted.diagnose(x)
        np.testing.assert_array_equal(again.transform(x), fitted.transform(x))
        np.testing.assert_array_equal(again.score_samples(x), fitted.score_samples(x))


def test_a_loop_is_described_and_drawn_all_the_way_round(ring, torus):
    described = ring.describe(RING)
    assert list(described.kind) == ring.kinds_ and described.reliability.min() > 0.9
    assert described.effect[0] == pytest.approx(TURN * 2.5, rel=0.15)
    assert described.changes[0] == pytest.approx([5, 5], rel=0.15)
    for unmixer, x in [(ring, RING), (torus, TORUS)]:
        angles, change = plots.codes(unmixer, x).axes[0].lines[0].get_data()
        assert (angles[0], angles[-1]) == (-180, 180) and abs(change[-1]) < 1e-6 < np.ptp(change)
        assert plots.diagnosis(unmixer.diagnose(x)).axes
    plt.close("all")


def test_the_advice_on_a_loop_that_was_cut_open_is_to_close_it(ring):
    cut = clone(ring).set_params(loops=0, steps=50).fit(RING[:2000])
    assert cut.kinds_ == ["interval", "interval"] and cut.chart_ is None
    assert 'loops="auto"' in cut.diagnose(RING[2000:]).reasons[0]


def test_a_number_finds_a_loop_that_noise_hides_and_keeps_no_more_than_it_says(brief):
    noisy = CIRCLE + 0.4 * np.random.default_rng(0).standard_normal(CIRCLE.shape)
    assert brief(1).fit(noisy).kinds_ == ["interval"]
    assert scores(fit(noisy, 1, loops=1), noisy, A[:, None]).min() > 0.85
    assert brief(2, loops=1).fit(TORUS).kinds_ == ["loop", "interval"]


@pytest.mark.filterwarnings("ignore:.*rows are few", "ignore:The number of factors is unclear")
@pytest.mark.parametrize("size", [12, 70, 400])
@pytest.mark.parametrize(("factors", "loops"), [("auto", 2), (None, 1), (1, 1), (2, 2)])
def test_loops_that_arent_there_get_a_fit_and_a_doubt(brief, rows, size, factors, loops):
    unmixer = brief(factors, loops=loops).fit(rows[:size])
    assert unmixer.kinds_.count("loop") == loops and np.isfinite(unmixer.transform(rows)).all()
    assert unmixer.diagnose(rows).verdict != "no sign of failure"


NOISE = np.random.default_rng(1).standard_normal((2500, 3))
EVEN, WIDTH = TURN * np.random.default_rng(2).random(2500), 1.5 * (S - 0.5)
TWIST = (2 + WIDTH * np.cos(EVEN / 2)) * np.exp(1j * EVEN)


@pytest.mark.parametrize(
    ("x", "dim"),
    [
        (NOISE / np.linalg.norm(NOISE, axis=1, keepdims=True), 2),
        (np.column_stack([TWIST.real, TWIST.imag, WIDTH * np.sin(EVEN / 2)]), 2),
        (np.column_stack([np.sin(EVEN), np.sin(2 * EVEN) / 2]) + 0.005 * NOISE[:, :2], 1),
    ],
    ids=["sphere", "Möbius strip", "figure of eight"],
)
def test_a_closed_surface_that_is_no_product_tears(x, dim):
    report = fit(x, dim, steps=50).diagnose(x[2000:])
    assert report.verdict != "no sign of failure" and "no product" in str(report)


@pytest.mark.parametrize("loops", [-1, 1.0, "yes", None, True, [0]])
def test_loops_is_a_count_or_auto(brief, rows, loops):
    with pytest.raises(ValueError, match="loops must be an integer"):
        brief(loops=loops).fit(rows)


@pytest.mark.parametrize(("factors", "loops"), [(1, 2), (None, 3), ("auto", 3)])
def test_more_loops_than_can_be_are_refused(brief, rows, factors, loops):
    with pytest.raises(ValueError, match=f"loops={loops}, but at most {loops - 1}"):
        brief(factors, loops=loops).fit(rows)
