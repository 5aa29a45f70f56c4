"""A chart, if there is one, and then a flow: one map from observations to codes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from orthobook.arrays import Array
from orthobook.charts.chart import Chart, log_volume, loop_geometry, loop_radii
from orthobook.diagnostics import Report, diagnose, typical
from orthobook.flows import Flows
from orthobook.neighbours import Indices
from orthobook.unmixer.reading import Table
from orthobook.unmixer.steps.counting import last_fall
from orthobook.unmixer.steps.strays import Sieve

_MOST_ROWS_JUDGED, _MOST_ROWS_SCORED = 20_000, 1000
_REACHED = 1e-4  # of the data's spread


@dataclass(frozen=True)
class Record:
    """What a fit leaves behind besides its model."""

    #: The :meth:`Model.typical_score` of the training rows.
    log_likelihood: float
    candidates: list[dict[str, Any]]
    set_aside: dict[str, int]
    #: Measurements for the report that only the fit could make.
    findings: dict[str, float]
    #: The one that the fit used, which is never "auto".
    metric: str
    #: The survey's residual at each count from 1.
    residuals: list[float] = field(default_factory=list)
    #: For each code, its rank correlation with its match in each of the other candidates.
    agreements: list[list[float]] = field(default_factory=list)
    #: The labels of the first few columns that the fit leaves unexplained.
    missed: list[str] = field(default_factory=list)
    #: For each column that was set aside: its ``position``, ``label`` and ``reason``, and the
    #: ``fill`` that decoding gives it, if any.
    idle: list[dict[str, Any]] = field(default_factory=list)
    #: A data frame's labels, as text, if scikit-learn doesn't check them because they aren't text.
    labels: list[str] = field(default_factory=list)

    @property
    def unexplained(self) -> float:
        """The survey's residual at its own count."""
        return self.residuals[last_fall(self.residuals) - 1] if self.residuals else 0.0


@dataclass(frozen=True)
class Model:
    """Its methods take finite rows, without the columns that were set aside.

    The chart's loops come first, and pass by the flow. If all the codes are loops, there is none.
    """

    flows: Flows | None
    chart: Chart | None
    sieve: Sieve | None = None

    @property
    def loops(self) -> int:
        return len(loop_radii(self.chart))

    def usable(self, table: Table) -> Indices:
        """The rows with no empty cell and no placeholder."""
        caught = self.sieve.catches(table.rows) if self.sieve else False
        return np.flatnonzero(~(table.gappy | caught))

    def transform(self, rows: Array) -> Array:
        return self._codes(self._coordinates(rows))

    def inverse_transform(self, codes: Array) -> Array:
        angles, others = np.hsplit(codes, [self.loops])
        if self.flows:
            others = self.flows.inverse_transform(others)[0].numpy()
        points = np.hstack([angles * loop_radii(self.chart), others])
        return self.chart.inverse_transform(points).numpy() if self.chart else points

    def log_prob(self, rows: Array) -> Array:
        return self._log_prob(rows, self._coordinates(rows))

    def typical_score(self, rows: Array, usable: Indices) -> float:
        return typical(self.log_prob(rows[some(usable, _MOST_ROWS_SCORED)]))

    def diagnose(self, rows: Array, usable: Indices, record: Record) -> Report:
        are_its_own = math.isclose(self.typical_score(rows, usable), record.log_likelihood)
        rows = rows[some(usable, _MOST_ROWS_JUDGED)]
        points = self._coordinates(rows)
        log_probs = self._log_prob(rows, points)
        return diagnose(
            self._codes(points),
            self._contrast(points),
            log_probs,
            training_log_likelihood=typical(log_probs) if are_its_own else record.log_likelihood,
            residuals=None if self.chart is None else self.chart.residual(rows).numpy(),
            findings=record.findings,
            unexplained=record.unexplained,
            # After a chart, a diagonal metric is learned as a full one.
            metric="full" if self.chart and record.metric == "diagonal" else record.metric,
            missed=record.missed,
            loops=self.loops,
        )

    def _codes(self, points: Array) -> Array:
        arcs, others = np.hsplit(points, [self.loops])
        angles = np.angle(np.exp(1j * arcs / loop_radii(self.chart)))
        intervals = self.flows.transform(others)[0].numpy() if self.flows else others
        return np.hstack([angles, intervals])

    def _contrast(self, points: Array) -> Array:
        contrast = self.flows.contrast(points[:, self.loops :])[0] if self.flows else 0
        if self.chart and self.loops:
            contrast = contrast + loop_geometry(self.chart, torch.from_numpy(points))[1]
        return np.asarray(contrast)

    def _log_prob(self, rows: Array, points: Array) -> Array:
        """Each loop is taken for uniform, and for independent of the other codes."""
        volume = log_volume(self.chart, torch.from_numpy(points)) if self.chart else 0
        inner = self.flows.log_prob(points[:, self.loops :])[0] if self.flows else 0
        if self.chart and rows.shape == points.shape:
            # This surface is no thinner than the space, so a row that it misses has no density.
            inner = inner - (self.chart.residual(rows) / _REACHED).square()
        return np.asarray(inner - volume) - np.log(2 * np.pi * loop_radii(self.chart)).sum()

    def _coordinates(self, rows: Array) -> Array:
        return rows if self.chart is None else self.chart.transform(rows).numpy()


def some(rows: NDArray[Any], most: int) -> NDArray[Any]:
    """All the rows, or a fixed random choice of them if they are many."""
    if len(rows) <= most:
        return rows
    return rows[np.random.default_rng(0).choice(len(rows), most, replace=False)]
