"""Before step 1: find the columns that measure nothing, such as an ID, a clock or pure noise.

Some signs are sure. Others fit a measurement too, and count only while enough columns are left
without those that show them.
"""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.preprocessing import PolynomialFeatures

from orthobook.arrays import Array
from orthobook.diagnostics import face_fill
from orthobook.unmixer.reading import not_numbers, read_table
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.rows import column_spreads, projected

#: Why a column is set aside, by its position.
Reasons = dict[int, str]

CONSTANT, NOISE = "is constant", "is noise, unrelated to the other columns"
_RISES, _UNIQUE = (
    "only rises, or only falls, as a clock does",
    "has evenly spaced values, as an ID does",
)
_COUNTS, _UNIX = "numbers the rows, as an ID does", "has the values of a Unix time"

_ROWS_SEARCHED = 1000, 10_000  # in a wide table, and in a narrow one
_FEWEST_ROWS, _FEWEST_FOR_NOISE = 20, 300
_UNIX_SECONDS = 1e9, 2.5e9  # from 2001 to 2049
_MOST_LABELS, _FINER = 16, 5  # values; and how many times as many the typical column has
_FOLLOWS, _AXES = 0.8, 6  # a share of variance, explained from so many principal axes
_SOFT, _BY_CHANCE = 0.45, 4.0  # a face's fill; standard errors


