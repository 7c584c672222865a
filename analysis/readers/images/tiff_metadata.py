"""Channel names and pixel size from the metadata of OME-TIFF, QPTIFF and ImageJ files."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

import tifffile

from nicheboard.analysis.core.column_names import is_nuclear_stain, normalise_name

# Keyed by the normalised name of the unit. ImageJ may write "µm" as "\u00B5m".
_MICROMETRES_PER_UNIT = {"nm": 1e-3, "mm": 1e3} | dict.fromkeys(
    ("um", "u00b5m", "micron", "microns", "micrometer", "micrometre"), 1.0
)
# In µm. A coarser TIFF resolution is a default for printing, not that of a microscope.
_MAX_PIXEL_SIZE = 25
_QPTIFF_ROOT = "<PerkinElmer-QPI-ImageDescription"
# Bio-Formats labels a plane by its indices and the file's name, as in "c:1/3 - slide.czi".
_INDEX_LABEL = re.compile(r"[czt]:\d+")


def read_channel_names(tiff: tifffile.TiffFile) -> list[str]:
    """Return the channel names in plane order, with "" for an unnamed channel."""
    if (ome_pixels := _find_ome_pixels(tiff)) is not None:
        return [channel.get("Name", "") for channel in ome_pixels.findall("{*}Channel")]
    series = tiff.series[0]
    if _QPTIFF_ROOT in series.keyframe.description and "S" not in series.keyframe.axes:
        return [_parse_qptiff_name(page.aspage().description) for page in series.pages if page]
    labels = (tiff.imagej_metadata or {}).get("Labels", [])
    # Any lines after the first hold further metadata of the plane.
    names = [
        label.partition("\n")[0] for label in ([labels] if isinstance(labels, str) else labels)
    ]
    return ["" if _INDEX_LABEL.match(name) else name.strip() for name in names]


def is_stack_of_stains(names: Sequence[str], plane_count: int) -> bool:
    """Return whether each plane is a different stain. ImageJ often labels these as Z or T."""
    nuclear_count = sum(map(is_nuclear_stain, names))
    return len(set(names)) == len(names) == plane_count and 0 < nuclear_count < plane_count


def read_pixel_size(tiff: tifffile.TiffFile) -> float | None:
    """Return the width of a pixel in µm, if the file states it."""
    page, ome_pixels = tiff.series[0].keyframe, _find_ome_pixels(tiff)
    if ome_pixels is not None and (size := float(ome_pixels.get("PhysicalSizeX", 0))):
        ome_unit = normalise_name(ome_pixels.get("PhysicalSizeXUnit", "µm"))
        return size * _MICROMETRES_PER_UNIT.get(ome_unit, 0) or None
    resolution = page.resolution[0]
    imagej_unit = normalise_name(str((tiff.imagej_metadata or {}).get("unit", "")))
    if resolution and imagej_unit in _MICROMETRES_PER_UNIT:
        return _MICROMETRES_PER_UNIT[imagej_unit] / resolution
    is_metric = page.resolutionunit == tifffile.RESUNIT.CENTIMETER
    if resolution and is_metric and 1e4 / resolution < _MAX_PIXEL_SIZE:
        return 1e4 / resolution
    if _QPTIFF_ROOT in page.description:
        size_text = ElementTree.fromstring(page.description).findtext(".//PixelSizeMicrons")
        return float(size_text or 0) or None
    return None


def _find_ome_pixels(tiff: tifffile.TiffFile) -> ElementTree.Element | None:
    return ElementTree.fromstring(tiff.ome_metadata or "<none/>").find(".//{*}Pixels")


def _parse_qptiff_name(description: str) -> str:
    """Prefer Biomarker to Name, which for PhenoCycler is a filter that repeats in each cycle."""
    root = ElementTree.fromstring(description or "<none/>")
    names = (root.findtext(tag, "").strip() for tag in ("Biomarker", "Biomarker/Name", "Name"))
    return next((name for name in names if normalise_name(name) not in ("", "none")), "")
