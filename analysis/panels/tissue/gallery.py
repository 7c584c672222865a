"""The panel that shows thumbnails of the slides in each slide group."""

from typing import Final

import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.core.errors import InputError, format_count
from nicheboard.analysis.figures.gallery import GALLERY_COLUMN_COUNT, plot_gallery
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.slide_groups import get_grouped_slides
from nicheboard.analysis.results.wording import describe_small_slides, format_filters

from ..methods import ABUNDANCE_NOTE, SLIDE_GROUPS_NOTE
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .colour_mapper import describe_cell_filter
from .thumbnails import build_thumbnails

_ROWS_PER_SHEET = 8
_SLIDES_PER_SHEET = _ROWS_PER_SHEET * GALLERY_COLUMN_COUNT


def build_panel(context: AnalysisContext) -> Panel:
    """Show the selected sheet of thumbnails, with the most typical slides of each group first."""
    slides, sheets = _rank_by_typicality(context), split_gallery_sheets(context)
    sheet = sheets[min(context.selection.sheet or 1, len(sheets)) - 1]

    def build_figure() -> go.Figure:
        group_sizes = slides["group"].value_counts()
        sections = [
            f"{group}: {format_count(group_sizes[group], 'slide')}" for group in sheet["group"]
        ]
        captions = ("patient " + sheet["patient"]).where(sheet["patient"] != sheet["slide"], "")
        return plot_gallery(
            *build_thumbnails(context, sheet.assign(section=sections, caption=captions))
        )

    sentence = (
        f"{len(sheet):,} of {format_count(len(slides), 'slide')}{format_filters(context)} are "
        "shown, the most typical of each group first."
    )
    if len(sheet) < len(slides) and not context.selection.group:
        sentence += " Choose a group to see all of its slides."
    return Panel(
        sentence,
        slides.assign(group=slides["group"].cat.codes + 1).reset_index(drop=True),
        build_figure,
        caveats=[
            "Each thumbnail is scaled to fit, so they do not share a scale.",
            *describe_cell_filter(context),
        ],
        left_out=describe_small_slides(context),
        list_click_actions=lambda: [encode_click_action(slide=slide) for slide in slides["slide"]],
        click_hint="A click opens a slide.",
    )


def split_gallery_sheets(context: AnalysisContext) -> list[pd.DataFrame]:
    """Return the slides on each sheet: all of the selected group, or the most typical of each."""
    slides = _rank_by_typicality(context)
    if group_number := context.selection.group:
        slides = slides[slides["group"].cat.codes == group_number - 1]
        if slides.empty:
            raise InputError(f"SG {group_number} has no slide here. Choose another group.")
    elif len(slides) > _SLIDES_PER_SHEET:
        rows_per_group = max(1, _ROWS_PER_SHEET // len(slides["group"].cat.categories))
        slides = slides[slides["rank"] <= rows_per_group * GALLERY_COLUMN_COUNT]
    starts = range(0, len(slides), _SLIDES_PER_SHEET)
    return [slides[start : start + _SLIDES_PER_SHEET] for start in starts]


def _rank_by_typicality(context: AnalysisContext) -> pd.DataFrame:
    """Rank each group's slides by the `distance` of their root proportions from the group mean."""
    root_proportions = context.abundances.slide_proportions**0.5
    centroids = root_proportions.groupby(context.slide_groups, observed=True).transform("mean")
    distances = ((root_proportions - centroids) ** 2).sum(axis=1) ** 0.5
    slides = get_grouped_slides(context).assign(distance=distances)
    slides = slides.sort_values(["group", "distance"], kind="stable")
    return slides.assign(rank=slides.groupby("group", observed=True).cumcount() + 1)


GALLERY_SPEC: Final = PanelSpec(
    "gallery",
    build=build_panel,
    title="Slides by group",
    help="Slides in one group contain the neighbourhoods in similar proportions. The first slides "
    "of each group are those nearest its average.",
    methods=[ABUNDANCE_NOTE, SLIDE_GROUPS_NOTE],
    click_target="tissue",
    disclosure=PanelDisclosure.PATIENT_LEVEL,
)
