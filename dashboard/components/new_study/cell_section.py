"""The Cells section of the New study page: column roles, a slide and the marker distributions."""

from typing import get_args

from dash import html
from dash.development.base_component import Component

from nicheboard.analysis.config.defaults import MIN_GENE_PANEL_SIZE
from nicheboard.analysis.config.option_types import TransformName
from nicheboard.analysis.core.errors import (
    AmbiguousInputError,
    InputError,
    format_count,
    format_list,
)
from nicheboard.analysis.intake.cell_preview import CellPreview
from nicheboard.analysis.intake.draft_review import CellReview
from nicheboard.analysis.jobs.draft_options import DraftOptions
from nicheboard.analysis.readers.cells.overlap_resolution import KEEP_OVERLAP
from nicheboard.analysis.readers.cells.pixel_scales import ESTIMATED_SCALE, SAME_SCALE
from nicheboard.analysis.readers.column_roles import CONVENTIONAL_NAMES
from nicheboard.analysis.readers.marker_names import group_exclusions

from ..alerts import build_message
from ..controls import UNSET, Control, to_options
from ..panel_card import build_graph
from .controls import (
    DRAFT_FIELD_LABELS,
    build_control,
    build_multi_select,
    build_single_select,
)
from .review_section import ReviewSection

_MIN_FIGURE_WIDTH = 480
_MAX_LISTED_COLUMNS = 20


def build_cell_section(review: CellReview, draft_options: DraftOptions) -> ReviewSection:
    """Return the section. If reading failed, it still has the controls that could resolve that."""
    section = ReviewSection("Cells", "cells", review.error)
    preview = review.preview
    if preview:
        counts = [
            (preview.cell_count, "simulated cell" if preview.simulated else "cell"),
            (len(preview.slides), "slide"),
            (len(preview.selected_markers), "marker"),
            (len(preview.cell_types), "cell type"),
        ]
        section.add_paragraph(
            f"Read as {preview.format_name}. Check the columns, and change any that is wrong."
        )
        section.add_counts([format_count(*count).split(" ", 1) for count in counts])
    if review.available_options.columns:
        section.add_controls(_build_role_controls(review, draft_options))
        if controls := _build_geometry_controls(review, draft_options):
            section.add_controls(controls)
        section.add_controls(_build_marker_controls(review, draft_options))
    if preview:
        if preview.exclusions:
            section.add_component(_build_exclusion_list(preview))
        previews = [
            _build_slide_preview(section, preview, draft_options),
            _build_marker_preview(section, preview, draft_options),
        ]
        section.add_component(
            html.Div([html.Div(children) for children in previews], className="previews")
        )
        section.add_notes(note for note in preview.notices if note not in preview.summary_notices)
    return section


def _build_role_controls(review: CellReview, draft_options: DraftOptions) -> list[Control]:
    """Return a control for the column of each role, and for AnnData's layer and embedding."""
    columns = draft_options.columns
    available = review.available_options
    preview = review.preview
    markers = preview.markers if preview else ()
    genes = set(markers) if len(markers) >= MIN_GENE_PANEL_SIZE else set()
    names = [name for name in available.columns if name not in genes]
    controls = []
    for role in CONVENTIONAL_NAMES:
        value = preview.roles.get(role) if preview else getattr(columns, role)
        unset_label = "No column" if preview and role not in ("x", "y") else "Find it"
        controls.append(build_single_select(role, names, value, unset_label))
    if available.layers:
        controls.append(build_single_select("layer", available.layers, columns.layer, "X"))
    if available.embeddings:
        controls.append(build_single_select("embedding", available.embeddings, columns.embedding))
    return controls


def _build_geometry_controls(review: CellReview, draft_options: DraftOptions) -> list[Control]:
    """Return the controls for overlapping cells and pixel sizes, if the input needs them."""
    columns = draft_options.columns
    preview = review.preview
    ambiguity = review.error if isinstance(review.error, AmbiguousInputError) else None
    option = ambiguity.option if ambiguity else None
    controls = []
    overlap = columns.overlap or (preview.overlap if preview else None)
    if overlap or option == "overlap":
        candidates = [*filter(None, [overlap]), *(ambiguity.answers if ambiguity else ())]
        labels = {
            candidate: _describe_overlap(candidate) for candidate in (*candidates, KEEP_OVERLAP)
        }
        options = {UNSET: "Find out" if overlap else "Choose"} | labels
        controls.append(build_control("overlap", options, overlap or UNSET))
    if columns.pixel_sizes or option == "pixel_sizes" or (preview and preview.pixel_scales):
        options = {
            SAME_SCALE: f"{SAME_SCALE}: all slides have one pixel size",
            ESTIMATED_SCALE: f"{ESTIMATED_SCALE}: equalise the distances between cells",
        }
        placeholder = "As the file says" if preview else "Choose, or write SLIDE=µm"
        value = list(columns.pixel_sizes)
        controls.append(build_control("pixel_sizes", options, value, "typed", placeholder))
    return controls


