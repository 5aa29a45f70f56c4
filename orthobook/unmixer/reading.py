"""Turn a user's table into numbers, or say which column is in the way."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from scipy import sparse, stats
from torch import Tensor

from orthobook.arrays import Array, Mask, in_slabs
from orthobook.neighbours import Indices
from orthobook.plumbing import warn

MOST_FACTORS = 16
FEWEST_ROWS_A_FACTOR = 4
_ADVISED_ROWS_A_FACTOR = 100
_ADVISED_LEVELS = 10
_FLAT = 1e-5  # a relative thickness; float32's rounding alone makes a flat table about 1e-7 thick
_SQUARABLE = 1e-150, 1e150
#: A number as people write it: with commas, a currency before it, or a unit after it.
_NUMERAL = re.compile(
    r"\s*[^\w\s]{0,2}\s*\d([\d,]|\s\d{3}\b)*(\.[\d,]*)?([eE][-+]?\d+)?([^\d-]\D*)?"
)
_MOST_WORDS = 16
_CATEGORIES, _DATES, _WORDS = "holds categories", "holds dates or times", "holds text"
_FEWER_FACTORS = "Drop it, or set n_components below the number of columns."


@dataclass(frozen=True)
class Table:
    """Float64 ``rows``, with NaN for an empty cell, and what to call each column and row."""

    rows: NDArray[np.float64]
    labels: list[str]
    index: pd.Index

    @cached_property
    def gappy(self) -> Mask:
        """Which rows have an empty cell."""
        return np.concatenate([np.isnan(slab).any(1) for slab in in_slabs(self.rows)])

    def row_name(self, position: int) -> str:
        return _row_name(self.index[[position]].tolist()[0])

    def take(self, rows: Indices) -> "Table":
        return replace(self, rows=self.rows[rows], index=self.index[rows])

    def results(self, function: Callable[[Array], Array], rows: Indices, width: int) -> Array:
        """The function's results in those rows, and NaN in the others."""
        results = np.full((len(self.rows), width), np.nan)
        if len(rows):
            given = self.rows if len(rows) == len(self.rows) else self.rows[rows]
            results[rows] = function(given).reshape(len(rows), width)
        for lost in rows[np.isnan(results).any(1)[rows]][:1]:
            raise ValueError(
                f"{self.row_name(lost)} of X lies so far from the training rows that the model "
                "overflows. Repair or drop it."
            )
        return results


def _row_name(label: object) -> str:
    return f"row {label!r}" if isinstance(label, str) else f"row {label}"


def read_table(X: ArrayLike) -> Table:
    """An array, a data frame or nested lists, as numbers. ``X`` itself is never written to."""
    frame = as_frame(X)
    for count, what in zip(frame.shape, ("sample", "feature"), strict=True):
        if not count:
            raise ValueError(
                f"X has 0 {what}(s) (shape={frame.shape}) while a minimum of 1 is required."
            )
    labels = [f"column {name!r}" for name in frame.columns.tolist()]
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes):
        rows = np.ascontiguousarray(frame.to_numpy(np.float64))
    else:
        rows = np.empty(frame.shape)
        for position, (_, column) in enumerate(frame.items()):
            rows[:, position] = _as_numbers(column, labels[position])
    table = Table(rows, labels, frame.index)
    if (infinite := np.isinf(rows)).any():
        row, at = np.argwhere(infinite)[0]
        raise ValueError(f"{labels[at]} has infinity in {table.row_name(row)}. Repair or drop it.")
    return table


def not_numbers(frame: pd.DataFrame) -> dict[int, str]:
    """The positions of the columns of dates, categories or words, and what each holds.

    Numbers that were read as text are none of these, and :func:`read_table` says why they were.
    """
    kinds = {
        j: _kind(frame.iloc[:, j]) for j, own in enumerate(frame.dtypes) if own.kind not in "iuf"
    }
    return {j: kind for j, kind in kinds.items() if kind in (_CATEGORIES, _DATES, _WORDS)}


