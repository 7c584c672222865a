"""Tar archives have the guards and limits of zip archives."""

import io
import re
import tarfile
import tempfile

import exports
import pytest
from quick_runs import read_tables

from nicheboard.analysis import InputError
from nicheboard.analysis.config.limits import MAX_UNPACKED_BYTES
from nicheboard.analysis.readers import archives
from nicheboard.analysis.readers.file_types import INPUT_PATH_PATTERN

TABLE = b"x,y,CD3\n1,2,0.5\n3,4,1.5\n"
MODES = {".tar": "w", ".tar.gz": "w:gz", ".tgz": "w:gz", ".tar.bz2": "w:bz2", ".tar.xz": "w:xz"}


@pytest.fixture(autouse=True)
def private_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def write_tar(path, *names, mode="w", **attributes):
    with tarfile.open(path, mode) as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(TABLE)
            for attribute, value in attributes.items():
                setattr(member, attribute, value)
            archive.addfile(member, io.BytesIO(TABLE))
    return path


@pytest.mark.parametrize("extension", MODES)
def test_tar_names_slide_after_archive(tmp_path, extension):
    path = tmp_path / f"Lung{extension}"
    with tarfile.open(path, MODES[extension]) as archive:
        archive.add(exports.write_xenium(tmp_path / "lab"), ".")
    input_data = read_tables(path)
    assert input_data.cohort.slides[["slide", "cells"]].to_numpy().tolist() == [["Lung", 30]]
    assert list(input_data.compute_file_hashes()) == [path.name]
    assert {file.name for file in tmp_path.iterdir()} == {"lab", path.name}
    assert re.search(INPUT_PATH_PATTERN, path.name)


@pytest.mark.parametrize("name", ["../out.csv", "a/../../out.csv", "..\\out.csv", "{}/out.csv"])
def test_tar_rejects_path_traversal(tmp_path, name):
    with pytest.raises(InputError, match="leads out of its directory"):
        read_tables(write_tar(tmp_path / "a.tar", "cells.csv", name.format(tmp_path)))
    assert [file.name for file in tmp_path.rglob("*")] == ["a.tar"]


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_tar_rejects_link_or_device(tmp_path, kind):
    (target := tmp_path / "other.csv").write_bytes(TABLE)
    path = write_tar(tmp_path / "a.tar", "cells.csv", type=kind, linkname=str(target), size=0)
    with pytest.raises(InputError, match="is a link or a device"):
        read_tables(path)


@pytest.mark.parametrize(
    ("kind", "size", "message"),
    [
        (tarfile.REGTYPE, MAX_UNPACKED_BYTES + 1, "over the limit of 500 GB"),
        (tarfile.GNUTYPE_LONGNAME, 10**9, "a header has 1,000,000,000 bytes"),
    ],
)
def test_tar_rejects_excessive_declared_size(tmp_path, kind, size, message):
    member = tarfile.TarInfo("cells.csv")
    member.type, member.size = kind, size
    (path := tmp_path / "a.tar").write_bytes(member.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    with pytest.raises(InputError, match=message):
        read_tables(path)


def test_tar_rejects_too_many_files(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILES", 2)
    with pytest.raises(InputError, match="over 2 files"):
        read_tables(write_tar(tmp_path / "a.tar", "A.csv", "B.csv", "C.tif"))


@pytest.mark.parametrize("extension", MODES)
def test_tar_rejects_truncated_archive(tmp_path, extension):
    path = write_tar(tmp_path / f"a{extension}", "A.csv", "B.csv", mode=MODES[extension])
    # The plain archive ends exactly after its first member.
    path.write_bytes(path.read_bytes()[: 1024 if extension == ".tar" else -6])
    with pytest.raises(InputError, match="cannot be unpacked"):
        read_tables(path)
