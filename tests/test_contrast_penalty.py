"""The penalty and the Jacobian, on the kinds of module that readers bring."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from nflows import transforms
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from orthobook.geometry import contrast_penalty, ima_contrast, jacobian
from orthobook.vae import damped_contrast


class Cube(torch.autograd.Function):
    """Written in the old style, which torch.func refuses."""

    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(context, gradient):
        return 3 * context.saved_tensors[0] ** 2 * gradient


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Spline(nn.Module):
    def __init__(self):
        super().__init__()
        self.transform = transforms.MaskedPiecewiseRationalQuadraticAutoregressiveTransform(
            3, 8, tails="linear", tail_bound=1.2
        )

    def forward(self, codes):
        return self.transform.inverse(codes)[0]


def dense(*middle):
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 8), *middle, nn.Tanh())


def pictures(*middle):
    return dense(nn.Unflatten(1, (2, 2, 2)), nn.ConvTranspose2d(2, 2, 3), *middle)


def tokens(*middle):
    return dense(nn.Unflatten(1, (2, 4)), *middle)


DECODERS = {
    "images": pictures,
    "spline": Spline,
    "custom function": lambda: dense(Applying(Cube.apply)),
    "checkpointed": lambda: dense(
        Applying(lambda x: checkpoint(torch.sin, x, use_reentrant=False))
    ),
    "checkpointed hard sigmoid": lambda: dense(
        Applying(lambda x: checkpoint(nn.Hardsigmoid(), 9 * x, use_reentrant=False))
    ),
    "gates": lambda: dense(nn.GLU(), nn.Hardsigmoid()),
    "batch norm at rest": lambda: pictures(nn.BatchNorm2d(2)).eval(),
    "layer norm": lambda: pictures(nn.LayerNorm([4, 4])),
    "bare layer norm": lambda: dense(nn.LayerNorm(8, elementwise_affine=False)),
    "torch.layer_norm": lambda: dense(Applying(lambda x: torch.layer_norm(x, [8]))),
    "instance norm": lambda: pictures(nn.InstanceNorm2d(2, affine=True)),
    "attention": lambda: tokens(nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True)),
}


@pytest.fixture
def codes():
    torch.manual_seed(0)
    return torch.randn(4, 3).double()


@pytest.fixture(params=DECODERS.values(), ids=DECODERS)
def decoder(request, codes):
    module = request.param().double()
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return module


def by_differences(function, codes):
    steps = 1e-6 * torch.eye(codes.shape[1]).double()
    columns = [(function(codes + step) - function(codes - step)) / 2e-6 for step in steps]
    return torch.stack(columns, -1).flatten(1, -2)


def test_values_agree_with_finite_differences(decoder, codes):
    expected = by_differences(decoder, codes)
    assert_close(jacobian(decoder, codes), expected)
    assert_close(contrast_penalty(decoder, codes), ima_contrast(expected).mean())
    assert_close(contrast_penalty(decoder, codes, damping=2), damped_contrast(expected, 2).mean())


@pytest.mark.parametrize(
    "penalty", [contrast_penalty, lambda *both: ima_contrast(jacobian(*both)).mean()]
)
def test_gradients_agree_with_finite_differences(decoder, codes, penalty):
    penalty(decoder, codes.requires_grad_()).backward()
    moves = [(p, torch.randn_like(p)) for p in (codes, *decoder.parameters())]
    slope = sum((p.grad * move).sum() for p, move in moves if p.grad is not None)
    values = []
    for step in (1e-6, -2e-6):
        for p, move in moves:
            p.data += step * move
        values.append(penalty(decoder, codes))
    assert_close(slope, (values[0] - values[1]) / 2e-6, rtol=1e-5, atol=1e-7)


def test_dropout_gives_the_contrast_of_the_mask_that_was_drawn(codes):
    decoder = pictures(nn.Dropout(0.3)).double()

    def one_mask(z):
        torch.manual_seed(1)
        return decoder(z)

    expected = ima_contrast(by_differences(one_mask, codes)).mean()
    assert_close(contrast_penalty(one_mask, codes), expected)
    assert abs(contrast_penalty(decoder.eval(), codes) - expected) > 1e-3


@pytest.mark.parametrize("function", [contrast_penalty, jacobian])
@pytest.mark.parametrize("rows", [1, 4])
@pytest.mark.parametrize("track", [True, False])
def test_batch_norm_in_training_is_refused_with_the_remedy(function, rows, track, codes):
    for decoder in (
        dense(nn.BatchNorm1d(8, track_running_stats=track)).double(),
        pictures(nn.BatchNorm2d(2, track_running_stats=track)).double(),
    ):
        with pytest.raises(ValueError, match=r"batch norm.*eval\(\)"):
            function(decoder.forward, codes[:rows])
        assert not track or not decoder[-2].running_mean.any()


@pytest.mark.parametrize("function", [contrast_penalty, jacobian])
def test_a_decoder_may_overwrite_its_input(function, codes):
    layers, before = dense().double(), codes.clone()
    expected = function(nn.Sequential(nn.ELU(), layers), codes)
    assert_close(function(nn.Sequential(nn.ELU(inplace=True), layers), codes), expected)
    assert torch.equal(codes, before)


@pytest.mark.parametrize("probes", [2, np.int64(5)])
def test_the_stochastic_form_is_right_on_average_and_zero_if_orthogonal(probes, codes):
    matrix, many = torch.randn(6, 4), torch.zeros(20_000, 4)
    found = contrast_penalty(lambda z: z @ matrix.T, many, probes=probes)
    assert_close(found, 4 * (matrix.T @ matrix).triu(1).square().sum(), rtol=0.05, atol=0)
    upright = torch.linalg.qr(matrix).Q * torch.arange(4)
    assert contrast_penalty(lambda z: z @ upright.T, many[:50], probes=probes) < 1e-9


@pytest.mark.parametrize("options", [{}, {"damping": 0.1}, {"probes": 4}], ids=str)
def test_each_form_straightens_a_decoder(options, codes):
    decoder = nn.Linear(3, 5).double()
    decoder.weight.data += 1
    optimiser = torch.optim.Adam(decoder.parameters(), 0.05)
    assert contrast_penalty(decoder, codes) > 1
    for _ in range(100):
        optimiser.zero_grad()
        contrast_penalty(decoder, codes, **options).backward()
        optimiser.step()
    assert contrast_penalty(decoder, codes) < 0.1


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_can_be_measured_where_gradients_are_off(mode, codes):
    decoder = dense().double()
    expected = contrast_penalty(decoder, codes)
    with mode():
        found = contrast_penalty(decoder, codes + 0)
    assert found == expected and not found.requires_grad and not codes.requires_grad


def test_it_works_in_mixed_precision(codes):
    decoder, codes = dense(), codes.float()
    with torch.autocast("cpu", torch.bfloat16):
        found = contrast_penalty(decoder, codes)
    found.backward()
    assert_close(found, contrast_penalty(decoder, codes), rtol=0.05, atol=0)


def test_the_damped_form_doesnt_overflow_in_half_precision(codes):
    decoder, codes = nn.Linear(3, 4096), codes.float()
    decoder.weight.data = 5 * (torch.randn(4096, 3) + torch.randn(4096, 1))
    expected = contrast_penalty(decoder, codes, damping=1)
    with torch.autocast("cpu", torch.float16):
        assert_close(contrast_penalty(decoder, codes, damping=1), expected, rtol=0.01, atol=0)
    halved = decoder.weight.half()
    assert_close(damped_contrast(halved, 1).float(), expected, rtol=0.01, atol=0)
    assert_close(ima_contrast(halved), expected, rtol=0.01, atol=0)


def through_jacobian(decoder, codes):
    return ima_contrast(jacobian(decoder, codes)).mean()


BOTH = pytest.mark.parametrize("penalty", [contrast_penalty, through_jacobian])


def reloaded(module, codes):
    torch.jit.save(torch.jit.trace(module, codes), file := io.BytesIO())
    return torch.jit.load(io.BytesIO(file.getvalue()))


FORMS = {
    "scripted": lambda module, _: torch.jit.script(module),
    "traced and loaded": reloaded,
    # Exporting fixes the number of rows, unless told not to.
    "exported": lambda module, codes: torch.export.export(
        module, (codes,), dynamic_shapes=[{0: torch.export.Dim("rows")}]
    ).module(),
}
LAYERS = {
    "plain": dense,
    "group norm": lambda: pictures(nn.GroupNorm(1, 2)),
    "batch norm at rest": DECODERS["batch norm at rest"],
    "layer norm": lambda: dense(nn.LayerNorm(8)),
    "instance norm": DECODERS["instance norm"],
}


def gradient(penalty, module, codes):
    return torch.autograd.grad(
        penalty(module, codes), [*module.parameters()], materialize_grads=True
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layer", LAYERS)
def test_a_frozen_form_gives_the_plain_modules_results_or_the_remedy(form, layer, codes):
    plain = LAYERS[layer]().double()
    frozen = FORMS[form](plain, codes)
    sound = layer in [*LAYERS][:3] or (form, layer) == ("exported", "layer norm")
    # TorchScript optimises a module after its first calls.
    for penalty in 2 * [contrast_penalty, through_jacobian]:
        assert_close(jacobian(frozen, codes), jacobian(plain, codes))
        if sound:
            assert_close(gradient(penalty, frozen, codes), gradient(penalty, plain, codes))
        else:
            with pytest.raises(ValueError, match="train the plain module"):
                gradient(penalty, frozen, codes)


class Marked(Cube):
    backward = staticmethod(torch.autograd.function.once_differentiable(Cube.backward))


class Unmarked(Cube):
    """As an extension's own kernel is to autograd."""

    @staticmethod
    def backward(context, gradient):
        return Cube.backward(context, gradient).detach()


