"""Simulated slides whose cells have a minimum separation, as segmented cells do."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

MARKERS = ("CD3", "CD20", "PanCK")


def build_slide(seed=0, cell_count=600, cell_diameter=8.0):
    """Return cells in raster order, about as dense as in a tumour."""
    random = np.random.default_rng(seed)
    points = random.uniform(0, 1.3 * cell_diameter * cell_count**0.5, (2 * cell_count, 2))
    too_close = KDTree(points).query_pairs(0.6 * cell_diameter, output_type="ndarray")
    points = np.delete(points, too_close[:, 1], axis=0)[:cell_count]
    table = pd.DataFrame(points[np.argsort(points[:, 1])], columns=["x", "y"])
    return table.assign(**{name: random.lognormal(2, 1, len(table)) for name in MARKERS})


def build_slides(column, names, **options):
    """Return slides that all start at the origin, with their `names` in a `column`."""
    slides = [
        build_slide(seed, **options).assign(**{column: name}) for seed, name in enumerate(names)
    ]
    return pd.concat(slides, ignore_index=True)


def build_spots(pitch=100.0, origin=0.0, side=20):
    """Return a hexagonal array of spots with its indices."""
    rows, columns = np.mgrid[:side, :side].reshape(2, -1)
    columns = 2 * columns + rows % 2
    table = pd.DataFrame({"x": origin + columns * pitch / 2, "y": origin + rows * pitch * 0.866})
    counts = np.random.default_rng(0).poisson(3, (len(MARKERS), len(table)))
    return table.assign(**dict(zip(MARKERS, counts, strict=True)), grid_i=rows, grid_j=columns)
