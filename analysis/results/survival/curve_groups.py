"""The groups of patients whose survival curves are compared."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.data.variable_coding import set_reference_level
from nicheboard.analysis.stats.group_membership import GroupMembership

from ..patient_groups import PatientSplit, get_default_focus, split_patients
from ..variables import VariableKind
from .cox_analysis import CoxAnalysis

_KIND_TITLES = {VariableKind.SLIDE_GROUPS: "slide group", VariableKind.CUSTOM_GROUPS: "your sets"}


@dataclass(frozen=True, eq=False)
class CurveGroups:
    """Disjoint groups of patients, one for each curve.

    They are either all groups of the variable, or its `focus` group and one comparator: another
    group or all other patients.
    """

    analysis: CoxAnalysis

    @cached_property
    def split(self) -> PatientSplit:
        """The variable's groups, including the patients who are not analysed."""
        dataset = self.analysis.dataset
        outcome = dataset.outcome
        return split_patients(dataset.context, self.analysis.variable, outcome.index, outcome)

    @cached_property
    def groups(self) -> GroupMembership:
        """The variable's groups among the analysed patients. They may overlap."""
        return self.split.groups.select_patients(self.analysis.dataset.outcome.index)

    @cached_property
    def focus(self) -> str | None:
        """The group that is compared with a single comparator. Overlapping groups require one."""
        if self._selection.focus:
            return self.groups.find_group(self._selection.focus)
        if self.groups.has_overlap or self._selection.against:
            return get_default_focus(self.split, self.groups)
        return None

    @cached_property
    def labels(self) -> pd.Series:
        """The name of each patient's curve, as a categorical."""
        if self.focus:
            return self.groups.select_pair(self.focus, self._selection.against).get_labels()
        return self.groups.get_labels()

    @cached_property
    def names(self) -> list[str]:
        """The names of the curves."""
        return list(self.labels.cat.categories)

    @property
    def reference(self) -> str:
        """The name of the curve with which the others are compared."""
        if self.focus:
            return self.names[-1]
        level = self.analysis.variable.reference_level
        return level if level and level in self.names else self.names[0]

    @property
    def model_variables(self) -> pd.DataFrame:
        """`labels` as the variable of a Cox model, with the reference as its first level."""
        return set_reference_level(self.labels, self.reference).to_frame(self.groups.variable)

    @property
    def interaction_variables(self) -> pd.DataFrame:
        """The groups as indicators for the patients both inside and outside the filter.

        An optimal cut-point was fitted inside the filter, so the uncut variable replaces it.
        """
        if self.split.optimal_cut_p is not None:
            return self.analysis.tested_variables
        members = self.split.groups.members
        if self.focus:
            if self._selection.against:
                members = members[members[self.names].sum(axis=1) == 1]
            members = members[[self.focus]]
        return members.add_prefix("In ")

    @cached_property
    def outcome(self) -> pd.DataFrame:
        """The outcome of the patients who are in a curve."""
        return self.analysis.dataset.outcome.loc[self.labels.index]

    @property
    def colours(self) -> list[str]:
        """The colours of the curves."""
        return self.split.get_colours(self.names)

    @property
    def scan_features(self) -> list[str]:
        """The features of the outcome scan that match this comparison; "" if there is none."""
        variable = self.analysis.variable
        if variable.kind is VariableKind.SLIDE_GROUPS:
            return [self.focus] if self.focus else list(self.names)
        return [variable.key if variable.kind is VariableKind.ABUNDANCE else ""]

    @property
    def title(self) -> str:
        """A phrase that names the split, such as "stage" or "age at its median"."""
        variable = self.analysis.variable
        name = _KIND_TITLES.get(variable.kind, variable.name)
        return f"{name} {self.split.cut_description}".strip()

    @property
    def size_text(self) -> str:
        """A phrase with the numbers of patients and events."""
        event_count = int(self.outcome["event"].sum())
        return self.analysis.dataset.format_size(len(self.outcome), event_count)

    @property
    def caveats(self) -> list[str]:
        """Caveats on how the groups were formed."""
        caveats = []
        if self.groups.has_overlap:
            caveats.append(
                "Some patients have slides in several groups, so one group is compared with others."
            )
        if self.split.optimal_cut_p is not None:
            caveats.append(
                "The cut-point was chosen to separate the curves, so the effect is overstated and "
                "its interval is too narrow. Only the maximally selected p corrects for that."
            )
        return caveats

    @property
    def left_out(self) -> list[str]:
        """Notes that name the excluded patients and slides, with the reason for each."""
        dataset = self.analysis.dataset
        unassigned_notes = self.split.describe_exclusions(dataset.outcome.index, self.labels.index)
        return dataset.left_out + unassigned_notes

    def list_outcomes(self) -> list[tuple[str, pd.DataFrame]]:
        """Return each curve's name and the outcome of its patients."""
        return [(name, self.outcome[self.labels == name]) for name in self.names]

    def format_contrast(self, group: object, reference: str) -> str:
        """Return text such as "stage II against I"."""
        is_self_explanatory = self.split.cut_description or self.split.variable.kind in _KIND_TITLES
        prefix = "" if is_self_explanatory else f"{self.groups.variable} "
        return f"{prefix}{group} against {reference}"

    @property
    def _selection(self) -> Selection:
        return self.analysis.dataset.context.selection
