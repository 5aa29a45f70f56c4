"""A slider that needs no kernel: every frame is drawn in advance and stored in the page."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from html import escape
from typing import TypeVar

from matplotlib.figure import Figure

from orthobook.plots.screens import DENSITY, encode, render

T = TypeVar("T")

# The handler finds its frames from its own place in the page, so sliders need no unique names.
_SHOW_FRAME = (
    "const box = this.closest('.orthobook-slider'), frames = box.querySelectorAll('img');"
    "frames.forEach((frame, i) => frame.style.display = i == this.value ? 'block' : 'none');"
    "const text = frames[this.value].dataset.value;"
    "box.querySelector('b').textContent = text;"
    "this.setAttribute('aria-valuetext', text);"
)


@dataclass(frozen=True)
class Slider:
    """What :func:`slider` returns. A notebook shows it when it is a cell's last value."""

    label: str
    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        return self.html


def slider(
    draw: Callable[[Figure, T], object],
    values: Iterable[T],
    *,
    label: str,
    alt: str,
    start: int = 0,
    figsize: tuple[float, float] | None = None,
) -> Slider:
    """Draw a figure for each value, and put a slider under them.

    JupyterLab lets the slider move once the notebook has been run or trusted.

    Parameters
    ----------
    draw
        Called as ``draw(figure, value)``, with an empty figure.
    values
        One for each frame. A frame adds some tens of kilobytes to the notebook.
    label
        The name of the value.
    alt
        Describes the picture, for those who can't see it.
    start
        The index of the frame shown first.
    figsize
        Each frame's width and height, in inches.

    Examples
    --------
    >>> from orthobook.plots import slider
    >>> def draw(figure, slope):
    ...     figure.subplots().axline((0, 0), slope=slope)
    ...
    >>> slider(draw, [0.5, 1, 2], label="slope", alt="A line through the origin")
    Slider(label='slope')
    """
    values = list(values)
    if not 0 <= start < len(values):
        raise ValueError(f"start must index one of the {len(values)} values; got {start}")
    texts = [escape(f"{value:.3g}" if isinstance(value, float) else str(value)) for value in values]
    images = []
    for index, (value, text) in enumerate(zip(values, texts, strict=True)):
        figure = Figure(figsize=figsize)
        draw(figure, value)
        image = render(figure)
        data = encode(image, "webp", quality=50)
        images.append(
            f'<img src="data:image/webp;base64,{data}" data-value="{text}" '
            f'width="{image.width // DENSITY}" '
            f'alt="{escape(alt)} ({escape(label)}: {text})" '
            f'style="display:{"block" if index == start else "none"};max-width:100%">'
        )
    return Slider(
        label,
        '<div class="orthobook-slider" style="width:fit-content;max-width:100%">'
        + "".join(images)
        + f'<label style="display:block;padding:0.5em">{escape(label)}: <b>{texts[start]}</b>'
        f'<input type="range" min="0" max="{len(values) - 1}" value="{start}" autocomplete="off" '
        f'aria-label="{escape(label)}" aria-valuetext="{texts[start]}" '
        f'style="display:block;width:100%" oninput="{escape(_SHOW_FRAME)}"></label></div>',
    )
