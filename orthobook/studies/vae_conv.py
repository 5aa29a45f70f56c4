"""The ``vae-conv`` study: the paper's Table 1, with the networks of Locatello et al. (2019)."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from orthobook import metrics
from orthobook.datasets import DSprites, Shapes3D
from orthobook.datasets.grid import FactorGrid
from orthobook.plumbing import replacing
from orthobook.studies.study import Row, Settings, Study, StudyError, each_seed, grid
from orthobook.studies.vae_scoring import FULL, codes_of, least_leaning, traversals, vae_scores
from orthobook.studies.vae_training import ARMS
from orthobook.vae import VAE, Objective, Schedule, checkpoints, inspect, train
from orthobook.vae.inspection import ACTIVE_VARIANCE, mean_cosine

_DATA: dict[tuple[str, str], Callable[[], FactorGrid]] = {
    ("dsprites", "drawn"): DSprites.rendered,
    ("shapes3d_imitation", "drawn"): Shapes3D.imitation,
    ("dsprites", "official"): DSprites,
    ("shapes3d", "official"): Shapes3D,
}


def _run(settings: dict[str, Any], seed: int, device: str, folder: Path) -> Row:
    if (source := (settings["dataset"], settings["images"])) not in _DATA:
        raise StudyError(f"dataset and images must be one of {list(_DATA)}, not {source}")
    data, posterior = _DATA[source](), ARMS[settings["arm"]][0]
    options: dict[str, Any] = dict(network="convolutional", seed=seed)
    if count := settings.get("average_points"):
        options["average"] = data.sample_observations(count, RandomState(1)).mean(0)
    model = VAE(data.observation_shape, posterior, **options).to(device)
    factors = data.sample_factors(3 * settings["score_points"] // 2, RandomState(0))
    scored, checkpoint = factors[: settings["score_points"]], folder / f"{seed}.pt"

    row: dict[str, Any] = _train_and_watch(model, data, scored, settings, seed, checkpoint)
    row["precision"] = checkpoints.read(checkpoint)["precision"]
    row |= vae_scores(model, data, factors, settings)
    return row | _turn(model, codes_of(data, model.encode, scored), scored, pictures=seed == 0)


def _train_and_watch(
    model: VAE, data: FactorGrid, factors: NDArray, settings: dict[str, Any], seed: int, file: Path
) -> dict[str, NDArray]:
    """The rate is constant, so a run can pause to be scored, and go on as if it hadn't."""
    beta, steps, every = settings["beta"], settings["steps"], settings["pause"]
    objective = Objective(beta, ARMS[settings["arm"]][1])
    guards = {name: settings[name] for name in ("clip", "flow_rate")}
    precision = "float32" if settings["float32"] else None
    options: dict[str, Any] = dict(seed=seed, checkpoint=file, precision=precision)
    images = data.sample_observations_from_factors(factors[: settings["pause_points"]])
    notes = file.with_suffix(".json")
    points = json.loads(notes.read_bytes()) if notes.exists() else []

    # The last pause is never skipped, since that is where a finished model is read back.
    pauses = [*range(every, steps, every), steps]
    for index in range(min(len(points), len(pauses) - 1), len(pauses)):
        schedule = Schedule(pauses[index], settings["rate"], decay=False, **guards)
        losses = train(model, data.sample_observations, objective, schedule, **options)
        measures = inspect(model, images, beta)
        point = {name: measures[name] for name in ("loss", "active_units", "decoder_cosine")}
        point |= {"steps": pauses[index], "training_loss": losses[-every:].mean().item()}
        points[index:] = [
            point | {"mig": metrics.mig(codes_of(data, model.encode, factors), factors)}
        ]
        with replacing(notes) as draft:
            draft.write(json.dumps(points).encode())
    return {f"{name}_curve": np.array([point[name] for point in points]) for name in points[0]}


def _turn(model: VAE, codes: NDArray, factors: NDArray, pictures: bool) -> dict[str, Any]:
    """Scores before and after the rotation of the active codes whose columns lean least."""
    if codes.var(0).max() <= ACTIVE_VARIANCE:
        return {}
    rotation, columns = least_leaning(model, codes)

    row: dict[str, Any] = {}
    for prefix, turn in {"": np.eye(model.codes, dtype=np.float32), "turned_": rotation}.items():
        new = codes @ turn
        used = np.flatnonzero(new.var(0) >= min(ACTIVE_VARIANCE, new.var(0).max()))
        row[f"{prefix}active_mig"] = metrics.mig(new[:, used], factors)
        row[f"{prefix}information"] = metrics.mutual_information(new, factors)
        row[f"{prefix}variances"] = new.var(0)
        if pictures:
            row[f"{prefix}traversals"] = traversals(model.decode, codes, turn)
    row["turned_mig"] = metrics.mig(new, factors)
    row["turned_cosine"] = mean_cosine(columns[..., used])
    return row


def _seeds(cell: Settings) -> int:
    if cell["images"] == "official":
        return 0
    if cell["float32"]:
        return 6
    if int(cell["steps"]) >= 100_000 or "average_points" not in cell:
        return 1
    return 5 if cell["arm"] == "flow_orthogonal" else 10


job = partial(each_seed, _run)

_SCORES: dict[str, Any] = FULL | dict(discrete_sap=True, pause_points=1000)
# The rates, and subtracting the average image, were chosen by the loss on seeds from 1000 up.
_PLAIN: dict[str, Any] = dict(beta=4.0, steps=10_000, rate=1e-3, flow_rate=1e-4, clip=1000.0)
_PLAIN |= _SCORES | dict(float32=False, pause=1000, votes=500)
_SHORT = _PLAIN | dict(average_points=2000)
# Locatello's schedule. The clip only guards against a flow posterior's rare huge gradients.
_LOCATELLO = _PLAIN | _SCORES | dict(steps=300_000, rate=1e-4, clip=1e5, pause=5000)
_LOCATELLO["beta"] = [1.0, 2.0, 4.0, 6.0, 8.0, 16.0]
_PAIR: dict[str, Any] = dict(dataset="dsprites", images="drawn", arm=["diagonal", "flow"])
_OFFICIAL: dict[str, Any] = dict(dataset=["dsprites", "shapes3d"], images="official", arm=[*ARMS])

STUDY = Study(
    name="vae-conv",
    summary="Diagonal, flow and penalised flow posteriors: 64 × 64 images, Locatello's networks",
    cells=[
        *grid(dataset=["dsprites", "shapes3d_imitation"], images="drawn", arm=[*ARMS], **_SHORT),
        *grid(**_PAIR, **_PLAIN),
        *grid(**_PAIR, **_SHORT | dict(float32=True)),
        *grid(**_PAIR, **_SHORT | dict(steps=100_000)),
        *grid(**_OFFICIAL, **_SHORT),
        *grid(**_OFFICIAL, **_LOCATELLO),
    ],
    seeds=10,
    seeds_by_cell=_seeds,
    job=job,
    core_minutes=1300,
    checkpoints=True,
)
