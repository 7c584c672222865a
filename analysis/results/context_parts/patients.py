"""The part of `AnalysisContext` that resolves clinical data, the patient filter and endpoint."""

from collections.abc import Iterable
from functools import cached_property

import pandas as pd

from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.endpoints import Outcome
from nicheboard.analysis.data.filter_conditions import (
    Condition,
    evaluate_conditions,
    format_conditions,
    parse_condition,
)

from ..references import VariableReference, parse_reference
from .base import BaseContext

_DEFAULT_TRACK_COUNT = 4


class PatientContext(BaseContext):
    """The patients that the selection refers to, and their clinical data."""

    @property
    def clinical(self) -> ClinicalTable:
        """The clinical table. Raises `MissingDataError` if the study has none."""
        if self.study.clinical is None:
            raise MissingDataError(
                "This study has no clinical table. Add one from its Overview page, or with "
                "`nicheboard attach`."
            )
        return self.study.clinical

    @cached_property
    def patient_columns(self) -> pd.DataFrame:
        """The clinical columns and the `patient` id, with a row for each patient of the cohort."""
        patient_ids = pd.Index(self.study.cohort.patients, name="patient")
        clinical_columns = self.study.clinical.patients if self.study.clinical else pd.DataFrame()
        return clinical_columns.reindex(patient_ids).assign(patient=patient_ids)

    @cached_property
    def patient_conditions(self) -> list[Condition]:
        """The parsed conditions of `selection.where`."""
        return self.parse_conditions(self.selection.where, "where")

    @cached_property
    def filter_mask(self) -> pd.Series:
        """Whether each patient meets `patient_conditions`; missing where that is unknown."""
        table = self.patient_columns
        mask = evaluate_conditions(self.patient_conditions, table.__getitem__, table.index)
        if not mask.any():
            raise MissingDataError(
                f"No patient has {format_conditions(self.patient_conditions)}. "
                "Choose a wider filter."
            )
        return mask

    @cached_property
    def patients(self) -> pd.Index:
        """The patients who pass the filter."""
        return self.filter_mask.index[self.filter_mask.fillna(False)]

    @property
    def traits(self) -> list[str]:
        """The names of the clinical variables; empty if there is no clinical table."""
        return self.study.clinical.variable_names if self.study.clinical else []

    @property
    def categorical_traits(self) -> list[str]:
        """The subset of `traits` that is categorical by default."""
        return list(self.study.clinical.levels_by_variable) if self.study.clinical else []

    @property
    def tracks(self) -> tuple[str, ...]:
        """The traits above the slide heatmap; by default those with the fewest missing values."""
        if self.selection.tracks:
            return self.selection.tracks
        ranked_traits = sorted(self.traits, key=lambda name: -self.clinical.patients[name].count())
        return tuple(ranked_traits[:_DEFAULT_TRACK_COUNT])

    @cached_property
    def outcome(self) -> Outcome:
        """The times and events of the selected endpoint."""
        selection = self.selection
        counts_deaths = selection.deaths == "count"
        return self.clinical.get_outcome(
            selection.time,
            selection.event,
            selection.event_value,
            counts_deaths,
            selection.death_window,
        )

    def parse_reference(self, name: str) -> VariableReference:
        """Parse the name of a patient-level variable, such as "stage" or "CN 3"."""
        columns = list(self.study.clinical.patients.columns) if self.study.clinical else []
        return parse_reference(name, columns, has_populations=bool(self.run.populations))

    def parse_conditions(
        self, texts: Iterable[str], option: str, extra_columns: Iterable[str] = ()
    ) -> list[Condition]:
        """Parse conditions on `patient_columns` or `extra_columns`.

        `option` is the keyword from which `texts` come, for error messages.
        """
        if not (texts := list(texts)):  # avoid building the patient table
            return []
        columns = [*self._list_filterable_columns(self.patient_columns), *extra_columns]
        return [parse_condition(text, columns, "The clinical table", option) for text in texts]
