"""Combine an earlier run with a user's `RetrainOptions` into the plan of a new run."""

from nicheboard.analysis.config.presets import get_paper_preset
from nicheboard.analysis.config.run_options import ALL_SLIDES, NO_BATCH, SAME_SLIDES, RetrainOptions
from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.column_names import resolve_column_name
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.data.provenance import CellFiles
from nicheboard.analysis.readers.marker_names import find_exclusions_by_name
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.slide_columns import SlideColumns
from nicheboard.analysis.storage.run import RunManifest
from nicheboard.analysis.storage.study import Study

from .spec import JobSpec, RunPlan

# The settings that survive a change of preset.
_PRESET_INDEPENDENT_FIELDS = {"method", "transform", "seed", "batch"}


def build_retrain_plan(study: Study, options: RetrainOptions) -> RunPlan:
    """Return the plan of the run `options.run`, with `options` applied."""
    manifest = study.read_manifest(options.run)
    slides = _select_slides(study, manifest, options)
    settings = _build_settings(manifest.settings, options, slides)
    markers = _select_markers(study, manifest, options)
    _validate_model_input(study, settings, markers)
    return RunPlan(
        images=settings.method_spec.uses_images and _should_use_images(study, manifest, options),
        settings=settings,
        name=options.name.strip(),
        markers=markers,
        has_raw_intensities=manifest.transform == "arcsinh",
        inputs=manifest.inputs,
        cell_files=_build_cell_files(study, manifest, markers),
    )


def build_retrain_job_spec(study: Study, options: RetrainOptions) -> JobSpec:
    """Return the job that executes `build_retrain_plan(study, options)`."""
    plan = build_retrain_plan(study, options)
    return JobSpec(
        title=plan.name or f"A new run of {study.name}",
        output_directory=study.directory,
        uid=study.uid,
        plan=plan,
    )


def _build_settings(
    settings: RunSettings, options: RetrainOptions, slides: tuple[str, ...]
) -> RunSettings:
    preset = options.preset or settings.preset
    method = options.method or settings.method
    has_same_paper = get_paper_preset(method) == get_paper_preset(settings.method)
    if preset != settings.preset or (preset == "paper" and not has_same_paper):
        retained = settings.model_dump(include=_PRESET_INDEPENDENT_FIELDS) | {"method": method}
        settings = RunSettings.from_preset(preset, **retained)
    changes = options.model_dump(include={"device", *_PRESET_INDEPENDENT_FIELDS}, exclude_none=True)
    if options.batch == NO_BATCH:
        changes["batch"] = None
    changes["slides"] = slides
    changes["mean_bag_size"] = options.bag_size or settings.mean_bag_size
    settings = settings.model_copy(update=changes)
    return settings.with_steps(options.steps) if options.steps else settings


def _validate_model_input(study: Study, settings: RunSettings, markers: tuple[str, ...]) -> None:
    method_spec = settings.method_spec
    uses_cell_types = not (markers and method_spec.accepts_markers)
    if uses_cell_types and len(study.cohort.cell_type_names) < 2:
        raise InputError(
            "The study has fewer than two cell types, so the model needs markers as its input."
        )
    if uses_cell_types and not method_spec.accepts_cell_types:
        raise InputError(
            f"{method_spec.title} needs markers. Select some as the model's input.",
            options=["sees"],
        )
    if SlideColumns(study).get_batch_indices(settings.batch) and uses_cell_types:
        raise InputError(
            f'Only markers can be corrected for batches. Set the batch column to "{NO_BATCH}".',
            options=["batch"],
        )


def _select_markers(
    study: Study, manifest: RunManifest, options: RetrainOptions
) -> tuple[str, ...]:
    """Return the markers that are the model's input; none if that is the cell types."""
    if options.sees == "cell-types":
        return ()
    available = dict.fromkeys(study.cohort.marker_names)
    source = f"The markers of {study.name}"
    named = {resolve_column_name(name, available, source, "markers") for name in options.markers}
    ignored = {resolve_column_name(name, available, source, "ignore") for name in options.ignore}
    requested = named or set(manifest.markers)
    if not requested and options.sees:
        # A column that the reader excluded, or was told to ignore, is also an annotation.
        requested = available.keys() - set(study.annotations.columns)
        requested -= find_exclusions_by_name(list(available), ()).keys()
    markers = tuple(name for name in available if name in requested and name not in ignored)
    if not markers and (requested or options.sees):
        raise InputError("No marker is left. Select some, or use cell types as the model's input.")
    return markers


def _should_use_images(study: Study, manifest: RunManifest, options: RetrainOptions) -> bool:
    """By default, follow an earlier CellLENS run, or else use images if the study has them."""
    has_channel_masks = any(image.stains for image in study.imaging.pictures.values())
    if options.images == "yes" and not has_channel_masks:
        raise InputError(
            "The study has no images for CellLENS. First add images with a nuclear channel, "
            "using `nicheboard attach`.",
            options=["images"],
        )
    if options.images:
        return options.images == "yes"
    return has_channel_masks and (manifest.celllens is None or bool(manifest.celllens.channels))


def _build_cell_files(study: Study, manifest: RunManifest, markers: tuple[str, ...]) -> CellFiles:
    """Return the options with which the source files would yield exactly `markers`."""
    cell_files = manifest.cell_files
    if markers == manifest.markers:
        return cell_files
    available = dict.fromkeys(study.cohort.marker_names)
    ignored = [name for name in cell_files.columns.ignore if name not in available]
    if not markers:
        ignored += available
    columns = cell_files.columns.model_copy(update={"markers": markers, "ignore": tuple(ignored)})
    return cell_files.model_copy(update={"columns": columns})


def _select_slides(study: Study, manifest: RunManifest, options: RetrainOptions) -> tuple[str, ...]:
    """Return the slides to train on. An empty result means all slides."""
    inherits_slides = SAME_SLIDES in options.subset or not options.subset
    inherited_slides = manifest.settings.slides if inherits_slides else ()
    conditions = tuple(text for text in options.subset if text not in (ALL_SLIDES, SAME_SLIDES))
    if not conditions:
        return inherited_slides
    context = AnalysisContext(study, Selection(run=options.run, subset=conditions), Study)
    slides = context.slides.table["slide"]
    if inherited_slides:
        slides = slides[slides.isin(inherited_slides)]
    if slides.empty:
        raise InputError(
            "None of the earlier run's slides meets these conditions. Choose a wider subset.",
            options=["subset"],
        )
    return tuple(slides)
