"""The features that a method receives, from markers, counts and cell types."""

import tracemalloc
from types import SimpleNamespace

import anndata
import numpy as np
import pytest
from quick_runs import NoticeRecorder, read_tables, run_quickly
from scipy import sparse, stats

from nicheboard.analysis import InputError, Progress, table
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.models.model_input import ModelInput, fit_model_input, select_model_source
from nicheboard.analysis.preprocessing.expression import transform_markers


def prepare_input(cells, progress=None, **options):
    """Run the stages before the method. Return the cohort, its expression and its features."""
    input_data = read_tables(cells)
    settings, progress = RunSettings.from_preset(**options), progress or Progress()
    cohort = input_data.cohort
    rows = np.arange(len(cohort))
    expression = transform_markers(cohort, input_data.marker_selection, settings, progress)
    source = select_model_source(cohort, expression, settings, progress)
    model = fit_model_input(ModelInput(cohort, source, settings), expression, rows, (), progress)
    features = ModelInput(cohort, source, settings, model).compute_features(rows)
    return SimpleNamespace(cohort=cohort, expression=expression, features=features)


def build_anndata(matrix):
    """Return the cells of `matrix` at random positions on two slides."""
    cell_count = matrix.shape[0]
    positions = np.random.default_rng(0).uniform(0, 500, (cell_count, 2))
    cells = anndata.AnnData(matrix, obsm={"spatial": positions})
    cells.obs["slide"] = np.arange(cell_count) % 2
    return cells


def test_features_ignore_the_unit_of_intensity(cells):
    rescaled = cells.assign(CD20=cells["CD20"] / 1_000, CD3=cells["CD3"] * 50)
    expected = prepare_input(cells).features
    np.testing.assert_allclose(prepare_input(rescaled).features, expected, atol=1e-3)


def test_features_are_clipped_by_default(cells):
    cells.loc[0, "CD3"] = 1e12
    assert prepare_input(cells).features.max() == 5


def test_features_of_paper_preset_are_unclipped_arcsinh_z_scores(cells):
    cells.loc[0, "CD3"] = 1e12
    prepared = prepare_input(cells, preset="paper")
    expected = stats.zscore(np.arcsinh(prepared.cohort.markers.astype(float) / 5))
    np.testing.assert_allclose(prepared.features, expected, atol=1e-3)


def test_rank_gauss_gives_each_slide_a_standard_normal(cells):
    cells.loc[cells["slide"] == "SIM-001A", "CD3"] *= 100
    prepared = prepare_input(cells, transform="rank-gauss")
    for rows in prepared.cohort.iter_slide_slices():
        values = prepared.expression.values[rows]
        np.testing.assert_allclose(values.mean(axis=0), 0, atol=1e-3)
        np.testing.assert_allclose(values.std(axis=0), 1, atol=0.02)


def test_log_counts_agree_between_dense_and_sparse_input():
    counts = np.random.default_rng(0).poisson(0.5, (500, 200)).astype(np.float32)
    counts *= np.arange(1, 501, dtype=np.float32)[:, None]
    from_dense = prepare_input(build_anndata(counts))
    from_sparse = prepare_input(build_anndata(sparse.csr_matrix(counts)))
    values = from_dense.expression.values
    np.testing.assert_allclose(from_sparse.expression.values.toarray(), values, atol=1e-5)
    totals = np.expm1(values).sum(axis=1)
    np.testing.assert_allclose(totals, np.median(counts.sum(axis=1)), rtol=1e-4)
    # The sign of a principal component is arbitrary.
    np.testing.assert_allclose(
        np.abs(from_dense.features[:, :3]), np.abs(from_sparse.features[:, :3]), atol=0.05
    )


def test_run_keeps_sparse_counts_sparse(tmp_path):
    shape = (20_000, 6_000)
    counts = sparse.random_array(shape, density=0.004, format="csr", dtype=np.float32, rng=0)
    counts.data = np.ceil(counts.data * 5)
    # This imports every module, so that the imports' memory is not counted.
    run_quickly(build_anndata(counts[:300]), tmp_path / "warm-up", method="mean")
    tracemalloc.start()
    study = run_quickly(build_anndata(counts), tmp_path / "study", method="mean")
    marker_means = table(study, "markers", k=2)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    dense_bytes = shape[0] * shape[1] * 4
    assert peak_bytes < dense_bytes / 4
    assert sparse.issparse(study.cohort.markers)
    assert sparse.issparse(study.read_run().expression)
    assert np.count_nonzero(study.read_run().model["input.loadings"].any(axis=1)) == 5_000
    assert np.isfinite(marker_means["z"]).all()


def test_marker_filter_excludes_and_reports_unusable_markers(cells):
    notices = NoticeRecorder()
    cells = cells.assign(flat=3.0, void=np.nan, months=cells["patient"].str[-1].astype(float))
    cells.loc[cells["slide"] == "SIM-002B", "CD20"] = np.nan
    cells.loc[:9, "CD3"] = np.nan
    prepared = prepare_input(cells, notices)
    assert prepared.expression.names == ("PanCK", "CD3", "SMA", "Ki67", "CD68")
    assert np.isfinite(prepared.features).all()
    assert "empty: void." in notices.text
    assert "constant on every slide: flat, months." in notices.text
    assert "whole slide: CD20 (slides: SIM-002B)" in notices.text
    assert "10 missing values of CD3" in notices.text


def test_features_are_one_hot_cell_types_without_markers(cells):
    prepared = prepare_input(cells[["slide", "x", "y", "cell_type"]])
    assert prepared.expression.names == ()
    np.testing.assert_array_equal(prepared.features.argmax(axis=1), prepared.cohort.cell_types)


def test_select_model_source_rejects_cells_without_markers_or_types(cells):
    with pytest.raises(InputError, match="fewer than two cell types") as error:
        prepare_input(cells[["slide", "x", "y"]].assign(CD3=1.0))
    assert error.value.options == ("markers", "cell_type")


def test_log_counts_rejects_negative_values(cells):
    with pytest.raises(InputError, match="negative"):
        prepare_input(cells.assign(CD3=cells["CD3"] - 5), transform="log-counts")
