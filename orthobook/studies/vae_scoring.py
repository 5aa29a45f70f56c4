"""The scores that the VAE studies record, and how many points each may use."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.random import RandomState
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from orthobook import metrics
from orthobook.datasets.grid import FactorGrid
from orthobook.geometry import best_rotation
from orthobook.metrics.interventions import GroundTruth
from orthobook.vae import VAE, inspect
from orthobook.vae.inspection import ACTIVE_VARIANCE, JACOBIAN_POINTS

Encode = Callable[[Any], NDArray]

#: The protocol of Locatello et al. (2019). No factor of theirs has more than 40 classes.
FULL: dict[str, Any] = dict(
    score_points=10_000, dci_points=10_000, dci_classes=40, dci_stages=100, votes=10_000, voters=64
)
#: A few seconds a model. MIG, modularity and SAP are as above; the others are rougher.
QUICK: dict[str, Any] = dict(
    score_points=10_000, dci_points=1000, dci_classes=8, dci_stages=10, votes=200, voters=16
)
_CHUNK = 256  # images at a time


def vae_scores(
    model: VAE, data: FactorGrid, factors: NDArray, settings: Mapping[str, Any]
) -> dict[str, float]:
    """Every score of a VAE, on the images of these factors. With no ``votes``, two are left out."""
    row = table_scores(codes_of(data, model.encode, factors), factors, settings)
    if votes := settings.get("votes"):
        # Encode each image once, if the votes would look at more images than there are.
        if votes * settings["voters"] * 4 > len(data):
            row |= intervention_scores(EncodedGrid(data, model.encode), np.asarray, settings)
        else:
            row |= intervention_scores(data, model.encode, settings)
    images = data.sample_observations_from_factors(factors[:4000])
    return row | inspect(model, images, settings["beta"])


def table_scores(codes: NDArray, factors: NDArray, settings: Mapping[str, Any]) -> dict[str, float]:
    """Scores for class labels ``factors``. The first ``score_points`` rows train; the rest test."""
    cut, discrete = settings["score_points"], settings.get("discrete_sap", False)
    test = (codes[cut:], factors[cut:]) if discrete else None
    return {
        "mig": metrics.mig(codes[:cut], factors[:cut]),
        **dci_scores(codes, factors, settings),
        "sap": metrics.sap(codes[:cut], factors[:cut], discrete=discrete, test=test),
        "modularity": metrics.modularity(codes[:cut], factors[:cut]),
    }


def dci_scores(codes: NDArray, factors: NDArray, settings: Mapping[str, Any]) -> dict[str, float]:
    cut, few = settings["score_points"], settings["dci_points"]
    sizes = factors.max(axis=0) + 1
    merged = factors * np.minimum(sizes, settings["dci_classes"]) // sizes
    test = codes[cut:], merged[cut:]
    dci = metrics.dci(codes[:few], merged[:few], test=test, stages=settings["dci_stages"])
    return dict(zip(("dci", "completeness", "informativeness"), dci, strict=True))


def intervention_scores(
    data: GroundTruth, encode: Encode, settings: Mapping[str, Any]
) -> dict[str, float]:
    """The BetaVAE and FactorVAE scores, from ``votes`` batches of ``voters``, and half as many."""
    votes = settings["votes"]
    sizes = {"batch_size": settings["voters"], "num_train": votes, "num_eval": votes // 2}
    spread = min(5 * votes, 10_000)
    return {
        "beta_vae_score": metrics.beta_vae_score(data, encode, RandomState(0), **sizes),
        "factor_vae_score": metrics.factor_vae_score(
            data, encode, RandomState(0), num_variance_estimate=spread, **sizes
        ),
    }


def codes_of(data: FactorGrid, encode: Encode, factors: NDArray) -> NDArray:
    """The codes of these factors' images, without holding all the images at once."""
    chunks = np.split(factors, range(_CHUNK, len(factors), _CHUNK))
    return np.vstack([encode(data.sample_observations_from_factors(part)) for part in chunks])


@torch.no_grad()
def least_leaning(model: VAE, codes: NDArray) -> tuple[NDArray, torch.Tensor]:
    """The rotation of the active codes whose columns lean least, and all columns after it."""
    columns = model.decoder_jacobian(
        torch.as_tensor(codes[:JACOBIAN_POINTS]).to(model.centre)
    ).cpu()
    rotation = np.eye(model.codes, dtype=np.float32)
    if len(active := np.flatnonzero(codes.var(0) > ACTIVE_VARIANCE)):
        rotation[np.ix_(active, active)] = best_rotation(columns.numpy()[..., active])
    return rotation, columns @ torch.as_tensor(rotation)


def traversals(decode: Encode, codes: NDArray, turn: NDArray, frames: int = 7) -> NDArray[np.uint8]:
    """Pictures ``(d, frames, *shape)``: each of ``codes @ turn`` moves, and the others stay still.

    They stay at the codes' mean. The one that moves goes 1.5 standard deviations each way.
    """
    reaches = np.linspace(-1.5, 1.5, frames)[:, None] * (codes @ turn).std(0)
    moved = codes.mean(0) + reaches.T[:, :, None] * turn.T[:, None]
    pictures = np.stack([decode(row.astype(np.float32)) for row in moved])
    return np.rint(255 * pictures).astype(np.uint8)


class EncodedGrid(FactorGrid):
    """A data set with each image replaced by its codes.

    At full size, the intervention scores look at each of dSprites' images about four times.
    """

    def __init__(self, data: FactorGrid, encode: Encode) -> None:
        sizes = data.factors_num_values
        every = np.indices(sizes).reshape(len(sizes), -1).T
        self._codes = codes_of(data, encode, every).reshape(*sizes, -1)
        super().__init__(data.factor_names, sizes, self._codes.shape[-1:])

    def observe(self, factors: NDArray) -> NDArray:
        return self._codes[tuple(factors.T)]


@torch.no_grad()
def posterior_draws(model: VAE, images: NDArray, random_state: RandomState) -> NDArray:
    """One draw from each image's posterior."""
    rows = model.as_rows(images)
    noise = torch.as_tensor(random_state.standard_normal((len(rows), model.codes))).to(rows)
    return model.posterior(model.features(rows), noise)[0].cpu().numpy()


def told_from_prior(draws: NDArray, random_state: RandomState) -> float:
    """How often a small network tells held-out draws from standard normal ones: ½ if they match.

    Unlike trees, a network finds a pattern as easily along a slant as along an axis.
    """
    both = np.stack([draws, random_state.standard_normal(draws.shape)], axis=1).astype(np.float32)
    points, labels = both.reshape(-1, draws.shape[1]), np.tile([0, 1], len(draws))
    cut = 2 * (2 * len(draws) // 3)
    judge = MLPClassifier((64, 64), learning_rate_init=3e-3, max_iter=20, random_state=random_state)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        judge.fit(points[:cut], labels[:cut])
    return float(judge.score(points[cut:], labels[cut:]))
