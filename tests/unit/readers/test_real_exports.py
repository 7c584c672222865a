"""Public samples of each format, compared with their known contents."""

import pytest
from paths import SHARED_DIRECTORY
from quick_runs import read_tables

from nicheboard.analysis import InputError, inspect

pytestmark = pytest.mark.real_data
FORMATS = SHARED_DIRECTORY / "formats"
INFORM = "inform/phenoptr/FIHC4__0929309_HP_IM3_2_"


@pytest.mark.parametrize(
    ("path", "cell_count", "slide_count", "marker_count", "marker", "x_column"),
    [
        ("codex/spiat_goltsev/tiny_codex.csv.gz", 9, 9, 6, "MHCII", "X.X"),
        ("cosmx/sfe", 27, 1, 950, "Chrna4", "CenterX_global_px"),
        ("h5ad/galaxy_scimap", 200, 1, 30, "CD163", "X_centroid"),
        ("h5ad/squidpy_visium", 49, 1, 1_999, "St18", "spatial[0]"),
        ("halo/spiat", 10, 1, 7, "Opal 620", "Middle of XMin and XMax"),
        (INFORM + "cell_seg_data.txt", 270, 1, 5, "Cy3", "Cell X Position"),
        (INFORM + "comma_cell_seg_data.txt", 270, 1, 5, "Cy3", "Cell X Position"),
        ("inform/phenoptr/FIHC4_merge_cell_seg_data.txt", 619, 4, 5, "FITC", "Cell X Position"),
        ("inform/spiat", 9, 1, 7, "DAPI (DAPI)", "Cell X Position"),
        ("mcmicro/scimap", 836, 1, 10, "ELANE", "X_centroid"),
        ("merscope/sfe_old_liver", 100, 1, 347, "Comt", "center_x"),
        ("merscope/vpt", 997, 1, 130, "AKAP11", "center_x"),
        ("qupath/cdqupath_script_export", 45, 1, 24, "sox9", "Cell.X"),
        ("qupath/classyflow_native_transcribed", 8, 1, 6, "aSMA", "Centroid X µm"),
        ("steinbock/imcrtools", 404, 15, 5, "Laminin", "centroid-1"),
        ("visium/sfe_with_header", 12, 1, 5, "KLK3", "pxl_col_in_fullres"),
        ("visium/spe_no_header", 22, 1, 50, "Xkr4", "pxl_col_in_fullres"),
        ("visium/squidpy_h5_no_header", 100, 1, 100, "ENSG00000243485", "pxl_col_in_fullres"),
        ("xenium/sfe_v1", 569, 1, 27, "AKT1", "x_centroid"),
        ("xenium/sfe_v1/cells.csv.gz", 569, 1, 27, "AKT1", "x_centroid"),
    ],
)
def test_inspect_reads_public_cell_export(
    path, cell_count, slide_count, marker_count, marker, x_column
):
    report = inspect(FORMATS / path).to_dict()
    assert (report["cells"], report["slides"], len(report["markers"])) == (
        cell_count,
        slide_count,
        marker_count,
    )
    assert marker in report["markers"]
    assert report["columns"]["x"] == x_column


def test_mcmicro_stores_all_channels_and_selects_one_nuclear_stain():
    input_data = read_tables(FORMATS / "mcmicro/scimap")
    assert len(input_data.cohort.marker_names) == 12
    assert set(input_data.cohort.marker_names) - set(input_data.marker_selection.names) == {
        "DNA_7",
        "DNA_8",
    }


def test_inform_reads_decimal_commas():
    with_points, with_commas = (
        read_tables(FORMATS / f"{INFORM}{infix}cell_seg_data.txt") for infix in ("", "comma_")
    )
    assert with_commas.cohort.markers == pytest.approx(with_points.cohort.markers, nan_ok=True)


def test_inspect_reads_specified_position_columns():
    report = inspect(FORMATS / "qupath/abba_atlas_mm", x="Allen CCFv3 Z mm", y="Allen CCFv3 Y mm")
    assert (report.cells.cell_count, len(report.cells.selected_markers)) == (5_000, 4)


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        (INFORM + "cell_seg_data_summary.txt", "Give the file whose name ends in _cell_seg_data"),
        ("qupath/abba_atlas_mm", "x and y position. Specify its column.*x=, y="),
        ("qupath/fs2k_annotations_not_cells", "Cells or Detections"),
        ("spatialdata/blobs", "no coordinates"),
        ("xenium/multiqc_v3", "do not match"),
    ],
)
def test_inspect_rejects_unusable_export(path, advice):
    with pytest.raises(InputError, match=advice):
        inspect(FORMATS / path)


@pytest.mark.parametrize(
    ("path", "patient_count", "id_column", "endpoint"),
    [
        ("cbioportal/tcga_paad_legacy", 185, "PATIENT_ID", ["OS_MONTHS", "OS_STATUS", 100]),
        ("tcga_cdr_excel/cdrvis", 503, "bcr_patient_barcode", ["OS.time", "OS", 215]),
        ("redcap/decimal-comma", 4, "record_id", None),
        ("redcap/longitudinal", 3, "study_id", None),
    ],
)
def test_inspect_reads_public_clinical_table(path, patient_count, id_column, endpoint):
    report = inspect(FORMATS / path).to_dict()
    assert (report["patients"], report["patient_column"]) == (patient_count, id_column)
    endpoints = [[entry["time"], entry["event"], entry["events"]] for entry in report["endpoints"]]
    assert next(iter(endpoints), None) == endpoint


def test_inspect_withholds_redcap_identifiers():
    left_out = inspect(FORMATS / "redcap/longitudinal/data.csv").to_dict()["left_out"]
    assert {"first_name", "last_name", "telephone_1", "dob"} <= set(left_out)


def test_inspect_reads_mixed_decimal_marks_in_redcap():
    table = inspect(FORMATS / "redcap/decimal-comma").endpoints.clinical.patients
    bmi = table["weight"] / table["height"] ** 2
    assert list(bmi) == pytest.approx(list(table["bmi"]), abs=0.1)
