"""Write the methods paragraph of a run from its stored settings."""

from collections.abc import Iterator, Sequence

from nicheboard.analysis.config.defaults import KMEANS_SEED_COUNT, LEVELS, SPATIAL_NEIGHBOUR_COUNT
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.storage.populations import CellLensDiagnostics
from nicheboard.analysis.storage.run import Run, RunManifest, TrainingLosses

from .citations import Citations

_OPTIMISER_NAMES = {"muon": "Muon", "adam": "Adam"}


def format_run_methods(contexts: Sequence[AnalysisContext], cite: Citations) -> str:
    """Return the paragraph on the run that `contexts` share, and on each one's clustering."""
    context = contexts[0]
    manifest = context.run.manifest
    sentences = [
        _describe_cohort(context),
        *_describe_training_data(manifest),
        _describe_input(context),
        *_describe_batch_correction(manifest),
        _describe_bags(context, cite),
        *_describe_embedding(manifest, cite),
        f"{_describe_smoothing(context.run)}, and rotated onto their principal latent dimensions "
        f"{cite('cellohood')}.",
        *_describe_k_sweep(context, cite),
        *dict.fromkeys(map(_describe_clustering, contexts)),
    ]
    return " ".join(sentences)


def _describe_cohort(context: AnalysisContext) -> str:
    cohort = context.study.cohort
    cells = format_count(len(cohort), "simulated cell" if cohort.simulated else "cell")
    slides = format_count(len(cohort.slides), "slide")
    patients = format_count(len(cohort.patients), "patient")
    version = context.run.manifest.versions["nicheboard"]
    return f"We analysed {cells} on {slides} of {patients} with Nicheboard {version}."


def _describe_training_data(manifest: RunManifest) -> Iterator[str]:
    """Yield a sentence if the models were not fitted to this whole cohort."""
    if origin := manifest.origin:
        source = f"{origin.study} (simulated)" if origin.simulated else origin.study
        yield (
            "No model was fitted to this cohort: its cells were labelled by a frozen run of the "
            f"study {source}, with positions scaled by {origin.scale:.4g}. The model, the rotation "
            "and the clusters below are that run's."
        )
    elif manifest.settings.slides:
        slides = format_count(len(manifest.settings.slides), "slide")
        yield f"All fitting used {slides} only; the fitted model then labelled the others."


def _describe_input(context: AnalysisContext) -> str:
    manifest = context.run.manifest
    if manifest.uses_cell_types:
        cell_type_count = len(context.study.cohort.cell_type_names)
        return f"The input was {format_count(cell_type_count, 'cell type')}."
    steps = _list_transform_steps(manifest)
    if (loadings := context.run.model.get("input.loadings")) is not None:
        steps.append(f"reduced to {loadings.shape[1]} principal components")
    clip = manifest.settings.features.clip
    last_step = f"z-scored (clipped at ±{clip:g})" if clip else "z-scored"
    processing = f"{', '.join(steps)} and {last_step}" if steps else last_step
    return f"The values of {format_count(len(manifest.markers), 'marker')} were {processing}."


def _list_transform_steps(manifest: RunManifest) -> list[str]:
    features = manifest.settings.features
    cofactor = f"{features.cofactor:g}" if features.cofactor else "each one's median positive value"
    total = f"{features.count_total:,.0f}" if features.count_total else "the median total"
    steps_by_transform = {
        "none": [],
        "arcsinh": [f"arcsinh-transformed (cofactor: {cofactor})"],
        "log-counts": [f"scaled to {total} in each cell", "log(1 + x)-transformed"],
        "rank-gauss": ["mapped to a Gaussian by rank on each slide"],
    }
    return steps_by_transform[manifest.transform]


def _describe_batch_correction(manifest: RunManifest) -> Iterator[str]:
    if batch := manifest.settings.batch:
        yield (
            f'Each batch of "{batch}" was then corrected by a shift and a scale for each column, '
            "estimated from cells in similar states."
        )


def _describe_bags(context: AnalysisContext, cite: Citations) -> str:
    mean_bag_size = len(context.study.cohort) / len(context.run.embeddings["bag"])
    return (
        "Each slide's cells were grouped into bags by Ward clustering of their positions "
        f"{cite('ward')}, cut at {context.run.manifest.bag_threshold:.4g}, which gave "
        f"{mean_bag_size:.1f} cells per bag."
    )


def _describe_embedding(manifest: RunManifest, cite: Citations) -> Iterator[str]:
    if manifest.losses is None:
        summary = manifest.settings.method_spec.bag_summary
        yield f"No network was trained: a bag was described by its {summary}."
    elif manifest.celllens:
        yield from _describe_celllens(manifest.settings, manifest.celllens, manifest.losses, cite)
    else:
        yield from _describe_cellohood(manifest.settings, manifest.losses, cite)


