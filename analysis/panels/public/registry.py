"""Build the public form of a panel. A panel that has none is withheld."""

from collections.abc import Callable
from typing import Final

from nicheboard.analysis.core.errors import PermissionDeniedError
from nicheboard.analysis.privacy.disclosure import (
    DisclosureRecord,
    PanelCounts,
    require_group_sizes,
)
from nicheboard.analysis.results.abundances import SlideSet
from nicheboard.analysis.results.context import AnalysisContext

from ..catalogue import build_named_panel, get_panel_spec
from ..panel import Panel
from ..spec import PanelDisclosure
from . import comparisons, curves, overview, survival_models
from .count_masks import mask_panel

# Returns the public form of a panel, and admits into `PanelCounts` the counts that it may print.
type Redaction = Callable[[Panel, AnalysisContext, PanelCounts], Panel]

# An entry for each panel whose spec declares `PanelDisclosure.NEEDS_REDACTION`.
REDACTIONS: Final[dict[str, Redaction]] = {
    "cohort": overview.redact_cohort,
    "findings": overview.redact_findings,
    "traits": overview.redact_traits,
    "carriers": overview.redact_carriers,
    "populations": overview.redact_populations,
    "population-names": overview.redact_populations,
    "enrichment": comparisons.redact_enrichment,
    "cross-counts": comparisons.redact_cross_counts,
    "volcano": comparisons.redact_volcano,
    "kaplan-meier": curves.redact_kaplan_meier,
    "incidence": curves.redact_incidence,
    "cox": survival_models.redact_cox,
    "subgroups": survival_models.redact_subgroups,
    "neighbourhood-cox": survival_models.redact_neighbourhood_cox,
    "proportional-hazards": survival_models.redact_proportional_hazards,
    "restricted-mean": survival_models.redact_restricted_mean,
    "scan": survival_models.record_model_size,
    "space": survival_models.record_model_size,
    "validation": survival_models.redact_validation,
}


def has_public_form(name: str) -> bool:
    """Return whether the panel `name` can be shown without patient-level data."""
    return _find_redaction(name) is not None


def build_public_panel(context: AnalysisContext, name: str, disclosure: DisclosureRecord) -> Panel:
    """Build the public form of the panel `name`, and add what it prints to `disclosure`.

    `context` must come from `redact_context`.

    Raises:
        PermissionDeniedError: if the panel has no public form, or would describe a small group.
    """
    redact = _find_redaction(name)
    if redact is None:
        raise PermissionDeniedError(f'"{name}" shows single patients or slides.')
    panel = build_named_panel(context, name)
    cohort = context.study.cohort
    slide_counts = {len(cohort.slides), len(SlideSet.from_cohort(cohort).indices)}
    counts = PanelCounts(disclosure, slide_counts)
    patients = context.patients
    if context.slide_conditions:
        patients = patients.intersection(context.slides.patients)
    if context.patient_conditions or context.slide_conditions:
        require_group_sizes([len(patients)], "This filter")
    disclosure.add_groups("filter", [patients])
    return mask_panel(redact(panel, context, counts), counts)


def _find_redaction(name: str) -> Redaction | None:
    """Return the redaction of the panel `name`, or None if the panel must be withheld."""
    match get_panel_spec(name).disclosure:
        case PanelDisclosure.TISSUE_ONLY:
            return lambda panel, context, counts: panel
        case PanelDisclosure.NEEDS_REDACTION:
            return REDACTIONS.get(name)
        case _:
            return None
