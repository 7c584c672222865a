"""The max-T permutation test of many features against one outcome, and optimal cut-points.

Each feature's statistic is its partial correlation with the martingale residuals of a null Cox
model. Comparing it with the maximum over all features in each permutation controls the family-wise
error rate.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import ALPHA, PERMUTATION_COUNT
from nicheboard.analysis.core.arrays import FloatArray, IntArray, iter_chunks
from nicheboard.analysis.core.caching import cache_by_array_contents

from ..group_membership import compute_min_group_size
from .cox import CoxModel, fit_cox

_PERMUTATIONS_PER_CHUNK = 250
# A permutation that ties with the observed statistic must count, despite float32 rounding.
_TIE_TOLERANCE = 1e-5


@dataclass(frozen=True)
class MaxTResult:
    """A test of each feature. Values are NaN if it is constant or explained by the covariates.

    Attributes:
        z: positive where a higher value of the feature is associated with a higher hazard.
        p: the proportion of permutations in which this feature's |z| was at least as large.
        p_search: the proportion in which the maximum |z| of all features was at least as large.
        threshold: the |z| above which `p_search` is below `ALPHA`.
    """

    z: FloatArray
    p: FloatArray
    p_search: FloatArray
    threshold: float


def run_max_t_test(
    features: FloatArray, null_model: CoxModel, categories: IntArray | None = None
) -> MaxTResult:
    """Test (patients, features) `features`, whose rows are the patients of `null_model`.

    `categories`, of the same shape, gives each feature an additional categorical covariate.
    """
    if categories is None:
        distinct_categories = np.zeros((len(features), 1), int)
        category_index = np.zeros(features.shape[1], int)
    else:
        distinct_categories, category_index = np.unique(categories, axis=1, return_inverse=True)
    return _run_permutations(
        features,
        null_model.likelihood.martingale_residuals,
        null_model.design.matrix,
        null_model.design.risk_sets.stratum,
        distinct_categories,
        category_index,
    )


def find_optimal_cutpoint(values: pd.Series, outcome: pd.DataFrame) -> tuple[float, float] | None:
    """Return the cut-point with the largest log-rank statistic, and its maximally selected p.

    `values` is indexed by patient. Returns None if no cut-point gives two testable groups.
    """
    outcome = outcome[outcome.index.isin(values.dropna().index)]
    patient_values = values[outcome.index].to_numpy()
    cutpoints = _find_candidate_cutpoints(patient_values)
    if not len(cutpoints):
        return None
    indicators = (patient_values[:, None] > cutpoints).astype(float)
    result = run_max_t_test(indicators, fit_cox(outcome, outcome[[]]))
    if np.isnan(result.z).all():
        return None
    best_index = np.nanargmax(abs(result.z))
    return float(cutpoints[best_index]), float(result.p_search[best_index])


def compute_cutpoint_p(values: pd.Series, group_mask: pd.Series, null_model: CoxModel) -> float:
    """Return the maximally selected p of one cut of `values`, adjusted as in `null_model`.

    `group_mask` marks the patients on one side of that cut.
    """
    patients = null_model.design.outcome.index
    patient_values = values[patients].to_numpy()
    candidate_masks = patient_values[:, None] > _find_candidate_cutpoints(patient_values)
    indicators = np.column_stack([group_mask[patients], candidate_masks]).astype(float)
    return float(run_max_t_test(indicators, null_model).p_search[0])


def compute_orthonormal_basis(matrix: FloatArray) -> FloatArray:
    """Return a (rows, rank) orthonormal basis of the column space of `matrix`."""
    vectors, singular_values, _ = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(vectors[:, singular_values > 1e-9 * singular_values.max(initial=0)])


def _find_candidate_cutpoints(values: FloatArray) -> FloatArray:
    """Return the distinct `values` that leave enough patients on both sides of the cut."""
    cutpoints, counts = np.unique(values, return_counts=True)
    smaller_group_sizes = np.minimum(counts.cumsum(), len(values) - counts.cumsum())
    return np.asarray(cutpoints[smaller_group_sizes >= compute_min_group_size(len(values))])


class _PartialCorrelation:
    """Correlates features with residuals, given `covariates` and the levels of one `category`."""

    def __init__(
        self,
        features: FloatArray,
        residuals: FloatArray,
        covariates: FloatArray,
        category: IntArray,
    ) -> None:
        covariate_basis = compute_orthonormal_basis(covariates)
        level_indicators = category[:, None] == np.unique(category)
        self._basis = compute_orthonormal_basis(np.column_stack([covariates, level_indicators]))
        # The Cox model has removed the covariates' effect from the residuals, not the category's.
        self._residuals = residuals - self._basis @ (self._basis.T @ residuals)
        self._residuals += covariate_basis @ (covariate_basis.T @ residuals)
        self._features = self._normalise_columns(features.astype(float))
        self._z_scale = np.sqrt(len(self._basis) - self._basis.shape[1])
        unit_residuals = self._normalise_columns(self._residuals[:, None])[:, 0]
        is_testable = self._features.any(axis=0) & unit_residuals.any()
        self.z = np.where(is_testable, self._z_scale * (unit_residuals @ self._features), np.nan)

    def compute_null_z(self, permutations: IntArray) -> FloatArray:
        """Return the (permutations, features) absolute z, with a margin for rounding."""
        correlations = self._normalise_columns(self._residuals[permutations].T).T @ self._features
        return np.asarray(np.float32(self._z_scale) * (abs(correlations) + _TIE_TOLERANCE))

    def _normalise_columns(self, columns: FloatArray) -> FloatArray:
        """Regress out the basis and scale to unit length. A fully explained column becomes 0."""
        remainders = columns - self._basis @ (self._basis.T @ columns)
        norms = np.linalg.norm(remainders, axis=0)
        norms[norms <= 1e-7 * np.linalg.norm(columns, axis=0)] = np.inf
        return np.asarray(remainders / norms, np.float32)


@cache_by_array_contents
def _run_permutations(
    features: FloatArray,
    residuals: FloatArray,
    covariates: FloatArray,
    stratum: IntArray,
    categories: IntArray,
    category_index: IntArray,
) -> MaxTResult:
    """Permute the residuals within strata and adjust them again (Freedman and Lane's scheme).

    Feature `i` is also adjusted for column `category_index[i]` of `categories`.
    """
    stratum_masks = stratum == np.unique(stratum)[:, None]
    covariates = np.column_stack([covariates, stratum_masks.T])
    z = np.full(features.shape[1], np.nan)
    tests = []
    for index, category in enumerate(categories.T):
        feature_mask = category_index == index
        test = _PartialCorrelation(features[:, feature_mask], residuals, covariates, category)
        z[feature_mask] = test.z
        tests.append((feature_mask, test))

    rng = np.random.default_rng(0)
    null_maxima = np.zeros(PERMUTATION_COUNT)
    exceedances = np.zeros(len(z))
    for chunk in iter_chunks(PERMUTATION_COUNT, _PERMUTATIONS_PER_CHUNK):
        permutations = np.tile(np.arange(len(residuals)), (chunk.stop - chunk.start, 1))
        for stratum_mask in stratum_masks:
            permutations[:, stratum_mask] = rng.permuted(permutations[:, stratum_mask], axis=1)
        for feature_mask, test in tests:
            null_z = test.compute_null_z(permutations)
            null_maxima[chunk] = np.maximum(null_maxima[chunk], null_z.max(axis=1, initial=0))
            exceedances[feature_mask] += (null_z >= abs(test.z)).sum(axis=0, dtype=np.int32)

    null_maxima.sort()
    maximum_exceedances = PERMUTATION_COUNT - np.searchsorted(null_maxima, abs(z))
    # The observed data count as one more permutation.
    counts = np.where(np.isnan(z), np.nan, 1 + np.array([exceedances, maximum_exceedances]))
    p, p_search = counts / (1 + PERMUTATION_COUNT)
    threshold = float(null_maxima[-int(ALPHA * (1 + PERMUTATION_COUNT))])
    return MaxTResult(z, p, p_search, threshold)
