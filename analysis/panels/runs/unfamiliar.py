"""The panel on how well a frozen run fits the cohort that it was applied to."""

from typing import Final

import numpy as np

from nicheboard.analysis.config.defaults import NOVELTY_QUANTILE
from nicheboard.analysis.core.errors import format_count, format_list
from nicheboard.analysis.figures.runs import plot_unfamiliar_proportions
from nicheboard.analysis.results.colourings import UNFAMILIAR
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.finding_validation import require_origin
from nicheboard.analysis.results.wording import format_percent

from ..panel import Panel, PanelLink
from ..spec import Dependency, PanelDisclosure, PanelSpec

# The panel warns if a larger proportion of cells is unfamiliar.
_MAX_UNFAMILIAR_PROPORTION = 0.1


def build_panel(context: AnalysisContext) -> Panel:
    """Give each slide's proportion of cells that are unlike the run's training data."""
    origin, cohort, novelty = require_origin(context), context.study.cohort, context.run.novelty
    assert novelty is not None
    counts = np.bincount(cohort.slide_of_cell[novelty > 1], minlength=len(cohort.slides))
    table = cohort.slides.assign(unfamiliar=counts, share=counts / cohort.slides["cells"])
    proportion, expected_proportion = counts.sum() / len(cohort), 1 - NOVELTY_QUANTILE

    source_name = f"{origin.study} (simulated)" if origin.simulated else origin.study
    sentence = (
        f"{format_percent(proportion).capitalize()} of {format_count(len(cohort), 'cell')} are "
        f"unlike the training data from {source_name}, where {expected_proportion:.0%} is expected."
    )
    if proportion > _MAX_UNFAMILIAR_PROPORTION:
        sentence += " This proportion is high, so the labels are less reliable."
    caveats = [
        "A cell is unfamiliar if the distance from its embedding to a sample of the source study "
        f"exceeds a threshold. In that study, {NOVELTY_QUANTILE:.0%} of a typical patient's cells "
        "are within this distance of the other patients' cells. An unfamiliar cell is still "
        "assigned to the nearest neighbourhood.",
        f"Adjacent cells lie {origin.spacing:.2f} times as far apart as in the source study, at a "
        f"scale of {origin.scale:.4g}.",
    ]
    if origin.shifted:
        caveats.append(
            f"These markers differ markedly from the source study: {format_list(origin.shifted)}."
        )
    changes = {"slide": table["slide"].iloc[int(table["share"].argmax())], "colour": UNFAMILIAR}
    return Panel(
        sentence,
        table,
        lambda: plot_unfamiliar_proportions(table, expected_proportion, UNFAMILIAR),
        caveats=caveats,
        links=[PanelLink("See the least familiar slide", "tissue", changes)],
    )


UNFAMILIAR_SPEC: Final = PanelSpec(
    "unfamiliar",
    build=build_panel,
    title="Tissue that the run has never seen",
    help="A frozen run assigns every cell to the nearest of its neighbourhoods, however poor the "
    "fit. Tall bars are slides with tissue or staining that was absent from the training data. The "
    "dashed line is the proportion expected in new patients from the same population.",
    click_target="tissue",
    disclosure=PanelDisclosure.PATIENT_LEVEL,
    dependencies=Dependency.SOURCE_RUN,
)
