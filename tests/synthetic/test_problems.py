import math

import pytest
import torch

from orthobook.geometry import jacobian
from orthobook.synthetic import Chain, IndependentLatents, Involute, Problem, make_problem


@pytest.mark.parametrize("latents", ["independent", "dependent"])
@pytest.mark.parametrize(("mixing", "strength"), [("mobius", "strong"), ("qd", "tight")])
def test_observed_density_integrates_to_one_around_the_samples_mean(mixing, strength, latents):
    problem = make_problem(2, mixing, strength, latents)
    x, _ = problem.sample(50_000, seed=0)
    ticks = [torch.linspace(c.min() - 0.1, c.max() + 0.1, 700, dtype=x.dtype) for c in x.T]
    grid = torch.cartesian_prod(*ticks)
    masses = problem.log_prob(grid).exp() * math.prod(t[1] - t[0] for t in ticks)
    assert masses.sum().item() == pytest.approx(1, abs=0.02)
    assert ((masses @ grid / masses.sum() - x.mean(0)).abs() < 0.03 * x.std(0)).all()


def test_observations_are_the_mixed_factors():
    problem = make_problem(5, "qd", "tight", "dependent")
    x, z = problem.sample(100, seed=1)
    assert x.equal(problem.mixing(z))
    assert problem.log_prob(x).isfinite().all()


def test_density_is_zero_where_the_mixing_has_no_inverse():
    problem = make_problem(2, "qd")
    inside_the_circle = problem.mixing.maps[-1](torch.zeros(1, 2, dtype=torch.float64))
    assert problem.log_prob(inside_the_circle) == -math.inf


def test_a_plain_function_mixes_and_cannot_overwrite_the_factors():
    latents = IndependentLatents(2)
    x, z = Problem(latents, lambda rows: rows.mul_(2)).sample(10, seed=0)
    assert z.equal(latents.sample(10, seed=0)) and x.equal(2 * z)


@pytest.mark.parametrize("mixing", [torch.exp, Chain(Involute(), Chain(torch.exp))])
def test_the_density_of_a_plain_function_is_refused_with_the_remedy(mixing):
    problem = Problem(IndependentLatents(2), mixing)
    with pytest.raises(TypeError, match="subclass synthetic.Mixing, or at known factors"):
        problem.log_prob(problem.sample(10, seed=0)[0])


def test_the_remedy_gives_the_same_density():
    problem = make_problem(3, "qd", latents="dependent")
    x, z = problem.sample(50, seed=0)
    remedy = problem.latents.log_prob(z) - jacobian(problem.mixing, z).slogdet().logabsdet
    assert remedy.allclose(problem.log_prob(x))


def test_the_seed_chooses_both_the_law_and_the_mixing():
    first, again, other = (make_problem(3, latents="dependent", seed=seed) for seed in (0, 0, 1))
    x, z = first.sample(10, seed=0)
    assert x.equal(again.sample(10, seed=0)[0])
    assert not z.equal(other.sample(10, seed=0)[1]) and not x.equal(other.mixing(z))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dim": 1}, "at least 2 dimensions"),
        ({"dim": 2, "strength": "tight"}, "no 'tight' 'mobius' mixing; choose from mild mobius"),
        ({"dim": 2, "latents": "causal"}, "latents must be"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_problem(**arguments)
