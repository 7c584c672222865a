"""The panel that compares the settings of a study's runs."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.run_comparison import get_other_run_context
from nicheboard.analysis.results.run_labels import (
    RUN_SETTING_LABELS,
    describe_setting_differences,
    format_run_label,
    summarise_run_settings,
)
from nicheboard.analysis.storage.study import Study

from ..panel import Panel, PanelItem
from ..spec import Dependency, PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Tabulate every run's settings, and list the differences between the two selected runs."""
    study = context.study
    first, second = context.run.manifest, get_other_run_context(context).run.manifest
    items = [
        PanelItem(RUN_SETTING_LABELS[key], f"{text}.", "count")
        for key, text in describe_setting_differences(first, second).items()
    ]
    first_label, second_label = (
        format_run_label(study, first.id),
        format_run_label(study, second.id),
    )
    if items:
        setting_count_text = format_count(len(items), "setting")
        sentence = f"{first_label} differs from {second_label} in {setting_count_text}."
    else:
        sentence = f"{first_label} has the settings of {second_label}."
    table = pd.DataFrame([_build_row(study, run_id) for run_id in study.run_ids])
    return Panel(sentence, table, items=items)


def _build_row(study: Study, run_id: str) -> dict[str, object]:
    manifest, description = study.read_manifest(run_id), study.read_run_description(run_id)
    return {
        "run": manifest.id,
        "name": description.name,
        "note": description.note,
        **summarise_run_settings(manifest),
        "held_out_loss": manifest.losses.held_out if manifest.losses else np.nan,
    }


RUNS_SPEC: Final = PanelSpec(
    "runs",
    build=build_panel,
    title="How the runs' settings differ",
    help="These are the settings in which the selected run differs from the other. The table has "
    "every run of the study.",
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.OTHER_RUNS,
)
