"""The result type of every panel, and the items and links that it can contain."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final, Literal

import pandas as pd
from plotly.graph_objects import Figure

from nicheboard.analysis.figures.style import mark_simulated

# The accessible label of each `PanelItem.status`. The status "count" has none.
STATUS_DESCRIPTIONS: Final = {
    "sound": "Passed",
    "doubtful": "Needs review",
    "holds": "Significant after correction",
    "weak": "Not significant after correction",
    "absent": "Not checked",
}


@dataclass(frozen=True)
class LazyTable:
    """A large table that is built only on request. Its length is an upper bound on the rows."""

    max_row_count: int
    build_table: Callable[[], pd.DataFrame]

    def __len__(self) -> int:
        return self.max_row_count


@dataclass(frozen=True)
class PanelLink:
    """A link that applies `changes` to the selection and opens the panel `panel_name`."""

    text: str
    panel_name: str
    changes: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class PanelItem:
    """An entry of a panel that shows a list: a count, a quality check or a finding.

    Attributes:
        status: "count", or a key of `STATUS_DESCRIPTIONS`.
    """

    title: str
    text: str
    status: Literal["count", "sound", "doubtful", "holds", "weak", "absent"]
    link: PanelLink | None = None


@dataclass(frozen=True)
class Panel:
    """One result, with everything that a page, a report or a Python caller needs to show it.

    Attributes:
        sentence: the result in plain language, with its sample size. Further findings follow on
            new lines.
        table_source: the table, or a `LazyTable` that builds it. Read it through `table`.
        build_figure: builds the figure, so that a caller who needs only the table skips that.
        caveats: how the result was obtained, and its limitations.
        left_out: who was excluded and why. Unlike the caveats, these name patients and slides.
        list_click_actions: returns, for each table row, the encoded changes that a click on the
            row makes to the selection.
        items: a list that the panel shows in place of a figure.
        links: links to related panels.
        title: set by the catalogue, from the panel's spec.
        is_simulated: set by the catalogue. The table and the figure are then marked as simulated.
        click_hint: says what a click does. Pages show it after the caveats, and reports omit it.
        has_firth_estimates: whether a Cox model was fitted with Firth's penalty.
        has_p_search: whether the panel reports a p-value corrected for the outcome scan.
    """

    sentence: str
    table_source: pd.DataFrame | LazyTable = field(repr=False)
    build_figure: Callable[[], Figure] | None = field(default=None, repr=False)
    caveats: Sequence[str] = ()
    left_out: Sequence[str] = ()
    list_click_actions: Callable[[], Sequence[str]] | None = field(default=None, repr=False)
    items: Sequence[PanelItem] = ()
    links: Sequence[PanelLink] = ()
    title: str = ""
    is_simulated: bool = False
    click_hint: str = ""
    has_firth_estimates: bool = False
    has_p_search: bool = False

    @cached_property
    def table(self) -> pd.DataFrame:
        """The numbers behind the panel."""
        source = self.table_source
        table = source.build_table() if isinstance(source, LazyTable) else source
        if self.is_simulated:
            table.attrs["simulated"] = True
        return table

    @cached_property
    def figure(self) -> Figure | None:
        """The Plotly figure, if the panel has one."""
        if self.build_figure is None:
            return None
        figure = self.build_figure()
        return mark_simulated(figure) if self.is_simulated else figure
