"""The ``robustness`` study: the estimator on harder and harder data, and what ``diagnose`` said."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from orthobook import metrics
from orthobook.arrays import Array
from orthobook.studies.marking import fit_and_mark
from orthobook.studies.study import Row, Settings, Study, Value, each_seed, grid, split
from orthobook.synthetic import hard_sample, make_problem
from orthobook.unmixer import OrthogonalUnmixer

_PLAIN_DATA: dict[str, Value] = {
    **{"marginal": "uniform", "arc": 90, "correlation": 0.0, "uniform_share": 0.0},
    **{"ranges": 1, "condition": 1.0, "noise": 0.0, "outliers": 0.0},
}
_FIT: dict[str, Any] = dict(
    points=10_000, held_out=5_000, penalty=1.0, steps=OrthogonalUnmixer().steps
)
_PLAIN = _PLAIN_DATA | _FIT


def _draw(settings: Settings, seed: int) -> tuple[Array, Array]:
    size = int(settings["points"]) + int(settings["held_out"])
    if "dim" in settings:
        problem = make_problem(int(settings["dim"]), "qd", "strong", str(settings["latents"]), seed)
        x, z = (part.numpy() for part in problem.sample(size, seed))
    else:
        data: dict[str, Any] = {name: settings[name] for name in _PLAIN_DATA}
        x, z = (part.numpy() for part in hard_sample(size, seed, **data))
    return x * np.geomspace(1, float(settings.get("unit_ratio", 1)), x.shape[1]), z


sample = partial(split, _draw)


def _fit_and_score(settings: dict[str, Any], seed: int, device: str) -> Row:
    options = {name: settings[name] for name in ("metric", "penalty", "steps") if name in settings}
    seen, x, z = sample(settings, seed)
    return {"raw_mcc": metrics.mcc(x, z), **fit_and_mark(seen, x, z, seed, device, **options)}


def _sweep(name: str, setting: str, values: Sequence[Value], **fixed: Value) -> list[Settings]:
    return [{"sweep": name, **_PLAIN, **fixed, setting: value} for value in values]


_MARGINALS = ["dome", "gaussian", "skewed", "peaked", "log-uniform"]

job = partial(each_seed, _fit_and_score)

STUDY = Study(
    name="robustness",
    summary="The estimator on harder data, until it breaks, and the verdicts of diagnose",
    cells=[
        {"sweep": "plain", **_PLAIN},
        *_sweep("marginal", "marginal", _MARGINALS),
        *_sweep("arc", "arc", [180, 300]),
        *_sweep("skewed arc", "arc", [180, 300], marginal="skewed"),
        *_sweep("ranges", "ranges", [100]),
        *_sweep("outliers", "outliers", [0.005]),
        *_sweep("dependence", "correlation", [0.5, 0.7, 0.9]),
        *_sweep("dependence, corners filled", "correlation", [0.9], uniform_share=0.25),
        *_sweep("dependence, skewed", "correlation", [0.5], marginal="skewed"),
        *_sweep("dependence, gaussian", "correlation", [0.5], marginal="gaussian"),
        *_sweep("noise", "noise", [0.05, 0.2, 0.4]),
        *_sweep("rows", "points", [30, 100, 300, 1000]),
        *_sweep("orthogonality", "condition", [1.25, 1.5, 3.0, 10.0]),
        *_sweep("orthogonality, learned", "metric", ["full"], condition=10.0),
        *_sweep(
            "units", "metric", ["euclidean", "diagonal", "auto"], correlation=0.5, unit_ratio=100
        ),
        *grid(sweep="factors", dim=[6, 9], latents=["independent", "dependent"], **_FIT),
    ],
    seeds=5,
    job=job,
    core_minutes=16,
    sample=sample,
    problem=(*_PLAIN_DATA, "unit_ratio", "dim", "latents", "points", "held_out"),
)
