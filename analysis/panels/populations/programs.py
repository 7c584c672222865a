"""The panel on the expression programs within the selected populations."""

from collections.abc import Iterator
from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.profiles import plot_weight_heatmap
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.expression_programs import get_program_fit
from nicheboard.analysis.results.population_contrast import (
    format_population_names,
    get_selected_populations,
)

from ..cluster_tables import stack_tables
from ..methods import CitationFormatter, MethodsNote
from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec

_TOP_GENE_COUNT = 8
# A program is stable if its mean cosine similarity over the NMF restarts exceeds this.
_STABILITY_THRESHOLD = 0.9


def build_panel(context: AnalysisContext) -> Panel:
    """Give the gene weights, mean usage and stability of each consensus NMF program."""
    fit = get_program_fit(context)
    weights, stability = fit.weights, fit.programs.stability
    gene_order = np.argsort(-(weights - weights.mean()).to_numpy(), axis=1, kind="stable")
    plotted_genes = pd.unique(gene_order[:, :_TOP_GENE_COUNT].ravel())
    rows = pd.DataFrame(
        {"program": weights.index, "usage": fit.programs.usage.mean(axis=0), "stability": stability}
    )
    population_name = format_population_names(context, get_selected_populations(context))
    return Panel(
        f"{np.sum(stability > _STABILITY_THRESHOLD)} of {format_count(len(weights), 'program')} in "
        f"{population_name} are stable across restarts; {format_count(len(fit.cells), 'cell')}, "
        f"{format_count(len(fit.genes), 'gene')}.",
        stack_tables(rows, "gene", {"weight": weights}),
        lambda: plot_weight_heatmap(weights.iloc[:, plotted_genes], "Weight", ".2f"),
        caveats=[
            "This is consensus NMF of the untransformed values, with each gene scaled to unit "
            "variance. A program is stable if its mean cosine similarity over the restarts is "
            f"over {_STABILITY_THRESHOLD}. If some are unstable, ask for fewer programs."
        ],
    )


def _format_methods(context: AnalysisContext, cite: CitationFormatter) -> Iterator[str]:
    yield f"Expression programs are from consensus NMF {cite('cnmf')}."


PROGRAMS_SPEC: Final = PanelSpec(
    "programs",
    build=build_panel,
    title="Expression programs",
    help="A program is a set of genes that rise and fall together from cell to cell. Each row is a "
    "program, and darker genes have more weight in it. A cell can use several programs.",
    methods=[MethodsNote(_format_methods)],
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.POPULATIONS,
)
