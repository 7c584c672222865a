"""The panel on how neighbourhoods split from each level to the next."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.defaults import LEVELS
from nicheboard.analysis.core.arrays import IntArray, compute_contingency_table
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.flow import MIN_FLOW_PROPORTION, FlowLevel, plot_level_flow
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.neighbourhoods import NeighbourhoodClustering

from ..panel import LazyTable, Panel
from ..spec import PanelDisclosure, PanelSpec

# A neighbourhood splits if its largest part at the next level is a smaller proportion than this.
_MIN_INTACT_PROPORTION = 0.8


def build_panel(context: AnalysisContext) -> Panel:
    """Count the cells that each neighbourhood shares with each one of the next level.

    The sentence and the figure use the run's stored sample. The table counts every cell.
    """
    clusterings = [context.with_level(level).neighbourhoods for level in LEVELS]
    flows = [
        compute_contingency_table(coarse.sample_labels, fine.sample_labels, (coarse.k, fine.k))
        for coarse, fine in pairwise(clusterings)
    ]
    flow_levels = [_build_flow_level(clustering) for clustering in clusterings]

    step = min(list(LEVELS).index(context.selection.level), len(flows) - 1)
    counts = flows[step]
    coarse, fine = clusterings[step : step + 2]
    split_count = int(np.sum(counts.max(axis=1) < _MIN_INTACT_PROPORTION * counts.sum(axis=1)))
    cell_count = len(context.study.cohort)
    sample_text = f"an even sample of {counts.sum():,} of " if counts.sum() < cell_count else ""
    return Panel(
        f"Of the {coarse.k} neighbourhoods at the {LEVELS[coarse.level]} level, "
        f"{split_count or 'none'} {'split' if split_count > 1 else 'splits'} at the "
        f"{LEVELS[fine.level]} level ({sample_text}{format_count(cell_count, 'cell')}).",
        LazyTable(sum(flow.size for flow in flows), lambda: _build_table(clusterings)),
        lambda: plot_level_flow(flow_levels, flows),
        caveats=[
            f"A neighbourhood splits if under {_MIN_INTACT_PROPORTION:.0%} of its cells stay "
            "together.",
            "Each level has its suggested k, unless you chose one.",
            "Numbers and colours are by size within a level, so they do not match across levels.",
            f"The figure omits flows that are under {MIN_FLOW_PROPORTION:.0%} of the "
            "neighbourhoods at both ends. The table includes them, and counts every cell.",
        ],
        click_hint="A click opens a neighbourhood.",
    )


def _build_flow_level(clustering: NeighbourhoodClustering) -> FlowLevel:
    level, k = clustering.level, clustering.k
    return FlowLevel(
        title=f"{LEVELS[level]}, k = {k}",
        names=clustering.names,
        cell_counts=np.bincount(clustering.sample_labels, minlength=k),
        click_actions=[
            encode_click_action(level=level, k=k, neighbourhood=index + 1) for index in range(k)
        ],
    )


def _build_table(clusterings: Sequence[NeighbourhoodClustering]) -> pd.DataFrame:
    tables = []
    for coarse, fine in pairwise(clusterings):
        counts = compute_contingency_table(coarse.cell_labels, fine.cell_labels, (coarse.k, fine.k))
        sources, targets = np.nonzero(counts)
        cell_counts = counts[sources, targets]
        table = _build_labels(coarse, sources).join(
            _build_labels(fine, targets).add_prefix("next_")
        )
        tables.append(
            table.assign(cells=cell_counts, share=cell_counts / counts.sum(axis=1)[sources])
        )
    return pd.concat(tables, ignore_index=True)


def _build_labels(clustering: NeighbourhoodClustering, indices: IntArray) -> pd.DataFrame:
    table = clustering.build_label_table(indices).assign(level=clustering.level)
    return table[["level", "neighbourhood", "name"]]


FLOW_SPEC: Final = PanelSpec(
    "flow",
    build=build_panel,
    title="From level to level",
    help="Each column is the same tissue in more detail than the one before. The width of a flow "
    "is its number of cells. A neighbourhood that stays intact is robust; one that splits contains "
    "several kinds of tissue.",
    click_target="typical-slides",
    disclosure=PanelDisclosure.TISSUE_ONLY,
)
