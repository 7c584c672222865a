"""The metadata that each field of `Selection` declares: what it resets and what it discloses."""

from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto


class Partition(Enum):
    """A set of labels that a change of the selection can reassign."""

    NEIGHBOURHOODS = "neighbourhoods"
    SLIDE_GROUPS = "slide groups"
    POPULATIONS = "populations"
    CELL_TYPES = "cell types"


class FieldDisclosure(Enum):
    """How a report or link without patient-level data treats a field.

    Attributes:
        PATIENT_LEVEL: only panels of single patients or slides read it, so it is removed.
        SCREENED: it is kept, but the report is refused if a value contains a patient or slide id.
        SOURCE: it names a run or a study, and is kept unscreened.
    """

    PATIENT_LEVEL = auto()
    SCREENED = auto()
    SOURCE = auto()


class FieldRole(Enum):
    """The step of the analysis that a field configures.

    Attributes:
        CLUSTERING: which neighbourhoods are used.
        GROUPING: how slides are grouped by those neighbourhoods.
        CODING: how clinical columns become the terms of a model.
        ENDPOINT: how the time-to-event outcome is defined.
    """

    CLUSTERING = auto()
    GROUPING = auto()
    CODING = auto()
    ENDPOINT = auto()


class ValueKind(Enum):
    """The syntax of a text value that may refer to a cluster, such as "CN 3" as a `VARIABLE`."""

    VARIABLE = auto()
    CUT_POINTS = auto()
    REFERENCE_LEVEL = auto()
    GROUP_NAME = auto()
    COLOURING = auto()
    CELL_CONDITION = auto()


@dataclass(frozen=True)
class FieldSpec:
    """The metadata of a field of `Selection`, given in its `Annotated` type.

    Attributes:
        disclosure: how a report or link without patient-level data treats the field.
        resets: the fields that return to their defaults when this one changes.
        pins: the fields whose displayed values are written to the URL when this field's control
            changes, because their defaults could shift or differ on the next page.
        role: the step of the analysis that the field configures.
        partition: set if every value is a label of this partition, and is dropped when it changes.
        value_kind: how to parse a value to find out whether a change has made it stale.
        is_dropped_silently: whether pages omit their notice when a change drops the value.
        label: describes a value, in place of `{}`, on a page that has no control for the field.
    """

    disclosure: FieldDisclosure = FieldDisclosure.PATIENT_LEVEL
    _: KW_ONLY
    resets: tuple[str, ...] = ()
    pins: tuple[str, ...] = ()
    role: FieldRole | None = None
    partition: Partition | None = None
    value_kind: ValueKind | None = None
    is_dropped_silently: bool = False
    label: str | None = None
