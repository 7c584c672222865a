"""One small simulated slide, written as each instrument would export it."""

import h5py
import numpy as np
import pandas as pd
from scipy.io import mmwrite
from scipy.sparse import csc_array

MARKERS = ("CD3", "CD20", "Ki67")
_rng = np.random.default_rng(0)
X = np.arange(30) * 20.0 + 10
Y = _rng.integers(5, 400, 30) * 2.0
COUNTS = _rng.poisson(2, (30, 3))
INTENSITIES = COUNTS + 0.25
IDS = np.arange(1, 31)
AREAS = _rng.uniform(20, 90, 30).round(2)
POSITIVE_CALLS = np.arange(30) % 2


def build_marker_columns(name_template, values=INTENSITIES):
    return {
        name_template.format(name): column for name, column in zip(MARKERS, values.T, strict=True)
    }


def write_csv(path, columns, rows=slice(None), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns)[rows].to_csv(path, index=False, **options)
    return path


def write_qupath(directory, name="A", name_template="{}: Cell: Mean", **extra_columns):
    metadata = {"Image": name, "Object ID": IDS, "Object type": "Cell", "Classification": "T cell"}
    positions = {
        "Parent": "Tumour",
        "Centroid X µm": X,
        "Centroid Y µm": Y,
        "Cell: Area µm^2": AREAS,
    }
    columns = metadata | positions
    columns |= build_marker_columns("{}: Nucleus: Mean", INTENSITIES + 1)
    columns |= build_marker_columns("{}: Cell: Max", INTENSITIES + 2)
    columns |= build_marker_columns(name_template)
    return write_csv(directory / f"{name}.tsv", columns | extra_columns, sep="\t")


def write_halo(directory, name="A"):
    box = {"XMin": X - 4, "XMax": X + 4, "YMin": Y - 3, "YMax": Y + 3}
    metadata = {
        "Image Location": f"D:\\scans\\{name}",
        "Analysis Region": "Layer 1",
        "Object Id": IDS,
    }
    calls = {
        "T cells": POSITIVE_CALLS,
        **{f"{marker} Positive Classification": POSITIVE_CALLS for marker in MARKERS},
    }
    intensities = build_marker_columns("{} Nucleus Intensity", INTENSITIES + 1)
    intensities |= build_marker_columns("{} Cell Intensity")
    columns = metadata | box | calls | intensities | {"Cell Area (µm²)": AREAS}
    return write_csv(directory / f"{name}.csv", columns, encoding="utf-8-sig")


def write_inform(directory, name="A"):
    metadata = {"Path": "D:\\scans", "Sample Name": name, "Phenotype": "T cell", "Cell ID": IDS}
    positions = {"Cell X Position": X, "Cell Y Position": Y, "Nucleus Area (pixels)": AREAS}
    unit = "(Normalized Counts, Total Weighting)"
    columns = metadata | positions
    columns |= build_marker_columns(f"Nucleus {{}} Mean {unit}", INTENSITIES + 1)
    columns |= build_marker_columns(f"Entire Cell {{}} Mean {unit}")
    columns |= build_marker_columns(f"Entire Cell {{}} Max {unit}", INTENSITIES + 2)
    return write_csv(directory / f"{name}_cell_seg_data.txt", columns, sep="\t", decimal=",")


def write_codex(directory, name="A", **extra_columns):
    metadata = {
        "cell_id:cell_id": IDS,
        "region:region": name,
        "x:x": X,
        "y:y": Y,
        "size:size": AREAS,
    }
    blank_channels = {"cyc001_ch002:Blank": AREAS, "cyc003_ch004:Empty": AREAS}
    return write_csv(
        directory / f"{name}.csv",
        metadata | blank_channels | build_marker_columns("cyc002_ch002:{}") | extra_columns,
    )


def write_mcmicro(directory, name="A"):
    shape = {"X_centroid": X, "Y_centroid": Y, "Area": AREAS, "MajorAxisLength": AREAS}
    write_csv(directory / "markers.csv", {"channel_number": [1, 2, 3], "marker_name": MARKERS})
    return write_csv(
        directory / f"{name}--unmicst_cell.csv",
        {"CellID": IDS} | build_marker_columns("{}") | shape,
    )


