"""The panel that shows the slides with the highest proportion of a neighbourhood."""

from dataclasses import replace
from typing import Final

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.defaults import MIN_PRESENCE_PROPORTION
from nicheboard.analysis.config.selection import NEIGHBOURHOOD
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.figures.gallery import GALLERY_COLUMN_COUNT, plot_gallery
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.neighbourhoods import format_neighbourhood_id
from nicheboard.analysis.results.wording import (
    describe_small_slides,
    format_percent,
    format_slide_count,
)

from ..panel import Panel, PanelLink
from ..spec import PanelDisclosure, PanelSpec
from ..tissue.thumbnails import build_thumbnails

_MAX_SLIDES = 2 * GALLERY_COLUMN_COUNT


def build_panel(context: AnalysisContext) -> Panel:
    """List the typical slides of every neighbourhood, and show those of the selected one."""
    neighbourhoods, selected_index = context.neighbourhoods, context.neighbourhood_index
    name = neighbourhoods.names[selected_index]
    proportions = context.abundances.slide_proportions.to_numpy()
    slides = context.slides.table[["slide", "patient"]]
    rankings = [
        _select_typical_slides(slides.assign(index=index, share=proportions[:, index]))
        for index in range(neighbourhoods.k)
    ]
    plotted_slides = rankings[selected_index]
    if plotted_slides.empty:
        raise MissingDataError(
            f"{name} is on none of these slides. Choose another, or a wider subset."
        )
    rows = pd.concat(rankings, ignore_index=True)
    table = neighbourhoods.build_label_table(rows["index"].to_numpy()).join(
        rows.drop(columns="index")
    )
    captions = [f"{format_percent(proportion)} of cells" for proportion in plotted_slides["share"]]

    def build_figure() -> go.Figure:
        cell_filter = _build_cell_filter(selected_index)
        selection = context.selection.with_changes(colour=None, only=cell_filter)
        sections, colours = build_thumbnails(
            replace(context, selection=selection),
            plotted_slides.assign(section="", caption=captions),
        )
        return plot_gallery(
            sections, replace(colours, legend_entries=()), colour=None, only=cell_filter
        )

    links = []
    if context.study.clinical and context.study.clinical.endpoints:
        neighbourhood_id = format_neighbourhood_id(selected_index)
        links.append(
            PanelLink(f"Survival by {neighbourhood_id}", "kaplan-meier", {"by": neighbourhood_id})
        )
    presence_count = np.sum(proportions[:, selected_index] >= MIN_PRESENCE_PROPORTION)
    return Panel(
        f"{name} has {MIN_PRESENCE_PROPORTION:.0%} of the cells or more on {presence_count:,} of "
        f"{format_slide_count(context)}. It is most abundant on slide "
        f"{plotted_slides['slide'].iloc[0]}, with {captions[0]}.",
        table,
        build_figure,
        caveats=["Each patient is represented by the slide with the highest proportion."],
        left_out=describe_small_slides(context),
        list_click_actions=lambda: [
            encode_click_action(slide=slide, colour=None, only=_build_cell_filter(index))
            for slide, index in zip(rows["slide"], rows["index"], strict=True)
        ],
        links=links,
        click_hint="A click opens a slide.",
    )


def _select_typical_slides(slides: pd.DataFrame) -> pd.DataFrame:
    """Return the `slides` with the highest `share`, one per patient.

    If no slide reaches `MIN_PRESENCE_PROPORTION`, those at the positive maximum are returned.
    """
    min_proportion = float(np.clip(slides["share"].max(), 1e-12, MIN_PRESENCE_PROPORTION))
    slides = slides[slides["share"] >= min_proportion]
    slides = slides.sort_values("share", ascending=False, kind="stable")
    return slides.drop_duplicates("patient").head(_MAX_SLIDES)


def _build_cell_filter(neighbourhood_index: int) -> list[str]:
    """Return the value of the selection's `only` field that highlights one neighbourhood."""
    return [f"{NEIGHBOURHOOD} = {format_neighbourhood_id(neighbourhood_index)}"]


TYPICAL_SLIDES_SPEC: Final = PanelSpec(
    "typical-slides",
    build=build_panel,
    title="A neighbourhood's most typical slides",
    help="These are the slides with the highest proportion of this neighbourhood. It is in colour, "
    "and all other cells are grey. Use its shape and borders to decide what to call it.",
    click_target="tissue",
    disclosure=PanelDisclosure.PATIENT_LEVEL,
)
