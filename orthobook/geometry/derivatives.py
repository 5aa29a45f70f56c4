"""The Jacobians of any function of rows, in a form that can be differentiated again."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.autograd.graph import Node, disable_saved_tensors_hooks
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import CheckpointError

_NO_GRADIENT = "the outputs have no gradient: look for detach() or no_grad()"
_ROWS_MIX = (
    "one row's output depends on other rows, as with batch norm in training: call the module's "
    "eval() before this and its train() after, or use group norm"
)
_COMPILED = (
    "torch can't differentiate compiled code twice: pass the module that you compiled, which has "
    'the same weights, or call this within torch.compiler.set_stance("force_eager")'
)
_CHECKPOINTED = (
    "a checkpoint around attention, layer or instance norm, or GLU can't be differentiated twice: "
    "turn checkpointing off for this call, and pass fewer rows to save the memory"
)
_HIDDEN_NORM = (
    "torch gets the gradient of a Jacobian wrong for layer and instance norm, and scripted, traced "
    "or exported code hides them from our stand-ins: train the plain module, or use group norm"
)

_LOCK, _ATTENTION_BEFORE = threading.Lock(), ExitStack()
_calls_in_progress = 0


# A caller's compiled step must leave these two as they are: they read autograd's own graph.
# This is torch.compiler.disable, without the second that it adds to every import.
@torch._disable_dynamo
def jacobian(function: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    """Jacobians ``(N, n, d)`` by autograd. Column i says how the output moves when input i does.

    Parameters
    ----------
    function
        Maps rows ``(N, d)`` to ``(N, ...)``, each row on its own. An output of any shape, such as
        an image, counts as its n numbers in a line. An output ``(N,)`` gives gradients ``(N, d)``.
        The limits in the notes of :func:`contrast_penalty` hold here too.
    points
        The rows ``(N, d)`` at which to differentiate.

    Examples
    --------
    >>> import torch
    >>> from orthobook.geometry import jacobian
    >>> def product_and_sum(z):
    ...     return torch.stack([z[:, 0] * z[:, 1], z[:, 0] + z[:, 1]], dim=1)
    ...
    >>> jacobian(product_and_sum, torch.tensor([[2.0, 3.0]]))
    tensor([[[3., 2.],
             [1., 1.]]])
    """
    require_rows(points, "points")

    def at(point: Tensor) -> Tensor:
        outputs, nodes = _run(function, point[None])
        if any(_is_custom(node) or _is_script(node) or _is_norm(node) for node in nodes):
            raise RuntimeError("only jacobian_products can check this function")
        return outputs[0].flatten() if outputs.ndim > 1 else outputs[0]

    def by_columns(point: Tensor) -> Tensor:
        # Not forward mode, which gives zeros in TorchScript and from several threads.
        output, pull = torch.func.vjp(at, point)[:2]
        return torch.func.jacrev(lambda u: pull(u)[0])(torch.zeros_like(output)).T

    keep_graph = torch.is_grad_enabled()
    try:
        with (
            torch.inference_mode(False),  # in which older versions of torch.func give zeros
            torch.set_grad_enabled(keep_graph),
            disable_saved_tensors_hooks("vmap would break a checkpoint"),
            _sound_kernels(),
        ):
            # One pass for each column, or one for each row.
            tall = len(points) > 0 and at(points[0]).numel() > points.shape[1]
            return torch.func.vmap(by_columns if tall else torch.func.jacrev(at))(points.clone())
    except (RuntimeError, ValueError, torch.jit.Error):
        # torch.func refuses masks, dropout and more. A fault of the function's own will recur.
        return jacobian_products(function, points)


@torch._disable_dynamo
def jacobian_products(
    function: Callable[[Tensor], Tensor], points: Tensor, directions: Tensor | None = None
) -> Tensor:
    """Jv for each of the ``directions`` ``(k, N, d)``, as columns ``(N, n, k)``; by default, J.

    A backward pass gives Jᵀu, which is linear in u, and a backward pass through that gives Jv. It
    costs what forward mode does, but the function runs once, as in training, so any module will do.
    """
    keep_graph = torch.is_grad_enabled()
    if directions is None:
        directions = torch.eye(points.shape[1]).to(points)[:, None].expand(-1, len(points), -1)
    with torch.inference_mode(False), torch.enable_grad():
        inputs = points.clone().requires_grad_()
        with _sound_kernels():
            outputs, nodes = _run(function, inputs)
        if not outputs.requires_grad:
            raise ValueError(_NO_GRADIENT)
        # Any u will do. With every other row at zero, it also shows whether rows affect each other.
        u = torch.zeros_like(outputs)
        u[::2] = torch.arange(u.shape[1:].numel(), device=u.device).cos().view(u.shape[1:])
        watch = _NormWatch()
        with watch if any(map(_is_script, nodes)) else nullcontext():
            pulled = _pull(outputs, inputs, u.requires_grad_(), nodes)
        if (pulled[1::2].abs() > 0).any():
            raise ValueError(_ROWS_MIX)

        def push(v: Tensor) -> Tensor:
            return torch.autograd.grad(pulled, u, v, True, keep_graph, materialize_grads=True)[0]

        try:
            products = torch.func.vmap(push, out_dims=-1)(directions.clone())
        except RuntimeError:  # as from a checkpointed layer
            products = torch.stack([push(v) for v in directions.clone()], -1)
        # The values are right, so only their gradient is refused.
        if products.requires_grad and (watch.seen or any(map(_is_norm, nodes))):
            products.register_hook(_refuse_gradient)
    return products.flatten(1, -2) if outputs.ndim > 1 else products


def _pull(outputs: Tensor, inputs: Tensor, u: Tensor, nodes: set[Node]) -> Tensor:
    """Jᵀu as a function of u that autograd can follow all the way, or an error with the remedy."""
    with ExitStack() as hooks:
        for node in filter(_is_custom, nodes):
            hooks.callback(node.register_hook(_differentiability_check(node.name())).remove)
        try:
            (pulled,) = torch.autograd.grad(
                outputs, inputs, u, create_graph=True, allow_unused=True
            )
        except CheckpointError as error:  # it computes again with torch's kernels, not with ours
            raise ValueError(_CHECKPOINTED) from error
    if pulled is None or not pulled.requires_grad:
        raise ValueError(_NO_GRADIENT)
    return pulled


def _differentiability_check(name: str) -> Callable[..., None]:
    """Autograd takes a backward pass that it can't follow for a constant, and says nothing."""
    if name == "CompiledFunctionBackward":
        raise ValueError(_COMPILED)

    def check(results: Sequence[Tensor | None], given: Sequence[Tensor | None]) -> None:
        if not any(part is not None and part.requires_grad for part in given):
            return
        for part in (part for part in results if part is not None):
            marked = part.grad_fn is not None and part.grad_fn.name().endswith("::Error")
            if marked or (not part.requires_grad and part.any()):
                raise ValueError(
                    f"{name.removesuffix('Backward')} can be differentiated only once: write it, "
                    "or its backward, in torch's own operations"
                )

    return check


