import contextlib
import subprocess
import sys

import joblib
import pytest

from orthobook import studies
from orthobook.studies.running import cli
from orthobook.studies.running.catalogue import CATALOGUE, find


@pytest.fixture
def command(toy, thread, tmp_path, monkeypatch):
    """``orthobook run`` into one folder, with a thread for a worker."""
    monkeypatch.setattr(cli, "local_workers", lambda count: contextlib.nullcontext(thread))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return lambda line: cli.main(["run", "--out", str(tmp_path / "out"), *line.split()])


def test_list_shows_every_study_with_its_size(capsys):
    assert cli.main(["list"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert [line[0] for line in lines] == [find(name).name for name in CATALOGUE]
    sizes = {name: int(size) for name, size, *_ in lines}
    assert sizes.pop("vae-conv") == 2 * (10 + 10 + 5) + 2 + 2 * 6 + 2
    assert all(size == len(find(name).cells) * find(name).seeds for name, size in sizes.items())


def test_list_shows_the_settings_of_one_study(toy, capsys):
    assert cli.main(["list", "toy_study:TOY"]) == 0
    assert "  penalty = 0.0,0.5\n" in capsys.readouterr().out


def test_flags_cut_the_grid_and_change_settings(command, tmp_path, capsys):
    flags = "--only dim=3 --only penalty=0,0.5 --set steps=2 --set fast=false --seeds 1:3"
    assert command(f"toy_study:TOY {flags}") == 0
    table = studies.load(tmp_path / "out")
    assert table[["dim", "penalty", "steps", "seed"]].values.tolist() == [
        [3, penalty, 2, seed] for penalty in (0, 0.5) for seed in (1, 2)
    ]
    assert not table["fast"].any()
    printed = capsys.readouterr()
    assert "4 rows, 4 new, 2 failed" in printed.out and "4/4" in printed.err


def test_the_default_is_a_worker_for_each_usable_core(command, thread, monkeypatch):
    counts, pool = [], contextlib.nullcontext(thread)
    monkeypatch.setattr(cli, "local_workers", lambda count: counts.append(count) or pool)
    assert command("toy_study:TOY --seeds 1") == 0
    assert counts == [joblib.cpu_count()]


def test_cells_that_a_change_makes_equal_are_run_once(command, tmp_path):
    assert command("toy_study:TOY --set penalty=2 --seeds 1") == 0
    assert studies.load(tmp_path / "out")["dim"].tolist() == [2, 3]


@pytest.mark.parametrize("existing", [False, True])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nothing", "no study named 'nothing'"),
        ("no_module:STUDY", "can't import"),
        ("toy_study:CELLS", "not a Study"),
        ("toy_study:TOY --device cuda:99", "'cuda:99' is not available"),
        ("toy_study:TOY --device abacus", "'abacus' is not available"),
        ("toy_study:TOY --device meta", "'meta' is not available"),
        ("toy_study:TOY --only dim=4", "choose from 2, 3"),
        ("toy_study:TOY --only dim=2 --only dim=3", "no cell meets"),
        ("toy_study:TOY --only dim", "SETTING=VALUE"),
        ("toy_study:TOY --set stepz=4", "no setting named 'stepz'"),
        ("toy_study:TOY --set steps=1.5", "whole number"),
        ("toy_study:TOY --set penalty=nan", "finite number"),
        ("toy_study:TOY --set fast=maybe", "true or false"),
        ("toy_study:TOY --seeds 0", "--seeds takes"),
        ("toy_study:TOY --workers 0", "at least 1"),
        ("toy_study:TOY --colour", "unrecognized"),
    ],
)
def test_a_bad_request_gets_one_line_and_changes_nothing(
    command, tmp_path, capsys, existing, line, message
):
    if existing:
        command("toy_study:TOY --seeds 1")
    assert_refused(lambda: command(line), message, tmp_path, capsys)


def test_other_settings_are_refused(command, tmp_path, capsys):
    command("toy_study:TOY --seeds 1 --set steps=2")
    assert_refused(lambda: command("toy_study:TOY"), "steps is 2 there and 10", tmp_path, capsys)


@pytest.mark.parametrize("name", ["out", "out/rows.csv", "out/thesis.tex"])
def test_someone_elses_files_are_refused(command, tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert_refused(lambda: command("toy_study:TOY"), "neither an empty folder", tmp_path, capsys)


@pytest.mark.parametrize(
    ("cells", "file"),
    [
        ("real --only data=faces --only method=raw", "face_1024.mat"),
        ("counts --only data=lights --only method=survey", "Public_VLP_Dataset.csv"),
        ("loops --only data=compass --only method=pca", "dataHD.mat"),
    ],
)
def test_a_missing_file_stops_a_study_with_one_line(
    command, tmp_path, monkeypatch, capsys, cells, file
):
    monkeypatch.setenv("ORTHOBOOK_DATA", str(tmp_path))
    assert command(f"{cells} --seeds 1") == 2
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith(f"orthobook: error: there is no {tmp_path / file}")


def test_reading_studies_imports_no_study_and_no_dask():
    heavy = {"distributed", "nflows", *(target.partition(":")[0] for target in CATALOGUE.values())}
    code = "import sys, orthobook.studies.running.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "orthobook.studies.running.folder" in modules and not heavy.intersection(modules)


def assert_refused(call, message, folder, capsys):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    before = contents()
    capsys.readouterr()
    assert call() == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert contents() == before
