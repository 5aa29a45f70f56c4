import tracemalloc

import numpy as np
import pytest

from orthobook.datasets import scenes
from orthobook.unmixer.steps.rows import column_spreads, distinct, originals, sketch, spread_ties
from orthobook.unmixer.steps.strays import find_isolated, find_placeholders


def placeholders(rows):
    return find_placeholders(rows).catches(rows)


@pytest.fixture
def rows():
    return np.random.default_rng(0).random((3000, 3))


@pytest.mark.parametrize(
    ("where", "value"),
    [(np.s_[::50], 0.0), (np.s_[::50], 0.5), (np.s_[::300], -999), (np.s_[::40, 1], -1)],
    ids=["zeros", "inside the cloud", "far away", "in one column"],
)
def test_placeholders_are_found_and_nothing_else(rows, where, value):
    rows[where] = value
    placeholder = placeholders(rows)
    np.testing.assert_array_equal(placeholder, (rows == value).any(1))


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows,
        lambda rows: rows.round(1),
        lambda rows: np.floor(10 * rows[:, :2]),
        lambda rows: np.tile(rows[:500], (6, 1)),
        lambda rows: rows.clip([0.2, 0, 0], [0.9, 1, 1]),
    ],
    ids=["plain", "rounded", "integers", "repeated", "a floor and a ceiling"],
)
def test_ordinary_ties_are_no_placeholders(rows, change):
    rows = change(rows)
    assert not placeholders(rows).any()
    assert find_isolated(sketch(rows[distinct(rows)[0]])).mean() < 0.01


@pytest.mark.parametrize("value", [-999, 32767, -1, 0])
@pytest.mark.parametrize(("columns", "share"), [(10, 0.02), (60, 0.01)])
def test_placeholder_cells_are_found_among_more_columns_than_factors(rows, value, columns, share):
    rng = np.random.default_rng(1)
    table = (rows - 0.5) @ np.linalg.qr(rng.normal(size=(columns, 3)))[0].T
    missing = rng.random(table.shape) < share
    table[missing] = value
    np.testing.assert_array_equal(placeholders(table), missing.any(1))


@pytest.mark.parametrize("background", [0, 128])
def test_a_background_is_no_placeholder(rows, background):
    ticks = np.linspace(0, 1, 50)
    bumps = (1 - 60 * (ticks - rows[:, :1]) ** 2).clip(min=0) * (2 * rows[:, 1:2] - 1)
    images = (background + 120 * (bumps if background else abs(bumps))).round()
    assert placeholders(images).mean() < 0.02


def test_a_photographs_dark_ground_is_no_placeholder():
    rng = np.random.default_rng(0)
    frames = scenes.turning_photograph(np.linspace(0, 2 * np.pi, 72, endpoint=False))
    lit = 255 * (frames - np.quantile(frames, 0.6)).clip(min=0)
    images = (26 + lit + rng.normal(0, 0.4, frames.shape)).round()
    images[::3, 5], images[1::3, 5] = 26, np.arange(24) + 15  # a pixel that is ground by turns
    assert not placeholders(images).any()


def test_a_wide_column_doesnt_hide_one_wild_value_in_a_narrow_one(rows):
    rows[:, 0] *= 1e5
    sieve = find_placeholders(rows)
    rows[7, 2] = -999
    assert np.flatnonzero(sieve.catches(rows)).tolist() == [7]


@pytest.mark.parametrize("hair", [1e-7, 1e-3])
def test_near_copies_count_once_and_a_curves_close_rows_all_stay(rows, hair):
    copies = np.tile(rows[:500], (4, 1)) + hair * np.random.default_rng(1).random((2000, 3))
    assert originals(copies).tolist() == list(range(500))
    assert len(originals(np.column_stack([rows[:, 0], rows[:, 0] ** 2]))) == 3000


def test_one_spike_among_many_is_no_placeholder(rows):
    rng = np.random.default_rng(1)
    table = rows @ rng.normal(size=(3, 40))
    common = rng.random(table.shape) < 0.005
    assert not placeholders(np.where(common, table[0], table)).any()


def test_a_lone_row_is_isolated(rows):
    rows[7] = [2, 2, 2]
    assert np.flatnonzero(find_isolated(rows)).tolist() == [7]


def test_ties_are_spread_over_their_cell_and_other_tables_stay_as_they_are(rows):
    rng, whole = np.random.default_rng(1), np.floor(10 * rows)
    spread = spread_ties(whole, rng)
    assert len(np.unique(spread)) == spread.size
    assert np.abs(spread - whole).mean() == pytest.approx(0.25, abs=0.02)
    np.testing.assert_array_equal(spread_ties(rows, rng), rows)


def test_copies_are_traced_to_their_first():
    first, copy_of = distinct(np.array([[1.0, 0.0], [2.0, 0.0], [1.0, -0.0]]))
    assert (first.tolist(), copy_of.tolist()) == ([0, 1], [0, 1, 0])


def test_a_constant_column_has_a_spread_that_is_safe_to_divide_by(rows):
    rows = rows * [1, 5, 0] + 0.1
    np.testing.assert_allclose(column_spreads(rows), rows.std(0)[[0, 1, 0]])


def test_a_wide_table_with_a_background_is_searched_without_a_copy(rows):
    ticks = np.linspace(0, 1, 4000)
    images = (1 - 60 * (ticks - rows[:, :1]) ** 2).clip(min=0) * rows[:, 1:2]
    tracemalloc.start()
    placeholders(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 2
