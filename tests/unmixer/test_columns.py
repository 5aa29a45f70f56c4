"""Which columns are set aside as no measurement, and which must stay."""

import uuid

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.preprocessing import quantile_transform

from orthobook.synthetic import hard_sample
from orthobook.unmixer.steps.columns import idle_columns

pytestmark = pytest.mark.filterwarnings("error")


def draw():
    return np.random.default_rng(1)


def uneven(count):
    return draw().exponential(size=count).cumsum()


def turned_box(count, dim=3):
    return np.random.default_rng(0).random((count, dim)) @ stats.ortho_group.rvs(
        dim, random_state=0
    )


def sensors(count):
    """Seven columns in their own units, of three factors."""
    rng = np.random.default_rng(0)
    x = rng.random((count, 3)) @ rng.normal(size=(3, 7)) + 0.01 * rng.normal(size=(count, 7))
    return x * np.geomspace(0.01, 1000, 7)


IDLE = {
    "the index": np.arange,
    "one row dropped": lambda n: np.delete(np.arange(n + 1), 70),
    "falling": lambda n: -np.arange(n),
    "uneven": uneven,
    "uneven and falling": lambda n: -uneven(n),
    "days with many rows": lambda n: np.arange(n) * 20 // n,
    "two files joined": lambda n: np.arange(n) % (n // 2),
    "hours in Unix seconds": lambda n: 1.7e9 + 3600 * np.arange(n),
    "shuffled and split": lambda n: draw().permutation(2 * n)[:n],
    "shuffled tenths": lambda n: draw().permutation(n) / 10,
    "shuffled Unix milliseconds": lambda n: draw().permutation(1.7e12 + 1e4 * uneven(n)),
    "random serial numbers": lambda n: draw().integers(10**11, 10**12, n),
    "shuffled, with one twice": lambda n: np.r_[0, draw().permutation(n - 1)],
    "hours": lambda n: np.arange(n) / n,
    "a dead sensor": lambda n: np.where(np.arange(n) < n / 4, draw().random(n), -999),
    "a steady supply": lambda n: draw().normal(5, 0.003, n).round(2),
    "months as words": lambda n: pd.date_range("2026", periods=n).strftime("%d %b %Y %H:%M"),
    "bare stamps": lambda n: pd.date_range("2026", periods=n).strftime("%Y%m%d %H%M%S"),
    "lots": lambda n: [f"{i}-A" for i in range(n)],
    "rare comments": lambda n: np.where(np.arange(n) % 50, "", "door open"),
    "objects": lambda n: [uuid.UUID(int=2**127 + 7**40 * i) for i in range(n)],
    "dates": lambda n: pd.date_range("2026", periods=n, freq="min"),
    "dates as text": lambda n: pd.date_range("2026", periods=n).strftime("%d.%m.%Y"),
    "times as text": lambda n: pd.date_range("2026", periods=n, freq="s").strftime("%H:%M:%S"),
    "stamps as text": lambda n: pd.date_range("2026", periods=n, freq="min").astype(str),
    "names": lambda n: [f"S-{i}" for i in range(n)],
    "words": lambda n: draw().choice(["north", "south"], n),
    "wells": lambda n: draw().choice(["1a", "1b", "2a"], n),
    "categories": lambda n: pd.Categorical(draw().integers(50, size=n)),
    "flags": lambda n: draw().random(n) < 0.3,
    "ten classes": lambda n: draw().integers(10, size=n),
    "a constant": lambda n: 0.1,
    "a rare remark": lambda n: np.where(np.arange(n) % 50, np.nan, 1.5 + np.arange(n)),
    "faint noise": lambda n: draw().normal(0, 1e-3, n),
    "loud noise": lambda n: draw().laplace(5, 1e4, n),
}


@pytest.mark.parametrize("table", [turned_box(1000), sensors(25_000)], ids=["square", "sensors"])
@pytest.mark.parametrize("make", IDLE.values(), ids=IDLE)
def test_a_column_that_measures_nothing_is_found_and_no_other(make, table):
    frame = pd.DataFrame(table).assign(culprit=make(len(table)))
    assert list(idle_columns(frame)) == [table.shape[1]]


def by(x, column):
    return x[x[:, column].argsort()]


FIRST = stats.zscore(sensors(1000)[:, 0])
MEASURED = {
    "a turned box of nine": turned_box(3000, 9),
    "normal quantiles": quantile_transform(turned_box(1000), output_distribution="normal"),
    "uniform quantiles": quantile_transform(turned_box(1000)),
    "ranks": stats.rankdata(turned_box(1000), axis=0),
    "one sensor in quantiles": np.c_[sensors(1000), quantile_transform(sensors(1000)[:, :1])],
    "sorted in one unit": by(turned_box(1000), 1),
    "sorted by a sensor": by(sensors(1000), 6),
    "a factor that one sensor alone measures": np.c_[sensors(1000), draw().random(1000)],
    "sorted, in mixed units": by(turned_box(1000) * [1, 50, 3000], 1),
    "a lone factor with thin ends": np.c_[sensors(1000), draw().triangular(0, 1, 2, 1000)],
    "a sensor that seldom fires": np.c_[sensors(1000), draw().normal(size=1000) + 99 * (FIRST > 2)],
    "whole degrees": np.c_[sensors(1000), (2 * FIRST).round()],
    "a radio's frequency": np.c_[sensors(1000), 2.44e9 + 1e5 * FIRST],
    "a daily cycle, for years": np.c_[turned_box(240_000), np.sin(np.arange(240_000) * np.pi / 12)],
    "every tenth cell empty": np.where(
        np.arange(100_000)[:, None] % 10 < [1, 0, 0], np.nan, turned_box(100_000)
    ),
    "Gaussian factors, mixed": hard_sample(3000, 0, marginal="gaussian")[0].numpy(),
    "nothing but Gaussians": draw().normal(size=(1000, 4)),
    "whole numbers": draw().integers(10, size=(1000, 3)),
    "a converter's counts": (1e7 * turned_box(1000)).round(),
    "a large offset": turned_box(1000) + 1.5e9,
}


@pytest.mark.parametrize("table", MEASURED.values(), ids=MEASURED)
def test_measurements_stay(table):
    assert idle_columns(pd.DataFrame(table)) == {}


def test_an_uneven_clock_is_found_after_a_shuffle_that_keeps_the_index():
    frame = pd.DataFrame(sensors(1000)).assign(elapsed=uneven(1000))
    assert list(idle_columns(frame.sample(frac=0.75, random_state=0))) == [7]


def test_a_flag_is_found_among_many_sensors():
    frame = pd.DataFrame(np.tile(sensors(1000), 6)).assign(flag=draw().random(1000) < 0.5)
    assert list(idle_columns(frame)) == [42]


def test_one_word_among_coarse_readings_is_named_and_doesnt_cost_the_column():
    frame = pd.DataFrame(sensors(1000)).assign(coarse=["ERR", *map(str, FIRST[1:].round() / 10)])
    with pytest.raises(ValueError, match="'ERR' in row 0"):
        idle_columns(frame)


def test_an_id_is_found_among_quantiles():
    frame = pd.DataFrame(MEASURED["uniform quantiles"]).reset_index()
    assert list(idle_columns(frame)) == [0]


def test_a_doubtful_column_stays_if_the_count_needs_it():
    frame = pd.DataFrame(turned_box(1000)).assign(bell=draw().normal(size=1000))
    assert (list(idle_columns(frame, 3)), list(idle_columns(frame, 4))) == ([3], [])
