"""The ``instruments`` study: the estimator, told nothing, on tables as people log them."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from orthobook import metrics
from orthobook.studies.logged import IDLE, INSTRUMENTS, log
from orthobook.studies.rivals import fastica
from orthobook.studies.study import Row, Study, each_seed, grid
from orthobook.unmixer import OrthogonalUnmixer


def _fit_and_score(settings: dict[str, Any], seed: int, device: str) -> Row:
    name, cut = settings["data"], settings["points"]
    table, z = log(name, settings["latents"], cut + settings["held_out"], seed)
    row: dict[str, Any] = {"true": z.shape[1]}
    if settings["method"] == "ours":
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            unmixer = OrthogonalUnmixer(random_state=seed, device=device, progress=False)
            codes = unmixer.fit(table[:cut]).transform(table[cut:])
        row |= {"found": unmixer.n_components_, "loops_found": unmixer.kinds_.count("loop")}
        row |= {"metric": unmixer.metric_, "dropped_right": set(unmixer.dropped_) == set(IDLE)}
        row["verdict"] = unmixer.diagnose(table[cut:]).verdict
    else:  # FastICA, with a person to clean the table and count the factors for it
        x = table.drop(columns=list(IDLE))
        x = ((x - x[:cut].mean()) / x[:cut].std()).to_numpy()
        unmixing = fastica(x[:cut][np.isfinite(x[:cut]).all(1)], seed, z.shape[1])
        codes = (x[cut:] - unmixing.mean_) @ unmixing.components_.T

    # With too few codes, a fit scores 0.
    whole, scores = np.isfinite(codes).all(1), np.zeros(z.shape[1])
    if codes.shape[1] >= z.shape[1]:
        loops = range(INSTRUMENTS[name][1])
        scores = abs(metrics.match(codes[whole], z[cut:][whole], loops=loops).correlations)
    return row | {"mcc": scores.mean(), "worst": scores.min()}


STUDY = Study(
    name="instruments",
    summary="The estimator with no argument, on logs with mixed units, gaps, IDs and noise",
    cells=grid(
        data=list(INSTRUMENTS),
        latents=["independent", "dependent"],
        points=3000,
        held_out=1000,
        method=["fastica", "ours"],
    ),
    seeds=5,
    job=partial(each_seed, _fit_and_score),
    core_minutes=8,
)
