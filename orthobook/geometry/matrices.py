"""How far the columns of a matrix are from orthogonal, and the factors that show it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor


def ima_contrast(jacobians: Tensor) -> Tensor:
    """Σ log‖column i‖ − ½ log det(JᵀJ), for each Jacobian J.

    This is the local contrast of independent mechanism analysis. It is zero for orthogonal columns,
    positive otherwise, and grows without bound as they become dependent.

    Parameters
    ----------
    jacobians
        *Mixing* Jacobians ``(..., n, d)``, with n ≥ d. For an unmixing Jacobian, pass its inverse.

    Examples
    --------
    >>> import torch
    >>> from orthobook.geometry import ima_contrast
    >>> upright, leaning = [[2.0, 0.0], [0.0, 5.0]], [[1.0, 1.0], [0.0, 1.0]]
    >>> ima_contrast(torch.tensor([upright, leaning]))
    tensor([0.0000, 0.3466])

    References
    ----------
    Gresele et al. (2021), *Independent mechanism analysis, a new concept?*
    """
    # R's diagonal gives the volume without forming JᵀJ, which would square the condition number.
    with full_precision(_require_tall(jacobians)) as columns:
        triangle = torch.linalg.qr(_unit_columns(columns)).R
    return triangle.diagonal(dim1=-2, dim2=-1).abs().reciprocal().log().sum(-1)


def damped_contrast(jacobians: Tensor, beta: float) -> Tensor:
    """The contrast of each Jacobian with √β times the identity stacked beneath it.

    That is ½ Σ log Pᵢᵢ − ½ log det P for P = JᵀJ + βI. Like the plain contrast, it is zero exactly
    for orthogonal columns. Unlike it, it ignores unused codes and stays finite for dependent
    columns. For a linear decoder the best posterior has precision P/β, and this is the KL
    divergence to it from the nearest diagonal Gaussian.

    Parameters
    ----------
    jacobians
        A decoder's Jacobians ``(..., n, d)``.
    beta
        Columns much shorter than √β hardly count.

    Examples
    --------
    >>> import torch
    >>> from orthobook.vae import damped_contrast
    >>> one_unused, copies = [[3.0, 0.0]], [[3.0, 3.0]]
    >>> damped_contrast(torch.tensor([one_unused, copies]), beta=1.0)
    tensor([0.0000, 0.8304])
    """
    with full_precision(jacobians) as columns:
        gram = columns.mT @ columns
    # Apple's GPUs have no float64, and these matrices are only d × d.
    gram = (gram.cpu() if gram.device.type == "mps" else gram).double()
    precision = gram + beta * torch.eye(gram.shape[-1]).to(gram)
    log_diagonal = precision.diagonal(dim1=-2, dim2=-1).log().sum(-1)
    contrast = (log_diagonal - precision.slogdet().logabsdet) / 2
    return contrast.to(jacobians.dtype).to(jacobians.device)


def column_cosines(jacobians: Tensor) -> Tensor:
    """Cosines ``(..., d, d)`` between the columns of each matrix; 0 for a zero column.

    Parameters
    ----------
    jacobians
        Matrices ``(..., n, d)``.

    Examples
    --------
    >>> import torch
    >>> from orthobook.geometry import column_cosines
    >>> column_cosines(torch.tensor([[1.0, 3.0], [0.0, 4.0]]))
    tensor([[1.0000, 0.6000],
            [0.6000, 1.0000]])
    """
    directions = _unit_columns(jacobians)
    return directions.mT @ directions


def signed_qr(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """``Q, R`` with orthonormal columns in Q, and R upper triangular with a positive diagonal.

    Parameters
    ----------
    matrices
        ``(..., n, d)``, with n ≥ d. For full column rank, the signs make the factors unique.

    Examples
    --------
    >>> import torch
    >>> from orthobook.geometry import signed_qr
    >>> q, r = signed_qr(torch.tensor([[3.0, 1.0], [4.0, 2.0]]))
    >>> r
    tensor([[5.0000, 2.2000],
            [0.0000, 0.4000]])
    """
    q, r = torch.linalg.qr(_require_tall(matrices))
    signs = torch.where(r.diagonal(dim1=-2, dim2=-1) < 0, -1, 1)
    return q * signs[..., None, :], r * signs[..., :, None]


def signed_ql(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """``Q, L`` as in :func:`signed_qr`, with L *lower* triangular: QR in reverse column order.

    Parameters
    ----------
    matrices
        ``(..., n, d)``, with n ≥ d.
    """
    q, r = signed_qr(matrices.flip(-1))
    return q.flip(-1), r.flip(-2, -1)


@contextmanager
def full_precision(values: Tensor) -> Iterator[Tensor]:
    """Half-precision values as float32, within a block where autocast won't halve them again."""
    kind = values.device.type
    casting = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    with torch.autocast(kind, enabled=False) if casting else nullcontext():
        yield values.float() if values.dtype in (torch.float16, torch.bfloat16) else values


def _require_tall(matrices: Tensor) -> Tensor:
    if matrices.ndim < 2 or matrices.shape[-2] < matrices.shape[-1]:
        raise ValueError(f"expected shape (..., n, d) with n ≥ d, not {tuple(matrices.shape)}")
    return matrices


def _unit_columns(matrices: Tensor) -> Tensor:
    lengths = torch.linalg.vector_norm(matrices, dim=-2, keepdim=True)
    return matrices / torch.where(lengths == 0, 1, lengths)
