"""The panel on the distribution of each clinical trait."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.core.errors import MissingDataError, format_count
from nicheboard.analysis.core.number_formats import round_down
from nicheboard.analysis.data.variable_coding import bin_values, format_cutpoint, is_categorical
from nicheboard.analysis.figures.traits import plot_traits
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.variables import find_variable
from nicheboard.analysis.results.wording import describe_missing_patients, format_patient_filter

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec

_MAX_PLOTTED_TRAITS = 9
_MIN_BIN_COUNT = 3


def build_traits_panel(context: AnalysisContext) -> Panel:
    """Count the patients at each level of each trait, and give the quartiles of numeric traits."""
    columns = get_trait_columns(context)
    patients = next(iter(columns.values())).index
    plotted_traits = select_plotted_traits(context, columns)
    incomplete_count = sum(values.isna().any() for values in columns.values())
    caveats = []
    if len(plotted_traits) < len(columns):
        caveats.append(
            f"The {len(plotted_traits)} most complete traits are shown; the table has all."
        )
    return Panel(
        f"The clinical table gives {format_count(len(columns), 'trait')} of "
        f"{format_count(len(patients), 'patient')}{format_patient_filter(context)}. Traits with "
        f"missing values: {incomplete_count or 'none'}.",
        pd.concat(map(summarise_trait, columns.values()), ignore_index=True),
        lambda: plot_traits(dict(_build_bars(context, columns[name]) for name in plotted_traits)),
        caveats=caveats,
        left_out=describe_missing_patients(context.patients, patients, "with no clinical row"),
        click_hint="A click on a bar keeps only those patients, here and on the clinical pages.",
    )


def get_trait_columns(context: AnalysisContext) -> dict[str, pd.Series]:
    """Return each selected trait that has any value, over the patients who have a clinical row."""
    patients = context.patients[context.patients.isin(context.clinical.patients.index)]
    columns = {}
    for name in context.selection.traits or context.traits:
        variable = find_variable(context, name, "traits")
        if not variable.is_tissue_derived and (values := variable.values.reindex(patients)).count():
            columns[variable.key] = values
    if not columns:
        raise MissingDataError(
            "The clinical table has no traits of these patients. Add columns such as age or stage."
        )
    return columns


def select_plotted_traits(context: AnalysisContext, columns: dict[str, pd.Series]) -> list[str]:
    """Return the traits to plot: all that the selection names, or else the most complete ones."""
    if context.selection.traits:
        return list(columns)
    most_complete = sorted(columns, key=lambda name: -columns[name].count())[:_MAX_PLOTTED_TRAITS]
    return [name for name in columns if name in most_complete]


def bin_trait(context: AnalysisContext, values: pd.Series) -> tuple[pd.Series, list[float]]:
    """Bin a numeric trait at round cut-points. Return the binned values and the cut-points."""
    numbers = context.clinical.patients[str(values.name)][values.index]
    cutpoints = _compute_round_cutpoints(numbers)
    return bin_values(numbers, cutpoints), cutpoints


def summarise_trait(values: pd.Series) -> pd.DataFrame:
    """Return a row per level of a categorical trait, or one with a numeric trait's quartiles."""
    if is_categorical(values):
        rows = _count_levels(values).assign(median=np.nan, q1=np.nan, q3=np.nan)
    else:
        median, q1, q3 = values.quantile([0.5, 0.25, 0.75])
        rows = pd.DataFrame([{"level": "", "patients": values.count(), "share": 1.0}])
        rows = rows.assign(median=median, q1=q1, q3=q3)
    rows.insert(0, "trait", str(values.name))
    return rows.assign(missing=values.isna().sum())


def _count_levels(values: pd.Series) -> pd.DataFrame:
    counts = values.value_counts(sort=False).to_numpy()
    return pd.DataFrame(
        {"level": values.cat.categories, "patients": counts, "share": counts / counts.sum()}
    )


def _build_bars(
    context: AnalysisContext, values: pd.Series
) -> tuple[tuple[str, str], pd.DataFrame]:
    """Return a trait's (name, note) and its bars, each with the filter that a click sets."""
    name, missing_count = str(values.name), int(values.isna().sum())
    notes = [f"{missing_count:,} missing"] if missing_count else []
    if is_categorical(values) and name in context.clinical.levels_by_variable:
        bars = _count_levels(values)
        filters = [[f"{name} = {level}"] for level in bars["level"]]
    else:
        median = context.clinical.patients[name][values.index].median()
        notes.insert(0, f"median {format_cutpoint(median, 3)}")
        bins, cutpoints = bin_trait(context, values)
        bars = _count_levels(bins)
        lower_bounds = [[], *([f"{name} > {cutpoint:.12g}"] for cutpoint in cutpoints)]
        upper_bounds = [*([f"{name} ≤ {cutpoint:.12g}"] for cutpoint in cutpoints), []]
        filters = [lower + upper for lower, upper in zip(lower_bounds, upper_bounds, strict=True)]

    retained_conditions = [
        str(condition) for condition in context.patient_conditions if condition.column != name
    ]
    bars["click_action"] = [
        encode_click_action(where=retained_conditions + conditions) for conditions in filters
    ]
    bars["count_text"] = [
        f"{count:,.0f} ({proportion:.0%})"
        for count, proportion in bars[["patients", "share"]].to_numpy()
    ]
    return (name, ", ".join(notes)), bars[bars["patients"] > 0]


def _compute_round_cutpoints(numbers: pd.Series) -> list[float]:
    """Return evenly spaced round numbers between the 5th and 95th percentiles of `numbers`."""
    low, high = numbers.quantile([0.05, 0.95])
    if low == high:
        return [low]
    step = round_down((high - low) / _MIN_BIN_COUNT)
    multiples = np.arange(np.ceil(low / step), np.floor(high / step) + 1)
    return [float(f"{multiple * step:.12g}") for multiple in multiples]


TRAITS_SPEC: Final = PanelSpec(
    "traits",
    build=build_traits_panel,
    title="Clinical traits",
    help="Each bar counts the patients with one value of a clinical column. Numeric columns are "
    "shown in ranges. The table adds quartiles and the number of missing values.",
    disclosure=PanelDisclosure.NEEDS_REDACTION,
    in_default_report=True,
)
