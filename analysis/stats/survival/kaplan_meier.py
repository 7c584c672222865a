"""Kaplan-Meier and cumulative incidence curves, their summaries, and the log-rank test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.stats import chi2, norm
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight, survdiff

from nicheboard.analysis.config.defaults import ALPHA
from nicheboard.analysis.core.arrays import FloatArray, IntArray, compute_contingency_table

from .risk_sets import get_stratum_indices
from .small_groups import has_small_group, permute_log_rank


@dataclass(frozen=True)
class SurvivalCurve:
    """The survival or cumulative incidence curve of one group of patients.

    Attributes:
        steps: a row for each distinct `time`, with `at_risk`, `events`, `censored`, `estimate`,
            `ci_low` and `ci_high`.
        times: (patients,) follow-up times.
    """

    name: str
    steps: pd.DataFrame
    times: FloatArray
    event_count: int

    def count_at_risk(self, times: FloatArray) -> IntArray:
        """Count the patients whose follow-up lasts at least until each of `times`."""
        return np.asarray((self.times >= times[:, None]).sum(axis=1))

    def compute_median(self, column: str = "estimate") -> float:
        """Return the time at which `column` of `steps` falls to 0.5, or infinity if it does not.

        If the curve is exactly 0.5 over an interval, the median is that interval's midpoint.
        """
        times, values = self.steps["time"].to_numpy(), self.steps[column].to_numpy()
        times_at_or_below = times[values <= 0.5 + 1e-9]
        times_below = times[values < 0.5 - 1e-9]
        if not len(times_at_or_below):
            return np.inf
        interval_end = times_below[0] if len(times_below) else times[-1]
        return float(times_at_or_below[0] + interval_end) / 2

    def compute_median_interval(self) -> tuple[float, float]:
        """Return the median's confidence limits, where the edges of the band fall to 0.5.

        The band is undefined once the curve is 0. An edge that is above 0.5 until then gives no
        limit (NA in R): the upper limit is then infinite, and the lower limit NaN.
        """
        low, high = self.compute_median("ci_low"), self.compute_median("ci_high")
        return low if low <= self.compute_median() else np.nan, high

    def to_outcome(self) -> pd.DataFrame:
        """Return the `time` and `event` of the curve's patients, sorted by time."""
        counts = self.steps[["events", "censored"]].to_numpy()
        event = np.tile([True, False], len(counts)).repeat(counts.ravel())
        return pd.DataFrame({"time": np.sort(self.times), "event": event})

    def compute_restricted_mean(self, horizon: float) -> tuple[float, float]:
        """Return the area under the curve from 0 to `horizon`, and its standard error."""
        steps = self.steps[self.steps["time"] <= horizon]
        at_risk, events = steps["at_risk"].to_numpy(float), steps["events"].to_numpy()
        widths = np.diff(steps["time"], prepend=0, append=horizon)
        remaining_areas = (widths * np.r_[1, steps["estimate"]])[::-1].cumsum()[::-1]
        greenwood_terms = events / (at_risk * (at_risk - events)).clip(1)
        variance = remaining_areas[1:] ** 2 @ greenwood_terms
        return float(remaining_areas[0]), float(np.sqrt(variance))


def fit_kaplan_meier(name: str, outcome: pd.DataFrame) -> SurvivalCurve:
    """Estimate the survival function of `outcome`, with a log-log confidence band."""
    time, event = outcome["time"].to_numpy(float), outcome["event"].to_numpy(int)
    counts = _build_life_table(time, event, ["censored", "events"])
    with np.errstate(divide="ignore", invalid="ignore"):
        fit = SurvfuncRight(time, event)
    step_indices = np.searchsorted(fit.surv_times, counts["time"], side="right")
    estimate = np.r_[1, fit.surv_prob][step_indices]
    standard_error = np.r_[0, fit.surv_prob_se][step_indices]
    steps = pd.DataFrame(counts | _compute_band(estimate, standard_error))
    # Greenwood's variance is undefined at 0.
    steps.loc[estimate == 0, ["ci_low", "ci_high"]] = np.nan
    return SurvivalCurve(name, steps, time, int(event.sum()))


