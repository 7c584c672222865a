"""Detection of position columns by name, and rejection of tables whose rows are not cells."""

import numpy as np
import pandas as pd
import pytest
from quick_runs import read_tables
from solid_tissue import MARKERS, build_slide

from nicheboard.analysis import InputError, inspect

SLIDE = build_slide(cell_count=60)
GENES = np.resize(["EPCAM", "PTPRC", "COL1A1"], len(SLIDE))


def assert_matches_slide(input_data):
    positions = input_data.cohort.positions[np.argsort(input_data.cohort.input_rows)]
    assert positions == pytest.approx(SLIDE[["x", "y"]].to_numpy())
    assert input_data.marker_selection.names == MARKERS


def build_boxes(names):
    x, y = SLIDE["x"], SLIDE["y"]
    edges = dict(zip(names, (x - 3, x + 3, y - 5, y + 5), strict=True))
    return SLIDE[list(MARKERS)].assign(**edges)


@pytest.mark.parametrize(
    ("x", "y", "unit"),
    [
        ("Cell Center X", "Cell Center Y", "px"),
        ("pixel_x", "pixel_y", "px"),
        ("x_microns", "y_microns", "um"),
        ("imagecol", "imagerow", "px"),
        ("x_slide_mm", "y_slide_mm", "mm"),
        ("GlobalX", "GlobalY", "px"),
        ("Nucleus Centroid X (µm)", "Nucleus Centroid Y (µm)", "um"),
    ],
)
def test_read_input_detects_position_columns(x, y, unit):
    input_data = read_tables(SLIDE.rename(columns={"x": x, "y": y}))
    assert_matches_slide(input_data)
    assert input_data.position_unit == unit


def test_read_input_prefers_global_cell_positions():
    local_positions = {
        f"{prefix}_{axis}": SLIDE[axis] % 40 for prefix in ("local", "nuc") for axis in "xy"
    }
    table = pd.DataFrame(local_positions).join(
        SLIDE.rename(columns={"x": "global_x", "y": "global_y"})
    )
    assert_matches_slide(read_tables(table))


def test_read_input_ignores_array_indices():
    with pytest.raises(InputError, match="no column holds the cells' x and y"):
        read_tables(SLIDE.rename(columns={"x": "col", "y": "row"}))


@pytest.mark.parametrize(
    "names",
    [
        ("XMin", "XMax", "YMin", "YMax"),
        ("min_x", "max_x", "min_y", "max_y"),
        ("Bbox Left", "Bbox Right", "Bbox Top", "Bbox Bottom"),
        ("bbox-1", "bbox-3", "bbox-0", "bbox-2"),
    ],
)
def test_read_input_uses_bounding_box_centre(tmp_path, names):
    build_boxes(names).to_csv(tmp_path / "cells.csv", index=False)
    assert_matches_slide(read_tables(tmp_path / "cells.csv"))


def test_read_input_uses_centre_of_specified_edges():
    table = build_boxes(("West", "East", "North", "South"))
    assert_matches_slide(read_tables(table, x="West,East", y="North, South"))


def build_matrix(label, columns):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(1, (30, len(columns))), columns=columns)
    return pd.DataFrame({label: [f"GENE{index}" for index in range(30)]}).join(counts)


POSITIONS = SLIDE[["x", "y"]]
NON_CELL_TABLES = {
    "Xenium": (
        POSITIONS.add_suffix("_location").assign(feature_name=GENES, qv=SLIDE["CD3"]),
        "a transcript.*cells.parquet and cell_feature_matrix.h5",
    ),
    "MERSCOPE": (
        POSITIONS.assign(gene=GENES, barcode_id=3, global_z=1),
        "a transcript.*cell_by_gene.csv and cell_metadata.csv",
    ),
    "CosMx": (
        POSITIONS.add_suffix("_global_px").assign(target=GENES, CellComp="Nuclear"),
        r"a transcript.*\*_exprMat_file.csv",
    ),
    "Stereo-seq": (POSITIONS.assign(geneID=GENES, MIDCount=2), "a transcript.*one row for each"),
    "long table": (
        POSITIONS.merge(pd.DataFrame({"marker": MARKERS, "intensity": 2.5}), how="cross"),
        "one gene's value",
    ),
    "outlines": (POSITIONS.add_prefix("vertex_").assign(cell_id=1), "a vertex.*cells.parquet"),
    "barcodes": (
        build_matrix("", [f"AACCGGTT{base * 4}-1" for base in "ACGT"] + ["9x7"]),
        "a gene",
    ),
    "genes by cells": (build_matrix("Gene", list("abcdef")), "a gene.*Space Ranger"),
}


@pytest.mark.parametrize("kind", NON_CELL_TABLES)
def test_inspect_rejects_non_cell_table(tmp_path, kind):
    table, message = NON_CELL_TABLES[kind]
    table.to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(InputError, match=f"a row is .*{message}"):
        inspect(tmp_path / "table.csv")


def test_read_input_accepts_cells_annotated_with_gene():
    assert_matches_slide(read_tables(SLIDE.assign(target=GENES)))
