"""Thumbnails of slides, for the gallery and for a neighbourhood's typical slides."""

import numpy as np
import pandas as pd

from nicheboard.analysis.core.arrays import IntArray
from nicheboard.analysis.figures.cell_colours import CellColours
from nicheboard.analysis.figures.gallery import Thumbnail
from nicheboard.analysis.results.context import AnalysisContext

from .colour_mapper import ColourMapper

_MAX_THUMBNAIL_CELLS = 100_000


def build_thumbnails(
    context: AnalysisContext, slides: pd.DataFrame
) -> tuple[dict[str, list[Thumbnail]], CellColours]:
    """Return the thumbnails of `slides` by section, and their colours in the selected colouring.

    `slides` is indexed by slide index, and has the columns `slide`, `section` and `caption`.
    """
    cohort = context.study.cohort
    samples = [_sample_cells(cohort.get_slide_slice(index)) for index in slides.index]
    colour_mapper = ColourMapper(context, np.concatenate(samples), shows_proportions=False)
    colours = colour_mapper.map_colours(context.selection.colour)
    boundaries = np.cumsum([len(cells) for cells in samples])[:-1]
    indices_by_slide = np.split(colours.palette_indices, boundaries)

    sections: dict[str, list[Thumbnail]] = {}
    for (_, slide), cells, indices in zip(
        slides.iterrows(), samples, indices_by_slide, strict=True
    ):
        thumbnail = Thumbnail(slide["slide"], slide["caption"], cohort.positions[cells], indices)
        sections.setdefault(slide["section"], []).append(thumbnail)
    return sections, colours


def _sample_cells(cell_slice: slice) -> IntArray:
    step = (cell_slice.stop - cell_slice.start) // _MAX_THUMBNAIL_CELLS + 1
    return np.arange(cell_slice.start, cell_slice.stop, step)
