"""Pure functions that return a draft's options after a user action on the New study page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from nicheboard.analysis.config.input_options import CELL_OPTIONS, CLINICAL_OPTIONS, ColumnOptions
from nicheboard.analysis.jobs.draft_options import DraftOptions, UploadSlot
from nicheboard.dashboard.components.controls import UNSET, ControlValue

_FIELDS_BY_SLOT: dict[UploadSlot, Sequence[str]] = {
    "cells": CELL_OPTIONS,
    "clinical": CLINICAL_OPTIONS,
    "slides": ("sheet_name", "sheet_slide", "sheet_patient"),
    "images": ("nuclear", "membrane"),
    "archive": (),
}
_ENDPOINT_FIELDS = ("time", "event", "event_value")
_OPTIONAL_ROLES = ("slide", "patient", "cell_type")


def apply_control_changes(
    options: DraftOptions,
    displayed_values: Mapping[str, ControlValue],
    changes: Mapping[str, ControlValue],
) -> DraftOptions:
    """Return `options` with `changes` applied, and with the fields that depend on them reset.

    `displayed_values` are what the controls showed before, including values that were inferred.
    """
    updates = dict(changes)
    # If the endpoint was inferred, changing one of its fields must not change the others.
    if changes.keys() & _ENDPOINT_FIELDS:
        pinned_fields = ("time",) if "event" in changes else _ENDPOINT_FIELDS
        pinned_values = {field: displayed_values.get(field) for field in pinned_fields}
        updates = {"event_value": None} | pinned_values | updates
    if "clinical_sheet" in changes:
        updates = dict.fromkeys(CLINICAL_OPTIONS) | updates
    if "sheet_name" in changes:
        updates = dict.fromkeys(_FIELDS_BY_SLOT["slides"]) | updates
    # Selecting no column for a role means ignoring the column that would be inferred again.
    deselected_columns = [
        str(displayed_values[role])
        for role in _OPTIONAL_ROLES
        if changes.get(role) == UNSET and displayed_values[role] != UNSET
    ]
    if deselected_columns:
        updates["ignore"] = list(dict.fromkeys([*options.columns.ignore, *deselected_columns]))
    return _replace_fields(
        options, {field: None if value == UNSET else value for field, value in updates.items()}
    )


def add_server_path(options: DraftOptions, slot: UploadSlot, path: Path) -> DraftOptions:
    """Return `options` with the server's `path` in `slot`. Only the cells can have several."""
    previous_paths = options.server_paths.get(slot, ()) if slot == "cells" else ()
    slot_paths = tuple(dict.fromkeys([*previous_paths, path]))
    return _replace_fields(options, {"server_paths": options.server_paths | {slot: slot_paths}})


def clear_slot_choices(options: DraftOptions, slot: UploadSlot) -> DraftOptions:
    """Return `options` without the server paths of `slot` and the fields that describe its file."""
    server_paths = {name: paths for name, paths in options.server_paths.items() if name != slot}
    return _replace_fields(
        options, {**dict.fromkeys(_FIELDS_BY_SLOT[slot]), "server_paths": server_paths}
    )


def _replace_fields(options: DraftOptions, updates: Mapping[str, object]) -> DraftOptions:
    """Return validated `options` with `updates`, which may name fields of `options.columns`."""
    column_updates = {
        field: value for field, value in updates.items() if field in ColumnOptions.model_fields
    }
    other_updates = {field: updates[field] for field in updates if field not in column_updates}
    columns = ColumnOptions.parse(options.columns.model_dump(by_alias=False) | column_updates)
    return DraftOptions.parse(
        options.model_dump(by_alias=False) | other_updates | {"columns": columns}
    )
