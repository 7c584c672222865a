"""Image patches around cells, extracted on demand from the slides' binary channel masks.

This module does not import torch, so the pipeline can validate the images before that import.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nicheboard.analysis.config.stage_settings import CellLensSettings
from nicheboard.analysis.core.arrays import FloatArray, IntArray, sample_rows
from nicheboard.analysis.core.errors import InputError, format_count, format_list
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.data.imaging import Imaging
from nicheboard.analysis.spatial.neighbours import find_nearest_cells

_MAX_PATCH_PIXELS = 512
_SPACING_SAMPLE_CELLS = 2_000


@dataclass(frozen=True)
class ChannelMasks:
    """The binarised nuclear and membrane channels of every slide, in the cohort's slide order.

    Attributes:
        packed_masks: for each slide, (2, rows, bytes) with 8 pixels per byte.
        scales: (slides,), pixels per unit of position.
        origins: (slides, 2), the position of each image's first pixel.
        channels: the channels' names.
        files: the masks' file names in the study.
    """

    packed_masks: list[IntArray]
    scales: FloatArray
    origins: FloatArray
    channels: tuple[str, ...]
    files: tuple[str, ...]

    @classmethod
    def from_imaging(
        cls, cohort: Cohort, imaging: Imaging, read_masks: Callable[[str], IntArray]
    ) -> ChannelMasks | None:
        """Load the masks with `read_masks`, or return None if no slide has any.

        Raises `InputError` if only some slides have masks, as the cells without an image would
        form a population for that reason alone.
        """
        slides = list(cohort.slides["slide"])
        entries = {slide: image.stains for slide, image in imaging.pictures.items() if image.stains}
        if not entries:
            return None
        if missing_slides := [slide for slide in slides if slide not in entries]:
            raise InputError(
                "CellLENS needs an image of every slide or of none, and lacks "
                f"{format_count(len(missing_slides), 'slide')} ({format_list(missing_slides, 5)}). "
                "Add those, or run it without images."
            )
        files = tuple(entries[slide].file for slide in slides)
        scales = [entries[slide].width / imaging.get_image_extent(slide)[0] for slide in slides]
        return cls(
            packed_masks=list(map(read_masks, files)),
            scales=np.array(scales),
            origins=np.array([imaging.get_bounds(slide)[:2] for slide in slides]),
            channels=entries[slides[0]].channels,
            files=files,
        )


@dataclass(frozen=True)
class PatchExtractor:
    """Extracts square patches that cover the same area of tissue on every slide."""

    cohort: Cohort
    channel_masks: ChannelMasks
    settings: CellLensSettings

    def extract_patches(self, cells: IntArray, rng: np.random.Generator | None = None) -> IntArray:
        """Return the binary (cells, 2, size, size) patches centred on `cells`.

        With `rng`, each patch is randomly rotated and mirrored. Pixels outside the image are 0.
        """
        size = self.settings.patch
        offsets = ((np.arange(size) + 0.5) / size - 0.5).astype(np.float32) * self._patch_width
        angles = rng.uniform(0, 2 * np.pi, len(cells)) if rng else np.zeros(len(cells))
        signs = rng.choice([-1, 1], len(cells)) if rng else np.ones(len(cells))
        cosines, sines, mirror_signs = (
            values.astype(np.float32)[:, None, None]
            for values in (np.cos(angles), np.sin(angles), signs)
        )
        patches = np.zeros((len(cells), 2, size, size), np.uint8)
        slide_of_cell = self.cohort.slide_of_cell[cells]
        for slide in np.unique(slide_of_cell):
            rows = np.flatnonzero(slide_of_cell == slide)
            positions = self.cohort.positions[cells[rows]] - self.channel_masks.origins[slide]
            centre_x, centre_y = positions.T[..., None, None].astype(np.float32)
            offset_x, offset_y = mirror_signs[rows] * offsets, offsets[:, None]
            scale = np.float32(self.channel_masks.scales[slide])
            x = (centre_x + cosines[rows] * offset_x - sines[rows] * offset_y) * scale
            y = (centre_y + sines[rows] * offset_x + cosines[rows] * offset_y) * scale
            patches[rows] = _read_pixels(self.channel_masks.packed_masks[slide], x, y)
        return patches

    @cached_property
    def _patch_width(self) -> float:
        """A patch's width, in the unit of the positions."""
        cells = sample_rows(len(self.cohort), _SPACING_SAMPLE_CELLS, seed=0)
        # In any packing the fourth neighbour is about one cell away, and is seldom coincident.
        fourth_neighbours = find_nearest_cells(self.cohort, 5, cells)[:, -1]
        offsets = self.cohort.positions[fourth_neighbours] - self.cohort.positions[cells]
        cell_spacing = np.median(np.linalg.norm(offsets, axis=1))
        max_width = _MAX_PATCH_PIXELS / np.median(self.channel_masks.scales)
        return float(min(max_width, self.settings.patch_cells * cell_spacing or max_width))


def _read_pixels(packed_masks: IntArray, x: FloatArray, y: FloatArray) -> IntArray:
    """Return the (cells, channels, size, size) bits at (cells, size, size) pixel coordinates."""
    _, row_count, bytes_per_row = packed_masks.shape
    columns, rows = np.floor(x).astype(np.int32), np.floor(y).astype(np.int32)
    is_inside = (columns >= 0) & (columns < 8 * bytes_per_row) & (rows >= 0) & (rows < row_count)
    byte_indices = (rows * bytes_per_row + (columns >> 3)) * is_inside
    bit_shifts = (7 - (columns & 7)).astype(np.uint8)
    channels = [
        (mask.ravel().take(byte_indices) >> bit_shifts) & is_inside for mask in packed_masks
    ]
    return np.stack(channels, axis=1)
