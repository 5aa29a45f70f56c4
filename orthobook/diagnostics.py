"""What can be checked about a fit without labels. Nothing here can prove that it is right."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import stats

from orthobook.arrays import Array

__all__ = ["Check", "Report"]


FAILING, UNSURE, QUIET = "signs of failure", "can't tell", "no sign of failure"

_CELLS = 10
_SLICES = 0.005, 0.05, 0.25  # the first leaves outliers out
_ROWS_A_CELL, _FEWEST_ROWS = 10, 100
_FEWEST_ROWS_FOR_A_MEAN = 30
_OF_THESE_ROWS = ("contrast", "likelihood drop", "corner", "face", "residual")


@dataclass(frozen=True)
class Check:
    """One measurement and its limits.

    A value beyond ``doubt`` rules out the verdict "no sign of failure", and one beyond ``alarm``,
    if there is one, is a sign of failure. "Beyond" is above if ``high_is_bad``, and else below.
    """

    value: float
    doubt: float
    alarm: float | None
    high_is_bad: bool

    def is_beyond(self, limit: float | None) -> bool:
        """Whether the value is on the bad side of ``limit``. NaN always is."""
        if limit is None:
            return False
        return not (self.value <= limit if self.high_is_bad else self.value >= limit)


@dataclass(frozen=True)
class Report:
    """What ``OrthogonalUnmixer.diagnose`` found: plain data, fit for ``dataclasses.asdict``.

    Attributes
    ----------
    verdict
        "signs of failure", "can't tell" or "no sign of failure". The last is no promise: a wrong
        model can pass every check. Chapter 17 measures how often each verdict misleads.
    reasons
        What stood in the way of the last verdict, with causes before their symptoms. The first
        says what to try next.
    rows
        How many rows were looked at.
    log_likelihood
        Their mean log-density in nats, leaving out the highest and lowest 2%.
    checks
        "contrast": the model's mean contrast, trimmed likewise; 0 for right angles.
        "likelihood drop": how far ``log_likelihood`` is below that of the training rows.
        "corner": the fill of the emptiest corner, among any two intervals. It is taken on ranks, so
        warps don't change it; 1 is what independent codes would put there.
        "face", unless every code is a loop: how well the rows fill the box right up to its faces;
        1 if they stop sharply there.
        "residual", with a chart only: the median distance from its surface, relative to the
        data's spread.

        The rest were measured by the fit, on its own rows, and a loaded one may lack some.
        "agreement": the lowest MCC between the chosen flow and any that scored nearly as well.
        "non-Gaussianity": of the second most Gaussian code; about 0.2 for a uniform law.
        "clusters": the share of rows outside the largest cluster.
        "loop": 0, unless the survey found a loop that the fit cut open; then about 0.5.
        "tears", with a chart only: the share of neighbouring rows that it sends far apart, or of
        rows at which a loop shrinks towards a pole.
        "spare codes", "missing codes": how far ``n_components`` is above or below the survey's
        count, if that is clear.
        "last direction": in a small patch, the spread along the last of ``n_components`` axes, over
        that along the first.
        "units": the widest column's spread over that of column number ``n_components`` by width.
        "unexplained columns": how many columns the codes say next to nothing of. Among more than
        32, those that look like noise don't count.
    pair, occupancy
        The two codes with that corner, and the fill of each cell in a grid of their ranks: 10 × 10,
        or coarser under 1,000 rows.
    notes
        What the fit decided or left out: the units, columns and rows. They aren't doubts.
    """

    verdict: str
    reasons: tuple[str, ...]
    rows: int
    log_likelihood: float
    checks: dict[str, Check]
    pair: tuple[int, int]
    occupancy: list[list[float]]
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        first, *others = self.reasons or [
            "No verdict promises that the codes are the true factors."
        ]
        also = ["Also:", *(f"- {reason}" for reason in others)] if others else []
        notes = [f"Note: {note}" for note in self.notes]
        return "\n".join([f"Verdict on {self.rows:,} rows: {self.verdict}.", first, *also, *notes])


def diagnose(
    codes: Array,
    contrasts: Array,
    log_probs: Array,
    *,
    training_log_likelihood: float,
    residuals: Array | None = None,
    findings: Mapping[str, float] | None = None,
    unexplained: float = 0.0,
    metric: str = "euclidean",
    missed: Sequence[str] = (),
    loops: int = 0,
) -> Report:
    """Judge a fit by its codes ``(N, d)`` and its other values ``(N,)`` on held-out rows.

    The first codes are ``loops``, which have no faces and no corners. ``unexplained`` is the
    survey's residual at its own count, and ``missed`` names columns that the fit doesn't explain.
    """
    rows, dim = codes.shape
    intervals = codes[:, loops:]
    corner, (first, second), occupancy = emptiest_corner(intervals)
    pair = (first + loops) % dim, (second + loops) % dim
    log_likelihood = typical(log_probs)
    values = {
        "contrast": typical(contrasts),
        "likelihood drop": training_log_likelihood - log_likelihood,
        "corner": corner,
        **({"face": face_fill(intervals)} if intervals.size else {}),
        **({} if residuals is None else {"residual": float(np.median(residuals))}),
        **(findings or {}),
    }
    limits = _limits(dim, values.get("face", 0), unexplained)
    checks = {name: Check(value, *limits[name]) for name, value in values.items()}
    verdict, reasons = _judge(checks, rows, dim, metric, missed)
    if abs(checks["likelihood drop"].value) < 1e-9:
        reasons.append("These are the training rows, which flatter the model. Hold some out.")
    return Report(verdict, tuple(reasons), rows, log_likelihood, checks, pair, occupancy.tolist())


def _limits(dim: int, face: float, noise: float) -> dict[str, tuple[float, float | None, bool]]:
    """Each check's doubt, alarm and bad side. They were set on seeds that no study reports."""
    # The contrast is about half the sum of the squared cosines, so it grows with their number.
    pairs, sharp = max(dim * (dim - 1) / 6, 1), face >= 0.8
    return {
        # Sharp faces hold the codes in place by themselves, so they excuse some lean.
        "contrast": ((0.05 if sharp else 0.02) * pairs, 0.06 * pairs, True),
        "likelihood drop": (0.6, 1.0, True),
        # Dependent factors have thin corners too, so sharp faces excuse them.
        "corner": (0.2 if face < 0.55 else 0.0, None, False),
        "face": (0.35, None, False),
        # What no code explains is noise. It lies off the surface, or it would blur the faces.
        "residual": (max(1.25 * noise, 0.1) if sharp else 0.1, None, True),
        "agreement": (0.98, 0.8, False),
        "non-Gaussianity": (0.075, 0.05, False),
        "clusters": (0.1, 0.3, True),
        "loop": (0.27, 0.3, True),
        "tears": (0.002, 0.02, True),
        "last direction": (0.6 / dim, None, False),
        "spare codes": (0.5, None, True),
        "missing codes": (0.5, None, True),
        "units": (5.0, None, True),
        "unexplained columns": (0.5, None, True),
    }


