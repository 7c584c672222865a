"""The variables by which cells can be coloured in the tissue and latent views."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nicheboard.analysis.config.colours import (
    HIGHLIGHT_COLOUR,
    get_category_colours,
    get_group_colour,
    get_neighbourhood_colour,
)
from nicheboard.analysis.config.defaults import LEVELS
from nicheboard.analysis.config.field_spec import Partition
from nicheboard.analysis.config.selection import NEIGHBOURHOOD, POPULATION
from nicheboard.analysis.core.arrays import FloatArray, IntArray, to_dense
from nicheboard.analysis.core.column_names import resolve_column_name
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.data.filter_conditions import Condition, parse_condition
from nicheboard.analysis.data.variable_coding import is_categorical

from .clustering import CellClustering
from .context import AnalysisContext
from .measures import require_cell_types
from .variables import find_variable

type CellIndexer = IntArray | slice
type _ValueGetter = Callable[[CellIndexer], NDArray[Any]]

# Values of `Selection.colour`.
CELL_TYPE: Final = "cell type"
CLASSES: Final = "class"
CONFIDENCE: Final = "confidence"
UNFAMILIAR: Final = "unfamiliar"

_MIN_SELECTABLE_DIMENSIONS = 10


@dataclass(frozen=True)
class Colouring:
    """A categorical or numeric value for every cell.

    Attributes:
        get_values: returns the values of some cells: indices into `category_names` (-1 if
            missing), or numbers (NaN if missing).
        category_names: empty if the values are numbers.
        colours: one for each category.
        category_keys: what a condition calls each category, if that differs from its name.
        is_signed: whether the numbers need a diverging scale that is centred on zero.
    """

    title: str
    get_values: _ValueGetter
    category_names: Sequence[str] = ()
    colours: Sequence[str] = ()
    category_keys: Sequence[str] = ()
    is_signed: bool = False


@dataclass(frozen=True)
class ColourOption:
    """An entry of the colour menu, whose colouring is built only when it is selected.

    Attributes:
        is_slide_level: whether all cells of a slide have the same value.
        partition: set if the categories are labels that a change of the selection can reassign.
    """

    label: str
    build_colouring: Callable[[], Colouring]
    is_slide_level: bool = False
    partition: Partition | None = None


def list_colour_options(context: AnalysisContext) -> dict[str, ColourOption]:
    """Return the available colourings, keyed by their values of `Selection.colour`."""
    options = _list_builtin_options(context)

    def add_option(
        name: str,
        source: str,
        build_colouring: Callable[[], Colouring],
        *,
        is_slide_level: bool = False,
        shows_source: bool = True,
    ) -> None:
        qualified_name = f"{name} ({source})"
        key = qualified_name if name in options else name
        label = qualified_name if shows_source else key
        options[key] = ColourOption(label, build_colouring, is_slide_level)

    for name, values in context.study.cell_annotations.items():
        add_option(str(name), "annotation", partial(_build_column_colouring, values))
    for index, marker in enumerate(context.run.manifest.markers):
        build = partial(_build_marker_colouring, context, index)
        add_option(marker, "marker", build, shows_source=False)
    for index in range(count_selectable_dimensions(context)):
        build = partial(_build_dimension_colouring, context, index)
        add_option(format_dimension_name(index), "latent dimension", build)
    for trait in context.traits:
        build = partial(_build_trait_colouring, context, trait)
        add_option(trait, "clinical", build, is_slide_level=True)
    return options


def find_colouring(context: AnalysisContext, name: str, option: str) -> tuple[str, Colouring]:
    """Return the exact key of the colouring `name`, and the colouring.

    `option` is the keyword from which `name` comes, for error messages.
    """
    options = list_colour_options(context)
    key = resolve_column_name(name, options, "The colourings", option)
    return key, options[key].build_colouring()


def parse_cell_conditions(context: AnalysisContext, texts: Iterable[str]) -> list[Condition]:
    """Parse conditions whose columns are colourings, such as "neighbourhood = CN 3"."""
    return [
        parse_condition(text, list(list_colour_options(context)), "The colourings", "only")
        for text in texts
    ]


def list_categorical_annotations(context: AnalysisContext) -> list[str]:
    """Return the categorical cell annotations, starting with those that vary within a slide."""
    annotations = context.study.cell_annotations
    names = [str(name) for name, values in annotations.items() if is_categorical(values)]
    return sorted(names, key=lambda name: name in context.study.slide_annotations)


def find_annotation(context: AnalysisContext, name: str, option: str) -> Colouring:
    """Return the categorical annotation `name`, which comes from the keyword `option`."""
    names = list_categorical_annotations(context)
    if not names:
        raise InputError(
            f'The cells have no column of labels, so "{name}" cannot be used. Remove it from the '
            "selection.",
            options=[option],
        )
    column = resolve_column_name(name, names, "The annotations", option)
    return _build_column_colouring(context.study.cell_annotations[column])


def count_selectable_dimensions(context: AnalysisContext) -> int:
    """Return how many latent dimensions menus list: those of the level, or a minimum of 10."""
    stored_count = context.run.embeddings[context.selection.unit].shape[1]
    return min(stored_count, max(context.level_summary.dimensions, _MIN_SELECTABLE_DIMENSIONS))


def format_dimension_name(index: int) -> str:
    """Return a name such as "LD 2" for the latent dimension with the 0-based `index`."""
    return f"LD {index + 1}"


def _list_builtin_options(context: AnalysisContext) -> dict[str, ColourOption]:
    """Return, in menu order, the options whose keys do not come from the user's columns."""
    options = {
        NEIGHBOURHOOD: ColourOption(
            "Neighbourhood",
            partial(_build_neighbourhood_colouring, context, "Neighbourhood"),
            partition=Partition.NEIGHBOURHOODS,
        ),
        CONFIDENCE: ColourOption("Confidence", partial(_build_confidence_colouring, context)),
        CLASSES: ColourOption(
            "Class", partial(_build_class_colouring, context), partition=Partition.NEIGHBOURHOODS
        ),
        CELL_TYPE: ColourOption(
            "Cell type",
            partial(_build_cell_type_colouring, context),
            partition=Partition.CELL_TYPES,
        ),
    }
    if context.run.populations:
        options[POPULATION] = ColourOption(
            "Population",
            partial(_build_population_colouring, context),
            partition=Partition.POPULATIONS,
        )
    for level, level_name in LEVELS.items():
        title = f"Neighbourhood, {level_name} level"
        options[f"level {level}"] = ColourOption(
            title,
            partial(_build_level_colouring, context, level, title),
            partition=Partition.NEIGHBOURHOODS,
        )
    if (novelty := context.run.novelty) is not None:
        options[UNFAMILIAR] = ColourOption(
            "Unfamiliar tissue", partial(_build_novelty_colouring, novelty)
        )
    options["slide group"] = ColourOption(
        "Slide group",
        partial(_build_slide_group_colouring, context),
        is_slide_level=True,
        partition=Partition.SLIDE_GROUPS,
    )
    for column in ("slide", "patient"):
        options[column] = ColourOption(
            column.title(), partial(_build_id_colouring, context, column), is_slide_level=True
        )
    return options


