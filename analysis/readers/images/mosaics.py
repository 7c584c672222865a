"""Find MERSCOPE's mosaic images, and the transform that aligns them with cell positions."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nicheboard.analysis.core.errors import InputError

from ..file_types import MOSAIC_TRANSFORM_FILE
from ..tables.read_errors import translate_read_errors
from ..tables.text import read_text

_MOSAIC_FILE_NAME = re.compile(r"mosaic_(?P<stain>.+)_z(?P<z>\d+)\.tiff?", re.IGNORECASE)
_MAX_TRANSFORM_BYTES = 10**6
_MAX_ANISOTROPY = 0.01


@dataclass(frozen=True)
class MosaicTransform:
    """The `pixel_size` of a mosaic in µm, and the position in µm of its top left corner."""

    pixel_size: float
    origin: tuple[float, float]


def find_mosaics(directory: Path) -> dict[str, Path]:
    """Return the middle z plane of each stain, from `directory` or its `images` directory."""
    paths_by_stain: dict[str, dict[int, Path]] = defaultdict(dict)
    for path in sorted([*directory.glob("*"), *directory.glob("images/*")]):
        if match := _MOSAIC_FILE_NAME.fullmatch(path.name):
            paths_by_stain[match["stain"]][int(match["z"])] = path
    return {stain: paths[sorted(paths)[len(paths) // 2]] for stain, paths in paths_by_stain.items()}


def read_mosaic_transform(path: Path) -> MosaicTransform:
    """Read the 3 × 3 affine matrix from µm to mosaic pixels. It may only scale and translate."""
    with translate_read_errors(path.name, "a 3 × 3 matrix", ValueError):
        text = read_text(path, _MAX_TRANSFORM_BYTES, "Check that it is the right file.")
        matrix = np.array(text.replace(",", " ").split(), float).reshape(3, 3)
    scales, offsets = matrix.diagonal()[:2], matrix[:2, 2]
    if not (
        np.isfinite(matrix).all()
        and scales.min() > 0
        and matrix[0, 1] == matrix[1, 0] == 0
        and np.ptp(scales) < _MAX_ANISOTROPY * scales[0]
    ):
        raise InputError(
            f"{path.name}: the matrix rotates, mirrors or stretches the image, and only a scale "
            f"and an offset can be applied. Give {MOSAIC_TRANSFORM_FILE} as MERSCOPE wrote it."
        )
    x, y = (-offsets / scales).tolist()
    return MosaicTransform(float(1 / scales.mean()), (x, y))
