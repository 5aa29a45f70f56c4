"""Everything that takes a device, on a real GPU. Skipped where there is none."""

import pickle

import numpy as np
import pytest
import torch
from torch import nn

from orthobook import OrthogonalUnmixer, geometry, metrics, synthetic
from orthobook.datasets import DSprites
from orthobook.flows import BoxDistribution, fit_spline, training
from orthobook.studies.running.catalogue import CATALOGUE, find
from orthobook.vae import VAE, Objective, Schedule, inspect, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

ARMS = [("diagonal", 0.0), ("flow", 0.0), ("flow", 1.0)]


def table(kind, size=3000):
    """Rows, their factors, and which of those are angles."""
    if kind == "square":
        return *(part.numpy() for part in synthetic.hard_sample(size, 0)), []
    z = np.random.default_rng(0).random((size, 2)) * [2 * np.pi if kind == "tube" else 4.0, 2.0]
    if kind == "ring":
        z[:, 0] *= np.pi / 2
        return (2 + z[:, 1:] / 2) * np.column_stack([np.cos(z[:, 0]), np.sin(z[:, 0])]), z, [0]
    return np.column_stack([np.cos(z[:, 0]), np.sin(z[:, 0]), z[:, 1]]), z, [0] * (kind == "tube")


@pytest.mark.parametrize("kind", ["square", "sheet", "tube", "ring"])
def test_the_estimator_recovers_the_factors_and_lives_on_the_cpu(kind, tmp_path):
    x, z, loops = table(kind)
    unmixer = OrthogonalUnmixer("auto", device="cuda", random_state=0, progress=False).fit(x)
    codes = unmixer.transform(x)
    assert metrics.mcc(codes, z, loops=loops) > 0.95
    assert unmixer.describe(x).kind.tolist().count("loop") == len(loops)
    assert unmixer.diagnose(x).verdict != "signs of failure"
    unmixer.save(tmp_path / "fit.npz")
    for copy in (OrthogonalUnmixer.load(tmp_path / "fit.npz"), pickle.loads(pickle.dumps(unmixer))):
        np.testing.assert_array_equal(copy.transform(x), codes)


@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_a_metric_is_learned(metric):
    x, z, _ = table("square")
    options = dict(metric=metric, device=torch.device("cuda"), random_state=0, progress=False)
    assert metrics.mcc(OrthogonalUnmixer(**options).fit_transform(x * [1, 10, 100]), z) > 0.9


def test_the_starts_are_the_cpus(monkeypatch):
    monkeypatch.setattr(training, "PRECISION", torch.float64)
    x, options = table("square", 500)[0], dict(steps=15, random_state=0, compiled=False)
    here, there = (OrthogonalUnmixer(device=where, **options).fit(x) for where in ("cpu", "cuda"))
    marks = ["log_likelihood", "contrast"]
    np.testing.assert_allclose(there.candidates_[marks], here.candidates_[marks], 1e-4, 1e-4)


@pytest.mark.parametrize("learned", [False, True])
def test_a_spline_flow_follows_its_data(learned):
    disc = synthetic.DOMAINS["disc"]
    data = disc.sample(500, 0).cuda()
    flow = fit_spline(data, disc.signed_distance, penalty=1.0, learned=learned, steps=10)
    torch.testing.assert_close(flow.inverse(flow(data)[0]), data)


def test_the_box_distribution_moves_like_any_module():
    box, codes = BoxDistribution(3), torch.rand(50, 3)
    expected = box.log_prob(codes)
    torch.testing.assert_close(box.cuda().log_prob(codes.cuda()).cpu(), expected)
    assert box.loss(box.sample(20), torch.zeros(20, device="cuda")).isfinite()


@pytest.mark.parametrize("name", ["mobius", "qd", "ellipsoidal", "mlp"])
def test_mixings_and_their_geometry_follow_their_input(name):
    mixing, z = synthetic.make_mixing(3, name), synthetic.IndependentLatents(3).sample(20, 0)
    here, there = (geometry.jacobian(mixing, points) for points in (z, z.cuda()))
    torch.testing.assert_close(mixing.inverse(mixing(z.cuda())).cpu(), z)
    torch.testing.assert_close(geometry.ima_contrast(there).cpu(), geometry.ima_contrast(here))
    torch.testing.assert_close(geometry.signed_qr(there)[0].cpu(), geometry.signed_qr(here)[0])


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)

    def forward(self, rows):
        tokens = rows.unflatten(1, (4, 16))
        return self.attention(tokens, tokens, tokens, need_weights=False)[0]


