"""A study's clinical table: patient variables and survival endpoints."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from nicheboard.analysis.config.defaults import MAX_CATEGORIES
from nicheboard.analysis.config.input_options import EventValues
from nicheboard.analysis.core.column_names import normalise_name, split_words
from nicheboard.analysis.core.errors import MissingDataError

from .competing_risks import add_competing_deaths, is_overall_survival
from .endpoints import (
    Endpoint,
    Outcome,
    is_coding_unconfirmed,
    read_outcome,
    resolve_coding,
    resolve_endpoint,
)
from .outcome_names import is_outcome_name
from .provenance import ClinicalFiles
from .variable_coding import is_categorical_by_default, to_categories

_ID_WORDS = {"id", "no", "nr", "num", "number", "code", "patient", "case", "sample"}
_MIN_LONG_ID = 10_000


@dataclass(frozen=True, eq=False)
class ClinicalTable:
    """The clinical data of a cohort.

    Attributes:
        patients: one row per patient, indexed by id. Columns are floats or categoricals.
        endpoints: the survival endpoints among the columns. The first is the default.
        provenance: the files and options from which the table was read.
    """

    patients: pd.DataFrame
    endpoints: tuple[Endpoint, ...]
    provenance: ClinicalFiles = field(default_factory=ClinicalFiles)

    @cached_property
    def digest(self) -> str:
        """A hash that changes with the table or its endpoints."""
        return hashlib.sha256((self.patients.to_csv() + repr(self.endpoints)).encode()).hexdigest()

    @cached_property
    def variable_names(self) -> list[str]:
        """The columns available for analysis: not constant, not identifiers and not outcomes."""
        return [
            name
            for name, column in self._non_endpoint_columns.items()
            if not (is_outcome_name(name) or name in self.identifier_columns)
            and column.nunique() > 1
        ]

    @cached_property
    def identifier_columns(self) -> list[str]:
        """The columns that identify individual patients: secondary ids, dates and free text."""
        return [
            name
            for name, column in self._non_endpoint_columns.items()
            if _is_identifier(name, column)
        ]

    @property
    def _non_endpoint_columns(self) -> dict[str, pd.Series]:
        endpoint_columns = {
            name for endpoint in self.endpoints for name in (endpoint.time, endpoint.event)
        }
        return {
            str(name): column
            for name, column in self.patients.items()
            if name not in endpoint_columns
        }

    @cached_property
    def levels_by_variable(self) -> dict[str, list[str]]:
        """The levels of each variable that is categorical by default."""
        columns = self.patients[self.variable_names].items()
        return {
            str(name): list(to_categories(column).cat.categories)
            for name, column in columns
            if is_categorical_by_default(column)
        }

    def get_outcome(
        self,
        time: str | None,
        event: str | None,
        event_value: EventValues | None,
        count_deaths: bool = False,
        death_window: float | None = None,
    ) -> Outcome:
        """Return the outcome of the endpoint with the columns `time` and `event`.

        Without either column, this is the default endpoint. `event_value` overrides the coding. If
        the table also has overall survival, deaths without the event are marked as competing events
        or, with `count_deaths`, counted as events; see `add_competing_deaths`.
        """
        outcome = self._read_outcome(time, event, event_value or ())
        if not is_overall_survival(outcome):
            for survival in self.outcomes.values():
                if is_overall_survival(survival):
                    return add_competing_deaths(outcome, survival, count_deaths, death_window)
        return outcome

    def find_similar_endpoint(self, time: str, of_death: bool) -> Endpoint | None:
        """Return the endpoint that best corresponds to one of another table.

        Prefer a time column named like `time`, then an endpoint that is overall survival if and
        only if `of_death` is true, then the default.
        """

        def rank_endpoint(endpoint: Endpoint) -> tuple[bool, bool]:
            has_other_name = normalise_name(endpoint.time) != normalise_name(time)
            has_other_kind = is_overall_survival(self.outcomes[endpoint]) != of_death
            return has_other_name, has_other_kind

        return min(self.endpoints, key=rank_endpoint, default=None)

    @cached_property
    def outcomes(self) -> dict[Endpoint, Outcome]:
        """The outcome of each stored endpoint, ignoring competing deaths."""
        return {
            endpoint: replace(
                read_outcome(self.patients, endpoint),
                is_coding_unconfirmed=is_coding_unconfirmed(self.patients, endpoint),
            )
            for endpoint in self.endpoints
        }

    def _read_outcome(
        self, time: str | None, event: str | None, event_value: EventValues
    ) -> Outcome:
        """Read a stored endpoint, which either column selects, or a new one from both columns."""
        for stored_endpoint in self.endpoints:
            if time in (None, stored_endpoint.time) and event in (None, stored_endpoint.event):
                if not event_value:
                    return self.outcomes[stored_endpoint]
                recoded_endpoint = stored_endpoint.model_copy(update={"event_value": event_value})
                outcome = read_outcome(self.patients, recoded_endpoint)
                if outcome.event_codes != self.outcomes[stored_endpoint].event_codes:
                    self.provenance.validate_new_endpoint(
                        stored_endpoint.time, stored_endpoint.event
                    )
                return outcome
        if not (time or event):
            raise MissingDataError(
                "No survival endpoint was recognised in the clinical table. Specify its follow-up "
                "time and event columns.",
                options=["time", "event"],
            )
        endpoint = resolve_endpoint(self.patients, time, event, event_value)
        self.provenance.validate_new_endpoint(endpoint.time, endpoint.event)
        return read_outcome(self.patients, resolve_coding(self.patients, endpoint))


def _is_identifier(name: str, column: pd.Series) -> bool:
    if column.dtype.kind in "biuf":
        return _is_numeric_id(name, column)
    return not _is_grouping_column(column)


def _is_numeric_id(name: str, column: pd.Series) -> bool:
    """Return whether `column` has unique integers, either named as ids or long and unrounded."""
    values = column.dropna()
    if len(values) < 2 or not values.is_unique or values.mod(1).any():
        return False
    is_long = values.astype(str).str.len().nunique() == 1 and values.min() >= _MIN_LONG_ID
    return bool(
        _ID_WORDS.intersection(split_words(name)[-1:]) or (is_long and values.mod(10).any())
    )


def _is_grouping_column(column: pd.Series) -> bool:
    """Return whether `column` has a few labels that patients share.

    The number of labels does not suffice: in a small cohort, dates and ids are few too.
    """
    counts = column.astype(object).value_counts()
    is_dates = counts.index.astype(str).str.fullmatch(r"\d{4}-\d\d-\d\d").all()
    is_mostly_unique = 2 * (counts == 1).sum() > counts.sum()
    return len(counts) <= MAX_CATEGORIES and not (is_dates or is_mostly_unique)
