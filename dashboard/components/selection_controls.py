"""Controls that select a clustering (run, level, unit, k, slide groups), a slide or cell types."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from nicheboard.analysis.clustering.stability import find_candidate_ks
from nicheboard.analysis.config.defaults import DEFAULT_RESOLUTION, LEVELS, RESOLUTIONS, UNITS
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.run_labels import format_run_label
from nicheboard.dashboard.services.study_request import StudyRequest

from .controls import UNSET, Control, to_options

_MAX_K_OPTION = 60


def build_selection_controls(context: AnalysisContext, prefix: str = "") -> list[Control]:
    """Return the controls that every page of a study has. `prefix` is prepended to their fields."""
    selection = context.selection
    level_options = {str(level): name for level, name in LEVELS.items()}
    unit_options = {str(unit): f"{unit.title()}s" for unit in UNITS}
    controls = [
        Control.from_field("level", level_options, str(selection.level), "buttons", prefix=prefix),
        Control.from_field("unit", unit_options, selection.unit, "buttons", prefix=prefix),
        Control.from_field("k", _get_k_options(context), str(context.k), prefix=prefix),
    ]
    with suppress(InputError):  # the panels that need slide groups report why there are none
        sweep, group_count = context.abundances.group_sweep, context.group_count
        options = _label_counts({*sweep.stability, group_count}, sweep.suggested_count)
        controls.append(Control.from_field("groups", options, str(group_count), prefix=prefix))
    if not prefix and (context.run.populations or selection.types):
        options = to_options(f"{resolution:g}" for resolution in RESOLUTIONS)
        resolution = selection.resolution or DEFAULT_RESOLUTION
        controls.append(Control.from_field("resolution", options, f"{resolution:g}"))
    if len(run_ids := context.study.run_ids) > 1:
        options = {run_id: _describe_run(context, run_id) for run_id in run_ids}
        controls.append(Control.from_field("run", options, context.run.manifest.id, prefix=prefix))
    return controls


def build_slide_control(context: AnalysisContext) -> Control:
    """Return the control that selects one slide."""
    slides = context.study.cohort.slides
    options = {
        slide: slide if slide == patient else f"{slide} (patient {patient})"
        for slide, patient in zip(slides["slide"], slides["patient"], strict=True)
    }
    return Control.from_field("slide", options, slides["slide"].iloc[context.slide_index], "search")


def build_other_study_control(request: StudyRequest) -> Control:
    """Return the control that selects the second study of a comparison."""
    study_ids = request.service.list_study_ids(request.principal)
    options = {UNSET: "This study"} | to_options(
        study_id for study_id in study_ids if study_id != request.url.study_id
    )
    versus_study = request.context.selection.versus_study
    return Control.from_field("versus_study", options, versus_study or UNSET)


def build_cell_type_source_controls(context: AnalysisContext) -> list[Control]:
    """Return the control that uses a run's populations as cell types, if any run has some."""
    run_options = get_population_run_options(context)
    if not run_options:
        return []
    options = {UNSET: "The usual"}
    options |= {run_id: f"Populations of {label}" for run_id, label in run_options.items()}
    return [Control.from_field("types", options, context.selection.types or UNSET)]


def build_cell_type_controls(
    context: AnalysisContext, cell_types: Collection[str]
) -> list[Control]:
    """Return the control that restricts markers to one of `cell_types`, if there are both."""
    if not (len(cell_types) and context.run.manifest.markers):
        return []
    options = {UNSET: "All cell types"} | to_options(cell_types)
    return [Control.from_field("cell_type", options, context.selection.cell_type or UNSET)]


def get_neighbourhood_options(context: AnalysisContext) -> dict[str, str]:
    """Return the neighbourhoods' names by their 1-based numbers."""
    return {str(number): name for number, name in enumerate(context.neighbourhoods.names, start=1)}


def get_population_run_options(context: AnalysisContext) -> dict[str, str]:
    """Return the labels of the study's runs that have populations, by run id."""
    study = context.study
    return {
        run_id: format_run_label(study, run_id)
        for run_id in study.run_ids
        if study.read_manifest(run_id).celllens
    }


def _get_k_options(context: AnalysisContext) -> dict[str, str]:
    summary, manifest = context.level_summary, context.run.manifest
    k_values = {*summary.stability, context.k}
    # A k sweep that stopped early ran out of distinct points, and an applied model is frozen.
    can_fit_other_k = manifest.settings.k_sweep.max_k in summary.stability and not manifest.origin
    if can_fit_other_k:
        k_values.update(range(2, _MAX_K_OPTION + 1))
    return _label_counts(k_values, summary.suggested_k, find_candidate_ks(summary.stability))


def _label_counts(
    counts: Iterable[int], suggested_count: int, stable_counts: Collection[int] = ()
) -> dict[str, str]:
    """Return `counts` as sorted options, marking the suggested one and the stable ones."""
    suffixes = {**dict.fromkeys(stable_counts, " (stable)"), suggested_count: " (suggested)"}
    return {str(count): f"{count}{suffixes.get(count, '')}" for count in sorted(counts)}


def _describe_run(context: AnalysisContext, run_id: str) -> str:
    """Return a run's label, followed by its method unless the run has a custom name."""
    study = context.study
    label = format_run_label(study, run_id)
    if study.read_run_description(run_id).name:
        return label
    return f"{label} ({study.read_manifest(run_id).settings.method})"
