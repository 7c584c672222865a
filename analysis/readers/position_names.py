"""Find position columns by the words of their names, such as "Cell Center X" or "imagecol"."""

import re
from collections.abc import Collection, Iterator

from nicheboard.analysis.core.column_names import normalise_name

# The words that may surround the axis in the name of a position column.
_QUALIFIERS = (
    r"cell|object|spot|bin|mask|nucle(?:us|ar|i)|nuc|cent(?:er|re|roid)|ofmass|middle|sdim"
    r"|pos(?:ition)?|loc(?:ation)?|coord(?:inate)?s?|spatial|pixels?|pxl|px|infullres|a?um|mm|nm"
    r"|microns?|micromet(?:er|re)s?|image|img|global|slide|section|stage|world|abs(?:olute)?"
    r"|local|within|tile|fov|b(?:ounding)?box|box|areashape"
)
_AXIS_BY_WORD = {"x": "x", "col": "x", "column": "x", "y": "y", "row": "y"}
_EDGE_TEMPLATE = "(?:{axis}){side}(?:imum)?|{side}(?:imum)?(?:{axis})"
# The patterns of each axis's lower and upper edge. scikit-image's bbox lists rows before columns.
_EDGE_PATTERNS = {
    axis: (
        f"{_EDGE_TEMPLATE.format(axis=axis_pattern, side='min')}|{lower}",
        f"{_EDGE_TEMPLATE.format(axis=axis_pattern, side='max')}|{upper}",
    )
    for axis, axis_pattern, lower, upper in (
        ("x", "x|col", "left|bbox1", "right|bbox3"),
        ("y", "y|row", "top|bbox0", "bottom|bbox2"),
    )
}
# The lowest rank wins: slide coordinates over tile coordinates, and the cell over its nucleus.
_QUALIFIER_RANKS = {"global|slide|stage|world|abs": -1, "nuc": 1, "local|tile|fov": 2}
# "row" and "col" need one of these, as they often index an array of spots or cores instead.
_PIXEL_QUALIFIER = re.compile("image|img|pixel|px|cent")
_MAX_NAME_LENGTH = 60


def find_centre_columns(names: Collection[str]) -> dict[str, str]:
    """Return the column of each axis ("x", "y"), or {}. The names must differ only in the axis."""
    pairs: dict[str, dict[str, str]] = {}
    for name, axis_word, qualifiers in _iter_matches("|".join(_AXIS_BY_WORD), names):
        if axis_word in ("x", "y") or _PIXEL_QUALIFIER.search(qualifiers):
            pairs.setdefault(qualifiers, {}).setdefault(_AXIS_BY_WORD[axis_word], name)
    complete_sets = [qualifiers for qualifiers, pair in pairs.items() if len(pair) == 2]
    return pairs[min(complete_sets, key=_compute_rank)] if complete_sets else {}


def find_edge_columns(names: Collection[str]) -> dict[str, tuple[str, str]]:
    """Return the (lower, upper) edge columns of a bounding box for each axis, or {}."""
    boxes: dict[str, dict[tuple[str, int], str]] = {}
    for axis, patterns in _EDGE_PATTERNS.items():
        for side, pattern in enumerate(patterns):
            for name, _, qualifiers in _iter_matches(pattern, names):
                boxes.setdefault(qualifiers, {}).setdefault((axis, side), name)
    complete_sets = [qualifiers for qualifiers, edges in boxes.items() if len(edges) == 4]
    if not complete_sets:
        return {}
    edges = boxes[min(complete_sets, key=_compute_rank)]
    return {axis: (edges[axis, 0], edges[axis, 1]) for axis in "xy"}


def is_position_name(name: str) -> bool:
    """Return whether `name` denotes a coordinate on any axis, or an edge of a bounding box."""
    edges = "|".join(pattern for patterns in _EDGE_PATTERNS.values() for pattern in patterns)
    return any(_iter_matches(f"[xyz](?:inverted)?|row|col|column|{edges}", [name]))


def _iter_matches(pattern: str, names: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Yield (name, match, qualifiers) for each name made of `pattern` and qualifiers."""
    expression = re.compile(f"((?:{_QUALIFIERS})*?)({pattern})((?:{_QUALIFIERS})*)")
    for name in names:
        if len(name) <= _MAX_NAME_LENGTH and (match := expression.fullmatch(normalise_name(name))):
            yield name, match[2], match[1] + match[3]


def _compute_rank(qualifiers: str) -> int:
    return sum(rank for pattern, rank in _QUALIFIER_RANKS.items() if re.search(pattern, qualifiers))
