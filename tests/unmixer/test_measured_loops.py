"""Loops in other people's measurements, which we can't pass on: see ``$ORTHOBOOK_DATA``."""

import os
from pathlib import Path

import numpy as np
import pytest

from orthobook import OrthogonalUnmixer
from orthobook.datasets import load_measured
from orthobook.metrics import mcc

FOLDER = Path(os.environ.get("ORTHOBOOK_DATA", Path(__file__).parents[3] / "shared/data/real"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["year", "toy"])
def test_the_seasons_and_a_turntable_are_one_loop_with_no_row_lost(name):
    if not (path := FOLDER / f"{name}.npz").is_file():
        pytest.skip(f"needs {path.name}")
    with np.load(path) as data:
        x, angle = data["x"], data["angle"].reshape(-1, 1)
    unmixer = OrthogonalUnmixer(random_state=0, progress=False).fit(x)
    assert unmixer.kinds_ == ["loop"] and mcc(unmixer.transform(x), angle, loops=[0]) > 0.95


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_whole_compass_has_one_loop_that_reads_the_heading():
    if not (path := FOLDER / "dataHD.mat").is_file():
        pytest.skip(f"needs {path.name}")
    rates, heading = load_measured("compass", FOLDER)
    unmixer = OrthogonalUnmixer(random_state=0, progress=False).fit(rates)
    assert unmixer.kinds_.count("loop") == 1
    assert mcc(unmixer.transform(rates), heading, loops=[0]) > 0.92
