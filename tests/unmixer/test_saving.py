import json
import pickle
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.exceptions import NotFittedError

from orthobook import OrthogonalUnmixer
from orthobook.flows import bases, residual

DATA = Path(__file__).parent / "data"
STORED = [f"version-{version}-{kind}" for version in (1, 2, 3) for kind in ("square", "chart")]
STORED += ["version-3-ring", "version-3-torus", "version-4-logged"]


@pytest.fixture
def saved(tmp_path):
    return Path(shutil.copy(DATA / "version-2-square.npz", tmp_path / "model.npz"))


def rewrite(path, drop=None, **changes):
    with np.load(path) as archive:
        arrays = {name: archive[name] for name in archive if name != drop}
    arrays["header"] = json.dumps(json.loads(arrays["header"].item()) | changes)
    np.savez(path, **arrays)


@pytest.mark.parametrize("factors", [None, 2])
def test_a_loaded_estimator_gives_identical_outputs(brief, rows, tmp_path, factors):
    frame = pd.DataFrame(rows, columns=["länge", "b", "c"])
    fitted = brief(factors, penalty=0.5, metric="diagonal").fit(frame)
    fitted.save(str(tmp_path / "no suffix"))
    loaded = OrthogonalUnmixer.load(str(tmp_path / "no suffix"))

    assert [path.name for path in tmp_path.iterdir()] == ["no suffix"]
    assert loaded.get_params() == fitted.get_params()
    assert list(loaded.feature_names_in_) == list(frame.columns)
    codes = fitted.transform(frame)
    np.testing.assert_array_equal(loaded.transform(frame), codes)
    np.testing.assert_array_equal(loaded.inverse_transform(codes), fitted.inverse_transform(codes))
    np.testing.assert_array_equal(loaded.score_samples(frame), fitted.score_samples(frame))
    assert loaded.diagnose(frame) == fitted.diagnose(frame)
    assert loaded.candidates_.equals(fitted.candidates_) and loaded.set_aside_ == fitted.set_aside_
    assert loaded.counts_.equals(fitted.counts_) and len(fitted.counts_)
    assert loaded.describe(frame).equals(fitted.describe(frame))


@pytest.fixture
def other_constants(monkeypatch):
    """As if a later release had tuned the network afresh."""
    monkeypatch.setattr(residual, "_OUTER_GAIN", residual._OUTER_GAIN / 2)
    monkeypatch.setattr(residual, "LIPSCHITZ_BOUND", 0.5)
    monkeypatch.setattr(residual, "_SQUARINGS", 2)
    monkeypatch.setattr(bases.BoxShape.__init__, "__defaults__", (1.0, 0.5, 0.2, 0.1, 0.3))


def assert_gives_its_outputs(loaded, name, log_volume):
    with np.load(DATA / f"{name}-outputs.npz") as expected:
        rows, codes = expected["rows"], expected["codes"]
        np.testing.assert_allclose(loaded.transform(rows), codes, atol=1e-6)
        scores = expected["scores"]
        if name == "version-2-chart":  # that release's volumes were wrong under a learned metric
            y = loaded.chart_.transform(rows).numpy()
            scores = loaded.flows_.log_prob(y)[0].numpy() - log_volume(loaded.chart_, y)
        np.testing.assert_allclose(loaded.score_samples(rows), scores, atol=1e-5)
        np.testing.assert_allclose(loaded.inverse_transform(codes), expected["back"], atol=1e-6)
        assert "contrast" in loaded.diagnose(rows).checks
        assert len(loaded.describe(rows)) == codes.shape[1]


@pytest.mark.parametrize("name", STORED)
def test_stored_files_still_give_their_outputs_and_can_be_saved_again(name, tmp_path, log_volume):
    """The files are never remade: a new format gets new files beside them."""
    loaded = OrthogonalUnmixer.load(DATA / f"{name}.npz")
    assert_gives_its_outputs(loaded, name, log_volume)
    loaded.save(tmp_path / "again")
    assert_gives_its_outputs(OrthogonalUnmixer.load(tmp_path / "again"), name, log_volume)


@pytest.mark.usefixtures("other_constants")
@pytest.mark.parametrize("name", STORED)
def test_stored_files_dont_depend_on_the_codes_constants(name, log_volume):
    assert_gives_its_outputs(OrthogonalUnmixer.load(DATA / f"{name}.npz"), name, log_volume)


