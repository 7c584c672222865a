"""The stages from a fitted method to the principal latent dimensions of cells and bags."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from nicheboard.analysis.config.defaults import UNITS
from nicheboard.analysis.config.option_types import Unit
from nicheboard.analysis.core.arrays import FloatArray, IntArray, sample_evenly
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.models.cohort_embedding import embed_cohort, smooth_embedding
from nicheboard.analysis.models.device import Device, map_with_thread_limits
from nicheboard.analysis.models.embedding_method import load_method
from nicheboard.analysis.models.model_input import ModelInput
from nicheboard.analysis.models.plda import Plda, fit_plda
from nicheboard.analysis.spatial.smoothers import fit_adaptive_smoother
from nicheboard.analysis.spatial.tissue_graph import TissueGraph, sample_tiles
from nicheboard.analysis.storage.checkpoints import NamedArrays, add_prefix, select_prefix

# The tissue on which the replicates are compared, and the rows of each unit that are stored.
_COMPARISON_CELLS = 20_000
_COMPARISON_TILE_CELLS = 400
_COMPARISON_ROWS = 5_000


def run_latent_stage(
    model_input: ModelInput,
    fit_sample: TissueGraph,
    training_rows: dict[Unit, IntArray],
    model: NamedArrays,
    device: Device,
    progress: Progress,
) -> NamedArrays:
    """Embed, smooth and project all cells and bags.

    The smoother is fitted on `fit_sample`, and each unit's PLDA on its `training_rows`. The result
    has each unit's embedding under "<unit>", the proportions of variance under "explained.<unit>",
    and the fitted smoother and projections under the prefix "model".
    """
    cohort, settings = model_input.cohort, model_input.settings
    embedder = load_method(settings.method).build_embedder(model_input, model, device)
    fitted_arrays: NamedArrays = {}
    if settings.smoothing == "adaptive":
        progress.update(RunStage.FITTING_SMOOTHING, 0, 1)
        sample_embedding = embedder(fit_sample)
        smoother = fit_adaptive_smoother(sample_embedding, fit_sample, model_input.width)
        progress.update(RunStage.FITTING_SMOOTHING, 1, 1)
        progress.report_notice(
            f"Smoothing: {smoother.iteration_count:.0f} passes over adjacent cells, in "
            f"{smoother.axes.shape[1]} spatially coherent directions."
        )
        fitted_arrays = add_prefix("smoothing", smoother.to_arrays())
        if len(sample_embedding) == len(cohort):  # every cell is embedded already
            embedder = partial(_select_cells, sample_embedding)

    latent: NamedArrays = {}
    embeddings = embed_cohort(cohort, fit_sample.bags, embedder, fitted_arrays, progress)
    for unit, embedding in embeddings.items():
        plda, explained_variance = fit_plda(embedding, training_rows[unit], device)
        plda.transform_inplace(embedding, device)
        latent |= {unit: embedding, f"explained.{unit}": explained_variance}
        fitted_arrays |= add_prefix(f"plda.{unit}", plda.to_arrays())
    progress.update(RunStage.EMBEDDING, 1, 1)
    return latent | add_prefix("model", fitted_arrays)


def embed_with_replicates(
    model_input: ModelInput,
    fit_sample: TissueGraph,
    model: NamedArrays,
    replicate_models: Sequence[NamedArrays],
    device: Device,
    progress: Progress,
) -> NamedArrays:
    """Embed a sample of tissue with `model` and then with each replicate, to compare clusters.

    Returns (1 + replicates, rows, width) for each unit, or nothing for fewer than two replicates.
    """
    if len(replicate_models) < 2:
        return {}
    progress.update(RunStage.COMPARING_REPLICATES, 0, 1)
    tissue = sample_tiles(
        model_input.cohort,
        fit_sample.bags,
        fit_sample.cells,
        _COMPARISON_CELLS,
        _COMPARISON_TILE_CELLS,
    )
    method = load_method(model_input.settings.method)

    def embed_sample(replicate_model: NamedArrays) -> dict[Unit, FloatArray]:
        embedder = method.build_embedder(model_input, model | replicate_model, device)
        samples = {}
        for unit, embedding in smooth_embedding(embedder(tissue), tissue, model).items():
            samples[unit] = embedding[sample_evenly(len(embedding), _COMPARISON_ROWS)]
            plda = Plda.from_arrays(select_prefix(f"plda.{unit}", model))
            plda.transform_inplace(samples[unit], device)
        return samples

    _ = tissue.bag_adjacency  # fills the cache once, before the threads start
    results = list(map_with_thread_limits(embed_sample, [{}, *replicate_models]))
    progress.update(RunStage.COMPARING_REPLICATES, 1, 1)
    return {unit: np.array([result[unit] for result in results], np.float16) for unit in UNITS}


def _select_cells(cohort_embedding: FloatArray, tissue: TissueGraph) -> FloatArray:
    return cohort_embedding[tissue.cells]
