"""The options of operations on a stored run: retraining, applying it elsewhere, and reporting."""

from typing import Final, Literal

from .defaults import DEFAULT_LEVEL, DEFAULT_UNIT
from .frozen_model import NAME_LIST_METAVAR, FrozenModel, define_option
from .limits import MAX_MEAN_BAG_CELLS, MAX_NAME_LENGTH, MAX_STEPS, MAX_TITLE_LENGTH
from .method_specs import METHOD_SPECS, Method
from .option_types import DeviceName, Preset, TransformName, Unit
from .selection import Selection
from .selection_fields import LevelNumber, TextList

# Special values of `RetrainOptions.subset`: every slide, or those of the earlier run.
ALL_SLIDES: Final = "all"
SAME_SLIDES: Final = "same"
# The value of `RetrainOptions.batch` that turns the earlier run's batch correction off.
NO_BATCH: Final = "none"

_DEVICE_OPTION = "auto|cpu|cuda", "auto: CUDA if it is available.", "auto"


def _describe_methods() -> str:
    networks = [name for name, spec in METHOD_SPECS.items() if spec.has_network]
    baselines = [name for name in METHOD_SPECS if name not in networks]
    return f"{', '.join(networks)}, or a baseline: {', '.join(baselines)}."


class RetrainOptions(FrozenModel):
    """How a new run differs from an earlier one. An omitted option keeps the earlier value."""

    run: str | None = define_option("ID", "The run to start from; by default the newest.")
    name: str = define_option("TEXT", "A name for the new run.", "", max_length=MAX_NAME_LENGTH)
    method: Method | None = define_option("NAME", _describe_methods())
    preset: Preset | None = define_option("default|paper", "paper: as published; hours on a CPU.")
    sees: Literal["markers", "cell-types"] | None = define_option(
        "markers|cell-types", "The model's input."
    )
    images: Literal["yes", "no"] | None = define_option(
        "yes|no", "Whether CellLENS uses the images."
    )
    markers: tuple[str, ...] = define_option(
        NAME_LIST_METAVAR, "Use only these markers as the model's input.", ()
    )
    ignore: tuple[str, ...] = define_option(
        NAME_LIST_METAVAR, "Markers to exclude from the model's input.", ()
    )
    subset: TextList = define_option(
        "CONDITION", 'Train only on the slides that meet it, or on "all".', ()
    )
    transform: TransformName | None = define_option("NAME", "How to scale markers.")
    batch: str | None = define_option(
        "COL", 'Correct for the batches of this column, or for "none".'
    )
    bag_size: float | None = define_option(
        "N", "The mean number of cells in a bag.", ge=2, le=MAX_MEAN_BAG_CELLS / 2
    )
    steps: int | None = define_option(
        "N", "The maximum number of training steps.", ge=1, le=MAX_STEPS
    )
    seed: int | None = define_option("N", "The same seed gives the same result.", ge=0, lt=2**32)
    device: DeviceName = define_option(*_DEVICE_OPTION)


class FindingOptions(FrozenModel):
    """One finding of a run, specified before the cohort that will test it is analysed."""

    finding: str | None = define_option("NAME", 'What to test: "CN 3", "SG 2" or "class: NAME".')
    finding_event: str | None = define_option(
        "COL", "The event column of the first study's endpoint."
    )
    finding_trait: str | None = define_option(
        "CONDITION", 'Test it against a clinical variable instead of the outcome: "stage=III".'
    )
    covariates: TextList = define_option(
        NAME_LIST_METAVAR, "Clinical columns of both cohorts to adjust for.", ()
    )
    where: TextList = define_option(
        "CONDITION", "Test only the patients who meet it, in both cohorts.", ()
    )
    subset: TextList = define_option("CONDITION", "Test only the slides that meet it.", ())
    level: LevelNumber = define_option("1|50|75|100", "The finding's level.", DEFAULT_LEVEL)
    unit: Unit = define_option("cell|bag", "The finding's unit.", DEFAULT_UNIT)
    k: int | None = define_option(
        "N", "The number of neighbourhoods; by default the suggestion.", ge=2
    )
    groups: int | None = define_option(
        "N", "The number of slide groups; by default the suggestion.", ge=2
    )

    def to_selection(self, run: str | None = None, event: str | None = None) -> Selection:
        """Return the selection that shows the finding in `run`, for the endpoint of `event`."""
        shared_fields = self.model_dump(include={*Selection.model_fields})
        return Selection(run=run, event=event, **shared_fields)


class TransferOptions(FrozenModel):
    """How a frozen run is applied to another cohort."""

    run: str | None = define_option("ID", "The run to apply; by default the newest.")
    scale: float | None = define_option(
        "FACTOR",
        "The factor that converts this cohort's x and y to the run's units.",
        gt=0,
        allow_inf_nan=False,
    )
    device: DeviceName = define_option(*_DEVICE_OPTION)


class ReportContents(FrozenModel):
    """What a report contains. Without `panels` or `views`: the default panels and all saved views.

    Attributes:
        patients: whether patient-level data is included.
        ids_checked: the user's confirmation that no number in the notes and names is an id.
    """

    title: str = define_option(
        "TEXT", "By default the study's name.", "", max_length=MAX_TITLE_LENGTH
    )
    panels: TextList = define_option(
        NAME_LIST_METAVAR, "Panels, by their names in `nicheboard table`.", ()
    )
    views: TextList = define_option("TITLE|ID", "A saved view.", ())
    patients: bool = False
    ids_checked: bool = False

    @property
    def is_default(self) -> bool:
        """Whether neither panels nor views are named."""
        return not (self.panels or self.views)
