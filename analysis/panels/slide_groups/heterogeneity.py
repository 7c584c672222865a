"""The panel on heterogeneity between the slides of a patient."""

from typing import Final

import pandas as pd

from nicheboard.analysis.core.errors import NotApplicableError, format_count
from nicheboard.analysis.figures.heterogeneity import plot_heterogeneity
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.slide_groups import get_grouped_slides
from nicheboard.analysis.results.wording import format_filters

from ..methods import ABUNDANCE_NOTE, SLIDE_GROUPS_NOTE
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Count the distinct slide groups among each patient's slides."""
    groups_by_patient = get_grouped_slides(context).groupby("patient", sort=False)["group"]
    table = groups_by_patient.agg(slides="size", heterogeneity="nunique").reset_index()
    if table["slides"].max() == 1:
        raise NotApplicableError(
            "Heterogeneity needs patients with several slides; these have one."
        )
    caveats = ["To relate this to outcome, split patients by heterogeneity on the Survival page."]
    if table["slides"].nunique() > 1:
        caveats.append(
            "Patients with more slides can span more groups, so models adjust for that number."
        )
    return Panel(
        f"{(table['heterogeneity'] > 1).sum():,} of {format_count(len(table), 'patient')}"
        f"{format_filters(context)} have slides in more than one group.",
        table,
        lambda: plot_heterogeneity(pd.crosstab(table["heterogeneity"], table["slides"])),
        caveats=caveats,
    )


HETEROGENEITY_SPEC: Final = PanelSpec(
    "heterogeneity",
    build=build_panel,
    title="Heterogeneity within patients",
    help="A patient whose slides all fall in one group has a homogeneous tumour. One whose slides "
    "fall in several has a heterogeneous one.",
    methods=[ABUNDANCE_NOTE, SLIDE_GROUPS_NOTE],
    disclosure=PanelDisclosure.PATIENT_LEVEL,
)