def fit_cumulative_incidence(name: str, outcome: pd.DataFrame) -> SurvivalCurve:
    """Estimate the Aalen-Johansen cumulative incidence. `outcome` also has a `competing` column."""
    time, event = outcome["time"].to_numpy(float), outcome["event"].to_numpy(int)
    status = event + 2 * outcome["competing"].to_numpy(int)
    counts = _build_life_table(time, status, ["censored", "events", "competing"])
    estimate, standard_error = np.zeros((2, len(counts["time"])))
    if event.any():
        with np.errstate(divide="ignore", invalid="ignore"):
            fit = CumIncidenceRight(time, status)
        estimate, standard_error = fit.cinc[0].clip(0, 1), fit.cinc_se[0]
    steps = pd.DataFrame(counts | _compute_band(estimate, standard_error))
    return SurvivalCurve(name, steps, time, int(event.sum()))


def run_log_rank_test(outcome: pd.DataFrame, labels: pd.Series) -> float:
    """Return the stratified log-rank p for the groups in `labels`, which is indexed by patient.

    p is from permutations if `has_small_group`, and otherwise from the chi-square distribution.
    It is NaN if no risk set contains two groups.
    """
    time, event = outcome["time"].to_numpy(), outcome["event"].to_numpy()
    stratum = get_stratum_indices(outcome)
    group = pd.factorize(labels[outcome.index])[0]
    first_event_time = pd.Series(np.where(event, time, np.inf)).groupby(stratum).transform("min")
    is_at_risk = time >= first_event_time.to_numpy()
    # Only groups that are connected through risk sets can be compared. Testing the others
    # together would add degrees of freedom without information.
    shape = int(group.max()) + 1, int(stratum.max()) + 1
    counts = compute_contingency_table(group[is_at_risk], stratum[is_at_risk], shape)
    _, component_of_group = connected_components(counts @ counts.T > 0)
    chi_square, degrees_of_freedom = 0.0, 0
    for component in np.flatnonzero(np.bincount(component_of_group) > 1):
        rows = is_at_risk & (component_of_group[group] == component)
        try:
            chi_square += survdiff(time[rows], event[rows], group[rows], strata=stratum[rows])[0]
        except np.linalg.LinAlgError:  # all patients at risk have the event at the same time
            continue
        degrees_of_freedom += int((component_of_group == component).sum()) - 1
    if degrees_of_freedom and has_small_group(outcome, group):
        return permute_log_rank(outcome[is_at_risk], group[is_at_risk])
    return float(chi2.sf(chi_square, degrees_of_freedom))


def _build_life_table(
    time: FloatArray, status: IntArray, status_names: list[str]
) -> dict[str, np.ndarray]:
    """Count the patients at risk, and those who exit with each status, at each distinct time."""
    distinct_times, time_index = np.unique(time, return_inverse=True)
    exits = compute_contingency_table(time_index, status, (len(distinct_times), len(status_names)))
    at_risk = exits.sum(axis=1)[::-1].cumsum()[::-1]
    exit_columns = dict(zip(status_names, exits.T, strict=True))
    return {"time": distinct_times, "at_risk": at_risk, **exit_columns}


def _compute_band(estimate: FloatArray, standard_error: FloatArray) -> dict[str, np.ndarray]:
    """Return `estimate` with its log-log band, which lies in [0, 1] and has no width at 0 or 1."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        power = np.exp(norm.isf(ALPHA / 2) * standard_error / (estimate * -np.log(estimate)))
    power = np.where((estimate > 0) & (estimate < 1), power, 1)
    return {"estimate": estimate, "ci_low": estimate**power, "ci_high": estimate ** (1 / power)}
