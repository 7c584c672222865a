"""The Populations pages: the cell populations of a CellLENS run."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from nicheboard.analysis.config.defaults import DEFAULT_PROGRAM_COUNT
from nicheboard.analysis.config.limits import MAX_PROGRAMS
from nicheboard.analysis.config.selection import POPULATION
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.colourings import list_categorical_annotations
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.population_contrast import (
    find_adjacent_populations,
    find_related_populations,
    format_population_names,
    get_selected_populations,
)
from nicheboard.analysis.results.run_comparison import get_other_populations_context
from nicheboard.dashboard.components.carried_choices import find_colouring_fields
from nicheboard.dashboard.components.colour_controls import (
    build_colour_control,
    build_highlight_control,
)
from nicheboard.dashboard.components.controls import UNSET, Control, to_options
from nicheboard.dashboard.components.filter_controls import build_form_control
from nicheboard.dashboard.components.gene_list_form import build_gene_list_form
from nicheboard.dashboard.components.grouping_controls import get_cluster_options
from nicheboard.dashboard.components.name_form import build_population_name_form
from nicheboard.dashboard.components.page_spec import NavbarSection, PageSpec
from nicheboard.dashboard.components.selection_controls import (
    build_other_study_control,
    build_slide_control,
    get_population_run_options,
)
from nicheboard.dashboard.services.study_request import StudyRequest

type _ControlBuilder = Callable[[StudyRequest], list[Control]]

_SECTION = NavbarSection(
    80, "Populations", "Which kinds of cell are there, given their surroundings?"
)


def _skip_without_populations(build_controls: _ControlBuilder) -> _ControlBuilder:
    """Decorate a control builder so that it returns no controls for a run without populations."""
    return lambda request: build_controls(request) if request.context.run.populations else []


@_skip_without_populations
def _build_map_controls(request: StudyRequest) -> list[Control]:
    context = request.context
    colour_control = build_colour_control(context, single_slide=False)
    colouring_name = context.selection.colour or POPULATION
    return [replace(colour_control, value=colouring_name), build_highlight_control(context)]


@_skip_without_populations
def _build_tissue_controls(request: StudyRequest) -> list[Control]:
    return [build_slide_control(request.context), build_highlight_control(request.context)]


@_skip_without_populations
def _build_gene_controls(request: StudyRequest) -> list[Control]:
    context, selection = request.context, request.context.selection
    genes = ", ".join(selection.genes)
    controls = [
        *_build_contrast_controls(context, "Compare", "With", find_related_populations),
        Control.from_field("genes", {}, genes, "text", placeholder="Paste them"),
    ]
    if gene_sets := context.study.gene_lists.sets:
        options = {UNSET: "The pasted genes"} | to_options(gene_sets)
        default_set = UNSET if selection.genes else next(iter(gene_sets))
        gene_set = selection.gene_set or default_set
        controls.append(Control.from_field("gene_set", options, gene_set, "search"))
    return controls


@_skip_without_populations
def _build_ligand_controls(request: StudyRequest) -> list[Control]:
    context = request.context
    return [
        *_build_contrast_controls(context, "Receptors of", "Ligands of", find_adjacent_populations),
        build_form_control(context, advanced=False),
    ]


@_skip_without_populations
def _build_program_controls(request: StudyRequest) -> list[Control]:
    context = request.context
    program_count = context.selection.programs or DEFAULT_PROGRAM_COUNT
    return [
        *_build_contrast_controls(context, "Within", "Infiltrating", find_adjacent_populations),
        Control.from_field("programs", to_options(range(2, MAX_PROGRAMS + 1)), str(program_count)),
    ]


@_skip_without_populations
def _build_matching_controls(request: StudyRequest) -> list[Control]:
    controls = [build_other_study_control(request)]
    with suppress(InputError):  # the panel reports why there is no second run
        versus_context = get_other_populations_context(request.context)
        options = get_population_run_options(versus_context)
        run_id = versus_context.run.manifest.id
        controls.append(Control.from_field("run", options, run_id, prefix="versus_"))
    return controls


@_skip_without_populations
def _build_score_controls(request: StudyRequest) -> list[Control]:
    annotation_names = list_categorical_annotations(request.context)
    if not annotation_names:
        return []
    options = {UNSET: "Cell types"} | to_options(annotation_names)
    annotation = request.context.selection.annotation or UNSET
    return [Control("annotation", "Known labels", options, annotation)]


def _build_contrast_controls(
    context: AnalysisContext,
    population_label: str,
    partner_label: str,
    find_default_partners: Callable[[AnalysisContext], list[int]],
) -> list[Control]:
    """Return the controls that select some populations and their partners among the rest.

    The placeholders show the defaults: the first population, and `find_default_partners`.
    """
    selected_indices: list[int] = []
    default_partners = ""
    with suppress(InputError):  # the panels report an invalid selection
        selected_indices = get_selected_populations(context)
        default_partners = format_population_names(context, find_default_partners(context))
    options = get_cluster_options(context.populations)
    partner_options = {
        population_id: name
        for index, (population_id, name) in enumerate(options.items())
        if index not in selected_indices
    }
    populations, partners = list(context.selection.populations), list(context.selection.partners)
    default_population = context.populations.names[0]
    return [
        Control(
            "populations", population_label, options, populations, "search", default_population
        ),
        Control("partners", partner_label, partner_options, partners, "search", default_partners),
    ]


def _list_tissue_fields(context: AnalysisContext) -> list[str]:
    return ["beside", "outline", "layers", *find_colouring_fields(context)]


PAGES = (
    PageSpec(
        _SECTION,
        path="populations",
        tab="Map",
        panels=("population-map", "populations"),
        build_controls=_build_map_controls,
        list_carried_fields=lambda context: ("outline", *find_colouring_fields(context)),
    ),
    PageSpec(
        _SECTION,
        path="population-make-up",
        tab="Make-up",
        panels=("population-markers", "surroundings"),
    ),
    PageSpec(
        _SECTION,
        path="population-tissue",
        tab="On the tissue",
        panels=("population-tissue",),
        build_controls=_build_tissue_controls,
        list_carried_fields=_list_tissue_fields,
    ),
    PageSpec(
        _SECTION,
        path="population-names",
        tab="Names",
        panels=("population-names",),
        build_form=build_population_name_form,
    ),
    PageSpec(
        _SECTION,
        path="genes",
        tab="Genes",
        panels=("differential", "module-scores"),
        build_controls=_build_gene_controls,
        build_action=lambda request: build_gene_list_form(request, "gene_sets"),
        list_carried_fields=lambda context: ("form",),
    ),
    PageSpec(
        _SECTION,
        path="signals",
        tab="Ligands",
        panels=("ligand-receptor", "ligand-scores"),
        build_controls=_build_ligand_controls,
        build_action=lambda request: build_gene_list_form(request, "pairs"),
    ),
    PageSpec(
        _SECTION,
        path="programs",
        tab="Programs",
        panels=("programs", "program-usage"),
        build_controls=_build_program_controls,
        list_carried_fields=lambda context: ("form",),
    ),
    PageSpec(
        _SECTION,
        path="matching",
        tab="Matching",
        panels=("population-matching",),
        build_controls=_build_matching_controls,
    ),
    PageSpec(
        _SECTION,
        path="population-scores",
        tab="Scores",
        panels=("population-fit", "population-agreement", "population-scores"),
        build_controls=_build_score_controls,
    ),
)
