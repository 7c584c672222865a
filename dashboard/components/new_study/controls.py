"""The labels, ids and builders of the controls on the New study page."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

from ..controls import UNSET, Control, ControlValue, to_options

DRAFT_FIELD_LABELS: Final = {
    "slide": "Slide",
    "patient": "Patient",
    "x": "X position",
    "y": "Y position",
    "cell_type": "Cell type",
    "markers": "Markers",
    "ignore": "Leave out",
    "layer": "Layer",
    "embedding": "Embedding",
    "overlap": "Overlapping cells",
    "pixel_sizes": "Pixel sizes of the slides",
    "transform": "Transform",
    "method": "Find",
    "nuclear": "Nuclear channel",
    "membrane": "Membrane channel",
    "pixel_size": "µm a pixel",
    "scale": "Scale",
    "preview_slide": "Slide shown",
    "batch": "Correct for batches of",
    "sheet_name": "Sheet that lists the slides",
    "sheet_slide": "Slide in the slide sheet",
    "sheet_patient": "Patient in the slide sheet",
    "clinical_sheet": "Sheet of the clinical table",
    "clinical_patient": "Patient in the clinical table",
    "time": "Follow-up time or last date",
    "event": "Event",
    "event_value": "Values that mark an event",
    "start": "First date",
    "date_order": "Dates are written",
    "keep": "Keep",
    "codings": "Other event values",
    "clinical_mode": "The study's table",
    "restored_version": "Restore an earlier table",
}
# A control with more options than this is searchable.
_MAX_MENU_OPTIONS = 40
_MAX_OPTIONS = 2_000


def build_choice_id(field: object, widget: object) -> dict[str, object]:
    """Return the component id of a draft's control. Either argument may be a wildcard."""
    return {"choice": field, "widget": widget}


def build_control(
    field: str, options: Mapping[str, str], value: ControlValue, *args: Any, **kwargs: Any
) -> Control:
    """Return a `Control` for `field` under its label. Other arguments go to `Control`."""
    return Control(field, DRAFT_FIELD_LABELS[field], options, value, *args, **kwargs)


def build_single_select(
    field: str, names: Iterable[str], value: str | None, unset_label: str = "None"
) -> Control:
    """Return a control for `field` that selects one of `names`, or none as `unset_label`."""
    options = {UNSET: unset_label} | to_options(list(names)[:_MAX_OPTIONS])
    is_short = len(options) <= _MAX_MENU_OPTIONS
    return build_control(field, options, value or UNSET, "menu" if is_short else "search")


def build_multi_select(
    field: str, names: Iterable[str], value: Iterable[str], placeholder: str
) -> Control:
    """Return a control for `field` that selects any number of `names`."""
    options = to_options(list(names)[:_MAX_OPTIONS])
    return build_control(field, options, list(value), "search", placeholder, debounce=True)
