"""The text about a `Comparison` that the volcano and box plot panels share."""

from collections.abc import Iterator
from typing import Final

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.core.number_formats import format_interval
from nicheboard.analysis.figures.style import build_corner_annotation
from nicheboard.analysis.results.comparison import Comparison
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.wording import format_p_statement

from ..methods import CitationFormatter, MethodsNote, MethodsTopic
from ..rank_direction import format_rank_direction


def describe_cells(comparison: Comparison) -> str:
    """Return text such as " in cells of type B cell within CN 3", or "" for all cells."""
    cell_type = f" in cells{comparison.cell_type_clause}" if comparison.cell_type_clause else ""
    return cell_type + comparison.neighbourhood_clause


def describe_optimal_cutpoint(comparison: Comparison) -> str:
    """Return a warning on a new line if the outcome chose the cut-point, or else ""."""
    if not comparison.cutpoint_description:
        return ""
    return (
        f"\nThe groups are {comparison.cutpoint_description}. That cut was chosen on the outcome, "
        "so whatever is associated with outcome tends to differ between them."
    )


def annotate_optimal_cutpoint(figure: go.Figure, comparison: Comparison) -> go.Figure:
    """Note in a corner of `figure` if the outcome chose the cut-point, and return the figure."""
    if comparison.cutpoint_description:
        figure.add_annotation(build_corner_annotation(f"Groups: {comparison.cutpoint_description}"))
    return figure


def get_effect_measure(comparison: Comparison) -> tuple[str, str]:
    """Return the column of `comparison.tests` that holds the effect size, and its display name."""
    if comparison.feature_kind == "markers":
        return "difference", "difference"
    return "log2_fold_change", "log₂ fold change"


def format_means(comparison: Comparison, test: pd.Series) -> str:
    """Return the two group means of one row of `comparison.tests`, as "3.1% against 1.2%"."""
    focus_mean = comparison.format_value(test["mean"])
    return f"{focus_mean} against {comparison.format_value(test['mean_against'])}"


def format_test_result(comparison: Comparison, test: pd.Series) -> str:
    """Return the feature, means, effect size and q of one row of `comparison.tests`."""
    effect_column, effect_name = get_effect_measure(comparison)
    if np.isnan(test[effect_column]):
        return f"{test['feature']}, which one of the groups lacks"
    effect = format_interval(test[[effect_column, "ci_low", "ci_high"]], sign="+")
    focus_title, other_title = comparison.group_titles
    rank_clause = format_rank_direction(test, (f"in {focus_title}", f"in {other_title}"))
    qualifier = "descriptive" if comparison.is_descriptive else "exploratory"
    return (
        f"{test['feature']}: a mean of {format_means(comparison, test)}, {effect_name} "
        f"{effect}{rank_clause}, {format_p_statement('q', test['q'])}, {qualifier}"
    )


def _format_methods(context: AnalysisContext, cite: CitationFormatter) -> Iterator[str]:
    if context.selection.is_published_form:
        yield "Slides were compared by two-sided t-tests, as published."
    else:
        yield "Groups of patients were compared by two-sided Mann-Whitney tests."
    if context.selection.split == "best":
        yield "The cut-point between the groups was chosen on the outcome."


COMPARISON_NOTE: Final = MethodsNote(_format_methods, MethodsTopic.GROUP_COMPARISON)
