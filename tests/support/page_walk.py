"""The expected outcome of each panel, for the tests that visit every page of a study."""

import pytest

from nicheboard.analysis import panel
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.dashboard.pages import PAGES_BY_PATH

MAX_RESPONSE_BYTES = 2_000_000

_RUN_COMPARISON = {"runs", "agreement", "losses"}
_FROZEN_RUN = {"validation", "unfamiliar"}
_MARKERS = {"markers", "marker-contrast", "marker-quality", "dimension-markers"}
_SURVIVAL = {
    "kaplan-meier",
    "cox",
    "proportional-hazards",
    "restricted-mean",
    "neighbourhood-cox",
    "scan",
    "space",
}
# Every walk has one run, no patient filter, and no endpoint that censors deaths.
_UNAVAILABLE_BY_DEFAULT = _RUN_COMPARISON | _FROZEN_RUN | {"subgroups", "incidence"}
# The panels that each study fixture lacks the data for. An error in any other fails the walk.
_UNAVAILABLE_PANELS = {
    "study": _UNAVAILABLE_BY_DEFAULT | {"batches"},
    "celllens_study": set(),
    "keren": _UNAVAILABLE_BY_DEFAULT | {"batches", "annotations", "heterogeneity", "trainings"},
    "lung": _UNAVAILABLE_BY_DEFAULT | _MARKERS | {"batches", "annotations", "trainings"},
    "spleen": _UNAVAILABLE_BY_DEFAULT
    | _SURVIVAL
    | {"findings", "traits", "enrichment"}
    | {"batches", "composition", "dimension-cell-types", "heterogeneity"},
}


def list_walked_pages(fixture_name):
    """Return the Populations pages for the CellLENS study, and all others for any other study."""
    has_populations = fixture_name == "celllens_study"
    return [
        page
        for page in PAGES_BY_PATH.values()
        if (page.section.title == "Populations") == has_populations
    ]


def build_expected_result(study, fixture_name, panel_name):
    """Return the panel from the Python API or, if it is listed as unavailable, its error."""
    is_unavailable = panel_name in _UNAVAILABLE_PANELS[fixture_name]
    if panel_name == "ligand-scores":  # it scores the significant pairs, and none is planted
        is_unavailable = not panel(study, "ligand-receptor").table["kept"].any()
    if not is_unavailable:
        return panel(study, panel_name)
    with pytest.raises(MissingDataError) as error_info:
        panel(study, panel_name)
    return error_info.value
