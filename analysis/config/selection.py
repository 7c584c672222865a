"""The selection: all the options that determine what a panel shows."""

from collections.abc import Callable
from typing import Final, Self, get_origin

from .field_spec import FieldRole, FieldSpec
from .selection_fields import (
    CodingFields,
    DisplayFields,
    EndpointFields,
    FeatureFields,
    PatientGroupFields,
    PopulationFields,
    ScopeFields,
    SurvivalModelFields,
    VersusFields,
)

# The names of the variables that are not clinical columns, as `by` and conditions spell them.
SLIDE_GROUPS: Final = "slide groups"
HETEROGENEITY: Final = "heterogeneity"
CUSTOM_GROUPS: Final = "own sets"
CLASS_PREFIX: Final = "class: "
# Values of `colour`.
NEIGHBOURHOOD: Final = "neighbourhood"
POPULATION: Final = "population"


# Pydantic collects fields from the last base class to the first. That order is the order of the
# parameters in a URL and of the options in `--help`.
class Selection(
    PopulationFields,
    VersusFields,
    FeatureFields,
    DisplayFields,
    SurvivalModelFields,
    PatientGroupFields,
    EndpointFields,
    CodingFields,
    ScopeFields,
):
    """What to show of a study. A field that is unset takes the study's suggestion.

    All fields are in one flat namespace. They are declared by subject in `selection_fields`.
    """

    @property
    def is_published_form(self) -> bool:
        """Whether analyses are done as in the Cellohood paper."""
        return self.form == "published"

    def with_changes(self, **changes: object) -> Self:
        """Return a selection with `changes` applied, and the fields that depend on them reset.

        `results.transitions.apply_selection_changes` also drops references to changed clusters.
        """
        resets = {name: None for field in changes for name in get_field_spec(field).resets}
        return self.parse(self.model_dump() | resets | changes)


def get_field_spec(name: str) -> FieldSpec:
    """Return the metadata of the field `name`. Without any, the field is patient-level."""
    field = Selection.model_fields.get(name)
    specs = (item for item in (field.metadata if field else ()) if isinstance(item, FieldSpec))
    return next(specs, FieldSpec())


def find_fields(predicate: Callable[[FieldSpec], bool]) -> tuple[str, ...]:
    """Return the names of the fields whose metadata satisfies `predicate`, in declaration order."""
    return tuple(name for name in Selection.model_fields if predicate(get_field_spec(name)))


CLUSTERING_FIELDS: Final = find_fields(lambda spec: spec.role is FieldRole.CLUSTERING)
GROUPING_FIELDS: Final = find_fields(lambda spec: spec.role is FieldRole.GROUPING)
CODING_FIELDS: Final = find_fields(lambda spec: spec.role is FieldRole.CODING)
ENDPOINT_FIELDS: Final = find_fields(lambda spec: spec.role is FieldRole.ENDPOINT)
LIST_FIELDS: Final = frozenset(
    name for name, field in Selection.model_fields.items() if get_origin(field.annotation) is tuple
)
