"""The way of a table through the five steps."""

from dataclasses import replace

import numpy as np
import torch

from orthobook.arrays import Array
from orthobook.descent import one_thread
from orthobook.plumbing import warn
from orthobook.unmixer import findings
from orthobook.unmixer.model import Model, Record
from orthobook.unmixer.progress import Progress
from orthobook.unmixer.reading import (
    MOST_FACTORS,
    Table,
    check_size,
    check_square,
    warn_of_few_rows,
)
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.charting import chart
from orthobook.unmixer.steps.choose import Candidate, choose
from orthobook.unmixer.steps.clean import check_span
from orthobook.unmixer.steps.flow import Training, flow, split
from orthobook.unmixer.steps.survey import Survey
from orthobook.unmixer.steps.units import View, best_view

_MOST_NAMED = 5  # columns
_MARKS = (
    *("base", "start", "steps", "log_likelihood", "contrast"),
    *("face", "non_gaussianity", "score", "agreement"),
)


def fit_model(
    table: Table, factors: int | None, loops: int | None, seed: int, training: Training, shown: bool
) -> tuple[Model, Record, int]:
    """The model, its record, and its number of factors. The survey settles what is left open."""
    with Progress(shown) as progress, torch.inference_mode(False), torch.enable_grad():
        view = best_view(table, training.metric, factors, loops, seed, progress)
        _check(table, view, counted=factors is None)
        found, chosen, rng = view.found, view.cleaned.chosen, view.rng
        components = replace(view.components, points=found.points)
        checks = findings.of_the_table(components, found, view.factors, view.closed)
        training, missed = replace(training, metric=view.metric), []

        if view.factors == table.rows.shape[1] and not view.closed:
            fitted, points = None, table.rows[chosen]
        else:
            dim, device = view.factors, training.device
            fitted, points = chart(components, found, dim, rng, device, progress, view.closed)
            checks["tears"] = findings.tears(components.points, found.near, fitted, points)
            missed = findings.unexplained_columns(table, chosen, fitted, points)
            training = replace(
                training,
                # A change of the columns' units stretches a chart along axes that aren't its own.
                metric="euclidean" if view.metric == "euclidean" else "full",
                share=settings.AFTER_A_CHART,
            )

        candidates = _candidates(points[:, len(view.closed) :], found, training, rng, progress)
        model = Model(candidates[0].flows if candidates else None, fitted, view.cleaned.sieve)
        record = Record(
            model.typical_score(table.rows, model.usable(table)),
            [_marks(each) | {"chosen": each is candidates[0]} for each in candidates],
            view.cleaned.set_aside,
            checks | findings.of_the_choice(candidates) | {"unexplained columns": len(missed)},
            view.metric,
            found.residuals,
            np.transpose([each.agreements for each in candidates[1:]]).tolist(),
            missed[:_MOST_NAMED],
        )
    return model, record, view.factors


def _check(table: Table, view: View, counted: bool) -> None:
    """Refuse what the survey shows can't work, and warn of what is doubtful."""
    count, chosen, columns = view.found.count, view.cleaned.chosen, table.rows.shape[1]
    if counted and count.endless:
        raise ValueError(
            "The factors can't be counted: the rows vary in ever more directions. There may be "
            f"more than the limit of {MOST_FACTORS}, or too much noise for {len(chosen):,} rows. "
            "To fit some of them all the same, set n_components."
        )
    check_size(len(chosen), columns, view.factors)
    if view.factors == columns:
        check_square(table.take(chosen))
    else:
        check_span(view.components, view.factors, table.labels)

    for remark in view.cleaned.remarks:
        warn(f"{remark} Such rows get NaN for their codes.")
    if counted and not count.clear:
        warn(
            "The number of factors is unclear: the residual falls with no sharp end, as it does "
            f"under a nuisance or with too few rows. This fit takes {view.factors}, and there may "
            "be more or fewer. Look at counts_, and set n_components if you know better."
        )
    warn_of_few_rows(len(chosen), view.factors)


def _candidates(
    points: Array, found: Survey, training: Training, rng: np.random.Generator, progress: Progress
) -> list[Candidate]:
    """Flows for the intervals, the best first. If every code is a loop, there are none."""
    if not points.size:
        return []
    seen, held_out = split(points, rng)
    with one_thread():
        entries = flow(seen, found.near, training, rng, progress)
    progress.begin("choose")
    candidates = choose(entries, seen, held_out, training.penalty)
    if candidates[0].flows.failed.all():
        raise FloatingPointError("training diverged; look for outliers, or lower the penalty")
    return candidates


def _marks(candidate: Candidate) -> dict[str, float | str]:
    return {name: getattr(candidate, name) for name in _MARKS}
