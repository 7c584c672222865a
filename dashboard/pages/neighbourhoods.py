"""The Neighbourhoods pages: their composition, prevalence, stability and names."""

from nicheboard.analysis.config.defaults import MIN_CELL_TYPE_PROPORTION
from nicheboard.analysis.results.measures import compute_neighbourhood_composition
from nicheboard.dashboard.components.controls import Control
from nicheboard.dashboard.components.filter_controls import (
    build_batch_control,
    build_slide_filter_control,
)
from nicheboard.dashboard.components.name_form import build_neighbourhood_name_form
from nicheboard.dashboard.components.page_spec import NavbarSection, PageSpec
from nicheboard.dashboard.components.selection_controls import (
    build_cell_type_controls,
    build_cell_type_source_controls,
    get_neighbourhood_options,
)
from nicheboard.dashboard.services.study_request import StudyRequest

_SECTION = NavbarSection(
    20, "Neighbourhoods", "Which arrangements of cells recur, and what is each made of?"
)


def _build_composition_controls(request: StudyRequest) -> list[Control]:
    context = request.context
    controls = build_cell_type_source_controls(context)
    if context.run.manifest.markers and context.typed_cohort.cell_types is not None:
        max_proportions = compute_neighbourhood_composition(context).max()
        common_cell_types = max_proportions.index[max_proportions > MIN_CELL_TYPE_PROPORTION]
        controls += build_cell_type_controls(context, common_cell_types)
    return controls


def _build_single_neighbourhood_controls(request: StudyRequest) -> list[Control]:
    context = request.context
    number = str(context.neighbourhood_index + 1)
    return [
        Control.from_field("neighbourhood", get_neighbourhood_options(context), number),
        *build_cell_type_controls(context, context.typed_cohort.cell_type_names),
        build_slide_filter_control(context),
    ]


def _build_prevalence_controls(request: StudyRequest) -> list[Control]:
    return [build_slide_filter_control(request.context), build_batch_control(request.context)]


PAGES = (
    PageSpec(
        _SECTION,
        path="neighbourhoods",
        tab="Make-up",
        panels=("composition", "markers", "stability"),
        build_controls=_build_composition_controls,
        list_carried_fields=lambda context: ("cell_type",),
    ),
    PageSpec(
        _SECTION,
        path="neighbourhood",
        tab="One at a time",
        panels=("typical-slides", "marker-contrast"),
        build_controls=_build_single_neighbourhood_controls,
        list_carried_fields=lambda context: ("cell_type",),
    ),
    PageSpec(
        _SECTION,
        path="spread",
        tab="Across the cohort",
        panels=("carriers", "co-occurrence", "density"),
        build_controls=_build_prevalence_controls,
    ),
    PageSpec(_SECTION, path="trainings", tab="Across trainings", panels=("trainings",)),
    PageSpec(_SECTION, path="levels", tab="Level to level", panels=("flow",)),
    PageSpec(
        _SECTION,
        path="names",
        tab="Names and classes",
        panels=("names",),
        build_form=build_neighbourhood_name_form,
    ),
)
