"""Size limits on input, and the checks on untrusted zip, HDF5 and Zarr files."""

import gzip
import json
import tempfile
import tracemalloc
import zipfile
from unittest.mock import Mock

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import read_tables, write_file
from scipy.sparse import csr_array

from nicheboard.analysis import InputError, inspect
from nicheboard.analysis.config.limits import (
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_UNPACKED_BYTES,
    MAX_UPLOAD_BYTES,
)
from nicheboard.analysis.readers import directories
from nicheboard.analysis.readers.archives import parse_relative_path

TABLE = "x,y,CD3\n1,2,0.5\n3,4,1.5\n"


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as file:
        for name, text in members.items():
            file.writestr(name, text)
    return path


@pytest.fixture
def h5ad_path(tmp_path):
    cells = anndata.AnnData(csr_array(np.eye(3)), obsm={"spatial": np.eye(3)[:, :2]})
    cells.write_h5ad(tmp_path / "cells.h5ad")
    return tmp_path / "cells.h5ad"


def test_limits_exceed_typical_cohort_sizes():
    assert MAX_CELLS > 20_000_000
    assert MAX_COLUMNS > 30_000
    assert MAX_UNPACKED_BYTES > MAX_UPLOAD_BYTES > 20_000_000 * 40 * 20


@pytest.mark.parametrize("name", ["../out.csv", "a/../../out.csv", "..\\out.csv", "C:out.csv", "/"])
def test_zip_rejects_path_traversal(tmp_path, monkeypatch, name):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    name = str(tmp_path / "out.csv") if name == "/" else name
    with pytest.raises(InputError, match="leads out of its directory"):
        read_tables(write_zip(tmp_path / "a.zip", {"cells.csv": TABLE, name: TABLE}))
    assert [file.name for file in tmp_path.rglob("*")] == ["a.zip"]


@given(st.lists(st.sampled_from(["..", ".", "/", "\\", "a", "C:", " ", "\0"])).map("".join))
def test_parse_relative_path_never_escapes_directory(tmp_path_factory, name):
    directory = tmp_path_factory.getbasetemp().resolve()
    try:
        path = parse_relative_path(name)
    except InputError:
        return
    assert directory in (directory / path).resolve().parents


def test_zip_does_not_follow_symbolic_link(tmp_path):
    link = zipfile.ZipInfo("cells.csv")
    link.external_attr = 0o120777 << 16
    with pytest.raises(InputError, match="no rows"):
        read_tables(write_zip(tmp_path / "a.zip", {link: str(write_file(tmp_path, TABLE))}))


def test_zip_skips_macos_files_and_is_cleaned_up(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    members = {"a/S1.csv": TABLE, "a/S2.csv": TABLE, "__MACOSX/a/._S1.csv": "\0", "a/b.tif": ""}
    input_data = read_tables(write_zip(tmp_path / "a.zip", members))
    assert list(input_data.cohort.slides["slide"]) == ["S1", "S2"]
    assert (
        list(input_data.compute_file_hashes())
        == [file.name for file in tmp_path.iterdir()]
        == ["a.zip"]
    )


@pytest.mark.parametrize(("name", "limit"), [("a.zip", "500 GB"), ("a.xlsx", "2 GB")])
def test_zip_rejects_excessive_declared_size(tmp_path, name, limit):
    with zipfile.ZipFile(tmp_path / name, "w") as file:
        file.writestr("cells.csv", TABLE)
        file.getinfo("cells.csv").file_size = MAX_UNPACKED_BYTES + 1
    with pytest.raises(InputError, match=f"over the limit of {limit}"):
        read_tables(tmp_path / name)


def test_read_input_rejects_excess_rows_before_parsing(tmp_path):
    # The last row is malformed, so parsing before counting would give another error.
    million_rows = gzip.compress(b"1,1\n" * 10**6)
    (tmp_path / "a.csv.gz").write_bytes(
        gzip.compress(b"x,y\n") + million_rows * 101 + gzip.compress(b"a")
    )
    with pytest.raises(InputError, match="more than 100,000,000 rows"):
        read_tables(tmp_path / "a.csv.gz")


def test_read_input_rejects_excess_columns(tmp_path):
    header = ",".join(map("g{}".format, range(MAX_COLUMNS + 1)))
    with pytest.raises(InputError, match="100,001 columns, and the limit is 100,000"):
        read_tables(write_file(tmp_path, header + "\n"))


@pytest.mark.parametrize("shape", [(MAX_CELLS + 1, 3), (3, MAX_COLUMNS + 1)])
def test_anndata_rejects_excessive_shape(h5ad_path, shape):
    with h5py.File(h5ad_path, "r+") as file:
        file["X"].attrs["shape"] = shape
    with pytest.raises(InputError, match="the limit"):
        read_tables(h5ad_path)


def test_anndata_rejects_corrupt_sparse_indices(h5ad_path):
    with h5py.File(h5ad_path, "r+") as file:
        file["X/indices"][0] = 10**6
    with pytest.raises(InputError, match="damaged"):
        read_tables(h5ad_path)


def test_hdf5_rejects_external_link(h5ad_path):
    with h5py.File(h5ad_path, "r+") as file:
        file["layers/other"] = h5py.ExternalLink("other.h5", "/X")
    with pytest.raises(InputError, match="stored in another file"):
        read_tables(h5ad_path)


def test_zarr_rejects_pickled_array(tmp_path):
    metadata = {"zarr_format": 2, "shape": [1], "chunks": [1], "dtype": "|O", "order": "C"}
    metadata |= {"fill_value": 0, "filters": [{"id": "vlen-utf8"}], "compressor": {"id": "pickle"}}
    for group in ("", "obs/"):
        write_file(tmp_path, '{"zarr_format": 2}', f"a.zarr/{group}.zgroup")
    write_file(tmp_path, json.dumps(metadata), "a.zarr/obs/name/.zarray")
    with pytest.raises(InputError, match="is pickled"):
        read_tables(tmp_path / "a.zarr")


def test_read_input_streams_wide_counts_as_sparse(tmp_path):
    gene_count, row = 2_000, ",".join(["3", *["0"] * 1_999])
    header = ",".join(["x", "y", *map("g{}".format, range(gene_count))])
    lines = (f"{index // 200},{index % 200},{row}" for index in range(30_000))
    file = write_file(tmp_path, "\n".join([header, *lines]))
    tracemalloc.start()
    markers = read_tables(file).cohort.markers
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (markers.shape, markers.nnz) == ((30_000, gene_count), 30_000)
    # Half the size of the dense float32 matrix, which therefore never existed.
    assert peak_bytes < 30_000 * gene_count * 4 / 2


def test_read_input_reports_row_of_late_text_entry(tmp_path):
    rows = pd.DataFrame({"x": range(600_000), "y": 1 / 3, "CD3": 2 / 3}).to_csv(index=False)
    with pytest.raises(InputError, match='"CD3" holds the text "high" in row 600002'):
        read_tables(write_file(tmp_path, rows + "1,1,high\n"))


def test_inspect_unpacks_archive_once(tmp_path, monkeypatch):
    unpack_archive = Mock(wraps=directories.unpack_to_temporary_directory)
    monkeypatch.setattr(directories, "unpack_to_temporary_directory", unpack_archive)
    assert inspect(write_zip(tmp_path / "a.zip", {"cells.csv": TABLE})).cells.cell_count == 2
    assert unpack_archive.call_count == 1
