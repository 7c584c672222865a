"""Test whether neighbourhoods predict the outcome beyond clinical data and cell types."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from nicheboard.analysis.config.defaults import ADDED_VALUE_PERMUTATION_COUNT, ALPHA, FOLD_COUNT
from nicheboard.analysis.core.arrays import BoolArray, FloatArray, iter_chunks
from nicheboard.analysis.core.caching import cache_by_array_contents
from nicheboard.analysis.core.errors import MissingDataError, format_count
from nicheboard.analysis.core.parallel import map_in_threads
from nicheboard.analysis.preprocessing.standardisation import standardise_columns

from .max_t_test import compute_orthonormal_basis
from .newton import compute_linear_predictors
from .ridge import fit_ridge
from .risk_sets import PartialLikelihood, RiskSets

_MIN_EVENTS = 2 * FOLD_COUNT
_MIN_RESIDUAL_DEGREES_OF_FREEDOM = 2
# Cross-validation of a small cohort is noisy, so it is repeated to reach this many predictions.
_TARGET_PREDICTION_COUNT = 450
_MAX_REPEATS = 10
_MAX_CHUNK_VALUES = 2**17


@dataclass(frozen=True)
class AddedValueResult:
    """The cross-validation of three nested models, and the test of the third against the second.

    Attributes:
        models: a row for each model, with `concordance`, `ci_low` and `ci_high`, and the `gain`
            over the previous model with `gain_low` and `gain_high`.
        p: the proportion of permutations whose cross-validated likelihood reaches the third
            model's.
        repeat_count: the number of times that cross-validation was repeated.
        residual_degrees_of_freedom: the number of patients minus the rank of the second model.
    """

    models: pd.DataFrame
    p: float
    repeat_count: int
    residual_degrees_of_freedom: int


@cache_by_array_contents
def estimate_added_value(
    time: FloatArray,
    event: BoolArray,
    clinical: FloatArray,
    cell_types: FloatArray,
    neighbourhoods: FloatArray,
) -> AddedValueResult:
    """Cross-validate nested ridge Cox models that add the three (patients, terms) blocks in order.

    Raises:
        MissingDataError: if there are too few events, patients or comparable pairs.
    """
    if event.sum() < _MIN_EVENTS:
        raise MissingDataError(
            f"Cross-validation needs {_MIN_EVENTS} events, and these patients have "
            f"{event.sum()}. Choose another endpoint or a wider filter."
        )
    patient_count = len(time)
    baseline_blocks = [standardise_varying_columns(block) for block in (clinical, cell_types)]
    basis = compute_orthonormal_basis(np.column_stack([np.ones(patient_count), *baseline_blocks]))
    degrees_of_freedom = patient_count - basis.shape[1]
    if degrees_of_freedom < _MIN_RESIDUAL_DEGREES_OF_FREEDOM:
        raise MissingDataError(
            f"{format_count(patient_count, 'patient')} are too few to separate the effect of "
            "neighbourhoods from that of cell types and covariates. Use fewer covariates or a "
            "wider filter."
        )

    rng = np.random.default_rng(0)
    variants = _stack_null_variants(standardise_varying_columns(neighbourhoods), basis, rng)
    repeat_count = min(-(-_TARGET_PREDICTION_COUNT // patient_count), _MAX_REPEATS)
    evaluate_fold = partial(_evaluate_fold, time, event, baseline_blocks, variants)
    folds = map_in_threads(evaluate_fold, list(_iter_test_masks(event, repeat_count, rng)))
    concordant_counts, pair_counts, log_likelihoods = map(np.array, zip(*folds, strict=True))
    if not pair_counts.any():
        raise MissingDataError(
            "Concordance is undefined, as no event comes before another patient's follow-up ends."
        )

    has_pairs = pair_counts > 0
    fold_concordances = concordant_counts[has_pairs] / pair_counts[has_pairs, None]
    concordance = _summarise_folds(fold_concordances, pair_counts[has_pairs]).clip(0, 1)
    gain = _summarise_folds(np.diff(fold_concordances, prepend=0.5), pair_counts[has_pairs])
    columns = ["concordance", "ci_low", "ci_high", "gain", "gain_low", "gain_high"]
    models = pd.DataFrame(np.hstack([concordance, gain]), columns=columns)
    # Permutation changes the distribution of a rare neighbourhood's proportions. That would bias
    # a test of concordance towards a large p, so the test uses the likelihood.
    total_likelihoods = log_likelihoods.sum(axis=0)
    p = float(np.mean(total_likelihoods >= total_likelihoods[0] - 1e-9))
    return AddedValueResult(models, p, repeat_count, degrees_of_freedom)


def count_concordant_pairs(
    time: FloatArray, event: BoolArray, risk_scores: FloatArray
) -> tuple[FloatArray, int]:
    """Count Harrell's concordant pairs for (patients, models) `risk_scores`; ties count half.

    Returns the count for each model, and the number of comparable pairs.
    """
    concordant_counts, pair_count = np.zeros(risk_scores.shape[1]), 0
    for case in np.flatnonzero(event):
        survivor_scores = risk_scores[(time > time[case]) | ((time == time[case]) & ~event)]
        signs = np.sign(risk_scores[case] - survivor_scores)
        concordant_counts += (len(survivor_scores) + signs.sum(axis=0)) / 2
        pair_count += len(survivor_scores)
    return concordant_counts, pair_count


def standardise_varying_columns(matrix: FloatArray) -> FloatArray:
    """Return the z-scores of the columns of `matrix`, without its constant columns."""
    return standardise_columns(matrix[:, np.ptp(matrix, axis=0) > 1e-12])


def _stack_null_variants(
    block: FloatArray, baseline_basis: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Return (patients, variants, terms): the observed `block`, followed by its null variants.

    A null variant keeps the part that `baseline_basis` explains and permutes the residuals among
    the patients. The residuals are then rotated to restore the block's exact correlations, both
    internally and with the baseline.
    """
    explained = baseline_basis @ (baseline_basis.T @ block)
    scores, singular_values, loadings = np.linalg.svd(block - explained, full_matrices=False)
    is_nonzero = singular_values > 1e-7
    variants = [block]
    for _ in range(ADDED_VALUE_PERMUTATION_COUNT):
        permuted = scores[rng.permutation(len(block))][:, is_nonzero]
        orthogonalised = permuted - baseline_basis @ (baseline_basis.T @ permuted)
        left, _, right = np.linalg.svd(orthogonalised, full_matrices=False)
        residuals = (left @ right * singular_values[is_nonzero]) @ loadings[is_nonzero]
        variants.append(explained + residuals)
    return np.stack(variants, axis=1)


