"""A method's input: markers or cell types, imputed, reduced, z-scored and batch-corrected.

The fitted constants are part of a run's model: the scaler under the prefix "input", the cell
states of the batch correction under "states", and each slide's correction under "slides".
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.arrays import (
    FloatArray,
    IntArray,
    Matrix,
    build_indicator_matrix,
    iter_chunks,
    to_dense,
)
from nicheboard.analysis.core.errors import InputError, format_count
from nicheboard.analysis.core.parallel import map_in_threads
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.preprocessing.batch_correction import (
    BatchCorrection,
    fit_batch_correction,
    fit_cell_states,
    sample_batches_evenly,
)
from nicheboard.analysis.preprocessing.expression import MarkerExpression, select_rows_for_fit
from nicheboard.analysis.preprocessing.gene_pca import fit_loadings
from nicheboard.analysis.preprocessing.standardisation import compute_column_moments
from nicheboard.analysis.storage.checkpoints import NamedArrays, add_prefix, select_prefix

_CHUNK_CELLS = 2**14


@dataclass(frozen=True)
class _FeatureScaler:
    """Imputation, PCA and z-scoring, in that order. A step whose constants are None is skipped."""

    fill_values: FloatArray | None = None
    loadings: FloatArray | None = None
    means: FloatArray | None = None
    deviations: FloatArray | None = None

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        """Restore the scaler from the result of `to_arrays`."""
        return cls(
            fill_values=arrays.get("fill"),
            loadings=arrays.get("loadings"),
            means=arrays.get("mean"),
            deviations=arrays.get("deviation"),
        )

    def to_arrays(self) -> NamedArrays:
        """Return the arrays that are not None, by their keys in the study format."""
        arrays = {
            "fill": self.fill_values,
            "loadings": self.loadings,
            "mean": self.means,
            "deviation": self.deviations,
        }
        return {key: array for key, array in arrays.items() if array is not None}

    def transform(self, values: Matrix) -> Matrix:
        """Apply the fitted steps to (cells, columns) `values`."""
        if self.fill_values is not None:
            values = to_dense(values)
            values = np.where(np.isnan(values), self.fill_values, values)
        if self.loadings is not None:
            values = values @ self.loadings
        if self.means is not None and self.deviations is not None:
            values = (to_dense(values) - self.means) / self.deviations
        return values


@dataclass(frozen=True, eq=False)
class ModelInput:
    """Computes the features of any cells of a cohort on demand.

    Attributes:
        source: (cells, columns) transformed markers, or one-hot cell types.
        model: the arrays of `fit_model_input`, and possibly others.
    """

    cohort: Cohort
    source: Matrix
    settings: RunSettings
    model: NamedArrays = field(default_factory=dict)

    @property
    def width(self) -> int:
        """The number of features."""
        means = self.model.get("input.mean")
        return self.source.shape[1] if means is None else len(means)

    def compute_features(self, cells: IntArray) -> FloatArray:
        """Return the (cells, width) float32 features of `cells`."""
        scaler_arrays = select_prefix("input", self.model)
        features = scale_features(self.source[cells], scaler_arrays, self.settings)
        if correction_arrays := select_prefix("slides", self.model):
            correction = BatchCorrection.from_arrays(correction_arrays)
            return correction.correct_features(features, self.cohort.slide_of_cell[cells])
        return features

    def fit_slide_corrections(self, batch_of_slide: Sequence[int]) -> NamedArrays:
        """Return `model` with corrections that align this cohort's batches with its cell states.

        They replace any corrections that were fitted to another cohort's slides.
        """
        model = {key: array for key, array in self.model.items() if not key.startswith("slides.")}
        batch_of_cell = np.array(batch_of_slide)[self.cohort.slide_of_cell]
        sample = sample_batches_evenly(batch_of_cell)
        features = replace(self, model=model).compute_features(sample)
        correction = fit_batch_correction(features, batch_of_cell[sample], model["states"])
        slide_arrays = {
            key: array[list(batch_of_slide)] for key, array in correction.to_arrays().items()
        }
        return model | add_prefix("slides", slide_arrays)


def select_model_source(
    cohort: Cohort, expression: MarkerExpression, settings: RunSettings, progress: Progress
) -> Matrix:
    """Return the markers if the method accepts them and there are any, else one-hot cell types."""
    spec = settings.method_spec
    if not spec.accepts_markers:
        return _encode_cell_types(cohort, reason=f"{spec.title} needs cell types")
    if expression.names:
        return expression.values
    if not spec.accepts_cell_types:
        raise InputError(
            f"{spec.title} needs markers, and none can be used. Specify the marker columns.",
            options=["markers"],
        )
    one_hot_types = _encode_cell_types(cohort, reason="None of the markers can be used")
    progress.report_notice(
        f"The model's input is {format_count(one_hot_types.shape[1], 'cell type')} and no markers."
    )
    return one_hot_types


def fit_model_input(
    model_input: ModelInput,
    expression: MarkerExpression,
    cells: IntArray,
    batch_of_slide: Sequence[int],
    progress: Progress,
) -> NamedArrays:
    """Fit the scaler on `cells`, and the batch correction unless `batch_of_slide` is empty.

    Returns the arrays for `ModelInput.model`.
    """
    settings = model_input.settings
    if batch_of_slide and model_input.source is not expression.values:
        raise InputError(
            "Only markers can be corrected for batches, and this run uses cell types. "
            "Remove the batch column from the settings.",
            options=["batch"],
        )
    if not settings.method_spec.accepts_markers:
        return {}

    column_count = model_input.source.shape[1]
    is_counts = expression.transform == "log-counts"
    max_columns = settings.features.components if is_counts else settings.features.max_unreduced
    sample = model_input.source[cells[select_rows_for_fit(len(cells), column_count, settings)]]
    scaler = _fit_scaler(sample, settings, use_pca=column_count > max_columns)
    if scaler.loadings is not None:
        progress.report_notice(
            f"The model's input is reduced to {scaler.loadings.shape[1]} principal components."
        )
    model = add_prefix("input", scaler.to_arrays())
    if not batch_of_slide:
        return model
    return _fit_batches(replace(model_input, model=model), cells, batch_of_slide, progress)


def scale_features(source: Matrix, scaler_arrays: NamedArrays, settings: RunSettings) -> FloatArray:
    """Return the clipped (cells, features) float32 z-scores of `source`."""
    scaler = _FeatureScaler.from_arrays(scaler_arrays)
    limit = settings.features.clip or np.inf
    features = np.empty((source.shape[0], len(scaler_arrays["mean"])), np.float32)

    def scale_chunk(rows: slice) -> None:
        z_scores = to_dense(scaler.transform(source[rows])).clip(-limit, limit)
        # A scaler that was fitted to sparse data has no fill values, but another cohort may
        # still have missing values.
        features[rows] = np.where(np.isnan(z_scores), 0, z_scores)

    list(map_in_threads(scale_chunk, list(iter_chunks(len(features), _CHUNK_CELLS))))
    return features


def _encode_cell_types(cohort: Cohort, reason: str) -> csr_array:
    """Return the (cells, types) indicator matrix. `reason` starts the error if there is none."""
    if cohort.cell_types is None or len(cohort.cell_type_names) < 2:
        raise InputError(
            f"{reason}, and the cohort has fewer than two cell types. "
            "Specify the marker columns or the cell type column.",
            options=["markers", "cell_type"],
        )
    return build_indicator_matrix(cohort.cell_types, len(cohort.cell_type_names)).T.tocsr()


def _fit_scaler(sample: Matrix, settings: RunSettings, use_pca: bool) -> _FeatureScaler:
    """Fit each step to the output of the steps before it."""
    scaler = _FeatureScaler()
    if isinstance(sample, np.ndarray):
        observed_counts = np.isfinite(sample).sum(axis=0).clip(1)
        fill_values = np.nansum(sample, axis=0, dtype=np.float64) / observed_counts
        scaler = _FeatureScaler(fill_values=fill_values.astype(np.float32))
    if use_pca:
        scaler = replace(scaler, loadings=fit_loadings(scaler.transform(sample), settings))
    means, deviations = compute_column_moments(to_dense(scaler.transform(sample)))
    deviations[deviations == 0] = 1
    return replace(scaler, means=means.astype(np.float32), deviations=deviations.astype(np.float32))


def _fit_batches(
    model_input: ModelInput, cells: IntArray, batch_of_slide: Sequence[int], progress: Progress
) -> NamedArrays:
    """Return the model with cell states fitted on `cells`, and a correction for every slide."""
    progress.update(RunStage.CORRECTING_BATCHES, 0, 1)
    batch_of_cell = np.array(batch_of_slide)[model_input.cohort.slide_of_cell[cells]]
    sample = sample_batches_evenly(batch_of_cell)
    states = fit_cell_states(model_input.compute_features(cells[sample]), batch_of_cell[sample])
    model_input = replace(model_input, model=model_input.model | {"states": states})
    model = model_input.fit_slide_corrections(batch_of_slide)
    progress.update(RunStage.CORRECTING_BATCHES, 1, 1)
    progress.report_notice(
        f'Corrected for {max(batch_of_slide) + 1:,} batches of "{model_input.settings.batch}".'
    )
    return model
