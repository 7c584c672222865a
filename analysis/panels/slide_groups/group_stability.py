"""The panel on the stability of the slide groups at each number of groups."""

from typing import Final

from nicheboard.analysis.clustering.stability import find_candidate_ks
from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.defaults import MIN_GROUP_PATIENTS
from nicheboard.analysis.figures.stability import plot_stability
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.wording import format_slide_count

from ..cluster_tables import build_stability_table
from ..methods import ABUNDANCE_NOTE, SLIDE_GROUPS_NOTE
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Give the stability at each group count, with the candidates and the suggested count."""
    sweep = context.abundances.group_sweep
    stability, candidates = sweep.stability, find_candidate_ks(sweep.stability)
    caveats = [
        "Stability is the agreement with the groupings that have one group more and one fewer "
        "(Fowlkes-Mallows index). The suggestion does not use outcomes."
    ]
    if not context.selection.is_published_form:
        caveats.append(
            f"A number is suggested only if each group has at least {MIN_GROUP_PATIENTS} patients "
            "and a tenth of all patients. If no number qualifies, the suggestion is 2."
        )
    return Panel(
        f"The suggestion for {format_slide_count(context)} is {sweep.suggested_count} groups.",
        build_stability_table("groups", stability, sweep.suggested_count),
        lambda: plot_stability(
            stability, candidates, context.group_count, "slide groups", "groups"
        ),
        caveats=caveats,
        list_click_actions=lambda: [encode_click_action(groups=count) for count in stability],
        click_hint="A click on the curve picks the number.",
    )


GROUP_STABILITY_SPEC: Final = PanelSpec(
    "group-stability",
    build=build_panel,
    title="How many slide groups?",
    help="At a peak of this curve, the slide groups change little when one is added or removed.",
    methods=[ABUNDANCE_NOTE, SLIDE_GROUPS_NOTE],
    disclosure=PanelDisclosure.TISSUE_ONLY,
)
