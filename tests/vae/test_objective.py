import math

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

from orthobook.geometry import ima_contrast
from orthobook.vae import VAE, Objective, damped_contrast
from orthobook.vae.objective import batch_total_correlation


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_the_damped_contrast_is_the_contrast_of_a_stacked_matrix():
    jacobians = torch.randn(5, 7, 3).double()
    stacked = torch.cat([jacobians, 2 * torch.eye(3).expand(5, 3, 3)], dim=1)
    assert_close(damped_contrast(jacobians, beta=4), ima_contrast(stacked))


def test_unused_codes_are_free_and_copies_cost_a_finite_amount():
    column = torch.tensor([[3.0], [4.0]])
    assert damped_contrast(column * torch.tensor([1, 0, 0]), beta=1) == pytest.approx(0, abs=1e-6)
    copies = damped_contrast(column * torch.tensor([1, 1, 0]), beta=1)
    assert copies == pytest.approx(math.log(26**2 / 51) / 2)


def test_the_penalty_adds_beta_times_the_contrast():
    model = VAE((6,), "flow", codes=3, noise=0.01).double()
    rows, noise = torch.rand(4, 6).double(), torch.randn(4, 3).double()
    codes, _ = model.posterior(model.features(rows), noise)
    contrast = damped_contrast(model.decoder_jacobian(codes), 2).mean()
    extra = Objective(2, penalty=5)(model, rows, noise) - Objective(2)(model, rows, noise)
    assert contrast > 0.001
    assert_close(extra, 10 * contrast)


def test_torch_func_can_differentiate_the_penalty_of_the_books_decoder():
    model, codes = VAE((6,), codes=3).double(), torch.randn(4, 3).double()

    def penalty(z):
        return damped_contrast(model.decoder_jacobian(z), 1e-3).sum()

    (expected,) = torch.autograd.grad(penalty(codes.requires_grad_()), codes)
    assert_close(torch.func.grad(penalty)(codes.detach()), expected)


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_the_total_correlation_of_a_gaussian_mixture(correlation):
    root = torch.linalg.cholesky(torch.tensor([[1, correlation], [correlation, 1]]))
    mean = torch.randn(1500, 2) @ root.T
    codes = mean + 0.5 * torch.randn(1500, 2)
    found = batch_total_correlation(codes, mean, torch.full_like(mean, math.log(0.25)))
    assert found == pytest.approx(-math.log(1 - (correlation / 1.25) ** 2) / 2, abs=0.05)


def test_impossible_objectives_are_refused():
    with pytest.raises(ValueError, match="beta > 0"):
        Objective(beta=0)
    with pytest.raises(ValueError, match="diagonal posterior"):
        Objective(tc_weight=1)(VAE((6,), "flow"), torch.rand(4, 6), torch.randn(4, 10))


class LikeApple(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.device.type == "mps":
            assert result.dtype != torch.float64, func
        return result


@pytest.mark.skipif(torch.__version__ < "2.13", reason="older fakes may need the real device")
def test_the_penalty_puts_no_float64_on_a_device_that_has_none():
    # Fake tensors have a device and a type but no values, so no such device is needed.
    with FakeTensorMode(), LikeApple():
        contrast = damped_contrast(torch.empty(4, 6, 3, device="mps"), beta=1)
        assert (contrast.device.type, contrast.dtype) == ("mps", torch.float32)
