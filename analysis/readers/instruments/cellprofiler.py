"""CellProfiler's table of objects."""

from typing import Final

from .instrument import Instrument

CELLPROFILER: Final = Instrument(
    "CellProfiler",
    signature=("objectnumber", "intensity_meanintensity_.+"),
    marker_patterns=("intensity_meanintensity_(?P<marker>.+)",),
    detail_pattern="(intensity|texture|granularity|radialdistribution|correlation)_.+",
    has_per_file_slide_ids=True,
    has_raw_intensities=True,
)
