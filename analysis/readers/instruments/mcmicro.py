"""MCMICRO's quantification tables."""

import re
from typing import Final

from .instrument import Instrument

_SEGMENTER_AND_MASK = re.compile(
    r"^(unmicst2?|ilastik|mesmer|cypository)-(?!-)|--.*|_(cell|nuclei|cyto)(Ring)?(Mask)?$"
)

MCMICRO: Final = Instrument(
    "MCMICRO",
    signature=("cellid", "x_centroid", "y_centroid"),
    # Early versions append the mask's name to each marker. Later ones append any further statistic.
    marker_patterns=(
        "(?P<marker>.+)_cell(ring)?mask",
        "(?P<marker>.+)_[a-z]+mask",
        "(?P<marker>.+)",
    ),
    detail_pattern=(
        ".+_([a-z]+mask|intensity_[a-z]+|gini_index"
        "|contrast|dissimilarity|homogeneity|asm|energy|correlation)"
    ),
    parse_slide_name=lambda stem: _SEGMENTER_AND_MASK.sub("", stem),
)
