"""The panel that shows each slide's group and neighbourhood proportions."""

from collections.abc import Iterator
from typing import Final

import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.defaults import MIN_GROUP_PATIENTS
from nicheboard.analysis.core.errors import format_count, format_list
from nicheboard.analysis.figures.slide_groups import plot_slide_heatmap
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.slide_groups import build_group_memberships, get_grouped_slides
from nicheboard.analysis.results.variables import find_variable
from nicheboard.analysis.results.wording import (
    describe_filter_exclusions,
    describe_slide_exclusions,
    format_filters,
)

from ..methods import ABUNDANCE_NOTE, SLIDE_GROUPS_NOTE
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec

_PROFILE_DESCRIPTIONS = {
    "root-shares": "the square roots of their proportions",
    "root-counts": "the square roots of their counts",
    "log-density": "the logarithms of their counts per area",
    "counts": "their counts",
}


def build_panel(context: AnalysisContext) -> Panel:
    """List each slide's group and proportions, and plot them under the clinical tracks."""
    slides, cohort = get_grouped_slides(context), context.study.cohort
    groups, memberships = slides["group"], build_group_memberships(slides)
    proportions = context.abundances.slide_proportions.loc[slides.index]
    # Without a filter, the table also lists the slides that are too small to have a group.
    table = cohort.slides[["slide", "patient"]].assign(
        group=(groups.cat.codes + 1).astype("Int64"), cells=cohort.slides["cells"]
    )
    if context.patient_conditions or context.slide_conditions:
        table = table.loc[slides.index]

    def build_figure() -> go.Figure:
        traits = [find_variable(context, name, "tracks").values for name in context.tracks]
        tracks = pd.DataFrame({trait.name: trait for trait in traits if trait.index.is_unique})
        return plot_slide_heatmap(
            proportions.set_axis(slides["slide"]), groups, tracks.reindex(slides["patient"])
        )

    group_sizes = groups.value_counts()
    return Panel(
        f"{format_count(len(slides), 'slide')} of {format_count(len(memberships), 'patient')}"
        f"{format_filters(context)} form {context.group_count} groups. The largest has "
        f"{group_sizes.max():,} slides and the smallest {group_sizes.min():,}.",
        table.join(proportions).reset_index(drop=True),
        build_figure,
        caveats=list(_iter_caveats(context, memberships)),
        left_out=[*describe_filter_exclusions(context), *describe_slide_exclusions(context)],
    )


def _iter_caveats(context: AnalysisContext, memberships: pd.DataFrame) -> Iterator[str]:
    profile = context.abundances.profile
    yield (
        f"Slides are grouped by {_PROFILE_DESCRIPTIONS[profile]} of the neighbourhoods, without "
        "clinical data."
    )
    if profile != "root-shares":
        yield "With this profile, slides can fall into groups by their size alone."
    if context.patient_conditions:
        yield "The groups are made before patients are filtered."
    if context.tracks:
        yield "In a clinical track, white means a missing value."
    if small_groups := format_list(memberships.columns[memberships.sum() < MIN_GROUP_PATIENTS]):
        yield f"Too small to test, with under {MIN_GROUP_PATIENTS} patients: {small_groups}."


SLIDES_SPEC: Final = PanelSpec(
    "slides",
    build=build_panel,
    title="Slides by their neighbourhoods",
    help="Each column is a slide and each row a neighbourhood; darker means a larger proportion. "
    "Similar slides are grouped together, under tracks that show their patients' traits.",
    click_help="Click a column to see that slide.",
    methods=[ABUNDANCE_NOTE, SLIDE_GROUPS_NOTE],
    click_target="tissue",
    disclosure=PanelDisclosure.PATIENT_LEVEL,
)
