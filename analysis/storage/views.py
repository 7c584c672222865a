"""Saved views: panels under one selection, with a title and a note. Each belongs to a run."""

import secrets
from datetime import UTC, datetime
from typing import Final

from pydantic import Field

from nicheboard.analysis.config.frozen_model import FrozenModel
from nicheboard.analysis.config.limits import MAX_NOTE_LENGTH, MAX_TITLE_LENGTH
from nicheboard.analysis.config.selection import Selection

from .json_files import JsonFormat


class SavedView(FrozenModel):
    """A saved view. Its `selection` names the run and k, so a later run does not change it."""

    id: str = Field(default_factory=lambda: secrets.token_hex(4), pattern=r"^[0-9a-f]{8}$")
    title: str = Field(max_length=MAX_TITLE_LENGTH)
    note: str = Field(default="", max_length=MAX_NOTE_LENGTH)
    panels: tuple[str, ...] = Field(min_length=1)
    selection: Selection
    author: str = ""
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))


VIEWS_FORMAT: Final = JsonFormat(list[SavedView], exclude_none=True)


def get_views_path(run_id: str) -> str:
    """Return the path of a run's saved views, relative to the study."""
    return f"notes/{run_id}.views.json"
