"""Encoder and decoder bodies. Both work on flat rows; images are flattened from (H, W, C)."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

import torch
from torch import Tensor, nn

from orthobook.geometry import jacobian_products

#: The width of the convolutional encoder's last layer.
CONVOLUTIONAL_FEATURES = 256


def mlp(shape: Sequence[int], codes: int, width: int) -> tuple[nn.Sequential, nn.Sequential]:
    """Two hidden layers of ``width`` units each way. SiLU: in layers this narrow, ReLUs die."""

    def hidden(inputs: int) -> list[nn.Module]:
        return [nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()]

    encoder = nn.Sequential(*hidden(prod(shape)))
    decoder = nn.Sequential(*hidden(codes), nn.Linear(width, prod(shape)))
    return encoder, decoder


def convolutional(shape: Sequence[int], codes: int) -> tuple[nn.Sequential, nn.Sequential]:
    """The networks of Locatello et al. (2019), for 64 × 64 images."""
    if len(shape) != 3 or tuple(shape[:2]) != (64, 64):
        raise ValueError(f"the convolutional network needs 64 × 64 × C images, not {tuple(shape)}")
    channels = shape[2]
    encoder = nn.Sequential(nn.Unflatten(1, (64, 64, channels)), _MoveAxis(3, 1))
    for before, after, kernel in [(channels, 32, 4), (32, 32, 4), (32, 64, 2), (64, 64, 2)]:
        encoder.extend([nn.Conv2d(before, after, kernel, 2, kernel // 2 - 1), nn.ReLU()])
    encoder.extend([nn.Flatten(), *_dense(1024, CONVOLUTIONAL_FEATURES)])

    decoder = nn.Sequential(*_dense(codes, 256), *_dense(256, 1024), nn.Unflatten(1, (64, 4, 4)))
    for before, after in [(64, 64), (64, 32), (32, 32)]:
        decoder.extend([nn.ConvTranspose2d(before, after, 4, 2, 1), nn.ReLU()])
    decoder.extend([nn.ConvTranspose2d(32, channels, 4, 2, 1), _MoveAxis(1, 3), nn.Flatten()])

    for layer in [*encoder, *decoder]:
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            _start_as_tensorflow(layer)
    return encoder, decoder


def convolutional_head(codes: int) -> dict[str, Tensor]:
    """The first weights of the encoder's last layer. The original has two: means, and variances."""
    halves = [nn.Linear(CONVOLUTIONAL_FEATURES, codes) for _ in range(2)]
    for half in halves:
        _start_as_tensorflow(half)
    return {"weight": torch.cat([half.weight for half in halves]), "bias": torch.zeros(2 * codes)}


def adopt_encoder(encoder: nn.Module, shape: Sequence[int]) -> tuple[nn.Sequential, int]:
    """A reader's encoder as one of flat rows, and the number of features that it gives."""
    features = _try_on_zeros(encoder, "encoder", shape)
    return nn.Sequential(nn.Unflatten(1, tuple(shape)), encoder, nn.Flatten()), features.numel()


