"""The embedding and smoothing of a whole cohort, streamed a few slides at a time."""

import numpy as np

from nicheboard.analysis.config.defaults import UNITS
from nicheboard.analysis.config.option_types import Unit
from nicheboard.analysis.core.arrays import FloatArray, split_at_label_boundaries
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.spatial.bags import Bags
from nicheboard.analysis.spatial.smoothers import AdaptiveSmoother, average_within_radius
from nicheboard.analysis.spatial.tissue_graph import TissueGraph
from nicheboard.analysis.storage.checkpoints import NamedArrays, select_prefix

from .device import map_with_thread_limits
from .embedding_method import Embedder

_CHUNK_CELLS = 25_000
_MAX_CONCURRENT_CELLS = 2_000_000


def smooth_embedding(
    embedding: FloatArray, tissue: TissueGraph, model: NamedArrays
) -> dict[Unit, FloatArray]:
    """Return the smoothed embeddings of the cells and bags of `tissue`.

    `embedding` is (cells, width). If `model` holds no adaptive smoother, the published average
    within one Ward threshold is used.
    """
    if smoother_arrays := select_prefix("smoothing", model):
        smoothed = AdaptiveSmoother.from_arrays(smoother_arrays).transform(embedding, tissue)
        return {"cell": smoothed, "bag": tissue.compute_bag_means(smoothed)}
    radius = tissue.bags.threshold
    bag_coordinates = tissue.compute_bag_means(tissue.coordinates)
    return {
        "cell": average_within_radius(embedding, tissue.coordinates, radius),
        "bag": average_within_radius(tissue.compute_bag_means(embedding), bag_coordinates, radius),
    }


def embed_cohort(
    cohort: Cohort, bags: Bags, embedder: Embedder, model: NamedArrays, progress: Progress
) -> dict[Unit, FloatArray]:
    """Return the smoothed float16 embeddings of all cells and all bags.

    Only the chunks in progress are held in float32.
    """

    def embed_chunk(cells: slice) -> dict[Unit, FloatArray]:
        tissue = TissueGraph(cohort, bags, np.arange(cells.start, cells.stop))
        smoothed = smooth_embedding(embedder(tissue), tissue, model)
        return {unit: values.astype(np.float16) for unit, values in smoothed.items()}

    progress.update(RunStage.EMBEDDING, 0, len(cohort))
    chunks = split_at_label_boundaries(cohort.slide_of_cell, _CHUNK_CELLS)
    max_chunk_size = max(cells.stop - cells.start for cells in chunks)
    max_workers = max(1, _MAX_CONCURRENT_CELLS // max_chunk_size)
    results = map_with_thread_limits(embed_chunk, chunks, max_workers)

    row_counts = {"cell": len(cohort), "bag": int(bags.bag_of_cell.max()) + 1}
    embeddings: dict[Unit, FloatArray] = {}
    for result, cells in zip(results, chunks, strict=True):
        if not embeddings:  # the width is known only from the first result
            width = result["cell"].shape[1]
            embeddings = {unit: np.empty((row_counts[unit], width), np.float16) for unit in UNITS}
        first_bag = int(bags.bag_of_cell[cells.start])
        embeddings["cell"][cells] = result["cell"]
        embeddings["bag"][first_bag : first_bag + len(result["bag"])] = result["bag"]
        progress.update(RunStage.EMBEDDING, cells.stop, len(cohort))
    return embeddings
