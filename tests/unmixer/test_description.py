import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from orthobook import OrthogonalUnmixer, plots
from orthobook.datasets import scenes
from orthobook.metrics import match

NAMES = ["cost in $ or $", "_hidden", r"$\oops{$", "d"]
Z = np.random.default_rng(0).random((1500, 2))
TABLE = pd.DataFrame(Z @ [[4, -3, 0, 0], [0, 0, 1, 0.1]], columns=NAMES)


@pytest.fixture(scope="module")
def unmixer():
    return OrthogonalUnmixer(2, metric="euclidean", steps=0, random_state=0, progress=False).fit(
        TABLE
    )


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_a_code_names_the_columns_that_it_moves_and_how_far(unmixer):
    found = match(unmixer.transform(TABLE), Z)
    first, second = (unmixer.describe(TABLE).loc[code] for code in found.columns)
    assert (first["columns"], second["columns"]) == (NAMES[:2], NAMES[2:3])
    assert [first.effect, second.effect] == pytest.approx([0.9 * 5, 0.9], rel=0.05)
    assert np.sign(found.correlations[0]) * np.array(first.changes) == pytest.approx(
        [0.9 * 4, -0.9 * 3], rel=0.05
    )
    assert first.kind == "interval" and 0.9 < second.reliability <= 1


def test_too_few_rows_are_refused(unmixer):
    with pytest.raises(ValueError, match="different rows, not 1"):
        unmixer.describe(TABLE.iloc[[0] * 50])


def test_a_figure_shows_names_as_plain_text(unmixer):
    figure = plots.codes(unmixer, TABLE)
    figure.canvas.draw()
    labels = {text.get_text() for ax in figure.axes for text in ax.get_legend().get_texts()}
    assert labels == set(NAMES[:3])


def test_a_spare_code_comes_last_and_images_are_swept():
    images, z = scenes.moving_window(2500, seed=0)
    unmixer = OrthogonalUnmixer(4, random_state=0, progress=False).fit(images[:2000])
    reliability = unmixer.describe(images).reliability
    (spare,) = {0, 1, 2, 3} - set(match(unmixer.transform(images), z).columns)
    assert reliability.idxmin() == spare
    assert "fewer components, n_components=3" in unmixer.diagnose(images[2000:]).reasons[0]

    axes = np.reshape(plots.codes(unmixer, images, shape=(32, 32)).axes, (4, -1))
    moves = [np.std(row[0].images[0].get_array() - row[-1].images[0].get_array()) for row in axes]
    assert np.argmin(moves) == spare
    for shape in [(32, 31), (16, 16, 4), (1024,)]:
        with pytest.raises(ValueError, match="isn't that of an image with 1024"):
            plots.codes(unmixer, images, shape)
