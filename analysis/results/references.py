"""Parse a variable name of a selection into a reference to a clinical column or a run's result."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

from nicheboard.analysis.config.field_spec import Partition
from nicheboard.analysis.config.selection import (
    CLASS_PREFIX,
    CUSTOM_GROUPS,
    HETEROGENEITY,
    SLIDE_GROUPS,
)
from nicheboard.analysis.core.column_names import normalise_name

from .neighbourhoods import NEIGHBOURHOOD_NAME_PATTERN
from .populations import POPULATION_NAME_PATTERN


@dataclass(frozen=True)
class VariableReference:
    """The parsed name of a patient-level variable.

    Attributes:
        cluster_of: set if the variable measures one cluster of this partition, as "CN 3" does.
        levels_from: set if the variable's levels are the clusters of this partition.
    """

    cluster_of: ClassVar[Partition | None] = None
    levels_from: ClassVar[Partition | None] = None


@dataclass(frozen=True)
class ColumnReference(VariableReference):
    """A clinical column."""


@dataclass(frozen=True)
class CustomGroupsReference(VariableReference):
    """The two patient groups that `set_a` and `set_b` define."""


@dataclass(frozen=True)
class SlideGroupsReference(VariableReference):
    """The groups of a patient's slides."""

    levels_from = Partition.SLIDE_GROUPS


@dataclass(frozen=True)
class HeterogeneityReference(VariableReference):
    """The number of distinct groups among a patient's slides."""


@dataclass(frozen=True)
class NeighbourhoodReference(VariableReference):
    """The abundance of the neighbourhood with the 1-based `number`."""

    cluster_of = Partition.NEIGHBOURHOODS
    number: int


@dataclass(frozen=True)
class ClassReference(VariableReference):
    """The abundance of a class of neighbourhoods. Each clustering has its own classes."""

    cluster_of = Partition.NEIGHBOURHOODS
    name: str


@dataclass(frozen=True)
class PopulationReference(VariableReference):
    """The abundance of the population with the 1-based `number`."""

    cluster_of = Partition.POPULATIONS
    number: int


def parse_reference(
    name: str, columns: Collection[str], has_populations: bool
) -> VariableReference:
    """Parse a variable's `name`. An exact match among the clinical `columns` takes precedence."""
    if name in columns:
        return ColumnReference()
    if name == CUSTOM_GROUPS:
        return CustomGroupsReference()
    normalised_name = normalise_name(name)
    if normalised_name == normalise_name(SLIDE_GROUPS):
        return SlideGroupsReference()
    if normalised_name == HETEROGENEITY:
        return HeterogeneityReference()
    if match := NEIGHBOURHOOD_NAME_PATTERN.fullmatch(name):
        return NeighbourhoodReference(int(match[1]))
    # "P53" means the clinical column p53, if there is one, rather than population 53.
    is_column = normalised_name in map(normalise_name, columns)
    if has_populations and not is_column and (match := POPULATION_NAME_PATTERN.fullmatch(name)):
        return PopulationReference(int(match[1]))
    if name.casefold().startswith(CLASS_PREFIX.strip()):
        return ClassReference(name.partition(":")[2].strip())
    return ColumnReference()
