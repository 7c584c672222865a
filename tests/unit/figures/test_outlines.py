"""The contours around the regions of an annotation."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

from nicheboard.analysis.figures.outlines import compute_outline
from nicheboard.analysis.figures.raster import Viewport


@given(st.floats(0.2, 0.4), st.floats(-1e6, 1e6), st.sampled_from([1e-3, 1, 1e4]))
def test_compute_outline_encloses_region_at_any_scale(radius, offset, scale):
    unit_positions = np.random.default_rng(0).random((6_000, 2))
    is_inside = np.hypot(*(unit_positions - 0.5).T) < radius
    positions = unit_positions * scale + offset
    viewport = Viewport.from_positions(positions, 0)
    outline = compute_outline(positions, is_inside - 1, ["Disc"], viewport)
    contour = Path(outline.vertices[~np.isnan(outline.vertices[:, 0])])
    # Smoothing may misplace the points within about one bin of the border.
    assert np.mean(contour.contains_points(positions) == is_inside) > 0.98
    assert contour.contains_point(outline.label_positions["Disc"])
