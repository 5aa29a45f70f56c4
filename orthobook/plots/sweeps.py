"""A picture of what each of an estimator's codes does."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

_FRAMES, _POINTS = 7, 25
_MOST_ROWS = 2000
# A gap in font sizes. One in shares of the panel would grow and shrink as the layout is solved.
_UNDER_THE_LABEL = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 3.2}


def codes(unmixer: Any, X: Any, shape: Sequence[int] | None = None) -> Figure:
    """Move each code from its 5th to its 95th percentile, with the others at their medians.

    A loop goes once round instead, and ends where it began. For a table, draw how the columns that
    the code moves most then change, each in units of its own standard deviation. For images, draw
    the decoded frames.

    Parameters
    ----------
    unmixer
        A fitted ``OrthogonalUnmixer``.
    X
        Rows like those that it was fitted to.
    shape
        Says that the rows are images: ``(height, width)``, or ``(height, width, channels)`` with 1
        or 3 channels.

    Examples
    --------
    >>> import numpy as np
    >>> from orthobook import OrthogonalUnmixer, plots
    >>> X = np.random.default_rng(0).random((300, 2))
    >>> unmixer = OrthogonalUnmixer(steps=0, progress=False).fit(X)
    >>> len(plots.codes(unmixer, X).axes)
    2
    """
    columns = unmixer.n_features_in_
    if shape is not None and not (
        len(shape) > 1 and math.prod(shape) == columns and [*shape[2:]] in ([], [1], [3])
    ):
        raise ValueError(
            f"shape={tuple(shape)} isn't that of an image with {columns} values: give "
            "(height, width), or (height, width, channels) with 1 or 3 channels"
        )
    if isinstance(X, np.ndarray | pd.DataFrame) and len(X) > _MOST_ROWS:
        X = X.take(np.random.default_rng(0).choice(len(X), _MOST_ROWS, replace=False), axis=0)
    described, found = unmixer.describe(X), np.asarray(unmixer.transform(X))
    found = found[np.isfinite(found).all(1)]
    loops, count = (described.kind == "loop").to_numpy(), _POINTS if shape is None else _FRAMES
    shares, turn = np.linspace(0.05, 0.95, count), np.linspace(-np.pi, np.pi, count)
    stops = np.where(loops, turn[:, None], np.quantile(found, shares, axis=0))
    alone = np.eye(found.shape[1], dtype=bool)[:, None]
    walks = np.where(alone, stops, np.median(found, axis=0))
    sweeps = np.stack([unmixer.inverse_transform(walk) for walk in walks])
    titles = [f"code {code}\nreliability {r:.2f}" for code, r in described.reliability.items()]
    if shape is not None:
        return _frames(sweeps.reshape(*sweeps.shape[:2], *(*shape, 1)[:3]), titles)
    names = list(getattr(unmixer, "feature_names_in_", getattr(X, "columns", range(columns))))
    moved = [[names.index(name) for name in own] for own in described["columns"]]
    spreads = unmixer.inverse_transform(found).std(0)
    changes = (sweeps - sweeps[:, :1]) / np.where(spreads > 0, spreads, 1)
    scales = {
        True: ("its angle, in degrees", np.degrees(turn)),
        False: ("its percentile", 100 * shares),
    }
    return _curves([scales[loop] for loop in loops], changes, moved, names, titles)


def _frames(images: NDArray, titles: list[str]) -> Figure:
    rows, _, height, width, _ = images.shape
    size = 7, 0.2 + rows * max(0.85 * height / width, 0.5)
    figure, axes = plt.subplots(rows, _FRAMES, figsize=size, squeeze=False, layout="constrained")
    low, high = np.quantile(images, [0.001, 0.999])
    for line, frames, title in zip(axes, images, titles, strict=True):
        for ax, frame in zip(line, (frames - low) / (high - low or 1), strict=True):
            ax.imshow(frame.clip(0, 1), cmap="gray", vmin=0, vmax=1)
        line[0].set_ylabel(title, rotation=0, ha="right", va="center")
    plt.setp(axes, xticks=[], yticks=[])
    return figure


def _curves(
    scales: list[tuple[str, NDArray]],
    changes: NDArray,
    moved: list[list[int]],
    names: list,
    titles: list[str],
) -> Figure:
    across = min(len(titles), 3)
    down = math.ceil(len(titles) / across)
    figure, axes = plt.subplots(
        down, across, figsize=(7, 3.8 * down), sharey=True, squeeze=False, layout="constrained"
    )
    # A column keeps its look from panel to panel.
    shown, palette = sorted(set().union(*moved)), plt.rcParams["axes.prop_cycle"].by_key()["color"]
    panels = zip(axes.flat, scales, changes, moved, titles, strict=False)
    for ax, (measure, ticks), change, own, title in panels:
        lines = []
        for column in own:
            lap, shade = divmod(shown.index(column), len(palette))
            style = {"color": palette[shade], "linestyle": ["-", "--", ":"][lap % 3]}
            lines += ax.plot(ticks, change[:, column], **style)
        labels = [name if isinstance(name := names[j], str) else f"column {name}" for j in own]
        # Matplotlib would read dollars as TeX, and leave out a name that starts with "_".
        legend = ax.legend(lines, ["."] * len(own), **_UNDER_THE_LABEL)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, parse_math=False, usetex=False)
        ax.set(title=title, xlabel=measure)
    for ax in axes.flat[len(titles) :]:
        ax.remove()
    plt.setp(axes[:, 0], ylabel="change, in\nstandard deviations")
    return figure
