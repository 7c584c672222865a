"""Tests of ligand-receptor pairs between the selected populations and their partners."""

from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nicheboard.analysis.config.defaults import MIN_MEAN_CELLS, PAIR_FDR, SPATIAL_NEIGHBOUR_COUNT
from nicheboard.analysis.core.arrays import BoolArray, FloatArray, IntArray, sample_rows, to_dense
from nicheboard.analysis.core.caching import memoize
from nicheboard.analysis.core.errors import MissingDataError, format_count
from nicheboard.analysis.spatial.neighbours import find_nearest_cells
from nicheboard.analysis.stats.differential import compute_q_values
from nicheboard.analysis.stats.ligands import run_bivariate_moran_test
from nicheboard.analysis.stats.local_excess import (
    TREND_CELLS,
    compute_excess_weights,
    run_excess_test,
    split_into_tiles,
)
from nicheboard.analysis.storage.run import Run

from .context import AnalysisContext
from .population_contrast import find_adjacent_populations, get_selected_populations
from .populations import PopulationClustering

# The subunits of a ligand, and those of its receptor.
type LigandReceptorGenes = tuple[tuple[str, ...], tuple[str, ...]]

# With fewer patients, tiles of tissue are the replicates.
MIN_REPLICATE_PATIENTS: Final = 10
_MAX_CANDIDATE_RECEIVERS = 50_000
_MAX_RECEIVERS = 4_000


@dataclass(frozen=True)
class LigandReceptorResult:
    """The tests of all ligand-receptor pairs.

    Attributes:
        pairs: a row for each pair, in descending order of `z`. `kept` marks the significant ones.
        local_mask: (receivers, pairs), true where a pair is locally significant.
        receivers: the cohort indices of the receiving cells.
        patient_count: the number of patients if they are the replicates, or else None.
    """

    pairs: pd.DataFrame
    local_mask: pd.DataFrame
    receivers: IntArray
    patient_count: int | None


@dataclass(frozen=True)
class _SenderGraph:
    """The (receivers, `TREND_CELLS`) `neighbours` of `receivers`, with a mask of the senders."""

    receivers: IntArray
    neighbours: IntArray
    sender_mask: BoolArray

    @cached_property
    def senders(self) -> IntArray:
        """The cohort indices of the sending cells, ascending."""
        return np.unique(self.neighbours[self.sender_mask])

    def to_matrix(self, values: FloatArray | BoolArray) -> csr_array:
        """Convert `values`, shaped like `neighbours`, to a (receivers, senders) matrix."""
        rows = np.nonzero(self.sender_mask)[0]
        columns = np.searchsorted(self.senders, self.neighbours[self.sender_mask])
        return csr_array((values[self.sender_mask].astype(np.float32), (rows, columns)))


def get_ligand_receptor_result(context: AnalysisContext) -> LigandReceptorResult:
    """Return the cached tests, with the selected populations receiving from their partners."""
    populations, markers = context.populations, set(context.run.manifest.markers)
    pairs = tuple(
        (ligand, receptor)
        for ligand, receptor in context.study.gene_lists.pairs
        if markers.issuperset((*ligand, *receptor))
    )
    if not pairs:
        raise MissingDataError(
            "There are no ligand-receptor pairs among this run's markers. Add a table with the "
            'columns "ligand" and "receptor", on the Ligands tab or with `nicheboard attach`.',
            options=["pairs"],
        )
    receiving = tuple(get_selected_populations(context))
    sending = tuple(find_adjacent_populations(context))
    return _run_pair_tests(
        populations, receiving, sending, pairs, context.selection.is_published_form
    )


