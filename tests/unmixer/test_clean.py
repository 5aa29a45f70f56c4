import tracemalloc

import numpy as np
import pytest

from orthobook.unmixer.steps.clean import column_spreads, distinct, find_strays, spread_ties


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
    placeholder = find_strays(rows)[0]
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
    placeholder, isolated = find_strays(change(rows))
    assert not placeholder.any() and isolated.mean() < 0.01


@pytest.mark.parametrize("value", [-999, 32767, -1, 0])
@pytest.mark.parametrize(("columns", "share"), [(10, 0.02), (60, 0.01)])
def test_placeholder_cells_are_found_among_more_columns_than_factors(rows, value, columns, share):
    rng = np.random.default_rng(1)
    table = (rows - 0.5) @ np.linalg.qr(rng.normal(size=(columns, 3)))[0].T
    missing = rng.random(table.shape) < share
    table[missing] = value
    np.testing.assert_array_equal(find_strays(table)[0], missing.any(1))


@pytest.mark.parametrize("background", [0, 128])
def test_a_background_is_no_placeholder(rows, background):
    ticks = np.linspace(0, 1, 50)
    bumps = (1 - 60 * (ticks - rows[:, :1]) ** 2).clip(min=0) * (2 * rows[:, 1:2] - 1)
    images = (background + 120 * (bumps if background else abs(bumps))).round()
    assert find_strays(images)[0].mean() < 0.02


def test_one_spike_among_many_is_no_placeholder(rows):
    rng = np.random.default_rng(1)
    table = rows @ rng.normal(size=(3, 40))
    common = rng.random(table.shape) < 0.005
    assert not find_strays(np.where(common, table[0], table))[0].any()


def test_a_lone_row_is_isolated(rows):
    rows[7] = [2, 2, 2]
    assert np.flatnonzero(find_strays(rows)[1]).tolist() == [7]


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
    find_strays(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 2
