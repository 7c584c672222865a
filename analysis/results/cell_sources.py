"""Detect neighbourhoods whose cells come mostly from one slide, patient or batch."""

import re

import numpy as np
import pandas as pd

from nicheboard.analysis.core.column_names import resolve_column_name

from .context import AnalysisContext

_BATCH_KEYWORDS = {"batch", "tma", "plate", "run", "flowcell", "scanner"}


def list_batch_columns(context: AnalysisContext) -> list[str]:
    """Return the columns that could hold batches: slide annotations and categorical traits."""
    return [*context.slide_columns.annotations.columns, *context.categorical_traits]


def find_batch_column(context: AnalysisContext) -> str | None:
    """Return the selected batch column, or else the first whose name suggests a batch."""
    columns = list(context.slide_columns.table.columns)
    if context.selection.batch:
        return resolve_column_name(context.selection.batch, columns, "The slides", "batch")
    for column in columns:
        if _BATCH_KEYWORDS.intersection(re.split(r"[\W\d_]+", column.casefold())):
            return column
    return None


def suggest_batch_correction(context: AnalysisContext, column: str) -> str:
    """Return a sentence, with a leading space, that recommends correcting for `column`.

    It is empty if the run is already corrected, or if the reader could not retrain it that way.
    """
    manifest = context.run.manifest
    can_retrain = manifest.markers and not manifest.origin and not context.study.is_redacted
    if manifest.settings.batch or not can_retrain:
        return ""
    return (
        f' If staining is the cause, train again on the Runs page and correct for "{column}" as '
        "the batch."
    )


def compute_source_dominance(context: AnalysisContext) -> pd.DataFrame:
    """Measure how much of each neighbourhood comes from a single slide, patient or batch.

    The result has a row for each neighbourhood. `largest_<kind>_share` is the largest proportion
    of its cells from one source of that kind. A source dominates if that proportion is more than
    halfway from its proportion of all cells to 1. `mostly_one` is the narrowest kind that has a
    dominant source, or None.
    """
    slides = context.slides.table
    sources_by_kind = {"slide": slides["slide"], "patient": slides["patient"]}
    if batch_column := find_batch_column(context):
        sources_by_kind["batch"] = context.slide_columns.table[batch_column][slides.index]

    counts = pd.DataFrame(context.abundances.counts, slides.index)
    table = pd.DataFrame({"mostly_one": None}, counts.columns)
    for kind, sources in sources_by_kind.items():
        source_counts = counts.groupby(sources, observed=True).sum().to_numpy()
        proportions = source_counts / counts.sum().to_numpy().clip(1)
        expected_proportions = source_counts.sum(axis=1, keepdims=True) / counts.to_numpy().sum()
        is_dominated = np.any(proportions > (1 + expected_proportions) / 2, axis=0)
        table[f"largest_{kind}_share"] = proportions.max(axis=0, initial=0)
        is_unlabelled = table["mostly_one"].isna()
        table["mostly_one"] = table["mostly_one"].mask(is_unlabelled & is_dominated, kind)
    return table
