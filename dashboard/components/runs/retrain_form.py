"""The form that retrains a study with other settings."""

from dataclasses import replace
from typing import Any, get_args

from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.config.defaults import MIN_GENE_PANEL_SIZE
from nicheboard.analysis.config.method_specs import METHOD_SPECS
from nicheboard.analysis.config.option_types import TransformKind
from nicheboard.analysis.config.run_options import NO_BATCH, SAME_SLIDES
from nicheboard.analysis.results.cell_sources import list_batch_columns
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.run_labels import format_run_label
from nicheboard.analysis.results.suggested_conditions import suggest_slide_conditions
from nicheboard.dashboard.services.study_request import StudyRequest

from ..alerts import build_icon
from ..controls import Control, render_controls, to_options

# The label of each control, by its field of `RetrainOptions`.
RETRAIN_LABELS = {
    "method": "Method",
    "sees": "Model input",
    "images": "CellLENS uses images",
    "markers": "Markers",
    "ignore": "Leave out",
    "transform": "Transform",
    "batch": "Correct for batches of",
    "subset": "Train on slides with",
    "bag_size": "Cells per bag",
    "steps": "Maximum training steps",
    "seed": "Seed",
    "preset": "Preset",
    "device": "Device",
    "name": "Name",
}
_METHODS = {name: spec.menu_label for name, spec in METHOD_SPECS.items()}
_INPUTS = {"markers": "Markers", "cell-types": "Cell types"}
_DEVICES = {"auto": "A GPU if there is one", "cpu": "CPU", "cuda": "GPU (CUDA)"}
_PRESETS = {"default": "Recommended", "paper": "As published"}


def build_setting_id(field: object, widget: object) -> dict[str, object]:
    """Return the id of a control of the form. Either argument may be a wildcard."""
    return {"setting": field, "widget": widget}


def build_retrain_form(request: StudyRequest) -> Component:
    """Return the form, filled in with the settings of the selected run."""
    context = request.context
    run_id = context.run.manifest.id
    introduction = (
        f"These are the settings of {format_run_label(context.study, run_id)}. "
        "Change any of them to add a new run; that run is kept."
    )
    control_rows = [
        html.Div(render_controls(controls, build_setting_id), className="controls")
        for controls in (_build_input_controls(context), _build_training_controls(context))
    ]
    name_control = _build_control("name", {}, "", "text", "Optional")
    submit_row = [
        *render_controls([name_control], build_setting_id),
        html.Button(["Start", build_icon("arrow-right")], id="train", className="button primary"),
        html.Div(id="estimate", role="status"),
    ]
    return html.Section(
        [
            html.H2("Train again"),
            html.P(introduction, className="sentence"),
            *control_rows,
            html.Div(submit_row, className="controls submit-row"),
            dcc.Store(id="train-from", data={"study": request.url.study_id, "run": run_id}),
        ],
        className="card panel settings",
    )


def _build_input_controls(context: AnalysisContext) -> list[Control]:
    """Return the controls for the method and its input, where the study offers a choice."""
    study, manifest = context.study, context.run.manifest
    cohort, settings = study.cohort, manifest.settings
    marker_names = [name for name in cohort.marker_names if name not in study.slide_annotations]
    controls = [_build_control("method", _METHODS, settings.method)]
    if marker_names and len(cohort.cell_type_names) > 1:
        model_input = "markers" if manifest.markers else "cell-types"
        controls.append(_build_control("sees", _INPUTS, model_input, "buttons"))
    if any(image.stains for image in study.imaging.pictures.values()):
        uses_images = "no" if manifest.celllens and not manifest.celllens.channels else "yes"
        controls.append(
            _build_control("images", {"yes": "Yes", "no": "No"}, uses_images, "buttons")
        )
    if not marker_names:
        return controls

    markers = to_options(marker_names)
    # A large gene panel is summarised in the placeholder instead of being listed.
    run_markers = list(manifest.markers) if len(manifest.markers) < MIN_GENE_PANEL_SIZE else []
    placeholder = f"The run's {len(manifest.markers):,}" if manifest.markers else "All"
    transforms = {"auto": "Chosen from the data"} | to_options(get_args(TransformKind))
    controls += [
        _build_control("markers", markers, run_markers, "search", placeholder, debounce=True),
        _build_control("ignore", markers, [], "search", "Nothing", debounce=True),
        _build_control("transform", transforms, settings.transform),
    ]
    if len(cohort.slides) > 1:
        batch = settings.batch or NO_BATCH
        batch_columns = to_options([*list_batch_columns(context), "slide", "patient"])
        batch_options = {batch: batch} | {NO_BATCH: "Nothing"} | batch_columns
        controls.append(_build_control("batch", batch_options, batch, "search"))
    return controls


def _build_training_controls(context: AnalysisContext) -> list[Control]:
    settings = context.run.manifest.settings
    run_slides = {}
    if settings.slides:
        run_slides[SAME_SLIDES] = f"The run's {len(settings.slides):,} slides"
    subsets = run_slides | to_options(suggest_slide_conditions(context))
    max_steps = settings.active_training.steps
    return [
        _build_control("subset", subsets, list(run_slides), "typed", "All slides"),
        _build_control("bag_size", {}, settings.mean_bag_size, "number"),
        _build_control("steps", {}, None, "number", f"{max_steps:,}" if max_steps else "No limit"),
        _build_control("seed", {}, settings.seed, "number"),
        _build_control("preset", _PRESETS, settings.preset),
        _build_control("device", _DEVICES, "auto"),
    ]


def _build_control(field: str, *arguments: Any, debounce: bool = False) -> Control:
    """Return the `Control` of `field` with its label. `arguments` start with the options."""
    return replace(Control(field, RETRAIN_LABELS[field], *arguments), debounce=debounce)