class Recurring(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRU(16, 8, batch_first=True)

    def forward(self, rows):
        return self.cell(rows.unflatten(1, (4, 16)))[0]


TAILS = {
    "dense": lambda: nn.Linear(64, 20),
    "normed": lambda: nn.LayerNorm(64),
    "attention": Attending,
    "recurrent": Recurring,
    "convolution": lambda: nn.Sequential(
        nn.Unflatten(1, (4, 4, 4)), nn.BatchNorm2d(4).eval(), nn.ConvTranspose2d(4, 1, 4, 2, 1)
    ),
}


@pytest.mark.parametrize("tail", TAILS)
def test_the_penalty_and_its_gradient_are_the_cpus(tail):
    torch.manual_seed(0)
    decoder, codes = nn.Sequential(nn.Linear(3, 64), nn.Tanh(), TAILS[tail]()), torch.randn(8, 3)
    found = []
    for device in ("cpu", "cuda"):
        penalty = geometry.contrast_penalty(decoder.to(device), codes.to(device))
        found.append(
            [part.cpu() for part in (penalty, *torch.autograd.grad(penalty, decoder[0].weight))]
        )
    torch.testing.assert_close(*found, rtol=1e-2, atol=1e-3)  # convolutions round to TF32
    with torch.autocast("cuda", torch.bfloat16):
        assert geometry.contrast_penalty(decoder, codes.cuda()).item() == pytest.approx(
            penalty.item(), abs=0.02
        )
    assert geometry.contrast_penalty(decoder, codes.cuda(), probes=4) > 0


@pytest.mark.parametrize("network", ["mlp", "convolutional"])
@pytest.mark.parametrize(("posterior", "penalty"), ARMS)
def test_a_vae_trains_and_is_measured_as_on_the_cpu(network, posterior, penalty):
    images = DSprites.rendered().sample_observations(64, 0)
    losses, reports = [], []
    for device in ("cpu", "cuda"):
        model = VAE(images.shape[1:], posterior, network=network).to(device)
        losses.append(train(model, images, Objective(4.0, penalty), Schedule(5, 1e-4, 16)))
        reports.append(inspect(model, images, 4.0)["loss"])
        assert model.decode(model.encode(images)).shape == images.shape
    np.testing.assert_allclose(*losses, rtol=1e-2)
    np.testing.assert_allclose(*reports, rtol=1e-2)


@pytest.mark.parametrize("devices", [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_resumes_on_either_device(devices, tmp_path):
    rows, calls = np.random.default_rng(0).random((100, 6), np.float32), []

    def draw(size, random_state):
        calls.append(size)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return rows[random_state.randint(len(rows), size=size)]

    def run(device, **options):
        return train(VAE((6,), codes=2).to(device), draw, Objective(), Schedule(10), **options)

    saving = dict(checkpoint=tmp_path / "run.pt", checkpoint_every=5)
    with pytest.raises(KeyboardInterrupt):
        run(devices[0], **saving)
    np.testing.assert_allclose(run(devices[1], **saving), run("cpu"), rtol=1e-4)


def test_a_seed_fixes_dropout_and_leaves_the_global_generator_alone():
    rows, runs = torch.rand(100, 6), []
    for outside in (1, 2):
        torch.manual_seed(0)
        encoder = nn.Sequential(nn.Linear(6, 32), nn.Dropout()).cuda()
        model = VAE((6,), codes=2, encoder=encoder)
        before = torch.cuda.manual_seed(outside) or torch.cuda.get_rng_state()
        runs.append(train(model, rows, Objective(), Schedule(10)))
        assert torch.equal(torch.cuda.get_rng_state(), before)
    np.testing.assert_array_equal(*runs)


# As large as each may be: the rest of a cell stays as it is.
BRIEF = dict(steps=5, start_steps=5, imitation_steps=5, points=600, rows=300, score_points=300)
BRIEF |= dict(dci_points=100, dci_classes=3, dci_stages=1, votes=0, full_dci_seeds=0)


def kinds_of_cell():
    """One cell for each method, arm or recipe of each study that needs no download."""
    for name in [name for name in CATALOGUE if name != "published"]:
        cells = [c for c in find(name).cells if name != "real" or c["data"] == "inks"]
        cells = [c for c in cells if c.get("images") != "official"]
        kinds = ("method", "arm", "recipe", "learned")
        for kind, cell in {tuple(map(c.get, kinds)): c for c in reversed(cells)}.items():
            yield pytest.param(name, cell, id="-".join(map(str, [name, *filter(None, kind)])))


@pytest.mark.parametrize(("name", "cell"), list(kinds_of_cell()))
def test_every_study_runs(name, cell, tmp_path):
    if name == "causal":
        pytest.importorskip("causallearn")
    study = find(name)
    brief = {key: min(value, BRIEF[key]) if key in BRIEF else value for key, value in cell.items()}
    (row,) = study.job(brief, [0], "cuda", **({"folder": tmp_path} if study.checkpoints else {}))
    assert row and not row.get("failed")
