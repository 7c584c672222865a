"""The stages of a run, in order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nicheboard.analysis.config.defaults import STORED_SAMPLE_SIZE, UNITS
from nicheboard.analysis.config.method_specs import METHOD_SPECS
from nicheboard.analysis.config.option_types import Unit
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.arrays import IntArray, sample_evenly
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.data.cohort import Cohort, MarkerSelection
from nicheboard.analysis.models.celllens.patches import ChannelMasks
from nicheboard.analysis.models.cellohood.replicates import select_training_cells
from nicheboard.analysis.models.device import get_device_name, select_device
from nicheboard.analysis.models.embedding_method import FitContext, load_method
from nicheboard.analysis.models.model_input import ModelInput, fit_model_input, select_model_source
from nicheboard.analysis.preprocessing.expression import transform_markers
from nicheboard.analysis.results.scan_features import summarise_clusterings
from nicheboard.analysis.spatial.tissue_graph import sample_tiles
from nicheboard.analysis.storage.checkpoints import CheckpointStore, select_prefix
from nicheboard.analysis.storage.run import Run, RunManifest

from .bag_stage import adjust_settings_for_grid, run_bag_stage
from .k_sweep_stage import build_levels, run_k_sweep_stage
from .latent_stage import embed_with_replicates, run_latent_stage


def fit_run(
    cohort: Cohort,
    marker_selection: MarkerSelection,
    input_hashes: dict[str, str],
    settings: RunSettings,
    checkpoints: CheckpointStore,
    channel_masks: ChannelMasks | None = None,
    batch_of_slide: Sequence[int] = (),
) -> Run:
    """Embed the cells and bags of `cohort`, and cluster both at every level.

    Everything is fitted on the training slides, `settings.slides`, and applied to all slides.

    Args:
        input_hashes: the input files' hashes, for the manifest.
        channel_masks: the images, for a method that uses them.
        batch_of_slide: batch indices from 0. If it is empty, batches are not corrected.
    """
    progress = checkpoints.progress
    device = select_device(settings.device)
    progress.report_notice(f"Device: {get_device_name(device)}.")
    _report_unused_settings(settings, progress)
    mask_files = channel_masks and channel_masks.files
    checkpoints = checkpoints.with_key(
        input_hashes, marker_selection, settings, mask_files, batch_of_slide
    )

    # 1. Transform the markers and partition the cells into bags.
    settings = adjust_settings_for_grid(cohort, settings)
    training_cells = cohort.get_cell_indices(settings.slides)
    expression = transform_markers(cohort, marker_selection, settings, progress)
    source = select_model_source(cohort, expression, settings, progress)
    bags = run_bag_stage(cohort, settings, checkpoints)
    training_rows: dict[Unit, IntArray] = {
        "cell": training_cells,
        "bag": np.flatnonzero(np.bincount(bags.bag_of_cell[training_cells])),
    }
    fit_sample = sample_tiles(cohort, bags, training_cells, settings.max_fit_cells)

    # 2. Fit the scaling of the input. As published, the held-out bags are excluded from it.
    is_published = settings.preset == "paper"
    scaling_cells = select_training_cells(fit_sample, settings) if is_published else training_cells
    raw_input = ModelInput(cohort, source, settings)
    model = checkpoints.load_or_compute(
        "input",
        lambda: fit_model_input(raw_input, expression, scaling_cells, batch_of_slide, progress),
    )
    model_input = replace(raw_input, model=model)

    # 3. Fit the embedding method.
    context = FitContext(
        model_input, training_cells, fit_sample, channel_masks, device, checkpoints
    )
    fit = load_method(settings.method).fit(context)
    model = model | fit.model
    model_input = fit.embedder_input or model_input

    # 4. Embed, smooth and project all cells and bags.
    latent = checkpoints.load_or_compute(
        "latent",
        lambda: run_latent_stage(model_input, fit_sample, training_rows, model, device, progress),
    )
    model = model | select_prefix("model", latent)
    replicate_embeddings = checkpoints.load_or_compute(
        "trainings",
        lambda: embed_with_replicates(
            model_input, fit_sample, model, fit.replicate_models, device, progress
        ),
    )

    # 5. Cluster at every level and k.
    sweep = checkpoints.load_or_compute(
        "scan", lambda: run_k_sweep_stage(latent, training_rows, settings, device, progress)
    )

    # 6. Assemble the run, with the summaries that the pages read.
    explained_variance = {unit: latent[f"explained.{unit}"] for unit in UNITS}
    manifest = RunManifest(
        id=checkpoints.get_run_id(),
        settings=settings,
        inputs=input_hashes,
        device=device.type,
        device_name=get_device_name(device),
        transform=expression.transform,
        markers=expression.names,
        bag_threshold=bags.threshold,
        losses=fit.losses,
        celllens=fit.population_diagnostics,
        explained={unit: explained_variance[unit].tolist() for unit in UNITS},
        levels={unit: build_levels(unit, explained_variance[unit], sweep) for unit in UNITS},
        notices=tuple(progress.notices),
    )
    run = Run(
        manifest,
        bags.bag_of_cell,
        expression.values,
        embeddings={unit: latent[unit] for unit in UNITS},
        samples={
            unit: rows[sample_evenly(len(rows), STORED_SAMPLE_SIZE)]
            for unit, rows in training_rows.items()
        },
        centroids=select_prefix("centroids", sweep),
        model=expression.constants | model,
        replicate_embeddings=replicate_embeddings,
        populations=fit.populations,
    )
    return replace(run, summaries=summarise_clusterings(cohort, run, progress))


def _report_unused_settings(settings: RunSettings, progress: Progress) -> None:
    """Warn of overrides in the training settings of another method."""
    overrides = settings.compute_overrides()
    for name, spec in METHOD_SPECS.items():
        if (key := spec.settings_key) in overrides and key != settings.method_spec.settings_key:
            progress.report_notice(
                f'The "{key}" settings are not used, as they are for the method {name}.'
            )
