"""The table of single cells with their positions and labels."""

import numpy as np
import pandas as pd

from nicheboard.analysis.core.arrays import build_categorical
from nicheboard.analysis.results.context import AnalysisContext

from ..panel import LazyTable


def build_cell_table(context: AnalysisContext, cell_slice: slice) -> LazyTable:
    """Return a lazy table of the cohort's cells in `cell_slice`, in the order of the input."""
    cohort = context.study.cohort

    def build_table() -> pd.DataFrame:
        neighbourhoods = context.neighbourhoods
        cells = cell_slice.start + np.argsort(cohort.input_rows[cell_slice])
        table = cohort.get_cell_owners(cells)
        table["x"], table["y"] = cohort.positions[cells].T
        if cohort.cell_types is not None:
            table["cell_type"] = build_categorical(cohort.cell_types[cells], cohort.cell_type_names)
        table["bag"] = context.run.bag_of_cell[cells] + 1
        table = table.join(neighbourhoods.build_label_table(neighbourhoods.cell_labels[cells]))
        table["confidence"] = neighbourhoods.compute_confidence(cells).round(3)
        if context.run.populations:
            populations = context.populations
            table = table.join(populations.build_label_table(populations.cell_labels[cells]))
        return table

    return LazyTable(cell_slice.stop - cell_slice.start, build_table)
