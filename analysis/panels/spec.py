"""The declaration of a panel: everything that pages, reports and caches need to know about it."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum, Flag, auto

from nicheboard.analysis.results.context import AnalysisContext

from .methods import MethodsNote
from .panel import Panel


class PanelDisclosure(Enum):
    """What a panel reveals about patients, which decides whether a public report may include it.

    Attributes:
        PATIENT_LEVEL: it may show single patients or slides, so it is withheld.
        NEEDS_REDACTION: it summarises groups of patients. It is withheld unless
            `panels.public.registry` has a redaction for it.
        TISSUE_ONLY: its figure shows only cells, markers or runs, and reads no clinical value. It
            is published with the counts of patients in its text and table masked.
    """

    PATIENT_LEVEL = auto()
    NEEDS_REDACTION = auto()
    TISSUE_ONLY = auto()


class Dependency(Flag):
    """What a panel reads besides the selected run's neighbourhoods and the clinical table.

    Attributes:
        POPULATIONS: the run's cell populations, and the study's gene lists.
        SOURCE_RUN: the run of another study that was applied to this cohort.
        OTHER_RUNS: the study's other runs, with their notes and cluster names.
        OTHER_STUDY: the study that the selection's `versus_study` names.
        OTHER_POPULATIONS: the populations of a second run, with their names.
    """

    NONE = 0
    POPULATIONS = auto()
    SOURCE_RUN = auto()
    OTHER_RUNS = auto()
    OTHER_STUDY = auto()
    OTHER_POPULATIONS = auto()


@dataclass(frozen=True)
class PanelSpec:
    """A panel's declaration. Assign it to a constant in the module of its `build` function.

    Attributes:
        name: identifies the panel on pages, in `nicheboard table` and in Python. It must be a
            string literal, because the catalogue reads it without importing the module.
        build: computes the panel.
        title: the heading of the panel on pages and in reports.
        help: explains how to read the panel.
        click_help: follows `help` on pages, and says what a click does. Reports omit it.
        methods: what a report's statistical methods say when it includes the panel.
        click_target: the panel to open after a click in this one has changed the selection.
        disclosure: what the panel reveals about patients. By default, public reports withhold it.
        dependencies: what else the panel reads. Cache keys and saved views account for it.
        in_default_report: whether a report includes the panel when no panels are requested.
    """

    name: str
    _: KW_ONLY
    build: Callable[[AnalysisContext], Panel]
    title: str
    help: str
    click_help: str = ""
    methods: Sequence[MethodsNote] = ()
    click_target: str | None = None
    disclosure: PanelDisclosure = PanelDisclosure.PATIENT_LEVEL
    dependencies: Dependency = Dependency.NONE
    in_default_report: bool = False
