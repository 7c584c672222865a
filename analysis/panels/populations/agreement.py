"""The panel on the agreement of populations with known cell types, and with the slide."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import DEFAULT_RESOLUTION, RESOLUTIONS
from nicheboard.analysis.core.arrays import IntArray
from nicheboard.analysis.core.column_names import find_column
from nicheboard.analysis.core.errors import MissingDataError, format_count, quote_name
from nicheboard.analysis.figures.populations import plot_paired_bars
from nicheboard.analysis.readers.column_roles import CONVENTIONAL_NAMES
from nicheboard.analysis.results.colourings import find_annotation, list_categorical_annotations
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.storage.populations import SCORED_EMBEDDINGS

from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Give the adjusted mutual information (AMI) of each embedding's clusters with known labels."""
    arrays, cohort = context.populations.arrays, context.study.cohort
    cells = arrays.sample_indices
    population_labels = arrays.labels[RESOLUTIONS.index(DEFAULT_RESOLUTION), cells]
    clusterings = [population_labels, *arrays.baseline_labels.T]
    references = {
        "ami_types": _get_known_types(context, cells),
        "ami_slide": ("the slide", cohort.slide_of_cell[cells] if len(cohort.slides) > 1 else None),
    }
    cluster_counts = [len(np.unique(clustering)) for clustering in clusterings]
    table = pd.DataFrame({"embedding": SCORED_EMBEDDINGS, "clusters": cluster_counts})
    clauses, bars = [], pd.DataFrame(index=table["embedding"])
    for column, (title, labels) in references.items():
        if labels is None:
            table[column] = np.nan
            continue
        scores = [_compute_ami(labels, clustering) for clustering in clusterings]
        table[column] = bars[f"With {title}"] = scores
        clauses.append(f"with {title} at {scores[0]:.2f} (markers alone: {scores[1]:.2f})")
    if not clauses:
        raise MissingDataError(
            "There is one slide and no cell type or annotation, so nothing to agree with."
        )

    caveats = [
        "The AMI is 1 where two labellings agree, and about 0 by chance. All clusterings are at "
        "resolution 1. A high AMI with the slide means that populations separate the slides."
    ]
    training = context.run.manifest.celllens
    if training and training.from_types and not context.selection.annotation:
        caveats.append(
            "The network was trained on these cell types, so agreeing with them shows little. For "
            "a fair test, run it again with the cell type column among the ignored columns."
        )
    return Panel(
        f"The populations agree {', and '.join(clauses)}; {format_count(len(cells), 'cell')}.",
        table,
        lambda: plot_paired_bars(bars, "Adjusted mutual information (AMI)", ".2f"),
        caveats=caveats,
    )


def _compute_ami(labels: IntArray, clustering: IntArray) -> float:
    """Return the AMI over the cells whose entry in `labels` is not -1."""
    from sklearn.metrics import adjusted_mutual_info_score  # slow to import

    is_labelled = labels >= 0
    return float(adjusted_mutual_info_score(labels[is_labelled], clustering[is_labelled]))


def _get_known_types(context: AnalysisContext, cells: IntArray) -> tuple[str, IntArray | None]:
    """Return a title and the reference labels of `cells`, which are None if there are none.

    In order of precedence, they are the selected annotation, the cell types, an annotation that is
    named like a cell type column, or the first annotation.
    """
    cohort, names = context.study.cohort, list_categorical_annotations(context)
    if not context.selection.annotation and cohort.cell_types is not None:
        return "the cell types", cohort.cell_types[cells]
    name = (
        context.selection.annotation
        or find_column(CONVENTIONAL_NAMES["cell_type"], names)
        or next(iter(names), None)
    )
    if name is None:
        return "cell types", None
    annotation = find_annotation(context, name, "annotation")
    return quote_name(annotation.title), annotation.get_values(cells)


POPULATION_AGREEMENT_SPEC: Final = PanelSpec(
    "population-agreement",
    build=build_panel,
    title="Populations against known labels",
    help="Longer blue bars mean better agreement with known cell types. Longer orange bars mean "
    "that clusters follow the slide, which usually indicates a slide effect.",
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.POPULATIONS,
)
