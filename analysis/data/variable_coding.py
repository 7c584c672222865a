"""Code a clinical variable as categorical, numeric, or numeric and binned at cut-points."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import MAX_CATEGORIES, MAX_NUMBERS_AS_CATEGORIES
from nicheboard.analysis.core.arrays import build_categorical
from nicheboard.analysis.core.errors import InputError, format_list

from .endpoints import to_labels


def is_categorical(variable: pd.Series) -> bool:
    """Return whether `variable` has a categorical dtype."""
    return isinstance(variable.dtype, pd.CategoricalDtype)


def is_categorical_by_default(column: pd.Series) -> bool:
    """Return whether `column` is text, or has at most `MAX_NUMBERS_AS_CATEGORIES` integers."""
    if not pd.api.types.is_numeric_dtype(column):
        return True
    values = column.dropna().unique()
    return len(values) <= MAX_NUMBERS_AS_CATEGORIES and not np.any(np.mod(values, 1))


def to_categories(column: pd.Series) -> pd.Series:
    """Return `column` as a categorical of strings, with the levels sorted by value."""
    values = column.dropna().drop_duplicates().sort_values()
    if len(values) > MAX_CATEGORIES:
        cause = (
            f'"{column.name}" holds {len(values)} different values, and at most {MAX_CATEGORIES} '
            "can be compared."
        )
        text_values = values[pd.to_numeric(values.astype(object), errors="coerce").isna()]
        if text_values.empty:
            raise InputError(f"{cause} Bin it at cut-points instead.", options=["cuts"])
        raise InputError(
            f"{cause} If it should be a number, correct the entries that are not "
            f"({format_list(text_values, 3)})."
        )
    return to_labels(column).astype(pd.CategoricalDtype(pd.Index(to_labels(values))))


def require_numeric(column: pd.Series, option: str) -> pd.Series:
    """Return `column` if it is numeric, or else raise an error on the Python keyword `option`."""
    if not pd.api.types.is_numeric_dtype(column):
        raise InputError(
            f'"{column.name}" holds text, not numbers. Remove it from the variables that are '
            "binned or treated as numeric.",
            options=[option],
        )
    return column


def format_cutpoint(value: float, digits: int) -> str:
    """Return `value` with at most `digits` significant digits and no exponent."""
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def bin_values(
    values: pd.Series,
    cuts: Iterable[float],
    format_value: Callable[[float, int], str] = format_cutpoint,
) -> pd.Series:
    """Bin `values` at `cuts` into categories such as "≤ 50", "> 50 to 70" and "> 70".

    `format_value` takes a cut-point and a number of significant digits, which is increased from 4
    until all labels differ.
    """
    cutpoints = np.unique(list(cuts))
    if len(cutpoints) >= MAX_CATEGORIES:
        raise InputError(f'"{values.name}" can have {MAX_CATEGORIES - 1} cut-points. Give fewer.')
    digits = next(
        digit_count
        for digit_count in range(4, 18)
        if len({format_value(cutpoint, digit_count) for cutpoint in cutpoints}) == len(cutpoints)
    )
    labels = [format_value(cutpoint, digits) for cutpoint in cutpoints]
    names = [
        f"≤ {labels[0]}",
        *(f"> {low} to {high}" for low, high in pairwise(labels)),
        f"> {labels[-1]}",
    ]
    codes = np.where(values.isna(), -1, np.searchsorted(cutpoints, values))
    return pd.Series(build_categorical(codes, names), values.index, name=values.name)


def compute_quantile_cutpoints(values: pd.Series, quantiles: Iterable[float]) -> list[float]:
    """Return the `quantiles` of `values`, lowered where ties would leave the top bin empty."""
    distinct_values = np.unique(values.dropna())
    if len(distinct_values) < 2:
        return [float(distinct_values.max(initial=0))]
    cuts = np.quantile(values.dropna(), list(quantiles))
    return [float(cut if cut < distinct_values[-1] else distinct_values[-2]) for cut in cuts]


def set_reference_level(variable: pd.Series, level: str) -> pd.Series:
    """Return `variable` with `level` as its first category, which models use as the reference."""
    other_levels = [category for category in variable.cat.categories if category != level]
    return variable.cat.reorder_categories([level, *other_levels])
