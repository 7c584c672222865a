"""Detection and reading of each instrument's export, and of AnnData."""

import gzip
import re
import shutil

import anndata
import exports
import numpy as np
import pandas as pd
import pytest
from exports import COUNT_EXPORTS, COUNTS, EXPORTS, IDS, INTENSITIES, MARKERS, X, Y
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import NoticeRecorder, read_tables, write_file
from scipy.sparse import csr_array

from nicheboard.analysis import InputError
from nicheboard.analysis.core.arrays import to_dense


def write_pair(directory, instrument):
    """Write a paired export, and return the paths of its positions and measurements."""
    paths = sorted(COUNT_EXPORTS[instrument](directory).rglob("*.*"))
    return [path for path in paths if path.suffix != ".tsv"]


def assert_matches_export(input_data, slides, values=INTENSITIES):
    cohort = input_data.cohort
    assert list(cohort.slides["slide"]) == slides
    assert input_data.marker_selection.names == MARKERS
    assert cohort.positions.tolist() == len(slides) * np.c_[X, Y].tolist()
    columns = [cohort.marker_names.index(name) for name in MARKERS]
    assert to_dense(cohort.markers)[:, columns].tolist() == len(slides) * values.tolist()


@pytest.mark.parametrize("packaging", ["export", "folder", "zip", "gzip"])
@pytest.mark.parametrize("instrument", EXPORTS)
def test_read_input_detects_instrument_in_any_packaging(tmp_path, instrument, packaging):
    source, slides, notices = EXPORTS[instrument](tmp_path / "lab"), ["A"], NoticeRecorder()
    if packaging != "export":
        EXPORTS[instrument](tmp_path / "lab", "B")
        source, slides = tmp_path / "lab", ["A", "B"]
    if packaging == "zip":
        source = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "lab")
    if packaging == "gzip":
        for file in [path for path in source.rglob("*.*") if path.suffix not in (".h5", ".gz")]:
            file.with_name(f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
            file.unlink()
    input_data = read_tables(source, progress=notices)
    assert_matches_export(
        input_data, slides, COUNTS if instrument in COUNT_EXPORTS else INTENSITIES
    )
    assert f"as {instrument}." in notices.text
    assert isinstance(input_data.cohort.markers, csr_array) == (instrument in COUNT_EXPORTS)


@pytest.mark.parametrize("instrument", COUNT_EXPORTS)
def test_read_input_finds_pair_from_either_file(tmp_path, instrument):
    for path in write_pair(tmp_path / "lab", instrument):
        assert_matches_export(read_tables(path), ["A"], COUNTS)


@pytest.mark.parametrize("instrument", COUNT_EXPORTS)
def test_read_input_rejects_single_file_of_pair(tmp_path, instrument):
    for index, path in enumerate(write_pair(tmp_path / "lab", instrument)):
        isolated_directory = tmp_path / str(index)
        isolated_directory.mkdir()
        with pytest.raises(InputError, match=r"Give its whole folder|no column holds"):
            read_tables(shutil.copy(path, isolated_directory))


@pytest.mark.parametrize("name_template", ["{}: Cell: Mean", "Cell: {} mean", "Cell: {}: Mean"])
def test_qupath_uses_whole_cell_mean(tmp_path, name_template):
    input_data = read_tables(exports.write_qupath(tmp_path, name_template=name_template))
    assert_matches_export(input_data, ["A"])
    assert input_data.position_unit == "um"


def test_qupath_reads_requested_statistic(tmp_path):
    input_data = read_tables(exports.write_qupath(tmp_path), markers=["CD3", "Ki67: Nucleus: Mean"])
    assert set(input_data.marker_selection.names) == {"CD3", "Ki67: Nucleus: Mean"}
    column = input_data.cohort.marker_names.index("Ki67: Nucleus: Mean")
    assert input_data.cohort.markers[:, column].tolist() == list(INTENSITIES[:, 2] + 1)


def test_qupath_splits_tma_cores_and_drops_detections(tmp_path):
    object_types = {"Object type": np.where(IDS > 28, "Detection", "Cell")}
    file = exports.write_qupath(
        tmp_path, **object_types, **{"TMA core": np.where(IDS > 10, "A-2", "A-1")}
    )
    slides = read_tables(file).cohort.slides
    assert slides[["slide", "cells"]].to_numpy().tolist() == [["A A-1", 10], ["A A-2", 18]]


def test_qupath_rejects_annotation_export(tmp_path):
    with pytest.raises(InputError, match='set "Export type" to Cells'):
        read_tables(exports.write_qupath(tmp_path, **{"Object type": "Annotation"}))


def test_inform_rejects_summary_file(tmp_path):
    path = exports.write_inform(tmp_path)
    summary = pd.read_csv(path, sep="\t").assign(**{"Cell ID": "all"})
    with pytest.raises(InputError, match=r"summary.*_cell_seg_data.txt"):
        read_tables(exports.write_csv(path, summary, sep="\t"))


@pytest.mark.parametrize(
    ("ids", "message"), [(IDS, "do not match"), (1e38, "A spreadsheet rounds long ids")]
)
def test_read_input_rejects_pair_with_mismatched_ids(tmp_path, ids, message):
    directory = exports.write_merscope(tmp_path)
    counts = pd.read_csv(directory / "cell_by_gene.csv")
    exports.write_csv(directory / "cell_by_gene.csv", counts.assign(cell=ids))
    with pytest.raises(InputError, match=message):
        read_tables(directory)


def test_codex_keeps_one_nuclear_stain(tmp_path):
    stains = {f"cyc00{cycle}_ch001:HOECHST{cycle}": X + cycle for cycle in (1, 2, 3)}
    assert read_tables(exports.write_codex(tmp_path, **stains)).marker_selection.names == (
        *MARKERS,
        "HOECHST1",
    )


@given(st.integers(0, 99), st.integers(2, 9), st.sampled_from(["fov", "tile_num:tile_num"]))
def test_read_input_splits_fields_only_if_they_overlap(seed, field_count, field_column):
    fields = np.arange(200 * field_count) % field_count
    x, y, intensity = np.random.default_rng(seed).uniform(0, 500, (3, len(fields)))
    table = pd.DataFrame({"sample": "A", field_column: fields, "x": x, "y": y, "CD3": intensity})
    overlapping = read_tables(table).cohort
    adjacent = read_tables(table.assign(x=x + 500 * fields)).cohort
    assert (len(overlapping.slides), len(overlapping.patients)) == (field_count, 1)
    assert len(adjacent.slides) == 1
    assert len(read_tables(table, slide="sample").cohort.slides) == 1


def test_visium_rescales_different_magnifications(tmp_path):
    input_data = read_tables(
        [exports.write_visium(tmp_path), exports.write_visium(tmp_path, "B", scale=3)]
    )
    assert input_data.position_unit == "um"
    assert input_data.cohort.positions == pytest.approx(np.tile(5 * np.c_[X, Y], (2, 1)))


def test_read_input_disambiguates_slides_by_parent_directory(tmp_path):
    for patient in ("P1", "P2"):
        exports.write_merscope(tmp_path / patient, "region_0")
    assert_matches_export(read_tables(tmp_path), ["P1", "P2"], COUNTS)


def test_read_input_excludes_binary_calls():
    table = pd.DataFrame(
        {"x": X, "y": Y, "in tumour": exports.POSITIVE_CALLS, **exports.build_marker_columns("{}")}
    )
    assert_matches_export(input_data := read_tables(table), ["cells"])
    assert "in tumour" in input_data.annotations


@pytest.fixture
def adata():
    obs = pd.DataFrame({"region": "A"}, [f"cell {number}" for number in IDS])
    cells = anndata.AnnData(csr_array(COUNTS), obs, pd.DataFrame(index=MARKERS))
    cells.obsm["spatial"], cells.layers["scaled"] = np.c_[X, Y], INTENSITIES
    return cells


@pytest.mark.filterwarnings("ignore")
def test_anndata_is_read_from_file_layer_and_spatialdata(tmp_path, adata):
    adata.write_h5ad(tmp_path / "A.h5ad")
    assert_matches_export(read_tables(tmp_path / "A.h5ad"), ["A"], COUNTS)
    assert_matches_export(read_tables(tmp_path / "A.h5ad", layer="scaled"), ["A"])
    adata.write_zarr(tmp_path / "A.zarr" / "tables" / "cells")
    (tmp_path / "A.zarr" / ".zgroup").write_text('{"zarr_format": 2}')
    assert_matches_export(read_tables(tmp_path / "A.zarr"), ["A"], COUNTS)
    assert_matches_export(
        read_tables(shutil.make_archive(tmp_path / "A", "zip", tmp_path, "A.zarr")), ["A"], COUNTS
    )


def test_anndata_without_positions_is_rejected(adata):
    del adata.obsm["spatial"]
    with pytest.raises(InputError, match=r'no coordinates. Put them in obsm\["spatial"\]'):
        read_tables(adata)


@pytest.mark.parametrize("instrument", ["QuPath", "HALO", "inForm"])
def test_read_input_detects_instrument_after_r_renamed_columns(tmp_path, instrument):
    file = EXPORTS[instrument](tmp_path)
    header, rows = file.read_text("utf-8-sig").split("\n", 1)
    punctuation_pattern = r"[^\w,]" if instrument == "HALO" else r"[^\w\t]"
    assert_matches_export(
        read_tables(write_file(tmp_path, re.sub(punctuation_pattern, ".", header) + "\n" + rows)),
        ["A"],
    )


def test_mcmicro_reads_one_table_per_slide(tmp_path):
    columns = {"CellID": IDS, "X_centroid": X, "Y_centroid": Y}
    columns |= exports.build_marker_columns("{}_nucleiMask", INTENSITIES + 1)
    columns |= exports.build_marker_columns("{}_cellMask")
    for name in ("ilastik-A_cell", "unmicst-A_cell", "unmicst-A_nuclei"):
        exports.write_csv(tmp_path / f"{name}.csv", columns)
    assert_matches_export(read_tables(tmp_path), ["A"])


def test_cellprofiler_uses_mean_intensity():
    metadata = {
        "ImageNumber": 1,
        "ObjectNumber": IDS,
        "Location_Center_X": X,
        "Location_Center_Y": Y,
    }
    intensities = exports.build_marker_columns("Intensity_MaxIntensity_{}")
    intensities |= exports.build_marker_columns("Intensity_MeanIntensity_{}")
    assert_matches_export(read_tables(pd.DataFrame(metadata | intensities)), ["1"])


def test_read_input_distinguishes_genes_from_similar_names():
    genes = ["BID", "ID2", "MAX", "NEGR1", "AFP", "AF488", "IgG", "XK", "HLA-DR"]
    non_genes = ["euler_number", "immuneCluster", "Percent_Touching", "Ms IgG1", "AF", "Blank-3"]
    table = pd.DataFrame({"x": X, "y": Y, **dict.fromkeys(genes + non_genes, exports.AREAS)})
    assert list(read_tables(table).marker_selection.names) == genes


def test_anndata_prefers_whole_slide_positions(adata):
    adata.obsm["spatial_fov"], adata.obsm["spatial"] = np.c_[X, Y], np.c_[X % 50, Y]
    assert_matches_export(read_tables(adata), ["cells"], COUNTS)