def idle_columns(frame: pd.DataFrame, factors: int = 1) -> Reasons:
    """The columns that a fit of at least so many factors should leave out."""
    idle = not_numbers(frame)
    searched = np.clip(2**20 // max(frame.shape[1], 1), *_ROWS_SEARCHED)
    numeric = [j for j in range(frame.shape[1]) if j not in idle]
    if not numeric or len(frame) < _FEWEST_ROWS:
        return idle
    sample = read_table(frame.iloc[:: -(-len(frame) // searched), numeric]).rows
    columns = dict(zip(numeric, np.asfortranarray(sample).T, strict=True))
    idle |= {j: "is mostly empty" for j in numeric if np.isnan(columns[j]).mean() > 0.5}
    whole = np.ones(len(sample), bool)
    for j in columns.keys() - idle.keys():
        whole &= ~np.isnan(columns[j])
    if whole.sum() < _FEWEST_ROWS:
        return idle

    with np.errstate(all="ignore"):  # huge values have a check of their own
        for search in (_ids, _labels, _noise):
            left = {j: column[whole] for j, column in columns.items() if j not in idle}
            if len(left) < 2 or (search is not _ids and len(left) > settings.NARROW):
                break
            found = search(left)
            if len(left) - len(found) < max(factors, 2):
                found = {j: why for j, why in found.items() if why in (_COUNTS, _UNIX)}
            idle |= found
    return dict(sorted(idle.items()))


def _ids(columns: dict[int, Array]) -> Reasons:
    """A sorted or rank-transformed measurement shows an ID's signs. But it follows from the other
    columns, or has their spread."""
    least = min(abs(column).max() for column in columns.values())
    signs = {j: sign for j, column in columns.items() if (sign := _sign_of_id(column, least))}
    plain = [column for j, column in columns.items() if j not in signs]
    if not signs:
        return {}
    if len(plain) < 2:  # perhaps a table of ranks, whose columns all have one spread
        spreads = {j: columns[j].std() for j in signs}
        usual = np.median(list(spreads.values()))
        ranks = [j for j in signs if 0.8 < spreads[j] / usual < 1.25 and not _runs(columns[j])]
        return {j: why for j, why in signs.items() if j not in ranks or len(ranks) < 2}
    others = np.column_stack(plain)
    widths = column_spreads(others)

    def measures(column: Array) -> bool:
        spreads = np.r_[widths, column.std()]
        return spreads.max() < settings.UNEVEN * spreads.min() or _share(column, others) > _FOLLOWS

    return {
        j: why for j, why in signs.items() if why in (_COUNTS, _UNIX) or not measures(columns[j])
    }


def _sign_of_id(column: Array, least: float) -> str | None:
    """``least`` is the magnitude of the table's smallest column, which a Unix time dwarfs."""
    ordered = np.sort(column)
    for per_second in 1, 1e3, 1e6, 1e9:
        first, last = ordered[[0, -1]] / per_second
        if _UNIX_SECONDS[0] < first < last - 60 and last < _UNIX_SECONDS[1] and least < first / 100:
            return _UNIX
    # This outlasts a shuffle. Of n random values, the closest two are some n times closer than is
    # typical; they keep 60 times that distance in less than one table in a billion.
    gaps = np.diff(ordered)
    if gaps.min() * len(gaps) > min(60, len(gaps) / 2) * np.median(gaps):
        return _COUNTS if _is_whole(column) else _UNIQUE
    return _RISES if _runs(column) else None


def _runs(column: Array) -> bool:
    """Ties are allowed, and so are a few late rows, or the restart where two files were joined."""
    steps = np.diff(column)
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    return bool(max(rises, falls) >= max(10, 20 * min(rises, falls)))


def _labels(columns: dict[int, Array]) -> Reasons:
    levels = {j: len(np.unique(column)) for j, column in columns.items()}
    most = min(_MOST_LABELS, np.median(list(levels.values())) / _FINER)
    found = {}
    for j, column in columns.items():
        # A constant that was computed, as a sum of shares is, differs in its last bits.
        if np.ptp(column) <= 16 * np.spacing(abs(column).max()):
            found[j] = CONSTANT
        elif levels[j] <= most and (levels[j] == 2 or _is_whole(column)):
            found[j] = f"has only {levels[j]} values, as labels do"
    return found


def _noise(columns: dict[int, Array]) -> Reasons:
    """Columns that are unrelated to the rest, and are no factor that one sensor alone measures.

    A factor stops at sharp edges, where noise thins out. Serial numbers stop sharply too, but are
    whole and never repeat, in a table of fractions.
    """
    table = np.column_stack(list(columns.values()))
    serial = [_is_whole(column) and len(np.unique(column)) == len(table) for column in table.T]
    low, middle, high = np.quantile(table, [0.1, 0.5, 0.9], axis=0)
    table = table[(abs(table - middle) <= 5 * (high - low)).all(1)]  # without placeholders
    if len(table) < _FEWEST_FOR_NOISE:
        return {}
    found = {}
    for at, j in enumerate(columns):
        numbered = serial[at] and sum(map(_is_whole, table.T)) < len(columns) / 2
        suspect = numbered or face_fill(table[:, [at]]) < _SOFT
        if suspect and _unrelated(table[:, at], np.delete(table, at, 1)):
            found[j] = _COUNTS if numbered else NOISE
    return found


def _unrelated(column: Array, others: Array) -> bool:
    """Whether neither the column nor its square follows the others by more than chance would.

    In a turned box no column is correlated with another. But its square is, with their size.
    """
    axes = _whitened(others)
    size = np.square(axes).sum(1)
    score = stats.norm.ppf(stats.rankdata(column) / (len(column) + 1))
    if abs(np.corrcoef(score**2, size)[0, 1]) * np.sqrt(len(column)) > _BY_CHANCE:
        return False
    terms = np.hstack([_quadratic(axes), axes[:, _AXES:]])
    limit = stats.chi2.isf(stats.norm.sf(_BY_CHANCE), terms.shape[1]) / len(column)
    return all(_fitted_share(target, terms) < limit for target in (score, score**2))


def _share(column: Array, others: Array) -> float:
    """The share of its variance that a quadratic in the others explains."""
    return _fitted_share(column, _quadratic(_whitened(others)))


def _fitted_share(target: Array, terms: Array) -> float:
    return float((terms @ np.linalg.lstsq(terms, target, rcond=None)[0]).var() / target.var())


def _quadratic(axes: Array) -> Array:
    return PolynomialFeatures(2).fit_transform(axes[:, :_AXES])


def _whitened(table: Array) -> Array:
    points = np.nan_to_num(projected(table - table.mean(0), column_spreads(table)))
    axes, spreads, _ = np.linalg.svd(points, full_matrices=False)
    return axes[:, spreads >= 1e-6 * spreads[0]] * np.sqrt(len(table))


def _is_whole(column: Array) -> bool:
    return bool((column == column.round()).all())
