"""Before step 1: find the columns that measure nothing, such as an ID, a clock or pure noise.

Some signs are sure. Others fit a measurement too, and count only while enough columns are left
without those that show them.
"""

import numpy as np
import pandas as pd
from scipy import stats

from orthobook.arrays import Array
from orthobook.neighbours import Indices
from orthobook.unmixer.reading import is_constant, not_numbers, read_table
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.relations import looks_like_noise, unrelated, unshared
from orthobook.unmixer.steps.rows import column_spreads

#: Why each column is set aside, by its position.
Reasons = dict[int, str]
Columns = dict[int, Array]

CONSTANT, NOISE = "is constant", "looks like noise, unrelated to the other columns"
_RISES = "only rises, or only falls, as a clock does"
_SPACED = "has evenly spaced values, as a clock does"
_COUNTS, _UNIX = "numbers the rows, as an ID does", "has the values of a Unix time"

_ROWS_SEARCHED = 1000, 10_000  # in a wide table, and in a narrow one
_FEWEST_ROWS, _FEWEST_FOR_NOISE = 20, 300
_UNIX_SECONDS = 1e9, 2.5e9  # from 2001 to 2049
_FOLLOWS = 0.2  # the most of a column's variance that the others may leave
_EVEN = -1.0  # an excess kurtosis; a clock's is −1.2
_FLAGS, _MOST_LABELS, _FINER = 4, 12, 5  # values; and how many times as many a typical column has
_MOST_LABELS_IF_WIDE = 4  # columns; more are coarse pixels


def idle_columns(frame: pd.DataFrame, factors: int = 1) -> Reasons:
    """The columns that a fit of at least so many factors should leave out."""
    idle = not_numbers(frame)
    numeric = [j for j in range(frame.shape[1]) if j not in idle]
    if not numeric or len(frame) < _FEWEST_ROWS:
        return idle
    sample = read_table(frame.iloc[_sampled(frame), numeric]).rows
    gaps = np.isnan(sample)
    empty = gaps.mean(0) > 0.5
    idle |= {j: "is mostly empty" for j in np.compress(empty, numeric).tolist()}
    if (gappy := gaps.any(1, where=~empty)).any():
        sample = sample[~gappy]
    sample = np.asfortranarray(sample)

    for search in (_ids, _labels, _noise):
        left = {j: column for j, column in zip(numeric, sample.T, strict=True) if j not in idle}
        if len(left) < 2 or len(sample) < _FEWEST_ROWS:
            break
        with np.errstate(all="ignore"):  # huge values have a check of their own
            found = search(left)
        if len(left) - len(found) < max(factors, 2):
            found = {j: why for j, why in found.items() if why in (_COUNTS, _UNIX)}
        idle |= found
    return dict(sorted(idle.items()))


