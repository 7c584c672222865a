"""The selected variable, coded for Cox models, and the models that test it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import pandas as pd

from nicheboard.analysis.core.arrays import join_columns
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.stats.group_membership import build_group_membership
from nicheboard.analysis.stats.survival.cox import CoxModel, fit_cox

from ..context import AnalysisContext
from ..patient_groups import get_survival_variable_name
from ..variables import Variable, VariableKind
from .dataset import SurvivalDataset

ABUNDANCE_UNIT_CAVEAT: Final = (
    "An abundance is modelled as a continuous variable. Its hazard ratio is per standard deviation "
    "of the square root of a patient's mean proportion."
)
_INDICATOR_PREFIX = "A slide in "


@dataclass(frozen=True, eq=False)
class CoxAnalysis:
    """The association of one `variable` with the outcome of a `dataset`."""

    dataset: SurvivalDataset
    variable: Variable

    @classmethod
    def from_context(cls, context: AnalysisContext) -> CoxAnalysis:
        """Return the analysis of the variable by which the selection splits the patients."""
        name = get_survival_variable_name(context)
        return cls(*SurvivalDataset.from_variable_name(context, name))

    @cached_property
    def group_masks(self) -> pd.DataFrame:
        """A (patients, levels) mask of the levels of a categorical variable."""
        return build_group_membership(self.variable.name, self.variable.values).members

    @cached_property
    def has_overlapping_groups(self) -> bool:
        """Whether the variable is the slide group and an analysed patient is in several groups."""
        if self.variable.kind is not VariableKind.SLIDE_GROUPS:
            return False
        group_counts = self.group_masks.loc[self.dataset.outcome.index].sum(axis=1)
        return bool((group_counts > 1).any())

    @cached_property
    def tested_variables(self) -> pd.DataFrame:
        """The variable as one column, or as an indicator for each group if the groups overlap."""
        if self.has_overlapping_groups:
            return self.group_masks.add_prefix(_INDICATOR_PREFIX)
        values = self.variable.model_values
        if self.variable.kind is VariableKind.SLIDE_GROUPS:
            values = values[~values.index.duplicated()][self.group_masks.sum(axis=1) == 1]
        return values.to_frame()

    @cached_property
    def required_covariates(self) -> pd.DataFrame:
        """The covariates of every model: the number of slides, if the variable depends on it."""
        depends_on_slide_count = (
            self.has_overlapping_groups or self.variable.kind is VariableKind.HETEROGENEITY
        )
        if depends_on_slide_count and not self._is_published_form:
            return self.dataset.slide_count_covariate
        return self.dataset.outcome[[]]

    @cached_property
    def joint_model(self) -> CoxModel:
        """The multivariable model of the tested variables and all covariates."""
        model = self.fit_model(self.add_covariates(self.tested_variables))
        self.validate_models([model])
        return model

    @property
    def caveats(self) -> list[str]:
        """Caveats on how the variable is coded."""
        caveats = []
        if self.has_overlapping_groups:
            caveats.append(
                "Some patients have slides in several groups, so the patients with a slide in each "
                "group are compared with those without one."
            )
        if self.required_covariates.shape[1]:
            caveats.append(
                "A patient with more slides is in more groups, so the number of slides is a "
                "covariate."
            )
        if self._is_published_form:
            caveats.append(
                "As published, every term is z-scored: a hazard ratio is per standard deviation of "
                "the term, and does not compare one group of patients with another."
            )
        elif self._is_continuous_abundance:
            caveats.append(ABUNDANCE_UNIT_CAVEAT)
        return caveats

    def add_covariates(self, variables: pd.DataFrame) -> pd.DataFrame:
        """Return `variables`, followed by the required and the selected covariates."""
        return join_columns(variables, self.required_covariates, self.dataset.covariates)

    def fit_model(self, variables: pd.DataFrame, outcome: pd.DataFrame | None = None) -> CoxModel:
        """Fit `variables` to `outcome`, which defaults to the dataset's.

        Hazard ratios are per standard deviation for a continuous abundance, and for all variables
        in the published form.
        """
        standardised_variables: Collection[str] = ()
        if self._is_published_form:
            standardised_variables = list(variables.columns)
        elif self._is_continuous_abundance:
            standardised_variables = [self.variable.name]
        if outcome is None:
            outcome = self.dataset.outcome
        return fit_cox(outcome, variables, standardised_variables)

    def validate_models(self, models: Sequence[CoxModel]) -> None:
        """Raise `MissingDataError` if the tested variables were dropped from all `models`."""
        if not any(self.mask_tested_terms(model.design.terms).any() for model in models):
            qualifier = " within strata" if self.dataset.strata else ""
            raise MissingDataError(
                f'The patients in this model do not differ in "{self.variable.name}"{qualifier}. '
                "Choose another variable."
            )

    def mask_tested_terms(self, terms: pd.DataFrame) -> pd.Series:
        """Return which rows of a model's `terms` belong to the tested variables."""
        return terms["variable"].isin(self.tested_variables.columns)

    def get_level_names(self, terms: pd.DataFrame) -> pd.Series:
        """Return the level of the variable that each row of `terms` codes, or else its name."""
        prefix = _INDICATOR_PREFIX if self.has_overlapping_groups else f"{self.variable.name}: "
        return terms["term"].str.removeprefix(prefix)

    @property
    def _is_published_form(self) -> bool:
        return self.dataset.context.selection.is_published_form

    @property
    def _is_continuous_abundance(self) -> bool:
        return self.variable.kind is VariableKind.ABUNDANCE and self.variable.is_numeric
