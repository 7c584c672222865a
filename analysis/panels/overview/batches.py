"""The panel on batch effects in the slides' neighbourhood proportions."""

from typing import Final

import numpy as np

from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.quality import plot_batches
from nicheboard.analysis.results.cell_sources import suggest_batch_correction
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.data_quality import estimate_batch_effect

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Plot the slides on two principal components of their root proportions, coloured by batch."""
    effect = estimate_batch_effect(context)
    slides = context.slides.table.loc[effect.batches.index, ["slide", "patient"]]
    root_proportions = context.abundances.slide_proportions.loc[slides.index].to_numpy() ** 0.5
    centred = root_proportions - root_proportions.mean(axis=0)
    scores = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T
    if corrected_column := context.run.manifest.settings.batch:
        correction_caveat = f'The run was corrected for "{corrected_column}".'
    else:
        suggestion = suggest_batch_correction(context, str(effect.batches.name))
        correction_caveat = f"The run was not corrected.{suggestion}"
    return Panel(
        f"{effect} The points are {format_count(len(slides), 'slide')}.",
        slides.assign(batch=effect.batches, pc_1=scores[:, 0], pc_2=scores[:, 1]),
        lambda: plot_batches(scores, effect.batches, slides["slide"]),
        caveats=[
            "Slides with similar neighbourhood proportions lie close together. A patient counts "
            "once in each batch, and p is from a permutation test. If the batches differ, stratify "
            "clinical comparisons by batch.",
            correction_caveat,
        ],
    )


BATCHES_SPEC: Final = PanelSpec(
    "batches",
    build=build_panel,
    title="Slides by batch",
    help="Each point is a slide, positioned by its neighbourhood proportions. If the colours mix, "
    "the batches are similar. If they separate, a finding could be due to how the slides were "
    "prepared.",
    click_target="tissue",
    disclosure=PanelDisclosure.PATIENT_LEVEL,
)
