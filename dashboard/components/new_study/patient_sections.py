"""The sections of the New study page on patients, endpoints and changes to a study's table."""

from collections.abc import Sequence

import pandas as pd

from nicheboard.analysis.config.defaults import MAX_CATEGORIES
from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.errors import InputError, format_count, format_list
from nicheboard.analysis.data.endpoints import Outcome, to_labels
from nicheboard.analysis.intake.draft_review import PatientReview
from nicheboard.analysis.jobs.draft_options import DraftOptions
from nicheboard.analysis.panels.panel import PanelItem
from nicheboard.analysis.readers.clinical.derived_endpoints import (
    DerivedEndpoint,
    find_date_columns,
)
from nicheboard.analysis.readers.clinical.id_match import IdMatch

from ..controls import UNSET, Control
from ..panel_card import build_item_list
from .controls import (
    build_control,
    build_multi_select,
    build_single_select,
)
from .review_section import ReviewSection

_DATE_ORDER_LABELS = {
    UNSET: "As the table shows",
    "dmy": "Day first",
    "mdy": "Month first",
    "ymd": "Year first",
}
_MAX_LISTED_NAMES = 200
_MODE_LABELS = {"merge": "Merge into it", "replace": "Replace it"}
_MODE_DESCRIPTIONS = {
    "merge": "New values overwrite old ones, and whatever the new table lacks stays as it is.",
    "replace": "The columns, patients and values that the new table lacks are removed.",
}
_RESTORE_NOTE = "The present table is kept, and can be restored here."
_UNCONFIRMED_NOTE = (
    "An earlier release guessed this coding. Confirm or correct the event value above."
)


def build_patient_section(
    review: PatientReview, columns: ColumnOptions, withheld_columns: Sequence[str]
) -> ReviewSection:
    """Return the Patients section. `withheld_columns` are the cell table's omitted identifiers."""
    section = ReviewSection("Patients", "patients", review.error)
    if review.earlier and not (review.sheets and review.sheets.clinical):
        section.add_paragraph(
            "This is the study's present table. Its endpoints can be changed without a file."
        )
    if rows := review.rows:
        section.add_counts(_list_match_counts(rows.id_match))
    withheld_columns = [
        *withheld_columns,
        *(name for table in (rows, review.slide_sheet) if table for name in table.withheld_columns),
    ]
    controls = _build_slide_sheet_controls(review, columns)
    if controls := [*controls, *_build_table_controls(review, columns, withheld_columns)]:
        section.add_controls(controls)
    if review.table is not None:
        section.add_controls(_build_endpoint_controls(review, columns))
    items = [
        *_list_endpoint_items(review, section),
        *_list_match_items(review),
        *_list_merge_items(review),
    ]
    if withheld_columns:
        names = format_list(withheld_columns, 30)
        advice = f"{names}. They could identify a patient, and are not stored."
        items.append(
            PanelItem(f"{format_count(len(withheld_columns), 'column')} left out", advice, "absent")
        )
    if items:
        section.add_component(build_item_list(items))
    # An unresolved endpoint already has an item, and its notice would name Python keywords.
    unresolved = review.endpoints.unresolved if review.endpoints else ()
    duplicate_notices = {candidate.format_notice() for candidate in unresolved}
    notices = [notice for notice in review.notices if notice not in duplicate_notices]
    section.add_notes(notices, is_collapsed=bool(items))
    return section


def _list_match_counts(id_match: IdMatch) -> list[tuple[str, str]]:
    counts = [(len(id_match.matched_ids), "with cells and a clinical row")]
    if id_match.retained_ids:
        counts.append((len(id_match.retained_ids), "with an earlier row only"))
    counts.append((len(id_match.missing_ids), "with cells only"))
    counts.append((len(id_match.extra_ids), "with a clinical row only"))
    return [(f"{count:,}", label) for count, label in counts]


def _build_slide_sheet_controls(review: PatientReview, columns: ColumnOptions) -> list[Control]:
    if not (review.sheets and (sheet := review.sheets.slides)):
        return []
    controls = []
    if len(sheet.sheet_names) > 1:
        unset_label = "Find it" if sheet.sheet_name else "Choose …"
        controls.append(
            build_single_select("sheet_name", sheet.sheet_names, sheet.sheet_name, unset_label)
        )
        if not sheet.sheet_name:
            return controls
    slide = columns.sheet_slide
    patient = columns.sheet_patient
    if slide_sheet := review.slide_sheet:
        slide = slide_sheet.id_match.id_column
        patient = slide_sheet.patient_column
    return [
        *controls,
        build_single_select("sheet_slide", sheet.table.columns, slide, "Find it"),
        build_single_select("sheet_patient", sheet.table.columns, patient, "Find it"),
    ]


