"""A variational autoencoder with a standard normal prior and a choice of posterior."""

import math
from collections.abc import Sequence
from operator import index

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
from torch.nn import functional

from orthobook.arrays import refuse_masked
from orthobook.vae import networks
from orthobook.vae.posteriors import DiagonalPosterior, FlowPosterior

_POSTERIORS = {"diagonal": DiagonalPosterior, "flow": FlowPosterior}
_CHUNK = 256  # rows at a time, to bound the memory that encoding takes


class VAE(nn.Module):
    """A variational autoencoder, with the book's networks or with yours.

    Parameters
    ----------
    shape
        The shape of one observation.
    posterior
        "diagonal", or "flow" for one that can tilt.
    codes
        The number of codes.
    network
        The book's networks: "mlp", or "convolutional" (Locatello et al., 2019).
    width
        The width of the "mlp".
    encoder
        Your own module, from observations ``(N, *shape)`` to features of any shape. The VAE adds
        the last layer, which gives the posterior.
    decoder
        Your own module, from ``(N, codes)`` to ``(N, *shape)`` or flat rows. For Bernoulli pixels
        it gives logits, so leave out the last sigmoid. Your modules are trained in place, and the
        VAE takes their device and precision.
    noise
        The standard deviation of a Gaussian likelihood. Without it, pixels are Bernoulli.
    average
        The average observation. Given it, both networks work with differences from it, and so
        learn sooner.
    seed
        Models with the same seed start as the same function, whatever their posterior. Your own
        modules keep the weights that they have.

    Examples
    --------
    >>> import torch
    >>> from torch import nn
    >>> from orthobook.vae import VAE
    >>> encoder = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Tanh())
    >>> decoder = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 64))
    >>> model = VAE((1, 8, 8), codes=2, encoder=encoder, decoder=decoder)
    >>> model.decode(model.encode(torch.rand(5, 1, 8, 8))).shape
    (5, 1, 8, 8)
    """

    centre: Tensor
    offset: Tensor

    def __init__(
        self,
        shape: Sequence[int],
        posterior: str = "diagonal",
        *,
        codes: int = 10,
        network: str = "mlp",
        width: int = 128,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        noise: float | None = None,
        average: ArrayLike | Tensor | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if posterior not in _POSTERIORS:
            raise ValueError(f"posterior must be 'diagonal' or 'flow', not {posterior!r}")
        if network not in ("mlp", "convolutional"):
            raise ValueError(f"network must be 'mlp' or 'convolutional', not {network!r}")
        if noise is not None and not 0 < noise < math.inf:
            raise ValueError(f"noise must be positive, or None for Bernoulli pixels, not {noise!r}")
        shape, codes, width = tuple(map(index, shape)), index(codes), index(width)
        noise = None if noise is None else float(noise)
        self.shape, self.codes, self.noise, self._seed = shape, codes, noise, int(seed)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self._seed)
            if network == "mlp":
                self.encoder, self.decoder = networks.mlp(shape, codes, width)
            else:
                self.encoder, self.decoder = networks.convolutional(shape, codes)
                width = networks.CONVOLUTIONAL_FEATURES
            if encoder is not None:
                self.encoder, width = networks.adopt_encoder(encoder, shape)
            if decoder is not None:
                self.decoder = networks.adopt_decoder(decoder, shape, codes, noise is None)
            # Drawn before the posterior, so that it is the same for both kinds.
            published = network == "convolutional" and encoder is None
            head = networks.convolutional_head(codes) if published else None
            self.posterior = _POSTERIORS[posterior](width, codes)
            if head is not None:
                self.posterior.head.load_state_dict(head)

        centre = offset = torch.zeros(math.prod(shape))
        if average is not None:
            centre = torch.as_tensor(average, dtype=torch.float32).flatten()
            if len(centre) != math.prod(shape) or not centre.isfinite().all():
                raise ValueError(f"average must be one finite observation, of shape {self.shape}")
            offset = centre.logit(eps=1e-3) if noise is None else centre
        self.register_buffer("centre", centre.clone())
        self.register_buffer("offset", offset.clone())
        own = nn.ModuleList(part for part in (encoder, decoder) if part is not None)
        if (like := next(own.parameters(), None)) is not None:
            self.to(like)

    @property
    def seed(self) -> int | None:
        """The seed of its first weights. None for a model that was pickled without one."""
        return getattr(self, "_seed", None)

    def as_rows(self, observations: ArrayLike | Tensor) -> Tensor:
        """Observations ``(N, *shape)`` as flat rows, on the model's device."""
        x = _as_tensor(observations)
        if x.shape[1:] != self.shape:
            raise ValueError(f"expected a batch of {self.shape} observations, not {tuple(x.shape)}")
        if self.noise is None and (x >= 2).any():
            raise ValueError(
                f"Bernoulli pixels run from 0 to 1, and these reach {x.max():g}: divide the "
                "images by 255, or give the VAE a noise for a Gaussian likelihood"
            )
        return x.to(self.centre).flatten(1)

    def features(self, rows: Tensor) -> Tensor:
        """What the posterior is conditioned on."""
        return self.encoder(rows - self.centre)

    def reconstruction(self, rows: Tensor, codes: Tensor) -> Tensor:
        """−log p(x | codes) for each row, summed over pixels."""
        outputs = self.decoder(codes) + self.offset
        if self.noise is None:
            losses = functional.binary_cross_entropy_with_logits(outputs, rows, reduction="none")
            return losses.sum(-1)
        return -torch.distributions.Normal(outputs, self.noise, False).log_prob(rows).sum(-1)

    @torch.no_grad()
    def encode(self, observations: ArrayLike | Tensor) -> NDArray[np.float32]:
        """The posterior means ``(N, codes)``: the representation that the metrics score."""
        chunks = self.as_rows(observations).split(_CHUNK)
        with networks.evaluating(self):
            return torch.cat([self.posterior.mean(self.features(x)) for x in chunks]).cpu().numpy()

    @torch.no_grad()
    def decode(self, codes: ArrayLike | Tensor) -> NDArray[np.float32]:
        """The expected observation for each row of codes."""
        with networks.evaluating(self):
            outputs = self.decoder(torch.as_tensor(codes).to(self.centre)) + self.offset
        means = outputs.sigmoid() if self.noise is None else outputs
        return means.unflatten(1, self.shape).cpu().numpy()

    def decoder_jacobian(self, codes: Tensor) -> Tensor:
        """The decoder's Jacobians ``(N, pixels, codes)``, with each pixel in units of its noise.

        A Bernoulli pixel with mean p has standard deviation √(p(1 − p)). In these units JᵀJ is
        the Fisher information that an image holds about its codes. Dropout and batch norm act as
        they do after training.
        """
        outputs, columns = networks.outputs_and_columns(self.decoder, codes)
        if self.noise is not None:
            return columns.mT / self.noise
        # √(p(1 − p)), in a form whose gradient stays finite when p rounds to 0 or 1.
        tail = (-(outputs + self.offset).abs() / 2).exp()
        return (columns * (tail / (1 + tail.square()))[:, None]).mT


def _as_tensor(observations: ArrayLike | Tensor) -> Tensor:
    if isinstance(observations, Tensor):
        return observations
    refuse_masked(observations)
    try:
        array = observations if isinstance(observations, np.ndarray) else np.array(observations)
        return torch.as_tensor(array.copy() if min(array.strides, default=0) < 0 else array)
    except (TypeError, ValueError) as error:
        raise TypeError(
            "expected one array of observations, with no labels, "
            f"and can't make one of this {type(observations).__name__}"
        ) from error
