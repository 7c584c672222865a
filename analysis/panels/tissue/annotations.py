"""The panel that compares a user's annotation of the cells with the neighbourhoods."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.core.arrays import compute_contingency_table
from nicheboard.analysis.core.errors import MissingDataError, format_count, quote_name
from nicheboard.analysis.figures.profiles import plot_composition_heatmap
from nicheboard.analysis.results.colourings import find_annotation, list_categorical_annotations
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.stats.agreement import compute_adjusted_rand_index
from nicheboard.analysis.stats.profiles import compute_row_proportions

from ..cluster_tables import build_long_table
from ..methods import RAND_INDEX_NOTE
from ..panel import Panel, PanelLink
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Cross-tabulate an annotation and the neighbourhoods, with their adjusted Rand index (ARI)."""
    annotation_names = list_categorical_annotations(context)
    if not annotation_names:
        raise MissingDataError(
            "The cells have no annotation. Add a column of labels, such as a pathologist's "
            "regions, to the cell table, and run it again with this study as the output. Write the "
            "labels as text: a numeric column is read as a marker."
        )
    annotation = find_annotation(
        context, context.selection.annotation or annotation_names[0], "annotation"
    )
    neighbourhoods, cohort = context.neighbourhoods, context.study.cohort
    labels = list(annotation.category_names)

    # Unlabelled cells have the code -1. They are counted in column 0, which is then dropped.
    codes = annotation.get_values(slice(None))
    shape = neighbourhoods.k, len(labels) + 1
    slide_counts = np.array(
        [
            compute_contingency_table(neighbourhoods.cell_labels[cells], codes[cells] + 1, shape)
            for cells in cohort.iter_slide_slices()
        ]
    )[:, :, 1:]
    counts = slide_counts.sum(axis=0)
    count_table = pd.DataFrame(counts, neighbourhoods.names, labels)
    proportions = pd.DataFrame(compute_row_proportions(counts), neighbourhoods.names, labels)

    pooled_ari = float(compute_adjusted_rand_index(counts))
    # A slide with a single label has an ARI of zero for any clustering.
    has_several_labels = slide_counts.any(axis=1).sum(axis=1) > 1
    slide_aris = pd.Series(compute_adjusted_rand_index(slide_counts[has_several_labels]))

    labelled_count = int(counts.sum())
    sentence = (
        f"The adjusted Rand index (ARI) between {quote_name(annotation.title)} and these "
        f"{neighbourhoods.k} neighbourhoods is {_format_ari(pooled_ari)}, over "
        f"{format_count(labelled_count, 'labelled cell')}."
    )
    if slide_aris.count() > 1:
        sentence += (
            f" Within a slide it is {slide_aris.mean():.2f}, on average over "
            f"{slide_aris.count():,} slides."
        )
    if not neighbourhoods.classes.categories.empty:
        class_counts = neighbourhoods.sum_by_class(count_table.T).to_numpy()
        class_ari = _format_ari(float(compute_adjusted_rand_index(class_counts)))
        sentence += f"\nWith your classes, over the cells that have one, it is {class_ari}."
    caveats = [
        "The ARI is 1 for identical partitions, and about 0 by chance. It is also low if several "
        f"neighbourhoods subdivide one label, so try k = {max(2, len(labels))}."
    ]
    if unlabelled_count := len(cohort) - labelled_count:
        caveats.append(f"{format_count(unlabelled_count, 'cell')} without a label are excluded.")
    table = build_long_table(context, "label", count=count_table, share=proportions)
    return Panel(
        sentence,
        table.assign(ari=pooled_ari, ari_by_slide=slide_aris.mean()),
        lambda: plot_composition_heatmap(proportions),
        caveats=caveats,
        links=[PanelLink("Outline it on the tissue", "tissue", {"outline": annotation.title})],
    )


def _format_ari(ari: float) -> str:
    return "undefined" if np.isnan(ari) else f"{ari:.2f}"


ANNOTATIONS_SPEC: Final = PanelSpec(
    "annotations",
    build=build_panel,
    title="Your annotation against the neighbourhoods",
    help="Each row is a neighbourhood, and each column one of your labels. The numbers are "
    "percentages of the neighbourhood's labelled cells. The model was not trained on your labels, "
    "so agreement is an independent check.",
    methods=[RAND_INDEX_NOTE],
    click_target="typical-slides",
    disclosure=PanelDisclosure.TISSUE_ONLY,
)
