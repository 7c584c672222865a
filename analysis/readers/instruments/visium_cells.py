"""The segmented outputs of Visium HD, which Space Ranger writes from version 4."""

import json
import math
from pathlib import Path
from typing import Any, Final

import numpy as np
import pyarrow as pa

from ..tables.read_errors import translate_read_errors, validate_input_path
from ..tables.table import InMemoryTable, Table, build_empty_table_error
from ..tables.text import read_text
from .instrument import FilePairSpec, Instrument

MAX_GEOJSON_BYTES: Final = 4 * 10**9

_MAX_SCALE_FACTORS_BYTES = 10**6
_POLYGONS_FILE = "cell_segmentations.geojson"
_X, _Y, _PIXEL_SIZE_KEY = "Polygon centroid x", "Polygon centroid y", "microns_per_pixel"
_JSON_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)

type _Ring = list[list[float]]


def compute_centroid(polygons: list[list[_Ring]]) -> tuple[float, float]:
    """Return the centre of area of GeoJSON polygons, each an outer ring followed by its holes."""
    vertices = polygons[0][0]
    # Relative to a vertex, the cross products keep their precision far from the origin.
    x_origin, y_origin = vertices[0][:2]
    area = x_moment = y_moment = 0.0
    for polygon in polygons:
        for ring_index, ring in enumerate(polygon):
            ring_area = x_sum = y_sum = 0.0
            x0, y0 = ring[-1][0] - x_origin, ring[-1][1] - y_origin
            for vertex in ring:
                x1, y1 = vertex[0] - x_origin, vertex[1] - y_origin
                cross = x0 * y1 - x1 * y0
                ring_area += cross
                x_sum += (x0 + x1) * cross
                y_sum += (y0 + y1) * cross
                x0, y0 = x1, y1
            sign = math.copysign(1, ring_area) * (-1 if ring_index else 1)
            area += sign * ring_area
            x_moment += sign * x_sum
            y_moment += sign * y_sum
    if not area:
        x, y = np.mean(vertices, axis=0)[:2]
        return float(x), float(y)
    return x_origin + x_moment / (3 * area), y_origin + y_moment / (3 * area)


def _reduce_feature(item: dict[str, Any]) -> Any:
    """Replace a feature by (barcode, x, y) during parsing, so that its vertices are freed."""
    if item.get("type") != "Feature":
        return item
    geometry, cell_id = item["geometry"], item["properties"]["cell_id"]
    coordinates = geometry["coordinates"]
    polygons = {"Polygon": [coordinates], "MultiPolygon": coordinates}[geometry["type"]]
    barcode = cell_id if str(cell_id).startswith("cellid_") else f"cellid_{int(cell_id):09}-1"
    return barcode, *compute_centroid(polygons)


def _read_centroids(path: Path) -> InMemoryTable:
    """Return each cell's barcode and centroid, in pixels of the full-resolution image."""
    validate_input_path(path)
    with translate_read_errors(path.name, "Space Ranger's GeoJSON of cells", *_JSON_ERRORS):
        text = read_text(path, MAX_GEOJSON_BYTES, "Give binned_outputs instead.")
        if not (cells := json.loads(text, object_hook=_reduce_feature)["features"]):
            raise build_empty_table_error(path.name)
        data = pa.table(dict(zip(("barcode", _X, _Y), zip(*cells, strict=True), strict=True)))
    if pixel_size := _read_pixel_size(path):
        data = data.append_column(_PIXEL_SIZE_KEY, pa.repeat(pixel_size, len(data)))
    return InMemoryTable(path.name, data)


def _read_pixel_size(polygons_path: Path) -> float | None:
    prefix = polygons_path.name.partition(_POLYGONS_FILE)[0]
    candidates = (
        polygons_path.parent / f"{directory}{prefix}scalefactors_json.json{suffix}"
        for directory in ("spatial/", "")
        for suffix in ("", ".gz")
    )
    if not (path := next(filter(Path.is_file, candidates), None)):
        return None
    with translate_read_errors(path.name, "Space Ranger's scale factors", *_JSON_ERRORS):
        text = read_text(path, _MAX_SCALE_FACTORS_BYTES, "Check that it is the right file.")
        pixel_size = float(json.loads(text).get(_PIXEL_SIZE_KEY) or 0)
        if not 0 <= pixel_size < math.inf:
            raise ValueError(f"{_PIXEL_SIZE_KEY} is {pixel_size}")
    return pixel_size or None


def _get_pixel_size(table: Table) -> float | None:
    return table.columns[_PIXEL_SIZE_KEY][0].as_py() if _PIXEL_SIZE_KEY in table.columns else None


VISIUM_CELLS: Final = Instrument(
    "segmented Visium HD",
    signature=("barcode", _X, _Y),
    roles={"x": (_X,), "y": (_Y,)},
    detect_pixel_size=_get_pixel_size,
    pairing=FilePairSpec(
        positions_templates=(f"{{prefix}}{_POLYGONS_FILE}",),
        measurements_templates=tuple(
            f"{{prefix}}{kind}_feature_cell_matrix{suffix}"
            for kind in ("filtered", "raw")
            for suffix in (".h5", "/matrix.mtx")
        ),
        key_columns=("barcode",),
        ignored_path_pattern="outs|segmented_outputs",
        read_positions=_read_centroids,
    ),
)
