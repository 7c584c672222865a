"""Exporting a study as AnnData, and annotating the user's own AnnData."""

import anndata
import numpy as np
import pandas as pd
import pytest
from quick_runs import run_quickly
from scipy.sparse import csr_matrix, issparse

from nicheboard.analysis import InputError, annotate, rename, simulate, table, to_anndata
from nicheboard.analysis.config.defaults import LEVELS
from nicheboard.analysis.export.annotated_data import save_anndata
from nicheboard.analysis.results.context import AnalysisContext


def build_user_anndata():
    """Return an AnnData of sparse counts, with its cells in random order."""
    cells = simulate(cells=2_400, slides=12, markers=6, seed=5).cells
    cells = cells.astype(dict.fromkeys(["slide", "patient", "cell_type"], str))
    cells = cells.sample(frac=1, random_state=0).rename(index="cell {}".format)
    counts = np.random.default_rng(0).poisson(0.5, (len(cells), 8))
    obs = cells[["slide", "patient"]].assign(**{"CD4/CD8 zone": cells["cell_type"]})
    return anndata.AnnData(csr_matrix(counts), obs, obsm={"spatial": cells[["x", "y"]].to_numpy()})


@pytest.fixture(scope="module")
def user_anndata():
    return build_user_anndata()


@pytest.fixture(scope="module")
def anndata_study(user_anndata, tmp_path_factory):
    return run_quickly(user_anndata, tmp_path_factory.mktemp("anndata") / "study", method="mean")


def save_and_read(study, directory, **selection):
    save_anndata(AnalysisContext.from_fields(study, selection), directory / "cells.h5ad")
    return anndata.read_h5ad(directory / "cells.h5ad")


def test_save_anndata_writes_custom_names_and_classes(study_copy, tmp_path):
    rename(study_copy, {1: "Nest"}, {1: "tumour"}, k=4)
    saved = save_and_read(study_copy, tmp_path, k=4)
    labels = table(study_copy, "cells", k=4)
    assert list(saved.obs["neighbourhood"]) == list(labels["name"])
    assert list(saved.obs["neighbourhood_class"] == "tumour") == list(labels["neighbourhood"] == 1)
    assert len(saved.uns["neighbourhood_colors"]) == 4


def test_save_anndata_writes_the_simulated_cells_in_input_order(study, simulation, tmp_path):
    saved = save_and_read(study, tmp_path, k=4)
    np.testing.assert_allclose(saved.obsm["spatial"], simulation.cells[["x", "y"]], rtol=1e-6)
    assert np.allclose(saved.X, simulation.cells[saved.var_names])
    assert saved.uns["simulated"]


def test_save_anndata_writes_every_level(study, tmp_path):
    saved = save_and_read(study, tmp_path, k=4)
    for level in LEVELS:
        codes = saved.obs[f"neighbourhood_level_{level}"].cat.codes
        expected = table(study, "cells", level=level, k=codes.max() + 1)["neighbourhood"]
        assert list(codes + 1) == list(expected)
    assert saved.obsm["X_nicheboard"].shape[1] == saved.uns["nicheboard"]["level_dimensions"]["100"]


def test_run_leaves_the_users_anndata_unchanged(user_anndata, anndata_study):
    original = build_user_anndata()
    assert (user_anndata.X != original.X).nnz == 0
    pd.testing.assert_frame_equal(user_anndata.obs, original.obs)


def test_to_anndata_keeps_counts_sparse(anndata_study):
    assert issparse(to_anndata(anndata_study, k=3).X)


def test_to_anndata_can_be_written_despite_a_slash_in_a_column_name(anndata_study, tmp_path):
    to_anndata(anndata_study, k=3).write_h5ad(tmp_path / "cells.h5ad")
    assert "CD4|CD8 zone" in anndata.read_h5ad(tmp_path / "cells.h5ad").obs


def test_annotate_matches_a_reordered_subset(user_anndata, anndata_study):
    exported = to_anndata(anndata_study, k=3)
    subset = user_anndata[::-3].copy()
    annotate(subset, anndata_study, k=3)
    assert subset.obs["neighbourhood"].equals(exported.obs["neighbourhood"][subset.obs_names])
    assert np.array_equal(subset.obsm["X_nicheboard"], exported.obsm["X_nicheboard"][::-3])


def test_annotate_rejects_other_cells_without_changing_them(user_anndata, study):
    with pytest.raises(InputError, match="not the cells of the study"):
        annotate(user_anndata, study)
    assert "neighbourhood" not in user_anndata.obs
