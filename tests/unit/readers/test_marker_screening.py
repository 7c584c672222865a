"""Numeric columns that are not markers are excluded from the model, each with its reason."""

import anndata
import exports
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import NoticeRecorder, read_tables, run_quickly
from solid_tissue import MARKERS, build_slide

from nicheboard.analysis import Progress, apply, inspect, retrain
from nicheboard.analysis.readers.marker_names import ExclusionReason

SLIDE = build_slide()
seeds = st.integers(0, 999)


def add_noise(table, names):
    random = np.random.default_rng(1)
    return table.assign(**{name: random.lognormal(2, 1, len(table)) for name in names})


def inspect_markers(table, **options):
    report = inspect(table, **options).to_dict()
    return report["markers"], report["not_markers"]


@pytest.mark.parametrize(
    ("reason", "names"),
    [
        (
            ExclusionReason.POSITION,
            ["pixel_x", "Nuc Y", "global_z", "Z µm", "Bbox Left", "imagerow"],
        ),
        (
            ExclusionReason.SHAPE,
            ["Cell Convexity", "Nucleus Roundness", "MinFeret", "dist_to_edge"],
        ),
        (
            ExclusionReason.QUALITY,
            ["percent.mt", "Quality In-Focus", "doublet_score", "nUMI", "qc"],
        ),
        (
            ExclusionReason.LABEL,
            ["RNA_snn_res.1.2", "leiden_0.5", "UMAP_harmony_1", "metacluster20"],
        ),
        (ExclusionReason.CONTROL, ["A555_background", "bg2", "Unstained cycle 3"]),
        (ExclusionReason.OTHER_STATISTIC, ["CD3_max", "CD3 nucleus mean", "Median CD20"]),
    ],
)
def test_inspect_excludes_columns_by_name(reason, names):
    markers, exclusions = inspect_markers(add_noise(SLIDE, names))
    assert (markers, exclusions) == (list(MARKERS), dict.fromkeys(names, reason))


def test_inspect_keeps_markers_with_similar_names():
    names = ["H2A.X", "Collagen X", "SNN", "PCTP", "MT-CO1", "DNA-PKcs", "dsDNA", "pHistone H3"]
    names += ["CD8 background subtracted", "CD45+", "CD45-", "Opal 620", "Total ERK", "XIST"]
    assert inspect_markers(add_noise(SLIDE, names)) == ([*MARKERS, *names], {})


def test_inspect_keeps_a_panel_of_scores():
    names = ["B_fraction", "T_fraction", "Tumour_fraction"]
    assert inspect_markers(add_noise(SLIDE[["x", "y"]], names))[0] == names


def test_inspect_excludes_repeated_stains_and_empty_channels():
    names = ["DNA_1", "AF488", "AF555", "DNA_2", "A488_background", "Hoechst3"]
    markers, exclusions = inspect_markers(add_noise(SLIDE, names))
    assert markers == [*MARKERS, "DNA_1"]
    assert exclusions["DNA_2"] == ExclusionReason.REPEATED_STAIN
    assert exclusions["AF555"] == ExclusionReason.CONTROL


def test_inspect_keeps_panel_named_after_dyes():
    names = ["DAPI", "Alexa 594", "Cy3", "Cy5", "FITC"]
    assert inspect_markers(add_noise(SLIDE[["x", "y"]], names))[0] == names


@given(seeds, st.floats(0, 2 * np.pi))
def test_read_input_excludes_rotated_coordinate(seed, angle):
    table = build_slide(seed)
    values = table["x"] * np.cos(angle) + table["y"] * np.sin(angle)
    table["P1"] = 3.1 * values
    assert read_tables(table).marker_selection.names == MARKERS


def test_read_input_excludes_tile_coordinate():
    table = build_slide(cell_count=5_000)
    assert read_tables(table.assign(P1=table["x"] % 400)).marker_selection.names == MARKERS


@given(seeds)
def test_read_input_keeps_marker_with_strong_gradient(seed):
    table = build_slide(seed)
    table["CD3"] = np.random.default_rng(seed).lognormal(table["x"] / 50, 0.3)
    assert read_tables(table).marker_selection.names == MARKERS


