"""The panel on the locally significant ligand-receptor pairs in each population."""

from typing import Final

from nicheboard.analysis.core.errors import NotApplicableError, format_count
from nicheboard.analysis.figures.profiles import plot_weight_heatmap
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.ligand_receptor import get_ligand_receptor_result

from ..cluster_tables import stack_tables
from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec

_MAX_PLOTTED_PAIRS = 30


def build_panel(context: AnalysisContext) -> Panel:
    """Give the proportion of each population's cells at which each significant pair is active."""
    result, populations = get_ligand_receptor_result(context), context.populations
    local_mask = result.local_mask.loc[:, result.pairs["kept"].to_numpy()]
    if local_mask.empty:
        raise NotApplicableError("No pair is significant, so every cell's score is zero.")
    mask_by_population = local_mask.groupby(populations.cell_labels[result.receivers])
    proportions = mask_by_population.mean()
    rows = populations.build_label_table(proportions.index.to_numpy()).assign(
        cells=mask_by_population.size().to_numpy(), score=proportions.sum(axis=1).to_numpy()
    )
    proportions = proportions.set_axis(list(rows["population_name"]))
    plotted_pairs = proportions.max().nlargest(_MAX_PLOTTED_PAIRS).index
    top_row = rows.iloc[int(rows["score"].argmax())]
    return Panel(
        f"Around a cell of {top_row['population_name']}, {top_row['score']:.2f} of the "
        f"{format_count(local_mask.shape[1], 'significant pair')} are active on average; "
        f"{format_count(top_row['cells'], 'cell')}.",
        stack_tables(rows, "pair", {"share": proportions}),
        lambda: plot_weight_heatmap(proportions[plotted_pairs], "Of its cells", ".0%"),
        caveats=[
            "A pair is active at a cell if its receptor and the surrounding ligand are both high, "
            "beyond 95% of shuffled cells. Select several populations to compare them."
        ],
    )


LIGAND_SCORES_SPEC: Final = PanelSpec(
    "ligand-scores",
    build=build_panel,
    title="Pairs by population",
    help="Each square is the proportion of a population's cells at which that pair is active. A "
    "cell's score is its number of active pairs.",
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.POPULATIONS,
)
