import dataclasses
import json
import os
import platform

import numpy as np
import pytest
import torch
from filelock import FileLock, Timeout
from pandas.testing import assert_frame_equal

from orthobook import studies
from orthobook.studies.running.provenance import describe_code
from orthobook.studies.running.runner import run
from orthobook.studies.study import StudyError


def rows(folder):
    return studies.load(folder).drop(columns="seconds")


def test_a_row_for_each_cell_and_seed_with_its_settings(expected):
    settings = ["dim", "penalty", "steps", "label", "fast"]
    assert list(expected.columns) == [*settings, "seed", "score", "failed"]
    assert len(expected.drop_duplicates(["dim", "penalty", "seed"])) == len(expected) == 16
    torch.manual_seed(3)
    assert expected["score"].iloc[-1] == pytest.approx(torch.rand(10, 3).mean().item() + 0.5, 1e-5)


def test_failed_runs_stay_without_scores(expected):
    assert expected["failed"].equals((expected["seed"] == 1) & (expected["dim"] == 3))
    assert expected["failed"].equals(expected["score"].isna())


def test_widening_a_cut_run_adds_only_the_missing_rows(toy, thread, expected, tmp_path):
    out = tmp_path / "out"
    assert run(toy, out, thread, cells=toy.cells[3:], seeds=range(1, 2)) == 1
    assert run(toy, out, thread, seeds=range(3)) == 11
    assert run(toy, out, thread) == 4
    assert run(toy, out, thread) == 0
    assert_frame_equal(rows(out), expected)


@pytest.mark.parametrize("renames", range(6))
def test_a_crash_before_any_write_loses_and_doubles_nothing(
    toy, thread, expected, tmp_path, monkeypatch, renames
):
    allowed, replace = iter(range(renames)), os.replace

    def crashing(source, target):
        if next(allowed, None) is None:
            raise SystemExit
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, "replace", crashing)
        run(toy, tmp_path / "out", thread)
    run(toy, tmp_path / "out", thread)
    assert_frame_equal(rows(tmp_path / "out"), expected)
    assert sorted(p.name for p in (tmp_path / "out").glob("[!.]*")) == ["manifest.json", "rows.csv"]
    assert not list((tmp_path / "out").glob(".draft*"))


def test_a_resumed_run_stacks_the_same_seeds(toy, thread, tmp_path):
    stacks = []

    def job(settings, seeds, device):
        stacks.append(seeds)
        return [{} for _ in seeds]

    study = dataclasses.replace(toy, cells=toy.cells[:1], job=job, seeds=7, stack=3)
    run(study, tmp_path, thread, seeds=range(1, 2))
    run(study, tmp_path, thread)
    assert stacks == [[1], [0, 2], [3, 4, 5], [6]]


def test_checkpoints_outlive_a_crash_but_not_their_job(toy, thread, tmp_path):
    def job(settings, seeds, device, folder):
        if not (folder / "weights").exists():
            (folder / "weights").write_text(str(seeds[0] + 7))
            raise RuntimeError("power cut")
        return [{"score": int((folder / "weights").read_text())}]

    study = dataclasses.replace(toy, cells=toy.cells[:1], job=job, checkpoints=True)
    with pytest.raises(RuntimeError, match="power cut"):
        run(study, tmp_path, thread, seeds=[0])
    assert studies.load(tmp_path).empty
    run(study, tmp_path, thread, seeds=[0])
    assert studies.load(tmp_path)["score"].tolist() == [7]
    assert not (tmp_path / "checkpoints").exists()


def test_a_job_keeps_other_copies_out_of_its_checkpoints(toy, thread, tmp_path):
    def job(settings, seeds, device, folder):
        with pytest.raises(Timeout):
            FileLock(folder.with_suffix(".lock")).acquire(timeout=0)
        return [{"files": len(os.listdir(folder))}]

    run(dataclasses.replace(toy, job=job, seeds=1, checkpoints=True), tmp_path, thread)
    assert rows(tmp_path)["files"].tolist() == [0] * 4


