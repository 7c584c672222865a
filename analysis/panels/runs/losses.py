"""The panel that compares the training losses of two runs."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.core.errors import MissingDataError, format_list
from nicheboard.analysis.figures.runs import plot_losses
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.run_comparison import get_other_run_context
from nicheboard.analysis.results.run_labels import (
    RUN_SETTING_LABELS,
    describe_setting_differences,
    format_run_label,
)

from ..panel import Panel
from ..spec import Dependency, PanelDisclosure, PanelSpec

# Losses are comparable only if these settings agree.
_LOSS_SETTINGS = {"method", "model_sees", "transform", "batches", "preset", "slides", "bag_size"}


def build_panel(context: AnalysisContext) -> Panel:
    """Give the training loss at each step, and the held-out loss, of the two selected runs."""
    manifests = context.run.manifest, get_other_run_context(context).run.manifest
    losses_by_run = {
        format_run_label(context.study, manifest.id): manifest.losses
        for manifest in manifests
        if manifest.losses
    }
    if not losses_by_run:
        raise MissingDataError("Neither run trained a network, so there is no loss.")

    curves, held_out_texts = {}, []
    for label, losses in losses_by_run.items():
        steps = np.arange(len(losses.training)) + 1
        curves[label] = pd.DataFrame({"run": label, "step": steps, "loss": losses.training})
        text = f"{losses.held_out:.3f} in {label}"
        if losses.held_out_hard_sort is not None:
            text += f" ({losses.held_out_hard_sort:.3f} with a hard sort)"
        held_out_texts.append(text)

    caveats = [
        "Cellohood's loss is the mean squared error of the reconstructed bags. A lower loss need "
        "not mean better neighbourhoods."
    ]
    differences = describe_setting_differences(*manifests)
    if labels := [RUN_SETTING_LABELS[key] for key in differences if key in _LOSS_SETTINGS]:
        caveats.append(f"They are not comparable, as these differ: {format_list(labels)}.")
    return Panel(
        f"On held-out data, the loss is {', and '.join(held_out_texts)}.",
        pd.concat(curves.values(), ignore_index=True),
        lambda: plot_losses(curves),
        caveats=caveats,
    )


LOSSES_SPEC: Final = PanelSpec(
    "losses",
    build=build_panel,
    title="Training loss",
    help="The network learns to reconstruct each bag of cells from a short summary, and the loss "
    "is its error. A curve that still falls steeply at its end would benefit from more steps.",
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.OTHER_RUNS,
)
