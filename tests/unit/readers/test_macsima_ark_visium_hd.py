"""Reading the exports of MACSima, ark-analysis and segmented Visium HD."""

import json
import shutil

import exports
import numpy as np
import pandas as pd
import pytest
from exports import AREAS, COUNTS, IDS, INTENSITIES, MARKERS, X, Y
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import NoticeRecorder, read_tables

from nicheboard.analysis import InputError
from nicheboard.analysis.core.arrays import to_dense
from nicheboard.analysis.readers.instruments.visium_cells import compute_centroid


def assert_cells(input_data, slides, values=INTENSITIES):
    assert list(input_data.cohort.slides["slide"]) == slides
    assert input_data.marker_selection.names == input_data.cohort.marker_names == MARKERS
    assert input_data.cohort.positions == pytest.approx(np.tile(np.c_[X, Y], (len(slides), 1)))
    assert to_dense(input_data.cohort.markers).tolist() == len(slides) * values.tolist()


@pytest.mark.parametrize(
    "name_template", ["{} Cell Exp", "{} Biomarker Exp", "{}.Cell.Intensity.Average"]
)
def test_macsima_reads_one_column_per_stain(tmp_path, name_template):
    columns = {"Cell Id": IDS, "Nuc X": X + 1, "Nuc Y": Y + 1, "Cell Center Y Inverted": 900 - Y}
    columns |= {"Cell Center X": X, "Cell Center Y": Y}
    columns |= dict.fromkeys(["Cell Shape Circle Like", "Quality Nuclear Segmentation"], AREAS)
    for other_template in ("{} Nuc Exp", "{} Cyto Exp", "{} Cell Intensity Sum"):
        columns |= exports.build_marker_columns(other_template, INTENSITIES + 1)
    input_data = read_tables(
        exports.write_csv(
            tmp_path / "ROI1.csv", columns | exports.build_marker_columns(name_template)
        )
    )
    assert_cells(input_data, ["ROI1"])
    assert "CD3 Nuc Exp" not in input_data.annotations


def build_ark_table(masks, values=INTENSITIES):
    def build_rows(fov, mask):
        columns = {"cell_size": AREAS}
        columns |= exports.build_marker_columns("{}", values + (mask == "nuclear"))
        columns |= {"label": IDS, "centroid-0": Y, "centroid-1": X, "custom_shape": AREAS}
        columns |= exports.build_marker_columns("{}_nuclear", values + 2)
        columns["centroid-0_nuclear"] = Y + 1
        return pd.DataFrame(columns | {"fov": fov, "mask_type": mask})

    return pd.concat(build_rows(fov, mask) for fov in ("R1C1", "R1C2") for mask in masks)


@pytest.mark.parametrize("masks", [["nuclear", "whole_cell"], ["whole_cell"], ["microglia"]])
def test_ark_reads_whole_cells_with_one_slide_per_fov(masks):
    assert_cells(read_tables(build_ark_table(masks)), ["R1C1", "R1C2"])


def test_ark_accepts_reordered_columns_without_mask_type():
    table = build_ark_table(["whole_cell"]).drop(columns=["mask_type", "custom_shape"])
    assert_cells(read_tables(table[["label", *table.columns.drop("label")]]), ["R1C1", "R1C2"])


def test_ark_reads_one_variant_of_table(tmp_path):
    paths = [
        exports.write_csv(
            tmp_path / f"cell_table_{name}.csv", build_ark_table(["whole_cell"], values)
        )
        for name, values in (
            ("arcsinh_transformed", INTENSITIES / 8),
            ("size_normalized", INTENSITIES),
        )
    ]
    assert_cells(read_tables(tmp_path), ["R1C1", "R1C2"])
    with pytest.raises(InputError, match="hold the same cells"):
        read_tables(paths)


def test_inform_detects_unit_after_r_renamed_columns():
    columns = {"Sample.Name": "A", "Cell.ID": IDS, "Cell.X.Position": X, "Cell.Y.Position": Y}
    columns["Nucleus.Area..square.microns."] = AREAS
    columns |= exports.build_marker_columns("Nucleus.{}.Mean")
    assert read_tables(pd.DataFrame(columns)).position_unit == "um"