def _describe_overlap(candidate: str) -> str:
    name, is_filter, value = candidate.partition("=")
    if candidate == KEEP_OVERLAP:
        return f"{KEEP_OVERLAP}: they are one tissue"
    return f"Only the rows whose {name} is {value}" if is_filter else f"A slide for each {name}"


def _build_exclusion_list(preview: CellPreview) -> Component:
    items = [
        html.Li([html.Strong(f"{reason.capitalize()}: "), format_list(names, _MAX_LISTED_COLUMNS)])
        for reason, names in group_exclusions(preview.exclusions).items()
    ]
    title = f"{format_count(len(preview.exclusions), 'column')} of numbers left out of the model"
    advice = f'. To use one, add it to "{DRAFT_FIELD_LABELS["markers"]}".'
    return html.Div([html.P([html.Strong(title), advice]), html.Ul(items)], className="exclusions")


def _build_marker_controls(review: CellReview, draft_options: DraftOptions) -> list[Control]:
    columns = draft_options.columns
    preview = review.preview
    detected_markers, roles = (preview.markers, preview.roles.values()) if preview else ((), ())
    names = list(dict.fromkeys([*detected_markers, *review.available_options.columns]))
    is_listable = preview and len(preview.selected_markers) < MIN_GENE_PANEL_SIZE
    selected_markers = preview.selected_markers if preview and is_listable else columns.markers
    return [
        build_multi_select(
            "markers",
            (name for name in names if name not in roles),
            selected_markers,
            "All that are found",
        ),
        build_multi_select("ignore", names, columns.ignore, "Nothing"),
    ]


def _build_slide_preview(
    section: ReviewSection, preview: CellPreview, draft_options: DraftOptions
) -> list[Component]:
    """Return the controls of the slide preview, and its figure."""
    slides = to_options(slide_preview.slide for slide_preview in preview.slide_previews)
    slide_id = preview.get_slide_preview(draft_options.preview_slide).slide
    controls = [build_control("preview_slide", slides, slide_id)]
    if preview.unit == "px":
        controls.append(
            build_control("pixel_size", {}, draft_options.pixel_size, "number", "For a scale bar")
        )
    if draft_options.applied_run:
        controls.append(build_control("scale", {}, draft_options.scale, "number", "Find it"))
    graph = build_graph(preview.plot_slide(slide_id), "slide-preview", "A slide", _MIN_FIGURE_WIDTH)
    return [section.build_control_row(controls), graph]


def _build_marker_preview(
    section: ReviewSection, preview: CellPreview, draft_options: DraftOptions
) -> list[Component]:
    """Return the transform control and the histograms, or set `section.error` if there are none."""
    if not (sample := preview.marker_sample):
        if len(preview.cell_types) < 2:
            section.error = InputError(
                "There is no marker that varies, and there are no cell types. Choose the markers, "
                "or a cell type column.",
                options=["markers", "cell_type"],
            )
        if section.error:
            return []
        return [build_message("There are no markers, so the model will see cell types.")]
    proposed_transform = sample.detected_transform
    transforms = to_options(get_args(TransformName)) | {"auto": f"Proposed: {proposed_transform}"}
    control = build_control("transform", transforms, draft_options.transform)
    control_row = section.build_control_row([] if draft_options.applied_run else [control])
    try:
        figure = preview.plot_marker_distributions(draft_options.transform)
    except InputError as error:
        section.error = error
        return [control_row]
    if draft_options.applied_run:
        note = f"These are drawn under {proposed_transform}; the run uses its own transform."
    else:
        note = f"{proposed_transform} is proposed because {sample.detection_reason}."
    note += " The histograms show a sample of cells, without outliers, on a square-root scale."
    graph = build_graph(figure, "marker-preview", "The markers' distributions", _MIN_FIGURE_WIDTH)
    return [control_row, graph, html.P(note, className="caveats")]
