"""Novelty: how far each cell of a new cohort lies from the training cells of a run."""

import numpy as np
import torch
from torch import Tensor

from nicheboard.analysis.config.defaults import NOVELTY_QUANTILE
from nicheboard.analysis.core.arrays import FloatArray, IntArray, iter_chunks, sample_rows
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.storage.run import Run

_REFERENCE_CELL_COUNT = 4_096
_FOLD_COUNT = 8
_CHUNK_ROWS = {"cpu": 2**9, "cuda": 2**15}


def compute_novelty(
    embedding: FloatArray, source_cohort: Cohort, run: Run, device: torch.device
) -> FloatArray:
    """Return each row's float16 distance to the nearest of a sample of `run`'s training cells.

    `embedding` is (cells, width), in the run's latent space. A distance of 1 is the
    `NOVELTY_QUANTILE` of the distances from training cells to the nearest cell of another patient.
    """
    stored_sample = run.samples["cell"]
    cells = stored_sample[sample_rows(len(stored_sample), _REFERENCE_CELL_COUNT, seed=0)]
    reference = torch.from_numpy(run.embeddings["cell"][cells]).to(device).float()
    patients = torch.from_numpy(_get_patient_codes(source_cohort, cells)).to(device)
    typical_distance = _compute_typical_distance(reference, patients)
    distances = _compute_nearest_distances(torch.from_numpy(embedding), reference)
    return (distances / typical_distance).clamp_max(1e4).half().cpu().numpy()


def _compute_typical_distance(reference: Tensor, patients: Tensor) -> Tensor:
    """Return the median over folds of patients of the quantile of between-patient distances.

    In a single pooled quantile, one patient with unique tissue would inflate the result.
    """
    is_same_patient = patients[:, None] == patients
    distances = torch.cdist(reference, reference).masked_fill_(is_same_patient, torch.inf)
    nearest_distances = distances.amin(dim=1)
    folds = patients % _FOLD_COUNT
    quantiles = [
        nearest_distances[folds == fold].quantile(NOVELTY_QUANTILE) for fold in folds.unique()
    ]
    return torch.stack(quantiles).median().clamp_min(1e-3)


def _compute_nearest_distances(points: Tensor, reference: Tensor) -> Tensor:
    """Return the Euclidean distance from each of `points` to the nearest row of `reference`."""
    chunk_rows = _CHUNK_ROWS[reference.device.type]
    squared_norms = reference.square().sum(dim=1)
    # Allocated once: small results between large temporaries would fragment the heap.
    squared_distances = reference.new_empty(len(points))
    score_buffer = reference.new_empty(chunk_rows, len(reference))
    for rows in iter_chunks(len(points), chunk_rows):
        chunk = points[rows].to(reference)
        scores = score_buffer[: len(chunk)]
        torch.addmm(squared_norms, chunk, reference.T, alpha=-2, out=scores)
        squared_distances[rows] = scores.amin(dim=1) + chunk.square().sum(dim=1)
    return squared_distances.clamp_min_(0).sqrt_()


def _get_patient_codes(cohort: Cohort, cells: IntArray) -> IntArray:
    """Return each cell's patient. If there is only one, strips of tissue replace the patients."""
    codes = cohort.get_cell_owners(cells)["patient"].cat.codes.to_numpy(np.int64)
    return codes if np.ptp(codes) else np.arange(len(cells)) * _FOLD_COUNT // len(cells)