def _refuse_gradient(_: Tensor) -> NoReturn:
    raise ValueError(_HIDDEN_NORM)


def _run(function: Callable[[Tensor], Tensor], rows: Tensor) -> tuple[Tensor, set[Node]]:
    """The outputs, and the operations that lie between the rows and them."""
    copy = rows.clone()  # which the function may overwrite
    first = copy.grad_fn
    outputs = _require_outputs(function(copy), len(rows))
    users: dict[Any, list[Node]] = {}
    waiting = [outputs.grad_fn]
    while waiting:
        if (node := waiting.pop()) and node is not first:
            for earlier, _ in node.next_functions:
                waiting += [] if earlier in users else [earlier]
                users.setdefault(earlier, []).append(node)
    between, later = set(), users.get(first, []) if first else []
    while later:
        between.add(node := later.pop())
        later += users.pop(node, [])
    return outputs, between


def _is_custom(node: Node) -> bool:
    return isinstance(node, BackwardCFunction) or "CppNode" in node.name()


def _is_script(node: Node) -> bool:
    return node.name().endswith("DifferentiableGraphBackward")


def _is_norm(node: Node) -> bool:
    """Whether ``_SoundKernels`` missed a norm. Instance norm runs as batch norm in training."""
    name = node.name()
    return name.startswith("NativeLayerNorm") or (
        "BatchNorm" in name and getattr(node, "_saved_training", False)
    )


