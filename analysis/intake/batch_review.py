"""List the columns that can hold a draft's batches, and validate the selected one."""

from dataclasses import dataclass

import pandas as pd

from nicheboard.analysis.core.arrays import join_columns
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.data.endpoints import to_labels
from nicheboard.analysis.jobs.drafts import Draft
from nicheboard.analysis.results.slide_columns import encode_batches

from .cell_preview import CellPreview
from .draft_review import PatientReview


@dataclass(frozen=True, eq=False)
class BatchReview:
    """The candidate `column_names`, and either each slide's batch in `labels` or the `error`."""

    column_names: tuple[str, ...] = ()
    labels: pd.Series | None = None
    error: InputError | None = None


def inspect_draft_batches(
    draft: Draft, cells: CellPreview | None, patients: PatientReview
) -> BatchReview:
    """Return the candidate batch columns of `draft`, and the batches of the selected one.

    The column is looked up as a run does: in the slide sheet, the cells, then the clinical table.
    """
    options = draft.options
    mapping = patients.slide_mapping
    if not (cells and mapping) or patients.error or options.applied_run:
        return BatchReview()
    slides = cells.slides.assign(patient=mapping.table["patient"])
    clinical = patients.endpoints.clinical if patients.endpoints else None
    sheet_annotations = patients.slide_sheet.annotations if patients.slide_sheet else slides[[]]
    candidates = [
        *(name for name in sheet_annotations.columns if sheet_annotations[name].nunique() > 1),
        *cells.slide_annotations.columns,
        *(clinical.levels_by_variable if clinical else ()),
        *mapping.table.columns,
    ]
    can_correct = cells.marker_sample and len(slides) > 1
    column_names = tuple(dict.fromkeys(candidates)) if can_correct else ()
    if options.batch is None:
        return BatchReview(column_names)
    slides = join_columns(slides, sheet_annotations, cells.slide_annotations)
    if clinical:
        clinical_rows = clinical.patients.reindex(slides["patient"])
        slides = join_columns(slides, clinical_rows.set_axis(slides.index))
    try:
        _validate_batch_column(cells, slides, options.batch)
    except InputError as error:
        return BatchReview(column_names, error=error)
    return BatchReview(column_names, to_labels(slides[options.batch]))


def _validate_batch_column(cells: CellPreview, slides: pd.DataFrame, name: str) -> None:
    """Raise InputError unless a run could correct for the column `name` of `slides`."""
    if not cells.marker_sample:
        raise InputError(
            'Only markers can be corrected for batches. Set the batch column to "Nothing".',
            options=["batch"],
        )
    if name not in slides or slides[name].nunique() < 2:
        raise InputError(
            f'There is no column "{name}" that has one value on each slide and differs between '
            "slides, as batches do. Choose another batch column.",
            options=["batch"],
        )
    encode_batches(slides, name)  # raises the errors that a run would
