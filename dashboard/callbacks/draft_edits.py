"""Apply the inputs of the New study page to a draft. `apply_*` return whether they changed it."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from dash import ctx, set_props

from nicheboard.analysis.intake.data_directory import resolve_entry
from nicheboard.analysis.jobs.drafts import Draft
from nicheboard.dashboard.components.controls import ControlValue
from nicheboard.dashboard.components.new_study.upload_slots import compute_file_key

from .draft_options import add_server_path, apply_control_changes, clear_slot_choices

# The items of `ctx.inputs_list` or `ctx.states_list` for a wildcard.
_WildcardItems = Sequence[Mapping[str, Any]]


def apply_controls(
    draft: Draft, controls: _WildcardItems, displayed_values: Mapping[str, ControlValue] | None
) -> bool:
    """Save the `controls` that triggered the callback or differ from `displayed_values`."""
    displayed_values = displayed_values or {}
    changes = {}
    for control in controls:
        field = control["id"]["choice"]
        value = control.get("value")
        # A control that is reset before the next redraw has its displayed value, not the draft's.
        is_trigger = control["id"] in ctx.triggered_prop_ids.values()
        if field in displayed_values and (is_trigger or value != displayed_values[field]):
            changes[field] = value
    if changes:
        draft.update_options(
            partial(apply_control_changes, displayed_values=displayed_values, changes=changes)
        )
    return bool(changes)


def apply_server_paths(draft: Draft, menus: _WildcardItems, data_directory: Path | None) -> bool:
    """Add the paths that were picked in `data_directory`, and clear their menus."""
    if not data_directory:
        return False
    used_menus = [menu for menu in menus if menu.get("value")]
    for menu in used_menus:
        slot = menu["id"]["slot"]
        set_props(menu["id"], {"value": None})
        draft.validate_server_path(slot)
        draft.update_options(
            partial(add_server_path, slot=slot, path=resolve_entry(data_directory, menu["value"]))
        )
    return bool(used_menus)


def apply_removals(draft: Draft) -> bool:
    """Remove the files whose buttons triggered the callback.

    The choices about a slot's columns are kept until its last file is removed.
    """
    button_ids = [
        trigger_id
        for trigger_id in ctx.triggered_prop_ids.values()
        if isinstance(trigger_id, dict)
        and ("remove-file" in trigger_id or trigger_id.get("slot-part") == "remove")
    ]
    for button_id in button_ids:
        slot = button_id["slot"]
        file_key = button_id.get("remove-file")
        for path in draft.list_files(slot) if file_key else ():
            if compute_file_key(path) == file_key:
                draft.remove_file(slot, path)
        if not (file_key and draft.list_entries(slot)):
            draft.remove_uploads(slot)
            draft.update_options(partial(clear_slot_choices, slot=slot))
    return bool(button_ids)
