"""Patient-level variables: clinical columns, and quantities that are measured on the slides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Final

import pandas as pd

from nicheboard.analysis.config.selection import (
    CLASS_PREFIX,
    CUSTOM_GROUPS,
    HETEROGENEITY,
    SLIDE_GROUPS,
)
from nicheboard.analysis.core.column_names import resolve_column_name
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.data.filter_conditions import (
    Condition,
    evaluate_conditions,
    format_conditions,
)
from nicheboard.analysis.data.variable_coding import (
    bin_values,
    format_cutpoint,
    is_categorical,
    is_categorical_by_default,
    require_numeric,
    set_reference_level,
    to_categories,
)

from .context import AnalysisContext
from .neighbourhoods import format_neighbourhood_id
from .populations import format_population_id
from .references import (
    ClassReference,
    CustomGroupsReference,
    HeterogeneityReference,
    NeighbourhoodReference,
    PopulationReference,
    SlideGroupsReference,
)

UNASSIGNED_REASON: Final = "in neither group or in both"


class VariableKind(Enum):
    """The source of a variable. A `TRAIT` is a clinical column."""

    TRAIT = auto()
    CUSTOM_GROUPS = auto()
    SLIDE_GROUPS = auto()
    HETEROGENEITY = auto()
    ABUNDANCE = auto()


@dataclass(frozen=True, eq=False)
class Variable:
    """A numeric or categorical variable of the patients.

    Attributes:
        key: the name by which a selection refers to the variable, such as "CN 3".
        values: indexed by patient. Slide groups have an entry for each of a patient's slides.
            Abundances are percentages.
        is_tissue_derived: whether the variable is measured on the slides.
        reference_level: the level with which the user chose to compare the others.
    """

    key: str
    kind: VariableKind
    values: pd.Series
    is_tissue_derived: bool = True
    reference_level: str | None = None

    @property
    def name(self) -> str:
        """The display name, such as "CN 3 · B cell"."""
        return str(self.values.name)

    @property
    def is_numeric(self) -> bool:
        """Whether the values are numbers, which need a cut-point to form groups."""
        return not is_categorical(self.values)

    @property
    def model_values(self) -> pd.Series:
        """The values for a regression: the reference level first, or an abundance's square root."""
        if self.is_numeric:
            return self.values**0.5 if self.kind is VariableKind.ABUNDANCE else self.values
        if self.reference_level:
            return set_reference_level(self.values, self.reference_level)
        return self.values

    @property
    def missing_reason(self) -> str:
        """The phrase that describes patients without a value, for exclusion notes."""
        if self.kind is VariableKind.CUSTOM_GROUPS:
            return UNASSIGNED_REASON
        return f'with no "{self.name}"'

    def format_value(self, value: float, digits: int) -> str:
        """Format `value` to `digits` significant digits; a percentage gets one digit fewer."""
        if self.kind is VariableKind.ABUNDANCE:
            return f"{format_cutpoint(value, digits - 1)}%"
        return format_cutpoint(value, digits)


def find_variable(context: AnalysisContext, name: str, option: str) -> Variable:
    """Return the variable `name`, with the selection's coding and reference level applied.

    `option` is the keyword from which `name` comes, for error messages.
    """
    variable = _get_uncoded_variable(context, name, option)
    values = _apply_coding(context, variable)
    reference_level = None
    if is_categorical(values):
        references = _find_conditions(context, variable, context.selection.references, "references")
        if references:
            reference_level = references[-1].resolve_levels(pd.Series(values.cat.categories))[0]
    return replace(variable, values=values, reference_level=reference_level)


def parse_variable_conditions(
    context: AnalysisContext, texts: Sequence[str], option: str
) -> list[Condition]:
    """Parse conditions on clinical columns or on variables that are measured on the slides."""
    if not texts:  # avoid computing the clusterings
        return []
    measured_keys = [SLIDE_GROUPS, HETEROGENEITY, *context.neighbourhoods.ids]
    measured_keys += [CLASS_PREFIX + name for name in context.neighbourhoods.classes.categories]
    if context.run.populations:
        measured_keys += context.populations.ids
    return context.parse_conditions(texts, option, measured_keys)


def list_custom_group_columns(context: AnalysisContext) -> list[str]:
    """Return the keys of the variables that the conditions of `set_a` and `set_b` use."""
    texts = context.selection.set_a + context.selection.set_b
    return [condition.column for condition in parse_variable_conditions(context, texts, "set_a")]


