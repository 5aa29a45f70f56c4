"""What can be measured on a trained VAE without the true factors."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from orthobook.geometry import column_cosines, damped_contrast
from orthobook.vae.fast import stand_in
from orthobook.vae.model import VAE
from orthobook.vae.networks import evaluating

#: A code is active if the variance of its posterior mean over the data exceeds this.
ACTIVE_VARIANCE = 0.01
JACOBIAN_POINTS = 128


@torch.no_grad()
def inspect(model: VAE, observations: ArrayLike | Tensor, beta: float) -> dict[str, float]:
    """Measure a model on held-out observations. Information is in nats an observation.

    - ``reconstruction``, ``kl``, ``elbo`` (minus their sum) and ``loss`` (with β, but no penalty).
    - ``active_units``: the codes whose posterior mean has a variance above 0.01.
    - ``total_correlation``: of a Gaussian fitted to draws from the posteriors, so it sees linear
      dependence only. ``mean_total_correlation`` is the same for the means of the active codes.
    - ``decoder_cosine``, ``encoder_cosine``: the mean absolute cosine between two active columns
      of the decoder's Jacobian, and two active rows of the encoder's. 0 if no two are active.
    - ``contrast``: the damped contrast of the decoder.

    Parameters
    ----------
    model
        A VAE. Its dropout and batch norm, if any, act as they do after training.
    observations
        Held-out observations ``(N, *shape)``.
    beta
        The β that it was trained with.

    Examples
    --------
    An untrained model uses none of its codes.

    >>> import torch
    >>> from orthobook.vae import VAE, inspect
    >>> inspect(VAE((6,), codes=2), torch.rand(100, 6), beta=1.0)["active_units"]
    0
    """
    with evaluating(model):
        measures = _measure(stand_in(model, "float32"), observations, beta)
    return {name: value.item() for name, value in measures.items()}


def _measure(model: VAE, observations: ArrayLike | Tensor, beta: float) -> dict[str, Tensor]:
    rows = model.as_rows(observations)
    noise = torch.as_tensor(np.random.default_rng(0).standard_normal((len(rows), model.codes)))
    draws, kl, reconstruction = [], [], []
    for x, epsilon in zip(rows.split(256), noise.to(rows).split(256), strict=True):
        codes, divergence = model.posterior(model.features(x), epsilon)
        draws.append(codes)
        kl.append(divergence)
        reconstruction.append(model.reconstruction(x, codes))
    rate, distortion = torch.cat(kl).mean(), torch.cat(reconstruction).mean()

    means = torch.as_tensor(model.encode(observations)).to(rows)
    active = means.var(0) > ACTIVE_VARIANCE
    decoder = model.decoder_jacobian(means[:JACOBIAN_POINTS])
    encoder = _encoder_jacobian(model, rows[:JACOBIAN_POINTS])
    return {
        "reconstruction": distortion,
        "kl": rate,
        "elbo": -distortion - rate,
        "loss": distortion + beta * rate,
        "active_units": active.sum(),
        "total_correlation": _gaussian_total_correlation(torch.cat(draws)),
        "mean_total_correlation": _gaussian_total_correlation(means[:, active]),
        "decoder_cosine": mean_cosine(decoder[..., active]),
        "encoder_cosine": mean_cosine(encoder.mT[..., active]),
        "contrast": damped_contrast(decoder, beta).mean(),
    }


@torch.enable_grad()
def _encoder_jacobian(model: VAE, rows: Tensor) -> Tensor:
    rows = rows.clone().requires_grad_()
    totals = model.posterior.mean(model.features(rows)).sum(0)
    gradients = [torch.autograd.grad(total, rows, retain_graph=True)[0] for total in totals]
    return torch.stack(gradients, dim=1)


def _gaussian_total_correlation(codes: Tensor) -> Tensor:
    if codes.shape[1] < 2:
        return codes.new_zeros(())
    return -codes.cpu().double().T.corrcoef().slogdet().logabsdet / 2


def mean_cosine(jacobians: Tensor) -> Tensor:
    count = jacobians.shape[-1]
    pairs = max(count * (count - 1) // 2, 1)
    return column_cosines(jacobians).triu(1).abs().sum((-2, -1)).mean() / pairs
