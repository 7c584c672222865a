"""Look up and build panels by the names that pages, `nicheboard table` and Python use."""

import os
from dataclasses import replace
from importlib import import_module
from typing import Final

import pandas as pd

from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.storage.study import Study

from .discovery import PanelRegistry
from .panel import Panel
from .spec import PanelSpec

# Panels import these inside functions, because each takes a noticeable time.
_LAZILY_IMPORTED_MODULES = ("lifelines", "sklearn.cluster", "statsmodels.stats.multitest")
# The order of lists of panels, and of a default report. A panel need not be listed here.
_PANEL_ORDER = (
    *("cohort", "findings", "checks", "traits", "slide-sizes", "marker-quality", "batches"),
    *("run", "cells", "composition", "markers", "stability", "trainings", "typical-slides"),
    *("marker-contrast", "carriers", "co-occurrence", "density", "flow", "names", "tissue"),
    *("gallery", "annotations", "variance", "latent-map", "diffusion-map", "dimension-markers"),
    *("dimension-cell-types", "slides", "enrichment", "heterogeneity", "group-stability"),
    *("cross-counts", "kaplan-meier", "incidence", "cox", "subgroups", "proportional-hazards"),
    *("restricted-mean", "neighbourhood-cox", "scan", "space", "volcano", "box-plot"),
    *("population-map", "populations", "population-markers", "surroundings"),
    *("population-tissue", "population-names", "differential", "module-scores", "programs"),
    *("program-usage", "ligand-receptor", "ligand-scores", "population-matching"),
    *("population-fit", "population-agreement", "population-scores", "runs", "agreement"),
    *("losses", "validation", "unfamiliar"),
)

PANELS: Final = PanelRegistry(__package__, _PANEL_ORDER)


def get_panel_spec(name: str) -> PanelSpec:
    """Return the spec of the panel `name`, or raise an `InputError` that lists the valid names."""
    if name not in PANELS:
        raise InputError(
            f'There is no panel or table "{name}". There are {format_list(PANELS, len(PANELS))}.'
        )
    return PANELS[name]


def import_panel_modules() -> None:
    """Import all panels and their libraries, so that a server's first request is not slow."""
    list(PANELS.values())  # each look-up imports a module
    for module_name in _LAZILY_IMPORTED_MODULES:
        import_module(module_name)


def build_named_panel(context: AnalysisContext, name: str) -> Panel:
    """Build the panel `name`, with the title of its spec and a caveat if the data are simulated."""
    spec = get_panel_spec(name)
    result = replace(spec.build(context), title=spec.title)
    if not context.study.cohort.simulated:
        return result
    return replace(result, is_simulated=True, caveats=[*result.caveats, "The data are simulated."])


def panel(study: Study | str | os.PathLike[str], name: str, **selection: object) -> Panel:
    """Return the panel `name` of `study`. The keywords are fields of `Selection`, such as `k=8`."""
    return build_named_panel(AnalysisContext.from_fields(study, selection), name)


def table(study: Study | str | os.PathLike[str], name: str, **selection: object) -> pd.DataFrame:
    """Return the table of the panel `name`. The arguments are those of `panel`."""
    return panel(study, name, **selection).table
