"""The part of `AnalysisContext` that resolves the slide subset, abundances and slide groups."""

from dataclasses import replace
from functools import cached_property

import pandas as pd

from nicheboard.analysis.config.defaults import MIN_SLIDE_CELLS
from nicheboard.analysis.config.option_types import SlideProfileKind
from nicheboard.analysis.core.arrays import build_categorical
from nicheboard.analysis.core.errors import InputError, MissingDataError, format_list
from nicheboard.analysis.data.filter_conditions import (
    Condition,
    evaluate_conditions,
    format_conditions,
    parse_condition,
)
from nicheboard.analysis.stats.slide_groups import format_slide_group_name

from ..abundances import Abundances, SlideSet, get_abundances
from ..slide_columns import SlideColumns
from .clusterings import ClusteringContext


class SlideContext(ClusteringContext):
    """The slides that the selection refers to, and their groups."""

    @cached_property
    def slide_columns(self) -> SlideColumns:
        """The slide-level columns of the study."""
        return SlideColumns(self.study)

    @cached_property
    def slide_conditions(self) -> list[Condition]:
        """The parsed conditions of `selection.subset`."""
        if not self.selection.subset:  # avoid building the slide table
            return []
        columns = self._list_filterable_columns(self.slide_columns.table)
        return [
            parse_condition(text, columns, "The slides", "subset") for text in self.selection.subset
        ]

    @cached_property
    def slides(self) -> SlideSet:
        """The slides that are large enough and meet `slide_conditions`. There is at least one."""
        slides = SlideSet.from_cohort(self.study.cohort)
        if not self.slide_conditions:
            if not slides.indices:
                raise MissingDataError(
                    f"No slide has {MIN_SLIDE_CELLS} cells or more. Check that the correct column "
                    "was read as the slide.",
                    options=["slide"],
                )
            return slides
        get_column = self.slide_columns.table.__getitem__
        mask = evaluate_conditions(self.slide_conditions, get_column, slides.table.index)
        indices = tuple(mask.index[mask.fillna(False)].tolist())
        if not indices:
            raise MissingDataError(
                f"No slide of {MIN_SLIDE_CELLS} cells or more has "
                f"{format_conditions(self.slide_conditions)}. Choose a wider subset."
            )
        return replace(slides, indices=indices)

    @cached_property
    def slide_index(self) -> int:
        """The selected slide's row in `cohort.slides`; by default the slide with most cells."""
        slides, name = self.study.cohort.slides, self.selection.slide
        if name is None:
            return int(slides["cells"].argmax())
        is_selected = slides["slide"] == name
        if not is_selected.any():
            raise InputError(
                f'There is no slide "{name}". The study has {format_list(slides["slide"])}.'
            )
        return int(is_selected.argmax())

    @property
    def profile(self) -> SlideProfileKind:
        """The transform of the neighbourhood counts by which slides are grouped."""
        if self.selection.profile:
            return self.selection.profile
        return "root-counts" if self.selection.is_published_form else "root-shares"

    @cached_property
    def abundances(self) -> Abundances:
        """The abundances of the selected neighbourhoods on `slides`."""
        return get_abundances(
            self.neighbourhoods, self.slides, self.profile, self.selection.is_published_form
        )

    @property
    def group_count(self) -> int:
        """The number of slide groups; by default the suggestion."""
        return self.selection.groups or self.abundances.group_sweep.suggested_count

    @cached_property
    def slide_groups(self) -> pd.Series:
        """The group name of each of `slides`, as a categorical indexed like `slides.table`."""
        labels = self.abundances.get_group_labels(self.group_count)
        names = map(format_slide_group_name, range(self.group_count))
        return pd.Series(build_categorical(labels, names), self.slides.table.index)
