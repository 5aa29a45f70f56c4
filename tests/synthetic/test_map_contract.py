"""What every spurious map and counterexample map promises as a ``Mixing``."""

import pytest
import torch

from orthobook import synthetic
from orthobook.geometry import column_cosines, jacobian

ORTHOGONAL = {
    "rotation": (synthetic.Rotation(0.7), 3),
    "ellipsoidal 3": (synthetic.Ellipsoidal(), 3),
    "ellipsoidal 9": (synthetic.make_mixing(9, "ellipsoidal"), 9),
}
SKEWED = {
    "twist 2": (synthetic.Twist(), 2),
    "twist 4": (synthetic.Twist(-30.0), 4),
    "darmois": (synthetic.Darmois(synthetic.Involute()), 2),
    "leaky network": (synthetic.make_mixing(3, "mlp"), 3),
}
MAPS = ORTHOGONAL | SKEWED


def case(name):
    mixing, dim = MAPS[name]
    return mixing, synthetic.IndependentLatents(dim).sample(200, seed=0)


@pytest.mark.parametrize("name", MAPS)
def test_round_trip(name):
    mixing, z = case(name)
    assert (mixing.inverse(mixing(z)) - z).abs().max() < 1e-11


@pytest.mark.parametrize("name", MAPS)
def test_log_det_matches_autograd_in_both_directions(name):
    mixing, z = case(name)
    log_det = mixing.log_det(z)
    assert (jacobian(mixing, z).slogdet()[1] - log_det).abs().max() < 1e-9
    assert (jacobian(mixing.inverse, mixing(z)).slogdet()[1] + log_det).abs().max() < 1e-9


@pytest.mark.parametrize("name", MAPS)
def test_columns_are_orthogonal_exactly_where_promised(name):
    mixing, z = case(name)
    worst = column_cosines(jacobian(mixing, z)).triu(1).abs().max()
    assert worst < 1e-11 if name in ORTHOGONAL else worst > 0.3


@pytest.mark.parametrize("name", MAPS)
def test_follows_the_dtype_and_leading_axes_of_its_input(name):
    mixing, z = case(name)
    stacked = (0.1 + 0.8 * z[:6]).unflatten(0, (2, 3))
    x = mixing(stacked.float())
    assert x.dtype == mixing.inverse(x).dtype == torch.float32
    assert mixing.log_det(stacked).shape == (2, 3)
    assert (x.flatten(0, 1) - mixing(stacked.flatten(0, 1))).abs().max() < 1e-4