class MarkedInTheNewStyle(Marked):
    generate_vmap_rule = True
    forward = staticmethod(lambda x: x**3)
    setup_context = staticmethod(lambda context, inputs, _: context.save_for_backward(*inputs))


@BOTH
@pytest.mark.parametrize("operation", [Marked, Unmarked, MarkedInTheNewStyle])
def test_an_operation_with_one_derivative_is_refused_by_name(penalty, operation, codes):
    layer = nn.Linear(3, 8).double()
    for decoder in (lambda z: z + operation.apply(z.flip(1)), lambda z: operation.apply(layer(z))):
        with pytest.raises(ValueError, match="can be differentiated only once"):
            penalty(decoder, codes)


@BOTH
def test_operations_that_the_codes_dont_pass_through_dont_matter(penalty, codes):
    decoder, source = dense().double(), torch.randn(3).double().requires_grad_()
    label = Marked.apply(torch.layer_norm(source, [3]))
    found = penalty(lambda z: decoder(z + label), codes + label)
    expected = penalty(decoder, codes + 2 * label)
    assert_close(*(torch.autograd.grad(value, source, None, True) for value in (found, expected)))


@BOTH
@pytest.mark.parametrize("name", ["layer norm", "instance norm", "gates", "attention"])
def test_a_checkpoint_around_a_swapped_kernel_is_refused_with_the_remedy(penalty, name, codes):
    module = DECODERS[name]().double()
    with pytest.raises(ValueError, match="turn checkpointing off"):
        penalty(lambda z: checkpoint(module, z, use_reentrant=False), codes)


