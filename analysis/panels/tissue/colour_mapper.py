"""Map a colouring of some cells to a palette, and fade the cells that fail `Selection.only`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.colours import DIVERGING_SCALE, VIRIDIS_SCALE, interpolate_colours
from nicheboard.analysis.config.limits import MAX_K
from nicheboard.analysis.config.selection import NEIGHBOURHOOD
from nicheboard.analysis.core.arrays import BoolArray, IntArray
from nicheboard.analysis.core.column_names import normalise_name
from nicheboard.analysis.data.filter_conditions import (
    Condition,
    evaluate_conditions,
    format_conditions,
)
from nicheboard.analysis.figures.cell_colours import FADED_COLOUR, CellColours, LegendEntry
from nicheboard.analysis.figures.style import format_label
from nicheboard.analysis.results.colourings import (
    CELL_TYPE,
    CellIndexer,
    Colouring,
    find_annotation,
    find_colouring,
    parse_cell_conditions,
)
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.measures import describe_marker_scale
from nicheboard.analysis.results.wording import format_percent

_SHADE_COUNT = 32
_LOW_PERCENTILE, _HIGH_PERCENTILE = 1, 99
_MAX_HOVER_LENGTH = 40
_MAX_LEGEND_LENGTH = 42


def describe_cell_filter(context: AnalysisContext) -> list[str]:
    """Return a caveat on which cells keep their colour, unless all do."""
    conditions = parse_cell_conditions(context, context.selection.only)
    if not conditions:
        return []
    return [f"Only the cells with {format_conditions(conditions)} are coloured."]


@dataclass(frozen=True, eq=False)
class ColourMapper:
    """Computes the colours, legend and hover text of some cells.

    Attributes:
        cells: the cells to colour, as indices into the cohort.
        shows_proportions: whether the legend gives each category's proportion of `cells`.
    """

    context: AnalysisContext
    cells: CellIndexer
    shows_proportions: bool = True

    @cached_property
    def cell_conditions(self) -> list[Condition]:
        """The conditions that a cell must meet to keep its colour."""
        return parse_cell_conditions(self.context, self.context.selection.only)

    @property
    def outline_regions(self) -> tuple[IntArray, Sequence[str]] | None:
        """The category index of each cell, and the category names, of the outlined annotation."""
        if not self.context.selection.outline:
            return None
        annotation = find_annotation(self.context, self.context.selection.outline, "outline")
        return annotation.get_values(self.cells), annotation.category_names

    def list_caveats(self, *colouring_names: str | None) -> list[str]:
        """Explain the faded cells, the scale of any marker in `colouring_names`, and outlines."""
        caveats = describe_cell_filter(self.context)
        markers = set(map(normalise_name, self.context.run.manifest.markers))
        if any(normalise_name(name) in markers for name in colouring_names if name):
            caveats.append(
                f"Marker levels are {describe_marker_scale(self.context)}. The colours span the "
                f"middle {_HIGH_PERCENTILE - _LOW_PERCENTILE}% of the cohort's cells, with the "
                "same scale on every slide."
            )
        if self.context.selection.outline:
            caveats.append("A line encloses the area in which one label is the most frequent.")
        return caveats

    def map_colours(self, name: str | None, option: str = "colour") -> CellColours:
        """Colour the cells by the colouring `name`, or by neighbourhood if it is None.

        `option` is the keyword from which `name` comes, for error messages. Palette index 0 is
        the faded colour, which cells also get if their value is missing.
        """
        key, colouring = find_colouring(self.context, name or NEIGHBOURHOOD, option)
        values = colouring.get_values(self.cells)
        legend: list[LegendEntry] = []
        limits = None
        if colouring.category_names:
            palette = colouring.colours[:MAX_K]
            palette_indices = np.where(values < 0, 0, values.astype(np.int32) % MAX_K + 1)
            legend = self._build_legend(key, colouring, values)
        else:
            low, high = limits = self._compute_limits(colouring)
            scale = DIVERGING_SCALE if colouring.is_signed else VIRIDIS_SCALE
            palette = interpolate_colours(scale, _SHADE_COUNT)
            shades = ((values - low) * (_SHADE_COUNT / (high - low))).clip(0, _SHADE_COUNT - 1)
            palette_indices = np.nan_to_num(shades + 1)
        return CellColours(
            colouring.title,
            [FADED_COLOUR, *palette],
            palette_indices.astype(np.uint8) * self._cell_mask,
            lambda indices: self._format_hover_texts(key, indices),
            legend,
            limits,
        )

    @cached_property
    def _cell_mask(self) -> BoolArray:
        """Whether each cell meets `cell_conditions`; a scalar True if there are none."""
        mask = np.array(True)
        for key in dict.fromkeys(condition.column for condition in self.cell_conditions):
            _, colouring = find_colouring(self.context, key, "only")
            values = colouring.get_values(self.cells)
            if colouring.category_names:
                # The appended entry is for missing values, whose index is -1.
                mask = mask & np.append(self._evaluate_categories(key, colouring), False)[values]
            else:
                for condition in self._get_conditions(key):
                    mask = mask & condition.evaluate_numbers(values)
        return mask

    def _get_conditions(self, key: str) -> list[Condition]:
        return [condition for condition in self.cell_conditions if condition.column == key]

    def _evaluate_categories(self, key: str, colouring: Colouring) -> BoolArray:
        """Return whether each category meets the conditions on the colouring `key`."""
        categories = pd.Series(colouring.category_keys or colouring.category_names)
        conditions = self._get_conditions(key)
        mask = evaluate_conditions(conditions, lambda _: categories, categories.index)
        return mask.to_numpy(bool)

    def _build_legend(self, key: str, colouring: Colouring, values: IntArray) -> list[LegendEntry]:
        """Return an entry for each category that is present or selected.

        A click on an entry toggles its category in the filter. With none selected, all are shown.
        """
        if len(colouring.category_names) > MAX_K:
            return []
        category_keys = colouring.category_keys or colouring.category_names
        is_coloured = self._evaluate_categories(key, colouring)
        selected = set(np.flatnonzero(is_coloured).tolist()) if self._get_conditions(key) else set()
        other_conditions = [
            str(condition) for condition in self.cell_conditions if condition.column != key
        ]
        # Shift by one to count and drop the missing values, whose index is -1.
        counts = np.bincount(values.astype(np.intp) + 1, minlength=len(category_keys) + 1)[1:]

        entries = []
        for index, count in enumerate(counts):
            if not count and index not in selected:
                continue
            label = format_label(colouring.category_names[index], _MAX_LEGEND_LENGTH)
            if self.shows_proportions:
                label += f" ({format_percent(count / len(values))})"
            toggled_conditions = [
                f"{key} = {category_keys[category]}" for category in sorted(selected ^ {index})
            ]
            action = encode_click_action(only=[*other_conditions, *toggled_conditions])
            entries.append(
                LegendEntry(label, colouring.colours[index], action, bool(is_coloured[index]))
            )
        return entries

    def _compute_limits(self, colouring: Colouring) -> tuple[float, float]:
        """Return the range of the colour scale, from the whole cohort so that slides compare."""
        sample = colouring.get_values(self.context.run.samples["cell"])
        sample = sample[np.isfinite(sample)].astype(float)
        if not sample.size:
            sample = np.zeros(1)
        low, high = np.percentile(sample, [_LOW_PERCENTILE, _HIGH_PERCENTILE])
        if high == low:  # such as the marker of a rare cell type
            high = max(sample.max(), low + 1e-6 * (1 + abs(low)))
        if colouring.is_signed:
            magnitude = max(-low, high)
            return -magnitude, magnitude
        return low, high

    def _format_hover_texts(self, key: str, indices: IntArray) -> list[str]:
        """Return the value of colouring `key`, the neighbourhood and the type of some cells.

        `indices` are relative to `cells`.
        """
        cells = self.cells.start + indices if isinstance(self.cells, slice) else self.cells[indices]
        keys = [key, NEIGHBOURHOOD]
        if self.context.study.cohort.cell_type_names:
            keys.append(CELL_TYPE)
        lines_by_colouring = []
        for colouring_key in dict.fromkeys(keys):
            _, colouring = find_colouring(self.context, colouring_key, "")
            lines_by_colouring.append(_format_values(colouring, cells))
        return ["<br>".join(lines) for lines in zip(*lines_by_colouring, strict=True)]


def _format_values(colouring: Colouring, cells: IntArray) -> list[str]:
    values = colouring.get_values(cells)
    if not colouring.category_names:
        title = format_label(colouring.title, _MAX_HOVER_LENGTH // 2)
        return [f"{title}: {value:.3g}" for value in values.tolist()]
    # The last label is for missing values, whose index is -1.
    labels = [format_label(name, _MAX_HOVER_LENGTH) for name in (*colouring.category_names, "none")]
    return list(np.array(labels, object)[values])
