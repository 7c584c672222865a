"""The stages that label a new cohort with a frozen run."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from nicheboard.analysis.config.defaults import STORED_SAMPLE_SIZE, UNITS
from nicheboard.analysis.config.option_types import DeviceName
from nicheboard.analysis.core.arrays import Matrix, sample_evenly
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.models.cohort_embedding import embed_cohort
from nicheboard.analysis.models.device import Device, get_device_name, select_device
from nicheboard.analysis.models.embedding_method import load_method
from nicheboard.analysis.models.model_input import ModelInput
from nicheboard.analysis.models.novelty import compute_novelty
from nicheboard.analysis.models.plda import Plda
from nicheboard.analysis.preprocessing.expression import MarkerExpression
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.run_transfer import (
    collect_transferred_centroids,
    compute_transferred_summaries,
)
from nicheboard.analysis.spatial.bags import Bags
from nicheboard.analysis.storage.checkpoints import CheckpointStore, NamedArrays, select_prefix
from nicheboard.analysis.storage.origin import RunOrigin
from nicheboard.analysis.storage.run import Run, get_package_versions

from .bag_stage import run_bag_stage


def run_inference(
    source_context: AnalysisContext,
    cohort: Cohort,
    expression: MarkerExpression,
    model_source: Matrix,
    batch_of_slide: Sequence[int],
    input_hashes: dict[str, str],
    origin: RunOrigin,
    requested_device: DeviceName,
    checkpoints: CheckpointStore,
) -> Run:
    """Return a run of `cohort` with the model and centroids of the run of `source_context`.

    `model_source` is the markers or one-hot cell types, aligned with that run's columns. Nothing
    is refitted, except that any batches are corrected towards that run's cell states.
    """
    source_run, progress = source_context.run, checkpoints.progress
    device = select_device(requested_device)
    progress.report_notice(f"Device: {get_device_name(device)}.")
    checkpoints = checkpoints.with_key(input_hashes, origin, batch_of_slide)
    settings = source_run.manifest.settings.model_copy(
        update={"slides": (), "device": requested_device}
    )
    threshold = source_run.manifest.bag_threshold / origin.scale
    bags = run_bag_stage(cohort, settings, checkpoints, threshold)
    model_input = ModelInput(cohort, model_source, settings, source_run.model)
    if batch_of_slide:
        model_input = replace(model_input, model=model_input.fit_slide_corrections(batch_of_slide))
    latent = checkpoints.load_or_compute(
        "latent", lambda: _compute_latent(source_context, model_input, bags, device, progress)
    )

    manifest_changes = {
        "id": checkpoints.get_run_id(),
        "created": datetime.now(UTC),
        "versions": get_package_versions(),
        "settings": settings,
        "inputs": input_hashes,
        "device": device.type,
        "device_name": get_device_name(device),
        "markers": expression.names,
        "bag_threshold": threshold,
        "notices": tuple(progress.notices),
        "origin": origin,
    }
    run = Run(
        source_run.manifest.model_copy(update=manifest_changes),
        bags.bag_of_cell,
        expression.values,
        embeddings={unit: latent[unit] for unit in UNITS},
        samples={unit: sample_evenly(len(latent[unit]), STORED_SAMPLE_SIZE) for unit in UNITS},
        centroids=collect_transferred_centroids(source_context),
        model=model_input.model,
        novelty=latent["novelty"],
    )
    summaries = compute_transferred_summaries(source_context, cohort, run, progress)
    return replace(run, summaries=summaries)


def _compute_latent(
    source_context: AnalysisContext,
    model_input: ModelInput,
    bags: Bags,
    device: Device,
    progress: Progress,
) -> NamedArrays:
    """Return each unit's embedding in the source run's latent space, and the cells' novelty."""
    source_run = source_context.run
    model = source_run.model
    embedder = load_method(model_input.settings.method).build_embedder(model_input, model, device)
    embeddings = embed_cohort(model_input.cohort, bags, embedder, model, progress)
    latent: NamedArrays = {}
    for unit, embedding in embeddings.items():
        Plda.from_arrays(select_prefix(f"plda.{unit}", model)).transform_inplace(embedding, device)
        latent[unit] = embedding
    novelty = compute_novelty(latent["cell"], source_context.study.cohort, source_run, device)
    return latent | {"novelty": novelty}