def test_a_compiled_decoder_is_refused_and_the_remedy_works(codes):
    plain = dense().double()
    compiled = torch.compile(plain, backend="aot_eager")
    with pytest.raises(ValueError, match="force_eager"):
        contrast_penalty(compiled, codes)
    with torch.compiler.set_stance("force_eager"):
        assert contrast_penalty(compiled, codes) == contrast_penalty(plain, codes)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("function", [contrast_penalty, jacobian])
def test_a_compiled_step_may_measure_a_plain_decoder(function, backend, codes):
    decoder = dense().double()

    def loss(z):
        return decoder(z).square().mean() + function(decoder, z.tanh()).square().sum()

    torch.compiler.reset()
    values = [step(codes) for step in (loss, torch.compile(loss, backend=backend))]
    assert_close(*values)
    assert_close(*(torch.autograd.grad(value, list(decoder.parameters())) for value in values))


@pytest.mark.parametrize("function", [contrast_penalty, jacobian])
def test_calls_that_overlap_agree_and_leave_attention_as_it_was(function, codes):
    decoder, both_inside, first_left = dense().double(), threading.Barrier(2), threading.Event()
    expected, flash = function(decoder, codes), []

    def call(first):
        met = []

        def waiting(z):
            if z.requires_grad and not met:  # not the pass that only counts the outputs
                met.append(both_inside.wait(60))
                assert first or first_left.wait(60)
                flash.append(torch.backends.cuda.flash_sdp_enabled())
            return decoder(z)

        result = function(waiting, codes)
        first_left.set()
        return result

    with ThreadPoolExecutor(2) as pool:
        assert_close(list(pool.map(call, [True, False])), [expected, expected])
    assert flash == [False, False] and torch.backends.cuda.flash_sdp_enabled()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("outputs", [2, 8])
