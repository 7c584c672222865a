"""The panel on how many patients carry each neighbourhood."""

from typing import Final

import pandas as pd

from nicheboard.analysis.config.defaults import MIN_PRESENCE_PROPORTION
from nicheboard.analysis.core.errors import format_count, format_list
from nicheboard.analysis.figures.profiles import plot_neighbourhood_bars
from nicheboard.analysis.results.cell_sources import compute_source_dominance, find_batch_column
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.neighbourhoods import format_neighbourhood_id
from nicheboard.analysis.results.wording import describe_small_slides, format_slide_filter

from ..cluster_tables import build_neighbourhood_table
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Count each neighbourhood's carriers, and flag those that come mostly from one source."""
    proportions = context.abundances.patient_proportions
    patient_count = len(proportions)
    carrier_counts = (proportions >= MIN_PRESENCE_PROPORTION).sum()
    dominance = compute_source_dominance(context)
    table = build_neighbourhood_table(context).assign(
        patients=carrier_counts.to_numpy(), n=patient_count
    )
    table = table.join(dominance)
    table["cells"] = context.abundances.counts.sum(axis=0)

    batch_column = find_batch_column(context)
    dominated_indices = dominance.index[dominance["mostly_one"].notna()]
    if len(dominated_indices):
        neighbourhood_ids = format_list(map(format_neighbourhood_id, dominated_indices))
        conclusion = f"Mostly from one source, so they may not recur: {neighbourhood_ids}."
    else:
        source_kinds = "slide, patient or batch" if batch_column else "slide or patient"
        conclusion = f"None is mostly from one {source_kinds}."
    notes = [
        f"{count:,} of {patient_count:,}" + ("" if pd.isna(kind) else f" · mostly one {kind}")
        for count, kind in zip(carrier_counts, table["mostly_one"], strict=True)
    ]
    batch_caveat = (
        f'Batches are taken from "{batch_column}".' if batch_column else "No batch column is known."
    )
    return Panel(
        f"The neighbourhoods are carried by {carrier_counts.min():,} to {carrier_counts.max():,} "
        f"of {format_count(patient_count, 'patient')}{format_slide_filter(context)}. {conclusion}",
        table,
        lambda: plot_neighbourhood_bars(carrier_counts, notes, "Patients who carry it"),
        caveats=[
            f"A patient carries a neighbourhood that is {MIN_PRESENCE_PROPORTION:.0%} of their "
            "cells or more. A neighbourhood is mostly from one source if that source contributes "
            "over half of its cells, beyond the source's proportion of all cells.",
            batch_caveat,
        ],
        left_out=describe_small_slides(context),
    )


CARRIERS_SPEC: Final = PanelSpec(
    "carriers",
    build=build_panel,
    title="How many patients carry each neighbourhood?",
    help="A neighbourhood that many patients carry is likely to occur in another cohort. One that "
    "comes from a single slide may be specific to that tumour, or an artefact.",
    click_target="typical-slides",
    disclosure=PanelDisclosure.NEEDS_REDACTION,
)
