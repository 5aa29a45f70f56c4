"""The ``vae-64`` study: the posterior ablation on dSprites at full size, and the estimator."""

import time
from functools import partial
from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from orthobook import metrics
from orthobook.datasets import DSprites
from orthobook.datasets.grid import Factors
from orthobook.studies import vae_scoring as scoring
from orthobook.studies.study import Row, Study, StudyError, each_seed, grid
from orthobook.studies.vae_training import ARMS, train_vae
from orthobook.unmixer import OrthogonalUnmixer

_SPRITES = DSprites.rendered()
#: The factors that are neither a class nor a loop, by their columns.
ORDERED = {name: _SPRITES.factor_names.index(name) for name in ("scale", "x", "y")}


def banded_factors(num: int, band: float, random_state: RandomState) -> Factors:
    """Factors whose scale and x keep near their diagonal, after Träuble et al. (2021).

    With both running from 0 to 1, a pair has weight exp(−(scale − x)² / 2 band²).
    """
    pair = [ORDERED["scale"], ORDERED["x"]]
    scales, places = (np.linspace(0, 1, _SPRITES.factors_num_values[i]) for i in pair)
    weights = np.exp(-((scales[:, None] - places) ** 2) / (2 * band**2))
    cells = random_state.choice(weights.size, num, p=weights.ravel() / weights.sum())
    factors = _SPRITES.sample_factors(num, random_state)
    factors[:, pair] = np.column_stack(np.unravel_index(cells, weights.shape))
    return factors


def training_factors(settings: dict[str, Any], seed: int) -> Factors:
    """Each seed has images of its own, which all arms share."""
    random_state = RandomState([seed, 1])
    if "band" in settings:
        return banded_factors(settings["points"], settings["band"], random_state)
    return _SPRITES.sample_factors(settings["points"], random_state)


def sample(settings: dict[str, Any], seed: int) -> tuple[NDArray, NDArray, Factors, Factors]:
    """Training and held-out rows of pixels; the ordered factors, and all five for MIG's rows.

    The held-out factors are always independent, so a perfect model loses nothing to a band.
    """
    if settings["dataset"] != ("dsprites5_correlated" if "band" in settings else "dsprites5"):
        raise StudyError("the dataset is 'dsprites5', or with a band 'dsprites5_correlated'")
    seen = _SPRITES.sample_observations_from_factors(training_factors(settings, seed))
    factors, images = _SPRITES.sample(3 * settings["score_points"] // 2, RandomState(0))
    flat = seen.reshape(len(seen), -1), images.reshape(len(images), -1)
    return *flat, factors[:, list(ORDERED.values())], factors[: settings["score_points"]]


def _run(settings: dict[str, Any], seed: int, device: str) -> Row:
    seen, images, ordered, _ = sample(settings, seed)
    factors, start = _SPRITES.sample_factors(len(images), RandomState(0)), time.process_time()
    codes: NDArray
    if settings["arm"] == "unmixer":
        options = {"steps": settings["steps"], "device": device, "progress": False}
        unmixer = OrthogonalUnmixer(settings["codes"], random_state=seed, **options).fit(seen)
        row, codes = {"fit_seconds": time.process_time() - start}, unmixer.transform(images)
        row |= scoring.table_scores(codes, factors, settings)
    else:
        seen, images = (x.reshape(-1, *_SPRITES.observation_shape) for x in (seen, images))
        model, row = train_vae(seen, settings, seed, device)
        row["fit_seconds"], codes = time.process_time() - start, model.encode(images)
        row |= scoring.vae_scores(model, _SPRITES, factors, settings)
        draws = scoring.posterior_draws(model, images, random_state := RandomState(0))
        row["told_from_prior"] = scoring.told_from_prior(draws, random_state)

    found = np.abs(metrics.match(codes, ordered).correlations)
    row |= {f"{name}_correlation": value for name, value in zip(ORDERED, found, strict=True)}
    if seed < settings.get("full_dci_seeds", 0):
        whole = settings | {name: scoring.FULL[name] for name in ("dci_points", "dci_stages")}
        row["full_dci"] = scoring.dci_scores(codes, factors, whole)["dci"]
    return row | {"mcc": found.mean()}


job = partial(each_seed, _run)

# The library's settings but for DCI's points and stages, which would cost minutes a model.
_SCORES: dict[str, Any] = dict(
    score_points=10_000, discrete_sap=True, dci_points=2000, dci_classes=40, dci_stages=10
)
_SHARED: dict[str, Any] = dict(points=20_000, **_SCORES)
#: Chosen by the diagonal arm's loss, on seeds from 1000 up.
SCHEDULE: dict[str, Any] = dict(beta=4.0, anneal=15.0, width=64, steps=4000, rate=8e-3, clip=200.0)
_VAE: dict[str, Any] = dict(arm=list(ARMS), **SCHEDULE)
_UNMIXER: dict[str, Any] = dict(arm="unmixer", codes=3, steps=OrthogonalUnmixer().steps)
_INDEPENDENT: dict[str, Any] = dict(dataset="dsprites5", full_dci_seeds=1, **_SHARED)
_CORRELATED: dict[str, Any] = dict(dataset="dsprites5_correlated", band=0.2, **_SHARED)

STUDY = Study(
    name="vae-64",
    summary="Small networks on all of dSprites: few codes, correlation, and the estimator",
    cells=[
        *grid(**_VAE, codes=10, votes=10_000, voters=64, **_INDEPENDENT),
        *grid(**_VAE, codes=3, **_INDEPENDENT),
        *grid(**_UNMIXER, **_INDEPENDENT),
        *grid(**_VAE, codes=10, **_CORRELATED),
        *grid(**_UNMIXER, **_CORRELATED),
    ],
    seeds=10,
    job=job,
    core_minutes=132,
    sample=sample,
    problem=("dataset", "band", "points", "score_points"),
)
