import torch

from orthobook.geometry import column_cosines, jacobian
from orthobook.synthetic import IndependentLatents, Twist

SQUARE = IndependentLatents(2).sample(5000, seed=0)


def test_twist_matches_its_formula():
    push = 16 * (SQUARE**2 / 2 - SQUARE**3 / 3 - 1 / 12)
    expected = (SQUARE.logit() + push.flip(1) * torch.tensor([1, -1])).sigmoid()
    assert (Twist()(SQUARE) - expected).abs().max() < 1e-14


def test_twist_is_regular_on_the_closed_square():
    ticks = torch.linspace(0, 1, 9, dtype=torch.float64)
    z, twist = torch.cartesian_prod(ticks, ticks), Twist()
    on_face = (z == 0) | (z == 1)
    assert torch.equal(twist(z)[on_face], z[on_face])
    assert (twist.inverse(twist(z)) - z).abs().max() < 1e-14
    jacobians = jacobian(twist.inverse, z)
    assert column_cosines(jacobians)[:, 0, 1].abs().max() < 1e-13
    assert (jacobians.logdet() + twist.log_det(twist.inverse(z))).abs().max() < 1e-13
