"""Module scores: a gene set's mean expression minus that of expression-matched control genes."""

import numpy as np

from nicheboard.analysis.core.arrays import FloatArray, IntArray

_MAX_BINS = 25
_MIN_GENES_PER_BIN = 10


def compute_module_weights(gene_means: FloatArray, module_genes: IntArray) -> FloatArray:
    """Return the (genes,) weights whose product with (cells, genes) expression is the score.

    The other genes are binned by `gene_means`. Each module gene's controls are all genes of its
    bin, which is the expectation of sampling from it. At least one gene must be outside the module.
    """
    controls = np.setdiff1d(np.arange(len(gene_means)), module_genes)
    controls = controls[np.argsort(gene_means[controls], kind="stable")]
    bins = np.array_split(controls, np.clip(len(controls) // _MIN_GENES_PER_BIN, 1, _MAX_BINS))
    upper_edges = [gene_means[bin_genes[-1]] for bin_genes in bins[:-1]]
    weights = np.zeros(len(gene_means))
    for bin_index in np.searchsorted(upper_edges, gene_means[module_genes]):
        weights[bins[bin_index]] -= 1 / len(bins[bin_index])
    weights[module_genes] = 1
    return weights / len(module_genes)