class _NormWatch(TorchDispatchMode):
    """Looks for the same in the backward pass of TorchScript, which is all one node."""

    seen = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.name()
        self.seen |= name == "aten::native_layer_norm_backward"
        self.seen |= name == "aten::native_batch_norm_backward" and args[7]
        return func(*args, **(kwargs or {}))


@contextmanager
def _sound_kernels() -> Iterator[None]:
    """Our stand-ins, and plain attention: its fused kernels have no second derivative.

    Threads share the choice of attention, so the first call in makes it and the last undoes it.
    """
    global _calls_in_progress
    with _LOCK:
        if not _calls_in_progress:
            _ATTENTION_BEFORE.enter_context(sdpa_kernel(SDPBackend.MATH))
        _calls_in_progress += 1
    try:
        with _SoundKernels():
            yield
    finally:
        with _LOCK:
            _calls_in_progress -= 1
            if not _calls_in_progress:
                _ATTENTION_BEFORE.close()


class _SoundKernels(TorchFunctionMode):
    """Swaps some of torch's kernels for others that give the same values.

    In those for layer and instance norm, the gradient of a Jacobian is wrong, with no error. In
    those for GLU and the hard sigmoid, and in cuDNN's for recurrent layers, it is missing. Batch
    norm in training has no stand-in.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.batch_norm and kwargs["training"]:
            raise ValueError(_ROWS_MIX)
        if func is functional.instance_norm and kwargs["use_input_stats"]:
            affine = kwargs["weight"], kwargs["bias"]
            return torch.group_norm(args[0], args[0].shape[1], *affine, kwargs["eps"])
        if func in (functional.layer_norm, torch.layer_norm, torch.ops.aten.layer_norm.default):
            return _layer_norm(*args, **kwargs)
        if func is functional.glu:
            values, gates = args[0].chunk(2, kwargs["dim"])
            return values * gates.sigmoid()
        if func in (functional.hardsigmoid, torch.ops.aten.hardsigmoid.default):
            # Clamping first saves the tensor that a checkpoint would hand back.
            return args[0].clamp(-3, 3) / 6 + 0.5
        if func in (torch.gru, torch.lstm, torch.rnn_tanh, torch.rnn_relu) and args[0].is_cuda:
            with _LOCK, torch.backends.cudnn.flags(enabled=False):
                return func(*args, **kwargs)
        return func(*args, **kwargs)


def _layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    weight, bias = (part if part is None else part.flatten() for part in (weight, bias))
    rows = input.reshape(-1, torch.Size(normalized_shape).numel())
    return torch.group_norm(rows, 1, weight, bias, eps).view_as(input)


def require_rows(rows: Tensor, name: str) -> None:
    if not isinstance(rows, Tensor) or not rows.is_floating_point():
        kind = rows.dtype if isinstance(rows, Tensor) else type(rows).__name__
        raise TypeError(f"{name} must be a tensor of floats, not {kind}")
    if rows.ndim != 2:
        raise ValueError(
            f"{name} must have shape (N, d), not {tuple(rows.shape)}: "
            "pass flat rows, and let the function reshape them"
        )


def _require_outputs(outputs: Tensor, rows: int) -> Tensor:
    if not isinstance(outputs, Tensor):
        raise TypeError(
            f"the function must return one tensor, not {type(outputs).__name__}; "
            "for an nflows transform, pass lambda codes: transform.inverse(codes)[0]"
        )
    if outputs.is_complex():
        raise TypeError("the function must return real numbers: end it with torch.view_as_real")
    if outputs.shape[:1] != (rows,):
        raise ValueError(f"{rows} rows went in, but shape {tuple(outputs.shape)} came out")
    return outputs
