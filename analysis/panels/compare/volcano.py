"""The volcano plot of all features between two groups of patients."""

from collections.abc import Iterator
from typing import Final

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.colours import MUTED_COLOUR, get_neighbourhood_colour
from nicheboard.analysis.config.defaults import ALPHA, PSEUDO_COUNT, PSEUDO_PROPORTION
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.style import format_label
from nicheboard.analysis.figures.volcano import plot_volcano
from nicheboard.analysis.results.comparison import FEATURE_NOUNS, Comparison
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.measures import describe_marker_scale
from nicheboard.analysis.results.wording import (
    EXPLORATORY_CAVEAT,
    SLIDE_LEVEL_CAVEAT,
    format_filters,
    format_significant_count,
    get_most_significant,
)
from nicheboard.analysis.stats.differential import is_opposed_to_means

from ..methods import ABUNDANCE_NOTE, FDR_NOTE, CitationFormatter, MethodsNote, MethodsTopic
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .descriptions import (
    COMPARISON_NOTE,
    annotate_optimal_cutpoint,
    describe_cells,
    describe_optimal_cutpoint,
    format_means,
    format_test_result,
    get_effect_measure,
)


def build_panel(context: AnalysisContext) -> Panel:
    """Test which neighbourhoods, cell types or markers differ between two groups of patients."""
    comparison = Comparison(context)
    tests = comparison.tests
    focus_title, other_title = comparison.group_titles
    return Panel(
        _format_sentence(comparison),
        tests.assign(set=focus_title, against=other_title),
        lambda: _plot_tests(comparison),
        _list_caveats(comparison),
        comparison.exclusion_notes,
        list_click_actions=lambda: _list_click_actions(comparison),
    )


def _format_sentence(comparison: Comparison) -> str:
    context, tests = comparison.context, comparison.tests
    focus_group, other_group = (
        f"{title} ({format_count(len(values), comparison.observation_unit)})"
        for title, values in zip(comparison.group_titles, comparison.group_values, strict=True)
    )
    filters = (", of those" if context.patient_conditions else "") + format_filters(context)
    features = format_count(len(tests), FEATURE_NOUNS[comparison.feature_kind])
    summary = format_significant_count(
        int((tests["q"] < ALPHA).sum()),
        features + describe_cells(comparison),
        "differ",
        f"between {focus_group} and {other_group}{filters}",
    )
    top_result = format_test_result(comparison, get_most_significant(tests))
    return f"{summary} is {top_result}.{describe_optimal_cutpoint(comparison)}"


def _list_caveats(comparison: Comparison) -> list[str]:
    if comparison.observation_unit == "slide":
        caveats = ["As published: Student's t-test, Benjamini-Hochberg q.", SLIDE_LEVEL_CAVEAT]
        pseudocount = f"{PSEUDO_COUNT:g} cell to both counts"
    else:
        caveats = [
            "Each patient counts once, by the mean of their slides (Mann-Whitney test, "
            "Benjamini-Hochberg q, bootstrap interval)."
        ]
        pseudocount = f"{PSEUDO_PROPORTION:.1%} to both proportions"
    if comparison.feature_kind == "markers":
        caveats.append(f"Marker levels are {describe_marker_scale(comparison.context)}.")
    else:
        caveats.append(f"Fold changes add {pseudocount}.")
    if comparison.is_descriptive:
        caveats.append(
            "These groups are derived from the same tissue, so this only describes them."
        )
    else:
        caveats.append(EXPLORATORY_CAVEAT)
    return caveats


def _list_click_actions(comparison: Comparison) -> list[str]:
    return [encode_click_action(feature=key) for key in comparison.feature_keys]


def _plot_tests(comparison: Comparison) -> go.Figure:
    tests = comparison.tests
    effect_column, effect_name = get_effect_measure(comparison)
    points = tests.assign(
        label=np.where(tests["q"] < ALPHA, tests["feature"], comparison.feature_keys),
        effect=tests[effect_column],
        colour=_choose_point_colours(comparison, effect_column),
        note=[format_means(comparison, test) for _, test in tests.iterrows()],
        click_action=_list_click_actions(comparison),
    )
    focus_label, other_label = map(format_label, comparison.group_titles)
    axis_title = f"← higher mean in {other_label} · {effect_name} · higher mean in {focus_label} →"
    log_base = 2 if comparison.context.selection.is_published_form else 10
    figure = plot_volcano(points, axis_title, log_base, comparison.selected_test["feature"])
    return annotate_optimal_cutpoint(figure, comparison)


def _choose_point_colours(comparison: Comparison, effect_column: str) -> NDArray[np.str_]:
    """Colour clusters as elsewhere, and other significant features by the higher-ranked group."""
    tests = comparison.tests
    if comparison.feature_kind in ("neighbourhoods", "populations"):
        return np.array([get_neighbourhood_colour(index) for index in range(len(tests))])
    effects = tests[effect_column].to_numpy()
    is_focus_higher = (effects > 0) ^ is_opposed_to_means(tests["superiority"].to_numpy(), effects)
    group_colours = np.where(is_focus_higher, *comparison.group_colours)
    return np.where(tests["q"] < ALPHA, group_colours, MUTED_COLOUR)


def _format_abundance_methods(context: AnalysisContext, cite: CitationFormatter) -> Iterator[str]:
    # The published form compares slides, so no patient-level abundance is computed.
    if not context.selection.is_published_form:
        yield from ABUNDANCE_NOTE.format_sentences(context, cite)


VOLCANO_SPEC: Final = PanelSpec(
    "volcano",
    build=build_panel,
    title="Differences between two groups of patients",
    help="Each point is a feature. Its side shows which group of patients has the higher mean, and "
    "its height shows the statistical significance of the difference.",
    click_help="Click a point to see it patient by patient.",
    methods=[
        MethodsNote(_format_abundance_methods, MethodsTopic.ABUNDANCE),
        COMPARISON_NOTE,
        FDR_NOTE,
    ],
    click_target="box-plot",
    disclosure=PanelDisclosure.NEEDS_REDACTION,
    in_default_report=True,
)