@memoize(max_entries=4)
def _run_pair_tests(
    populations: PopulationClustering,
    receiving: tuple[int, ...],
    sending: tuple[int, ...],
    pairs: tuple[LigandReceptorGenes, ...],
    is_published_form: bool,
) -> LigandReceptorResult:
    graph = _build_sender_graph(populations, receiving, sending)
    run, slide_of_cell = populations.run, populations.cohort.slide_of_cell
    ligands = _compute_complex_levels(run, graph.senders, [ligand for ligand, _ in pairs])
    receptors = _compute_complex_levels(run, graph.receivers, [receptor for _, receptor in pairs])

    adjacency = graph.to_matrix(
        graph.sender_mask & (np.arange(TREND_CELLS) < SPATIAL_NEIGHBOUR_COUNT)
    )
    adjacent = np.unique(adjacency.nonzero()[1])
    slides = slide_of_cell[graph.senders[adjacent]], slide_of_cell[graph.receivers]
    moran = run_bivariate_moran_test(ligands[adjacent], receptors, adjacency[:, adjacent], slides)
    tests, patient_count = moran.tests, None
    if not is_published_form:
        excess, patient_count = _run_excess_test(populations, graph, ligands, receptors)
        tests = tests[["moran"]].join(excess).assign(q=compute_q_values(excess["p"]))

    names = pd.DataFrame(
        [["+".join(subunits) for subunits in pair] for pair in pairs],
        columns=["ligand", "receptor"],
    )
    names.insert(0, "pair", names["ligand"] + " → " + names["receptor"])
    table = names.join(tests).assign(kept=tests["q"] < PAIR_FDR)
    table = table.sort_values("z", ascending=False, kind="stable")
    local_mask = pd.DataFrame(moran.local_mask[:, table.index], columns=table["pair"])
    return LigandReceptorResult(
        table.reset_index(drop=True), local_mask, graph.receivers, patient_count
    )


def _build_sender_graph(
    populations: PopulationClustering, receiving: tuple[int, ...], sending: tuple[int, ...]
) -> _SenderGraph:
    """Sample cells of the `receiving` populations that are adjacent to a `sending` one."""
    candidates = np.flatnonzero(np.isin(populations.cell_labels, receiving))
    candidates = candidates[sample_rows(len(candidates), _MAX_CANDIDATE_RECEIVERS, seed=0)]
    neighbours = find_nearest_cells(populations.cohort, TREND_CELLS, candidates)
    sender_mask = np.isin(populations.cell_labels[neighbours], sending)
    rows = np.flatnonzero(sender_mask[:, :SPATIAL_NEIGHBOUR_COUNT].any(axis=1))
    if len(rows) < 2 * MIN_MEAN_CELLS:
        raise MissingDataError(
            f"Only {format_count(len(rows), 'cell')} lie beside these partners. Choose others."
        )
    rows = rows[sample_rows(len(rows), _MAX_RECEIVERS, seed=0)]
    return _SenderGraph(candidates[rows], neighbours[rows], sender_mask[rows])


def _run_excess_test(
    populations: PopulationClustering,
    graph: _SenderGraph,
    ligands: FloatArray,
    receptors: FloatArray,
) -> tuple[pd.DataFrame, int | None]:
    """Return the tests, and the number of patients if those are the replicates."""
    cohort = populations.cohort

    def encode_slide_and_population(cells: IntArray) -> IntArray:
        offsets = cohort.slide_of_cell[cells].astype(int) * populations.population_count
        return np.asarray(offsets + populations.cell_labels[cells])

    positions, slides = cohort.positions[graph.receivers], cohort.slide_of_cell[graph.receivers]
    distances = np.linalg.norm(cohort.positions[graph.neighbours] - positions[:, None], axis=2)
    weights = graph.to_matrix(compute_excess_weights(distances, graph.sender_mask))
    groups = (
        encode_slide_and_population(graph.senders),
        encode_slide_and_population(graph.receivers),
    )
    patient_index, patients = pd.factorize(cohort.slides["patient"].to_numpy()[slides])
    is_by_patient = len(patients) >= MIN_REPLICATE_PATIENTS
    block_index = patient_index if is_by_patient else split_into_tiles(positions, slides)
    tests = run_excess_test(ligands, receptors, weights, groups, block_index)
    return tests, len(patients) if is_by_patient else None


def _compute_complex_levels(
    run: Run, cells: IntArray, complexes: list[tuple[str, ...]]
) -> FloatArray:
    """Return the (cells, complexes) expression. A complex has the minimum over its subunits."""
    genes = pd.Index(list(dict.fromkeys(gene for subunits in complexes for gene in subunits)))
    values = to_dense(run.expression[cells][:, pd.Index(run.manifest.markers).get_indexer(genes)])
    return np.column_stack(
        [values[:, genes.get_indexer(pd.Index(subunits))].min(axis=1) for subunits in complexes]
    )
