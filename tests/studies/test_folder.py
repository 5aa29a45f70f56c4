import csv
import dataclasses
import json
import shutil
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from orthobook import studies
from orthobook.studies.running.catalogue import CATALOGUE, find
from orthobook.studies.running.folder import STORED, Folder, cell_id
from orthobook.studies.running.runner import run
from orthobook.studies.study import Study, StudyError

# Written by `orthobook run toy_study:TOY --only penalty=0.5 --seeds 2`. Never regenerate it.
VERSION_1 = Path(__file__).parent / "data" / "version-1"
# Seed 0 of `text_study`, as each version of the format holds it. Never regenerate them.
WITH_TEXT = [VERSION_1.with_name(name) for name in ("version-1-text", "version-2-text")]
TEXTS = ["007", "=1+1", "+1", "-x", "@SUM(A1)", "\t=1", "'=1", "'tis", "1e5", "True", "nan", " a "]


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(VERSION_1, tmp_path / "folder"))


def test_a_version_1_folder_loads():
    table = studies.load(VERSION_1)
    assert table["dim"].tolist() == [2, 2, 3, 3]
    assert table["failed"].tolist() == table["score"].isna().tolist() == [False] * 3 + [True]
    assert table["label"].tolist() == ["None"] * 4
    assert table["fast"].dtype == bool


def test_a_run_goes_on_in_a_version_1_folder(toy, thread, expected, folder):
    assert run(toy, folder, thread) == 12
    assert_frame_equal(studies.load(folder).drop(columns="seconds"), expected)


def test_cells_may_differ_in_their_settings_and_hold_any_text(toy, thread, tmp_path):
    cells = [{"recipe": 'a,"b"\nλ'}, {"recipe": "007", "rate": 0.1 + 0.2}]
    study = dataclasses.replace(toy, cells=cells, seeds=1, job=lambda *_: [{}])
    assert (run(study, tmp_path, thread), run(study, tmp_path, thread)) == (2, 0)
    table = studies.load(tmp_path)
    assert table["recipe"].tolist() == [cell["recipe"] for cell in cells]
    assert table["rate"].fillna(0).tolist() == pytest.approx([0, 0.3])


def text_study(texts):
    def job(settings, seeds, device):
        return [{"=echo": settings["label"], "digits": "7", "loss": -1.5}]

    return Study("text", "", [{"label": text} for text in texts], 2, job, core_minutes=0)


def assert_holds(folder, texts):
    table = studies.load(folder)
    assert table["label"].tolist() == table["=echo"].tolist() == texts
    assert table["loss"].tolist() == [-1.5] * len(texts)


def test_text_stays_text_here_and_in_a_spreadsheet(thread, tmp_path):
    texts = [*TEXTS, "a\r=1", "\n=1", "＝1"]
    run(text_study(texts), tmp_path, thread, seeds=[0])
    assert_holds(tmp_path, texts)
    assert studies.load(tmp_path)["digits"].tolist() == ["7"] * len(texts)
    with open(tmp_path / "rows.csv", newline="", encoding="utf-8") as file:
        header, *lines = csv.reader(file)
    for field in [*header, *(line[i] for line in lines for i in (0, 2, 3))]:
        assert field[0].isalpha() or field[0] == "'"
    assert {line[4] for line in lines} == {"-1.5"}


@pytest.mark.parametrize("stored", WITH_TEXT, ids=lambda path: path.name)
def test_stored_text_comes_back_and_outlives_resuming(thread, tmp_path, stored):
    assert_holds(folder := shutil.copytree(stored, tmp_path / "folder"), TEXTS)
    assert run(text_study(TEXTS), folder, thread) == len(TEXTS)
    assert_holds(folder, [text for text in TEXTS for _ in range(2)])
    assert json.loads((folder / "manifest.json").read_text())["version"] == 2
    assert "\n=" not in (folder / "rows.csv").read_text()


def test_a_version_1_folder_with_settings_named_as_columns_opens():
    table = studies.load(VERSION_1.with_name("version-1-names"))
    assert table[["seed", "seconds", "mcc"]].values.tolist() == [[0, 60, 0.5], [1, 60, 0.5]]


def test_settings_that_are_neither_number_nor_text_load_as_text(toy, thread, tmp_path):
    cells = [{"layers": (8, 4), "limit": None, "rate": "auto"}, {"limit": 3, "rate": 1}, {}]
    study = dataclasses.replace(toy, cells=cells, job=lambda *_: [{}], stack=1)
    assert (run(study, tmp_path, thread, seeds=[0]), run(study, tmp_path, thread)) == (3, 9)
    table = studies.load(tmp_path).query("seed == 0")[["layers", "limit", "rate"]].fillna("")
    assert table.values.tolist() == [["(8, 4)", "None", "auto"], ["", "3", "1"], ["", "", ""]]


def test_a_cell_is_named_by_its_values_alone():
    assert cell_id({"a": 1, "b": 2.0}) == cell_id({"b": 2, "a": 1.0}) != cell_id({"a": 2, "b": 1})


def test_there_is_one_writer_at_a_time(toy, thread, folder):
    with Folder(folder, toy).locked(), pytest.raises(StudyError, match="another runner"):
        run(toy, folder, thread)
    assert run(toy, folder, thread) == 12


@pytest.mark.parametrize(
    ("file", "edit", "message"),
    [
        ("manifest.json", lambda t: t.replace('"version": 1', '"version": 3'), "version 3"),
        ("manifest.json", lambda t: t.replace('"toy"', '"other"'), "holds the study 'other'"),
        ("manifest.json", lambda t: t.replace('"cells"', '"sells"'), "damaged"),
        ("manifest.json", lambda t: '{"name": "my web app"}', "not a study's manifest"),
        ("manifest.json", lambda t: t[:40], "not a study's manifest"),
        ("manifest.json", lambda t: t.replace("true", "true,"), "line 24 column 3"),
        ("manifest.json", lambda t: t.replace("0.5", "0.6"), "cell 9a107d87e2 were changed"),
        ("manifest.json", lambda t: t.replace("{", '{"scores": {"score": 1},', 1), "'scores'"),
        ("rows.csv", lambda t: t[:-25], "can't be read"),
        ("rows.csv", lambda t: t + t.splitlines()[-1], "doubled"),
    ],
)
def test_an_unusable_folder_is_refused_untouched(toy, thread, folder, file, edit, message):
    (folder / file).write_text(edit((folder / file).read_text()))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(StudyError, match=message):
        run(toy, folder, thread)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_saved_by_notepad_loads(folder, encoding):
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text(), encoding, newline="\r\n")
    assert_frame_equal(studies.load(folder), studies.load(VERSION_1))


def test_loading_something_else_says_so(tmp_path):
    for target in ["no-such-study", tmp_path]:
        with pytest.raises(StudyError, match="neither a study's folder nor a stored study"):
            studies.load(target)


@pytest.mark.parametrize("name", [name for name in CATALOGUE if (STORED / name).is_dir()])
def test_stored_results_are_complete_and_have_the_settings_of_the_code(name):
    study = find(name)
    folder = Folder(STORED / name, study)
    assert all(folder.has(cell, seed) for cell in study.cells for seed in study.seeds_of(cell))
    # A cell may have further seeds, but no row may belong to another cell.
    rows = studies.load(name)
    seeds = rows.seed.unique().tolist()
    assert len(rows) == sum(folder.has(cell, seed) for cell in study.cells for seed in seeds)
