"""The fields of `Selection`, in one class for each subject.

Each field has a `FieldSpec`, which says what it resets and discloses, and a `define_option`, from
which the command line builds its flag. The names and values are stored in URLs and saved views.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from nicheboard.analysis.core.errors import format_list

from .defaults import DEFAULT_LEVEL, DEFAULT_UNIT, LEVELS, RESOLUTIONS
from .field_spec import FieldDisclosure, FieldRole, FieldSpec, Partition, ValueKind
from .frozen_model import NAME_LIST_METAVAR, FrozenModel, define_option
from .input_options import EventValues
from .limits import MAX_OPTION_VALUE_LENGTH, MAX_OPTION_VALUES, MAX_PROGRAMS
from .option_types import AnalysisForm, SlideProfileKind, Unit

_PATIENT_LEVEL = FieldDisclosure.PATIENT_LEVEL
_SCREENED = FieldDisclosure.SCREENED
_SOURCE = FieldDisclosure.SOURCE


def _validate_level(level: int) -> int:
    if level not in LEVELS:
        raise ValueError(f"the levels are {format_list(LEVELS)}")
    return level


def _validate_resolution(resolution: float) -> float:
    if resolution not in RESOLUTIONS:
        valid_resolutions = format_list(f"{value:g}" for value in RESOLUTIONS)
        raise ValueError(f"the resolutions are {valid_resolutions}")
    return resolution


def parse_window(text: str) -> list[float]:
    """Parse "left,top,right,bottom", a region of a slide with a positive and finite size."""
    edges = [float(edge) for edge in text.split(",")]
    if len(edges) == 4:
        left, top, right, bottom = edges
        if 1e-9 < right - left < 1e15 and 1e-9 < bottom - top < 1e15:
            return edges
    raise ValueError("the format is left,top,right,bottom, as in 0,0,500,400")


def _validate_window(text: str) -> str:
    parse_window(text)
    return text


LevelNumber = Annotated[int, AfterValidator(_validate_level)]
# A tuple of strings, which also accepts a single string.
TextList = Annotated[
    tuple[Annotated[str, Field(max_length=MAX_OPTION_VALUE_LENGTH)], ...],
    Field(max_length=MAX_OPTION_VALUES),
    BeforeValidator(lambda value: (value,) if isinstance(value, str) else value),
]


class ScopeFields(FrozenModel):
    """The clustering, and the slides and patients, that every panel uses."""

    run: Annotated[
        str | None, FieldSpec(_SOURCE, role=FieldRole.CLUSTERING, is_dropped_silently=True)
    ] = define_option("ID", "A run; by default the newest.")
    level: Annotated[LevelNumber, FieldSpec(_SCREENED, role=FieldRole.CLUSTERING)] = define_option(
        "1|50|75|100", "The PLDA level.", DEFAULT_LEVEL
    )
    unit: Annotated[Unit, FieldSpec(_SCREENED, role=FieldRole.CLUSTERING)] = define_option(
        "cell|bag", "Which embeddings are clustered.", DEFAULT_UNIT
    )
    k: Annotated[
        int | None, FieldSpec(_SCREENED, role=FieldRole.CLUSTERING, is_dropped_silently=True)
    ] = define_option("N", "The number of neighbourhoods; by default the suggestion.", ge=2)
    groups: Annotated[int | None, FieldSpec(_SCREENED, is_dropped_silently=True)] = define_option(
        "N", "The number of slide groups; by default the suggestion.", ge=2
    )
    subset: Annotated[
        TextList, FieldSpec(_SCREENED, role=FieldRole.GROUPING, label="Only slides with {}")
    ] = define_option("CONDITION", 'Use only the matching slides: "region=tumour".', ())
    profile: Annotated[
        SlideProfileKind | None,
        FieldSpec(_SCREENED, role=FieldRole.GROUPING, label="Group slides by {}"),
    ] = define_option(
        "NAME", "What slides are grouped by: root-shares, root-counts, log-density or counts."
    )
    form: Annotated[
        AnalysisForm | None,
        FieldSpec(_SCREENED, role=FieldRole.GROUPING, label="Form of the analyses: {}"),
    ] = define_option("default|published", "published: each analysis as in the paper.")
    where: Annotated[TextList, FieldSpec(_SCREENED, label="Only patients with {}")] = define_option(
        "CONDITION", 'Use only the matching patients: "stage=3", "age>70".', ()
    )


class CodingFields(FrozenModel):
    """How variables are coded as numbers or categories."""

    cuts: Annotated[
        TextList,
        FieldSpec(
            _SCREENED,
            role=FieldRole.CODING,
            value_kind=ValueKind.CUT_POINTS,
            label="Cut-points: {}",
        ),
    ] = define_option("COL=A,B", 'Bin a number at these cut-points: "age=50,70".', ())
    numbers: Annotated[
        TextList,
        FieldSpec(
            _SCREENED,
            role=FieldRole.CODING,
            value_kind=ValueKind.VARIABLE,
            label="Count {} per unit",
        ),
    ] = define_option(
        NAME_LIST_METAVAR, "Integer columns to treat as numeric, not as categories.", ()
    )
    categories: Annotated[
        TextList,
        FieldSpec(
            _SCREENED,
            role=FieldRole.CODING,
            value_kind=ValueKind.VARIABLE,
            label="Take {} as categories",
        ),
    ] = define_option(NAME_LIST_METAVAR, "Numeric columns to treat as categories.", ())
    references: Annotated[
        TextList,
        FieldSpec(_SCREENED, value_kind=ValueKind.REFERENCE_LEVEL, label="Reference level: {}"),
    ] = define_option("COL=LEVEL", 'A reference level: "stage=II".', ())


class EndpointFields(FrozenModel):
    """The definition of the time-to-event endpoint."""

    time: Annotated[
        str | None, FieldSpec(_SCREENED, role=FieldRole.ENDPOINT, label="Follow-up time: {}")
    ] = define_option("COL", "Clinical column of follow-up times.")
    event: Annotated[
        str | None,
        FieldSpec(
            _SCREENED,
            resets=("time", "event_value", "horizon", "death_window"),
            role=FieldRole.ENDPOINT,
            label="Endpoint: {}",
        ),
    ] = define_option("COL", "Clinical column of events.")
    event_value: Annotated[EventValues, FieldSpec(_SCREENED, role=FieldRole.ENDPOINT)] = (
        define_option("VALUE", "Each value that marks an event, if that is ambiguous.", ())
    )
    deaths: Annotated[
        Literal["censor", "count"] | None,
        FieldSpec(_SCREENED, role=FieldRole.ENDPOINT, label="Deaths without the event: {}"),
    ] = define_option("censor|count", "count: a death without the event is an event too.")
    death_window: Annotated[
        float | None,
        FieldSpec(
            _SCREENED,
            role=FieldRole.ENDPOINT,
            label="Count deaths up to {} after the last assessment",
        ),
    ] = define_option(
        "TIME",
        "A death later than this after the last assessment is censored there; by default "
        "estimated.",
        ge=0,
        allow_inf_nan=False,
    )


class PatientGroupFields(FrozenModel):
    """How patients are split into groups, and which groups are compared."""

    by: Annotated[
        str | None,
        FieldSpec(
            _SCREENED,
            resets=("focus", "against", "split", "percentile", "set_a", "set_b"),
            value_kind=ValueKind.VARIABLE,
            label="Split patients by {}",
        ),
    ] = define_option(
        "COL", 'A clinical column, "slide groups", "heterogeneity", "CN 3", "P 2" or "class: NAME".'
    )
    split: Annotated[
        Literal["median", "tertiles", "percentile", "best"] | None,
        FieldSpec(
            _SCREENED, resets=("focus", "against", "percentile"), pins=("by",), label="Cut at: {}"
        ),
    ] = define_option("median|tertiles|best", "Where to cut a numeric --by.")
    percentile: Annotated[
        int | None, FieldSpec(_SCREENED, resets=("focus", "against"), pins=("by",))
    ] = define_option("N", "Cut a numeric --by at this percentile.", ge=1, le=99)
    focus: Annotated[
        str | None,
        FieldSpec(
            _SCREENED,
            resets=("against",),
            pins=("by",),
            value_kind=ValueKind.GROUP_NAME,
            label="Compare {}",
        ),
    ] = define_option("SET", "The group of --by to compare with the others.")
    against: Annotated[
        str | None,
        FieldSpec(
            _SCREENED,
            pins=("by", "focus"),
            value_kind=ValueKind.GROUP_NAME,
            label="Compare with {}",
        ),
    ] = define_option("SET", "The one group to compare --focus with.")
    set_a: Annotated[
        TextList, FieldSpec(_SCREENED, resets=("focus", "against"), label="Those with {}")
    ] = define_option("CONDITION", "A custom group of patients, in place of --by.", ())
    set_b: Annotated[
        TextList, FieldSpec(_SCREENED, resets=("focus", "against"), label="Against those with {}")
    ] = define_option("CONDITION", "The group to compare --set-a with; by default the others.", ())


class SurvivalModelFields(FrozenModel):
    """The settings of survival models."""

    covariates: Annotated[
        TextList, FieldSpec(_SCREENED, value_kind=ValueKind.VARIABLE, label="Adjust for {}")
    ] = define_option(NAME_LIST_METAVAR, 'Clinical columns, or "heterogeneity", to adjust for.', ())
    strata: Annotated[
        TextList, FieldSpec(_SCREENED, value_kind=ValueKind.VARIABLE, label="Within strata of {}")
    ] = define_option(
        NAME_LIST_METAVAR, "Clinical columns whose levels have separate baseline hazards.", ()
    )
    models: Annotated[Literal["joint", "single"] | None, FieldSpec(_SCREENED)] = define_option(
        "joint|single", "One Cox model of all the terms, or one at a time."
    )
    horizon: Annotated[float | None, FieldSpec(_SCREENED, label="Restricted mean up to {}")] = (
        define_option("TIME", "Where the restricted mean ends.", gt=0, allow_inf_nan=False)
    )


class DisplayFields(FrozenModel):
    """What the neighbourhood, tissue, gallery and latent panels display."""

    neighbourhood: Annotated[
        int | None, FieldSpec(_SCREENED, partition=Partition.NEIGHBOURHOODS, label="Look at CN {}")
    ] = define_option("N", "The one neighbourhood to look at.", ge=1)
    annotation: Annotated[str | None, FieldSpec(_SCREENED)] = define_option(
        "COL", "The cells' labels to compare with neighbourhoods."
    )
    slide: Annotated[str | None, FieldSpec(_PATIENT_LEVEL, resets=("window",))] = define_option(
        "NAME", "The slide of the tissue view."
    )
    window: Annotated[
        Annotated[str, AfterValidator(_validate_window)] | None,
        FieldSpec(_PATIENT_LEVEL, is_dropped_silently=True),
    ] = define_option("L,T,R,B", "The region of the slide to draw.")
    colour: Annotated[
        str | None, FieldSpec(_PATIENT_LEVEL, value_kind=ValueKind.COLOURING, label="Colour by {}")
    ] = define_option("NAME", 'What colours cells: "cell type", a marker, "LD 2".')
    beside: Annotated[
        str | None,
        FieldSpec(_PATIENT_LEVEL, value_kind=ValueKind.COLOURING, label="Second view: {}"),
    ] = define_option("NAME", 'The colouring of a second view, such as "level 50".')
    only: Annotated[
        TextList,
        FieldSpec(_PATIENT_LEVEL, value_kind=ValueKind.CELL_CONDITION, label="Show only {}"),
    ] = define_option("CONDITION", 'Colour only the matching cells: "neighbourhood=CN 3".', ())
    outline: Annotated[str | None, FieldSpec(_PATIENT_LEVEL)] = define_option(
        "COL", "The cell annotation whose regions are outlined."
    )
    layers: Annotated[Literal["cells", "image"] | None, FieldSpec(_PATIENT_LEVEL)] = define_option(
        "cells|image", "Draw only the cells, or only the image."
    )
    group: Annotated[
        int | None,
        FieldSpec(
            _PATIENT_LEVEL,
            resets=("sheet",),
            partition=Partition.SLIDE_GROUPS,
            label="Slides of SG {}",
        ),
    ] = define_option("N", "The slide group of the gallery.", ge=1)
    sheet: Annotated[
        int | None,
        FieldSpec(_PATIENT_LEVEL, partition=Partition.SLIDE_GROUPS, is_dropped_silently=True),
    ] = define_option("N", "The page of the gallery's thumbnails.", ge=1)
    across: Annotated[int | None, FieldSpec(_PATIENT_LEVEL)] = define_option(
        "N", "The latent dimension on the map's x axis.", ge=1
    )
    up: Annotated[int | None, FieldSpec(_PATIENT_LEVEL)] = define_option(
        "N", "The latent dimension on the map's y axis.", ge=1
    )


class FeatureFields(FrozenModel):
    """Which features and clinical columns are shown or tested."""

    cell_type: Annotated[
        str | None,
        FieldSpec(
            _SCREENED,
            pins=("features",),
            partition=Partition.CELL_TYPES,
            label="Markers in cell type {}",
        ),
    ] = define_option("NAME", "Measure markers in only this cell type.")
    batch: Annotated[str | None, FieldSpec(_SCREENED, label="Batches: {}")] = define_option(
        "COL", "The column of batches; by default found by its name."
    )
    tracks: Annotated[
        TextList,
        FieldSpec(_PATIENT_LEVEL, value_kind=ValueKind.VARIABLE, label="Clinical track: {}"),
    ] = define_option(NAME_LIST_METAVAR, "The clinical columns above the slide heatmap.", ())
    traits: Annotated[
        TextList, FieldSpec(_SCREENED, value_kind=ValueKind.VARIABLE, label="Trait to test: {}")
    ] = define_option(NAME_LIST_METAVAR, "The clinical columns to test for enrichment.", ())
    features: Annotated[
        Literal["neighbourhoods", "classes", "cell-types", "populations", "markers"] | None,
        FieldSpec(_SCREENED, resets=("feature",), label="Look at {}"),
    ] = define_option(
        "KIND", "What is compared: neighbourhoods, classes, cell-types, populations or markers."
    )
    within: Annotated[
        int | None,
        FieldSpec(
            _SCREENED, pins=("features",), partition=Partition.NEIGHBOURHOODS, label="Within CN {}"
        ),
    ] = define_option("N", "Cell types or markers within this neighbourhood.", ge=1)
    feature: Annotated[str | None, FieldSpec(_SCREENED, label="Box plot of {}")] = define_option(
        "NAME", "The feature of the box plot."
    )


class VersusFields(FrozenModel):
    """The second clustering, with which cross-counts compare the selected one.

    These fields pin `versus_level`, whose default depends on whether another of them is set.
    """

    versus_study: Annotated[
        str | None,
        FieldSpec(
            _SOURCE,
            resets=("versus_run", "versus_k", "versus_groups", "versus_subset", "same_patients"),
            pins=("versus_level",),
        ),
    ] = define_option("STUDY", "Cross-counts: another study of these patients.")
    versus_run: Annotated[
        str | None,
        FieldSpec(
            _SOURCE,
            resets=("versus_k", "versus_groups"),
            pins=("versus_level",),
            label="Other grouping: run {}",
        ),
    ] = define_option("ID", "Cross-counts: the other grouping's run.")
    versus_level: Annotated[
        LevelNumber | None,
        FieldSpec(_SCREENED, resets=("versus_k", "versus_groups"), pins=("versus_level",)),
    ] = define_option("1|50|75|100", "The other grouping's level.")
    versus_unit: Annotated[
        Unit | None,
        FieldSpec(_SCREENED, resets=("versus_k", "versus_groups"), pins=("versus_level",)),
    ] = define_option("cell|bag", "The other grouping's unit.")
    versus_k: Annotated[
        int | None,
        FieldSpec(
            _SCREENED,
            resets=("versus_groups",),
            pins=("versus_level",),
            label="Other grouping: {} neighbourhoods",
        ),
    ] = define_option("N", "The other grouping's number of neighbourhoods.", ge=2)
    versus_groups: Annotated[
        int | None,
        FieldSpec(_SCREENED, pins=("versus_level",), label="Other grouping: {} slide groups"),
    ] = define_option("N", "The other grouping's number of slide groups.", ge=2)
    versus_subset: Annotated[
        TextList,
        FieldSpec(
            _SCREENED,
            resets=("versus_groups",),
            pins=("versus_level",),
            label="Other grouping: only slides with {}",
        ),
    ] = define_option("CONDITION", "A condition on the other grouping's slides.", ())
    same_patients: Annotated[
        Literal["yes"] | None, FieldSpec(_SCREENED, label="Same id, same patient: {}")
    ] = define_option(
        "yes", "Cross-counts: confirm that an id means the same patient in both studies."
    )
    per: Annotated[Literal["patient", "slide"] | None, FieldSpec(_SCREENED)] = define_option(
        "patient|slide", "What cross-counts count."
    )


class PopulationFields(FrozenModel):
    """The settings of the panels on CellLENS populations."""

    resolution: Annotated[
        Annotated[float, AfterValidator(_validate_resolution)] | None, FieldSpec(_SCREENED)
    ] = define_option(
        "0.25|0.5|1|1.5|2", "How finely CellLENS populations are divided; by default 1."
    )
    types: Annotated[str | None, FieldSpec(_SCREENED, label="Cell types: populations of {}")] = (
        define_option("ID", "A CellLENS run whose populations serve as the cell types.")
    )
    populations: Annotated[
        TextList,
        FieldSpec(
            _SCREENED, resets=("partners",), partition=Partition.POPULATIONS, label="Population {}"
        ),
    ] = define_option(NAME_LIST_METAVAR, 'The populations to look at: "P 3"; by default P 1.', ())
    partners: Annotated[
        TextList,
        FieldSpec(_SCREENED, partition=Partition.POPULATIONS, label="Partner population {}"),
    ] = define_option(
        NAME_LIST_METAVAR, "The populations to compare with, or the adjacent ones.", ()
    )
    genes: Annotated[TextList, FieldSpec(_SCREENED, resets=("gene_set",), label="Module of {}")] = (
        define_option(NAME_LIST_METAVAR, "The genes of a module score.", ())
    )
    gene_set: Annotated[str | None, FieldSpec(_SCREENED, resets=("genes",))] = define_option(
        "NAME", "A stored gene set, in place of --genes."
    )
    programs: Annotated[int | None, FieldSpec(_SCREENED)] = define_option(
        "N", "The number of expression programs; by default 4.", ge=2, le=MAX_PROGRAMS
    )