def test_parameters_of_numpys_and_torchs_types_are_saved(brief, rows, tmp_path):
    odd = dict(steps=np.int64(2), device=torch.device("cpu"), random_state=np.random.RandomState(0))
    brief(**odd).fit(rows).save(tmp_path / "model")
    loaded = OrthogonalUnmixer.load(tmp_path / "model")
    assert (loaded.steps, loaded.device, loaded.random_state) == (2, "cpu", None)


def test_an_interrupted_save_leaves_the_earlier_file(saved, monkeypatch):
    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError("no space left")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez_compressed", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        OrthogonalUnmixer.load(saved).save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_saving_through_a_link_keeps_it_and_the_files_permissions(saved):
    link, unmixer = saved.with_name("latest"), OrthogonalUnmixer.load(saved)
    link.symlink_to(saved.name)
    saved.chmod(0o600)
    unmixer.set_params(penalty=7).save(link)
    assert link.is_symlink() and saved.stat().st_mode & 0o777 == 0o600
    assert OrthogonalUnmixer.load(saved).penalty == 7


def test_missing_fits_files_and_folders_are_reported(saved, tmp_path):
    with pytest.raises(NotFittedError):
        OrthogonalUnmixer().save(saved)
    with pytest.raises(FileNotFoundError, match="absent"):
        OrthogonalUnmixer.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="absent doesn't exist"):
        OrthogonalUnmixer.load(saved).save(tmp_path / "absent" / "model")


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, version=5)
    with pytest.raises(ValueError, match="version 5.*Upgrade"):
        OrthogonalUnmixer.load(saved)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text("a,b\n1,2\n"),
        lambda path: path.write_bytes(pickle.dumps(OrthogonalUnmixer())),
        lambda path: np.savez(path, x=np.ones(3)),
        lambda path: np.savez(path, header=np.ones(3)),
        lambda path: torch.save({"header": 1}, path),
        lambda path: rewrite(path, format="another program's"),
    ],
)
def test_a_foreign_file_is_refused(saved, spoil):
    spoil(saved)
    with pytest.raises(ValueError, match="not written by OrthogonalUnmixer.save"):
        OrthogonalUnmixer.load(saved)


@pytest.mark.parametrize("write", [np.save, np.savez])
def test_a_large_foreign_file_is_refused_unread(tmp_path, write):
    with open(tmp_path / "large", "wb") as file:
        write(file, np.zeros(2_000_000))
    tracemalloc.start()
    with pytest.raises(ValueError, match="not written by"):
        OrthogonalUnmixer.load(tmp_path / "large")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "large").stat().st_size / 10


def test_pickled_arrays_are_never_unpickled(saved, monkeypatch):
    with np.load(saved) as archive:
        arrays = dict(archive) | {"flows/extra": np.array([{}], dtype=object)}
    np.savez(saved, **arrays)
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(ValueError, match="damaged"):
        OrthogonalUnmixer.load(saved)


def test_a_file_that_is_cut_short_or_lacks_an_array_is_refused(saved):
    whole = saved.read_bytes()
    saved.write_bytes(whole[:-100])
    with pytest.raises(ValueError, match="damaged"):
        OrthogonalUnmixer.load(saved)
    saved.write_bytes(whole)
    with np.load(saved) as archive:
        largest = max(archive, key=lambda name: archive[name].size)
    rewrite(saved, drop=largest)
    with pytest.raises(ValueError, match="damaged"):
        OrthogonalUnmixer.load(saved)


def test_a_changed_byte_never_gives_other_outputs(saved, rows):
    whole, codes, refused = saved.read_bytes(), OrthogonalUnmixer.load(saved).transform(rows), 0
    for position in np.linspace(0, len(whole) - 1, 150, dtype=int):
        saved.write_bytes(
            whole[:position] + bytes([whole[position] ^ 0xFF]) + whole[position + 1 :]
        )
        try:
            loaded = OrthogonalUnmixer.load(saved)
        except ValueError as error:
            refused += str(saved) in str(error)
        else:  # a byte of a time stamp, say
            np.testing.assert_array_equal(loaded.transform(rows), codes)
    assert refused > 120