def _build_table_controls(
    review: PatientReview, columns: ColumnOptions, withheld_columns: Sequence[str]
) -> list[Control]:
    controls = []
    if review.sheets and (sheet := review.sheets.clinical):
        if len(sheet.sheet_names) > 1:
            controls.append(
                build_single_select(
                    "clinical_sheet", sheet.sheet_names, sheet.sheet_name, "Find it"
                )
            )
        id_column = review.rows.id_match.id_column if review.rows else columns.clinical_patient
        controls.append(
            build_single_select("clinical_patient", sheet.table.columns, id_column, "Find it")
        )
    if withheld_columns or columns.keep:
        controls.append(
            build_multi_select("keep", withheld_columns, columns.keep, "No identifiers")
        )
    return controls


def _build_endpoint_controls(review: PatientReview, columns: ColumnOptions) -> list[Control]:
    """Return the controls of one endpoint: the specified, the tested, or else the first found."""
    assert review.table is not None
    frame, detected = review.table, review.endpoints
    resolved = list(zip(detected.sources, detected.outcomes, strict=True)) if detected else []
    source, outcome = max(
        resolved, key=lambda pair: pair[1].endpoint == review.tested_endpoint, default=(None, None)
    )
    default = source or next(iter(detected.unresolved if detected else ()), None)
    time, event = columns.time, columns.event
    if default and not (time or event):
        time, event = default.time, default.event
    date_columns = find_date_columns(frame)
    categorical_columns = [
        name for name in frame.columns if frame[name].nunique() <= MAX_CATEGORIES
    ]
    time_columns = [
        name for name in frame.columns if name in date_columns or frame[name].dtype.kind == "f"
    ]
    controls = [
        build_single_select("time", time_columns, time),
        build_single_select("event", [*categorical_columns, *date_columns], event),
    ]
    if event and event in categorical_columns and event not in date_columns:
        codes = outcome.event_codes if outcome else ()
        placeholder = (
            f"{format_list(codes)}, as read" if codes and not columns.event_value else "Choose …"
        )
        options = _format_code_labels(frame[event])
        values = list(columns.event_value)
        controls.append(
            build_control("event_value", options, values, "search", placeholder, debounce=True)
        )
    codings = {
        f"{name}={code}": f"{name} = {label}"
        for name in _list_uncertain_statuses(review)
        if name != event and name in categorical_columns and name not in date_columns
        for code, label in _format_code_labels(frame[name]).items()
    }
    if codings or columns.codings:
        controls.append(
            build_control(
                "codings", codings, list(columns.codings), "search", "Choose …", debounce=True
            )
        )
    if time in date_columns or (date_columns and review.earlier):
        start = columns.start or (source.start if isinstance(source, DerivedEndpoint) else None)
        controls.append(build_single_select("start", date_columns, start, "Find it"))
        if review.rows:
            order = (detected.clinical.provenance.columns if detected else columns).date_order
            controls.append(build_control("date_order", _DATE_ORDER_LABELS, order or UNSET))
    return controls


def _format_code_labels(statuses: pd.Series) -> dict[str, str]:
    counts = to_labels(statuses).value_counts().sort_index()
    return {
        str(code): f"{code} ({format_count(count, 'patient')})" for code, count in counts.items()
    }


def _list_uncertain_statuses(review: PatientReview) -> list[str]:
    """Return the status columns whose coding is ambiguous, explicit or unconfirmed."""
    if not (detected := review.endpoints):
        previous_endpoints = review.earlier.endpoints if review.earlier else []
        return [endpoint.source.event for endpoint in previous_endpoints]
    ambiguous_columns = [
        candidate.event for candidate in detected.unresolved if candidate.option == "event_value"
    ]
    coded_columns = [
        outcome.endpoint.event
        for outcome in detected.outcomes
        if outcome.endpoint.event_value or outcome.is_coding_unconfirmed
    ]
    return ambiguous_columns + coded_columns


def _list_endpoint_items(review: PatientReview, section: ReviewSection) -> list[PanelItem]:
    if not (detected := review.endpoints):
        return []
    items = [_describe_outcome(outcome) for outcome in detected.outcomes]
    items += [
        PanelItem(
            f"{format_count(len(conflict.patient_ids), 'patient')} with contradictory data",
            conflict.message,
            "doubtful",
        )
        for conflict in detected.conflicts
    ]
    items += [
        PanelItem(
            f'Are "{candidate.time}" and "{candidate.event}" an endpoint?',
            section.format_error(InputError(candidate.reason, options=candidate.options)),
            "doubtful",
        )
        for candidate in detected.unresolved
    ]
    advice = "Choose its time and its event above. Without one there are no survival curves."
    return items or [PanelItem("No endpoint was recognised", advice, "doubtful")]


