"""The fields of `AnalysisContext`, on which its other parts build."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.storage.run import Run
from nicheboard.analysis.storage.study import Study

_ID_COLUMNS = ("patient", "slide")


@dataclass(frozen=True, eq=False)
class BaseContext:
    """A study and a selection.

    Attributes:
        open_study: opens the study that `selection.versus_study` names. A server passes a
            function that checks the user's permissions.
    """

    study: Study
    selection: Selection
    open_study: Callable[[str], Study]

    @cached_property
    def run(self) -> Run:
        """The selected run; by default the newest."""
        return self.study.read_run(self.selection.run)

    def _list_filterable_columns(self, table: pd.DataFrame) -> list[str]:
        """Return the columns of `table` that a condition may use. A redacted study hides ids."""
        hidden_columns = _ID_COLUMNS if self.study.is_redacted else ()
        return [name for name in table.columns if name not in hidden_columns]
