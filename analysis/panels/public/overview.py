"""The public forms of the panels that describe the cohort."""

from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import ALPHA, MIN_GROUP_PATIENTS, MIN_PRESENCE_PROPORTION
from nicheboard.analysis.core.errors import MissingDataError, SmallGroupError, format_list
from nicheboard.analysis.data.variable_coding import is_categorical
from nicheboard.analysis.figures.profiles import plot_neighbourhood_bars
from nicheboard.analysis.figures.traits import plot_traits
from nicheboard.analysis.privacy.disclosure import PanelCounts
from nicheboard.analysis.privacy.ledger import is_small_count
from nicheboard.analysis.privacy.redacted_study import RedactedStudy
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.wording import get_most_significant

from ..overview.cohort import build_count_items
from ..overview.traits import bin_trait, get_trait_columns, select_plotted_traits, summarise_trait
from ..panel import Panel
from ..slide_groups.enrichment import build_enrichment_panel
from .count_masks import WITHHELD, mask_column
from .curves import SMALL_GROUP_CAVEAT
from .survival_models import record_model_size


def redact_cohort(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Withhold the patient count (with slides and cells) and the event count, unless admitted."""
    table = panel.table
    (has_size,) = counts.admit_patients([context.patients])
    withheld_items = [] if has_size else ["patients", "slides", "cells"]
    if "events" in table["item"].array:
        outcome = context.outcome.table
        _, (has_events,) = counts.admit_outcomes([outcome[outcome.index.isin(context.patients)]])
        if not has_events:
            withheld_items.append("events")
    table = table.assign(count=mask_column(table["count"], ~table["item"].isin(withheld_items)))
    counts.slide_counts |= set(table["count"][table["item"] == "slides"].dropna())
    return replace(
        panel,
        sentence=panel.sentence if has_size else "The filter's size is withheld.",
        table_source=table,
        items=build_count_items(table),
    )


def redact_findings(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Withhold the counts behind a slide group's enrichment, and its p, which determines them."""
    table = panel.table
    if (table["kind"] == "outcome").any():
        with suppress(MissingDataError):
            record_model_size(panel, context, counts)
    is_enrichment = table["kind"] == "slide group"
    verdicts = np.where(table["corrected_p"] < ALPHA, f"q < {ALPHA}.", f"q ≥ {ALPHA}.")
    items = [
        replace(item, text=str(verdict)) if is_withheld else item
        for item, verdict, is_withheld in zip(panel.items, verdicts, is_enrichment, strict=True)
    ]
    table = table.assign(
        p=table["p"].mask(is_enrichment),
        corrected_p=table["corrected_p"].mask(is_enrichment),
        detail=table["detail"].mask(is_enrichment, ""),
    )
    names_small_group = bool(is_enrichment.any() and _is_top_enrichment_small(context))
    row_mask = ~(is_enrichment & names_small_group)
    return replace(
        panel,
        table_source=table[row_mask],
        items=list(compress(items, row_mask)),
        caveats=[*panel.caveats, *describe_withheld_traits(context)],
    )


def redact_traits(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Drop the small levels, and withhold the counts that would reveal them by subtraction."""
    columns = get_trait_columns(context)
    counts.admit_patients([next(iter(columns.values())).index])
    columns = {
        name: values for name, values in columns.items() if values.count() >= MIN_GROUP_PATIENTS
    }
    if not columns:
        raise SmallGroupError(f"{SMALL_GROUP_CAVEAT} Choose a wider filter.")
    summaries = {name: _redact_summary(values, counts) for name, values in columns.items()}
    bar_tables = {}
    for name in select_plotted_traits(context, columns):
        rows = summaries[name]
        if not is_categorical(columns[name]):
            bins, _ = bin_trait(context, columns[name])
            rows = _redact_summary(bins, counts)
        if len(rows):
            proportions = rows["patients"].astype(float).fillna(0) / len(counts.disclosure.patients)
            labels = _format_counts(rows["patients"])
            bar_tables[name, ""] = rows.assign(share=proportions, count_text=labels)
    caveat = f"{SMALL_GROUP_CAVEAT} A count that would give one by subtraction is withheld."
    return replace(
        panel,
        table_source=pd.concat(summaries.values(), ignore_index=True),
        build_figure=(lambda: plot_traits(bar_tables)) if bar_tables else None,
        caveats=[caveat, *panel.caveats, *describe_withheld_traits(context)],
    )


def redact_carriers(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Withhold the number of patients with each neighbourhood, unless admitted."""
    proportions = context.abundances.patient_proportions
    counts.admit_patients([proportions.index])
    carrier_counts = _count_admitted_carriers(proportions >= MIN_PRESENCE_PROPORTION, counts)
    labels = _format_counts(carrier_counts)
    return replace(
        panel,
        sentence="These are the numbers of patients who carry each neighbourhood.",
        table_source=panel.table.assign(patients=carrier_counts.array),
        build_figure=lambda: plot_neighbourhood_bars(
            carrier_counts.astype(float), labels, "Patients who carry it"
        ),
    )


def redact_populations(panel: Panel, context: AnalysisContext, counts: PanelCounts) -> Panel:
    """Withhold the number of patients with each population, unless admitted."""
    cells_by_slide = pd.DataFrame(context.populations.slide_counts)
    is_carrier = cells_by_slide.groupby(context.study.cohort.slides["patient"]).any()
    carrier_counts = _count_admitted_carriers(is_carrier, counts)
    return replace(panel, table_source=panel.table.assign(patients=carrier_counts.array))


def describe_withheld_traits(context: AnalysisContext) -> list[str]:
    """Return a caveat on the traits that a redacted study lacks, if there are any."""
    study = context.study
    if not isinstance(study, RedactedStudy) or not study.withheld_traits:
        return []
    names = format_list(study.withheld_traits)
    return [f"Traits that could identify patients are excluded: {names}."]


def _is_top_enrichment_small(context: AnalysisContext) -> bool:
    """Return whether the most significant enrichment involves a small slide group or level."""
    test = get_most_significant(build_enrichment_panel(context).table)
    return bool(is_small_count([test["n_group"], test["n_trait"]]).any())


def _count_admitted_carriers(is_carrier: pd.DataFrame, counts: PanelCounts) -> pd.Series:
    """Sum each column of a (patients, clusters) mask. A count that is not admitted is missing."""
    is_admitted = [
        counts.admit_patients([is_carrier.index[mask]])[0] for _, mask in is_carrier.items()
    ]
    return mask_column(is_carrier.sum(), is_admitted)


def _redact_summary(values: pd.Series, counts: PanelCounts) -> pd.DataFrame:
    """Return the summary rows of one trait, without small levels and with the admitted counts."""
    rows = summarise_trait(values)
    groups = [values.index[values.notna()]]
    if is_categorical(values):
        groups = [values.index[values == level] for level in rows["level"]]
    is_admitted = counts.admit_patients(groups)
    # A proportion, or the number of missing values, would reveal the trait's total.
    has_total = all(is_admitted) and counts.disclosure.ledger.admit_group(values.index)
    # A quantile is one patient's value, so enough others must lie on each side of it.
    for column, part_count in (("median", 2), ("q1", 4), ("q3", 4)):
        if values.count() < part_count * MIN_GROUP_PATIENTS:
            rows[column] = np.nan
    is_large = (rows["patients"] > 0) & ~is_small_count(rows["patients"])
    return rows.assign(
        patients=mask_column(rows["patients"], is_admitted),
        share=rows["share"] if has_total else np.nan,
        missing=mask_column(rows["missing"], [has_total] * len(rows)),
    )[is_large]


def _format_counts(counts: pd.Series) -> list[str]:
    return [WITHHELD if pd.isna(count) else f"{count:,}" for count in counts]
