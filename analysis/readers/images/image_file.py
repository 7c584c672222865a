"""Read one image file, as a preview for display and as channel masks for CellLENS."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from nicheboard.analysis.config.limits import (
    MAX_DISPLAY_IMAGE_SIDE,
    MAX_IMAGE_PIXELS,
    MAX_STAIN_SIDE,
)
from nicheboard.analysis.core.arrays import BoolArray
from nicheboard.analysis.core.column_names import is_nuclear_stain, normalise_name
from nicheboard.analysis.core.errors import InputError, format_list

from .mosaics import find_mosaics
from .tiff_metadata import is_stack_of_stains, read_channel_names, read_pixel_size

_COLOUR_PHOTOMETRICS = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
_GREYSCALE_MODES = ("L", "I", "I;16", "F")
_READ_ERRORS = (
    *(OSError, ValueError, IndexError, RuntimeError),
    *(ParseError, Image.DecompressionBombError),
)
# Intensities from this percentile upwards get the darkest shade in a preview.
_SATURATION_PERCENTILE = 99.5
_MASK_QUANTILE = 0.9


@dataclass(frozen=True)
class MultichannelImage:
    """An open image whose channels are read on demand.

    Attributes:
        width, height: the size at full resolution, in pixels.
        channel_names: one name per channel, or "" for an unnamed channel.
        read_channel: takes a channel index and `min_side`. Returns that channel from the smallest
            pyramid level whose longer side has at least `min_side` pixels, or at full resolution.
        pixel_size: µm per pixel at full resolution, if the file states it.
    """

    width: int
    height: int
    channel_names: list[str]
    read_channel: Callable[[int, int], NDArray[Any]]
    is_rgb: bool = False
    pixel_size: float | None = None

    def find_channel(self, channel: str | None, option: str) -> int:
        """Return the index of `channel`, which is a name or a number from 1.

        The default is the nuclear stain, or else the first channel. An error names `option`.
        """
        names = self.channel_names
        if channel is None:
            return next((index for index, name in enumerate(names) if is_nuclear_stain(name)), 0)
        normalised_names = [normalise_name(name) for name in names]
        if (normalised := normalise_name(channel)) and normalised in normalised_names:
            return normalised_names.index(normalised)
        if channel.isdecimal() and 1 <= int(channel) <= len(names):
            return int(channel) - 1
        name_choices = f", or one of {format_list(names, 40)}" if any(names) else ""
        raise InputError(
            f'it has no channel "{channel}". Give a number from 1 to {len(names)}{name_choices}.',
            options=[option],
        )

    def render_preview(self, channel: str | None) -> Image.Image:
        """Return a downsampled copy: in colour for RGB, and otherwise `channel`, dark on white."""
        if self.is_rgb:
            planes = [self.read_channel(index, MAX_DISPLAY_IMAGE_SIDE) for index in range(3)]
            return _render_thumbnail(np.stack(planes, axis=-1))
        index = self.find_channel(channel, "image_channel")
        return _render_thumbnail(self.read_channel(index, MAX_DISPLAY_IMAGE_SIDE))

    def select_stain_channels(self, nuclear: str | None, membrane: str | None) -> tuple[int, int]:
        """Return the indices of the nuclear and the membrane channel for CellLENS.

        The default membrane channel is one named "membrane", or else the first non-nuclear one.
        """
        nuclear_index = self.find_channel(nuclear, "nuclear")
        if membrane is not None:
            return nuclear_index, self.find_channel(membrane, "membrane")
        candidates = {
            index: name
            for index, name in enumerate(self.channel_names)
            if index != nuclear_index and not is_nuclear_stain(name)
        }
        preferred = [
            index for index, name in candidates.items() if "membrane" in normalise_name(name)
        ]
        return nuclear_index, next(iter(preferred or candidates), nuclear_index)

    def get_channel_label(self, channel: int) -> str:
        """Return the name of the channel at index `channel`, or else its number from 1."""
        return self.channel_names[channel] or str(channel + 1)

    def compute_channel_mask(self, channel: int) -> BoolArray:
        """Return a downsampled mask of the pixels of `channel` that exceed its 0.9 quantile."""
        pixels = _subsample_pixels(self.read_channel(channel, MAX_STAIN_SIDE // 2), MAX_STAIN_SIDE)
        sample = _subsample_pixels(pixels, MAX_DISPLAY_IMAGE_SIDE)
        return np.asarray(pixels > np.nanquantile(sample, _MASK_QUANTILE))


@contextmanager
def open_image(path: Path) -> Iterator[MultichannelImage]:
    """Yield the image file or directory of mosaics at `path`. Read errors become `InputError`."""
    try:
        with ExitStack() as stack:
            if path.is_dir():
                yield _open_mosaics(path, stack)
            elif "tif" in path.suffix.lower():
                yield _wrap_tiff(stack.enter_context(tifffile.TiffFile(path)))
            else:
                yield _wrap_pillow_image(stack.enter_context(Image.open(path)))
    except InputError as error:
        raise InputError(f"{path.name}: {error.message}", options=error.options) from None
    except _READ_ERRORS as error:
        raise InputError(
            f"{path.name}: this image cannot be read ({error}). Export it again as TIFF, "
            "OME-TIFF, PNG or JPEG."
        ) from error


def _open_mosaics(directory: Path, stack: ExitStack) -> MultichannelImage:
    """Return MERSCOPE's stains, which are one file each, as the channels of one image."""
    paths = find_mosaics(directory)
    stains = [_wrap_tiff(stack.enter_context(tifffile.TiffFile(path))) for path in paths.values()]
    if len({(stain.width, stain.height) for stain in stains}) > 1:
        raise InputError("its mosaics differ in size. Give them as MERSCOPE wrote them.")
    return replace(
        stains[0],
        channel_names=list(paths),
        read_channel=lambda index, min_side: stains[index].read_channel(0, min_side),
    )


