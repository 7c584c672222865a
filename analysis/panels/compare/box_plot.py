"""The box plot of one feature in two groups of patients."""

from typing import Final

import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.volcano import plot_boxes
from nicheboard.analysis.results.comparison import Comparison
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.measures import describe_marker_scale

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .descriptions import (
    COMPARISON_NOTE,
    annotate_optimal_cutpoint,
    describe_cells,
    describe_optimal_cutpoint,
    format_test_result,
)


def build_panel(context: AnalysisContext) -> Panel:
    """Show the selected feature's value for each patient (or slide) of the two groups."""
    comparison = Comparison(context)
    test, unit = comparison.selected_test, comparison.observation_unit
    feature = test["feature"]
    values_by_group = {
        title: values[feature].dropna()
        for title, values in zip(comparison.group_titles, comparison.group_values, strict=True)
    }
    table = pd.concat(values_by_group, names=["set", unit]).rename("value").reset_index()
    focus_title, other_title = comparison.group_titles
    sentence = (
        f"In {focus_title} ({format_count(test['n'], unit)}) against {other_title} "
        f"({format_count(test['n_against'], unit)}){describe_cells(comparison)}, "
        f"{format_test_result(comparison, test)}.{describe_optimal_cutpoint(comparison)}"
    )
    return Panel(
        sentence,
        table.assign(feature=feature),
        lambda: _plot_feature(comparison, feature, values_by_group),
        [f"Each point is a {unit}."],
        click_hint="A click on the volcano plot picks the feature.",
    )


def _plot_feature(
    comparison: Comparison, feature: str, values_by_group: dict[str, pd.Series]
) -> go.Figure:
    if comparison.feature_kind == "markers":
        scale, axis_title = 1, f"{feature}, {describe_marker_scale(comparison.context)}"
    elif comparison.observation_unit == "slide":
        scale, axis_title = 1, "Cells"
    else:
        scale, axis_title = 100, "Proportion of cells, %"
    scaled_values = {title: scale * values for title, values in values_by_group.items()}
    figure = plot_boxes(scaled_values, comparison.group_colours, axis_title)
    return annotate_optimal_cutpoint(figure, comparison)


BOX_PLOT_SPEC: Final = PanelSpec(
    "box-plot",
    build=build_panel,
    title="One feature, patient by patient",
    help="Each point is a patient. The box spans the interquartile range, and its line is the "
    "median. Check that a difference does not depend on one or two points.",
    methods=[COMPARISON_NOTE],
    disclosure=PanelDisclosure.PATIENT_LEVEL,
)
