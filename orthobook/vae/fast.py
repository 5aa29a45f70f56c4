"""The book's convolutional networks, computing the same function in fewer CPU cycles.

Images stay channels-last, ReLUs work in place, and products are in bfloat16 if the processor has
it. The weights, the posterior and the loss stay in float32.
"""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from orthobook.vae import networks
from orthobook.vae.model import VAE

PRECISIONS = {"bfloat16": torch.bfloat16, "float32": torch.float32}
_WEIGHTED = (nn.Linear, nn.Conv2d, nn.ConvTranspose2d)
_FEW_CHANNELS = 4


def choose_precision(model: VAE, asked: str | None) -> str:
    """Unless told, bfloat16 if ``model`` has a network that gains by it on this processor."""
    if asked not in (None, *PRECISIONS):
        raise ValueError(f"precision must be 'bfloat16', 'float32' or None, not {asked!r}")
    if _convolutional_parts(model):
        return asked or ("bfloat16" if _has_bfloat16() else "float32")
    if asked == "bfloat16":
        raise ValueError("bfloat16 is for the book's convolutional networks, on a CPU")
    return "float32"


def stand_in(model: VAE, precision: str) -> VAE:
    """A VAE that shares the weights of ``model``, so that training one trains the other."""
    if not (parts := _convolutional_parts(model)):
        return model
    # glibc hands large blocks back to the system, to be faulted in again at every step, until it
    # has seen a larger one freed: see M_MMAP_THRESHOLD in mallopt(3). It looks up to 32 MiB.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    twin = copy.copy(model)
    twin._modules = model._modules | {
        name: _Fast(layers, PRECISIONS[precision]) for name, layers in parts.items()
    }
    return twin


def _has_bfloat16() -> bool:
    """Without these instructions torch imitates bfloat16, which is slower than float32."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def _convolutional_parts(model: VAE) -> dict[str, nn.Sequential]:
    """Those of its networks that are still the book's, layer for layer, and have no hooks."""
    on_a_cpu = model.centre.device.type == "cpu" and model.centre.dtype == torch.float32
    if not on_a_cpu or len(model.shape) != 3 or model.shape[:2] != (64, 64):
        return {}
    with torch.device("meta"):
        encoder, decoder = networks.convolutional(model.shape, model.codes)
    pairs = {"encoder": (model.encoder, encoder), "decoder": (model.decoder, decoder)}
    return {
        name: part
        for name, (part, original) in pairs.items()
        if repr(part) == repr(original) and not any(map(_has_hooks, part.modules()))
    }


def _has_hooks(layer: nn.Module) -> bool:
    return bool(layer._forward_pre_hooks or layer._forward_hooks or layer._backward_hooks)


class _Fast(nn.Module):
    def __init__(self, layers: nn.Sequential, dtype: torch.dtype) -> None:
        super().__init__()
        self.layers, self.dtype = layers, dtype

    def forward(self, rows: Tensor) -> Tensor:
        values = rows.to(self.dtype)
        for layer in self.layers:
            values = _apply(layer, values)
        return values.float()

    def outputs_and_columns(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """As in ``networks``. Tangents skip the biases, which bfloat16 couldn't subtract again.

        The two passes round differently, so one for both would change what a seed trains.
        """
        count, dim = codes.shape
        values = codes.to(self.dtype)
        tangents = torch.eye(dim).to(values).repeat(count, 1)
        for layer in self.layers:
            values = _apply(layer, values)
            if isinstance(layer, nn.ReLU):
                open_gates = values.detach().sign()[:, None]
                tangents = (tangents.unflatten(0, (count, dim)) * open_gates).flatten(0, 1)
            else:
                tangents = _apply(layer, tangents, biased=False)
        return values.float(), tangents.float().unflatten(0, (count, dim))


def _apply(layer: nn.Module, inputs: Tensor, biased: bool = True) -> Tensor:
    if isinstance(layer, nn.ReLU):
        return inputs.relu_()
    if not isinstance(layer, _WEIGHTED):
        return layer(inputs)
    weight = layer.weight.to(inputs.dtype)
    bias = layer.bias.to(inputs.dtype) if biased and layer.bias is not None else None
    if isinstance(layer, nn.Linear):
        return functional.linear(inputs, weight, bias)
    inputs = inputs.contiguous(memory_format=torch.channels_last)
    if isinstance(layer, nn.Conv2d):
        return functional.conv2d(inputs, weight, bias, layer.stride, layer.padding)
    if layer.out_channels <= _FEW_CHANNELS:
        return _doubled(inputs, weight, bias)
    outputs = functional.conv_transpose2d(inputs, weight, stride=2, padding=1)
    # Given the bias, torch's transposed convolution spends longer on its gradient than on the rest.
    return outputs if bias is None else outputs.add_(bias[:, None, None])


def _doubled(images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A 4 × 4 transposed convolution of stride 2, as four 2 × 2 ones whose outputs interleave."""
    taps = weight.unflatten(3, (2, 2)).unflatten(2, (2, 2)).flip(2, 4)
    kernels = taps.permute(1, 3, 5, 0, 2, 4).flatten(0, 2)
    biases = None if bias is None else bias.repeat_interleave(4)
    phases = functional.conv2d(images, kernels, biases, padding=1)
    return functional.pixel_shuffle(phases, 2)[:, :, 1:-1, 1:-1]
