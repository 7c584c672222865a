"""The colour palettes."""

from nicheboard.analysis.config.colours import get_neighbourhood_colour
from nicheboard.analysis.config.limits import MAX_K


def test_get_neighbourhood_colour_is_unique_up_to_max_k():
    assert len({get_neighbourhood_colour(index) for index in range(MAX_K)}) == MAX_K
