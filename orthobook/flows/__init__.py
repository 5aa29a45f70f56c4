"""Residual flows with a penalty on the contrast, trained many at a time."""

from typing import TYPE_CHECKING

from orthobook.flows.model import Flows
from orthobook.flows.recipes import Recipe, paper_recipe
from orthobook.flows.training import fit_flows
from orthobook.plumbing import imported_on_use

if TYPE_CHECKING:
    from orthobook.flows.box import BoxDistribution
    from orthobook.flows.spline import fit_spline
    from orthobook.unmixer.halves import fit_from_starts

__all__ = [
    "BoxDistribution",
    "Flows",
    "Recipe",
    "fit_flows",
    "fit_from_starts",
    "fit_spline",
    "paper_recipe",
]

# Two need nflows, and the third is a part of the estimator, which needs this package first.
__getattr__, __dir__ = imported_on_use(
    __name__,
    BoxDistribution="flows.box",
    fit_spline="flows.spline",
    fit_from_starts="unmixer.halves",
)
