"""A slide at its true aspect ratio, in one subplot or in two with linked axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
import plotly.graph_objects as go
from PIL import Image

from nicheboard.analysis.config.colours import TEXT_COLOUR
from nicheboard.analysis.core.arrays import FloatArray, IntArray
from nicheboard.analysis.core.number_formats import round_down

from .cell_colours import CellColours, add_cells, add_legend
from .outlines import add_outline, compute_outline
from .raster import (
    Viewport,
    crop_image,
    encode_white_image,
    estimate_cell_diameter,
    rasterise_cells,
)
from .style import create_figure

# These limits are shared between the subplots. They keep a figure fast, and under 2 MB.
# Up to this many cells are sent to the browser individually, each with its hover text.
MAX_POINT_COUNT: Final = 10_000
# Up to this many cells are drawn as markers. More are rasterised.
_MAX_MARKER_COUNT = 2_000
_HOVER_SAMPLE_SIZE = 5_000
_CELL_PIXELS = 1_100**2
_IMAGE_PIXELS = 1_000**2

_OVERVIEW_PIXELS = 360**2
_MAX_OVERVIEW_CELLS = 200_000
_HEIGHT_BY_SUBPLOT_COUNT = {1: 640, 2: 450}
_TOP_MARGIN = 28
# As a proportion of the figure's width.
_SUBPLOT_GAP = 0.02
# This proportion is rendered beyond each edge of the viewport, so that a short pan shows no seam.
_OVERSCAN = 0.08
# Over a tissue image, cells are smaller and translucent.
_OVERLAY_SCALE = 0.75
_OVERLAY_OPACITY = 0.65


@dataclass(frozen=True)
class SlideLayers:
    """The contents of a tissue figure, apart from the colours of the cells.

    Attributes:
        positions: (cells, 2), sorted by x.
        viewport: the region to show, or None for the whole slide.
        micrometres_per_unit: the scale of `positions`, or None to omit the scale bar.
        image: the tissue image, with the rectangle that it fills.
        regions: the codes and names of an annotation to outline.
        shows_cells: if false, the cells are invisible but keep their hover text.
    """

    positions: FloatArray
    viewport: Viewport | None
    micrometres_per_unit: float | None
    image: tuple[Image.Image, Viewport] | None
    regions: tuple[IntArray, Sequence[str]] | None
    shows_cells: bool

    @cached_property
    def cell_diameter(self) -> float:
        """The diameter with which cells are drawn, in slide units."""
        return estimate_cell_diameter(self.positions) * (_OVERLAY_SCALE if self.image else 1)

    @cached_property
    def full_extent(self) -> Viewport:
        """The bounding box of all cells."""
        return Viewport.from_positions(self.positions, self.cell_diameter)

    @cached_property
    def rendered_extent(self) -> Viewport:
        """The region that is rendered at full resolution."""
        if self.viewport is None:
            return self.full_extent
        intersection = self.viewport.add_margin(_OVERSCAN).find_intersection(self.full_extent)
        return intersection or self.full_extent

    @cached_property
    def rendered_cells(self) -> IntArray:
        """The indices of the cells in `rendered_extent`."""
        return np.flatnonzero(self.rendered_extent.contains_positions(self.positions))


def plot_tissue(layers: SlideLayers, colourings: Sequence[CellColours]) -> go.Figure:
    """Plot the slide once for each of one or two `colourings`.

    The layout's `meta["viewport"]` tells assets/figures.js which region was rendered.
    """
    viewport, subplot_count = layers.viewport or layers.full_extent, len(colourings)
    height = _HEIGHT_BY_SUBPLOT_COUNT[subplot_count]
    legend_height = max(colours.compute_legend_height() for colours in colourings)
    # One subplot has its legend on the right, and two have theirs underneath.
    bottom_margin = legend_height + 10 if subplot_count > 1 else max(10, legend_height - height)
    figure = create_figure(
        _TOP_MARGIN + height + bottom_margin,
        margin={"t": _TOP_MARGIN, "b": bottom_margin},
        dragmode="pan",
        showlegend=True,
        meta={"viewport": {**vars(viewport), "is_full_slide": not layers.viewport}},
    )
    # A requested viewport comes from a subplot of this height. A whole slide must also fit across.
    visible_height = (
        viewport.height if layers.viewport else max(viewport.height, viewport.width / 1.1)
    )
    marker_size = float(np.clip(layers.cell_diameter * (height / visible_height), 2, 60))
    outline = None
    if layers.regions:
        codes, names = layers.regions
        cells = layers.rendered_cells
        outline = compute_outline(
            layers.positions[cells], codes[cells], names, layers.rendered_extent
        )

    for index, colours in enumerate(colourings):
        axis_suffix = "2" if index else ""
        left = index * (1 + _SUBPLOT_GAP) / subplot_count
        right = left + (1 + _SUBPLOT_GAP) / subplot_count - _SUBPLOT_GAP
        _add_axes(figure, axis_suffix, viewport, [left, right])
        _add_background(figure, axis_suffix, layers, colours, subplot_count)
        _add_cell_layer(figure, axis_suffix, layers, colours, subplot_count, marker_size)
        if outline:
            add_outline(figure, outline, axis_suffix)
        if layers.micrometres_per_unit:
            _add_scale_bar(figure, axis_suffix, viewport, layers.micrometres_per_unit)
        if subplot_count > 1:
            add_legend(figure, colours, axis_suffix, is_horizontal=True, x=left, y=-0.015)
        else:
            add_legend(figure, colours, x=1.01, y=1)
    return figure


def _add_axes(figure: go.Figure, axis_suffix: str, viewport: Viewport, domain: list[float]) -> None:
    x_axis = {"visible": False, "range": [viewport.left, viewport.right], "domain": domain}
    y_axis = {
        "visible": False,
        "range": [viewport.bottom, viewport.top],
        "anchor": f"x{axis_suffix}",
    }
    if axis_suffix:
        x_axis["matches"], y_axis["matches"] = "x", "y"
    else:
        y_axis["scaleanchor"] = "x"
    figure.layout[f"xaxis{axis_suffix}"] = x_axis
    figure.layout[f"yaxis{axis_suffix}"] = y_axis


def _add_image(
    figure: go.Figure, axis_suffix: str, data_uri: str, extent: Viewport, opacity: float = 1
) -> None:
    # Plotly draws only one of several images with exactly the same rectangle.
    layout = extent.add_margin(1e-7 * len(figure.layout.images)).to_image_layout()
    figure.add_layout_image(
        source=data_uri, opacity=opacity, xref=f"x{axis_suffix}", yref=f"y{axis_suffix}", **layout
    )


def _add_background(
    figure: go.Figure,
    axis_suffix: str,
    layers: SlideLayers,
    colours: CellColours,
    subplot_count: int,
) -> None:
    """Add the tissue image and, around a viewport, a low-resolution overview for panning."""
    if layers.rendered_extent != layers.full_extent:
        step = math.ceil(len(layers.positions) / _MAX_OVERVIEW_CELLS)
        overview = rasterise_cells(
            layers.positions[::step],
            colours.palette_indices[::step],
            colours.palette,
            layers.full_extent,
            layers.cell_diameter * math.sqrt(step),
            _OVERVIEW_PIXELS,
        )
        _add_image(figure, axis_suffix, overview, layers.full_extent)
        _add_image(figure, axis_suffix, encode_white_image(), layers.rendered_extent)
    if layers.image:
        image, image_extent = layers.image
        if region := image_extent.find_intersection(layers.rendered_extent):
            data_uri = crop_image(image, image_extent, region, _IMAGE_PIXELS / subplot_count)
            _add_image(figure, axis_suffix, data_uri, region)


def _add_cell_layer(
    figure: go.Figure,
    axis_suffix: str,
    layers: SlideLayers,
    colours: CellColours,
    subplot_count: int,
    marker_size: float,
) -> None:
    """Add the cells as markers or, if they are many, as an image with invisible hover points."""
    cells, extent = layers.rendered_cells, layers.rendered_extent
    if layers.image:  # faded cells would only obscure the image
        cells = cells[colours.palette_indices[cells] > 0]
    positions = layers.positions[cells]
    opacity = _OVERLAY_OPACITY if layers.image else 1
    sends_all_cells = len(cells) <= MAX_POINT_COUNT / subplot_count
    trace: dict[str, object] = {
        "xaxis": f"x{axis_suffix}",
        "yaxis": f"y{axis_suffix}",
        "opacity": opacity,
        "mode": "none",
    }
    if layers.shows_cells and len(cells) <= _MAX_MARKER_COUNT / subplot_count:
        trace["mode"] = "markers"
    elif layers.shows_cells:
        pixel_count = _CELL_PIXELS / subplot_count / (2 if layers.image else 1)
        indices = colours.palette_indices[cells]
        data_uri = rasterise_cells(
            positions, indices, colours.palette, extent, layers.cell_diameter, pixel_count
        )
        _add_image(figure, axis_suffix, data_uri, extent, opacity)
        if sends_all_cells:  # an exported figure replaces this image with the points
            trace["meta"] = {"image_index": len(figure.layout.images) - 1}
    if not sends_all_cells:
        cells = cells[_sample_on_grid(positions, extent, _HOVER_SAMPLE_SIZE / subplot_count)]
    add_cells(figure, layers.positions, colours, cells, marker_size, **trace)


def _sample_on_grid(positions: FloatArray, extent: Viewport, bin_count: float) -> IntArray:
    """Return the index of one cell in each occupied bin, so that all tissue has hover text."""
    column_count, row_count = extent.compute_grid_size(bin_count)
    columns, rows = extent.locate_pixels(positions, (column_count, row_count))
    cell_of_bin: IntArray = np.full(column_count * row_count, -1)
    cell_of_bin[rows * column_count + columns] = np.arange(len(positions))
    return cell_of_bin[cell_of_bin >= 0]


def _add_scale_bar(
    figure: go.Figure, axis_suffix: str, viewport: Viewport, micrometres_per_unit: float
) -> None:
    """Add a scale bar. Its ends are in slide coordinates, so it stays correct at any zoom."""
    length_um = round_down(micrometres_per_unit * min(viewport.width, 2 * viewport.height) / 4)
    left = viewport.left + 0.02 * viewport.width
    axes = {"xref": f"x{axis_suffix}", "yref": f"y{axis_suffix} domain"}
    ends = {"x0": left, "x1": left + length_um / micrometres_per_unit, "y0": 0.02, "y1": 0.02}
    for colour, width in (("white", 8), (TEXT_COLOUR, 4)):
        figure.add_shape(type="line", line={"color": colour, "width": width}, **ends, **axes)
    figure.add_annotation(
        text=f"{length_um / 1_000:g} mm" if length_um >= 1_000 else f"{length_um:g} µm",
        x=left,
        y=0.02,
        xanchor="left",
        yanchor="bottom",
        yshift=4,
        showarrow=False,
        bgcolor="rgba(255,255,255,0.85)",
        **axes,
    )
