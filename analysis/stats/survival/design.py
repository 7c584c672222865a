"""The design matrix of a Cox model, coded so that hazard ratios have their usual meaning."""

from dataclasses import dataclass
from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.core.arrays import BoolArray, FloatArray
from nicheboard.analysis.core.errors import MissingDataError
from nicheboard.analysis.data.endpoints import describe_excluded_patients
from nicheboard.analysis.data.variable_coding import is_categorical
from nicheboard.analysis.preprocessing.standardisation import standardise_columns

from .risk_sets import PartialLikelihood, RiskSets

# The `compared_with` value of a numeric term.
PER_UNIT: Final = "one unit less"


@dataclass(frozen=True, eq=False)
class CoxDesign:
    """The complete cases of a Cox model, and the terms that can be estimated from them.

    Attributes:
        outcome: the outcome of the patients who have a value for every variable.
        terms: a row for each `term`, with the `variable` that it codes, what it is
            `compared_with`, and its numbers of patients (`term_n`) and events (`term_events`).
        references: the same columns for the reference level of each categorical variable.
        matrix: (patients, terms) z-scores.
        standard_deviations: (terms,) the divisors of those z-scores.
        dropped_terms: terms that are constant, or collinear with earlier terms.
        left_out: notes that name the patients with missing values.
    """

    outcome: pd.DataFrame
    risk_sets: RiskSets
    terms: pd.DataFrame
    references: pd.DataFrame
    matrix: FloatArray
    standard_deviations: FloatArray
    dropped_terms: list[str]
    left_out: list[str]

    @property
    def patient_count(self) -> int:
        """The number of complete cases."""
        return len(self.outcome)

    @property
    def event_count(self) -> int:
        """The number of events among the complete cases."""
        return len(self.risk_sets.case_indices)


def drop_incomplete(
    outcome: pd.DataFrame, variables: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows of `outcome` that have all `variables`, and notes that name the others."""
    missing_mask = variables.reindex(outcome.index).isna().to_numpy(bool)
    notes = []
    for name, is_missing in zip(variables.columns, missing_mask.T, strict=True):
        notes += describe_excluded_patients(outcome.index[is_missing], f'with no "{name}"')
    return outcome.iloc[np.flatnonzero(~missing_mask.any(axis=1))], notes


def build_cox_design(outcome: pd.DataFrame, variables: pd.DataFrame) -> CoxDesign:
    """Code `variables`, a table indexed by patient, for the complete cases of `outcome`.

    A boolean variable compares true with false, a numeric one counts per unit, and a categorical
    one compares each level with its first level.

    Raises:
        MissingDataError: if no complete case has an event.
    """
    outcome, left_out = drop_incomplete(outcome, variables)
    if not outcome["event"].any():
        raise MissingDataError(
            "None of these patients has an event, so no hazard can be estimated. Choose another "
            "endpoint, a wider filter, or covariates with fewer missing values."
        )
    risk_sets = RiskSets.from_outcome(outcome)
    candidates, values = _encode_variables(variables.reindex(outcome.index))
    has_term = np.where(candidates["compared_with"] == PER_UNIT, True, values != 0)
    candidates = candidates.assign(
        term_n=has_term.sum(axis=0), term_events=has_term[risk_sets.event].sum(axis=0)
    )
    z_scores = standardise_columns(values)

    is_reference = candidates["compared_with"].isna().to_numpy()
    is_estimable = _find_independent_columns(z_scores * ~is_reference, risk_sets)
    terms = candidates[is_estimable].reset_index(drop=True)
    dropped = candidates[~is_estimable & ~is_reference]
    # A dropped level merges with its variable's reference level.
    for variable, term in dropped[["variable", "term"]].to_numpy():
        level = term.removeprefix(f"{variable}: ")
        terms.loc[terms["variable"] == variable, "compared_with"] += f" or {level}"
    is_only_level = is_reference & ~candidates["variable"].duplicated(keep=False)
    return CoxDesign(
        outcome=outcome,
        risk_sets=risk_sets,
        terms=terms,
        references=candidates[is_reference & candidates["variable"].isin(terms["variable"])],
        matrix=z_scores[:, is_estimable],
        standard_deviations=values.std(axis=0)[is_estimable],
        dropped_terms=[*dropped["term"], *candidates["variable"][is_only_level]],
        left_out=left_out,
    )


def _encode_variables(variables: pd.DataFrame) -> tuple[pd.DataFrame, FloatArray]:
    """Return a table that describes each term, and the (patients, terms) values.

    Reference levels are included, with a missing `compared_with`.
    """
    descriptions: list[tuple[str, str, str | None]] = []
    columns: list[pd.Series] = []
    for name in variables.columns:
        values = variables[name]
        if is_categorical(values):
            levels = values.cat.categories[np.unique(values.cat.codes)]
            for level in levels:
                reference = None if level == levels[0] else levels[0]
                descriptions.append((f"{name}: {level}", name, reference))
                columns.append(values == level)
        else:
            is_boolean = pd.api.types.infer_dtype(values) == "boolean"
            descriptions.append((name, name, "patients without" if is_boolean else PER_UNIT))
            columns.append(values)
    terms = pd.DataFrame(descriptions, columns=["term", "variable", "compared_with"])
    matrix = np.array([column.to_numpy(float) for column in columns])
    return terms, matrix.reshape(len(columns), len(variables)).T


def _find_independent_columns(matrix: FloatArray, risk_sets: RiskSets) -> BoolArray:
    """Return a mask of the columns of `matrix` that add information to the earlier columns."""
    is_independent = np.zeros(matrix.shape[1], bool)
    if not is_independent.size:
        return is_independent
    information = PartialLikelihood(risk_sets, np.zeros(len(matrix))).compute_information(matrix)
    for index in range(len(is_independent)):
        pivot = information[index, index]
        if pivot > 1e-9 * len(risk_sets.case_indices):
            is_independent[index] = True
            information = information - np.outer(information[index], information[index]) / pivot
    return is_independent
