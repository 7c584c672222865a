"""Describe form controls as data, and render them as Dash components.

On a study's page, each control edits one field of the selection, and therefore of the URL.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import dash_bootstrap_components as dbc
from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html
from dash.development.base_component import Component

from .alerts import build_aria_attributes
from .control_labels import CONTROL_LABELS

ControlValue = str | float | list[str] | None
WidgetKind = Literal["menu", "buttons", "search", "typed", "slider", "number", "text"]
# Builds a control's component id from its field and its widget kind.
IdFactory = Callable[[object, object], dict[str, object]]

# The value of the option that leaves a field unset. A menu would render "" as an empty selection.
UNSET = " "


@dataclass(frozen=True)
class Control:
    """A labelled input for one field.

    Attributes:
        options: maps each selectable value to its label. A slider spans the first to the last.
        value: the current value. A list allows several values to be selected.
        widget: "search" is a searchable dropdown, and "typed" one that also accepts free text.
        advanced: whether the control is in the collapsible "Advanced" section.
        debounce: whether a dropdown sends its values only when it closes.
    """

    field: str
    label: str
    options: Mapping[str, str]
    value: ControlValue
    widget: WidgetKind = "menu"
    placeholder: str = ""
    advanced: bool = False
    debounce: bool = False

    @classmethod
    def from_field(
        cls,
        field: str,
        options: Mapping[str, str],
        value: ControlValue,
        widget: WidgetKind = "menu",
        *,
        placeholder: str = "",
        advanced: bool = False,
        prefix: str = "",
    ) -> Self:
        """Return the control of a selection field, with its label from `CONTROL_LABELS`.

        With `prefix="versus_"`, it edits that field of the second selection of a comparison.
        """
        label = CONTROL_LABELS[field]
        return cls(prefix + field, label, options, value, widget, placeholder, advanced)


def to_options(values: Iterable[object]) -> dict[str, str]:
    """Return options in which each value is its own label."""
    return {str(value): str(value) for value in values}


def to_dash_options(options: Mapping[str, str]) -> list[dict[str, str]]:
    """Convert a mapping from values to labels into the list that Dash components take."""
    return [{"value": value, "label": label} for value, label in options.items()]


def build_control_id(field: object, widget: object) -> dict[str, object]:
    """Return the pattern-matching id of a selection control. Either part may be a wildcard."""
    return {"field": field, "widget": widget}


def render_controls(
    controls: Sequence[Control], id_factory: IdFactory = build_control_id
) -> list[Component]:
    """Render `controls`. The "Advanced" section is collapsed unless one of its controls is set."""
    components = [
        _render_control(control, id_factory) for control in controls if not control.advanced
    ]
    if advanced_controls := [control for control in controls if control.advanced]:
        is_open = any(control.value not in (None, UNSET, []) for control in advanced_controls)
        children = [_render_control(control, id_factory) for control in advanced_controls]
        summary = html.Summary("Advanced")
        components.append(html.Details([summary, *children], open=is_open, key="advanced"))
    return components


def register_free_text_options(app: Dash, id_pattern: dict[str, object]) -> None:
    """Make the "typed" controls that match `id_pattern` offer their search text as an option."""
    app.clientside_callback(
        ClientsideFunction("nicheboard", "addFreeTextOption"),
        Output(id_pattern, "options"),
        Input(id_pattern, "search_value"),
        State(id_pattern, "options"),
        State(id_pattern, "value"),
        prevent_initial_call=True,
    )


def _render_control(control: Control, id_factory: IdFactory) -> Component:
    """Return the widget with its label. Only a native input can be labelled by `<label>`."""
    label = html.Span(control.label, id=f"label-{control.field}", className="control-label")
    children = [label, _build_widget(control, id_factory(control.field, control.widget))]
    class_name = f"control control-{control.widget} field-{control.field}"
    if control.widget in ("menu", "number", "text"):
        return html.Label(children, className=class_name, key=control.field)
    return html.Div(
        children,
        className=class_name,
        key=control.field,
        role="group",
        **build_aria_attributes(label=control.label),
    )


def _build_widget(control: Control, component_id: dict[str, object]) -> Component:
    properties: dict[str, Any] = {"id": component_id, "value": control.value}
    widget: Component
    match control.widget:
        case "menu":
            widget = dbc.Select(**properties, options=_list_options(control))
        case "buttons":
            widget = dbc.RadioItems(
                **properties,
                options=_list_options(control),
                className="btn-group segmented",
                inputClassName="btn-check",
                labelClassName="btn",
                labelCheckedClassName="active",
            )
        case "slider":
            minimum, *_, maximum = map(int, control.options)
            marks = dict(control.options)
            widget = dcc.Slider(
                minimum, maximum, 1, marks=marks, allow_direct_input=False, **properties
            )
        case "number":
            # There is no `min`: with it, a smaller value would reach the server as an empty input.
            widget = dbc.Input(
                **properties,
                type="number",
                step="any",
                debounce=True,
                placeholder=control.placeholder,
            )
        case "text":
            widget = dbc.Input(**properties, debounce=True, placeholder=control.placeholder)
        case "search" | "typed":
            widget = _build_dropdown(control, properties)
    return widget


def _build_dropdown(control: Control, properties: dict[str, Any]) -> Component:
    options: list[Any] = _list_options(control)
    if control.widget == "search":
        # With thousands of genes, sending each name once instead of twice halves the response.
        options = [
            option["value"] if option["value"] == option["label"] else option for option in options
        ]
    is_multiple = isinstance(control.value, list)
    return dcc.Dropdown(
        **properties,
        options=options,
        multi=is_multiple,
        maxHeight=340,
        debounce=control.debounce,
        clearable=is_multiple,
        placeholder=control.placeholder,
        labels={"search": "Search, or write your own"} if control.widget == "typed" else {},
    )


def _list_options(control: Control) -> list[dict[str, str]]:
    """Return the options, plus any other value from the URL, so that the user can remove it."""
    values = control.value if isinstance(control.value, list) else [control.value]
    extra_options = to_options(value for value in values if value not in control.options)
    return to_dash_options({**control.options, **extra_options})