def test_arrays_are_stored_beside_their_row(toy, thread, tmp_path):
    def job(settings, seeds, device):
        return [{"score": 1, "curve": np.arange(3) * seed} if seed else {} for seed in seeds]

    run(dataclasses.replace(toy, cells=toy.cells[:1], job=job), tmp_path, thread)
    assert "curve" not in studies.load(tmp_path)
    assert studies.load_arrays(tmp_path, seed=2)["curve"].tolist() == [0, 2, 4]
    for which, cause in [({}, "not 4"), ({"seed": 0}, "no arrays"), ({"sed": 1}, "no column")]:
        with pytest.raises(StudyError, match=cause):
            studies.load_arrays(tmp_path, **which)


def test_load_keeps_the_rows_that_have_all_the_given_values(toy, thread, tmp_path):
    run(toy, tmp_path, thread)
    whole, (name, value) = studies.load(tmp_path), next(iter(toy.cells[0].items()))
    kept = studies.load(tmp_path, seed=1, **{name: value})
    assert 0 < len(kept) < (whole["seed"] == 1).sum()
    assert kept.equals(whole[(whole["seed"] == 1) & (whole[name] == value)])


def test_cells_may_have_fewer_seeds_or_wait_to_be_asked_for(toy, thread, tmp_path):
    counts = [4, 1, 0, 0]
    study = dataclasses.replace(toy, seeds_by_cell=lambda cell: counts[toy.cells.index(cell)])
    assert run(study, tmp_path, thread) == 5
    assert run(study, tmp_path, thread, seeds=range(2)) == 1
    with pytest.raises(StudyError, match="only on request"):
        run(study, tmp_path, thread, cells=toy.cells[2:])
    assert run(study, tmp_path, thread, cells=toy.cells[2:], seeds=range(1)) == 2


def test_the_manifest_has_settings_and_versions_but_no_trace_of_the_machine(toy, thread, tmp_path):
    run(toy, tmp_path, thread, seeds=[0])
    text = (tmp_path / "manifest.json").read_text()
    manifest = json.loads(text)
    assert list(manifest["cells"].values()) == toy.cells
    (environment,) = manifest["environments"]
    assert (environment["numpy"], environment["device"]) == (np.__version__, "cpu")
    assert describe_code().items() <= environment.items()
    assert "/" not in text and f'"{platform.node()}"' not in text


def test_a_job_runs_on_one_thread_with_denormals_flushed(toy, thread, tmp_path):
    def job(settings, seeds, device):
        return [{"threads": torch.get_num_threads(), "tiny": torch.tensor(1e-38) / 100}]

    run(dataclasses.replace(toy, job=job, seeds=1), tmp_path, thread)
    assert (rows(tmp_path)[["threads", "tiny"]] == [1, 0]).all(axis=None)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        *(
            ({name: 5}, f"setting '{name}'.*rename")
            for name in ("seed", "cell", "failed", "seconds")
        ),
        ({"": 5}, "name must be text"),
        ({"dim ": 5}, "no space at its ends"),
        ({3: 5}, "name must be text"),
        ({"dim": np.int64(3)}, "'dim' must be a plain number or text.*int64"),
        ({"file": "\udcff"}, "'file' must be a plain number or text"),
        ({"story": "a" * 200_000}, "'story' is too long"),
    ],
)
def test_a_setting_that_cant_be_stored_is_refused_before_any_job(toy, tmp_path, cell, message):
    with pytest.raises(StudyError, match=message):
        run(dataclasses.replace(toy, cells=[*toy.cells, cell]), tmp_path / "out", executor=None)
    assert not (tmp_path / "out").exists()


def test_a_job_may_repeat_its_settings_and_seed(toy, thread, tmp_path):
    study = dataclasses.replace(toy, job=lambda cell, *_: [cell | {"seed": 0}], seeds=1)
    run(study, tmp_path, thread)
    assert rows(tmp_path)[list(toy.cells[0])].to_dict("records") == toy.cells


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ([], "0 rows for 1 seeds"),
        ([{"score": [1, 2]}], "number or text"),
        *(([{name: 9.9}], f"score '{name}'.*rename") for name in ("penalty", "seed", "cell")),
        ([{"seconds": "a while"}], "'seconds' must be a number"),
        ([{0: 1.0}], "name must be text"),
    ],
)
def test_a_job_that_breaks_the_contract_is_named(toy, thread, tmp_path, returned, message):
    with pytest.raises(StudyError, match=message):
        run(dataclasses.replace(toy, job=lambda *_: returned, seeds=1), tmp_path, thread)
    assert studies.load(tmp_path).empty
