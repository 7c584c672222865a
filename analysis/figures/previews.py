"""Previews of a cohort that has been read but not yet run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import plotly.graph_objects as go

from nicheboard.analysis.config.colours import ACCENT_COLOUR, MUTED_COLOUR, get_category_colours
from nicheboard.analysis.core.arrays import FloatArray, IntArray

from .cell_colours import FADED_COLOUR, CellColours, LegendEntry, add_legend
from .raster import Viewport, estimate_cell_diameter, rasterise_cells
from .style import create_figure, format_label

_SLIDE_HEIGHT = 440
_SLIDE_PIXELS = 800**2
_MAX_LEGEND_ENTRIES = 20
_LEGEND_HEIGHT = 120
_MIN_GRID_COLUMNS = 3
_MAX_GRID_COLUMNS = 6
_GRID_WIDTH = 504


@dataclass(frozen=True, eq=False)
class SlidePreview:
    """The (cells, 2) positions of a slide, or of an even sample of it, and any cell type codes."""

    slide: str
    positions: FloatArray
    cell_types: IntArray | None


@dataclass(frozen=True, eq=False)
class MarkerHistogram:
    """A marker's bin `counts`. `percentiles` are the lower limit, median and upper limit."""

    marker: str
    counts: IntArray
    percentiles: FloatArray

    @property
    def bar_heights(self) -> FloatArray:
        """The heights, from 0 to 1. The square root keeps a small positive peak visible."""
        return np.sqrt(self.counts / max(1, int(self.counts.max())))


def plot_slide_preview(
    preview: SlidePreview, type_names: Sequence[str], axis_titles: Sequence[str]
) -> go.Figure:
    """Plot a slide at its true aspect ratio, coloured by cell type if there are `type_names`."""
    palette = get_category_colours(len(type_names)) or [ACCENT_COLOUR]
    positions = preview.positions
    codes = np.zeros(len(positions), int) if preview.cell_types is None else preview.cell_types
    diameter = estimate_cell_diameter(positions)
    viewport = Viewport.from_positions(positions, diameter)
    image = rasterise_cells(
        positions, codes + 1, [FADED_COLOUR, *palette], viewport, diameter, _SLIDE_PIXELS
    )
    axis_style = {"showgrid": False, "showline": True, "constrain": "domain", "fixedrange": True}
    x_title, y_title = format_label(axis_titles[0]), format_label(axis_titles[1])
    figure = create_figure(
        _SLIDE_HEIGHT + 70 + (_LEGEND_HEIGHT if type_names else 0),
        xaxis={"title": x_title, "range": [viewport.left, viewport.right], **axis_style},
        yaxis={
            "title": y_title,
            "range": [viewport.bottom, viewport.top],
            "scaleanchor": "x",
            **axis_style,
        },
        images=[{"source": image, "xref": "x", "yref": "y", **viewport.to_image_layout()}],
        showlegend=True,
    )
    if type_names:
        type_counts = np.bincount(codes)
        entry_count = min(np.count_nonzero(type_counts), _MAX_LEGEND_ENTRIES)
        frequent_codes = np.argsort(-type_counts, kind="stable")[:entry_count]
        entries = [
            LegendEntry(format_label(type_names[code], 28), palette[code], "", is_highlighted=True)
            for code in sorted(frequent_codes.tolist())
        ]
        colours = CellColours("Cell type", palette, codes, lambda _: [], entries)
        add_legend(figure, colours, orientation="h", x=0, y=1.02, yanchor="bottom")
    return figure


def plot_marker_histograms(histograms: Sequence[MarkerHistogram]) -> go.Figure:
    """Plot a grid of small histograms. All share one pair of axes, with a unit square for each."""
    column_count = int(
        np.clip(np.ceil(len(histograms) ** 0.5), _MIN_GRID_COLUMNS, _MAX_GRID_COLUMNS)
    )
    row_count = math.ceil(len(histograms) / column_count)
    figure = create_figure(
        row_count * _GRID_WIDTH // column_count + 38,
        xaxis={"visible": False, "range": [0, column_count], "fixedrange": True},
        yaxis={"visible": False, "range": [row_count, 0], "fixedrange": True},
        showlegend=False,
    )
    rows, columns = np.divmod(np.arange(len(histograms)), column_count)
    bin_count = len(histograms[0].counts)
    figure.add_bar(
        x=(columns[:, None] + 0.05 + 0.86 * (np.arange(bin_count) + 0.5) / bin_count).ravel(),
        y=-0.48 * np.concatenate([histogram.bar_heights for histogram in histograms]),
        base=np.repeat(rows + 0.72, bin_count),
        width=0.86 / bin_count,
        marker={"color": ACCENT_COLOUR, "line": {"width": 0}},
        hoverinfo="skip",
    )
    names = [format_label(histogram.marker, 20) for histogram in histograms]
    lower_limits = [f"{histogram.percentiles[0]:.3g}" for histogram in histograms]
    upper_limits = [f"{histogram.percentiles[-1]:.3g}" for histogram in histograms]
    limit_font = {"size": 10, "color": MUTED_COLOUR}
    for texts, x_offset, y_offset, side, font in (
        (names, 0.05, 0.12, "right", {"size": 12}),
        (lower_limits, 0.05, 0.82, "right", limit_font),
        (upper_limits, 0.91, 0.82, "left", limit_font),
    ):
        figure.add_scatter(
            x=columns + x_offset,
            y=rows + y_offset,
            mode="text",
            text=texts,
            textposition=f"middle {side}",
            textfont=font,
            hoverinfo="skip",
        )
    return figure
