"""The dialogs that rename and delete a study. Their callbacks are in callbacks/studies.py."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Final, TypedDict

import dash_bootstrap_components as dbc
from dash import dcc, html
from dash.development.base_component import Component

from ..alerts import build_aria_attributes, build_icon

# The id of the store that changes when a study has been renamed or deleted.
STUDIES_CHANGED: Final = "studies-changed"


class StudyAction(StrEnum):
    """What an owner can do to a study from its card. The values appear in component ids."""

    RENAME = "Rename"
    DELETE = "Delete"


class StudyDialogState(TypedDict):
    """What an open dialog acts on.

    Attributes:
        action: the value of a `StudyAction`.
        uid: distinguishes the study from a later one of the same name. None if it is unreadable.
    """

    action: str
    study_id: str
    uid: str | None


_ACTION_ICONS = {StudyAction.RENAME: "pencil", StudyAction.DELETE: "trash"}


def build_study_action_id(action: object, study_id: object) -> dict[str, object]:
    """Return the id of a button that opens a dialog. Either part may be a wildcard."""
    return {"study-action": action, "study": study_id}


def build_study_actions(study_id: str) -> Component:
    """Return the buttons that open the dialogs of a study."""
    buttons = [
        html.Button(
            [build_icon(icon_name), action.value],
            id=build_study_action_id(action.value, study_id),
            className="button",
            **build_aria_attributes(label=f"{action} {study_id}"),
        )
        for action, icon_name in _ACTION_ICONS.items()
    ]
    return html.Div(buttons, className="study-actions")


def build_dialog_area() -> Component:
    """Return the container of the open dialog, or of the outcome of the last one."""
    return html.Div([html.Div(id="study-dialog"), dcc.Store(id=STUDIES_CHANGED)])


def build_rename_dialog(study_id: str, uid: str | None) -> Component:
    """Return the dialog that asks for a study's new name."""
    state = StudyDialogState(action=StudyAction.RENAME.value, study_id=study_id, uid=uid)
    explanation = html.P("Its members, links, saved views and bookmarked pages keep working.")
    return _build_dialog(state, [explanation], "New name", study_id, button_style="primary")


def build_delete_dialog(study_id: str, uid: str | None, consequences: Iterable[str]) -> Component:
    """Return the dialog that lists `consequences` and asks for the study's name as confirmation."""
    state = StudyDialogState(action=StudyAction.DELETE.value, study_id=study_id, uid=uid)
    content: list[Component] = [
        html.P("This cannot be undone. To keep a copy, first download its archive from Share."),
        html.Ul([html.Li(sentence) for sentence in consequences]),
    ]
    return _build_dialog(state, content, f"To confirm, type {study_id}", "", button_style="danger")


def _build_dialog(
    state: StudyDialogState,
    content: list[Component],
    input_label: str,
    input_value: str,
    button_style: str,
) -> Component:
    action = state["action"]
    title = html.H2(f"{action} {state['study_id']}", id="study-dialog-title")
    text_input = dbc.Input(
        id="study-dialog-text", value=input_value, autoComplete="off", autoFocus=True
    )
    body = [
        *content,
        html.Label([html.Span(input_label, className="control-label"), text_input]),
        html.Div(id="study-dialog-error"),
        dcc.Store(id="study-dialog-state", data=dict(state)),
    ]
    buttons = [
        html.Button("Cancel", id="study-dialog-cancel", className="button"),
        html.Button(
            f"{action} the study", id="study-dialog-submit", className=f"button {button_style}"
        ),
    ]
    dialog: Component = dbc.Modal(
        [dbc.ModalHeader(title, close_button=False), dbc.ModalBody(body), dbc.ModalFooter(buttons)],
        is_open=True,
        centered=True,
        fade=False,
        labelledby="study-dialog-title",
        class_name="study-dialog",
    )
    return dialog
