"""Suggest filter conditions, reference levels and cut-points, in the syntax of `Selection`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import pandas as pd

from nicheboard.analysis.config.defaults import MAX_CATEGORIES
from nicheboard.analysis.config.selection import SLIDE_GROUPS
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.data.variable_coding import (
    compute_quantile_cutpoints,
    format_cutpoint,
    is_categorical_by_default,
    to_categories,
)
from nicheboard.analysis.stats.slide_groups import format_slide_group_name

from .context import AnalysisContext
from .variables import find_variable

_SIGNIFICANT_DIGITS = 3


def suggest_patient_conditions(context: AnalysisContext) -> Iterator[str]:
    """Yield a condition for each level of a trait, or each side of a numeric trait's median."""
    for name in context.traits:
        levels = context.clinical.levels_by_variable.get(name)
        if levels is None:
            yield from _format_median_conditions(name, context.clinical.patients[name])
        else:
            yield from _format_level_conditions(name, levels)


def suggest_slide_group_conditions(context: AnalysisContext) -> list[str]:
    """Return a condition for having a slide in each group, or [] if there are no slide groups."""
    with suppress(InputError):
        names = map(format_slide_group_name, range(context.group_count))
        return _format_level_conditions(SLIDE_GROUPS, names)
    return []


def suggest_slide_conditions(context: AnalysisContext) -> Iterator[str]:
    """Yield conditions on slide annotations, on cell type percentages, and on traits."""
    slide_columns = context.slide_columns
    for name, column in slide_columns.annotations.items():
        if not is_categorical_by_default(column):
            yield from _format_median_conditions(str(name), column)
        elif column.nunique() <= MAX_CATEGORIES:
            yield from _format_level_conditions(str(name), to_categories(column).cat.categories)
    for cell_type, median in slide_columns.cell_type_percentages.median().items():
        yield f"{cell_type} > {format_cutpoint(median, 2)}%"
    yield from suggest_patient_conditions(context)


def suggest_reference_levels(context: AnalysisContext, names: list[str]) -> Iterator[str]:
    """Yield "variable = level" for each level of the categorical variables among `names`."""
    for name in names:
        with suppress(InputError):
            variable = find_variable(context, name, "")
            if not variable.is_numeric:
                yield from _format_level_conditions(variable.key, variable.values.cat.categories)


def suggest_cutpoints(context: AnalysisContext) -> Iterator[str]:
    """Yield the median, the tertiles and the quartiles of each numeric trait."""
    for name in context.traits:
        if name in context.clinical.levels_by_variable:
            continue
        for bin_count in (2, 3, 4):
            quantiles = [index / bin_count for index in range(1, bin_count)]
            cutpoints = compute_quantile_cutpoints(context.clinical.patients[name], quantiles)
            texts = dict.fromkeys(format_cutpoint(cut, _SIGNIFICANT_DIGITS) for cut in cutpoints)
            yield f"{name} = {', '.join(texts)}"


def _format_level_conditions(name: str, levels: Iterable[str]) -> list[str]:
    return [f"{name} = {level}" for level in levels]


def _format_median_conditions(name: str, column: pd.Series) -> list[str]:
    median = format_cutpoint(compute_quantile_cutpoints(column, [1 / 2])[0], _SIGNIFICANT_DIGITS)
    return [f"{name} ≤ {median}", f"{name} > {median}"]
