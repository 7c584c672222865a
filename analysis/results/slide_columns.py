"""The slide-level columns that subset conditions and batch settings can refer to."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from nicheboard.analysis.core.arrays import join_columns
from nicheboard.analysis.core.column_names import resolve_column_name
from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.data.endpoints import to_labels
from nicheboard.analysis.stats.profiles import compute_row_proportions
from nicheboard.analysis.storage.study import Study


@dataclass(frozen=True, eq=False)
class SlideColumns:
    """Tables with one row for each slide of a study."""

    study: Study

    @cached_property
    def annotations(self) -> pd.DataFrame:
        """The cell annotations that are constant within each slide."""
        return self.study.slide_annotations

    @cached_property
    def cell_type_percentages(self) -> pd.DataFrame:
        """The percentage of each slide's cells that have each cell type."""
        cohort = self.study.cohort
        proportions = compute_row_proportions(cohort.cell_type_counts_by_slide)
        return pd.DataFrame(100 * proportions, columns=cohort.cell_type_names)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The ids and cell counts, `annotations`, `cell_type_percentages` and clinical columns."""
        extra_columns = join_columns(self.annotations, self.cell_type_percentages)
        return build_slide_table(self.study.cohort, extra_columns, self.study.clinical)

    def get_batch_indices(self, column_name: str | None) -> tuple[int, ...]:
        """Return the batch index of each slide, or () if `column_name` is not set."""
        return encode_batches(self.table, column_name) if column_name else ()


def build_slide_table(
    cohort: Cohort, extra_columns: pd.DataFrame, clinical: ClinicalTable | None
) -> pd.DataFrame:
    """Join `cohort.slides`, `extra_columns` and the clinical row of each slide's patient.

    If two columns have the same name, the earlier one is kept.
    """
    slides = cohort.slides
    tables = [slides, extra_columns]
    if clinical:
        tables.append(clinical.patients.reindex(slides["patient"]).set_axis(slides.index))
    return join_columns(*tables)


def encode_batches(slide_table: pd.DataFrame, column_name: str) -> tuple[int, ...]:
    """Return the 0-based batch index of each slide, from a column of `build_slide_table`."""
    candidates = dict.fromkeys(slide_table.columns.drop("cells"))
    source = "The columns with one value per slide"
    column = resolve_column_name(column_name, candidates, source, "batch")
    labels = to_labels(slide_table[column])
    if labels.isna().any():
        unlabelled_slides = slide_table["slide"][labels.isna()]
        raise InputError(
            f'"{column}" is missing for the slides {format_list(unlabelled_slides)}. '
            "Give every slide a batch."
        )
    if labels.nunique() < 2:
        raise InputError(
            f'All slides have the same "{column}", so there are no batches to correct for. '
            "Choose another column, or none.",
            options=["batch"],
        )
    return tuple(pd.factorize(labels)[0].tolist())
