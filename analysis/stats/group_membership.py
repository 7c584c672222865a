"""Named groups of patients, which may overlap."""

from dataclasses import dataclass, replace

import pandas as pd

from nicheboard.analysis.config.defaults import MIN_GROUP_PATIENTS, MIN_GROUP_PROPORTION
from nicheboard.analysis.core.errors import InputError, MissingDataError, format_list


@dataclass(frozen=True)
class GroupMembership:
    """The groups into which a variable divides the patients.

    Attributes:
        variable: the variable's name.
        members: a boolean column for each group, and a row for each patient who has a value.
        is_ranked: whether the groups are the low, middle and high values of a numeric variable.
            Their names include bounds, which depend on the patients.
    """

    variable: str
    members: pd.DataFrame
    is_ranked: bool = False

    @property
    def names(self) -> list[str]:
        """The names of the groups."""
        return list(self.members.columns)

    @property
    def has_overlap(self) -> bool:
        """Whether a patient is in several groups, which can happen with several slides."""
        return bool((self.members.sum(axis=1) > 1).any())

    @property
    def first_partial_group(self) -> str:
        """The first group that contains some but not all patients, or else the first group."""
        return str((self.members.any() & ~self.members.all()).idxmax())

    def select_patients(self, patients: pd.Index) -> GroupMembership:
        """Restrict the groups to `patients`, and drop those that become empty.

        Raises:
            MissingDataError: if fewer than two groups remain.
        """
        members = self.members[self.members.index.isin(patients)]
        if members.any().sum() < 2:
            raise MissingDataError(
                f'The patients who can be analysed do not differ in "{self.variable}". '
                "Split them by another variable."
            )
        return replace(self, members=members.loc[:, members.any()])

    def get_labels(self) -> pd.Series:
        """Return each patient's group as a categorical. The groups must not overlap."""
        return self.members.idxmax(axis=1).astype(pd.CategoricalDtype(self.members.columns))

    def select_pair(self, focus: str, against: str | None) -> GroupMembership:
        """Return two disjoint groups: `focus`, and either `against` or all other patients.

        Patients who are in both `focus` and `against` are dropped.
        """
        focus = self.find_group(focus)
        focus_mask = self.members[focus]
        if against:
            against = self.find_group(against)
            against_mask = self.members[against]
            focus_mask, against_mask = focus_mask & ~against_mask, against_mask & ~focus_mask
        else:
            against_mask = ~focus_mask
            other_names = [name for name in self.names if name != focus]
            is_single_group = len(other_names) == 1 and not self.has_overlap
            against = other_names[0] if is_single_group else f"not {focus}"
        if not (focus_mask.any() and against_mask.any()):
            raise MissingDataError(
                f'"{focus}" cannot be compared with "{against}", as one of them has no patients '
                "outside the other. Choose other groups."
            )
        pair = pd.DataFrame({focus: focus_mask, against: against_mask})
        return GroupMembership(self.variable, pair[focus_mask | against_mask])

    def find_group(self, name: str) -> str:
        """Return the full name of the group `name`, ignoring case. "high" matches "high (> 7)"."""
        if self.is_ranked:  # the bounds in `name` may have been computed for other patients
            name = _strip_bounds(name)
        for candidates in (self.names, map(_strip_bounds, self.names)):
            for group, candidate in zip(self.names, candidates, strict=True):
                if candidate.casefold() == name.casefold():
                    return group
        raise InputError(
            f'"{self.variable}" has no group "{name}". It has {format_list(self.names)}.'
        )


def compute_min_group_size(patient_count: int) -> float:
    """Return the size from which a group is tested, in a cohort of `patient_count` patients."""
    return max(MIN_GROUP_PATIENTS, MIN_GROUP_PROPORTION * patient_count)


def build_group_membership(variable: str, labels: pd.Series) -> GroupMembership:
    """Return a group for each category of `labels`, whose index may repeat a patient."""
    indicators = pd.get_dummies(labels.dropna()).rename(columns=str)
    indicators.columns = pd.Index(list(indicators.columns))
    return GroupMembership(variable, indicators.groupby(level=0, sort=False).any())


def _strip_bounds(group_name: str) -> str:
    return group_name.partition(" (")[0]
