"""The patients, outcome, strata and covariates of a survival analysis."""

from dataclasses import dataclass
from functools import cached_property
from typing import Final

import pandas as pd

from nicheboard.analysis.config.selection import HETEROGENEITY
from nicheboard.analysis.core.arrays import encode_combinations, join_columns
from nicheboard.analysis.core.errors import InputError, MissingDataError, format_count, format_list

from ..context import AnalysisContext
from ..variables import Variable, VariableKind, find_variable, list_custom_group_columns
from ..wording import (
    describe_filter_exclusions,
    describe_missing_patients,
    describe_slide_exclusions,
    format_filters,
    format_sample_size,
)

SLIDE_COUNT_COVARIATE: Final = "Number of slides"
_MAX_FIGURE_NOTE_LENGTH = 45


@dataclass(frozen=True, eq=False)
class SurvivalDataset:
    """The selected endpoint for the selected patients.

    Attributes:
        requires_slides: whether to exclude the patients who have no selected slide.
        omits_heterogeneity: whether to remove heterogeneity from the covariates and strata.
    """

    context: AnalysisContext
    requires_slides: bool = True
    omits_heterogeneity: bool = False

    @classmethod
    def from_variable_name(
        cls, context: AnalysisContext, name: str
    ) -> tuple[SurvivalDataset, Variable]:
        """Return the dataset for testing the variable `name`, and that variable."""
        variable = _find_predictor(context, name, "by")
        requires_slides = variable.is_tissue_derived or bool(context.slide_conditions)
        return cls(context, requires_slides), variable

    @cached_property
    def unfiltered_outcome(self) -> pd.DataFrame:
        """The `time`, `event` and `stratum` by patient, before the patient filter is applied."""
        context = self.context
        for condition in context.patient_conditions:
            _reject_outcome_column(context, condition.column, "where")
        for condition in context.slide_conditions:
            _reject_outcome_column(context, condition.column, "subset")
        table = context.outcome.table
        if self.requires_slides:
            table = table[table.index.isin(context.slides.patients)]
        if not self.strata:
            return table.assign(stratum=0)
        levels = pd.concat([variable.values for variable in self.strata], axis=1)
        levels = levels.reindex(table.index).dropna()
        return table.loc[levels.index].assign(stratum=encode_combinations(levels))

    @cached_property
    def outcome(self) -> pd.DataFrame:
        """The rows of `unfiltered_outcome` that pass the patient filter."""
        table = self.unfiltered_outcome[self.unfiltered_outcome.index.isin(self.context.patients)]
        if table.empty:
            raise MissingDataError(
                "None of the selected patients has this outcome. Choose another endpoint or filter."
            )
        return table

    @cached_property
    def strata(self) -> list[Variable]:
        """The categorical variables whose combinations each have a separate baseline hazard."""
        strata = self._find_adjustment_variables(self.context.selection.strata, "strata")
        for variable in strata:
            if variable.is_numeric:
                raise InputError(
                    f'Strata must be categorical. Specify cut-points for "{variable.key}".',
                    options=["cuts"],
                )
        return strata

    @cached_property
    def covariate_variables(self) -> list[Variable]:
        """The variables that the selection adjusts for."""
        return self._find_adjustment_variables(self.context.selection.covariates, "covariates")

    @cached_property
    def covariates(self) -> pd.DataFrame:
        """The covariates by patient. With heterogeneity, they include the number of slides."""
        variables = self.covariate_variables
        columns = {variable.name: variable.model_values for variable in variables}
        table = pd.DataFrame(columns, self.unfiltered_outcome.index)
        if any(variable.kind is VariableKind.HETEROGENEITY for variable in variables):
            return join_columns(table, self.slide_count_covariate)
        return table

    @cached_property
    def slide_count_covariate(self) -> pd.DataFrame:
        """The number of slides by patient, or a table without columns if it is constant.

        It is a confounder, because a patient with more slides is in more slide groups.
        """
        slide_counts = self.context.slides.slide_counts.reindex(self.unfiltered_outcome.index)
        table = slide_counts.to_frame(SLIDE_COUNT_COVARIATE)
        return table if slide_counts[self.outcome.index].nunique() > 1 else table[[]]

    @property
    def adjustment_text(self) -> str:
        """A phrase such as "adjusted for age", which is empty without covariates."""
        if not self.covariates.size:
            return ""
        return f"adjusted for {format_list(self.covariates.columns)}"

    @property
    def short_adjustment_text(self) -> str:
        """`adjustment_text`, shortened to fit in a figure."""
        if len(self.adjustment_text) <= _MAX_FIGURE_NOTE_LENGTH:
            return self.adjustment_text
        return f"adjusted for {format_count(self.covariates.shape[1], 'covariate')}"

    @cached_property
    def censored_death_count(self) -> int:
        """The number of patients who died without the event."""
        outcome = self.outcome
        return int((outcome["died"] & ~outcome["event"]).sum()) if "died" in outcome else 0

    @property
    def ratio_name(self) -> str:
        """The correct name of a hazard ratio for this endpoint."""
        return "cause-specific hazard ratio" if self.censored_death_count else "hazard ratio"

    def format_size(self, patient_count: int, event_count: int) -> str:
        """Return text such as "37 patients with stage = 3, 14 events"."""
        return format_sample_size(patient_count, event_count, format_filters(self.context))

    @property
    def endpoint_caveats(self) -> list[str]:
        """Caveats on how the endpoint is coded and how it treats deaths."""
        caveats = [self.context.outcome.format_summary()]
        if self.censored_death_count:
            death_count = self.outcome["died"].sum()
            caveats.append(
                f"This endpoint censors {self.censored_death_count} of {death_count} deaths, which "
                "occurred without the event. Hazard ratios are cause-specific, and Kaplan-Meier "
                "curves overstate the risk. See the cumulative incidence, or count deaths as "
                "events."
            )
        if self.context.outcome.deaths_counted:
            caveats += self.late_death_caveats
        return caveats

    @property
    def late_death_caveats(self) -> list[str]:
        """A caveat on deaths that are too long after the last assessment to count, if any."""
        if "late_death" not in self.outcome or not self.outcome["late_death"].any():
            return []
        window, time_column = self.context.outcome.death_window, self.context.outcome.endpoint.time
        source = "estimated" if self.context.selection.death_window is None else "chosen"
        late_death_count = int(self.outcome["late_death"].sum())
        return [
            f"A death counts if it is at most {window:g} after the last assessment, in the unit "
            f'of "{time_column}" ({source}). The event could have occurred unobserved before a '
            "later death, so such a patient is censored at the last assessment: "
            f"{format_count(late_death_count, 'patient')}."
        ]

    @property
    def caveats(self) -> list[str]:
        """A caveat on the strata, if there are any, followed by `endpoint_caveats`."""
        if not self.strata:
            return self.endpoint_caveats
        names = format_list(variable.name for variable in self.strata)
        return [f"Patients are compared within strata of {names}.", *self.endpoint_caveats]

    @property
    def left_out(self) -> list[str]:
        """Notes that name the excluded patients and slides, with the reason for each."""
        context = self.context
        notes = describe_filter_exclusions(context)
        notes += describe_missing_patients(
            context.patients, context.clinical.patients.index, "with no clinical row"
        )
        notes += context.outcome.exclusion_notes
        if self.requires_slides:
            notes += describe_slide_exclusions(context)
        patients = context.outcome.table.index
        patients = patients[patients.isin(context.patients)]
        for variable in self.strata:
            reason = f'with no "{variable.name}"'
            notes += describe_missing_patients(patients, variable.values.dropna().index, reason)
        return notes

    def _find_adjustment_variables(self, names: tuple[str, ...], option: str) -> list[Variable]:
        """Return the distinct variables that the selection's field `option` names."""
        predictors = (_find_predictor(self.context, name, option) for name in names)
        variables = list({variable.key: variable for variable in predictors}.values())
        for variable in variables:
            if variable.kind not in (VariableKind.TRAIT, VariableKind.HETEROGENEITY):
                raise InputError(
                    f'Covariates and strata must be clinical columns or "{HETEROGENEITY}". To '
                    f'model "{variable.key}", split the patients by it.',
                    options=[option, "by"],
                )
        omitted_kind = VariableKind.HETEROGENEITY if self.omits_heterogeneity else None
        return [variable for variable in variables if variable.kind is not omitted_kind]


def _find_predictor(context: AnalysisContext, name: str, option: str) -> Variable:
    """Return the variable `name`, which must not be derived from the outcome's columns."""
    variable = find_variable(context, name, option)
    is_custom = variable.kind is VariableKind.CUSTOM_GROUPS
    for column in list_custom_group_columns(context) if is_custom else [variable.key]:
        _reject_outcome_column(context, column, option)
    return variable


def _reject_outcome_column(context: AnalysisContext, column: str, option: str) -> None:
    endpoint = context.outcome.endpoint
    if column in (endpoint.time, endpoint.event):
        raise InputError(
            f'"{column}" is the outcome itself. Choose another column.', options=[option]
        )
