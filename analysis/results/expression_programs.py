"""Expression programs within the selected populations, from consensus NMF."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import DEFAULT_PROGRAM_COUNT, MIN_MEAN_CELLS
from nicheboard.analysis.core.arrays import FloatArray, IntArray, sample_rows, to_dense
from nicheboard.analysis.core.caching import memoize
from nicheboard.analysis.core.errors import MissingDataError, format_count
from nicheboard.analysis.stats.programs import ConsensusPrograms, fit_consensus_programs

from .context import AnalysisContext
from .population_contrast import get_selected_populations
from .populations import PopulationClustering

_MAX_CELLS = 3_000
_MAX_GENES = 500


@dataclass(frozen=True)
class ProgramFit:
    """The `programs` of a sample of `cells` (cohort indices), over the most variable `genes`."""

    cells: IntArray
    genes: pd.Index
    programs: ConsensusPrograms

    @property
    def weights(self) -> pd.DataFrame:
        """The (programs, genes) weights. Each row is named after its two most specific genes."""
        spectra = self.programs.spectra
        top_genes = np.argsort(spectra.mean(axis=0) - spectra, axis=1, kind="stable")[:, :2]
        names = [
            f"Program {number} · {' + '.join(self.genes[indices])}"
            for number, indices in enumerate(top_genes, start=1)
        ]
        return pd.DataFrame(spectra, names, self.genes)


def get_program_fit(context: AnalysisContext) -> ProgramFit:
    """Return the cached programs of the selected populations."""
    program_count = context.selection.programs or DEFAULT_PROGRAM_COUNT
    return _fit_programs(
        context.populations, tuple(get_selected_populations(context)), program_count
    )


@memoize(max_entries=8)
def _fit_programs(
    populations: PopulationClustering, indices: tuple[int, ...], program_count: int
) -> ProgramFit:
    cells = np.flatnonzero(np.isin(populations.cell_labels, indices))
    cells = cells[sample_rows(len(cells), _MAX_CELLS, seed=0)]
    markers = pd.Index(populations.run.manifest.markers)
    columns = pd.Index(populations.cohort.marker_names).get_indexer(markers)
    values = np.nan_to_num(to_dense(populations.cohort.markers[cells][:, columns]))
    values -= values.min(axis=0).clip(max=0)  # NMF needs non-negative input, even from z-scores
    genes = _select_variable_genes(values)
    if min(len(genes), len(cells) // MIN_MEAN_CELLS) < program_count:
        raise MissingDataError(
            f"{format_count(len(cells), 'cell')} with {format_count(len(genes), 'gene')} are too "
            f"few for {program_count} programs. Ask for fewer, or add populations."
        )
    return ProgramFit(
        cells, markers[genes], fit_consensus_programs(values[:, genes], program_count)
    )


def _select_variable_genes(values: FloatArray) -> IntArray:
    """Return the sorted indices of the columns with the highest variance-to-mean ratio."""
    dispersion = values.var(axis=0) / values.mean(axis=0).clip(1e-12)
    # After scaling to unit variance, a gene detected in a few cells would form its own program.
    is_rare = (values > 0).sum(axis=0) < MIN_MEAN_CELLS
    dispersion[is_rare | (np.ptp(values, axis=0) == 0)] = 0
    gene_count = min(_MAX_GENES, np.count_nonzero(dispersion))
    return np.sort(np.argsort(-dispersion, kind="stable")[:gene_count])