def _build_cluster_colouring(
    title: str, clustering: CellClustering, get_labels: _ValueGetter
) -> Colouring:
    colours = [get_neighbourhood_colour(index) for index in range(clustering.cluster_count)]
    return Colouring(title, get_labels, clustering.names, colours, clustering.ids)


def _build_neighbourhood_colouring(context: AnalysisContext, title: str) -> Colouring:
    clustering = context.neighbourhoods
    return _build_cluster_colouring(title, clustering, clustering.get_labels)


def _build_level_colouring(context: AnalysisContext, level: int, title: str) -> Colouring:
    return _build_neighbourhood_colouring(context.with_level(level), title)


def _build_population_colouring(context: AnalysisContext) -> Colouring:
    clustering = context.populations
    return _build_cluster_colouring("Population", clustering, clustering.cell_labels.__getitem__)


def _build_confidence_colouring(context: AnalysisContext) -> Colouring:
    return Colouring("Confidence", context.neighbourhoods.compute_confidence)


def _build_class_colouring(context: AnalysisContext) -> Colouring:
    clustering = context.neighbourhoods
    names, class_indices = clustering.require_class_names(), clustering.classes.codes
    return Colouring(
        "Class",
        lambda cells: class_indices[clustering.get_labels(cells)],
        names,
        get_category_colours(len(names)),
    )


def _build_cell_type_colouring(context: AnalysisContext) -> Colouring:
    cell_types = require_cell_types(context)
    names = context.typed_cohort.cell_type_names
    return Colouring("Cell type", cell_types.__getitem__, names, get_category_colours(len(names)))


def _build_novelty_colouring(novelty: FloatArray) -> Colouring:
    return Colouring(
        "Familiarity",
        lambda cells: (novelty[cells] > 1).astype(np.int8),
        ["Familiar", "Unfamiliar"],
        [get_group_colour(4), HIGHLIGHT_COLOUR],
    )


def _build_marker_colouring(context: AnalysisContext, index: int) -> Colouring:
    column = context.run.expression[:, index : index + 1]
    marker = context.run.manifest.markers[index]
    return Colouring(marker, lambda cells: to_dense(column[cells])[:, 0])


def _build_dimension_colouring(context: AnalysisContext, index: int) -> Colouring:
    def get_coordinates(cells: CellIndexer) -> NDArray[Any]:
        return context.run.get_embedding(context.selection.unit, cells, index).astype(np.float32)

    return Colouring(format_dimension_name(index), get_coordinates, is_signed=True)


def _build_column_colouring(column: pd.Series, row_of_cell: IntArray | None = None) -> Colouring:
    """Colour by `column`, which has a row for each cell unless `row_of_cell` maps cells to rows."""
    names = list(map(str, column.cat.categories)) if is_categorical(column) else []
    values = (column.cat.codes if names else column).to_numpy()

    def get_values(cells: CellIndexer) -> NDArray[Any]:
        return values[cells if row_of_cell is None else row_of_cell[cells]]

    return Colouring(str(column.name), get_values, names, get_category_colours(len(names)))


def _build_slide_group_colouring(context: AnalysisContext) -> Colouring:
    cohort, groups = context.study.cohort, context.slide_groups
    group_indices = groups.cat.codes.reindex(cohort.slides.index, fill_value=-1).to_numpy()
    return Colouring(
        "Slide group",
        lambda cells: group_indices[cohort.slide_of_cell[cells]],
        list(groups.cat.categories),
        [get_group_colour(index) for index in range(context.group_count)],
    )


def _build_id_colouring(context: AnalysisContext, column: str) -> Colouring:
    cohort = context.study.cohort
    ids = cohort.slides[column].rename(column.title())
    categories = pd.CategoricalDtype(ids.unique())
    return _build_column_colouring(ids.astype(categories), cohort.slide_of_cell)


def _build_trait_colouring(context: AnalysisContext, name: str) -> Colouring:
    cohort = context.study.cohort
    slide_values = find_variable(context, name, "colour").values.reindex(cohort.slides["patient"])
    return _build_column_colouring(slide_values, cohort.slide_of_cell)