def write_steinbock(directory, name="A"):
    shape = {"Object": IDS, "area": AREAS, "centroid-0": Y, "centroid-1": X}
    write_csv(directory / "regionprops" / f"{name}.csv", shape)
    write_csv(
        directory / "intensities" / f"{name}.csv",
        {"Object": IDS} | build_marker_columns("{}"),
        slice(None, None, -1),
    )
    return directory


def write_cosmx(directory, name="A"):
    key = {"fov": (IDS - 1) // 10 + 1, "cell_ID": (IDS - 1) % 10 + 1}
    positions = {"CenterX_global_px": X, "CenterY_global_px": Y, "Mean.DAPI": AREAS}
    write_csv(directory / f"{name}_metadata_file.csv", key | positions)
    counts = pd.DataFrame(
        key | build_marker_columns("{}", COUNTS) | {"NegPrb1": 1, "SystemControl2": 0}
    )
    write_csv(
        directory / f"{name}_exprMat_file.csv", pd.concat([counts[:1].assign(cell_ID=0), counts])
    )
    return directory


def write_merscope(directory, name="A"):
    ids = [f"{10**38 + int(number)}" for number in IDS]
    shape = {"fov": 0, "volume": AREAS, "center_x": X, "center_y": Y, "min_x": X - 1}
    write_csv(directory / name / "cell_metadata.csv", {"EntityID": ids} | shape)
    counts = {"cell": ids} | build_marker_columns("{}", COUNTS) | {"Blank-1": 1}
    return write_csv(directory / name / "cell_by_gene.csv", counts, slice(None, None, -1)).parent


def write_xenium(directory, name="A"):
    ids = [f"cell{number}-1" for number in IDS]
    positions = {"x_centroid": X, "y_centroid": Y, "control_probe_counts": 0, "cell_area": AREAS}
    write_csv(directory / name / "cells.csv.gz", {"cell_id": ids} | positions)
    counts = csc_array(np.c_[COUNTS, POSITIVE_CALLS][::-1].T)
    with h5py.File(directory / name / "cell_feature_matrix.h5", "w") as file:
        for part in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{part}"] = getattr(counts, part)
        file["matrix/barcodes"] = ids[::-1]
        file["matrix/features/name"] = [*MARKERS, "Probe 41"]
        file["matrix/features/feature_type"] = ["Gene Expression"] * 3 + ["Negative Control Probe"]
    return directory / name


def write_visium(directory, name="A", scale=1):
    outs, ids = directory / name / "outs", [f"SPOT{number}-1" for number in range(31)]
    x, y = np.r_[X, 0], np.r_[Y, 0]
    spots = {"barcode": ids, "in_tissue": 1 * (x > 0), "array_row": y // 2, "array_col": x // 10}
    pixels = {"pxl_row_in_fullres": scale * y, "pxl_col_in_fullres": scale * x}
    write_csv(outs / "spatial" / "tissue_positions_list.csv", spots | pixels, header=False)
    matrix, headerless = outs / "raw_feature_bc_matrix", {"header": False, "sep": "\t"}
    write_csv(matrix / "barcodes.tsv", {"id": ids}, **headerless)
    write_csv(
        matrix / "features.tsv",
        {"id": "ENSG", "name": MARKERS, "is": "Gene Expression"},
        **headerless,
    )
    mmwrite(matrix / "matrix.mtx", csc_array(np.r_[COUNTS, [[9, 9, 9]]].T))
    return directory / name


INTENSITY_EXPORTS = {
    "QuPath": write_qupath,
    "HALO": write_halo,
    "inForm": write_inform,
    "CODEX": write_codex,
    "MCMICRO": write_mcmicro,
    "steinbock": write_steinbock,
}
COUNT_EXPORTS = {
    "CosMx": write_cosmx,
    "MERSCOPE": write_merscope,
    "Xenium": write_xenium,
    "Visium": write_visium,
}
EXPORTS = INTENSITY_EXPORTS | COUNT_EXPORTS