def other_labels(frame: pd.DataFrame) -> list[str]:
    """The columns' labels as text, unless they are positions, or names that scikit-learn checks."""
    labels = frame.columns.tolist()
    plain = labels == list(range(len(labels))) or all(isinstance(own, str) for own in labels)
    return [] if plain else [str(own) for own in labels]


def check_labels(frame: pd.DataFrame, fitted: list[str]) -> None:
    for given, wanted in zip(other_labels(frame), fitted, strict=False):
        if given != wanted:
            raise ValueError(f"X has column {given} where the fitted table had column {wanted}.")


def check_trainable(table: Table, factors: int | None) -> None:
    """Refuse a table that can't work. None is a count still unknown."""
    check_size(len(table.rows), table.rows.shape[1], factors or 1)
    _check_magnitude(table)


def check_square(table: Table) -> None:
    """With fewer factors than columns, a column may be constant or repeat another, as pixels do."""
    _check_levels(table)
    _check_copies(table)
    _check_sums(table)


def check_rows_left(rows: int, factors: int, remarks: list[str]) -> None:
    if rows < FEWEST_ROWS_A_FACTOR * factors:
        raise ValueError(
            f"Too few rows: {rows} are left. {' '.join(remarks)} Fill those values in, or drop the "
            "columns that have them."
        )


def warn_of_few_rows(rows: int, factors: int) -> None:
    if rows < _ADVISED_ROWS_A_FACTOR * factors:
        warn(
            f"{rows} rows are few for {factors} factors: below about "
            f"{_ADVISED_ROWS_A_FACTOR} rows a factor, expect the codes to depend on chance."
        )


def as_frame(X: ArrayLike) -> pd.DataFrame:
    """Any table as a data frame of the same types: its shape and names, without a large copy."""
    if isinstance(X, pd.DataFrame):
        return X
    if sparse.issparse(X):
        raise TypeError("Sparse data are not supported: convert X with X.toarray().")
    if isinstance(X, Tensor):
        X = (X.float() if X.dtype == torch.bfloat16 else X).numpy(force=True)
    if hasattr(X, "columns"):  # another library's frame: as one array, dates would become numbers
        frame: Any = X
        names = getattr(frame, "column_names", frame.columns)  # pyarrow's columns are the values
        return pd.DataFrame({name: np.asarray(frame[name]) for name in names}, copy=False)
    array = np.asanyarray(X)
    if array.dtype.kind in "SU":
        array = np.array(X, dtype=object)  # or one word in a list would make every column text
    if array.ndim != 2:
        raise ValueError(
            f"Expected a 2D table with a row for each sample, got shape {array.shape}. "
            "Reshape your data: for a single sample, use X.reshape(1, -1)."
        )
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    return pd.DataFrame(native, copy=False)


def _kind(column: pd.Series) -> str | None:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _CATEGORIES
    if pd.api.types.infer_dtype(column).startswith(("date", "time", "period")):
        return _DATES
    cells = [cell for cell in column.dropna().iloc[:1000].tolist() if not isinstance(cell, Number)]
    words = [word for cell in cells if (word := str(cell).strip())]
    half = (min(column.count(), 1000) - len(cells) + len(words)) / 2
    # Labels may look like numbers with a unit, as "1a" does. But there are few of them.
    lettered = [word for word in words if any(map(str.isalpha, word))]
    few = len(lettered) > half and len(set(lettered)) <= min(_MOST_WORDS, len(lettered) / 4)
    return _WORDS if few or sum(not _NUMERAL.fullmatch(word) for word in words) > half else None


def _as_numbers(column: pd.Series, label: str) -> NDArray[np.float64]:
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    if (kind := _kind(column)) in (_CATEGORIES, _DATES):
        raise ValueError(f"{label} {kind}, and not measurements. Drop it, or convert it.")
    if pd.api.types.infer_dtype(column) == "complex":
        raise ValueError(f"Complex data not supported: split {label} into two real columns.")
    text = np.array([isinstance(value, str | bytes) for value in column])
    if text.any():
        # A cell that holds only spaces is empty. One stray word makes pandas read a whole column
        # of numbers as text: show that word.
        column = column.astype(object).mask([str(value).strip() == "" for value in column])
        numbers = pd.to_numeric(column, errors="coerce")
        for row, word in column[(numbers.isna() & column.notna()).to_numpy()][:1].items():
            cure = "Repair it, or name it in read_csv's na_values."
            if kind == _WORDS:
                cure = "Drop it, or convert it."
            elif "," in str(word):
                cure = 'Tell read_csv what a comma means: decimal="," or thousands=",".'
            raise ValueError(f"{label} holds text, such as {word!r} in {_row_name(row)}. {cure}")
        column = numbers
    try:
        return column.to_numpy(object, na_value=np.nan).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{label} holds something that isn't a number: {error}") from None