def _describe_outcome(outcome: Outcome) -> PanelItem:
    sentences = [f"{outcome.definition_text}.", *outcome.exclusion_notes]
    if outcome.is_coding_unconfirmed:
        sentences.append(_UNCONFIRMED_NOTE)
    return PanelItem(
        f"{outcome.endpoint.event}: {outcome.event_count_text}",
        " ".join(sentences),
        "doubtful" if outcome.is_coding_unconfirmed else "sound",
    )


def _list_merge_items(review: PatientReview) -> list[PanelItem]:
    """Return items on the columns that differed between the rows of a patient."""
    items, rows = [], review.rows
    if rows and (names := rows.dropped_columns):
        title = f"{format_count(len(names), 'column')} left out, as a patient's rows disagree"
        advice = "To use one, give a table with one row for each patient."
        items.append(
            PanelItem(title, f"{format_list(names, _MAX_LISTED_NAMES)}. {advice}", "doubtful")
        )
    if rows and (names := rows.visit_columns):
        title = f"{format_count(len(names), 'column')} reduced to one value for each patient"
        text = f"{format_list(names, _MAX_LISTED_NAMES)}. The notes below give each rule."
        items.append(PanelItem(title, text, "sound"))
    return items


def _list_match_items(review: PatientReview) -> list[PanelItem]:
    items = []
    if review.slide_sheet:
        items += _describe_id_match(review.slide_sheet.id_match, "slide", "in the slide sheet")
    if review.rows:
        items += _describe_id_match(review.rows.id_match, "patient", "in the clinical table")
    return items


def _describe_id_match(id_match: IdMatch, noun: str, location: str) -> list[PanelItem]:
    items = [
        PanelItem(
            f"{format_count(len(id_match.matched_ids), noun)} found {location}",
            format_list(id_match.matched_ids),
            "sound",
        )
    ]
    if id_match.missing_ids:
        text = (
            f"{format_list(id_match.missing_ids, _MAX_LISTED_NAMES)}.{id_match.leading_zero_hint}"
        )
        items.append(
            PanelItem(
                f"{format_count(len(id_match.missing_ids), noun)} not found {location}",
                text,
                "doubtful",
            )
        )
    if id_match.extra_ids:
        items.append(
            PanelItem(
                f"{format_count(len(id_match.extra_ids), noun)} {location} without cells",
                format_list(id_match.extra_ids),
                "absent",
            )
        )
    return items


def build_update_section(review: PatientReview, draft_options: DraftOptions) -> ReviewSection:
    """Return the section on what changes in a study's table. It is empty for a new study."""
    section = ReviewSection("What changes", "changes", None)
    controls = []
    has_new_table = review.earlier and review.sheets and review.sheets.clinical
    if has_new_table or draft_options.clinical_mode == "replace":
        mode = draft_options.clinical_mode
        controls.append(build_control("clinical_mode", _MODE_LABELS, mode, "buttons"))
    versions = {entry.version: entry for entry in reversed(review.versions)}
    if versions:
        options = {UNSET: "None"} | {str(number): str(entry) for number, entry in versions.items()}
        version = str(draft_options.restored_version or UNSET)
        controls.append(build_control("restored_version", options, version))
    if restored_table := versions.get(draft_options.restored_version or 0):
        section.add_paragraph(
            f"Version {restored_table} will be restored, and no file is read. {_RESTORE_NOTE}"
        )
    elif has_new_table:
        section.add_paragraph(f"{_MODE_DESCRIPTIONS[draft_options.clinical_mode]} {_RESTORE_NOTE}")
    if controls:
        section.add_controls(controls)
    items = [
        PanelItem(change.title, change.detail, "doubtful" if change.needs_review else "sound")
        for change in review.changes
    ]
    if not items and not review.error and (has_new_table or draft_options.restored_version):
        items = [PanelItem("Nothing changes", "The study already has these values.", "absent")]
    if items:
        section.add_component(build_item_list(items))
    return section


def build_transfer_section(review: PatientReview, run_batch: str | None) -> ReviewSection:
    """Return the section on whether the cohort suits an applied run. It is empty otherwise.

    `run_batch` is the column whose batches that run was corrected for.
    """
    section = ReviewSection("The run and its finding", "transfer", review.transfer_error)
    if endpoint := review.tested_endpoint:
        section.add_paragraph(
            f'The finding will be tested on "{endpoint.time}" and "{endpoint.event}". Another '
            "endpoint can be chosen under Patients."
        )
    if run_batch:
        section.add_paragraph(
            f'The run was corrected for the batches of "{run_batch}". To correct this cohort too, '
            "give it a column of that name. Without one, its slides count as one batch."
        )
    return section
