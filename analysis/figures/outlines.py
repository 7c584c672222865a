"""Contours around the regions of a categorical annotation."""

from collections.abc import Sequence
from dataclasses import dataclass

import contourpy
import numpy as np
import plotly.graph_objects as go
from scipy.ndimage import distance_transform_edt, gaussian_filter

from nicheboard.analysis.config.colours import TEXT_COLOUR
from nicheboard.analysis.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    compute_contingency_table,
)

from .raster import Viewport
from .style import format_label

_MIN_BIN_COUNT = 400
_MAX_BIN_COUNT = 130**2
_BINS_PER_POINT = 2
# The standard deviation of the Gaussian kernel, in bins.
_SMOOTHING_SIGMA = 1.6
# A region ends where its density falls below this proportion of the median density at the points.
_MIN_RELATIVE_DENSITY = 0.25


@dataclass(frozen=True)
class RegionOutline:
    """The (points, 2) `vertices` of contours separated by NaN, and the position of each name."""

    vertices: FloatArray
    label_positions: dict[str, FloatArray]


def compute_outline(
    positions: FloatArray,
    codes: IntArray,
    names: Sequence[str],
    viewport: Viewport,
    has_square_bins: bool = True,
) -> RegionOutline:
    """Outline the area in which each label has the highest smoothed density.

    `codes` index `names` for each of the (points, 2) `positions`; -1 means no label. Without
    `has_square_bins`, the grid has as many columns as rows, which suits axes of different scales.
    """
    viewport = viewport.add_margin(0.06)
    bin_count = min(_MAX_BIN_COUNT, max(_MIN_BIN_COUNT, _BINS_PER_POINT * len(codes)))
    side = int(bin_count**0.5)
    grid_size = viewport.compute_grid_size(bin_count) if has_square_bins else (side, side)
    column_count, row_count = np.maximum(grid_size, 3)
    columns, rows = viewport.locate_pixels(positions, (column_count, row_count))

    counts = compute_contingency_table(
        codes + 1, rows * column_count + columns, (len(names) + 1, row_count * column_count)
    )
    present_labels = np.flatnonzero(counts.any(axis=1))
    histograms = counts[present_labels].reshape(-1, row_count, column_count).astype(np.float32)
    densities = gaussian_filter(
        histograms, (0, _SMOOTHING_SIGMA, _SMOOTHING_SIGMA), mode="constant"
    )
    point_densities = densities.sum(axis=0)[rows, columns]
    min_density = _MIN_RELATIVE_DENSITY * np.median(point_densities) if len(codes) else 1
    # Two constant layers make `min_density` the least that a label has to exceed.
    background = np.full((2, row_count, column_count), min_density)
    second_highest, highest = np.sort([*densities, *background], axis=0)[-2:]

    x = viewport.left + (np.arange(column_count) + 0.5) * viewport.width / column_count
    y = viewport.top + (np.arange(row_count) + 0.5) * viewport.height / row_count
    contours, label_positions = [np.empty((0, 2))], {}
    for code, density in zip((present_labels - 1).tolist(), densities, strict=True):
        excess = density - np.where(density == highest, second_highest, highest)
        if code < 0 or excess.max() <= 0:
            continue
        generator = contourpy.contour_generator(x, y, excess, line_type="ChunkCombinedNan")
        contours += [chunk for chunk in generator.lines(0)[0] if chunk is not None]
        contours.append(np.full((1, 2), np.nan))
        row, column = _find_innermost_bin(excess > 0)
        label_positions[names[code]] = np.array([x[column], y[row]])
    return RegionOutline(np.concatenate(contours), label_positions)


def add_outline(figure: go.Figure, outline: RegionOutline, axis_suffix: str = "") -> None:
    """Add `outline` and its names to `figure`. An `axis_suffix` of "2" selects the axes x2, y2."""
    x_axis, y_axis = f"x{axis_suffix}", f"y{axis_suffix}"
    figure.add_scatter(
        x=outline.vertices[:, 0],
        y=outline.vertices[:, 1],
        xaxis=x_axis,
        yaxis=y_axis,
        mode="lines",
        line={"color": TEXT_COLOUR, "width": 1.5},
        hoverinfo="skip",
        showlegend=False,
    )
    style = {"showarrow": False, "bgcolor": "rgba(255,255,255,0.85)", "font": {"size": 12}}
    figure.layout.annotations += tuple(
        {"x": x, "y": y, "xref": x_axis, "yref": y_axis, "text": format_label(name, 28), **style}
        for name, (x, y) in outline.label_positions.items()
    )


def _find_innermost_bin(region_mask: BoolArray) -> tuple[int, int]:
    """Return the row and column of the bin that is furthest from the region's border."""
    distances = np.asarray(distance_transform_edt(np.pad(region_mask, 1)))[1:-1, 1:-1]
    return divmod(int(distances.argmax()), int(region_mask.shape[1]))
