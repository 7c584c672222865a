"""The panel on how well CellLENS predicts held-out cells."""

from typing import Final

import pandas as pd

from nicheboard.analysis.core.errors import quote_name
from nicheboard.analysis.results.context import AnalysisContext

from ..panel import Panel, PanelItem
from ..spec import Dependency, PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """List the network's loss, accuracy and errors on the cells that it was not trained on."""
    manifest = context.populations.run.manifest
    training, losses = manifest.celllens, manifest.losses
    assert training
    assert losses
    # The value, format specification and label of each metric.
    metrics = {
        "held_out_loss": (losses.held_out, ".3f", "held-out loss"),
        "label_accuracy": (training.label_accuracy, ".1%", "accuracy on initial labels"),
        "composition_error": (training.composition_error, ".1%", "error on surroundings"),
        "image_error": (training.image_error, ".1%", "error from the image alone"),
        "constant_error": (training.constant_error, ".1%", "error of a constant prediction"),
    }
    rows, items = [], []
    for name, (value, format_spec, label) in metrics.items():
        if value is not None:
            rows.append((name, value))
            items.append(PanelItem(format(value, format_spec), label, "count"))
    channels = " and ".join(map(quote_name, training.channels))
    image_text = f"images ({channels})" if channels else "no images"
    label_source = "cell types" if training.from_types else "clusters of the markers"
    return Panel(
        f"CellLENS saw {image_text}, and started from {training.initial_labels:,} {label_source}.",
        pd.DataFrame(rows, columns=["item", "value"]),
        caveats=[
            "The loss covers the label and the surroundings, whether or not images were used."
        ],
        items=items,
    )


POPULATION_FIT_SPEC: Final = PanelSpec(
    "population-fit",
    build=build_panel,
    title="What did CellLENS learn?",
    help="The network learns to predict each cell's initial label and its surroundings. These "
    "numbers are from cells that it was not trained on. The constant prediction is a baseline that "
    "gives every cell the average surroundings.",
    disclosure=PanelDisclosure.TISSUE_ONLY,
    dependencies=Dependency.POPULATIONS,
)
