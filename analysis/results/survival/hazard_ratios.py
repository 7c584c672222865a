"""The hazard ratios between the groups of a Kaplan-Meier plot."""

from dataclasses import dataclass
from functools import cached_property
from typing import Final

import pandas as pd

from nicheboard.analysis.core.arrays import join_columns
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.stats.survival.cox import CoxModel, fit_cox
from nicheboard.analysis.stats.survival.max_t_test import compute_cutpoint_p

from .curve_groups import CurveGroups

RATIO_COLUMNS: Final = ["hazard_ratio", "ci_low", "ci_high"]


@dataclass(frozen=True)
class GroupHazardRatios:
    """Each group's hazard ratio against the reference, with the covariates if `is_adjusted`."""

    curve_groups: CurveGroups
    is_adjusted: bool

    @cached_property
    def model(self) -> CoxModel | None:
        """The Cox model, or None if it cannot be fitted. The curves do not depend on it."""
        analysis, variables = self.curve_groups.analysis, self.curve_groups.model_variables
        if self.is_adjusted:
            variables = analysis.add_covariates(variables)
        else:
            variables = join_columns(variables, analysis.required_covariates)
        try:
            return fit_cox(self.curve_groups.outcome, variables)
        except MissingDataError:
            return None

    @cached_property
    def terms(self) -> pd.DataFrame:
        """The model's terms for the groups, indexed by group name. It is empty without a model."""
        if self.model is None:
            return pd.DataFrame(columns=RATIO_COLUMNS, dtype=float)
        variable = self.curve_groups.groups.variable
        terms = self.model.terms[self.model.terms["variable"] == variable]
        return terms.set_index(terms["term"].str.removeprefix(f"{variable}: ").rename("group"))

    @cached_property
    def p(self) -> float:
        """The smallest p of the non-empty `terms`; maximally selected for an optimal cut-point."""
        curve_groups, analysis = self.curve_groups, self.curve_groups.analysis
        if curve_groups.split.optimal_cut_p is None:
            return float(self.terms["p"].min())
        variables = analysis.add_covariates(curve_groups.model_variables)
        covariates = variables.drop(columns=curve_groups.groups.variable)
        null_model = fit_cox(curve_groups.outcome, covariates)
        group_mask = curve_groups.labels == curve_groups.names[0]
        return compute_cutpoint_p(analysis.variable.values, group_mask, null_model)