def _apply_coding(context: AnalysisContext, variable: Variable) -> pd.Series:
    """Return the values of `variable` as binned, numeric or categorical, as selected."""
    selection, values = context.selection, variable.values

    def is_listed(names: Sequence[str], option: str) -> bool:
        keys = (_get_uncoded_variable(context, name, option).key for name in names)
        return variable.key in keys

    cut_conditions = _find_conditions(context, variable, selection.cuts, "cuts")
    if cutpoints := [cut for condition in cut_conditions for cut in condition.parse_numbers()]:
        return bin_values(require_numeric(values, "cuts"), cutpoints, variable.format_value)
    if is_listed(selection.numbers, "numbers"):
        return require_numeric(values, "numbers")
    if variable.kind in (VariableKind.TRAIT, VariableKind.HETEROGENEITY) and (
        is_categorical_by_default(values) or is_listed(selection.categories, "categories")
    ):
        return to_categories(values)
    return values


def _find_conditions(
    context: AnalysisContext, variable: Variable, texts: Sequence[str], option: str
) -> list[Condition]:
    """Parse `texts`, and return the conditions that are about `variable`."""
    conditions = parse_variable_conditions(context, texts, option)
    return [condition for condition in conditions if condition.column == variable.key]


def _get_uncoded_variable(context: AnalysisContext, name: str, option: str) -> Variable:
    """Return the variable `name` as measured, before the selection's coding is applied."""
    match context.parse_reference(name):
        case CustomGroupsReference():
            return _build_custom_groups(context)
        case SlideGroupsReference():
            groups = context.slide_groups.set_axis(pd.Index(context.slides.table["patient"]))
            return Variable(SLIDE_GROUPS, VariableKind.SLIDE_GROUPS, groups.rename("Slide group"))
        case HeterogeneityReference():
            by_patient = context.slide_groups.groupby(context.slides.table["patient"], sort=False)
            group_counts = by_patient.nunique().rename("Heterogeneity")
            return Variable(HETEROGENEITY, VariableKind.HETEROGENEITY, group_counts)
        case NeighbourhoodReference(number):
            index = context.neighbourhoods.get_index(number)
            proportions = context.abundances.patient_proportions
            return _build_abundance(format_neighbourhood_id(index), proportions.iloc[:, index])
        case PopulationReference(number):
            [index] = context.populations.get_indices([number])
            proportions = context.populations.compute_patient_proportions(context.slides)
            return _build_abundance(format_population_id(index), proportions.iloc[:, index])
        case ClassReference(class_name):
            patient_proportions = context.abundances.patient_proportions
            proportions = context.neighbourhoods.sum_by_class(patient_proportions)
            class_name = resolve_column_name(class_name, proportions.columns, "The classes", option)
            key = CLASS_PREFIX + class_name
            return _build_abundance(key, proportions[class_name].rename(key))
        case _:
            table = context.clinical.patients
            column = resolve_column_name(name, list(table.columns), "The clinical table", option)
            return Variable(column, VariableKind.TRAIT, table[column], is_tissue_derived=False)


def _build_abundance(key: str, proportions: pd.Series) -> Variable:
    return Variable(key, VariableKind.ABUNDANCE, 100 * proportions)


def _build_custom_groups(context: AnalysisContext) -> Variable:
    """Label the patients who meet exactly one of `set_a` and `set_b`. B is the reference level."""
    selection, table = context.selection, context.patient_columns
    if not selection.set_a:
        raise InputError(
            'Define the first group of patients with a condition such as "stage=3".',
            options=["set_a"],
        )
    name_a, mask_a = _evaluate_custom_group(context, selection.set_a, "set_a")
    if selection.set_b:
        name_b, mask_b = _evaluate_custom_group(context, selection.set_b, "set_b")
    else:
        name_b, mask_b = "others", ~mask_a
    if name_a == name_b:
        raise InputError("The two groups have the same conditions. Change one of them.")

    mask_a, mask_b = mask_a.fillna(False), mask_b.fillna(False)
    labels: pd.Series = pd.Series(name_b, table.index, name="Set").mask(mask_a, name_a)
    labels = labels[mask_a != mask_b].astype(pd.CategoricalDtype([name_b, name_a]))
    is_tissue_derived = any(key not in table for key in list_custom_group_columns(context))
    return Variable(CUSTOM_GROUPS, VariableKind.CUSTOM_GROUPS, labels, is_tissue_derived)


def _evaluate_custom_group(
    context: AnalysisContext, texts: Sequence[str], option: str
) -> tuple[str, pd.Series]:
    """Return the name of the group that `texts` define, and its nullable mask of patients."""
    table = context.patient_columns

    def get_column(key: str) -> pd.Series:
        return table[key] if key in table else _get_uncoded_variable(context, key, option).values

    conditions = parse_variable_conditions(context, texts, option)
    return format_conditions(conditions), evaluate_conditions(conditions, get_column, table.index)
