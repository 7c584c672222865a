"""The panel that plots a diffusion map of a sample of cells."""

from typing import Final

import pandas as pd

from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.latent_sample import (
    DIFFUSION_AXIS_NAMES,
    get_axis_indices,
    get_latent_sample,
)
from nicheboard.analysis.results.wording import include_if

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .maps import build_map_panel

_NARROW_KERNEL_CAVEAT = (
    "The published kernel is narrow. If the map is a blur or a few isolated points, the kernel has "
    "disconnected the cells: choose a coarser level or the recommended form."
)


def build_panel(context: AnalysisContext) -> Panel:
    """Plot the latent sample on two diffusion coordinates of the selected level."""
    sample = get_latent_sample(context, context.selection.is_published_form)
    indices = get_axis_indices(context, len(DIFFUSION_AXIS_NAMES))
    names = [DIFFUSION_AXIS_NAMES[index] for index in indices]
    return build_map_panel(
        context,
        "This is a diffusion map of the level's "
        f"{format_count(sample.dimension_count, 'dimension')}, for {sample.size_text}.",
        pd.DataFrame(sample.diffusion_coordinates[:, indices], columns=names),
        names,
        [
            "The map is for display. Its distances have no unit, and no result depends on it.",
            *include_if(sample.uses_published_kernel, _NARROW_KERNEL_CAVEAT),
        ],
    )


DIFFUSION_MAP_SPEC: Final = PanelSpec(
    "diffusion-map",
    build=build_panel,
    title="Diffusion map",
    help="This map follows chains of similar cells, so that a gradual change such as tumour, "
    "border, stroma becomes one path. Tissues with no transition between them form separate "
    "clusters.",
    disclosure=PanelDisclosure.PATIENT_LEVEL,
)
