"""Show the choices that were made on another page and also affect the current one."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.config.field_spec import Partition
from nicheboard.analysis.config.selection import CODING_FIELDS, GROUPING_FIELDS
from nicheboard.analysis.core.column_names import resolve_column_name
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.colourings import list_colour_options, parse_cell_conditions
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.transitions import Choice, list_choices, remove_choice
from nicheboard.dashboard.urls import PageUrl

from .alerts import build_aria_attributes, build_icon
from .field_labels import format_choice

_TITLE = "Also applied here"


def find_colouring_fields(context: AnalysisContext) -> list[str]:
    """Return the selection fields that the selected cell colourings depend on."""
    selection = context.selection
    colouring_names = [name for name in (selection.colour, selection.beside) if name]
    with suppress(InputError):  # the panel reports an invalid condition
        conditions = parse_cell_conditions(context, selection.only)
        colouring_names += [condition.column for condition in conditions]

    options = list_colour_options(context)
    fields = ["types"]
    for name in colouring_names:
        with suppress(InputError):  # the panel reports an unknown name
            option = options[resolve_column_name(name, options, "The colourings", "colour")]
            if option.partition is Partition.SLIDE_GROUPS:
                fields += GROUPING_FIELDS
            elif option.is_slide_level:
                fields += CODING_FIELDS
    return fields


def build_carried_choices(
    context: AnalysisContext, url: PageUrl, fields: Iterable[str]
) -> Component | None:
    """Return a tag for each choice that `url` makes in `fields`, or None if it makes none."""
    context = replace(context, selection=url.selection)
    tags = [
        _build_tag(context, url, choice)
        for field in dict.fromkeys(fields)
        for choice in list_choices(context.selection, field)
    ]
    if not tags:
        return None
    return html.Div(
        [html.Span(_TITLE, className="control-label"), html.Ul(tags)],
        className="carried",
        role="group",
        **build_aria_attributes(label=_TITLE),
    )


def _build_tag(context: AnalysisContext, url: PageUrl, choice: Choice) -> Component:
    """Return the description of `choice`, with a link to `url` without that choice."""
    text = format_choice(context, choice)
    href = replace(url, selection=remove_choice(context, choice).selection, view_id=None).href
    hidden_label = html.Span(f"Remove: {text}", className="visually-hidden")
    return html.Li([text, dcc.Link([build_icon("x-lg"), hidden_label], href=href, title="Remove")])
