import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch import nn

from orthobook.vae import VAE, Objective, Schedule, checkpoints, fast, inspect, train

IMAGES = np.random.default_rng(0).random((16, 64, 64, 1), np.float32)


def convolutional(channels=1, **options):
    return VAE((64, 64, channels), "flow", codes=3, network="convolutional", **options)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-3), ("bfloat16", 0.15)])
def test_the_stand_in_has_the_losses_columns_and_gradients_of_the_model(channels, precision, error):
    torch.manual_seed(0)
    model = convolutional(channels)
    for part in model.parameters():  # so that biases and the penalty count
        part.data += 0.03 * torch.randn_like(part)
    rows, noise = torch.rand(4, 64 * 64 * channels), torch.randn(4, 3)

    def results(vae):
        loss = Objective(beta=0.1, penalty=1000, penalty_points=2)(vae, rows, noise)
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        return [loss, vae.decoder(noise), vae.decoder_jacobian(noise), *gradients]

    twin = fast.stand_in(model, precision)
    assert twin.decoder is not model.decoder and twin.encoder is not model.encoder
    for found, expected in zip(results(twin), results(model), strict=True):
        assert (found - expected).norm() <= error * expected.norm()


def test_inspecting_through_the_stand_in_measures_the_model():
    torch.manual_seed(0)
    model = convolutional()
    model.posterior.head.weight.data *= 30  # so that its codes are active
    quick = inspect(model, IMAGES, beta=4.0)
    for network in (model.encoder, model.decoder):  # a hook keeps it on its own forward
        network.register_forward_hook(lambda layer, inputs, outputs: None)
    assert quick["active_units"] > 1
    assert quick == pytest.approx(inspect(model, IMAGES, beta=4.0), rel=1e-3)


def brief_run(path, steps, **options):
    model, schedule = convolutional(), Schedule(steps, 1e-3, batch_size=2, decay=False)
    losses = train(model, IMAGES, Objective(), schedule, checkpoint=path, **options)
    assert repr(model) == repr(convolutional())
    assert {part.dtype for part in model.parameters()} == {torch.float32}
    return losses


@pytest.mark.parametrize(("first", "later"), [(False, True), (True, False)])
def test_a_run_goes_on_in_the_precision_that_it_began_in(first, later, tmp_path, monkeypatch):
    precision, other = ["float32", "bfloat16"][:: -1 if first else 1]
    monkeypatch.setattr(fast, "_has_bfloat16", lambda: first)
    brief_run(path := tmp_path / "run.pt", 2)
    monkeypatch.setattr(fast, "_has_bfloat16", lambda: later)
    assert_array_equal(resumed := brief_run(path, 4), brief_run(None, 4, precision=precision))
    assert (resumed != brief_run(None, 4)).any()
    assert checkpoints.read(path)["precision"] == precision
    with pytest.raises(ValueError, match=f"precision .{precision} there"):
        brief_run(path, 5, precision=other)


def test_networks_that_were_altered_keep_their_own_forward():
    swapped, reshaped, hooked = convolutional(), convolutional(), convolutional()
    reshaped.decoder[-3] = nn.ConvTranspose2d(32, 1, 2, 2)
    own = convolutional(decoder=nn.Linear(3, 4096))
    swapped.decoder[1] = nn.Tanh()
    hooked.decoder[0].register_forward_hook(lambda layer, inputs, outputs: 2 * outputs)
    for model in (swapped, reshaped, hooked, own, convolutional().double()):
        assert fast.stand_in(model, "bfloat16").decoder is model.decoder


def test_a_precision_that_cannot_be_had_is_refused():
    for precision, cause in [("float16", "must be"), ("bfloat16", "convolutional networks")]:
        with pytest.raises(ValueError, match=cause):
            train(VAE((64, 64, 1)), IMAGES, Objective(), Schedule(1), precision=precision)
