"""The panel on the score of a gene module in each population."""

import re
from collections.abc import Iterable
from typing import Final

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.sparse import csr_array

from nicheboard.analysis.config.defaults import SUMMARY_SAMPLE_SIZE
from nicheboard.analysis.core.arrays import FloatArray, IntArray, iter_chunks, sample_rows
from nicheboard.analysis.core.column_names import resolve_column_name
from nicheboard.analysis.core.errors import InputError, MissingDataError, format_count, format_list
from nicheboard.analysis.figures.populations import set_population_click_actions
from nicheboard.analysis.figures.profiles import plot_neighbourhood_bars
from nicheboard.analysis.readers.gene_lists import MarkerLookup
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.population_contrast import CellContrast
from nicheboard.analysis.results.wording import format_p_statement, include_if
from nicheboard.analysis.stats.differential import compute_q_values
from nicheboard.analysis.stats.module_scores import compute_module_weights

from ..methods import MethodsNote
from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec
from .differential import CIRCULARITY_CAVEAT

_CHUNK_VALUE_COUNT = 2**22


def build_panel(context: AnalysisContext) -> Panel:
    """Score the selected gene module in each population, and test it against all other cells."""
    populations = context.populations
    title, genes, unknown_genes = _resolve_module(context)
    cells = sample_rows(len(context.study.cohort), SUMMARY_SAMPLE_SIZE, seed=0)
    scores = _score_cells(context, genes, cells)[:, None]
    contrasts = [
        CellContrast(context, cells, (populations.cell_labels[cells] != index).astype(np.uint8))
        for index in range(populations.population_count)
    ]
    # If any population is tested by patient, those with too few patients are not tested at all.
    reference = max(contrasts, key=lambda contrast: len(contrast.paired_patients))
    tests = pd.DataFrame(
        [_run_test(contrast, scores, reference.is_paired) for contrast in contrasts]
    )
    table = populations.build_label_table(np.arange(populations.population_count)).join(tests)
    table["q"] = compute_q_values(tests["p"])

    def build_figure() -> go.Figure:
        mean_scores = pd.Series(table["score"].to_numpy(), populations.names)
        notes = ["" if np.isnan(q) else format_p_statement("q", q) for q in table["q"]]
        figure = plot_neighbourhood_bars(mean_scores, notes, "Mean module score")
        return set_population_click_actions(figure, populations.population_count)

    top_row = table.iloc[int(table["score"].argmax())]
    rank_text = ", which have the higher ranks" if top_row["superiority"] < 0.5 else ""
    return Panel(
        f"{title} is highest in {top_row['population_name']}: {top_row['score']:.2f}, "
        f"{format_p_statement('q', top_row['q'])} against all other cells{rank_text}, descriptive; "
        f"{format_count(len(genes), 'gene')}, {format_count(len(cells), 'cell')}.",
        table,
        build_figure,
        caveats=[
            "A cell's score is its mean expression of these genes, minus that of control genes "
            "with a similar expression level. Two-sided Wilcoxon tests, Benjamini-Hochberg q.",
            reference.caveat,
            *include_if(
                unknown_genes, f"Not among the run's markers: {format_list(unknown_genes)}."
            ),
            CIRCULARITY_CAVEAT,
        ],
    )


def _resolve_module(context: AnalysisContext) -> tuple[str, tuple[str, ...], list[str]]:
    """Return the module's title, its genes that are markers of the run, and its other genes."""
    selection, gene_sets = context.selection, context.study.gene_lists.sets
    markers = MarkerLookup(context.run.manifest.markers)
    if selection.genes:
        title, names = "The module", _parse_gene_names(selection.genes, markers)
    elif gene_sets:
        requested_set = selection.gene_set or next(iter(gene_sets))
        title = resolve_column_name(requested_set, gene_sets, "The gene sets", "gene_set")
        names = list(gene_sets[title])
    else:
        raise MissingDataError(
            "Paste some genes, or attach a GMT file of gene sets to the study.", options=["genes"]
        )
    genes = markers.find_markers(names)
    if not genes:
        raise InputError(
            f"None of these genes is among the run's markers: {format_list(markers.names)}."
        )
    if len(genes) == len(context.run.manifest.markers):
        raise InputError(
            "These are all the run's markers, so none is left as a control. Give fewer."
        )
    return title, genes, [name for name in names if not markers.find_marker(name)]


def _parse_gene_names(texts: Iterable[str], markers: MarkerLookup) -> list[str]:
    """Split pasted `texts` into names. Spaces separate names too, except within a marker's name."""
    names: list[str] = []
    for text in texts:
        for part in re.split(r"[,;\n\t]", text):
            names += [part] if markers.find_marker(part) else part.split()
    return names


def _score_cells(context: AnalysisContext, genes: tuple[str, ...], cells: IntArray) -> FloatArray:
    """Return the module score of each of `cells`. A missing value counts as the gene's mean."""
    populations, expression = context.populations, context.run.expression
    sizes = populations.slide_counts.sum(axis=0)
    gene_means = np.nan_to_num(populations.marker_means).T @ sizes / sizes.sum()
    gene_indices = pd.Index(context.run.manifest.markers).get_indexer(pd.Index(genes))
    weights = compute_module_weights(gene_means, gene_indices)
    if isinstance(expression, csr_array):
        return np.asarray((expression @ weights)[cells])
    chunks = (
        expression[cells[rows]]
        for rows in iter_chunks(len(cells), _CHUNK_VALUE_COUNT // len(weights))
    )
    return np.concatenate(
        [np.where(np.isnan(chunk), gene_means, chunk) @ weights for chunk in chunks]
    )


def _run_test(contrast: CellContrast, scores: FloatArray, is_paired: bool) -> dict[str, object]:
    """Return a population's table row. It is tested only if its pairing matches `is_paired`."""
    population_scores = scores[contrast.group_of_cell == 0]
    p = superiority = np.nan
    if 0 < len(population_scores) < len(scores) and contrast.is_paired == is_paired:
        p, superiority = contrast.run_rank_tests(scores)[["p", "superiority"]].iloc[0]
    return {
        "score": population_scores.mean() if len(population_scores) else np.nan,
        "patients": len(contrast.paired_patients),
        "p": p,
        "superiority": superiority,
    }


MODULE_SCORES_SPEC: Final = PanelSpec(
    "module-scores",
    build=build_panel,
    title="A gene module in each population",
    help="A module is a set of genes that act together. Each bar shows how much more a population "
    "expresses them than control genes of a similar expression level. Paste genes, or choose a set "
    "from a GMT file.",
    methods=[MethodsNote("Module scores were compared by two-sided Wilcoxon tests.")],
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.POPULATIONS,
)
