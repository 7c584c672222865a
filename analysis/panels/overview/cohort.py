"""The panel that counts the cohort's patients, slides, cells and events."""

from typing import Final

import pandas as pd

from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.wording import describe_filter_exclusions, format_patient_filter

from ..panel import Panel, PanelItem
from ..spec import PanelDisclosure, PanelSpec


def build_cohort_panel(context: AnalysisContext) -> Panel:
    """Count the patients, slides, cells, markers, cell types, neighbourhoods and events."""
    cohort, clinical = context.study.cohort, context.study.clinical
    slides = cohort.slides[cohort.slides["patient"].isin(context.patients)]
    counts = {
        "patients": len(context.patients),
        "slides": len(slides),
        "cells": int(slides["cells"].sum()),
        "markers": len(context.run.manifest.markers),
        "cell types": len(cohort.cell_type_names),
        "neighbourhoods": context.k,
    }
    caveats = []
    if clinical and clinical.endpoints:
        outcome = context.outcome.table
        counts["events"] = int(outcome["event"][outcome.index.isin(context.patients)].sum())
        caveats.append(context.outcome.format_summary())
    table = pd.DataFrame({"item": counts.keys(), "count": counts.values()})
    return Panel(
        f"{format_count(counts['patients'], 'patient')}{format_patient_filter(context)} gave "
        f"{format_count(len(slides), 'slide')}, with a median of {slides['cells'].median():,.0f} "
        "cells on a slide.",
        table,
        caveats=caveats,
        left_out=describe_filter_exclusions(context),
        items=build_count_items(table),
    )


def build_count_items(table: pd.DataFrame) -> list[PanelItem]:
    """Return a panel item for each `item` of `table` whose `count` is known and positive."""
    rows = table[table["count"].fillna(0) > 0].itertuples(index=False)
    return [
        PanelItem(f"{count:,}", plural.removesuffix("s") if count == 1 else plural, "count")
        for plural, count in rows
    ]


COHORT_SPEC: Final = PanelSpec(
    "cohort",
    build=build_cohort_panel,
    title="The cohort",
    help="A slide is one piece of tissue, and a patient can have several. A neighbourhood is a "
    "recurring arrangement of cells. An event is a death or relapse: check that the number of "
    "events is what you expect.",
    disclosure=PanelDisclosure.NEEDS_REDACTION,
    in_default_report=True,
)
