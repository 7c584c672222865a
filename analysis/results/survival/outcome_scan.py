"""The outcome scan: every candidate cluster and slide group tested against the endpoint.

It provides `p_search`, the p-value that is corrected for all those tests, to the other panels.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import DEFAULT_LEVEL, DEFAULT_UNIT
from nicheboard.analysis.config.selection import POPULATION
from nicheboard.analysis.core.arrays import (
    IntArray,
    build_indicator_matrix,
    encode_combinations,
    join_columns,
)
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.stats.group_membership import compute_min_group_size
from nicheboard.analysis.stats.survival.cox import CoxModel, fit_cox
from nicheboard.analysis.stats.survival.max_t_test import run_max_t_test

from ..context import AnalysisContext
from ..populations import POPULATION_NAME_PATTERN
from ..scan_features import ScanFeatures, get_scan_features
from ..variables import VariableKind
from .dataset import SurvivalDataset

# With fewer events, a single patient decides the result.
MIN_VERDICT_EVENTS: Final = 5


@dataclass(frozen=True)
class OutcomeScan:
    """The result of the outcome scan.

    Attributes:
        tests: the testable rows of `ScanFeatures.features`, with `z`, `p` and `p_search`.
        threshold: the |z| above which `p_search` is significant.
        null_model: the Cox model of the covariates alone.
        is_adjusted_for_heterogeneity: whether each feature is also adjusted for the heterogeneity
            of its clustering.
    """

    tests: pd.DataFrame
    threshold: float
    null_model: CoxModel
    is_adjusted_for_heterogeneity: bool

    @property
    def ranked_tests(self) -> pd.DataFrame:
        """`tests` by decreasing |z|. The index still gives the column in `ScanFeatures.values`."""
        return self.tests.iloc[np.argsort(-self.tests["z"].abs().to_numpy(), kind="stable")]


def run_scan(dataset: SurvivalDataset, is_adjusted: bool) -> OutcomeScan:
    """Scan the dataset's slides, patients and strata, with its covariates if `is_adjusted`.

    The result does not depend on the selected clustering, so every clustering's page reports the
    same scan. With under `MIN_VERDICT_EVENTS` events, `p_search` is NaN.
    """
    context = dataset.context
    variables = dataset.strata + (dataset.covariate_variables if is_adjusted else [])
    has_heterogeneity = any(variable.kind is VariableKind.HETEROGENEITY for variable in variables)
    if has_heterogeneity:
        dataset = replace(dataset, omits_heterogeneity=True)
    covariates = dataset.covariates if is_adjusted else dataset.covariates[[]]
    null_model = fit_cox(dataset.outcome, join_columns(covariates, dataset.slide_count_covariate))

    scan_features = get_scan_features(context.run, context.slides, context.saved_names)
    patient_indices = context.slides.patients.get_indexer(null_model.design.outcome.index)
    values = scan_features.values[patient_indices]
    # A slide group is an indicator, and needs enough patients both inside and outside it.
    smaller_group_sizes = np.minimum(values.sum(axis=0), len(values) - values.sum(axis=0))
    is_abundance = scan_features.features["groups"].isna()
    is_testable = is_abundance | (smaller_group_sizes >= compute_min_group_size(len(values)))
    categories = None
    if has_heterogeneity:
        default_k = context.run.manifest.levels[DEFAULT_UNIT][DEFAULT_LEVEL].suggested_k
        heterogeneity = _compute_heterogeneity(scan_features, default_k)
        categories = heterogeneity[patient_indices][:, is_testable]

    result = run_max_t_test(values[:, is_testable], null_model, categories)
    p_search = result.p_search if null_model.design.event_count >= MIN_VERDICT_EVENTS else np.nan
    tests = scan_features.features[is_testable].assign(z=result.z, p=result.p, p_search=p_search)
    return OutcomeScan(tests[tests["z"].notna()], result.threshold, null_model, has_heterogeneity)


def compute_p_search(
    dataset: SurvivalDataset, features: Iterable[str], is_adjusted: bool
) -> pd.Series:
    """Return the `p_search` of `features` of the selected clustering, such as "CN 3" or "SG 1".

    It is NaN for a feature that the scan does not cover.
    """
    context, features = dataset.context, list(features)
    missing_p = pd.Series(np.nan, features, float)
    are_populations = context.run.populations and any(
        map(POPULATION_NAME_PATTERN.fullmatch, features)
    )
    is_scanned = are_populations or (
        any(features) and context.k in context.level_summary.candidate_ks
    )
    if not is_scanned:
        return missing_p
    try:
        tests = run_scan(dataset, is_adjusted).tests
    except MissingDataError:  # the null model cannot be fitted
        return missing_p
    if are_populations:
        tests = tests[tests["resolution"] == context.populations.resolution]
    else:
        tests = _select_clustering_tests(tests, context)
    return tests.set_index("short")["p_search"].reindex(features)


def _select_clustering_tests(tests: pd.DataFrame, context: AnalysisContext) -> pd.DataFrame:
    """Return the `tests` of the selected neighbourhoods, and of its slide groups if scanned."""
    selection = context.selection
    is_selected_level = (tests["level"] == selection.level) & (tests["unit"] == selection.unit)
    tests = tests[is_selected_level & (tests["k"] == context.k)]
    is_scanned_group_count = selection.groups in (None, *tests["groups"].dropna())
    has_scanned_groups = context.abundances.has_default_grouping and is_scanned_group_count
    return tests[tests["groups"].isna() | has_scanned_groups]


def _compute_heterogeneity(scan_features: ScanFeatures, default_k: int) -> IntArray:
    """Return each patient's number of slide groups in each feature's clustering.

    The shape is (patients, features). Populations have no slide groups, so they use those of the
    run's default clustering.
    """
    features = scan_features.features
    keys = features[["unit", "level", "k"]].copy()
    keys.loc[features["unit"] == POPULATION] = [DEFAULT_UNIT, DEFAULT_LEVEL, default_k]
    clustering_index = encode_combinations(keys).to_numpy()
    clustering_indicators = build_indicator_matrix(clustering_index, clustering_index.max() + 1)
    group_indicators = scan_features.values * features["groups"].notna().to_numpy()
    group_counts = clustering_indicators @ group_indicators.T
    return np.asarray(group_counts[clustering_index].T, np.int16)
