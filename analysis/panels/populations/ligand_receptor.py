"""The panel on ligand-receptor pairs between adjacent populations."""

from collections.abc import Iterator
from typing import Final

import plotly.graph_objects as go

from nicheboard.analysis.config.defaults import PAIR_FDR, SPATIAL_NEIGHBOUR_COUNT
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.populations import plot_paired_bars
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.ligand_receptor import (
    MIN_REPLICATE_PATIENTS,
    get_ligand_receptor_result,
)
from nicheboard.analysis.results.population_contrast import (
    find_adjacent_populations,
    format_population_names,
    get_selected_populations,
)
from nicheboard.analysis.results.wording import format_p_statement, format_significant_count
from nicheboard.analysis.stats.local_excess import TREND_CELLS

from ..methods import CitationFormatter, MethodsNote
from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec

_MAX_PLOTTED_PAIRS = 15
_PUBLISHED_CAVEAT = (
    "Cells are shuffled within their slide, as published. Two genes that both follow the tissue's "
    "regions, or that spill between adjacent cells, are also significant: this is no proof of "
    "signalling."
)
_EXCESS_CAVEAT = (
    f"The test is of the excess of Moran's I over its trend with distance among the {TREND_CELLS} "
    "nearest cells, so expression in the same regions does not count as evidence. An association "
    "between adjacent cells can also come from spill-over, and is no proof of signalling."
)
_PATIENT_REPLICATES_CAVEAT = "Each patient counts once (one-sided t-test, Benjamini-Hochberg q)."
_TILE_REPLICATES_CAVEAT = (
    f"With under {MIN_REPLICATE_PATIENTS} patients, tiles of tissue are the replicates, so p and q "
    "do not generalise to other patients."
)


def build_panel(context: AnalysisContext) -> Panel:
    """Test which receptors of the selected populations are associated with ligands of partners."""
    result = get_ligand_receptor_result(context)
    pairs, top_pair = result.pairs, result.pairs.iloc[0]
    effect_text = f"Moran's I {top_pair['moran']:.2f}"
    sample_text = format_count(len(result.receivers), "receiving cell")
    if context.selection.is_published_form:
        sample_text += ", shuffled as published"
        bar_labels = {"moran": "Ligand → receptor"}
        method_caveats = [_PUBLISHED_CAVEAT]
    else:
        effect_text += f", with an excess of {top_pair['excess']:.2f} over the regional trend"
        bar_labels = {"excess": "Excess over the regional trend", "moran": "Total"}
        if result.patient_count:
            sample_text += f" of {format_count(result.patient_count, 'patient')}"
            method_caveats = [_EXCESS_CAVEAT, _PATIENT_REPLICATES_CAVEAT]
        else:
            method_caveats = [_EXCESS_CAVEAT, _TILE_REPLICATES_CAVEAT]

    def build_figure() -> go.Figure:
        top_pairs = pairs.head(_MAX_PLOTTED_PAIRS)
        row_labels = [
            f"{pair} ({format_p_statement('q', q)})"
            for pair, q in zip(top_pairs["pair"], top_pairs["q"], strict=True)
        ]
        bars = top_pairs[list(bar_labels)].rename(columns=bar_labels).set_axis(row_labels)
        return plot_paired_bars(bars, "Bivariate Moran's I", ".2f")

    sender_name = format_population_names(context, find_adjacent_populations(context))
    receiver_name = format_population_names(context, get_selected_populations(context))
    summary = format_significant_count(
        int(pairs["kept"].sum()),
        format_count(len(pairs), "pair"),
        "link",
        f"ligands of {sender_name} to receptors of {receiver_name}",
    )
    return Panel(
        f"{summary} is {top_pair['pair']}: {effect_text}, "
        f"{format_p_statement('q', top_pair['q'])}, exploratory; {sample_text}.",
        pairs,
        build_figure,
        caveats=[
            "A cell's receptor level is correlated with the ligand level of the partners among "
            f"its {SPATIAL_NEIGHBOUR_COUNT} nearest cells. A pair is significant at a false "
            f"discovery rate of {PAIR_FDR}. A complex has the level of its least expressed "
            "subunit.",
            *method_caveats,
        ],
    )


def _format_methods(context: AnalysisContext, cite: CitationFormatter) -> Iterator[str]:
    if context.selection.is_published_form:
        yield "Ligand-receptor pairs were tested by permuting Moran's I."
    else:
        yield (
            "Ligand-receptor pairs were tested for an excess of bivariate Moran's I between "
            "adjacent cells over its linear trend with distance, by one-sided t-tests over "
            "patients or, in a small cohort, over tiles of tissue."
        )


LIGAND_RECEPTOR_SPEC: Final = PanelSpec(
    "ligand-receptor",
    build=build_panel,
    title="Ligand-receptor pairs",
    help="A pair scores highly if cells that express the receptor have neighbours that express the "
    "ligand, more than cells a little farther away do. The selected populations receive, and their "
    "partners send. Swap them for the other direction.",
    methods=[MethodsNote(_format_methods)],
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.POPULATIONS,
)
