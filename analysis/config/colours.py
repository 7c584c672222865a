"""The colour palettes of pages and figures. Every colour is a "#rrggbb" string."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from .limits import MAX_K

TEXT_COLOUR: Final = "#1f2a37"
MUTED_COLOUR: Final = "#66717f"
GRID_COLOUR: Final = "#e7eaee"
ACCENT_COLOUR: Final = "#0b6e99"
HIGHLIGHT_COLOUR: Final = "#c2410c"
SEQUENTIAL_SCALE: Final = ["#f6f9fc", "#c3dcec", "#74aed1", "#2f7ab0", "#0a3d70"]
VIRIDIS_SCALE: Final = ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"]
DIVERGING_SCALE: Final = ["#2166ac", "#92c5de", "#f7f7f7", "#f4a582", "#b2182b"]

# Okabe and Ito's palette, then Paul Tol's. Both are designed for colour-blind readers.
_NEIGHBOURHOOD_COLOURS = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933",
    "#882255", "#44aa99", "#f0e442", "#222222", "#ddcc77", "#117733", "#aa4499", "#bbbbbb",
    "#ee8866", "#99ddff", "#663333", "#bbcc33",
)  # fmt: skip
# The weight of white (odd cycles) or black (even cycles) in each cycle through that palette.
_BLEND_WEIGHTS = (0, 0.38, 0.45, 0.62, 0.7)
_GROUP_COLOURS = (
    "#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377",
    "#555555", "#ee7733", "#009988", "#332288", "#997700", "#bbbbbb",
)  # fmt: skip


def get_neighbourhood_colour(index: int) -> str:
    """Return the colour of neighbourhood `index`. The palette repeats in other shades."""
    cycle, palette_index = divmod(index % MAX_K, len(_NEIGHBOURHOOD_COLOURS))
    target, weight = 255 * (cycle % 2), _BLEND_WEIGHTS[cycle]
    channels = bytes.fromhex(_NEIGHBOURHOOD_COLOURS[palette_index][1:])
    return "#" + bytes(round(channel + (target - channel) * weight) for channel in channels).hex()


def get_group_colour(index: int) -> str:
    """Return the colour of the slide group or patient group `index`."""
    return _GROUP_COLOURS[index % len(_GROUP_COLOURS)]


def get_category_colours(count: int) -> list[str]:
    """Return `count` colours for cell types, classes or labels. They repeat after `MAX_K`."""
    if count <= len(_GROUP_COLOURS):
        return list(_GROUP_COLOURS[:count])
    return [get_neighbourhood_colour(index) for index in range(count)]


def interpolate_colours(scale: Sequence[str], count: int) -> list[str]:
    """Return `count` evenly spaced colours along `scale`."""
    stops = np.array([[*bytes.fromhex(colour[1:])] for colour in scale])
    positions = np.linspace(0, len(scale) - 1, count)
    channels = [np.interp(positions, range(len(scale)), channel) for channel in stops.T]
    return ["#" + rgb.tobytes().hex() for rgb in np.round(channels).T.astype(np.uint8)]


def to_rgba(colour: str, opacity: float) -> str:
    """Convert `colour` to CSS "rgba(...)" notation, with an `opacity` between 0 and 1."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
