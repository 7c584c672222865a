"""The time grid on which a public survival curve is published."""

import numpy as np
import pandas as pd

from nicheboard.analysis.core.arrays import FloatArray, IntArray
from nicheboard.analysis.core.number_formats import round_down

from .ledger import is_small_count

_MIN_CANDIDATE_COUNT = 40


def compute_round_times(max_time: float) -> FloatArray:
    """Return 40 to 100 evenly spaced round times, of which the last is beyond `max_time`."""
    step = round_down((max_time or 1) / _MIN_CANDIDATE_COUNT)
    return np.asarray(np.round(step * np.arange(1, max_time // step + 2), 12))


def compute_time_grid(outcome: pd.DataFrame) -> FloatArray:
    """Return the grid of an endpoint, from the `time` and `event` of the whole cohort.

    In each interval at least 5 patients leave follow-up, and either none or at least 5 have the
    event. Joining curves by several traits therefore reveals only groups of patients.
    """
    time = outcome["time"].to_numpy(float)
    candidates = compute_round_times(time.max())
    event_times = time[outcome["event"].to_numpy(bool)]
    return select_times(candidates, compute_cumulative_counts(candidates, time, event_times))


def compute_cumulative_counts(times: FloatArray, *samples: FloatArray) -> IntArray:
    """Count each sample's values up to each of `times`, and then in total.

    The result has shape (times + 1, samples).
    """
    limits = np.append(times, np.inf)
    counts = [np.searchsorted(np.sort(sample), limits, "right") for sample in samples]
    return np.column_stack(counts)


def select_times(
    times: FloatArray, cumulative_counts: IntArray, protect_tail: bool = True
) -> FloatArray:
    """Greedily select `times` between which the first count grows and none grows by 1 to 4.

    `cumulative_counts` comes from `compute_cumulative_counts`. With `protect_tail`, no count that
    remains after a selected time is 1 to 4 either.
    """
    *counts_by_time, totals = cumulative_counts
    selected_times = []
    previous_counts = np.zeros_like(totals)
    for time, counts in zip(times, counts_by_time, strict=True):
        increments = counts - previous_counts
        is_tail_small = protect_tail and is_small_count(totals - counts).any()
        if increments[0] > 0 and not is_small_count(increments).any() and not is_tail_small:
            selected_times.append(time)
            previous_counts = counts
    return np.array(selected_times, float)
