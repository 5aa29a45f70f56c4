"""On a GPU, a step's loss and gradients are recorded once, as a CUDA graph, and then replayed.

The book's networks are so small that Python takes longer to ask for each of their operations
than the GPU takes to do it.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from orthobook.vae import fast
from orthobook.vae.model import VAE
from orthobook.vae.objective import Objective
from orthobook.vae.posteriors import DiagonalPosterior, FlowPosterior

#: Takes a batch and its noise, sets the weights' gradients afresh, and returns the loss.
Gradients = Callable[[Tensor, Tensor], Tensor]


def can_replay(model: VAE, objective: Objective) -> bool:
    """A replay skips the Python, so all of that must be the book's."""
    return (
        model.centre.is_cuda
        and (type(model), type(objective)) == (VAE, Objective)
        and type(model.posterior) in (DiagonalPosterior, FlowPosterior)
        and len(fast.convolutional_parts(model)) == 2
        and not fast.has_hooks(model)
        and not torch.is_anomaly_enabled()
    )


def recorded(gradients: Gradients, batch: Tensor, noise: Tensor) -> Gradients:
    """The same function, for inputs of these shapes. Each call overwrites the last one's loss."""
    inputs, graph = (batch.clone(), noise.clone()), torch.cuda.CUDAGraph()
    with torch.cuda.device(batch.device):
        (side := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            gradients(*inputs)  # the libraries set themselves up, which can't be recorded
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            loss = gradients(*inputs)

    def replay(batch: Tensor, noise: Tensor) -> Tensor:
        inputs[0].copy_(batch)
        inputs[1].copy_(noise)
        graph.replay()
        return loss

    return replay
