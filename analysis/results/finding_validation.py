"""Test a prespecified finding of a source study in the cohort that its run is applied to."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import ALPHA, PSEUDO_PROPORTION
from nicheboard.analysis.config.run_options import FindingOptions
from nicheboard.analysis.core.arrays import join_columns
from nicheboard.analysis.core.errors import InputError, MissingDataError, NotApplicableError
from nicheboard.analysis.core.number_formats import format_ratio
from nicheboard.analysis.data.competing_risks import is_overall_survival
from nicheboard.analysis.data.filter_conditions import (
    Condition,
    evaluate_conditions,
    format_conditions,
)
from nicheboard.analysis.stats.differential import compare_groups, is_opposed_to_means
from nicheboard.analysis.stats.slide_groups import format_slide_group_name
from nicheboard.analysis.stats.survival.cox import fit_cox
from nicheboard.analysis.storage.origin import FindingEstimate, RunOrigin
from nicheboard.analysis.storage.study import Study

from .context import AnalysisContext
from .survival.dataset import SurvivalDataset
from .variables import VariableKind, find_variable
from .wording import format_p_statement

_SLIDE_GROUP_PATTERN = re.compile(r"SG ?(\d+)\b.*", re.IGNORECASE)


@dataclass(frozen=True)
class FindingValidation:
    """The estimates of one finding in the source study and in the validation cohort.

    Attributes:
        context: the validation cohort under the finding's own selection, not the user's.
        tested_count: how many findings have been tested on the validation cohort.
    """

    origin: RunOrigin
    context: AnalysisContext
    source_estimate: FindingEstimate
    estimate: FindingEstimate
    tested_count: int

    @property
    def significance_level(self) -> float:
        """The threshold for p, after Bonferroni correction for `tested_count`."""
        return ALPHA / self.tested_count

    @property
    def has_same_direction(self) -> bool:
        """Whether the effect has the same direction in both cohorts."""
        return is_increase(self.source_estimate) == is_increase(self.estimate)


def build_source_context(study: Study, run: str | None, finding: FindingOptions) -> AnalysisContext:
    """Return the context in which `finding` was made. Raises if `run` cannot be applied."""
    context = AnalysisContext(study, finding.to_selection(run, finding.finding_event), Study)
    if context.run.populations:
        raise InputError(
            "A CellLENS run depends on the graphs of its own cohort, and cannot be applied. Run "
            "the other cohort with CellLENS too, and match their populations."
        )
    if origin := context.run.manifest.origin:
        raise InputError(f"This run was itself applied from {origin.study}. Apply it from there.")
    return context


def estimate_source_finding(
    context: AnalysisContext, finding: FindingOptions
) -> FindingEstimate | None:
    """Estimate `finding` in the source study, or return None if no finding is specified."""
    if finding.finding:
        return _estimate_finding(context, finding)
    if finding.finding_trait or finding.covariates or finding.where or finding.subset:
        raise InputError('Specify the finding to test, such as "CN 3".', options=["finding"])
    return None


def require_origin(context: AnalysisContext) -> RunOrigin:
    """Return the origin of an applied run, or raise `NotApplicableError` for a trained one."""
    if not (origin := context.run.manifest.origin):
        raise NotApplicableError("This run was trained here, and not applied from another study.")
    return origin


def compute_validation(context: AnalysisContext) -> FindingValidation:
    """Test the finding that was specified when the run of `context` was applied."""
    origin = require_origin(context)
    if not origin.estimate:
        raise MissingDataError(
            f"No finding was specified when the run of {origin.study} was applied. To test one, "
            "apply the run again with a finding."
        )
    finding_context = _build_finding_context(context, origin)
    try:
        estimate = _estimate_finding(finding_context, origin.finding)
    except InputError as error:
        # The cause is in the stored finding, so no option of the user's selection can resolve it.
        raise MissingDataError(error.message) from error
    tested_count = _count_tested_findings(context.study)
    return FindingValidation(origin, finding_context, origin.estimate, estimate, tested_count)


def count_finding_groups(context: AnalysisContext) -> list[int]:
    """Return the sizes of the patient groups that an applied run's finding compares, if any."""
    origin = require_origin(context)
    finding_context = _build_finding_context(context, origin)
    values = _measure_subject(finding_context, origin.finding)
    if origin.finding.finding_trait:
        _, trait_mask = _evaluate_trait(finding_context, values.index, origin.finding)
        return trait_mask.value_counts().tolist()
    analysed_values = values[values.index.isin(SurvivalDataset(finding_context).outcome.index)]
    return analysed_values.value_counts().tolist() if values.dtype == bool else []


def parse_slide_group_number(finding: FindingOptions) -> int | None:
    """Return the 1-based number of the slide group that `finding` is about, if it is about one."""
    match = _SLIDE_GROUP_PATTERN.fullmatch(finding.finding or "")
    return int(match[1]) if match else None


def is_increase(estimate: FindingEstimate) -> bool:
    """Return the direction of the test behind `estimate.p`, which for a trait is a rank test."""
    return estimate.ratio > 1 if estimate.superiority is None else estimate.superiority > 0.5