def test_inspect_excludes_codes_and_ids_by_value():
    random = np.random.default_rng(0)
    table = SLIDE.assign(
        assigned=random.integers(0, 12, len(SLIDE)),
        k7=random.integers(1, 8, len(SLIDE)),
        Nr=random.permutation(len(SLIDE)),
    )
    expected = {
        "assigned": ExclusionReason.LABEL,
        "k7": ExclusionReason.LABEL,
        "Nr": ExclusionReason.ID,
    }
    assert inspect_markers(table) == (list(MARKERS), expected)
    assert {"assigned", "k7"} <= set(read_tables(table).annotations)


@given(seeds, st.sampled_from([40, 600, 3_000]))
def test_read_input_distinguishes_gene_counts_from_codes(seed, cell_count):
    random, table = np.random.default_rng(seed), build_slide(seed, cell_count)[["x", "y"]]
    genes = ["Actb", "Comt", "Gfap", "Mbp", "Penk", "Sst", "Vip"]
    table[genes] = random.poisson([0.05, 0.3, 1, 2, 4, 8, 20], (len(table), len(genes)))
    assert read_tables(table).marker_selection.names == tuple(genes)
    if cell_count > 100:
        table["assigned"] = random.integers(0, 8, len(table))
        assert read_tables(table).marker_selection.names == tuple(genes)


def test_inspect_prefers_cell_types_to_few_doubtful_columns():
    table = add_noise(SLIDE[["x", "y"]], ["novelty", "pseudotime"])
    assert inspect_markers(table)[0] == ["novelty", "pseudotime"]
    table["cell_type"] = np.where(table.index % 3, "Tumour", "T cell")
    markers, exclusions = inspect_markers(table)
    assert (markers, set(exclusions.values())) == ([], {ExclusionReason.DOUBTFUL})
    assert inspect_markers(table, markers=["pseudotime"])[0] == ["pseudotime"]
    assert inspect_markers(add_noise(table, ["Vimentin"]))[0] != []


def test_read_input_screens_small_anndata_panel():
    table = SLIDE.assign(area=SLIDE["CD3"] * 2, X_um=SLIDE["x"] / 2).rename(index=str)
    data = anndata.AnnData(table.drop(columns=["x", "y"]), table[["x", "y"]])
    assert read_tables(data).marker_selection.names == MARKERS


def test_apply_reads_excluded_column_that_run_used(tmp_path):
    table, markers = add_noise(SLIDE, ["percent.mt"]), ["CD3", "percent.mt"]
    study = run_quickly(table, tmp_path / "first", markers=markers, method="mean")
    applied = apply(study, table, tmp_path / "second", progress=Progress())
    assert list(applied.read_manifest().markers) == markers


def test_read_input_reads_xenium_proteins_only_on_request(tmp_path):
    directory, notices = exports.write_xenium(tmp_path), NoticeRecorder()
    with h5py.File(directory / "cell_feature_matrix.h5", "r+") as file:
        features = file["matrix/features"]
        del features["name"], features["feature_type"]
        features["name"] = ["CD3", "CD20", "CD3", "PanCK"]
        features["feature_type"] = ["Gene Expression"] * 2 + ["Protein Expression"] * 2
    assert read_tables(directory, progress=notices).marker_selection.names == ("CD3", "CD20")
    assert "specify them as the markers: CD3 protein, PanCK" in notices.text
    input_data = read_tables(directory, markers=["CD3 protein", "PanCK"])
    assert input_data.marker_selection.names == ("CD3 protein", "PanCK")
    column = input_data.cohort.marker_names.index("CD3 protein")
    assert list(input_data.cohort.markers.toarray()[:, column]) == list(exports.COUNTS[:, 2])


def test_retrain_omits_excluded_columns(tmp_path):
    table = SLIDE.assign(pixel_x=2 * SLIDE["x"], cell_type=np.where(SLIDE.index % 3, "B", "T"))
    study = run_quickly(table, tmp_path / "study", method="composition")
    first_run = retrain(study, sees="cell-types", method="mean", progress=Progress())
    second_run = retrain(study, run=first_run, sees="markers", progress=Progress())
    assert tuple(study.read_manifest(second_run).markers) == MARKERS


def test_inspect_keeps_a_marker_that_is_also_a_column_of_obs():
    table = SLIDE.rename(index=str)
    data = anndata.AnnData(table[list(MARKERS)], table[["x", "y", "CD3"]])
    assert inspect_markers(data) == (list(MARKERS), {})
