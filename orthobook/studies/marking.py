"""One fit of the estimator as a study's row: its score, its choice, and its own report."""

import time
from typing import Any

from orthobook import metrics
from orthobook.arrays import Array
from orthobook.studies.study import Row
from orthobook.unmixer import OrthogonalUnmixer

_GOOD_CODE = 0.9


def fit_and_mark(
    seen: Array, x: Array, z: Array, seed: int, device: str, angles: int = 0, **options: Any
) -> Row:
    """Fit to ``seen``, and mark the codes of the held-out rows ``x`` against their factors.

    The first factors are ``angles``. The estimator isn't told so, but unless ``options`` say
    otherwise it is told how many factors there are.
    """
    options = {"n_components": z.shape[1], "progress": False} | options
    unmixer = OrthogonalUnmixer(random_state=seed, device=device, **options)
    start = time.process_time()
    unmixer.fit(seen)
    seconds, report = time.process_time() - start, unmixer.diagnose(x)
    found = metrics.match(unmixer.transform(x), z, loops=range(angles))
    scores = abs(found.correlations)
    trust = unmixer.describe(x).reliability.to_numpy()[found.columns]
    good = scores >= _GOOD_CODE
    return {
        "mcc": scores.mean(),
        "worst": scores.min(),
        "metric_used": unmixer.metric_,
        "loops_found": unmixer.kinds_.count("loop"),
        # Of the pairs of a good code and a bad one, how many the reliability puts in that order.
        "pairs": int(good.sum() * (~good).sum()),
        "pairs_ranked": int((trust[good, None] > trust[~good]).sum()),
        **(unmixer.candidates_.iloc[0][["base", "start"]] if unmixer.flows_ else {}),
        "verdict": report.verdict,
        "log_likelihood": report.log_likelihood,
        **{name.replace(" ", "_"): check.value for name, check in report.checks.items()},
        "seconds": seconds,
    }