def face_fill(codes: Array) -> float:
    """The density of a code's outermost 5% of rows over that of the next 20%, at the median face.

    It is 1 where the rows stop sharply and 0.23 for a Gaussian tail. A code's scale cancels, and so
    does a warp, as far as it is straight over that last quarter of the rows.
    """
    edge, near, inside = np.quantile(np.hstack([codes, -codes]), _SLICES, axis=0)
    outer_share, inner_share = np.diff(_SLICES)
    outer_width = np.maximum(near - edge, np.finfo(float).eps)
    return float(np.median(outer_share / outer_width * (inside - near) / inner_share))


def typical(values: Array) -> float:
    """A mean that a few outliers can't decide."""
    return float(stats.trim_mean(values, 0.02))


def emptiest_corner(codes: Array) -> tuple[float, tuple[int, int], Array]:
    """Over each pair's grid of ranks: the least fill of a corner, that pair, and its grid."""
    ranks = (stats.rankdata(codes, axis=0) - 0.5) / len(codes)
    cells = int(np.clip(math.isqrt(len(codes) // _ROWS_A_CELL), 2, _CELLS))
    if codes.shape[1] < 2:
        return 1.0, (0, 0), np.ones((cells, cells))
    grids = {
        pair: np.histogramdd(ranks[:, pair], cells, [(0, 1), (0, 1)], density=True)[0]
        for pair in combinations(range(codes.shape[1]), 2)
    }
    fill, pair = min((grid[:: cells - 1, :: cells - 1].min(), pair) for pair, grid in grids.items())
    return float(fill), pair, grids[pair]


def _judge(
    checks: dict[str, Check], rows: int, dim: int, metric: str, missed: Sequence[str]
) -> tuple[str, list[str]]:
    last = []
    if rows < _FEWEST_ROWS:
        last.append(f"Corners and faces can't be judged on fewer than {_FEWEST_ROWS:,} rows.")
        unusable = ("corner", "face") if rows >= _FEWEST_ROWS_FOR_A_MEAN else _OF_THESE_ROWS
        checks = {name: check for name, check in checks.items() if name not in unusable}
    doubted = {name for name, check in checks.items() if check.is_beyond(check.doubt)}
    if metric != "euclidean":  # the columns have equal spreads, but for those that hold noise
        doubted.discard("units")
    if "missing codes" in doubted:  # the count is clear, so there's no call for fewer
        doubted.discard("last direction")
    values = {name: check.value for name, check in checks.items()}
    advice = _advice(values, doubted, dim, metric, missed)
    reasons = [*dict.fromkeys(advice[name] for name in advice if name in doubted), *last]
    if any(check.is_beyond(check.alarm) for check in checks.values()):
        return FAILING, reasons
    return UNSURE if reasons else QUIET, reasons


def _advice(
    values: dict[str, float], doubted: set[str], dim: int, metric: str, missed: Sequence[str]
) -> dict[str, str]:
    """What each check means if it fails. Causes come before the symptoms that they may explain."""
    count = round(dim - values.get("spare codes", 0) + values.get("missing codes", 0))
    found = f"The survey found {count} factor{'s' * (count != 1)}"
    # Narrow columns hide their factors from the survey, so its count is then no use.
    hidden = "units" in doubted and "last direction" not in doubted
    fewer = (
        f"{found}: try fewer components, n_components={count}."
        if count < dim
        else "The rows hardly vary along their last direction: try fewer components."
    )
    units = 'The columns differ widely in spread. If their units differ, try metric="diagonal".'
    lean = "The model had to bend its right angles to fit the data. " + (
        "The factors' own directions may lean." if metric == "full" else 'Try metric="full".'
    )
    return {
        "clusters": (
            "The rows form separate clusters, so a factor varies in steps. Fit each alone, as "
            "chapter 18 shows."
        ),
        "loop": 'The rows surround a hole: a factor may be a loop. Try loops="auto".',
        "last direction": fewer,
        "units": units,
        "spare codes": units if hidden else fewer,
        "missing codes": f"{found}: try more components, n_components={count}.",
        "unexplained columns": (
            f"The codes explain next to nothing of {', '.join(missed)}. Drop any that is no "
            "measurement; for the others, a code is missing."
        ),
        "tears": (
            "The chart tears neighbouring rows apart. A code or a loop is missing, or the surface "
            "is no product of intervals and loops, as a sphere isn't."
        ),
        "residual": "The rows lie far from the chart's surface: noise or a nuisance varies too.",
        "non-Gaussianity": (
            "Two codes look Gaussian. If the factors are correlated, other codes fit equally well "
            "and disagree, and no unlabelled sample can choose."
        ),
        "likelihood drop": (
            "These rows fit worse than the training rows. Train on more rows, or look for drift."
        ),
        "contrast": lean,
        "agreement": "Some candidates fit about equally well but disagree: see candidates_.",
        "corner": "A corner is thinly filled: the codes are mixed, or the factors very dependent.",
        "face": "The rows thin out towards the faces, so no sharp edge holds the codes in place.",
    }
