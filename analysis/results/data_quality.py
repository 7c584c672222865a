"""Quality measures of a run: marker signal, slide effects and batch effects."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import MIN_SLIDE_CELLS
from nicheboard.analysis.config.limits import MAX_K
from nicheboard.analysis.core.arrays import FloatArray, IntArray, build_categorical
from nicheboard.analysis.core.errors import MissingDataError, format_count, quote_name
from nicheboard.analysis.core.parallel import map_in_threads
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.data.endpoints import to_labels
from nicheboard.analysis.stats import quality
from nicheboard.analysis.storage.run import Run

from .cell_sources import find_batch_column
from .context import AnalysisContext
from .wording import format_p_statement

# A marker is dead if a smaller proportion of cells has any signal.
MIN_SIGNAL_PROPORTION: Final = 0.001
# A marker is flagged if a larger proportion of its variance lies between slides.
MAX_SLIDE_EFFECT: Final = 0.5
# No signal on a slide is a failed stain if, on the median slide, more cells than this have signal.
_MIN_MEDIAN_SIGNAL_PROPORTION = 0.2


@dataclass(frozen=True)
class BatchEffect:
    """The association between batches and the patients' neighbourhood proportions.

    Attributes:
        batches: each slide's batch. The series is named after the batch column.
        variance_proportion: the proportion of the between-patient variance that batches explain.
        p: the permutation p-value.
    """

    batches: pd.Series
    variance_proportion: float
    p: float

    def __str__(self) -> str:
        return (
            f"The {format_count(self.batches.nunique(), 'batch')} of "
            f"{quote_name(self.batches.name)} account for {self.variance_proportion:.0%} of the "
            f"differences in neighbourhoods between patients ({format_p_statement('p', self.p)})."
        )


def estimate_batch_effect(context: AnalysisContext) -> BatchEffect:
    """Test the batch column against the square roots of the neighbourhood proportions.

    Each patient contributes one observation per batch: the mean over their slides in it.
    """
    column = find_batch_column(context)
    if column is None:
        raise MissingDataError(
            'No column has a name such as "batch" or "TMA". If another column holds the '
            "batches, choose it under Batches on the Quality tab.",
            options=["batch"],
        )
    slides = context.slides.table
    labels = to_labels(context.slide_columns.table[column][slides.index]).dropna()
    batch_codes, batch_names = pd.factorize(labels, sort=True)
    root_proportions = context.abundances.slide_proportions.loc[labels.index] ** 0.5
    observations = root_proportions.groupby([batch_codes, slides["patient"][labels.index]]).mean()
    if not 1 < len(batch_names) < min(len(observations), MAX_K + 1):
        raise MissingDataError(
            f"{quote_name(column)} has {format_count(len(batch_names), 'value')} on these slides. "
            f"A test needs 2 to {MAX_K} batches, and several patients in a batch. Choose another "
            "column."
        )
    variance_proportion, p = quality.estimate_batch_effect(
        observations.to_numpy(), observations.index.get_level_values(0).to_numpy()
    )
    batches = pd.Series(build_categorical(batch_codes, batch_names), labels.index, name=column)
    return BatchEffect(batches, variance_proportion, p)


def compute_marker_quality(context: AnalysisContext) -> pd.DataFrame:
    """Return a row for each of the run's markers, and for each other one that is dead or failed.

    The columns are `marker`, `with_signal` (a proportion of cells), `failed_slides` (a count),
    `slide_effect` (a proportion of variance) and the flags `in_run`, `dead` and `slide_bound`.
    """
    table = _measure_markers(context.study.cohort, context.run)
    is_annotation = table["marker"].isin(context.study.slide_annotations.columns)
    return table[~is_annotation].reset_index(drop=True)


@lru_cache(maxsize=4)
def _measure_markers(cohort: Cohort, run: Run) -> pd.DataFrame:
    def count_signal(cells: slice) -> IntArray:
        return quality.count_cells_with_signal(cohort.markers[cells])

    slide_sizes = cohort.slides["cells"].to_numpy()
    signal_counts = np.array(list(map_in_threads(count_signal, list(cohort.iter_slide_slices()))))
    large_slide_mask = slide_sizes >= min(MIN_SLIDE_CELLS, slide_sizes.max())
    signal_proportions: FloatArray = (signal_counts / slide_sizes[:, None])[large_slide_mask]
    is_widespread = np.median(signal_proportions, axis=0) > _MIN_MEDIAN_SIGNAL_PROPORTION
    table = pd.DataFrame(
        {
            "marker": pd.Series(cohort.marker_names, dtype=object),
            "with_signal": signal_counts.sum(axis=0) / len(cohort),
            "failed_slides": (signal_proportions == 0).sum(axis=0) * is_widespread,
        }
    )

    sample = run.samples["cell"]
    cell_types = (
        np.zeros(len(sample), int) if cohort.cell_types is None else cohort.cell_types[sample]
    )
    slide_effects = quality.compute_slide_effects(
        run.expression[sample], cohort.slide_of_cell[sample], cell_types
    )
    effect_by_marker = dict(zip(run.manifest.markers, slide_effects, strict=True))
    table["slide_effect"] = table["marker"].map(effect_by_marker)
    table["in_run"] = table["marker"].isin(run.manifest.markers)
    table["dead"] = table["with_signal"] < MIN_SIGNAL_PROPORTION
    table["slide_bound"] = table["slide_effect"] > MAX_SLIDE_EFFECT
    return table[table["in_run"] | table["dead"] | (table["failed_slides"] > 0)]
