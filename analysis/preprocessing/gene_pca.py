"""PCA of the highly variable genes of a large panel.

This uses scikit-learn's truncated solver, which does not make a sparse matrix dense.
"""

import numpy as np

from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.arrays import FloatArray, IntArray, Matrix

from .standardisation import standardise_columns

_EXPRESSION_BIN_COUNT = 20


def fit_loadings(sample: Matrix, settings: RunSettings) -> FloatArray:
    """Return the (genes, components) principal axes of a (cells, genes) `sample`.

    Genes that are not highly variable have loadings of zero.
    """
    from sklearn.decomposition import PCA  # slow to import

    cell_count, gene_count = sample.shape
    genes = _select_variable_genes(sample, settings.features.variable_genes)
    component_count = min(settings.features.components, len(genes) - 1, cell_count - 1)
    pca = PCA(component_count, svd_solver="arpack", random_state=0).fit(sample[:, genes])
    loadings = np.zeros((gene_count, component_count), np.float32)
    loadings[genes] = pca.components_.T
    return loadings


def _select_variable_genes(sample: Matrix, max_genes: int) -> IntArray:
    """Return the genes with the highest dispersion, relative to genes of a similar mean."""
    gene_count = sample.shape[1]
    if gene_count <= max_genes:
        return np.arange(gene_count)
    means = sample.mean(axis=0)
    dispersions = ((sample * sample).mean(axis=0) - means**2) / np.abs(means).clip(1e-12)
    scores = np.empty(gene_count)
    for genes in np.array_split(np.argsort(means, kind="stable"), _EXPRESSION_BIN_COUNT):
        scores[genes] = standardise_columns(dispersions[genes, None])[:, 0]
    scores[dispersions <= 0] = -np.inf
    return np.sort(np.argsort(-scores, kind="stable")[:max_genes])
