"""The panel on a run's inputs and settings."""

from typing import Final

import pandas as pd

from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.results.context import AnalysisContext

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Tabulate the run's settings, inputs and package versions, and list its notices."""
    manifest, cohort = context.run.manifest, context.study.cohort
    # Two dumps, so that the scalar fields precede the nested ones.
    fields = manifest.model_dump(
        mode="json", include={"id", "created", "device", "transform", "bag_threshold"}
    )
    fields |= manifest.model_dump(mode="json", include={"settings", "versions", "inputs", "origin"})
    values = pd.json_normalize(fields).iloc[0].astype(str)
    settings, origin = manifest.settings, manifest.origin
    predicate = f"was frozen in {origin.study} and applied to" if origin else "was run on"
    return Panel(
        f"The {settings.method} method ({settings.preset} preset, seed {settings.seed}) "
        f"{predicate} {format_count(len(cohort), 'cell')} of "
        f"{format_count(len(cohort.patients), 'patient')} on {manifest.created:%Y-%m-%d at %H:%M} "
        "UTC.",
        values.rename_axis("item").reset_index(name="value"),
        left_out=manifest.notices,
    )


RUN_SPEC: Final = PanelSpec(
    "run",
    build=build_panel,
    title="How this run was made",
    help="A run learns the neighbourhoods once. These notes say which columns it read and what it "
    "excluded. The table has every setting, for a methods section.",
    disclosure=PanelDisclosure.PATIENT_LEVEL,
)
