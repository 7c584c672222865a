"""The form that renames neighbourhoods or populations. callbacks/names.py saves its inputs."""

from collections.abc import Iterable
from typing import TypedDict

import dash_bootstrap_components as dbc
from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.config.colours import get_neighbourhood_colour
from nicheboard.analysis.config.limits import MAX_NAME_LENGTH
from nicheboard.analysis.config.selection import POPULATION
from nicheboard.analysis.results.clustering import CellClustering
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.services.study_request import StudyRequest


class NameFormState(TypedDict):
    """The href (`link`) that identifies the clustering, and the last saved `values` by kind."""

    link: str
    values: dict[str, list[str]]


def build_name_input_id(kind: object, number: object) -> dict[str, object]:
    """Return the id of a cluster's "name", "class" or "population" input, or a pattern of them."""
    return {"entry": kind, "number": number}


def build_class_options(class_names: Iterable[str]) -> list[Component]:
    """Return the autocomplete options of the class inputs."""
    return [html.Option(value=name) for name in class_names]


def build_neighbourhood_name_form(request: StudyRequest) -> Component | None:
    """Return a name and a class input for each neighbourhood, if the principal may edit."""
    if not request.has_permission(Permission.EDIT):
        return None
    neighbourhoods = request.context.neighbourhoods
    custom_names = neighbourhoods.custom_names
    values = {"name": list(custom_names.names), "class": list(custom_names.classes)}
    instructions = (
        "Type a name to replace the suggested one. To combine neighbourhoods, give them the same "
        "class, such as pure tumour or infiltrated. Each field is saved when you leave it."
    )
    state = NameFormState(link=request.resolved_url.href, values=values)
    class_names = neighbourhoods.classes.categories
    return _build_form("Names and classes", instructions, neighbourhoods, state, class_names)


def build_population_name_form(request: StudyRequest) -> Component | None:
    """Return a name input for each population, if there are any and the principal may edit."""
    if not (request.has_permission(Permission.EDIT) and request.context.run.populations):
        return None
    populations = request.context.populations
    values = {POPULATION: list(populations.custom_names.names)}
    instructions = "Type a name to replace the suggested one. It is saved when you leave the field."
    state = NameFormState(link=request.resolved_url.href, values=values)
    return _build_form("Names", instructions, populations, state, class_names=())


def _build_form(
    title: str,
    instructions: str,
    clustering: CellClustering,
    state: NameFormState,
    class_names: Iterable[str],
) -> Component:
    rows = []
    for index, cluster_id in enumerate(clustering.ids):
        swatch = html.Span(cluster_id, style={"borderColor": get_neighbourhood_colour(index)})
        inputs = [
            _build_input(clustering, index, kind, values[index])
            for kind, values in state["values"].items()
        ]
        rows.append(html.Li([swatch, *inputs]))
    return html.Section(
        [
            html.Header([html.H2(title), html.Div(id="saved", role="status")]),
            html.P(instructions),
            html.Ul(rows, className="names"),
            html.Datalist(build_class_options(class_names), id="classes"),
            dcc.Store(id="name-form-state", data=dict(state)),
        ],
        className="card panel",
        key=state["link"],
    )


def _build_input(clustering: CellClustering, index: int, kind: str, value: str) -> Component:
    is_class = kind == "class"
    text_input = dbc.Input(
        id=build_name_input_id(kind, index + 1),
        value=value,
        placeholder="No class" if is_class else clustering.suggested_descriptions[index],
        debounce=True,
        maxLength=MAX_NAME_LENGTH,
        autoComplete="off",
        list="classes" if is_class else None,
    )
    label = f"{'Class' if is_class else 'Name'} of {clustering.ids[index]}"
    return html.Label([html.Span(label, className="visually-hidden"), text_input])
