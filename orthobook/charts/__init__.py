"""From n observed dimensions down to d, keeping angles."""

from typing import TYPE_CHECKING

from orthobook.charts.chart import Chart
from orthobook.plumbing import imported_on_use

if TYPE_CHECKING:
    from orthobook.unmixer.halves import fit_chart

__all__ = ["Chart", "fit_chart"]

# It is a part of the estimator, which needs this package first.
__getattr__, __dir__ = imported_on_use(__name__, fit_chart="unmixer.halves")
