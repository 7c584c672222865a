"""Cells and tissue images as data URIs, for slides with too many cells to send as points."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from nicheboard.analysis.core.arrays import BoolArray, FloatArray, IntArray

_MAX_RADIUS_PIXELS = 24
_JPEG_QUALITY = 75


@dataclass(frozen=True)
class Viewport:
    """A rectangle in slide coordinates. y increases downwards, as in an image."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def from_positions(cls, positions: FloatArray, margin: float) -> Self:
        """Return the bounding box of (cells, 2) `positions`, extended by `margin` on each side."""
        x, y = positions.T
        left, top, right, bottom = map(float, (x.min(), y.min(), x.max(), y.max()))
        return cls(left - margin, top - margin, right + margin, bottom + margin)

    @property
    def width(self) -> float:
        """The width, in slide units."""
        return self.right - self.left

    @property
    def height(self) -> float:
        """The height, in slide units."""
        return self.bottom - self.top

    def add_margin(self, proportion: float) -> Viewport:
        """Return a copy that is extended on each side by `proportion` of its size."""
        x, y = proportion * self.width, proportion * self.height
        return Viewport(self.left - x, self.top - y, self.right + x, self.bottom + y)

    def find_intersection(self, other: Viewport) -> Viewport | None:
        """Return the intersection with `other`, or None if it is empty."""
        intersection = Viewport(
            max(self.left, other.left),
            max(self.top, other.top),
            min(self.right, other.right),
            min(self.bottom, other.bottom),
        )
        return intersection if intersection.width > 0 and intersection.height > 0 else None

    def contains_positions(self, positions: FloatArray) -> BoolArray:
        """Return a mask of the (cells, 2) `positions` that lie inside."""
        x, y = positions.T
        return np.asarray((x >= self.left) & (x < self.right) & (y >= self.top) & (y < self.bottom))

    def compute_grid_size(self, pixel_count: float) -> tuple[int, int]:
        """Return the (columns, rows) of a grid of about `pixel_count` square pixels.

        A very elongated viewport gets fewer pixels, as the length of each side is limited.
        """
        max_side = 3 * np.sqrt(pixel_count)
        max_columns = np.clip(np.sqrt(pixel_count * self.width / self.height), 1, max_side)
        row_count = np.clip(max_columns * self.height / self.width, 1, max_side)
        column_count = np.clip(row_count * self.width / self.height, 1, max_columns)
        return round(float(column_count)), round(row_count)

    def locate_pixels(
        self, positions: FloatArray, grid_size: tuple[int, int]
    ) -> tuple[IntArray, IntArray]:
        """Return the column and the row of each of `positions`, in a grid of (columns, rows)."""
        x, y = positions.T
        column_count, row_count = grid_size
        columns = ((x - self.left) * (column_count / self.width)).astype(np.int32)
        rows = ((y - self.top) * (row_count / self.height)).astype(np.int32)
        return columns.clip(0, column_count - 1), rows.clip(0, row_count - 1)

    def to_image_layout(self) -> dict[str, Any]:
        """Return the attributes of a Plotly layout image that fills the viewport."""
        size = {"sizex": self.width, "sizey": self.height, "sizing": "stretch"}
        return {"x": self.left, "y": self.top, **size, "layer": "below"}


def estimate_cell_diameter(positions: FloatArray) -> float:
    """Return a diameter at which cells almost touch. The (cells, 2) `positions` are sorted by x.

    For speed, it measures the distance to the fourth nearest neighbour in a central strip only.
    """
    middle = len(positions) // 2
    half_length = max(500, int(10 * np.sqrt(len(positions))))
    strip = positions[max(0, middle - half_length) : middle + half_length]
    queries = strip[:: len(strip) // 200 + 1]
    distances, _ = KDTree(strip).query(queries, [min(5, len(strip))])
    return 0.8 * float(np.median(distances)) or 1.0


def rasterise_cells(
    positions: FloatArray,
    palette_indices: IntArray,
    palette: Sequence[str],
    viewport: Viewport,
    diameter: float,
    pixel_count: float,
) -> str:
    """Return the data URI of a PNG that shows cells as discs on a transparent background.

    The (cells, 2) `positions` lie inside `viewport`, and `diameter` is in the same unit.
    """
    column_count, row_count = viewport.compute_grid_size(pixel_count)
    # The radius is rounded up, as the gaps between tiny discs would make the tissue look pale.
    radius = np.clip(diameter / 2 * column_count / viewport.width + 0.25, 1, _MAX_RADIUS_PIXELS)
    padding = int(radius)
    stride, background_index = column_count + 2 * padding, len(palette)
    canvas = np.full((row_count + 2 * padding) * stride, background_index, np.uint8)
    columns, rows = viewport.locate_pixels(positions, (column_count, row_count))
    centres = (rows + padding) * stride + columns + padding

    offset_grid = np.mgrid[-padding : padding + 1, -padding : padding + 1]
    row_offsets, column_offsets = offset_grid.reshape(2, -1)
    distances = np.hypot(row_offsets, column_offsets)
    # Discs are filled from the rim inwards, so that a pixel gets the colour of its nearest cell.
    for index in np.argsort(-distances, kind="stable")[np.sum(distances > radius) :]:
        canvas[centres + (row_offsets[index] * stride + column_offsets[index])] = palette_indices

    pixels = canvas.reshape(-1, stride)[padding:, padding:][:row_count, :column_count]
    image = Image.fromarray(pixels)
    image.putpalette(bytes.fromhex("".join(colour[1:] for colour in (*palette, "#ffffff"))))
    return _encode_data_uri(image, "png", transparency=background_index, compress_level=2)


def crop_image(image: Image.Image, extent: Viewport, region: Viewport, pixel_count: float) -> str:
    """Return the data URI of a JPEG of `region`, cropped from an `image` that fills `extent`."""
    pixels_per_unit = np.tile([image.width / extent.width, image.height / extent.height], 2)
    corners = np.subtract(
        [region.left, region.top, region.right, region.bottom], [extent.left, extent.top] * 2
    )
    box = np.minimum(pixels_per_unit * corners, image.size * 2)
    size = region.compute_grid_size(pixel_count)
    cropped_image = image.resize(size, Image.Resampling.BILINEAR, tuple(box), reducing_gap=2)
    return _encode_data_uri(cropped_image, "jpeg", quality=_JPEG_QUALITY)


def encode_white_image() -> str:
    """Return the data URI of a white pixel, which can be stretched to hide a lower layer."""
    return _encode_data_uri(Image.new("L", (1, 1), "white"), "png")


def _encode_data_uri(image: Image.Image, image_format: str, **options: Any) -> str:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"
