"""The stage that runs the k sweep for every level of both units, in parallel."""

from contextlib import closing
from functools import partial
from itertools import product

import numpy as np

from nicheboard.analysis.clustering.stability import suggest_k
from nicheboard.analysis.config.defaults import LEVELS, MIN_SUGGESTED_K, UNITS
from nicheboard.analysis.config.option_types import Unit
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.arrays import FloatArray, IntArray, sample_evenly
from nicheboard.analysis.core.progress import ParallelProgress, Progress, RunStage
from nicheboard.analysis.models.device import Device, map_with_thread_limits
from nicheboard.analysis.models.k_sweep import run_k_sweep
from nicheboard.analysis.models.plda import compute_level_dimensions
from nicheboard.analysis.storage.checkpoints import NamedArrays
from nicheboard.analysis.storage.run import LevelSummary, format_clustering_key


def run_k_sweep_stage(
    latent: NamedArrays,
    training_rows: dict[Unit, IntArray],
    settings: RunSettings,
    device: Device,
    progress: Progress,
) -> NamedArrays:
    """Cluster the `training_rows` of the result of `run_latent_stage`.

    The result has centroids under "centroids.<clustering key>", and (ks, 2) pairs of k and its
    stability under "stability.<unit>.<level>".
    """
    sweep_settings = settings.k_sweep
    # The widest levels take longest, so they start first.
    tasks = list(product(reversed(LEVELS), UNITS))
    shared_progress = ParallelProgress(progress, len(tasks))
    step_count = 2 * max(1, sweep_settings.max_k - sweep_settings.min_k + 1)
    report_step = partial(shared_progress.update, RunStage.SWEEPING_K, 1, step_count)

    def cluster_level(task: tuple[int, Unit]) -> NamedArrays:
        level, unit = task
        dimension_count = compute_level_dimensions(latent[f"explained.{unit}"])[level]
        rows = training_rows[unit][sample_evenly(len(training_rows[unit]), sweep_settings.sample)]
        centroids_by_k, stability = run_k_sweep(
            latent[unit][rows, :dimension_count], sweep_settings, settings.seed, device, report_step
        )
        arrays = {
            f"centroids.{format_clustering_key(unit, level, k)}": centroids
            for k, centroids in centroids_by_k.items()
        }
        return arrays | {f"stability.{unit}.{level}": np.array(list(stability.items()))}

    # Without a sample, each task holds all points, so the tasks run one at a time.
    max_workers = None if sweep_settings.sample else 1
    with closing(shared_progress):
        results = map_with_thread_limits(cluster_level, tasks, max_workers)
        sweep = {key: array for result in results for key, array in result.items()}
    progress.update(RunStage.SWEEPING_K, step_count, step_count)
    return sweep


def build_levels(
    unit: Unit, explained_variance: FloatArray, sweep: NamedArrays
) -> dict[int, LevelSummary]:
    """Return the manifest's entry for each level of `unit`, from `run_k_sweep_stage`'s result."""
    levels = {}
    for level, dimension_count in compute_level_dimensions(explained_variance).items():
        stability = {int(k): value for k, value in sweep[f"stability.{unit}.{level}"].tolist()}
        levels[level] = LevelSummary(
            dimensions=dimension_count,
            stability=stability,
            suggested_k=suggest_k(stability, MIN_SUGGESTED_K),
        )
    return levels