def test_a_jacobian_is_right_where_gradients_are_off(mode, outputs, codes):
    layer = nn.Linear(3, outputs).double()
    with mode():
        found = jacobian(layer, codes + 0)
    assert_close(found, layer.weight.expand(4, -1, -1))
    assert not found.requires_grad


def test_a_tall_jacobian_takes_no_pass_for_each_output(codes):
    # In reverse mode this would need 300,000² numbers.
    assert jacobian(lambda z: z.repeat(1, 100_000), codes[:1]).shape == (1, 300_000, 3)


def test_jacobians_still_nest_and_give_gradients_of_scalars(codes):
    assert_close(jacobian(lambda z: z.square().sum(1), codes), 2 * codes)
    assert_close(jacobian(lambda z: Cube.apply(z).sum(1), codes), 3 * codes**2)
    tall = jacobian(lambda z: jacobian(lambda z: z.repeat(1, 2) ** 3, z), codes)
    assert_close(tall.sum(1), 12 * codes)


def test_bad_requests_are_named(codes):
    decoder = dense().double()
    for options, cause in [
        ({"damping": -1}, "not negative"),
        ({"damping": float("nan")}, "finite"),
        ({"probes": 1}, "2 or more"),
        ({"probes": 2, "damping": 1}, "not both"),
    ]:
        with pytest.raises(ValueError, match=cause):
            contrast_penalty(decoder, codes, **options)
    for function, rows, cause in [
        (decoder, codes[:0], "no rows"),
        (decoder, codes[0], r"shape \(N, d\)"),
        (decoder, codes.numpy(), "tensor of floats"),
        (Spline().double().transform.inverse, codes, r"inverse\(codes\)\[0\]"),
        (lambda z: decoder(z).detach(), codes, "no gradient"),
        (lambda z: decoder(z.detach()), codes, "no gradient"),
        (lambda z: decoder(z - z.mean(0)), codes, "depends on other rows"),
        (torch.fft.fft, codes, "view_as_real"),
        (lambda z: decoder(z).T, codes, "4 rows went in"),
        (lambda z: z[:, :2], codes, "n ≥ d"),
        (lambda z: z.sum(1), codes, "n ≥ d"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            contrast_penalty(function, rows)
