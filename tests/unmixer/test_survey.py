"""Counting the factors, through the estimator; and the rough coordinates, on hard shapes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import make_swiss_roll
from sklearn.model_selection import train_test_split

from orthobook import OrthogonalUnmixer, synthetic
from orthobook.datasets import scenes
from orthobook.metrics import mcc
from orthobook.neighbours import nearest
from orthobook.unmixer.steps.clean import principal_components
from orthobook.unmixer.steps.counting import Count
from orthobook.unmixer.steps.survey import survey

Z = np.random.default_rng(0).random((2000, 4))
TURN = 2 * np.pi * Z[:, 0]
CIRCLE = np.column_stack([np.cos(TURN), np.sin(TURN)])


def spread_over(columns, x):
    return x @ stats.ortho_group.rvs(columns, random_state=0)[: x.shape[1]]


def surveyed(x, at_least=0):
    return survey(principal_components(x.copy(), np.random.default_rng(0), True).points, at_least)


TABLES = {
    "helix": (1, np.column_stack([np.cos(2 * TURN), np.sin(2 * TURN), TURN / 3])),
    "roll": (2, make_swiss_roll(2000, random_state=0)[0]),
    "square": (2, Z[:, :2]),
    "cube": (3, synthetic.make_problem(3, "qd", latents="dependent").sample(2000, 0)[0].numpy()),
    "four in ten": (4, spread_over(10, Z)),
    "repeated rows": (2, np.tile(spread_over(5, Z[:400, :2]), (5, 1))),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("count", "x"), TABLES.values(), ids=TABLES)
def test_auto_counts_the_factors(brief, count, x):
    unmixer = brief("auto").fit(x)
    assert unmixer.n_components_ == count and unmixer.transform(x).shape == (len(x), count)
    assert unmixer.n_components == "auto" and (unmixer.chart_ is None) == (count == x.shape[1])
    residuals = unmixer.counts_.set_index("count").residual
    assert residuals.index.tolist() == list(range(1, min(count + 1, x.shape[1]) + 1))
    assert residuals[count] < 0.8 * residuals.get(count - 1, 1)


@pytest.mark.parametrize(("count", "columns"), [(6, 6), (9, 9), (6, 20)])
def test_many_dependent_factors_are_counted(count, columns):
    x = synthetic.make_problem(count, "qd", latents="dependent").sample(2000, 0)[0].numpy()
    x = spread_over(columns, x) + 0.01 * x.std() * np.random.default_rng(0).normal(
        size=(2000, columns)
    )
    assert surveyed(x).count == Count(count, clear=True)


@pytest.mark.parametrize("seed", [0, 6])
def test_the_count_never_passes_the_rank(seed):
    rng = np.random.default_rng(seed)
    x = rng.random((2000, 3)) @ np.linalg.qr(rng.normal(size=(6, 3)))[0].T
    assert surveyed(train_test_split(x, random_state=0)[0]).count.factors == 3


@pytest.mark.parametrize("turn", [np.pi, 2 * np.pi])
def test_the_bend_of_a_thin_strip_is_no_factor(turn):
    images = scenes.turning_photograph(turn * Z[:1500, 0]) * (1 - 0.4 * Z[:1500, 1:2])
    assert surveyed(images).count == Count(2, clear=True)


def test_a_ball_of_twenty_is_refused_unless_the_caller_counts(brief):
    rng = np.random.default_rng(0)
    ways = rng.normal(size=(600, 20))
    ball = ways / np.linalg.norm(ways, axis=1, keepdims=True) * rng.random((600, 1)) ** (1 / 20)
    with pytest.raises(ValueError, match="more than the limit of 16.*set n_components"):
        brief().fit(spread_over(100, ball))
    assert brief(2).fit(spread_over(100, ball)).n_components_ == 2


def test_the_count_doesnt_depend_on_how_many_codes_are_asked_for():
    assert surveyed(TABLES["four in ten"][1], 7).count == Count(4, clear=True)


def test_auto_recovers_the_factors_of_images():
    images, z = scenes.moving_window(2500, seed=0)
    unmixer = OrthogonalUnmixer("auto", random_state=0, progress=False).fit(images[:2000])
    assert unmixer.n_components_ == 3 and mcc(unmixer.transform(images[2000:]), z[2000:]) > 0.97


def test_under_a_nuisance_the_count_is_unclear_and_the_graph_sees_across_it(brief):
    images, lamps = scenes.lamp_on_heads(2000, seed=0, variety=1.5)
    with pytest.warns(UserWarning, match="number of factors is unclear.*counts_"):
        brief("auto").fit(images)
    assert mcc(surveyed(images, 2).codes[1], lamps) > 0.9


def test_auto_checks_a_table_that_turns_out_square(brief):
    table = pd.DataFrame(Z[:, :2], columns=["a", "b"]).assign(b=lambda t: (8 * t.b).round() / 40)
    with pytest.warns(UserWarning, match="column 'b' has only 9 distinct"):
        assert brief("auto").fit(table[:300] * [1, 3]).n_components_ == 2


AWKWARD = {
    "three pieces": spread_over(6, Z[:, :2] + 3 * (np.arange(2000) % 3)[:, None]),
    "many pieces": spread_over(6, Z[:, :2] + 9 * (np.arange(2000) % 80)[:, None]),
    "70 rows": spread_over(6, Z[:70, :2]),
    "five different rows": np.tile(spread_over(6, Z[:5, :3]), (60, 1)),
    "three different rows": np.tile(spread_over(6, Z[:3, :3]), (100, 1)),
    "a lattice": spread_over(6, np.floor(6 * Z[:, :2])),
}


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("count", ["auto", 2])
@pytest.mark.parametrize("x", AWKWARD.values(), ids=AWKWARD)
def test_an_awkward_graph_gets_a_fit(brief, x, count):
    unmixer = brief(count).fit(x)
    assert np.isfinite(unmixer.transform(x)).all() and np.isfinite(unmixer.counts_.residual).all()


def test_two_different_rows_are_refused(brief):
    with pytest.raises(ValueError, match="only 2 differ"):
        brief("auto").fit(np.tile(Z[:2], (100, 1)))


def test_more_factors_than_different_rows_are_refused(brief):
    with pytest.raises(ValueError, match="span only 2 dimension"):
        brief(3).fit(AWKWARD["three different rows"])


def test_the_second_code_of_a_thin_strip_runs_across_it():
    sheet = Z[:, :2] * [5.5, 0.3]
    x = np.column_stack([np.cos(sheet[:, 0]), np.sin(sheet[:, 0]), sheet[:, 1]])
    assert mcc(surveyed(x, 2).codes[1], sheet) > 0.95


def test_one_short_cut_doesnt_close_a_roll():
    sheet = np.vstack([Z[:, :2] * [5.9, 2], [[6.09, 1]]])
    found = surveyed(np.column_stack([np.cos(sheet[:, 0]), np.sin(sheet[:, 0]), sheet[:, 1]]))
    assert not found.loops and mcc(found.codes[1], sheet) > 0.95


def test_a_tightly_wound_box_unrolls_though_its_thin_corners_touch_other_folds():
    z = synthetic.DependentLatents(3, seed=0).sample(10_000, seed=0)
    found = surveyed(synthetic.make_embedding(3, 42, "curves")(z).numpy(), 3)
    around = z.numpy()[nearest(found.codes[2], 5)]
    misplaced = np.abs(np.median(around, axis=1) - z.numpy()).max(1) > 0.25
    assert not found.wide and misplaced.mean() < 0.02


@pytest.mark.parametrize(
    ("x", "loops"),
    [
        (CIRCLE + 0.01 * Z[:, 1:3], [True]),
        (CIRCLE * (1 + Z[:, 1:2]), [True, False]),
        (np.column_stack([CIRCLE, 12 * Z[:, 1]]), [False, True]),
        (np.column_stack([np.cos(0.85 * TURN), np.sin(0.85 * TURN), Z[:, 1]]), [False, False]),
    ],
    ids=["circle", "ring", "pipe", "arc"],
)
def test_a_loop_counts_once(x, loops):
    found = surveyed(x)
    assert [code in found.loops for code in range(found.count.factors)] == loops


def test_the_progress_bar_names_each_step(brief, capsys):
    brief(2, progress=True).fit(TABLES["roll"][1])
    shown = capsys.readouterr().err
    places = [shown.index(step) for step in ("clean", "survey", "chart", "flow", "choose")]
    assert places == sorted(places)


@pytest.mark.parametrize("seed", [1006, 1007])
def test_a_strip_too_thin_for_the_survey_gets_its_width_from_the_chart(seed):
    images, z = scenes.turning_toy(1500, seed)
    unmixer = OrthogonalUnmixer(2, steps=100, random_state=0, progress=False)
    assert mcc(unmixer.fit_transform(images), z) > 0.97
