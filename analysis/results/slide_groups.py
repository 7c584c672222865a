"""The slide groups of the selected patients, and strata for testing their overlap."""

import pandas as pd

from nicheboard.analysis.core.arrays import encode_combinations
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.stats.group_membership import build_group_membership

from .context import AnalysisContext


def get_grouped_slides(context: AnalysisContext) -> pd.DataFrame:
    """Return the `slide`, `patient` and `group` of each slide whose patient passes the filter."""
    slides = context.slides.table.assign(group=context.slide_groups)
    slides = slides[slides["patient"].isin(context.patients)]
    if slides.empty:
        raise MissingDataError("The selected patients have no slide here. Choose a wider filter.")
    return slides


def build_group_memberships(slides: pd.DataFrame, counting_unit: str = "patient") -> pd.DataFrame:
    """Return a Boolean (patients or slides, groups) table from the result of `get_grouped_slides`.

    `counting_unit` is "patient" or "slide". A patient is in the group of each of their slides.
    """
    return build_group_membership("Slide group", slides.set_index(counting_unit)["group"]).members


def get_counting_unit(context: AnalysisContext) -> str:
    """Return "patient" or "slide": the unit that is counted when two groupings are compared.

    The default is "patient". The published form counts slides if both groupings share them.
    """
    selection = context.selection
    has_same_slides = not selection.versus_study and selection.subset == selection.versus_subset
    return selection.per or (
        "slide" if selection.is_published_form and has_same_slides else "patient"
    )


def compute_slide_count_strata(
    context: AnalysisContext, patients: pd.Index, *groupings: pd.DataFrame
) -> pd.Series:
    """Return a stratum code for each of `patients`, by their slide count in each of `groupings`.

    A patient with more slides can be in more groups, which would confound an overlap test. There is
    a single stratum in the published form, and if no patient is in several groups.
    """
    groups_by_patient = [slides.groupby("patient")["group"] for slides in groupings]
    has_single_groups = all(groups.nunique().max() == 1 for groups in groups_by_patient)
    if context.selection.is_published_form or has_single_groups:
        return pd.Series(0, patients)
    slide_counts = pd.DataFrame(dict(enumerate(groups.size() for groups in groups_by_patient)))
    return encode_combinations(slide_counts.loc[patients])
