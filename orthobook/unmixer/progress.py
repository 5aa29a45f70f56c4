"""One progress bar for a whole fit."""

from collections.abc import Iterator

from tqdm import tqdm

#: How much of the bar is full when each step begins, roughly as the time is spent.
_BEGINS = {"clean": 0, "survey": 5, "chart": 20, "start": 50, "flow": 60, "choose": 95, "": 100}


class Progress(tqdm):
    """A bar that names the step. Use it in a ``with`` block."""

    def __init__(self, shown: bool) -> None:
        layout = "{desc:>6} {percentage:3.0f}%|{bar}| {elapsed}"
        hidden = {} if shown else {"disable": True}  # so that $TQDM_DISABLE can hide it too
        super().__init__(total=100, bar_format=layout, leave=False, **hidden)

    def begin(self, step: str) -> None:
        self.n = _BEGINS[step]
        self.set_description_str(step)

    def through(self, step: str, passes: range) -> Iterator[int]:
        """Begin ``step``, and fill its share of the bar as the passes go by."""
        self.begin(step)
        share = min(end for end in _BEGINS.values() if end > self.n) - self.n
        for index in passes:
            yield index
            self.update(share / len(passes))
