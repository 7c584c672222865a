"""Packing a study as a zip file, and unpacking archives that may be damaged or malformed."""

import io
import json
import pickle
import shutil
import zipfile

import anndata
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from PIL import Image
from quick_runs import run_quickly
from scipy.sparse import csr_array

from nicheboard.analysis import InputError, attach, pack, table, unpack


class UnpicklingProbe:
    """Creates the file `path` if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def read_study_parts(study):
    """Return the contents of the study's files, except the one with its uid."""
    paths = (path for path in study.directory.rglob("[!.]*.*") if path.name != "study.json")
    return {path.relative_to(study.directory): path.read_bytes() for path in paths}


def write_modified_archive(study, path, modify):
    """Pack `study` at `path`, after `modify` has edited the members' contents by name."""
    pack(study, path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    modify(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def serialise_array(array):
    np.save(file := io.BytesIO(), array, allow_pickle=True)
    return file.getvalue()


def set_member(name, content):
    """Return a modification that adds or replaces the member `name`."""
    return lambda members: members.update({name: content})


def set_traversing_run_id(members):
    name = next(name for name in members if name.endswith("manifest.json"))
    members[name] = json.dumps(json.loads(members[name]) | {"id": "../../other"})


def set_lists_as_patient_ids(members):
    slides = pd.read_parquet(io.BytesIO(members["cohort/slides.parquet"]))
    members["cohort/slides.parquet"] = slides.assign(patient=[[1]] * len(slides)).to_parquet()


def set_misshapen_centroids(members):
    name = next(name for name in members if name.endswith("centroids.safetensors"))
    members[name] = safetensors.numpy.save({"cell.75.3": np.zeros((1, 1))})


@pytest.fixture
def study_with_image(planted_copy, tmp_path):
    (tmp_path / "images").mkdir()
    noise = np.random.default_rng(0).integers(0, 255, (200, 200), np.uint8)
    Image.fromarray(noise).save(tmp_path / "images" / "Xw9Sld003A.png")
    attach(planted_copy, images=tmp_path / "images", pixel_size=1)
    return planted_copy


@pytest.fixture(scope="module")
def sparse_study(tmp_path_factory):
    rng = np.random.default_rng(0)
    counts = anndata.AnnData(csr_array(rng.poisson(0.3, (300, 120)).astype("float32")))
    counts.obsm["spatial"] = rng.random((300, 2))
    return run_quickly(counts, tmp_path_factory.mktemp("sparse") / "study", method="mean")


def test_unpack_restores_every_part_under_a_new_uid(study_with_image, tmp_path):
    team_directory = study_with_image.directory / ".team"
    team_directory.mkdir()
    (team_directory / "secret.json").write_text("{}")
    pack(study_with_image, tmp_path / "trial.zip")
    shutil.rmtree(team_directory)
    copy = unpack(tmp_path / "trial.zip", tmp_path / "elsewhere" / "copy")
    assert read_study_parts(copy) == read_study_parts(study_with_image)
    directory_names = {path.parts[0] for path in read_study_parts(copy)}
    assert directory_names == {"cohort", "clinical", "images", "notes", "runs"}
    assert copy.uid != study_with_image.uid
    pd.testing.assert_frame_equal(table(copy, "cox", k=4), table(study_with_image, "cox", k=4))


def test_unpack_skips_foreign_files_in_a_manually_zipped_study(small_study, tmp_path):
    for name in ("run-me.py", "cohort/model.pkl", "runs/.DS_Store"):
        (small_study.directory / name).write_text("import os")
    archive_path = shutil.make_archive(tmp_path / "manual", "zip", tmp_path, "small")
    copy = unpack(archive_path, tmp_path / "copy")
    extensions = {path.suffix for path in copy.directory.rglob("*.*")}
    assert extensions == {".json", ".npy", ".parquet", ".safetensors"}


def test_unpack_executes_no_code_from_an_archive(study_with_image, tmp_path):
    probe = UnpicklingProbe(tmp_path / "unpickled")
    run_id = study_with_image.run_ids[0]
    image_name = next(iter(study_with_image.imaging.pictures.values())).file
    Image.new("L", (4, 4)).save(postscript := io.BytesIO(), "EPS")
    contents_by_name = {
        "cohort/markers.npy": serialise_array(np.array([probe])),
        f"runs/{run_id}/cell_sample.npy": pickle.dumps(probe),
        f"runs/{run_id}/model.safetensors": pickle.dumps(probe),
        "cohort/annotations.parquet": pickle.dumps(probe),
        f"images/{image_name}": postscript.getvalue(),
    }
    for name, content in contents_by_name.items():
        path = write_modified_archive(
            study_with_image, tmp_path / "a.zip", set_member(name, content)
        )
        with pytest.raises(InputError, match=r"in a\.zip is damaged"):
            unpack(path, tmp_path / "out")
    assert {path.name for path in tmp_path.iterdir()} == {"a.zip", "images", "studies"}


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (set_member("../outside.json", b"{}"), "leads out of its directory"),
        (lambda members: members.pop("study.json"), "holds no study"),
        (lambda members: members.pop("cohort/positions.npy"), "damaged"),
        (set_member("study.json", b'{"format": 99}'), "Upgrade Nicheboard"),
        (set_member("cohort/positions.npy", serialise_array(np.zeros((3, 2)))), "do not fit"),
        (set_member("cohort/cell_types.npy", serialise_array(np.full(2_400, 99))), "do not fit"),
        (set_traversing_run_id, "do not fit"),
        (set_lists_as_patient_ids, "do not fit"),
        (set_misshapen_centroids, "do not fit"),
    ],
)
def test_unpack_rejects_an_invalid_archive_and_leaves_no_files(
    small_study, tmp_path, modify, message
):
    path = write_modified_archive(small_study, tmp_path / "a.zip", modify)
    with pytest.raises(InputError, match=message):
        unpack(path, tmp_path / "out")
    assert {path.name for path in tmp_path.iterdir()} == {"a.zip", "small"}


def test_unpack_rejects_an_existing_output_directory(small_study, tmp_path):
    pack(small_study, path := tmp_path / "a.zip")
    with pytest.raises(InputError, match="already exists"):
        unpack(path, small_study.directory)


def test_unpack_rejects_a_truncated_archive(small_study, tmp_path):
    pack(small_study, path := tmp_path / "a.zip")
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="Get it again"):
        unpack(path, tmp_path / "out")


def test_unpack_accepts_sparse_markers(sparse_study, tmp_path):
    pack(sparse_study, tmp_path / "a.zip")
    assert unpack(tmp_path / "a.zip", tmp_path / "out").run_ids == sparse_study.run_ids


def test_unpack_rejects_sparse_indices_out_of_bounds(sparse_study, tmp_path):
    indices = serialise_array(sparse_study.cohort.markers.indices + 10**6)
    modify = set_member("cohort/markers.indices.npy", indices)
    path = write_modified_archive(sparse_study, tmp_path / "a.zip", modify)
    with pytest.raises(InputError, match="do not fit"):
        unpack(path, tmp_path / "out")
