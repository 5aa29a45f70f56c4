"""Steps 1 and 2, in the columns' own units or with equal spreads, whichever explains more."""

from dataclasses import dataclass

import numpy as np

from orthobook.arrays import Array
from orthobook.neighbours import links, nearest
from orthobook.unmixer.progress import Progress
from orthobook.unmixer.reading import MOST_FACTORS, Table
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.clean import Cleaned, Components, clean, principal_components
from orthobook.unmixer.steps.rows import column_spreads, sketch
from orthobook.unmixer.steps.survey import Survey, survey

_COMPARED, _NEIGHBOURS = 1500, 10  # rows
_BULK = 0.9  # of the variance


@dataclass(frozen=True)
class View:
    """A table, cleaned and surveyed under one metric."""

    metric: str
    cleaned: Cleaned
    components: Components
    found: Survey
    #: The number of factors, given or counted, and the codes among them that are loops.
    factors: int
    closed: list[int]
    #: The generator that it drew from, for the later steps.
    rng: np.random.Generator


def best_view(
    table: Table, metric: str, factors: int | None, loops: int | None, seed: int, progress: Progress
) -> View:
    """Each view draws from the seed afresh, so trying a second changes nothing in the first."""

    guessed = metric == "auto"

    def view(metric: str, most: int, loops: int | None = loops) -> View:
        rng, one_unit = np.random.default_rng(seed), metric == "euclidean"
        progress.begin("clean")
        cleaned = clean(table, rng, one_unit, factors or 1)
        if cleaned.different < 3:
            raise ValueError(f"Too few rows: only {cleaned.different} differ, strays aside.")
        chosen = cleaned.chosen[: min(cleaned.different, most)]
        components = principal_components(table.rows[chosen], rng, one_unit, guessed)
        progress.begin("survey")
        found = survey(components.points, factors or 0, loops or 0)
        count = factors or max(found.count.factors, loops or 0)
        closed = [code for code in found.loops if code < count][:loops]
        return View(metric, cleaned, components, found, count, closed, rng)

    # A table with a factor for each column needs no chart, and so a smaller survey does.
    columns = table.rows.shape[1]
    small = columns <= MOST_FACTORS and factors in (None, columns)
    most = settings.SURVEYED_IF_SQUARE if small else settings.SURVEYED
    best = view("euclidean" if guessed else metric, most)
    if guessed and _may_differ(table, best):
        plain, best = best, _better(table, best, view("diagonal", most))
        # Rescaling can shrink a loop's hole until it is missed. It is there all the same.
        if len(plain.closed) > len(best.closed):
            return view(best.metric, settings.SURVEYED, len(plain.closed))
    if small and best.factors < columns and best.cleaned.different > most:
        best = view(best.metric, settings.SURVEYED, loops)
    return best


def explained(places: Array, rows: Array) -> float:
    """The mean share of a column's variance that a row's neighbours in ``places`` predict."""
    near = nearest(places, _NEIGHBOURS)
    errors = (rows - links(near) @ rows / near.shape[1]).std(0) / column_spreads(rows)
    return float(1 - np.square(errors).clip(max=1).mean())


def _compared(table: Table, view: View) -> Array:
    return table.rows[view.cleaned.chosen[: min(view.cleaned.different, _COMPARED)]]


def _by_codes(table: Table, view: View) -> float:
    return explained(view.found.codes[view.factors - 1][:_COMPARED], _compared(table, view))


def _may_differ(table: Table, plain: View) -> bool:
    """Whether equal spreads could win, which spares most tables a second survey."""
    rows = _compared(table, plain)
    spreads = column_spreads(rows)
    if spreads.max() <= settings.UNEVEN * spreads.min():
        return False
    if len(spreads) <= settings.NARROW:
        return True
    # If many columns share the bulk of the variance, as pixels do, no few are drowning the rest.
    if np.sort(spreads**2)[-settings.NARROW :].sum() < _BULK * (spreads**2).sum():
        return False
    return explained(sketch(rows, spreads), rows) > _by_codes(table, plain) + settings.CLEARLY_MORE


def _better(table: Table, plain: View, rescaled: View) -> View:
    """The rescaled view, if it explains clearly more.

    As much will do for a few very unequal sensors, or if it shows a loop that the plain one hides.
    """
    gain = _by_codes(table, rescaled) - _by_codes(table, plain)
    if gain > settings.CLEARLY_MORE:
        return rescaled
    spreads = np.sort(column_spreads(_compared(table, plain)))[::-1]
    unequal = len(spreads) <= settings.NARROW and (
        spreads[0] > settings.UNEVEN * spreads[: rescaled.factors][-1]
        or spreads[0] > settings.VERY_UNEVEN * spreads[-1]
    )
    more_loops = len(rescaled.closed) - len(plain.closed)
    preferred = more_loops > 0 or (unequal and more_loops == 0)
    return rescaled if preferred and gain > -settings.NO_WORSE else plain
