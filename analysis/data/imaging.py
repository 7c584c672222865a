"""The physical scale of the slides, and the stored images that are drawn under their cells."""

import math

from pydantic import Field, FiniteFloat, PositiveFloat, PositiveInt

from nicheboard.analysis.config.frozen_model import FrozenModel
from nicheboard.analysis.config.option_types import PositionUnit
from nicheboard.analysis.core.errors import InputError

_MICROMETRES_PER_UNIT = {"um": 1.0, "mm": 1_000.0}


class StoredChannelMasks(FrozenModel):
    """A file with binary masks of the brightest pixels in the nuclear and membrane channels.

    Attributes:
        file: the name of a bit-packed array of shape (2, rows, bytes per row).
        width: the number of pixels in each unpacked row.
        channels: the name, or else the number, of the nuclear and the membrane channel.
    """

    file: str = Field(pattern=r"^[0-9a-f]+\.npy$")
    width: PositiveInt
    channels: tuple[str, str]


class SlideImage(FrozenModel):
    """A downsampled JPEG copy of a slide's image.

    Attributes:
        width, height: the size of the original image in pixels.
        pixel_size: µm per pixel of the original, if its metadata states it.
        stains: the channel masks for CellLENS, if they were computed.
        origin: the position of the top left corner in µm. Only a mosaic transform sets it.
    """

    file: str = Field(pattern=r"^[0-9a-f]+\.jpg$")
    width: int
    height: int
    pixel_size: PositiveFloat | None = None
    stains: StoredChannelMasks | None = None
    origin: tuple[FiniteFloat, FiniteFloat] = (0.0, 0.0)

    @property
    def file_names(self) -> list[str]:
        """The names of the files that are stored for this image."""
        return [self.file, *([self.stains.file] if self.stains else [])]


class Imaging(FrozenModel):
    """The scale and images of a study's slides.

    Attributes:
        position_unit: the unit of the cells' x and y.
        pixel_size: µm per pixel as specified by the user. It overrides the images' metadata.
        pictures: the image of each slide that has one.
        pixel_scales: position units per pixel, for each slide whose positions were rescaled.
    """

    position_unit: PositionUnit = "px"
    pixel_size: PositiveFloat | None = None
    pictures: dict[str, SlideImage] = Field(default_factory=dict)
    pixel_scales: dict[str, PositiveFloat] = Field(default_factory=dict)

    def get_micrometres_per_unit(self, slide: str) -> float | None:
        """Return µm per unit of the positions on `slide`, or None if that is unknown."""
        pixel_size = self._get_pixel_size(slide)
        return _MICROMETRES_PER_UNIT.get(self.position_unit) or (
            pixel_size and pixel_size / self.pixel_scales.get(slide, 1)
        )

    def get_image_extent(self, slide: str) -> tuple[float, float]:
        """Return the width and height of the image of `slide`, in the unit of its positions."""
        image, units_per_pixel = self.pictures[slide], self.pixel_scales.get(slide, 1.0)
        if self.position_unit != "px" and slide not in self.pixel_scales:
            if (pixel_size := self._get_pixel_size(slide)) is None:
                raise InputError(
                    f'The positions are in {self.position_unit}, and the image of "{slide}" '
                    "does not state its pixel size. Specify the pixel size in µm.",
                    options=["pixel_size"],
                )
            units_per_pixel = pixel_size / _MICROMETRES_PER_UNIT[self.position_unit]
        return image.width * units_per_pixel, image.height * units_per_pixel

    def get_bounds(self, slide: str) -> tuple[float, float, float, float]:
        """Return the left, top, right and bottom of the image of `slide`, in position units."""
        # Positions in pixels already refer to the image, so their offset is scaled to zero.
        scale = 1 / _MICROMETRES_PER_UNIT.get(self.position_unit, math.inf)
        left, top = (scale * micrometres for micrometres in self.pictures[slide].origin)
        width, height = self.get_image_extent(slide)
        return left, top, left + width, top + height

    def _get_pixel_size(self, slide: str) -> float | None:
        image = self.pictures.get(slide)
        return self.pixel_size or (image.pixel_size if image else None)
