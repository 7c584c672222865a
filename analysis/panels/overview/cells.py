"""The panel whose table has a row for every cell."""

from typing import Final

from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.results.context import AnalysisContext

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from ..tissue.cell_table import build_cell_table


def build_panel(context: AnalysisContext) -> Panel:
    """List every cell with its neighbourhood, in the order of the input."""
    cell_count = len(context.study.cohort)
    sentence = f"{format_count(cell_count, 'cell')} in {context.k} neighbourhoods."
    return Panel(sentence, build_cell_table(context, slice(0, cell_count)))


CELLS_SPEC: Final = PanelSpec(
    "cells",
    build=build_panel,
    title="All cells",
    help="This table has one row for each cell, in the order of your file, with its neighbourhood. "
    "Download it to continue the analysis in another program.",
    disclosure=PanelDisclosure.PATIENT_LEVEL,
)