def format_estimate(estimate: FindingEstimate) -> str:
    """Return text such as "0.52 (0.31 to 0.87), p = 0.012", noting if the ranks disagree."""
    text = format_ratio(estimate.ratio, estimate.ci_low, estimate.ci_high)
    superiority = estimate.superiority
    if superiority is not None and is_opposed_to_means(superiority, estimate.ratio - 1):
        text += f" by means but {'higher' if is_increase(estimate) else 'lower'} by ranks"
    return f"{text}, {format_p_statement('p', estimate.p)}"


def _build_finding_context(context: AnalysisContext, origin: RunOrigin) -> AnalysisContext:
    finding, manifest = origin.finding, context.run.manifest
    event = None
    if not finding.finding_trait:
        event = origin.select_event(context.clinical, manifest.cell_files.columns.event)
    return replace(context, selection=finding.to_selection(manifest.id, event))


def _count_tested_findings(study: Study) -> int:
    origins = (study.read_manifest(run_id).origin for run_id in study.run_ids)
    return len({(origin.run, origin.finding) for origin in origins if origin and origin.estimate})


def _estimate_finding(context: AnalysisContext, finding: FindingOptions) -> FindingEstimate:
    values = _measure_subject(context, finding)
    if finding.finding_trait:
        return _estimate_fold_change(context, values, finding)
    return _estimate_hazard_ratio(context, values)


def _measure_subject(context: AnalysisContext, finding: FindingOptions) -> pd.Series:
    """Return by patient the abundance (0 to 1), or slide group membership (bool), to be tested."""
    name = finding.finding or ""
    if (number := parse_slide_group_number(finding)) is not None:
        if not 1 <= number <= context.group_count:
            raise InputError(f"There is no {name}. Choose from SG 1 to SG {context.group_count}.")
        group_name = format_slide_group_name(number - 1)
        is_in_group = context.slide_groups == group_name
        return is_in_group.groupby(context.slides.table["patient"]).any().rename(group_name)
    variable = find_variable(context, name, "finding")
    if variable.kind is not VariableKind.ABUNDANCE:
        raise InputError(
            f'A finding must be like "CN 3", "SG 2" or "class: NAME", and not "{name}".',
            options=["finding"],
        )
    return variable.values / 100


def _estimate_hazard_ratio(context: AnalysisContext, values: pd.Series) -> FindingEstimate:
    dataset, name = SurvivalDataset(context), str(values.name)
    if values.dtype == bool:
        # Patients with more slides belong to more slide groups, so adjust for the slide count.
        predictor = values.astype(float)
        covariates = join_columns(dataset.covariates, dataset.slide_count_covariate)
        standardised_names, unit = [], ""
    else:
        predictor, covariates = values**0.5, dataset.covariates
        standardised_names, unit = [name], " for a standard deviation"
    design = join_columns(predictor.to_frame(), covariates)
    model = fit_cox(dataset.outcome, design, standardised_names)
    terms = model.terms[model.terms["variable"] == name]
    if terms.empty:
        raise MissingDataError(f"These patients do not differ in {name}, so there is no test.")
    term = terms.iloc[0]
    return FindingEstimate(
        subject=name,
        measure=dataset.ratio_name + unit,
        against=context.outcome.endpoint.time,
        of_death=is_overall_survival(context.outcome),
        ratio=term["hazard_ratio"],
        **{column: term[column] for column in ("ci_low", "ci_high", "p", "n", "events")},
    )


def _estimate_fold_change(
    context: AnalysisContext, abundances: pd.Series, finding: FindingOptions
) -> FindingEstimate:
    """Compare `abundances` between the patients with and without the finding's trait."""
    if abundances.dtype == bool or finding.covariates:
        raise InputError("A trait is tested against a neighbourhood or class, without covariates.")
    conditions, trait_mask = _evaluate_trait(context, abundances.index, finding)
    with_trait = abundances[trait_mask.index[trait_mask]].to_frame()
    without_trait = abundances[trait_mask.index[~trait_mask]].to_frame()
    if min(len(with_trait), len(without_trait)) < 2:
        raise MissingDataError(
            f"Fewer than two patients have {format_conditions(conditions)}, or fewer than two do "
            "not."
        )
    test = compare_groups(with_trait, without_trait, PSEUDO_PROPORTION).iloc[0]
    log_ratios = test[["log2_fold_change", "ci_low", "ci_high"]].to_numpy(float)
    ratio, ci_low, ci_high = np.exp2(log_ratios)
    return FindingEstimate(
        subject=str(abundances.name),
        measure="fold change",
        against=format_conditions(conditions),
        ratio=ratio,
        ci_low=ci_low,
        ci_high=ci_high,
        p=test["p"],
        n=len(trait_mask),
        superiority=test["superiority"],
    )


def _evaluate_trait(
    context: AnalysisContext, patients: pd.Index, finding: FindingOptions
) -> tuple[list[Condition], pd.Series]:
    """Return the finding's trait as conditions, and a mask of the `patients` who meet them.

    The mask omits patients who fail the filter or have a missing value.
    """
    conditions = context.parse_conditions([finding.finding_trait or ""], "finding_trait")
    table = context.patient_columns.loc[patients.intersection(context.patients)]
    mask = evaluate_conditions(conditions, table.__getitem__, table.index)
    return conditions, mask.dropna().astype(bool)
