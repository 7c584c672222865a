"""The summary above the Start button: the patient of each slide, and what the study would lack."""

import pandas as pd
from dash import html
from dash.development.base_component import Component

from nicheboard.analysis.core.errors import format_count, format_list
from nicheboard.analysis.intake.batch_review import BatchReview
from nicheboard.analysis.intake.draft_review import PatientReview
from nicheboard.analysis.panels.panel import PanelItem
from nicheboard.analysis.readers.clinical.slide_sheet import SlideMapping

from ..alerts import build_aria_attributes
from ..panel_card import build_item_list
from ..table import build_grid

_MAX_LISTED_SLIDES, _MAX_TABLE_HEIGHT = 12, 250


def build_summary(review: PatientReview, batches: BatchReview) -> Component | None:
    """Return how slides are assigned to patients, if the draft has cells."""
    if not (mapping := review.slide_mapping):
        return None
    grid = build_grid(
        _build_slide_table(review, mapping, batches),
        max_height=_MAX_TABLE_HEIGHT,
        column_size="responsiveSizeToFit",
    )
    table = html.Div(
        grid,
        className="panel-table",
        role="group",
        **build_aria_attributes(label="Slides' patients"),
    )
    items = build_item_list(_list_items(review, mapping))
    return html.Div([html.Div([html.H2("Before you start"), items]), table], className="summary")


def format_missing_outcome_warning(review: PatientReview) -> str:
    """Return a warning if the study would have no survival endpoint, or else an empty string."""
    if review.endpoints and not review.endpoints.outcomes:
        return "No endpoint is defined, so there will be no survival curves. See Patients, above."
    if not (review.endpoints or review.changes):
        return "There is no clinical table, so no survival curves. One can be added later."
    return ""


def _list_items(review: PatientReview, mapping: SlideMapping) -> list[PanelItem]:
    slide_count = format_count(len(mapping.table), "slide")
    patient_count = format_count(mapping.table["patient"].nunique(), "patient")
    if mapping.is_each_slide_a_patient:
        text = (
            f"No column gives the slides' patients, so the study would have {patient_count}. If "
            "a patient has several slides, choose the patient column or add a slide sheet. "
            "Otherwise the statistics count that patient more than once."
        )
        items = [PanelItem("Each slide is a patient", text, "doubtful")]
    else:
        text = f'The patients are read from the column "{mapping.patient_column}".'
        items = [PanelItem(f"{slide_count} of {patient_count}", text, "sound")]
    if missing_slides := mapping.missing_slides:
        consequence = (
            "Each of them counts as a patient of its own."
            if mapping.unassigned_slides
            else "Their patients are read from the cells."
        )
        hint = review.slide_sheet.id_match.leading_zero_hint if review.slide_sheet else ""
        items.append(
            PanelItem(
                f"{format_count(len(missing_slides), 'slide')} missing from the slide sheet",
                f"{format_list(missing_slides, _MAX_LISTED_SLIDES)}. {consequence}{hint}",
                "doubtful",
            )
        )
    if review.rows and (patient_ids := review.rows.id_match.missing_ids):
        title = f"{format_count(len(patient_ids), 'patient')} without a clinical row"
        items.append(PanelItem(title, "They are excluded from clinical analyses.", "doubtful"))
    return items


def _build_slide_table(
    review: PatientReview, mapping: SlideMapping, batches: BatchReview
) -> pd.DataFrame:
    """Return one row for each slide. Those with a note come first."""
    table = mapping.table.rename(columns=str.title)
    if batches.labels is not None:
        table["Batch"] = batches.labels.astype(str)
    notes = pd.Series("", table.index)
    if review.rows:
        notes[table["Patient"].isin(review.rows.id_match.missing_ids)] = "No clinical row"
    notes[table["Slide"].isin(mapping.missing_slides)] = "Not in the slide sheet"
    if notes.eq("").all():
        return table
    return table.assign(Note=notes).sort_values("Note", ascending=False, kind="stable")
