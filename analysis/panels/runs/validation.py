"""The panel that tests a prespecified finding of a source study in this cohort."""

from typing import Final

import pandas as pd

from nicheboard.analysis.config.colours import ACCENT_COLOUR, MUTED_COLOUR
from nicheboard.analysis.config.selection import SLIDE_GROUPS
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.core.number_formats import format_p_value, format_ratio
from nicheboard.analysis.figures.forest import PATIENTS_COLUMN, ForestAxis, ForestPlot
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.finding_validation import (
    FindingValidation,
    compute_validation,
    format_estimate,
    is_increase,
    parse_slide_group_number,
)
from nicheboard.analysis.results.survival.outcome_scan import MIN_VERDICT_EVENTS
from nicheboard.analysis.results.wording import format_filters, format_sample_size, join_clauses
from nicheboard.analysis.stats.slide_groups import format_slide_group_name
from nicheboard.analysis.storage.origin import FindingEstimate

from ..methods import MethodsNote
from ..panel import Panel, PanelLink
from ..spec import Dependency, PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Show the estimate of the finding in the source study and in this cohort, with a verdict."""
    validation = compute_validation(context)
    origin, estimate = validation.origin, validation.estimate
    source_name = f"{origin.study} (simulated)" if origin.simulated else origin.study
    table = _build_table(validation, source_name)
    sentence = (
        f"{estimate.subject} and {estimate.against}: {_format_verdict(validation)}. The "
        f"{estimate.measure} is {format_estimate(estimate)} here ({_describe_sample(validation)}), "
        f"and was {format_estimate(validation.source_estimate)} in {source_name}."
    )
    return Panel(
        sentence,
        table,
        _build_forest_plot(validation, table),
        _list_caveats(validation),
        links=[] if origin.finding.finding_trait else [_build_curves_link(validation)],
    )


def _build_table(validation: FindingValidation, source_name: str) -> pd.DataFrame:
    rows = [
        {"cohort": source_name, **dict(validation.source_estimate)},
        {"cohort": "This cohort", **dict(validation.estimate)},
    ]
    table = pd.DataFrame(rows).drop(columns="of_death")
    return table.drop(columns="superiority") if validation.estimate.superiority is None else table


def _format_verdict(validation: FindingValidation) -> str:
    estimate, source_estimate = validation.estimate, validation.source_estimate
    if validation.origin.shared_slides:
        return "no verdict, as the cohorts overlap"
    if estimate.of_death != source_estimate.of_death:
        return f"no verdict, as the finding was about {source_estimate.against}"
    if estimate.events is not None and estimate.events < MIN_VERDICT_EVENTS:
        return f"no verdict, as this cohort has fewer than {MIN_VERDICT_EVENTS} events"
    if estimate.p < validation.significance_level:
        return "confirmed" if validation.has_same_direction else "contradicted"
    if validation.has_same_direction:
        return "not confirmed, though the effect has the same direction"
    return "not confirmed, and the effect has the opposite direction"


def _describe_sample(validation: FindingValidation) -> str:
    estimate, covariates = validation.estimate, validation.origin.finding.covariates
    if estimate.events is None:
        sample_size = format_count(estimate.n, "patient")
    else:
        sample_size = format_sample_size(estimate.n, estimate.events)
    adjustment = f"adjusted for {', '.join(covariates)}" if covariates else ""
    return join_clauses(sample_size + format_filters(validation.context), adjustment)


def _list_caveats(validation: FindingValidation) -> list[str]:
    origin, finding = validation.origin, validation.origin.finding
    if validation.tested_count > 1:
        multiplicity = (
            f"{validation.tested_count} findings have been tested on this cohort, so p must be "
            f"under {validation.significance_level:.2g}."
        )
    else:
        multiplicity = (
            "This is one two-sided test, specified before these cells were labelled, so its p "
            "needs no correction. That holds only if no other finding is tested on this cohort."
        )
    caveats = [
        multiplicity,
        "The source study's p is not corrected for its search, and its effect is probably "
        "overestimated.",
        f"The finding is tested at level {finding.level}, {finding.unit}s, k = {finding.k}, "
        "whatever is selected above.",
    ]
    if validation.estimate.against != validation.source_estimate.against:
        caveats.append(
            f"The source study tested it against {validation.source_estimate.against}: check that "
            "the two mean the same."
        )
    if not finding.finding_trait:
        caveats.append(validation.context.outcome.format_summary())
    if origin.shared_slides:
        caveats.append(
            f"The source study shares {format_count(origin.shared_slides, 'slide')} with this one, "
            "so this is not an independent test."
        )
    return caveats


def _build_curves_link(validation: FindingValidation) -> PanelLink:
    finding = validation.origin.finding
    changes = validation.context.selection.model_dump(exclude_none=True)
    if (number := parse_slide_group_number(finding)) is not None:
        changes |= {"by": SLIDE_GROUPS, "focus": format_slide_group_name(number - 1)}
    else:
        changes["by"] = finding.finding
    return PanelLink("See its curves", "kaplan-meier", changes)


def _build_forest_plot(validation: FindingValidation, table: pd.DataFrame) -> ForestPlot:
    estimates = [validation.source_estimate, validation.estimate]
    text_columns = {
        PATIENTS_COLUMN: [f"{estimate.n:,}" for estimate in estimates],
        "Estimate (95% CI)": [
            format_ratio(estimate.ratio, estimate.ci_low, estimate.ci_high)
            for estimate in estimates
        ],
        "p": [format_p_value(estimate.p) for estimate in estimates],
    }
    if validation.estimate.superiority is not None:
        text_columns["By ranks"] = [_format_rank_result(estimate) for estimate in estimates]
    rows = table.rename(
        columns={"cohort": "label", "ratio": "estimate", "ci_low": "low", "ci_high": "high"}
    ).assign(colour=[MUTED_COLOUR, ACCENT_COLOUR])
    axis = ForestAxis(validation.estimate.measure.capitalize(), 1, is_ratio=True)
    return ForestPlot(rows, text_columns, axis)


def _format_rank_result(estimate: FindingEstimate) -> str:
    if estimate.superiority is None:
        return "–"
    return "higher" if is_increase(estimate) else "lower"


VALIDATION_SPEC: Final = PanelSpec(
    "validation",
    build=build_panel,
    title="Does the finding hold here?",
    help="A finding that was selected from many is often due to chance. Here it is tested once, in "
    "patients who had no part in its selection. It is confirmed if the effect has the same "
    "direction, with p under 0.05. A small cohort can fail to confirm a true finding.",
    methods=[
        MethodsNote("One finding, specified before this cohort was labelled, was tested on it.")
    ],
    disclosure=PanelDisclosure.NEEDS_REDACTION,
    dependencies=Dependency.SOURCE_RUN,
    in_default_report=True,
)
