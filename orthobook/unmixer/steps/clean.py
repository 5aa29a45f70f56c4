"""Step 1: set aside the rows that no continuous law explains, and put the rest in one unit."""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from orthobook.arrays import Array
from orthobook.neighbours import Indices
from orthobook.unmixer.reading import Table, check_rows_left
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.relations import looks_like_noise, unshared
from orthobook.unmixer.steps.rows import column_spreads, distinct, originals, sketch
from orthobook.unmixer.steps.strays import Sieve, find_isolated, find_placeholders

_ROUNDING = 1e-6
_REGRESSED, _FEWEST_REGRESSED = 2000, 300  # rows


@dataclass(frozen=True)
class Cleaned:
    """The numbers of the rows to use, in random order but for copies, which come last."""

    chosen: Indices
    #: How many of them differ by more than a hair.
    different: int
    set_aside: dict[str, int]
    sieve: Sieve
    #: What the user should hear about the rows that were left out.
    remarks: list[str]


@dataclass(frozen=True)
class Components:
    """Rows along their principal axes: ``rows ≈ points @ axes.T * scale + centre``."""

    centre: Array
    #: One number, or one for each column. The points' root mean square length is 1.
    scale: Array
    axes: Array
    points: Array


def clean(
    table: Table, rng: np.random.Generator, one_unit: bool = True, factors: int = 1
) -> Cleaned:
    """Leave out rows with an empty cell or a placeholder, and isolated ones."""
    drawn = rng.permutation(len(table.rows))[: settings.MOST_ROWS]
    gappy = table.gappy[drawn]
    whole, remarks = drawn[~gappy], _about_gaps(table, drawn[gappy], len(drawn))
    check_rows_left(len(whole), factors, remarks)

    rows = table.rows[whole]
    sieve = find_placeholders(rows, one_unit)
    caught = sieve.catches(rows)
    kept = whole[~caught]
    remarks += _about_placeholders(table, sieve, whole[caught], len(drawn))
    check_rows_left(len(kept), factors, remarks)

    units = 1.0 if one_unit else column_spreads(table.rows[kept[: settings.SURVEYED]])
    points, (first, copy_of) = sketch(rows, units)[~caught], distinct(table.rows[i] for i in kept)
    isolated = find_isolated(points[first])[copy_of]
    first = first[~isolated[first]]
    first = first[originals(points[first])]
    copies = np.setdiff1d(np.flatnonzero(~isolated), first)
    counts = {"empty": gappy.sum(), "placeholder": caught.sum(), "isolated": isolated.sum()}
    set_aside = {kind: int(count) for kind, count in counts.items()}
    return Cleaned(kept[np.r_[first, copies]], len(first), set_aside, sieve, remarks)


def _about_gaps(table: Table, rows: Indices, of: int) -> list[str]:
    if not len(rows):
        return []
    column = np.isnan(table.rows[rows.min()]).argmax()
    return [
        f"Set aside {len(rows):,} of {of:,} rows for their empty cells (NaN). For one, "
        f"{table.labels[column]} is empty in {table.row_name(rows.min())}."
    ]


def _about_placeholders(table: Table, sieve: Sieve, rows: Indices, of: int) -> list[str]:
    if not len(rows):
        return []
    values = table.rows[rows.min()]
    column = sieve.culprit(values)
    return [
        f"Set aside {len(rows):,} of {of:,} rows as placeholders: they, or a value in them, repeat "
        "far more than those around, or lie far from all the rest. For one, "
        f"{table.labels[column]} has the value {values[column]:g} in {table.row_name(rows.min())}."
    ]


def principal_components(
    copy: Array, rng: np.random.Generator, one_unit: bool, guessed: bool = False
) -> Components:
    """It changes ``copy`` in place, as that may be most of the memory.

    If it is only ``guessed`` that the units differ, a narrow column may be a weak sensor instead.
    """
    count, seed = min(settings.MOST_AXES, *copy.shape), int(rng.integers(2**31))
    centre, units = copy.mean(0), np.array(1.0) if one_unit else column_spreads(copy)
    copy -= centre
    if not one_unit:
        copy /= units
        weights = _shared_weights(copy, count, seed)
        if guessed:
            weights *= _signal_weights(copy[:_REGRESSED])
        copy *= weights
        units = units / weights
    scale = np.linalg.norm(copy) / math.sqrt(len(copy)) or 1.0
    axes = randomized_svd(copy, count, n_iter=1, random_state=seed)[2].T
    return Components(centre, scale * units, axes, copy @ axes / scale)


def check_span(components: Components, dim: int, labels: list[str]) -> None:
    spreads = components.points.std(0)
    if (rank := (spreads > _ROUNDING * spreads[0]).sum()) < dim:
        widest = labels[abs(components.axes[:, 0]).argmax()]
        raise ValueError(
            f"the rows span only {rank} dimension(s), too few for {dim} factor(s), if we leave out "
            f"those that are a million times narrower than {widest}. Ask for fewer; or if that "
            "column has a unit of its own, drop or rescale it."
        )


def _signal_weights(standard: Array) -> Array:
    """Among a few sensors that mostly agree, shrink a weak one until its noise is like theirs.

    With a full spread, that noise would pass for a factor.
    """
    rows, count = standard.shape
    if count > settings.NARROW or rows < _FEWEST_REGRESSED:
        return np.ones(count)
    left = np.array([unshared(standard[:, j], np.delete(standard, j, 1)) for j in range(count)])
    sizes = left.std(1)
    bearable = max(settings.BEARABLE_NOISE, 2 * np.median(sizes))
    noisy = [
        size > bearable and looks_like_noise(own) for size, own in zip(sizes, left, strict=True)
    ]
    return np.where(noisy, bearable / sizes.clip(bearable), 1)


def _shared_weights(standard: Array, count: int, seed: int) -> Array:
    """Shrink the columns that share nothing with the rest, until together they weigh as two do.

    One such column may be a factor of its own, but dozens are noise.
    """
    _, spreads, axes = randomized_svd(standard, count, n_iter=1, random_state=seed)
    # No singular value of independent columns goes much beyond this.
    shared = spreads > np.sqrt(standard.shape).sum()
    own = 1 - np.square(spreads[shared]) @ np.square(axes[shared]) / len(standard)
    return np.sqrt(1 - own + own / max(own.sum() / 2, 1))
