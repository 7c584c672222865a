"""Controls that colour, highlight and outline cells."""

from contextlib import suppress

from nicheboard.analysis.config.limits import MAX_K
from nicheboard.analysis.config.selection import NEIGHBOURHOOD, POPULATION
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.colourings import (
    find_colouring,
    list_categorical_annotations,
    list_colour_options,
)
from nicheboard.analysis.results.context import AnalysisContext

from .controls import UNSET, Control, to_options


def get_colour_options(context: AnalysisContext, single_slide: bool) -> dict[str, str]:
    """Return the labels of the informative colourings by name.

    With `single_slide`, slide-level colourings are omitted, as they would be uniform.
    """
    # The current level is the same colouring as NEIGHBOURHOOD.
    excluded_names = {f"level {context.selection.level}"}
    if context.neighbourhoods.classes.categories.empty:
        excluded_names.add("class")
    if not context.typed_cohort.cell_type_names:
        excluded_names.add("cell type")
    return {
        name: option.label
        for name, option in list_colour_options(context).items()
        if name not in excluded_names and not (single_slide and option.is_slide_level)
    }


def build_colour_control(context: AnalysisContext, single_slide: bool) -> Control:
    """Return the control that selects what cells are coloured by."""
    options = get_colour_options(context, single_slide)
    colouring_name = context.selection.colour or NEIGHBOURHOOD
    return Control.from_field("colour", options, colouring_name, "search")


def build_highlight_control(context: AnalysisContext) -> Control:
    """Return the control that selects the cells that keep their colour.

    It offers the neighbourhoods, the populations and the categories of the displayed colourings,
    and accepts any other condition as free text.
    """
    selection = context.selection
    colouring_names = [NEIGHBOURHOOD]
    if context.run.populations:
        colouring_names.append(POPULATION)
    colouring_names += [name for name in (selection.colour, selection.beside) if name]

    options: dict[str, str] = {}
    for name in colouring_names:
        with suppress(InputError):  # the panel reports an unknown colouring
            options |= _get_category_options(context, name)
    conditions = list(selection.only)
    return Control.from_field("only", options, conditions, "typed", placeholder="All cells")


def build_outline_controls(context: AnalysisContext) -> list[Control]:
    """Return the control that selects an annotation to outline, if the cells have any."""
    annotation_names = list_categorical_annotations(context)
    if not annotation_names:
        return []
    options = {UNSET: "Nothing"} | to_options(annotation_names)
    return [Control.from_field("outline", options, context.selection.outline or UNSET)]


def _get_category_options(context: AnalysisContext, colouring_name: str) -> dict[str, str]:
    """Return a condition for each category of a colouring, unless there are too many to list."""
    name, colouring = find_colouring(context, colouring_name, "colour")
    if len(colouring.category_names) > MAX_K:
        return {}
    keys = colouring.category_keys or colouring.category_names
    label_prefix = "" if name == NEIGHBOURHOOD else f"{name}: "
    return {
        f"{name} = {key}": label_prefix + category
        for key, category in zip(keys, colouring.category_names, strict=True)
    }
