"""Descriptions of runs and their settings, for pages, panels and reports."""

from typing import Final

from nicheboard.analysis.config.defaults import LEVELS
from nicheboard.analysis.core.errors import format_count, format_list
from nicheboard.analysis.storage.run import RunManifest
from nicheboard.analysis.storage.study import Study

from .context import AnalysisContext

# The label of each setting, by its column in the table of the "runs" panel.
RUN_SETTING_LABELS: Final = {
    "method": "Method",
    "preset": "Preset",
    "model_sees": "Model sees",
    "images": "Images",
    "transform": "Transform",
    "batches": "Batches",
    "slides": "Slides",
    "bag_size": "Bag size",
    "steps": "Steps",
    "seed": "Seed",
    "device": "Device",
}


def format_run_label(study: Study, run_id: str) -> str:
    """Return "Run 2", followed by the run's name in brackets if it has one."""
    label = f"Run {study.run_numbers[run_id]}"
    name = study.read_run_description(run_id).name
    return f"{label} ({name})" if name else label


def format_clustering_label(context: AnalysisContext) -> str:
    """Return a label such as "Run 2, Standard level, cells, 8 neighbourhoods"."""
    run_label = format_run_label(context.study, context.run.manifest.id)
    level_name = LEVELS[context.selection.level]
    return f"{run_label}, {level_name} level, {context.selection.unit}s, {context.k} neighbourhoods"


def summarise_run_settings(manifest: RunManifest) -> dict[str, str]:
    """Return a run's user-selectable settings as text, with the keys of `RUN_SETTING_LABELS`."""
    settings, origin, losses = manifest.settings, manifest.origin, manifest.losses
    marker_count_text = format_count(len(manifest.markers), "marker")
    return {
        "method": settings.method + (f", frozen in {origin.study}" if origin else ""),
        "preset": settings.preset,
        "model_sees": "cell types" if manifest.uses_cell_types else marker_count_text,
        "images": "yes" if manifest.celllens and manifest.celllens.channels else "no",
        "transform": manifest.transform,
        "batches": settings.batch or "not corrected",
        "slides": f"{len(settings.slides):,}" if settings.slides else "all",
        "bag_size": f"{settings.mean_bag_size:g}",
        "steps": f"{len(losses.training):,}" if losses else "none",
        "seed": str(settings.seed),
        "device": manifest.device_name or manifest.device,
    }


def format_run_settings(manifest: RunManifest) -> dict[str, str]:
    """Return the user-selectable settings of a run as text, keyed by their labels."""
    return {RUN_SETTING_LABELS[key]: text for key, text in summarise_run_settings(manifest).items()}


def describe_setting_differences(first: RunManifest, second: RunManifest) -> dict[str, str]:
    """Describe the settings in which two runs differ, with the keys of `RUN_SETTING_LABELS`."""
    first_settings, second_settings = summarise_run_settings(first), summarise_run_settings(second)
    differences = {
        key: f"{text}, against {second_settings[key]}"
        for key, text in first_settings.items()
        if text != second_settings[key]
    }
    for preposition, manifest, reference in (("With", first, second), ("Without", second, first)):
        extra_markers = sorted(set(manifest.markers) - set(reference.markers))
        if reference.markers and extra_markers:
            prefix = differences.get("model_sees", "The same number of markers")
            differences["model_sees"] = f"{prefix}. {preposition} {format_list(extra_markers)}"
    if first.settings.slides != second.settings.slides:
        differences.setdefault("slides", "The same number, but different slides")
    return differences