def _wrap_pillow_image(image: Image.Image) -> MultichannelImage:
    is_rgb = image.mode not in _GREYSCALE_MODES
    pixels = np.atleast_3d(np.asarray(image.convert("RGB") if is_rgb else image))
    names = [""] * pixels.shape[2]
    return MultichannelImage(*image.size, names, lambda index, _: pixels[..., index], is_rgb)


def _wrap_tiff(tiff: tifffile.TiffFile) -> MultichannelImage:
    """Return the first series of `tiff`, at the first index of any Z and T axes."""
    series = tiff.series[0]
    keyframe = series.keyframe
    # tifffile's axis "S" holds channels that are samples within one page, as in RGB.
    is_interleaved = "S" in keyframe.axes
    page_axes = {
        axis: size
        for axis, size in zip(series.axes, series.shape, strict=True)
        if axis not in "YXS"
    }
    names = read_channel_names(tiff)
    if tiff.is_imagej and is_stack_of_stains(names, math.prod(page_axes.values())):
        page_axes = {"C": len(names)}
    channel_axis = next((axis for axis in page_axes if axis not in "ZT"), None)
    if is_interleaved:
        channel_count = keyframe.samplesperpixel
    else:
        channel_count = page_axes[channel_axis] if channel_axis else 1

    @lru_cache(maxsize=1)
    def read_page(page_index: int, min_side: int) -> NDArray[Any]:
        levels = [level for level in series.levels if max(level.keyframe.shape) >= min_side]
        level = levels[-1] if levels else series
        if level.keyframe.size > MAX_IMAGE_PIXELS:
            # The plane is subsampled later, so an uncompressed one need not fit in memory.
            if not page_axes and level.keyframe.is_memmappable:
                return level.keyframe.asarray(out="memmap")
            raise InputError(
                f"it has over {MAX_IMAGE_PIXELS:,} values in one plane. Save it as a pyramid."
            )
        if is_interleaved:
            return level.keyframe.asarray()
        return tiff.asarray(key=page_index, series=level)

    def read_channel(channel: int, min_side: int) -> NDArray[Any]:
        if is_interleaved:
            return np.asarray(read_page(0, min_side).take(channel, keyframe.axes.index("S")))
        if not page_axes:
            return read_page(0, min_side)
        indices = [channel if axis == channel_axis else 0 for axis in page_axes]
        return read_page(int(np.ravel_multi_index(indices, list(page_axes.values()))), min_side)

    is_colour = keyframe.dtype == np.uint8 and keyframe.photometric in _COLOUR_PHOTOMETRICS
    return MultichannelImage(
        width=keyframe.imagewidth,
        height=keyframe.imagelength,
        channel_names=[*names, *[""] * channel_count][:channel_count],
        read_channel=read_channel,
        is_rgb=is_interleaved and is_colour,
        pixel_size=read_pixel_size(tiff),
    )


def _subsample_pixels(pixels: NDArray[Any], max_side: int) -> NDArray[Any]:
    """Return a strided view of the 2D array `pixels` with at most `max_side` pixels per side."""
    step = math.ceil(max(pixels.shape) / max_side)
    return pixels[::step, ::step]


def _render_thumbnail(pixels: NDArray[Any]) -> Image.Image:
    """Downsample RGB or 2D `pixels` for display. 2D intensities are drawn dark on white."""
    if pixels.ndim == 2:
        subsampled = _subsample_pixels(pixels, 2 * MAX_DISPLAY_IMAGE_SIDE)
        values = np.nan_to_num(subsampled.astype(np.float32)).clip(0)
        saturation = np.percentile(values[::3, ::3], _SATURATION_PERCENTILE) or values.max() or 1
        pixels = (255 - 235 * (values / saturation).clip(0, 1)).astype(np.uint8)
    thumbnail = Image.fromarray(pixels)
    thumbnail.thumbnail((MAX_DISPLAY_IMAGE_SIDE, MAX_DISPLAY_IMAGE_SIDE))
    return thumbnail
