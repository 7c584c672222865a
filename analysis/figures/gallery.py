"""A grid of slide thumbnails, in titled sections."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
import plotly.graph_objects as go

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.colours import MUTED_COLOUR
from nicheboard.analysis.core.arrays import FloatArray, IntArray

from .cell_colours import CellColours, add_legend
from .raster import Viewport, estimate_cell_diameter, rasterise_cells
from .style import create_figure, escape_text, format_label

GALLERY_COLUMN_COUNT: Final = 6

_IMAGE_HEIGHT = 140
_CAPTION_HEIGHT = 44
_ROW_HEIGHT = _IMAGE_HEIGHT + _CAPTION_HEIGHT
_TITLE_HEIGHT = 30
# As a proportion of a column.
_IMAGE_WIDTH = 0.94
# The legend has two columns, not three, if a name has more characters.
_MAX_SHORT_NAME_LENGTH = 34
_MAX_TOTAL_PIXELS = 1_100**2
_MAX_THUMBNAIL_PIXELS = 320**2


@dataclass(frozen=True)
class Thumbnail:
    """A slide's (cells, 2) `positions` and `palette_indices`, with a `caption` under its id."""

    slide: str
    caption: str
    positions: FloatArray
    palette_indices: IntArray


def plot_gallery(
    sections: Mapping[str, Sequence[Thumbnail]], colours: CellColours, **changes: object
) -> go.Figure:
    """Plot the thumbnails under their section titles. An empty title takes no space.

    A click on a thumbnail selects its slide, and also applies `changes` to the selection.
    """
    thumbnails = [thumbnail for section in sections.values() for thumbnail in section]
    centres, tops, titles, height = _compute_layout(sections)
    has_long_names = any(
        len(entry.name) > _MAX_SHORT_NAME_LENGTH for entry in colours.legend_entries
    )
    legend_column_count = 2 if has_long_names else 3
    legend_height = 0
    if colours.legend_entries or colours.value_range:
        legend_height = colours.compute_legend_height(legend_column_count)
    pixel_count = min(_MAX_THUMBNAIL_PIXELS, _MAX_TOTAL_PIXELS / len(thumbnails))
    images = [
        {
            "source": _rasterise_thumbnail(thumbnail, colours.palette, pixel_count),
            "x": centre,
            "y": top + _IMAGE_HEIGHT,
            "xref": "x",
            "yref": "y",
            "sizex": _IMAGE_WIDTH,
            "sizey": _IMAGE_HEIGHT,
            "xanchor": "center",
            "yanchor": "bottom",
        }
        for thumbnail, centre, top in zip(thumbnails, centres, tops, strict=True)
    ]
    figure = create_figure(
        legend_height + height + 38,
        margin={"t": legend_height + 28},
        xaxis={"visible": False, "range": [0, GALLERY_COLUMN_COUNT], "fixedrange": True},
        yaxis={"visible": False, "range": [height, 0], "fixedrange": True},
        images=images,
        annotations=titles,
        showlegend=True,
        barmode="overlay",
    )
    figure.add_scatter(
        x=centres,
        y=np.add(tops, _IMAGE_HEIGHT + _CAPTION_HEIGHT / 2 - 4),
        mode="text",
        text=[_format_caption(thumbnail) for thumbnail in thumbnails],
        textfont={"size": 11.5},
        hoverinfo="skip",
        showlegend=False,
    )
    # Layout images receive no pointer events, so a transparent bar covers each one.
    figure.add_bar(
        x=centres,
        base=tops,
        y=[_IMAGE_HEIGHT] * len(thumbnails),
        width=_IMAGE_WIDTH,
        marker={"color": "rgba(0,0,0,0)", "line": {"width": 0}},
        customdata=[
            encode_click_action(slide=thumbnail.slide, **changes) for thumbnail in thumbnails
        ],
        hovertext=[f"Open slide {format_label(thumbnail.slide)}" for thumbnail in thumbnails],
        hoverinfo="text",
        showlegend=False,
    )
    if legend_height:
        add_legend(
            figure,
            colours,
            is_horizontal=True,
            orientation="h",
            entrywidthmode="fraction",
            entrywidth=0.99 / legend_column_count,
            x=0,
            y=1 + (legend_height + 24) / height,
        )
    return figure


def _compute_layout(
    sections: Mapping[str, Sequence[Thumbnail]],
) -> tuple[list[float], list[int], list[dict[str, object]], int]:
    """Return the thumbnails' centres (in columns) and tops, the titles and the total height."""
    centres, tops = [], []
    titles: list[dict[str, object]] = []
    height = 0
    for title, thumbnails in sections.items():
        if title:
            style = {"showarrow": False, "xanchor": "left", "yanchor": "top"}
            titles.append({"x": 0, "y": height, "text": f"<b>{escape_text(title)}</b>", **style})
            height += _TITLE_HEIGHT
        for index in range(len(thumbnails)):
            row, column = divmod(index, GALLERY_COLUMN_COUNT)
            centres.append(column + 0.5)
            tops.append(height + row * _ROW_HEIGHT)
        height += math.ceil(len(thumbnails) / GALLERY_COLUMN_COUNT) * _ROW_HEIGHT
    return centres, tops, titles, height


def _format_caption(thumbnail: Thumbnail) -> str:
    slide, caption = format_label(thumbnail.slide, 18), format_label(thumbnail.caption, 22)
    return f'{slide}<br><span style="color:{MUTED_COLOUR}">{caption}</span>'


def _rasterise_thumbnail(thumbnail: Thumbnail, palette: Sequence[str], pixel_count: float) -> str:
    diameter = 1.25 * estimate_cell_diameter(thumbnail.positions)
    viewport = Viewport.from_positions(thumbnail.positions, diameter)
    return rasterise_cells(
        thumbnail.positions, thumbnail.palette_indices, palette, viewport, diameter, pixel_count
    )
