"""The panel on the stability of the clustering at each number of neighbourhoods."""

from typing import Final

from nicheboard.analysis.clustering.stability import find_candidate_ks
from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.defaults import LEVELS
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.stability import plot_stability
from nicheboard.analysis.results.context import AnalysisContext

from ..cluster_tables import build_stability_table
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Give the stability at each k of the sweep, with the candidates and the suggested k."""
    level, selection = context.level_summary, context.selection
    candidates = find_candidate_ks(level.stability)
    explained_variance = sum(context.run.manifest.explained[selection.unit][: level.dimensions])
    return Panel(
        f"The suggestion at the {LEVELS[selection.level]} level is {level.suggested_k} "
        f"neighbourhoods. This level keeps {format_count(level.dimensions, 'dimension')} of the "
        f"{selection.unit} embeddings, with {explained_variance:.0%} of their variance.",
        build_stability_table("k", level.stability, level.suggested_k),
        lambda: plot_stability(level.stability, candidates, context.k, "neighbourhoods", "k"),
        caveats=[
            "Stability is the agreement with the clusterings that have one neighbourhood more and "
            "one fewer (Fowlkes-Mallows index). The suggestion does not use outcomes."
        ],
        list_click_actions=lambda: [encode_click_action(k=k) for k in level.stability],
        click_hint="A click on the curve picks k.",
    )


STABILITY_SPEC: Final = PanelSpec(
    "stability",
    build=build_panel,
    title="How many neighbourhoods?",
    help="There is no single true number of neighbourhoods. At a peak of this curve they change "
    "little when one is added or removed, which makes that number a reasonable choice.",
    disclosure=PanelDisclosure.TISSUE_ONLY,
)
