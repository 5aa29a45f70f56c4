"""What a study is: a grid of settings, some seeds, and a function that trains and scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from numpy import ndarray

Value = bool | int | float | str
Settings = Mapping[str, Value]
Row = Mapping[str, Value | ndarray]


class StudyError(ValueError):
    """A request that can't be met, with a message of one line that says why."""


@dataclass(frozen=True)
class Study:
    """One table of results, with a row for each cell and seed.

    ``job(settings, seeds, device)`` gets one cell, a list of seeds and a device's name. It returns
    one flat dict of scores for each seed, in their order. A row may depend on the cell and on its
    own seed, but not on the other seeds. For a run that diverged, return ``{"failed": True}`` and
    leave the scores out; an exception is taken for a bug, and stops the study. A NumPy array
    among the scores is stored beside the table, for :func:`load_arrays`.

    The runner adds the settings and ``seed`` to each row. Unless the job gives them, it also adds
    ``failed`` (false) and ``seconds`` (the job's CPU time, shared between its seeds). No setting
    may have one of those three names, or ``cell``, and no score may have a setting's.

    Examples
    --------
    >>> from orthobook.studies import Study
    >>> def job(settings, seeds, device):
    ...     return [{"score": settings["dim"] * seed} for seed in seeds]
    ...
    >>> study = Study("toy", "A product", [{"dim": 2}, {"dim": 3}], 5, job, core_minutes=0)
    >>> study.job(study.cells[1], [0, 1], "cpu")
    [{'score': 0}, {'score': 3}]
    """

    name: str
    #: One line for ``orthobook list``.
    summary: str
    #: Flat dicts that hold every hyperparameter that matters. They needn't have the same keys.
    cells: Sequence[Settings]
    #: Each cell is run with the seeds ``range(seeds)``.
    seeds: int
    #: A module-level function, so that other processes can import it.
    job: Callable[..., Sequence[Row]]
    #: The measured cost of the whole study.
    core_minutes: float
    #: The most seeds that one job is given.
    stack: int = 1
    #: If true, the job also gets ``folder=``: a directory of its own that survives an
    #: interruption, and is deleted once the job's rows are stored.
    checkpoints: bool = False
    #: ``sample(settings, seed)`` gives the training rows, the held-out rows and their factors.
    #: With it and ``problem``, :func:`benchmark` can score other methods on the same data. A fourth
    #: array, of class labels for the first held-out rows or for all, adds the MIG of those rows.
    sample: Callable[..., tuple[Any, ...]] | None = None
    #: The settings that decide what ``sample`` gives. The others belong to the method.
    problem: Sequence[str] = ()
    #: How many seeds a cell gets, if not all get ``seeds``. A cell with none is run only on
    #: request: with ``--seeds``, and an ``--only`` that leaves no cell that has some.
    seeds_by_cell: Callable[[Settings], int] | None = None

    def seeds_of(self, cell: Settings) -> range:
        """The seeds that this cell is run with by default."""
        return range(self.seeds_by_cell(cell) if self.seeds_by_cell else self.seeds)


def split(
    draw: Callable[..., tuple[Any, Any]], settings: Settings, seed: int
) -> tuple[Any, Any, Any]:
    """``partial(split, draw)`` is a ``sample``, if ``draw(settings, seed)`` gives rows and factors.

    The first ``points`` rows are for training, and the rest are held out.
    """
    (x, z), cut = draw(settings, seed), int(settings["points"])
    return x[:cut], x[cut:], z[cut:]


def each_seed(
    fit: Callable[..., Row], settings: Settings, seeds: list[int], *args: Any, **options: Any
) -> list[Row]:
    """``partial(each_seed, fit)`` is a job, if ``fit(settings, seed, device)`` gives one row."""
    rows = []
    for seed in seeds:
        try:
            rows.append(fit(settings, seed, *args, **options))
        except FloatingPointError:
            rows.append({"failed": True})
    return rows


def grid(**axes: Value | list[Value] | tuple[Value, ...]) -> list[dict[str, Value]]:
    """Every combination of the settings given as lists, with the others held fixed.

    >>> from orthobook.studies.study import grid
    >>> grid(dim=[3, 6], steps=100)
    [{'dim': 3, 'steps': 100}, {'dim': 6, 'steps': 100}]
    """
    choices = [values if isinstance(values, list | tuple) else [values] for values in axes.values()]
    return [dict(zip(axes, values, strict=True)) for values in product(*choices)]