def _iter_test_masks(
    event: BoolArray, repeat_count: int, rng: np.random.Generator
) -> Iterator[BoolArray]:
    """Yield the mask of held-out patients for each fold. Folds are stratified by `event`."""
    for _ in range(repeat_count):
        fold_index = np.lexsort((rng.random(len(event)), event)).argsort() % FOLD_COUNT
        yield from fold_index == np.arange(FOLD_COUNT)[:, None]


def _evaluate_fold(
    time: FloatArray,
    event: BoolArray,
    baseline_blocks: list[FloatArray],
    variants: FloatArray,
    test_mask: BoolArray,
) -> tuple[FloatArray, int, FloatArray]:
    """Fit the baseline blocks in sequence, and each variant on top, without the test patients.

    Returns the test patients' concordant pairs under the three observed models, their comparable
    pairs, and their contribution to each variant's log partial likelihood (Verweij and van
    Houwelingen 1993).
    """
    train_mask = ~test_mask
    train_sets = RiskSets(time[train_mask], event[train_mask], np.zeros(train_mask.sum(), int))

    def fit_predictors(design_matrices: FloatArray, offset: FloatArray) -> FloatArray:
        """Return all patients' (patients, models) linear predictors, including `offset`."""
        if not design_matrices.size:
            return np.repeat(offset[:, None], design_matrices.shape[1], axis=1)
        coefficients = fit_ridge(design_matrices[train_mask], offset[train_mask], train_sets)
        return offset[:, None] + compute_linear_predictors(design_matrices, coefficients)

    predictor_blocks = []
    offset: FloatArray = np.zeros(len(time))
    for block in baseline_blocks:
        predictor_blocks.append(fit_predictors(block[:, None], offset))
        offset = predictor_blocks[-1][:, 0]
    chunk_size = max(1, _MAX_CHUNK_VALUES // max(1, variants[:, 0].size))
    for chunk in iter_chunks(variants.shape[1], chunk_size):
        predictor_blocks.append(fit_predictors(variants[:, chunk], offset))
    predictors = np.hstack(predictor_blocks)

    observed_predictors = predictors[test_mask, : len(baseline_blocks) + 1]
    concordant_counts, pair_count = count_concordant_pairs(
        time[test_mask], event[test_mask], observed_predictors
    )
    variant_predictors = predictors[:, len(baseline_blocks) :]
    full_sets = RiskSets(time, event, np.zeros(len(time), int))
    full_likelihood = PartialLikelihood(full_sets, variant_predictors).log_likelihood
    train_likelihood = PartialLikelihood(train_sets, variant_predictors[train_mask]).log_likelihood
    return concordant_counts, pair_count, full_likelihood - train_likelihood


def _summarise_folds(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the (models, 3) weighted mean and confidence limits of (folds, models) `values`."""
    fold_count = len(values)
    mean = np.average(values, axis=0, weights=weights)
    mean_square = np.average((values - mean) ** 2, axis=0, weights=weights)
    variance = mean_square * fold_count / max(fold_count - 1, 1)
    # Nadeau and Bengio's correction for the overlap between training sets.
    correction = 1 / fold_count + 1 / (FOLD_COUNT - 1)
    margin = stats.t.isf(ALPHA / 2, fold_count - 1) * np.sqrt(variance * correction)
    return np.column_stack([mean, mean - margin, mean + margin])