def adopt_decoder(
    decoder: nn.Module, shape: Sequence[int], codes: int, logits: bool
) -> nn.Sequential:
    """A reader's decoder as one that gives flat rows, which may have to be ``logits``."""
    made = _try_on_zeros(decoder, "decoder", (codes,))
    if made not in (tuple(shape), (prod(shape),)):
        raise ValueError(f"the decoder makes outputs of shape {tuple(made)}, not {tuple(shape)}")
    if logits and _gives_probabilities(decoder, codes):
        raise ValueError(
            "for Bernoulli pixels the decoder gives logits, and this one keeps between 0 and 1: "
            "drop its last Sigmoid"
        )
    return nn.Sequential(decoder, nn.Flatten())


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Switch dropout off and hold batch norm still, then give each part its own mode back."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def outputs_and_columns(decoder: nn.Module, codes: Tensor) -> tuple[Tensor, Tensor]:
    """A decoder's outputs ``(N, n)`` and the columns ``(N, d, n)`` of its Jacobians."""
    if callable(own := getattr(decoder, "outputs_and_columns", None)):
        return own(codes)
    if type(decoder) is not nn.Sequential or not {type(layer) for layer in decoder} <= _KNOWN:
        with evaluating(decoder):
            return decoder(codes), jacobian_products(decoder, codes).mT

    # Layers whose derivatives we know take the outputs and their tangents in one pass. Unlike
    # jacobian_products, that works within torch.func, and on a model built in inference mode.
    count, dim = codes.shape
    outputs, tangents = codes, torch.eye(dim).to(codes).repeat(count, 1)
    for layer in decoder:
        if isinstance(layer, nn.ReLU | nn.SiLU):
            tangents = tangents * _slope(layer, outputs).repeat_interleave(dim, dim=0)
            outputs = layer(outputs)
        else:
            # The rest are affine: the image of zero is the bias, which tangents lack.
            moved = layer(torch.cat([outputs, tangents, torch.zeros_like(outputs[:1])]))
            outputs, tangents = moved[:count], moved[count:-1] - moved[-1]
    return outputs, tangents.unflatten(0, (count, dim))


def _slope(activation: nn.Module, inputs: Tensor) -> Tensor:
    if isinstance(activation, nn.ReLU):
        return inputs > 0
    gate = inputs.sigmoid()
    return gate * (1 + inputs * (1 - gate))


@torch.no_grad()
def _gives_probabilities(decoder: nn.Module, codes: int) -> bool:
    """Whether its outputs stay between 0 and 1, whatever its codes and its weights."""
    weights = [part for part in decoder.parameters() if part.is_floating_point()]
    like, generator = next(iter(weights), torch.empty(0)), torch.Generator().manual_seed(0)

    def stays_within() -> bool:
        with evaluating(decoder):
            outputs = decoder(3 * torch.randn(8, codes, generator=generator).to(like))
        return not ((outputs < 0) | (outputs > 1)).any()

    def stays_within_if_shaken() -> bool:
        for part in weights:
            part.data = part.data + torch.randn(part.shape, generator=generator).to(part)
        return stays_within()

    # Logits may start there too, as from a last layer of zeros.
    own = [part.data for part in weights]
    try:
        return stays_within() and all(stays_within_if_shaken() for _ in range(10))
    finally:
        for part, values in zip(weights, own, strict=True):
            part.data = values


def _try_on_zeros(network: nn.Module, name: str, shape: Sequence[int]) -> torch.Size:
    """The shape of what ``network`` makes of one input."""
    if not isinstance(network, nn.Module):
        raise TypeError(f"the {name} must be a torch.nn.Module, not {type(network).__name__}")
    like = next(network.parameters(), torch.empty(0))
    zeros = torch.zeros(2, *shape, dtype=like.dtype, device=like.device)
    try:
        with torch.no_grad(), evaluating(network):
            outputs = network(zeros)
    except RuntimeError as error:
        raise ValueError(f"the {name} fails on inputs of shape {tuple(shape)}: {error}") from error
    if not isinstance(outputs, Tensor) or outputs.ndim < 2 or len(outputs) != len(zeros):
        raise ValueError(
            f"the {name} must return one tensor, with a row for each input; "
            "the VAE adds the layer that gives means and variances"
        )
    return outputs.shape[1:]


def _start_as_tensorflow(layer: nn.Linear | nn.Conv2d | nn.ConvTranspose2d) -> None:
    nn.init.xavier_uniform_(layer.weight)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)


def _dense(before: int, after: int) -> list[nn.Module]:
    return [nn.Linear(before, after), nn.ReLU()]


class _MoveAxis(nn.Module):
    def __init__(self, source: int, destination: int) -> None:
        super().__init__()
        self.source, self.destination = source, destination

    def forward(self, images: Tensor) -> Tensor:
        return images.movedim(self.source, self.destination)


_KNOWN = {nn.ReLU, nn.SiLU, nn.Linear, nn.ConvTranspose2d, nn.Flatten, nn.Unflatten, _MoveAxis}
