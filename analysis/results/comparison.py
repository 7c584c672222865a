"""Compare tissue features between two groups of patients."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

import pandas as pd

from nicheboard.analysis.config.defaults import MIN_MEAN_CELLS, PSEUDO_COUNT, PSEUDO_PROPORTION
from nicheboard.analysis.core.column_names import resolve_column_name
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.stats.differential import compare_groups
from nicheboard.analysis.stats.group_membership import GroupMembership

from .clustering import CellClustering
from .context import AnalysisContext
from .measures import (
    compute_cell_type_proportions,
    count_cell_types,
    describe_cell_type,
    find_cell_type,
    measure_marker_levels,
)
from .patient_groups import (
    PatientSplit,
    get_comparison_variable_name,
    get_cut_rule,
    get_default_focus,
    split_patients,
)
from .survival.dataset import SurvivalDataset
from .variables import VariableKind, find_variable
from .wording import (
    describe_filter_exclusions,
    describe_missing_patients,
    describe_slide_exclusions,
    get_most_significant,
)

# The singular noun for each value of `Selection.features`.
FEATURE_NOUNS: Final = {
    "neighbourhoods": "neighbourhood",
    "classes": "class",
    "cell-types": "cell type",
    "populations": "population",
    "markers": "marker",
}


@dataclass(frozen=True, eq=False)
class Comparison:
    """The data and tests of the Compare page.

    An observation is a patient, with the mean of their slides. In the published form it is a
    slide, and abundances are counts rather than proportions.
    """

    context: AnalysisContext

    @cached_property
    def patients(self) -> pd.Index:
        """The patients who pass the filter and have a slide in the analysis."""
        return self.context.patients[self.context.patients.isin(self.context.slides.patients)]

    @cached_property
    def split(self) -> PatientSplit:
        """The groups of all patients by the selected variable."""
        context = self.context
        variable = find_variable(context, get_comparison_variable_name(context), "by")
        if variable.is_numeric and get_cut_rule(context) == "best":
            # The patients and strata of the survival curves give the same cut-point as there.
            dataset = SurvivalDataset.from_variable_name(context, variable.key)[0]
            return split_patients(context, variable, dataset.outcome.index, dataset.outcome)
        return split_patients(context, variable, self.patients)

    @cached_property
    def groups(self) -> GroupMembership:
        """The groups of `patients`."""
        return self.split.groups.select_patients(self.patients)

    @cached_property
    def compared_groups(self) -> GroupMembership:
        """The focus group and the group that it is compared with."""
        selection = self.context.selection
        focus = selection.focus or get_default_focus(self.split, self.groups)
        return self.groups.select_pair(focus, selection.against)

    @property
    def group_titles(self) -> list[str]:
        """The names of `compared_groups`, prefixed with the variable where they need it."""
        names = self.compared_groups.names
        if self.split.variable.kind in (VariableKind.SLIDE_GROUPS, VariableKind.CUSTOM_GROUPS):
            return list(names)
        return [f"{self.groups.variable}: {name}" for name in names]

    @property
    def group_colours(self) -> list[str]:
        """The colours of `compared_groups`, which are the same in every panel."""
        return self.split.get_colours(self.compared_groups.names)

    @property
    def is_descriptive(self) -> bool:
        """Whether the groups were derived from the tissue that is being compared."""
        return self.split.variable.is_tissue_derived

    @property
    def observation_unit(self) -> str:
        """What one row of `group_values` represents: "patient" or "slide"."""
        return "slide" if self._is_per_slide else "patient"

    @property
    def feature_kind(self) -> str:
        """The kind of feature that is compared, as a key of `FEATURE_NOUNS`."""
        selection = self.context.selection
        if selection.features:
            return selection.features
        if not selection.within:
            return "neighbourhoods"
        return "markers" if self.context.run.manifest.markers else "cell-types"

    @property
    def neighbourhood_index(self) -> int | None:
        """The index of the neighbourhood to which the features are restricted, if any."""
        number = self.context.selection.within
        if number is None or self.feature_kind in ("neighbourhoods", "classes"):
            return None
        return self.context.neighbourhoods.get_index(number)

    @cached_property
    def group_values(self) -> list[pd.DataFrame]:
        """A table with shape (observations, features) for each of `compared_groups`."""
        slides = self.context.slides
        slide_values = self._measure_slides().dropna(how="all")
        if self._is_per_slide:
            patient_ids = slides.table["patient"][slide_values.index].to_numpy()
            values = slide_values.set_axis(slides.table["slide"][slide_values.index])
        else:
            values = slides.average_by_patient(slide_values)
            patient_ids = values.index.to_numpy()
        membership = self.compared_groups.members.reindex(patient_ids, fill_value=False)
        tables = [values[membership[name].to_numpy()] for name in self.compared_groups.names]
        for title, table in zip(self.group_titles, tables, strict=True):
            if table.empty:
                raise MissingDataError(
                    f'No slide of "{title}" has {self._min_cells_phrase}. Choose other cells.'
                )
        return tables

    @cached_property
    def tests(self) -> pd.DataFrame:
        """The result of `compare_groups`, with a row for each feature."""
        if self.feature_kind == "markers":
            pseudocount = None
        else:
            pseudocount = PSEUDO_COUNT if self._is_per_slide else PSEUDO_PROPORTION
        focus_values, other_values = self.group_values
        return compare_groups(
            focus_values, other_values, pseudocount, use_rank_test=not self._is_per_slide
        )

    @cached_property
    def feature_keys(self) -> list[str]:
        """The value of `Selection.feature` that selects each row of `tests`."""
        clustering = self._feature_clustering
        return clustering.ids if clustering else list(self.tests["feature"])

    @cached_property
    def selected_test(self) -> pd.Series:
        """The test of the selected feature; by default the most significant."""
        tests, name = self.tests, self.context.selection.feature
        if name is None:
            return get_most_significant(tests)
        if clustering := self._feature_clustering:
            name = clustering.extract_id(name)
        key = resolve_column_name(name, self.feature_keys, "The comparison", "feature")
        return tests.iloc[self.feature_keys.index(key)]

    @property
    def cutpoint_description(self) -> str:
        """Text such as "age at its best cut for OS" if the outcome chose the cut-point, or ""."""
        split = self.split
        if split.optimal_cut_p is None:
            return ""
        endpoint = self.context.outcome.endpoint.time
        return f"{split.variable.name} {split.cut_description} for {endpoint}"

    @property
    def neighbourhood_clause(self) -> str:
        """Text such as " within CN 3 · B cell", or ""."""
        index = self.neighbourhood_index
        return "" if index is None else f" within {self.context.neighbourhoods.names[index]}"

    @property
    def cell_type_clause(self) -> str:
        """Text such as " of type B cell" if markers are restricted to one cell type, or ""."""
        return describe_cell_type(self.context) if self.feature_kind == "markers" else ""

    @property
    def exclusion_notes(self) -> list[str]:
        """Notes on the patients and slides that are excluded, with the reasons."""
        compared_patients = self.compared_groups.members.index
        notes = [
            *describe_filter_exclusions(self.context),
            *describe_slide_exclusions(self.context),
            *self.split.describe_exclusions(self.patients, compared_patients),
        ]
        if not self._is_per_slide:
            focus_values, other_values = self.group_values
            measured_patients = focus_values.index.append(other_values.index)
            reason = f"with no slide that has {self._min_cells_phrase}"
            notes += describe_missing_patients(compared_patients, measured_patients, reason)
        return notes

    def format_value(self, value: float) -> str:
        """Format a feature value: a proportion as a percentage, or else as a plain number."""
        if self.feature_kind != "markers" and not self._is_per_slide:
            return f"{value:.1%}"
        return f"{value:,.3g}" if abs(value) < 999 else f"{value:,.0f}"

    @property
    def _is_per_slide(self) -> bool:
        return self.context.selection.is_published_form

    @property
    def _min_cells_phrase(self) -> str:
        return f"{MIN_MEAN_CELLS} cells{self.cell_type_clause}{self.neighbourhood_clause}"

    @property
    def _feature_clustering(self) -> CellClustering | None:
        """The clustering whose clusters are the features, if they are clusters."""
        if self.feature_kind == "neighbourhoods":
            return self.context.neighbourhoods
        return self.context.populations if self.feature_kind == "populations" else None

    def _measure_slides(self) -> pd.DataFrame:
        """Return the feature values with shape (slides, features)."""
        context = self.context
        match self.feature_kind:
            case "markers":
                return measure_marker_levels(
                    context, self.neighbourhood_index, cell_type_index=find_cell_type(context)
                )
            case "cell-types":
                return self._measure_cell_types(context)
            case "populations":
                # Measure the populations as cell types. This raises if the run has none.
                run_id = context.populations.run.manifest.id
                selection = context.selection.with_changes(types=run_id)
                return self._measure_cell_types(replace(context, selection=selection))
            case "classes":
                return context.neighbourhoods.sum_by_class(self._measure_neighbourhoods())
            case _:
                return self._measure_neighbourhoods()

    def _measure_cell_types(self, context: AnalysisContext) -> pd.DataFrame:
        if self._is_per_slide:
            return count_cell_types(context, self.neighbourhood_index)
        return compute_cell_type_proportions(context, self.neighbourhood_index)

    def _measure_neighbourhoods(self) -> pd.DataFrame:
        abundances = self.context.abundances
        proportions = abundances.slide_proportions
        if self._is_per_slide:
            return pd.DataFrame(abundances.counts, proportions.index, proportions.columns)
        return proportions
