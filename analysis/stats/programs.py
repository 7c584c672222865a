"""Gene expression programs by consensus non-negative matrix factorisation (Kotliar et al. 2019)."""

import warnings
from dataclasses import dataclass

import numpy as np

from nicheboard.analysis.clustering.centroids import assign_to_centroids, fit_centroids
from nicheboard.analysis.core.arrays import FloatArray

_REPLICATE_COUNT = 8
_MAX_ITERATIONS = 150
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class ConsensusPrograms:
    """Expression programs, in order of decreasing mean usage.

    Attributes:
        spectra: (programs, genes) unit vectors, over genes that were scaled to unit variance.
        usage: (cells, programs) weights, which sum to 1 in each cell.
        stability: (programs,) mean cosine similarity to the nearest program of each replicate.
    """

    spectra: FloatArray
    usage: FloatArray
    stability: FloatArray


def fit_consensus_programs(expression: FloatArray, program_count: int) -> ConsensusPrograms:
    """Factorise (cells, genes) `expression` from several random starts, and merge the results.

    `expression` must be non-negative and have no constant gene.
    """
    from sklearn.decomposition import non_negative_factorization  # slow to import
    from sklearn.exceptions import ConvergenceWarning

    scaled = (expression / expression.std(axis=0)).astype(np.float32)
    options = {"n_components": program_count, "max_iter": _MAX_ITERATIONS, "tol": _TOLERANCE}
    # An unconverged replicate is still used. `stability` shows whether the replicates disagree.
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.decomposition")
    with np.errstate(all="ignore"):
        replicates = []
        for seed in range(_REPLICATE_COUNT):
            fit = non_negative_factorization(scaled, init="random", random_state=seed, **options)
            replicates.append(_normalise_rows(fit[1]))
        spectra = _compute_consensus(np.vstack(replicates), program_count)
        options["n_components"] = len(spectra)
        usage = non_negative_factorization(scaled, H=spectra, update_H=False, **options)[0]
    usage /= usage.sum(axis=1, keepdims=True).clip(1e-12)
    order = np.argsort(-usage.mean(axis=0), kind="stable")
    stability = np.mean([(replicate @ spectra.T).max(axis=0) for replicate in replicates], axis=0)
    return ConsensusPrograms(spectra[order], usage[:, order], stability[order])


def _compute_consensus(spectra: FloatArray, program_count: int) -> FloatArray:
    """Cluster the `spectra` of all replicates, and return each cluster's normalised median."""
    centroids = fit_centroids(spectra, program_count, seed=0).astype(np.float32)
    labels = assign_to_centroids(spectra, centroids)
    medians = [np.median(spectra[labels == label], axis=0) for label in np.unique(labels)]
    return _normalise_rows(np.array(medians))


def _normalise_rows(rows: FloatArray) -> FloatArray:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12), np.float32)
