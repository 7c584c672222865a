"""The options that say how a cohort's tables and images are read."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Final

from pydantic import BeforeValidator, Field

from .frozen_model import NAME_LIST_METAVAR, FrozenModel, define_option
from .limits import MAX_OPTION_VALUE_LENGTH, MAX_OPTION_VALUES
from .option_types import DateOrder, PixelSize, PositionUnit


def _wrap_single_value(value: object) -> object:
    if value is None:
        return ()
    return value if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


# The values of a status column that mark an event. One string can list several, with commas.
EventValues = Annotated[
    tuple[Annotated[str, Field(max_length=MAX_OPTION_VALUE_LENGTH)], ...],
    Field(max_length=MAX_OPTION_VALUES),
    BeforeValidator(_wrap_single_value),
]


class ColumnOptions(FrozenModel):
    """The roles of the input tables' columns. An omitted option is inferred from the data."""

    slide: str | None = define_option("COL", "Column of slide names.")
    patient: str | None = define_option("COL", "Column of patient ids.")
    x: str | None = define_option("COL", "Column of x positions.")
    y: str | None = define_option("COL", "Column of y positions.")
    cell_type: str | None = define_option("COL", "Column of cell types.")
    markers: tuple[str, ...] = define_option(
        NAME_LIST_METAVAR, "Use only these markers as the model's input.", ()
    )
    ignore: tuple[str, ...] = define_option(
        NAME_LIST_METAVAR, "Columns to exclude from the model's input.", ()
    )
    layer: str | None = define_option("KEY", "A layer of an AnnData, or raw, to use in place of X.")
    embedding: str | None = define_option("KEY", "An obsm entry to use in place of X.")
    overlap: str | None = define_option(
        "COL|COL=VALUE|keep",
        "If cells overlap: split the slides by a column, keep the rows with a value, or keep all.",
    )
    pixel_sizes: tuple[str, ...] = define_option(
        NAME_LIST_METAVAR,
        "If slides differ in scale: SLIDE=UM for each, a column, same or estimate.",
        (),
    )
    sheet_name: str | None = define_option("NAME", "The sheet of the slide sheet's workbook.")
    sheet_slide: str | None = define_option("COL", "The slide sheet's column of slide names.")
    sheet_patient: str | None = define_option("COL", "The slide sheet's column of patient ids.")
    clinical_sheet: str | None = define_option("NAME", "The sheet of the clinical workbook.")
    clinical_patient: str | None = define_option("COL", "Clinical column of patient ids.")
    keep: tuple[str, ...] = define_option(
        NAME_LIST_METAVAR, "Columns to read although they look like identifiers.", ()
    )
    time: str | None = define_option("COL", "Follow-up time, or the date on which it ends.")
    event: str | None = define_option("COL", "Whether the event happened, or its date.")
    event_value: EventValues = define_option(
        "VALUE", "Each value of the event column that marks an event.", ()
    )
    codings: tuple[str, ...] = define_option(
        "COL=VALUE", "The event value of any status column.", ()
    )
    start: str | None = define_option("COL", "The date on which follow-up begins.")
    date_order: DateOrder | None = define_option("dmy|mdy|ymd", "How to read a date like 01/02/21.")


# The fields of `ColumnOptions` that affect the cell table, and those that affect the clinical one.
CELL_OPTIONS: Final = (
    *("slide", "patient", "x", "y", "cell_type", "markers", "ignore", "layer", "embedding"),
    *("overlap", "pixel_sizes", "keep"),
)
CLINICAL_OPTIONS: Final = (
    *("clinical_sheet", "clinical_patient", "keep", "time", "event", "event_value", "start"),
    *("date_order", "codings"),
)


class ImageOptions(FrozenModel):
    """The directory of the slides' images, their channels, and the physical scale."""

    images: Path | None = define_option("FOLDER", "TIFF, PNG or JPEG files named after slides.")
    image_channel: str | None = define_option(
        "NAME|N", "The channel to show; by default the nuclei."
    )
    nuclear: str | None = define_option(
        "NAME|N", "CellLENS: the nuclear channel; by default detected from its name."
    )
    membrane: str | None = define_option(
        "NAME|N", "CellLENS: the membrane channel; by default the next channel."
    )
    pixel_size: PixelSize | None = define_option("UM", "Micrometres per pixel, for the scale bar.")
    position_unit: PositionUnit | None = define_option("px|um|mm", "The unit of x and y.")