def check_limit(columns: int, factors: int) -> None:
    """It needs only the shape, so images are refused unread."""
    if factors > max(columns, 1):
        raise ValueError(f"n_components={factors}, but X has only {columns} columns.")
    if factors > MOST_FACTORS:
        raise ValueError(
            f"{factors} factors are more than the limit of {MOST_FACTORS}. Set n_components to "
            f"the number of factors behind these {columns} columns, or leave it out."
        )


def check_size(rows: int, columns: int, factors: int) -> None:
    if columns < 2:
        raise ValueError("X has 1 feature(s), and there is nothing to unmix in fewer than 2.")
    check_limit(columns, factors)
    if rows < FEWEST_ROWS_A_FACTOR * factors:
        raise ValueError(
            f"Too few rows: X has {rows} sample(s) of {columns} columns. {factors} factor(s) need "
            f"at least {FEWEST_ROWS_A_FACTOR * factors}, and a useful fit needs hundreds."
        )


def is_constant(values: Array) -> bool:
    """A constant that was computed, as a sum of shares is, differs in its last bits."""
    return bool(np.ptp(values) <= 16 * np.spacing(np.abs(values).max()))


def _check_levels(table: Table) -> None:
    for label, column in zip(table.labels, table.rows.T, strict=True):
        levels = len(np.unique(column))
        if is_constant(column):
            raise ValueError(f"{label} is constant. Drop it.")
        if levels == 2:
            raise ValueError(
                f"{label} has only two values, and factors must be continuous. Drop it, or fit "
                "each of the two groups alone."
            )
        if levels < _ADVISED_LEVELS:
            warn(f"{label} has only {levels} distinct values; the model takes it for continuous.")


def _check_magnitude(table: Table) -> None:
    widths = np.nan_to_num(np.fmax.reduce(table.rows) - np.fmin.reduce(table.rows))
    widest = widths.argmax()
    if widths[widest] == 0:
        raise ValueError("Every column of X is constant.")
    if not _SQUARABLE[0] < widths[widest] < _SQUARABLE[1]:
        raise ValueError(
            f"{table.labels[widest]} has a range of {widths[widest]:.3g}, whose square doesn't "
            "fit in a float. Repair it, or multiply all the columns by one number."
        )


def _check_copies(table: Table) -> None:
    ranks = [stats.rankdata(column, "dense") for column in table.rows.T]
    for i, j in combinations(range(len(ranks)), 2):
        if np.ptp(ranks[i] - ranks[j]) == 0 or np.ptp(ranks[i] + ranks[j]) == 0:
            same = np.array_equal(table.rows[:, i], table.rows[:, j])
            relation = "a duplicate" if same else "a monotone function, so in effect a duplicate,"
            raise ValueError(
                f"{table.labels[j]} is {relation} of {table.labels[i]}. {_FEWER_FACTORS}"
            )


def _check_sums(table: Table) -> None:
    unit = table.rows - table.rows.mean(0)
    unit /= np.linalg.norm(unit, axis=0)
    # R's diagonal is what is left of each column once the earlier ones have explained their part.
    triangle = np.asarray(np.linalg.qr(unit, mode="r"))
    for j in np.flatnonzero(np.abs(triangle.diagonal()) < _FLAT)[:1]:
        weights = np.linalg.solve(triangle[:j, :j], triangle[:j, j])
        others = " and ".join(table.labels[i] for i in np.flatnonzero(np.abs(weights) > _FLAT))
        raise ValueError(f"{table.labels[j]} is a linear function of {others}. {_FEWER_FACTORS}")
