"""The panel on the usage of expression programs in infiltrating cells."""

from typing import Final

import numpy as np

from nicheboard.analysis.config.defaults import ALPHA, MIN_MEAN_CELLS, SPATIAL_NEIGHBOUR_COUNT
from nicheboard.analysis.core.errors import MissingDataError, format_count
from nicheboard.analysis.figures.populations import plot_paired_bars
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.expression_programs import get_program_fit
from nicheboard.analysis.results.population_contrast import (
    CellContrast,
    build_population_mask,
    find_adjacent_populations,
    format_population_names,
)
from nicheboard.analysis.results.wording import (
    format_p_statement,
    format_significant_count,
    get_most_significant,
)
from nicheboard.analysis.spatial.neighbours import find_nearest_cells
from nicheboard.analysis.stats.differential import compute_q_values

from ..methods import MethodsNote
from ..panel import Panel
from ..rank_direction import format_rank_direction
from ..spec import Dependency, PanelDisclosure, PanelSpec

# A cell has infiltrated if at least this proportion of its nearest cells are partners.
_MIN_PARTNER_PROPORTION = 0.25


def build_panel(context: AnalysisContext) -> Panel:
    """Test each program's usage in the cells that lie among the partners against the rest."""
    fit, partners = get_program_fit(context), find_adjacent_populations(context)
    partner_name = format_population_names(context, partners)
    neighbours = find_nearest_cells(context.study.cohort, SPATIAL_NEIGHBOUR_COUNT, fit.cells)
    partner_proportions = build_population_mask(context, partners)[neighbours].mean(axis=1)
    is_infiltrating = partner_proportions >= _MIN_PARTNER_PROPORTION
    if min(is_infiltrating.sum(), (~is_infiltrating).sum()) < MIN_MEAN_CELLS:
        raise MissingDataError(
            f"{is_infiltrating.sum():,} of these {len(fit.cells):,} cells lie among "
            f"{partner_name}, which leaves nothing to compare. Choose other partners."
        )
    contrast = CellContrast(context, fit.cells, (~is_infiltrating).astype(np.uint8))
    tests = contrast.run_rank_tests(fit.programs.usage)
    tests = tests.assign(q=compute_q_values(tests["p"])).set_axis(
        fit.weights.index.rename("program")
    )

    top_test = get_most_significant(tests)
    summary = format_significant_count(
        int((tests["q"] < ALPHA).sum()),
        format_count(len(tests), "program"),
        "differ",
        f"in the cells that have infiltrated {partner_name}",
    )
    rank_text = format_rank_direction(top_test, ("in the infiltrated cells", "in the rest"))
    mean_usage = tests[["mean", "mean_against"]].set_axis(["Infiltrated", "The rest"], axis=1)
    return Panel(
        f"{summary} is {top_test.name}: {top_test['mean']:.0%} against "
        f"{top_test['mean_against']:.0%}{rank_text}, {format_p_statement('q', top_test['q'])}, "
        f"exploratory; {contrast.sample_size_text}.",
        tests.reset_index(),
        lambda: plot_paired_bars(mean_usage, "Mean usage", ".0%"),
        caveats=[
            f"A cell has infiltrated if at least {_MIN_PARTNER_PROPORTION:.0%} of its "
            f"{SPATIAL_NEIGHBOUR_COUNT} nearest cells are partners. Their signal can spill over "
            "into it. Two-sided Wilcoxon tests, Benjamini-Hochberg q.",
            contrast.caveat,
        ],
    )


PROGRAM_USAGE_SPEC: Final = PanelSpec(
    "program-usage",
    build=build_panel,
    title="Programs in infiltrating cells",
    help="The bars compare the cells that lie among the partners, such as macrophages within "
    "tumour, with the rest of the same populations. A longer bar means a higher usage of the "
    "program.",
    methods=[MethodsNote("Programs' usage was compared by two-sided Wilcoxon tests.")],
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.POPULATIONS,
)