def write_segmented(directory, name="A", scale=1):
    """Write triangles with extra vertices on one edge, so the mean vertex is not the centroid."""
    outputs = directory / name / "outs" / "segmented_outputs"
    matrix = exports.write_visium(directory / "scratch") / "outs" / "raw_feature_bc_matrix"
    matrix = shutil.move(matrix, outputs / "filtered_feature_cell_matrix")
    shutil.rmtree(directory / "scratch")
    barcodes = {"id": [f"cellid_{number:09}-1" for number in range(1, 32)]}
    exports.write_csv(matrix / "barcodes.tsv", barcodes, header=False)
    ring = np.array([[-1, -1], [0, -1], [1, -1], [2, -1], [-1, 2], [-1, -1]])
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [(scale * (ring + centre)).tolist()]},
            "properties": {"cell_id": int(number)},
        }
        for number, centre in zip(IDS, np.c_[X, Y], strict=True)
    ]
    collection = {"type": "FeatureCollection", "features": features}
    (outputs / "cell_segmentations.geojson").write_text(json.dumps(collection))
    (outputs / "spatial").mkdir()
    scale_factors = json.dumps({"microns_per_pixel": 1 / scale})
    (outputs / "spatial" / "scalefactors_json.json").write_text(scale_factors)
    return outputs


def test_segmented_visium_is_read_from_directory_file_or_archive(tmp_path):
    outputs = write_segmented(tmp_path)
    for source in (
        outputs,
        outputs.parent,
        outputs / "cell_segmentations.geojson",
        outputs / "filtered_feature_cell_matrix" / "matrix.mtx",
        shutil.make_archive(tmp_path / "A", "gztar", outputs.parent),
    ):
        assert_cells(read_tables(source), ["A"], COUNTS)


def test_segmented_visium_reads_uncompressed_files_named_gz(tmp_path):
    for path in list((write_segmented(tmp_path) / "filtered_feature_cell_matrix").iterdir()):
        path.rename(f"{path}.gz")
    assert_cells(read_tables(tmp_path), ["A"], COUNTS)


def test_segmented_visium_rescales_slides(tmp_path):
    input_data = read_tables([write_segmented(tmp_path), write_segmented(tmp_path, "B", scale=4)])
    assert_cells(input_data, ["A", "B"], COUNTS)
    assert input_data.position_unit == "um"


def write_binned(directory, name="A"):
    outs = exports.write_visium(directory / "scratch", scale=2) / "outs"
    shutil.move(outs, directory / name / "outs" / "binned_outputs" / "square_016um")


def test_visium_hd_prefers_bins_to_cells(tmp_path):
    write_segmented(tmp_path)
    write_binned(tmp_path)
    input_data = read_tables(tmp_path / "A", progress=(notices := NoticeRecorder()))
    assert input_data.cohort.positions.tolist() == (2 * np.c_[X, Y]).tolist()
    assert "give each slide's segmented_outputs" in notices.text


def test_visium_hd_rejects_mix_of_bins_and_cells(tmp_path):
    write_segmented(tmp_path, "B")
    write_binned(tmp_path)
    with pytest.raises(InputError, match="B only has segmented cells"):
        read_tables(tmp_path)


@pytest.mark.parametrize("text", ["{", "[]", '{"features": [1]}', '{"features": [{"a": 1}]}'])
def test_segmented_visium_rejects_corrupt_geojson(tmp_path, text):
    (write_segmented(tmp_path) / "cell_segmentations.geojson").write_text(text)
    with pytest.raises(InputError, match=r"cell_segmentations\.geojson: the file is damaged"):
        read_tables(tmp_path)


@given(st.floats(-1e6, 1e6), st.integers(1, 5), st.sampled_from([1, -1]))
def test_compute_centroid_weights_parts_and_holes_by_area(offset, side, direction):
    def build_square(left, width):
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * width + left + offset
        return corners.tolist()

    hole, island = build_square(1, side)[::direction], build_square(20, 2)[::direction]
    expected = (100 * 5 - side**2 * (1 + side / 2) + 4 * 21) / (100 - side**2 + 4) + offset
    centroid = compute_centroid([[build_square(0, 10), hole], [island]])
    assert centroid == pytest.approx((expected, expected), abs=1e-6)
