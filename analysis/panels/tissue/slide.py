"""The panel that shows the cells of one slide."""

from typing import Final

import numpy as np
import plotly.graph_objects as go
from PIL import Image

from nicheboard.analysis.config.selection_fields import parse_window
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.raster import Viewport
from nicheboard.analysis.figures.tissue import MAX_POINT_COUNT, SlideLayers, plot_tissue
from nicheboard.analysis.results.context import AnalysisContext

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .cell_table import build_cell_table
from .colour_mapper import ColourMapper

_CLICK_HINT = (
    "Drag to move and scroll to zoom; a double click shows the whole slide. A click in the legend "
    "shows those cells alone."
)
_RASTER_CAVEAT = (
    f"With over {MAX_POINT_COUNT:,} cells, the slide is drawn as a picture. Zoom in to point at "
    "single cells."
)
_NO_SCALE_CAVEAT = (
    "There is no scale bar, as the pixel size is not known. Add the pixel size to the study with "
    "`nicheboard attach`."
)


def build_tissue_panel(context: AnalysisContext) -> Panel:
    """Show the selected slide, or a window of it, in one colouring or in two side by side."""
    cohort, neighbourhoods = context.study.cohort, context.neighbourhoods
    selection = context.selection
    slide = cohort.slides.iloc[context.slide_index]
    slide_id, cell_count = slide["slide"], slide["cells"]
    cell_slice = cohort.get_slide_slice(context.slide_index)
    counts = np.bincount(neighbourhoods.get_labels(cell_slice))
    colour_mapper = ColourMapper(context, cell_slice)
    micrometres_per_unit = context.study.imaging.get_micrometres_per_unit(slide_id)

    def build_figure() -> go.Figure:
        image = None if selection.layers == "cells" else _read_image(context, slide_id)
        layers = SlideLayers(
            positions=cohort.positions[cell_slice],
            viewport=Viewport(*parse_window(selection.window)) if selection.window else None,
            micrometres_per_unit=micrometres_per_unit,
            image=image,
            regions=colour_mapper.outline_regions,
            shows_cells=not (image and selection.layers == "image"),
        )
        colourings = [colour_mapper.map_colours(selection.colour)]
        if selection.beside:
            colourings.append(colour_mapper.map_colours(selection.beside, "beside"))
        return plot_tissue(layers, colourings)

    caveats = list(colour_mapper.list_caveats(selection.colour, selection.beside))
    if cell_count > MAX_POINT_COUNT and not selection.window:
        caveats.append(_RASTER_CAVEAT)
    if not micrometres_per_unit:
        caveats.append(_NO_SCALE_CAVEAT)
    patient_text = "" if slide["patient"] == slide_id else f" of patient {slide['patient']}"
    return Panel(
        f"Slide {slide_id}{patient_text} has {format_count(cell_count, 'cell')}. Its commonest "
        f"neighbourhood is {neighbourhoods.names[counts.argmax()]} "
        f"({counts.max() / cell_count:.0%}).",
        build_cell_table(context, cell_slice),
        build_figure,
        caveats=caveats,
        click_hint=_CLICK_HINT,
    )


def _read_image(context: AnalysisContext, slide_id: str) -> tuple[Image.Image, Viewport] | None:
    """Return the slide's tissue image and its extent, or None if it has no image."""
    imaging = context.study.imaging
    if slide_id not in imaging.pictures:
        return None
    image = context.study.read_display_image(imaging.pictures[slide_id].file)
    return image, Viewport(*imaging.get_bounds(slide_id))


TISSUE_SPEC: Final = PanelSpec(
    "tissue",
    build=build_tissue_panel,
    title="The slide",
    help="Each dot is a cell at its true position. Two views move together, and Show only applies "
    "to both. With the figure in focus, the arrow keys move, + and − zoom, and 0 shows the whole "
    "slide.",
    disclosure=PanelDisclosure.PATIENT_LEVEL,
)