def _describe_cellohood(
    settings: RunSettings, losses: TrainingLosses, cite: Citations
) -> Iterator[str]:
    training = settings.training
    protocol = "the published protocol" if settings.preset == "paper" else "Nicheboard's protocol"
    # The batch size alone is not reported as a modification.
    preset_training = RunSettings.from_preset(settings.preset).training
    if training.model_copy(update={"batch_rows": preset_training.batch_rows}) != preset_training:
        protocol = f"a modified form of {protocol}"
    yield (
        f"A set transformer auto-encoder (Cellohood {cite('cellohood')}) embedded each cell in "
        f"its bag. It was trained by {protocol} for {format_count(len(losses.training), 'step')} "
        f"({_OPTIMISER_NAMES[training.optimiser]}, learning rate {training.learning_rate:g}, seed "
        f"{settings.seed}), to a mean squared error of {losses.held_out:.3f} on held-out bags."
    )
    if training.context_weight:
        yield "It also learned to predict the adjacent bags."
    if training.replicate_count > 1:
        yield (
            f"The weights of {training.replicate_count} such replicates, trained from the same "
            "initialisation, were averaged."
        )


def _describe_celllens(
    settings: RunSettings, diagnostics: CellLensDiagnostics, losses: TrainingLosses, cite: Citations
) -> Iterator[str]:
    celllens = settings.celllens
    preset_celllens = RunSettings.from_preset(settings.preset, method=settings.method).celllens
    if celllens != preset_celllens:
        form = f"a modified form of {'the published networks' if celllens.published else 'it'}"
    else:
        form = "the published networks" if celllens.published else "Nicheboard's own form of it"
    channels = diagnostics.channels
    images = f"patches of {' and '.join(channels)}" if channels else "no images"
    label_kind = "cell types" if diagnostics.from_types else "Leiden clusters"
    yield (
        f"Cells were embedded by CellLENS {cite('celllens')}, in {form}, with {images}. It learned "
        f"to predict each cell's label among {diagnostics.initial_labels} {label_kind}, and those "
        f"of its {SPATIAL_NEIGHBOUR_COUNT} nearest cells (held-out loss {losses.held_out:.3f}). It "
        f"was trained {format_count(celllens.replicate_count, 'time')} (seed {settings.seed}), and "
        "the embeddings were combined by SVD."
    )
    sample = ""
    if celllens.sample:
        sample = f" of up to {celllens.sample:,} cells, which labelled the other cells by vote"
    yield f"Populations are Leiden clusters {cite('leiden')}{sample}, with mixed ones split."


def _describe_smoothing(run: Run) -> str:
    """Return the first part of a sentence, without a full stop."""
    if "smoothing.scales" not in run.model:
        return "Embeddings were averaged over the surroundings within that distance"
    direction_count = run.model["smoothing.axes"].shape[1]
    iteration_count = run.model["smoothing.scales"][0]
    return (
        f"Embeddings were projected onto their {direction_count} spatially most coherent "
        "directions, averaged over adjacent cells and bags by an amount chosen from the data "
        f"({iteration_count:.0f} iterations)"
    )


def _describe_k_sweep(context: AnalysisContext, cite: Citations) -> Iterator[str]:
    sweep = context.run.manifest.settings.k_sweep
    scored_ks = context.level_summary.stability or [context.k]
    sample = f" on a sample of up to {sweep.sample:,}" if sweep.sample else ""
    yield (
        f"Neighbourhoods are k-means clusters{sample}. Each k from {min(scored_ks)} to "
        f"{max(scored_ks)} was fitted from {KMEANS_SEED_COUNT} seeds and scored, without the "
        f"outcomes, by its Fowlkes-Mallows agreement {cite('fowlkes')} with the adjacent k."
    )
    if sweep.search:
        yield "The best fit was kept, of those and of further fits initialised from the adjacent k."


def _describe_clustering(context: AnalysisContext) -> str:
    selection, level = context.selection, context.level_summary
    explained_variance = sum(context.run.manifest.explained[selection.unit][: level.dimensions])
    if context.k == level.suggested_k:
        k_source = "as suggested by that score"
    else:
        k_source = f"chosen by the user; {level.suggested_k} was suggested by that score"
    text = (
        f"Results are shown for k = {context.k} ({k_source}), on {selection.unit} embeddings at "
        f"the {LEVELS[selection.level]} level ({format_count(level.dimensions, 'dimension')}, "
        f"{explained_variance:.0%} of the variance)."
    )
    if context.run.populations:
        text += f" Populations are at resolution {context.resolution:g}."
    return text
