import math

import pytest
import torch

from orthobook.synthetic import Darmois, Involute, Rotation


def test_rotation_is_anticlockwise_and_leaves_other_coordinates():
    turned = Rotation(math.pi / 2)(torch.tensor([1.0, 0.0, 5.0]))
    torch.testing.assert_close(turned, torch.tensor([0.0, 1.0, 5.0]))


@pytest.mark.parametrize(("mixing", "dim"), [(Rotation(1.0), 1), (Darmois(Involute()), 3)])
def test_the_wrong_number_of_coordinates_is_named(mixing, dim):
    with pytest.raises(ValueError, match=f"coordinates, not {dim}"):
        mixing(torch.rand(4, dim))
