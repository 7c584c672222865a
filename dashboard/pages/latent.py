"""The Latent space pages: the embedding's dimensions and what they represent."""

from collections.abc import Sequence

from nicheboard.analysis.results.colourings import (
    count_selectable_dimensions,
    format_dimension_name,
)
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.latent_sample import DIFFUSION_AXIS_NAMES, get_axis_indices
from nicheboard.dashboard.components.carried_choices import find_colouring_fields
from nicheboard.dashboard.components.colour_controls import (
    build_colour_control,
    build_highlight_control,
    build_outline_controls,
)
from nicheboard.dashboard.components.controls import Control
from nicheboard.dashboard.components.filter_controls import build_form_control
from nicheboard.dashboard.components.page_spec import NavbarSection, PageSpec
from nicheboard.dashboard.services.study_request import StudyRequest

_SECTION = NavbarSection(40, "Latent space", "What did the model learn?")


def _build_dimension_controls(request: StudyRequest) -> list[Control]:
    context = request.context
    dimension_count = count_selectable_dimensions(context)
    axis_names = [format_dimension_name(index) for index in range(dimension_count)]
    return _build_map_controls(context, axis_names)


def _build_diffusion_controls(request: StudyRequest) -> list[Control]:
    context = request.context
    return [
        *_build_map_controls(context, DIFFUSION_AXIS_NAMES),
        build_form_control(context, advanced=True),
    ]


def _build_map_controls(context: AnalysisContext, axis_names: Sequence[str]) -> list[Control]:
    """Return the controls of a scatter plot of cells, whose axes are two of `axis_names`."""
    options = {str(number): name for number, name in enumerate(axis_names, start=1)}
    x_index, y_index = get_axis_indices(context, len(axis_names))
    return [
        build_colour_control(context, single_slide=False),
        build_highlight_control(context),
        *build_outline_controls(context),
        Control.from_field("across", options, str(x_index + 1)),
        Control.from_field("up", options, str(y_index + 1)),
    ]


PAGES = (
    PageSpec(
        _SECTION,
        path="latent",
        tab="Dimensions",
        panels=("latent-map", "variance"),
        build_controls=_build_dimension_controls,
        list_carried_fields=find_colouring_fields,
    ),
    PageSpec(
        _SECTION,
        path="diffusion",
        tab="Diffusion map",
        panels=("diffusion-map",),
        build_controls=_build_diffusion_controls,
        list_carried_fields=find_colouring_fields,
    ),
    PageSpec(
        _SECTION,
        path="latent-meaning",
        tab="What they mean",
        panels=("dimension-markers", "dimension-cell-types"),
        list_carried_fields=lambda context: ("types",),
    ),
)
