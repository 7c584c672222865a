"""A damaged file is reported by name, and blocks only what depends on it."""

import json
import shutil

import pytest
from stored_studies import copy_stored_studies
from study_files import FIRST_RUN, SECOND_RUN, truncate_file

from nicheboard.analysis import InputError, Study, pack, panel, rename, report, table, unpack

NOTES_FILES = [f"notes/{FIRST_RUN}{suffix}" for suffix in (".json", ".about.json", ".views.json")]
RUN_FILES = [f"runs/{FIRST_RUN}/{name}" for name in ("manifest.json", "cell_embedding.npy")]


@pytest.fixture
def study(tmp_path):
    return Study(copy_stored_studies(tmp_path) / "cellohood")


@pytest.mark.parametrize("name", NOTES_FILES + RUN_FILES)
def test_report_works_despite_a_damaged_file_of_another_run(study, tmp_path, name):
    truncate_file(study.directory / name)
    report(study, tmp_path / "report.html", panels=["composition"], run=SECOND_RUN)
    assert "CN 1" in (tmp_path / "report.html").read_text("utf-8")
    assert study.run_numbers[SECOND_RUN] == 2


def test_run_ids_omit_a_run_with_an_unknown_setting(study):
    path = study.directory / RUN_FILES[0]
    manifest = json.loads(path.read_bytes())
    manifest["settings"]["removed_setting"] = 1
    path.write_text(json.dumps(manifest))
    assert [study.read_manifest(run_id).id for run_id in study.run_ids] == [SECOND_RUN]


@pytest.mark.parametrize("name", NOTES_FILES)
def test_table_works_despite_damaged_notes_of_its_run(study, name):
    truncate_file(study.directory / name)
    assert len(table(study, "runs", run=FIRST_RUN)) == 2
    assert len(table(study, "names", run=FIRST_RUN, k=5)) == 5


def test_study_logs_and_lists_damaged_notes(study, caplog):
    study = Study(study.directory.rename(study.directory.with_name("reported")))
    truncate_file(study.directory / NOTES_FILES[0])
    table(study, "names", run=FIRST_RUN)
    assert NOTES_FILES[0] in caplog.text
    assert [error.part for error in study.find_damaged_parts()] == NOTES_FILES[:1]


def test_rename_does_not_overwrite_damaged_notes(study):
    truncate_file(path := study.directory / NOTES_FILES[0])
    with pytest.raises(InputError, match="damaged"):
        rename(study, {1: "Nest"}, run=FIRST_RUN, k=5)
    assert path.stat().st_size == 20


def test_table_does_not_fall_back_from_a_damaged_newest_run(study):
    truncate_file(study.directory / "runs" / SECOND_RUN / "manifest.json")
    with pytest.raises(InputError, match=f"{SECOND_RUN}.*damaged"):
        table(study, "names")


@pytest.mark.parametrize("name", NOTES_FILES + RUN_FILES)
def test_delete_run_accepts_a_damaged_run(study, name):
    truncate_file(study.directory / name)
    study.delete_run(FIRST_RUN)
    assert list(study.directory.rglob(f"{FIRST_RUN}*")) == []


def test_delete_run_rejects_the_last_usable_run(study):
    truncate_file(study.directory / RUN_FILES[0])
    with pytest.raises(InputError, match="only run"):
        study.delete_run(SECOND_RUN)


def test_table_reads_a_restored_file_again(study):
    expected = table(study, "cells")
    content = (path := study.directory / "cohort" / "positions.npy").read_bytes()
    truncate_file(path)
    with pytest.raises(InputError, match="damaged"):
        table(study, "cells")
    path.write_bytes(content)
    assert table(study, "cells").equals(expected)


@pytest.mark.parametrize(
    "name", [*NOTES_FILES, *RUN_FILES, "cohort/annotations.parquet", "clinical/patients.parquet"]
)
def test_pack_rejects_a_damaged_study(study, tmp_path, name):
    pack(study, archive := tmp_path / "backup.zip")
    earlier_archive = archive.read_bytes()
    truncate_file(study.directory / name)
    with pytest.raises(InputError, match="damaged"):
        pack(study, archive)
    assert archive.read_bytes() == earlier_archive


def test_pack_rejects_a_damaged_image(study, tmp_path):
    study = Study(study.directory.with_name("celllens"))
    study.read_display_image(name := next(iter(study.imaging.pictures.values())).file)
    truncate_file(study.directory / "images" / name)
    with pytest.raises(InputError, match="damaged"):
        pack(study, tmp_path / "backup.zip")


def test_pack_rejects_a_damaged_earlier_clinical_table(study, tmp_path):
    (study.directory / "clinical" / "patients-1.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="patients-1"):
        pack(study, tmp_path / "backup.zip")


def test_pack_follows_a_linked_directory(study, tmp_path):
    (study.directory / "runs").symlink_to(
        shutil.move(study.directory / "runs", tmp_path / "other-disk")
    )
    pack(study, tmp_path / "backup.zip")
    assert unpack(tmp_path / "backup.zip", tmp_path / "copy").run_ids == [FIRST_RUN, SECOND_RUN]


@pytest.mark.parametrize("pattern", ["*.json", "*.npy", "*.safetensors", "*.parquet"])
def test_panel_reports_damage_in_each_file_format(study, pattern):
    for path in study.directory.rglob(pattern):
        truncate_file(path)
    with pytest.raises(InputError, match="damaged"):
        panel(study.directory, "cox")


def test_study_asks_for_an_upgrade_for_a_later_format(tmp_path):
    (tmp_path / "study.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade Nicheboard"):
        Study(tmp_path)
