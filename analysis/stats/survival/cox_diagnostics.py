"""Score tests on a fitted Cox model, for effects that vary with time or between subgroups."""

from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.core.arrays import BoolArray, FloatArray

from .cox import CoxModel
from .design import CoxDesign
from .kaplan_meier import fit_kaplan_meier
from .risk_sets import run_score_test

WHOLE_MODEL: Final = "Whole model"
_TEST_COLUMNS = ["chi_square", "df", "p"]


def run_proportional_hazards_test(model: CoxModel) -> pd.DataFrame:
    """Test the Schoenfeld residuals of each variable for a trend with time.

    This is Grambsch and Therneau's test in its exact form, on the Kaplan-Meier time scale. The
    result has `variable`, `chi_square`, `df` and `p`. Its last row is the global test.
    """
    design_matrix, likelihood = model.design.matrix, model.likelihood
    scaled_times = _transform_event_times(model.design)
    scaled_times -= scaled_times.mean()
    residuals = likelihood.compute_schoenfeld_residuals(design_matrix)
    # The extended model has the fitted terms, followed by their products with time.
    gradient = np.r_[residuals.sum(axis=0), scaled_times @ residuals]
    constant_block, cross_block, trend_block = (
        likelihood.compute_information(design_matrix, scaled_times**power) for power in range(3)
    )
    information = np.block([[constant_block, cross_block], [cross_block, trend_block]])

    variables = model.design.terms["variable"]
    all_terms = np.ones(len(variables), bool)
    tested_masks = [*((variables == name).to_numpy() for name in variables.unique()), all_terms]
    tests = []
    for tested_mask in tested_masks:
        mask = np.r_[all_terms, tested_mask]
        tests.append(run_score_test(gradient[mask], information[mask][:, mask], len(variables)))
    index = pd.Index([*variables.unique(), WHOLE_MODEL], name="variable")
    return pd.DataFrame(tests, index, _TEST_COLUMNS).reset_index()


def compute_scaled_schoenfeld_residuals(model: CoxModel) -> pd.DataFrame:
    """Return (events, terms) estimates of the log hazard ratios, indexed by event time."""
    design, likelihood = model.design, model.likelihood
    covariance = np.linalg.pinv(likelihood.compute_information(design.matrix), hermitian=True)
    residuals = likelihood.compute_schoenfeld_residuals(design.matrix)
    scaled_residuals = design.event_count * residuals @ covariance
    log_ratios = (model.fit.coefficients + scaled_residuals) / model.term_scales
    event_times = pd.Index(design.risk_sets.time[design.risk_sets.case_indices], name="time")
    return pd.DataFrame(log_ratios, event_times, design.terms["term"]).sort_index()


def run_interaction_test(model: CoxModel, term_mask: BoolArray, subgroup_mask: BoolArray) -> float:
    """Return the p for the terms in `term_mask` having different effects in a subgroup.

    `model` must be stratified by `subgroup_mask`, which has one value for each patient. p is NaN
    if the effect cannot be estimated both inside and outside the subgroup.
    """
    design_matrix, likelihood = model.design.matrix, model.likelihood
    interactions = design_matrix[:, term_mask] * subgroup_mask[:, None]
    extended_matrix = np.column_stack([design_matrix, interactions])
    gradient = likelihood.martingale_residuals @ extended_matrix
    information = likelihood.compute_information(extended_matrix)
    _, _, p = run_score_test(gradient, information, design_matrix.shape[1])
    return p


def _transform_event_times(design: CoxDesign) -> FloatArray:
    """Return 1 minus the pooled Kaplan-Meier estimate just before each event."""
    steps = fit_kaplan_meier("All", design.outcome).steps
    event_times = design.risk_sets.time[design.risk_sets.case_indices]
    step_indices = np.searchsorted(steps["time"], event_times)
    return np.asarray(1 - np.r_[1, steps["estimate"]][step_indices])
