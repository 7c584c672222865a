"""Test whether an effect differs between the patients inside and outside the filter."""

import numpy as np
import pandas as pd

from nicheboard.analysis.core.errors import MissingDataError, NotApplicableError
from nicheboard.analysis.stats.survival.cox import fit_cox
from nicheboard.analysis.stats.survival.cox_diagnostics import run_interaction_test

from .cox_analysis import CoxAnalysis
from .dataset import SurvivalDataset


def select_outcome_outside_filter(dataset: SurvivalDataset) -> pd.DataFrame:
    """Return the outcome of the patients who fail the filter, not counting missing values.

    Raises:
        NotApplicableError: if the selection has no patient filter.
    """
    if not dataset.context.patient_conditions:
        raise NotApplicableError(
            'Comparing subgroups requires a patient filter, such as "stage=3".', options=["where"]
        )
    filter_mask = dataset.context.filter_mask
    patients = filter_mask.index[~filter_mask.fillna(True)]
    return dataset.unfiltered_outcome[dataset.unfiltered_outcome.index.isin(patients)]


def compute_interaction_p(analysis: CoxAnalysis, variables: pd.DataFrame) -> float:
    """Return the p for an interaction of `variables` with the filter, or NaN if untestable."""
    inside = analysis.dataset.outcome
    outside = select_outcome_outside_filter(analysis.dataset)
    # Negative strata give the patients outside the filter separate baseline hazards.
    outcome = pd.concat([inside, outside.assign(stratum=-1 - outside["stratum"])])
    try:
        model = fit_cox(outcome, analysis.add_covariates(variables))
    except MissingDataError:
        return np.nan
    term_mask = model.design.terms["variable"].isin(variables.columns).to_numpy()
    return run_interaction_test(model, term_mask, model.design.outcome.index.isin(inside.index))
