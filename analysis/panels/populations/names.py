"""The panel on the populations' names."""

from dataclasses import replace
from typing import Final

from nicheboard.analysis.results.context import AnalysisContext

from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec
from .sizes import build_populations_panel


def build_panel(context: AnalysisContext) -> Panel:
    """Return the "populations" panel with each population's suggested name added to the table."""
    panel = build_populations_panel(context)
    table = panel.table.assign(suggested_name=context.populations.suggested_descriptions)
    return replace(panel, table_source=table)


POPULATION_NAMES_SPEC: Final = PanelSpec(
    "population-names",
    build=build_panel,
    title="The populations as they are now called",
    help="Each bar is a population's percentage of all cells, under the name that it has on every "
    "page.",
    disclosure=PanelDisclosure.NEEDS_REDACTION,
    dependencies=Dependency.POPULATIONS,
)
