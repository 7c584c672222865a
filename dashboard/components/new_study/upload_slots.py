"""The upload slots of the New study page: one card for each kind of input file."""

from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any, Final

from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.jobs.draft_options import UploadSlot
from nicheboard.analysis.jobs.drafts import ACCEPTED_FILE_PATTERNS, Draft
from nicheboard.analysis.readers.file_types import IGNORED_PATH_PATTERN
from nicheboard.dashboard.urls import UPLOAD_CHUNK_BYTES, build_upload_href

from ..alerts import build_aria_attributes, build_icon

SLOT_DESCRIPTIONS: Final[dict[UploadSlot, tuple[str, str]]] = {
    "cells": (
        "Cells",
        "An instrument's export, AnnData or any table, also as zip or tar.",
    ),
    "clinical": (
        "Clinical table",
        "CSV, Excel, SPSS, Stata or SAS, such as a REDCap or GDC export.",
    ),
    "slides": ("Slide sheet", "Optional. A row for each slide, with its patient, region or batch."),
    "images": ("Images", "Optional. TIFF, PNG or JPEG files, each named after its slide."),
    "archive": ("Archive", "The zip file of a study, from its Share page in another Nicheboard."),
}
COHORT_SLOTS: Final[tuple[UploadSlot, ...]] = ("cells", "clinical", "slides", "images")
_MAX_LISTED_FILES = 500


def build_slot_id(part: str, slot: object) -> dict[str, object]:
    """Return the component id of one `part` of `slot`, which may be a wildcard."""
    return {"slot-part": part, "slot": slot}


def build_file_button_id(slot: object, file_key: object) -> dict[str, object]:
    """Return the id of the button that removes one file; either part may be a wildcard."""
    return {"remove-file": file_key, "slot": slot}


def compute_file_key(path: Path) -> str:
    """Return an opaque key for `path`, as the page must not disclose the server's paths."""
    return sha256(bytes(path)).hexdigest()[:16]


def build_slot_card(
    slot: UploadSlot, token: str, server_entries: Iterable[str] | None
) -> Component:
    """Return the card of `slot` for the draft `token`, with a menu of any `server_entries`.

    assets/upload.js reads the card's data attributes and updates its progress bar.
    """
    title, description = SLOT_DESCRIPTIONS[slot]
    buttons = [
        html.Button(
            [build_icon(icon_name), text],
            value=kind,
            className="button choose",
            **build_aria_attributes(label=f"{title}: {text}"),
        )
        for kind, icon_name, text in (
            ("files", "upload", "Files"),
            ("folder", "folder2-open", "Folder"),
        )
        if kind == "files" or slot != "archive"
    ]
    children = [
        html.H3(title),
        html.P(description),
        html.Div(buttons, className="slot-buttons"),
    ]
    if server_entries is not None:
        suffix = {"images": "/", "archive": ".zip"}.get(slot, "")
        entries = [name for name in server_entries if name.lower().endswith(suffix)]
        menu = dcc.Dropdown(
            entries, id=build_slot_id("pick", slot), placeholder="Pick from the server"
        )
        text = f"{title} on the server"
        label = html.Span(text, id=f"label-pick-{slot}", className="control-label", hidden=True)
        children.append(
            html.Div(
                [label, menu],
                className="control",
                role="group",
                **build_aria_attributes(label=text),
            )
        )
    children += [
        html.Progress(**build_aria_attributes(label=f"Upload of {title}")),
        html.Div(className="upload-status", role="status"),
        html.Div(id=build_slot_id("files", slot), className="slot-files"),
    ]
    data_attributes: dict[str, Any] = {
        "data-url": build_upload_href(token, slot),
        "data-accepted-pattern": ACCEPTED_FILE_PATTERNS[slot],
        "data-ignored-pattern": IGNORED_PATH_PATTERN,
        "data-chunk-bytes": UPLOAD_CHUNK_BYTES,
    }
    return html.Div(children, id=f"slot-{slot}", className="slot", **data_attributes)


def build_slot_file_list(draft: Draft, slot: UploadSlot) -> list[Component]:
    """Return the list of the files in `slot`, with buttons that remove one file or all."""
    if not (files := list(draft.list_files(slot).items())):
        return []
    items = [_build_file_item(slot, *file) for file in files[:_MAX_LISTED_FILES]]
    if unlisted_count := len(files[_MAX_LISTED_FILES:]):
        items.append(html.Li(f"and {format_count(unlisted_count, 'other')}"))
    if len(files) == 1:
        return [html.Ul(items)]
    text = f"Remove all {len(files):,}"
    label = build_aria_attributes(label=f"{text}: {SLOT_DESCRIPTIONS[slot][0]}")
    button = html.Button(text, id=build_slot_id("remove", slot), className="action", **label)
    return [html.Ul(items), button]


def _build_file_item(slot: UploadSlot, path: Path, name: str) -> Component:
    button = html.Button(
        build_icon("x-lg"),
        id=build_file_button_id(slot, compute_file_key(path)),
        className="action",
        title="Remove",
        **build_aria_attributes(label=f"Remove {name}"),
    )
    icon = build_icon("folder" if path.is_dir() else "file-earmark-check")
    return html.Li([icon, html.Span(name), button])
