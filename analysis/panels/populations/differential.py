"""The panel on differential expression between populations."""

from collections.abc import Iterator
from typing import Final

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.colours import ACCENT_COLOUR, HIGHLIGHT_COLOUR, MUTED_COLOUR
from nicheboard.analysis.config.defaults import ALPHA, MIN_LOG_FOLD_CHANGE
from nicheboard.analysis.core.arrays import FloatArray, IntArray, Matrix, iter_chunks, to_dense
from nicheboard.analysis.core.errors import MissingDataError, format_count
from nicheboard.analysis.figures.style import format_label
from nicheboard.analysis.figures.volcano import plot_volcano
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.measures import describe_marker_scale
from nicheboard.analysis.results.population_contrast import (
    CellContrast,
    build_population_mask,
    find_related_populations,
    format_population_names,
    get_selected_populations,
)
from nicheboard.analysis.results.wording import (
    format_p_statement,
    format_significant_count,
    get_most_significant,
)
from nicheboard.analysis.stats.moderated_t_test import run_paired_test, run_two_sample_test

from ..methods import CitationFormatter, MethodsNote
from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec

CIRCULARITY_CAVEAT: Final = (
    "The populations were derived from these markers, so the results describe them and are not "
    "independent evidence."
)
_CHUNK_VALUE_COUNT = 2**22


def build_panel(context: AnalysisContext) -> Panel:
    """Test each marker in the selected populations against their partners, by moderated t-test."""
    selected, partners = get_selected_populations(context), find_related_populations(context)
    masks = [build_population_mask(context, selected), build_population_mask(context, partners)]
    contrast = CellContrast(context, slice(None), np.select(masks, [0, 1], 2))
    tests = _run_tests(contrast, context.run.expression)
    tests.insert(0, "feature", context.run.manifest.markers)
    tests["marked"] = (tests["q"] < ALPHA) & (tests["difference"].abs() > MIN_LOG_FOLD_CHANGE)

    selected_name = format_population_names(context, selected)
    partner_name = format_population_names(context, partners)

    def build_figure() -> go.Figure:
        direction_colours = np.where(tests["difference"] > 0, HIGHLIGHT_COLOUR, ACCENT_COLOUR)
        points = tests.assign(
            label=tests["feature"],
            effect=tests["difference"],
            colour=np.where(tests["marked"], direction_colours, MUTED_COLOUR),
            note=tests["difference"].map("{:+.2f}".format),
        )
        left, right = format_label(partner_name, 30), format_label(selected_name, 30)
        return plot_volcano(
            points, f"← more in {left} · log fold change · more in {right} →", 10, None
        )

    marked_tests = tests[tests["marked"]]
    top_test = get_most_significant(tests if marked_tests.empty else marked_tests)
    summary = format_significant_count(
        len(marked_tests),
        format_count(len(tests), "marker"),
        "differ",
        f"between {selected_name} and {partner_name}",
    )
    return Panel(
        f"{summary} is {top_test['feature']}: {top_test['difference']:+.2f}, "
        f"{format_p_statement('q', top_test['q'])}, descriptive; {contrast.sample_size_text}.",
        tests,
        build_figure,
        caveats=[
            f"A marker is highlighted if q < {ALPHA} and its absolute log fold change exceeds "
            f"{MIN_LOG_FOLD_CHANGE}. The log fold change is the difference of means "
            f"{describe_marker_scale(context)}. Moderated t-tests, Benjamini-Hochberg q.",
            contrast.caveat,
            CIRCULARITY_CAVEAT,
        ],
    )


def _run_tests(contrast: CellContrast, expression: Matrix) -> pd.DataFrame:
    """Run limma's test on the patients' paired means if possible, or else on the cells."""
    if contrast.is_paired:
        return run_paired_test(np.subtract(*contrast.compute_patient_means(expression)))
    first_cells, second_cells = (
        np.flatnonzero(contrast.group_of_cell == group) for group in (0, 1)
    )
    if len(first_cells) + len(second_cells) <= 2:
        raise MissingDataError("These populations have too few cells to compare. Choose others.")
    return run_two_sample_test(
        _compute_moments(expression, first_cells), _compute_moments(expression, second_cells)
    )


def _compute_moments(expression: Matrix, cells: IntArray) -> tuple[int, FloatArray, FloatArray]:
    """Return the count of `cells`, and each gene's mean and sum of squared deviations in them."""
    gene_count = expression.shape[1]
    counts, sums, square_sums = np.zeros((3, gene_count))
    for rows in iter_chunks(len(cells), _CHUNK_VALUE_COUNT // gene_count):
        values = to_dense(expression[cells[rows]]).astype(np.float64)
        counts += np.isfinite(values).sum(axis=0)
        sums += np.nansum(values, axis=0)
        square_sums += np.nansum(values**2, axis=0)
    means = sums / np.where(counts > 0, counts, np.nan)
    return len(cells), means, (square_sums - sums * means).clip(0)


def _format_methods(context: AnalysisContext, cite: CitationFormatter) -> Iterator[str]:
    yield f"Populations were compared by moderated t-tests {cite('limma')}."


DIFFERENTIAL_SPEC: Final = PanelSpec(
    "differential",
    build=build_panel,
    title="Populations against their relatives",
    help="Each point is a marker. Those to the right are higher in the selected populations, and "
    "those to the left in their partners. The higher a point, the more consistent the difference.",
    methods=[MethodsNote(_format_methods)],
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.POPULATIONS,
)
