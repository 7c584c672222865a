"""Death as a competing risk for endpoints such as recurrence."""

from dataclasses import replace
from decimal import ROUND_UP, Context

import numpy as np
import pandas as pd

from nicheboard.analysis.core.column_names import split_words

from .endpoints import Outcome
from .outcome_names import is_death_name, is_other_event_name

# The closest time units, weeks and months, differ by more than this factor.
_MIN_UNIT_RATIO = 3
_UNIT_QUANTILE = 0.05
_TIME_UNITS = {"day", "week", "month", "year"}
_TIME_TOLERANCE = 1e-6
_EXCESS_RATE_FACTOR = 3
# The longest death window, as a proportion of the median overall survival time.
_MAX_WINDOW_PROPORTION = 0.5


def is_overall_survival(outcome: Outcome) -> bool:
    """Return whether the column names and codes of `outcome` denote death from any cause."""
    names = f"{outcome.endpoint.time} {outcome.endpoint.event}"
    return not is_other_event_name(names) and any(map(is_death_name, [names, *outcome.event_codes]))


def add_competing_deaths(
    outcome: Outcome, survival: Outcome, count_deaths: bool, death_window: float | None = None
) -> Outcome:
    """Return `outcome` with the deaths from `survival` of patients who did not have the event.

    By default the table gains the columns `competing`, `died` and `end`, the time of death. With
    `count_deaths`, these deaths become events instead.

    A death more than `death_window` after the last assessment stays censored and is marked as
    `late_death`, because the event could have occurred unobserved in between. `death_window` is in
    the time unit of `outcome`, and is estimated if None.
    """
    table = outcome.table
    survival_table = survival.table.reindex(outcome.table.index)
    died = survival_table["event"].eq(True)
    died_without_event = died & ~table["event"]
    if not died_without_event.any():
        return outcome
    survival_time = survival_table["time"] / _find_unit_ratio(survival, outcome)
    gap = (survival_time - table["time"]).clip(lower=0)[~table["event"]].dropna()
    if death_window is None:
        death_rate = died_without_event.sum() / max(table["time"].sum(), np.finfo(float).eps)
        max_window = _MAX_WINDOW_PROPORTION * survival_time.median()
        death_window = _estimate_death_window(gap, died[gap.index], death_rate, max_window)
    competing = died_without_event & (gap.reindex(table.index) <= death_window + _TIME_TOLERANCE)
    end = table["time"].mask(competing, np.maximum(survival_time, table["time"]))
    table = table.assign(late_death=died_without_event & ~competing)
    if count_deaths:
        table = table.assign(time=end, event=table["event"] | competing)
    else:
        table = table.assign(competing=competing, end=end, died=died)
    return replace(outcome, table=table, deaths_counted=count_deaths, death_window=death_window)


def _find_time_units(column_name: str) -> set[str]:
    return _TIME_UNITS & {word.removesuffix("s") for word in split_words(column_name)}


def _find_unit_ratio(survival: Outcome, outcome: Outcome) -> float:
    """Return how many units of `survival`'s time make one unit of `outcome`'s.

    Column names that state the same unit decide. Otherwise the lowest ratios of the two times do:
    overall survival is never the shorter, and equals the other time for some patients.
    """
    survival_units = _find_time_units(survival.endpoint.time)
    if survival_units and survival_units == _find_time_units(outcome.endpoint.time):
        return 1.0
    ratios = survival.table["time"] / outcome.table["time"]
    ratios = ratios[(ratios > 0) & np.isfinite(ratios)]
    ratio = float(ratios.quantile(_UNIT_QUANTILE, interpolation="lower"))
    return ratio if ratio >= _MIN_UNIT_RATIO or ratio <= 1 / _MIN_UNIT_RATIO else 1.0


def _estimate_death_window(
    gap: pd.Series, died: pd.Series, death_rate: float, max_window: float
) -> float:
    """Return how long after the last assessment deaths stay well above `death_rate`.

    Deaths that ended the assessments cluster within one interval between visits. Patients who
    left follow-up earlier die at the usual rate. `gap` is the time from the last assessment to
    death or last contact. The change point maximises the deaths in excess of
    `_EXCESS_RATE_FACTOR` times those expected.
    """
    gaps = np.sort(gap.to_numpy(float))
    death_gaps = np.sort(gap[died].to_numpy(float))
    windows = np.unique(np.r_[0, death_gaps[death_gaps <= max_window]])
    shorter_count = np.searchsorted(gaps, windows)
    exposure = np.r_[0, gaps.cumsum()][shorter_count] + windows * (len(gaps) - shorter_count)
    death_count = np.searchsorted(death_gaps, windows, side="right")
    window = float(windows[np.argmax(death_count - _EXCESS_RATE_FACTOR * death_rate * exposure)])
    # Rounded up to two digits, so that the number shown is the number used.
    return float(Context(prec=2, rounding=ROUND_UP).create_decimal(f"{window:.6f}"))
