"""Simulated twins: cells with equal markers, which differ in their neighbours or their image."""

import numpy as np
import pandas as pd
import tifffile
from scipy.spatial import KDTree

SPACING = 12
QUICK_CELLLENS_SETTINGS = {"repeats": 1, "score_samples": 2, "score_cells": 300}


def simulate_twin_cells(side=26, slides=6, seed=0, hosts=("B", "C")):
    """Return slides of `side` × `side` cells on a jittered grid, of which 40% are twins.

    The other cells are of the kind `hosts[0]` in the left half, and `hosts[1]` in the right half.
    """
    rng = np.random.default_rng(seed)
    grid = np.indices((side, side)).reshape(2, -1).T + 0.5
    tables = []
    for slide in range(slides):
        x, y = ((grid + rng.uniform(-0.2, 0.2, grid.shape)) * SPACING).T
        is_right = x > side * SPACING / 2
        is_twin = rng.random(len(grid)) < 0.4
        kinds = np.where(is_twin, "Twin", np.where(is_right, hosts[1], hosts[0]))
        marker_means = pd.DataFrame(
            {
                f"{kind} marker {index}": 1 + 20 * (kinds == kind)
                for kind in ("Twin", "B", "C")
                for index in range(6)
            }
        )
        markers = marker_means * rng.lognormal(0, 0.3, marker_means.shape)
        halves = np.where(is_right, "right", "left")
        table = pd.DataFrame({"slide": f"S{slide}", "x": x, "y": y, "kind": kinds, "half": halves})
        tables.append(table.join(markers))
    return pd.concat(tables, ignore_index=True)


def write_images(cells, directory, seed=0):
    """Write an OME-TIFF per slide. Nuclei are discs on the left, equal-area rings on the right."""
    directory.mkdir()
    rng = np.random.default_rng(seed)
    side = int(np.ceil(cells["x"].max() / SPACING) * SPACING)
    pixels = np.indices((side, side)).reshape(2, -1).T[:, ::-1] + 0.5
    for slide, slide_cells in cells.groupby("slide"):
        distances, nearest = KDTree(slide_cells[["x", "y"]]).query(pixels)
        is_ring = (slide_cells["half"] == "right").to_numpy()[nearest]
        nuclei = np.where(is_ring, (distances > 3.2) & (distances < 3.85), distances < 2.15)
        planes = np.stack([rng.random(side**2), nuclei + 0.1 * rng.random(side**2)])
        tifffile.imwrite(
            directory / f"{slide}.ome.tif",
            planes.reshape(2, side, side).astype("float32"),
            ome=True,
            metadata={"axes": "CYX", "Channel": {"Name": ["CD45", "DAPI"]}},
        )
    return directory


def compute_twin_separation(cells, clusters):
    """Return how accurately the twins' clusters predict their half: 0.5 by chance, 1 at best."""
    is_twin = (cells["kind"] == "Twin").to_numpy()
    counts = pd.crosstab(np.asarray(clusters)[is_twin], cells["half"].to_numpy()[is_twin])
    return counts.max(axis=1).sum() / is_twin.sum()