def _sampled(frame: pd.DataFrame) -> Indices:
    """Some rows, in the order of the index, which remembers the log's through a shuffle."""
    ordered = frame.index.is_unique and frame.index.dtype.kind in "iM"
    order = frame.index.argsort() if ordered else np.arange(len(frame))
    count = min(np.clip(2**20 // frame.shape[1], *_ROWS_SEARCHED), len(frame))
    return order[np.sort(np.random.default_rng(0).choice(len(frame), count, replace=False))]


def _ids(columns: Columns) -> Reasons:
    least = min(abs(column).max() for column in columns.values())
    signs = {j: sign for j, column in columns.items() if (sign := _sign_of_id(column, least))}
    if not signs:
        return {}
    if len(columns) - len(signs) < 2:  # perhaps a table of ranks, whose columns have one spread
        spreads = {j: columns[j].std() for j in signs}
        usual = np.median(list(spreads.values()))
        ranks = [j for j in signs if 0.8 < spreads[j] / usual < 1.25 and not _runs(columns[j])]
        return {j: why for j, why in signs.items() if j not in ranks or len(ranks) < 2}
    others = _without(columns, *signs)
    return {j: why for j, why in signs.items() if not _measures(columns[j], why, others)}


def _sign_of_id(column: Array, least: float) -> str | None:
    """``least`` is the magnitude of the table's smallest column, which a Unix time dwarfs."""
    values = np.unique(column)
    for per_second in 1, 1e3, 1e6, 1e9:
        first, last = values[[0, -1]] / per_second
        if _UNIX_SECONDS[0] < first < last - 60 and last < _UNIX_SECONDS[1] and least < first / 100:
            return _UNIX
    # Of n random values, the closest two are some n times closer than is typical, or many tie.
    # They keep 60 times that distance, with no ties, in less than one table in a billion.
    gaps, ties = np.diff(values), len(column) - len(values)
    if ties < len(gaps) and gaps.min() * len(gaps) > (
        min(60, len(gaps) / 2) + 30 * ties
    ) * np.median(gaps):
        return _COUNTS if _is_whole(column) else _SPACED
    return _RISES if _runs(column) else None


def _measures(column: Array, sign: str, others: Array) -> bool:
    """Whether a column with an ID's sign is a measurement that was sorted, swept or ranked."""
    if sign == _COUNTS or (sign == _UNIX and _runs(column)):
        return False
    if unshared(column, others).var() < _FOLLOWS:
        return True
    spreads = np.r_[column_spreads(others), column.std()]
    one_unit = bool(spreads.max() < settings.UNEVEN * spreads.min())
    if unrelated(column, others):
        return one_unit and sign == _RISES
    return one_unit or (sign == _RISES and stats.kurtosis(column) > _EVEN)


def _runs(column: Array) -> bool:
    """Ties are allowed, and so are a few late rows, or the restart where two files were joined."""
    steps = np.diff(column)
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    return bool(max(rises, falls) >= max(10, 20 * min(rises, falls)))


def _labels(columns: Columns) -> Reasons:
    levels = {j: len(np.unique(column)) for j, column in columns.items()}
    most = min(_MOST_LABELS, np.median(list(levels.values())) / _FINER)
    coarse, found = [j for j in columns if levels[j] <= most], {}
    if len(columns) > settings.NARROW:  # pixels may be constant, or seldom lit
        commonest = {j: np.unique(columns[j], return_counts=True)[1].max() for j in coarse}
        coarse = [j for j in coarse if commonest[j] < 0.9 * len(columns[j])]
        coarse = coarse if len(coarse) <= _MOST_LABELS_IF_WIDE else []
    else:
        found = {j: why for j, column in columns.items() if (why := _stuck(column))}
    for j in set(coarse) - set(found):
        column, others = columns[j], _without(columns, j)
        apart = _is_whole(column) and unshared(column, others).var() > _FOLLOWS
        if levels[j] <= _FLAGS or apart or unrelated(column, others):
            found[j] = f"has only {levels[j]} values, as labels do"
    return found


def _stuck(column: Array) -> str | None:
    values, counts = np.unique(column, return_counts=True)
    if is_constant(values):
        return CONSTANT
    usual, rest = values[counts.argmax()], np.delete(values, counts.argmax())
    far = abs(rest - usual).min() > settings.FAR * np.ptp(rest) > 0
    return f"mostly holds {usual:g}" if far and 2 * counts.max() >= counts.sum() else None


def _noise(columns: Columns) -> Reasons:
    """Columns that are unrelated to the rest, and are no factor that one sensor alone measures.

    Serial numbers are spread as a factor is. But they are whole and never repeat, among fractions.
    """
    if len(columns) > settings.NARROW or len(next(iter(columns.values()))) < _FEWEST_FOR_NOISE:
        return {}
    found, fractions = {}, sum(map(_is_whole, columns.values())) < len(columns) / 2
    for j, column in columns.items():
        serial = fractions and _is_whole(column) and len(np.unique(column)) == len(column)
        low, middle, high = np.quantile(column, [0.1, 0.5, 0.9])
        readings = column[abs(column - middle) <= 5 * (high - low)]  # without placeholders
        suspect = serial or (high > low and looks_like_noise(readings))
        if suspect and unrelated(column, _without(columns, j)):
            found[j] = _COUNTS if serial else NOISE
    return found


def _without(columns: Columns, *left_out: int) -> Array:
    return np.column_stack([column for j, column in columns.items() if j not in left_out])


def _is_whole(column: Array) -> bool:
    return bool((column == column.round()).all())
