"""The panel on whether neighbourhoods predict the outcome beyond clinical data and cell types."""

from typing import Final

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.colours import ACCENT_COLOUR, MUTED_COLOUR, TEXT_COLOUR
from nicheboard.analysis.config.defaults import ADDED_VALUE_PERMUTATION_COUNT, ALPHA, FOLD_COUNT
from nicheboard.analysis.core.arrays import FloatArray, join_columns
from nicheboard.analysis.core.errors import format_count, format_list
from nicheboard.analysis.core.number_formats import format_interval
from nicheboard.analysis.figures.forest import ForestAxis, plot_forest
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.measures import (
    compute_cell_type_proportions,
    measure_marker_levels,
)
from nicheboard.analysis.results.survival.dataset import SurvivalDataset
from nicheboard.analysis.results.wording import EXPLORATORY_CAVEAT, format_p_statement
from nicheboard.analysis.stats.survival.added_value import (
    AddedValueResult,
    estimate_added_value,
    standardise_varying_columns,
)
from nicheboard.analysis.stats.survival.design import build_cox_design

from ..methods import ABUNDANCE_NOTE, MethodsNote, MethodsTopic
from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec

_GAIN_COLUMNS = ["gain", "gain_low", "gain_high"]
# Limits on the principal components of mean marker levels, which replace missing cell types.
_MIN_PATIENTS_PER_COMPONENT = 3
_MAX_COMPONENTS = 30
_LOW_POWER_DEGREES_OF_FREEDOM = 30


def build_panel(context: AnalysisContext) -> Panel:
    """Compare nested models: clinical data, then cell composition, then neighbourhoods."""
    dataset = SurvivalDataset(context)
    strata = pd.DataFrame({variable.name: variable.values for variable in dataset.strata})
    clinical = join_columns(dataset.covariates, strata, dataset.slide_count_covariate)
    design = build_cox_design(dataset.outcome.assign(stratum=0), clinical)
    patients, risk_sets = design.outcome.index, design.risk_sets
    composition_name, composition = _compute_composition(context, patients)
    abundances = np.sqrt(context.abundances.patient_proportions.loc[patients].to_numpy())
    result = estimate_added_value(
        risk_sets.time, risk_sets.event, design.matrix, composition, abundances
    )

    table = result.models.assign(
        p=[np.nan, np.nan, result.p], n=design.patient_count, events=design.event_count
    )
    table.insert(0, "model", ["Clinical data", f"+ {composition_name}", "+ neighbourhoods"])
    baseline_model, full_model = table.iloc[1], table.iloc[2]
    baseline_name = f"the {composition_name} and clinical data"
    if result.p < ALPHA:
        verdict = f"add prognostic information to {baseline_name}"
        if full_model["gain"] <= 0:
            verdict += ", but rank the patients no better"
    else:
        verdict = f"add no significant prognostic information to {baseline_name}"
    size = dataset.format_size(design.patient_count, design.event_count)
    return Panel(
        f"The {context.k} neighbourhoods {verdict}: {format_p_statement('p', result.p)}, "
        f"exploratory; {size}.\n"
        f"With them, concordance goes from {baseline_model['concordance']:.2f} to "
        f"{full_model['concordance']:.2f}, a gain of "
        f"{format_interval(full_model[_GAIN_COLUMNS], sign='+')}.",
        table,
        lambda: _plot_concordance(table),
        caveats=[
            *_format_caveats(result, clinical.columns, baseline_name),
            *dataset.endpoint_caveats,
            EXPLORATORY_CAVEAT,
        ],
        left_out=dataset.left_out + design.left_out,
    )


def _compute_composition(context: AnalysisContext, patients: pd.Index) -> tuple[str, FloatArray]:
    """Return the name and the (patients, terms) values of the non-spatial tissue features.

    They are the cell type proportions, or else the principal components of mean marker levels.
    """
    slides = context.slides
    if len(context.study.cohort.cell_type_names) > 1:
        proportions = slides.average_by_patient(compute_cell_type_proportions(context, None))
        return "cell type shares", np.sqrt(proportions.loc[patients].to_numpy())
    levels = slides.average_by_patient(measure_marker_levels(context, None)).loc[patients]
    z_scores = standardise_varying_columns(levels.fillna(levels.mean()).to_numpy())
    vectors, singular_values, _ = np.linalg.svd(z_scores, full_matrices=False)
    component_count = min(len(patients) // _MIN_PATIENTS_PER_COMPONENT, _MAX_COMPONENTS)
    return "mean marker levels", (vectors * singular_values)[:, :component_count]


def _format_caveats(
    result: AddedValueResult, clinical_names: pd.Index, baseline_name: str
) -> list[str]:
    clinical_caveat = f"The clinical data are {format_list(clinical_names)}."
    if not len(clinical_names):
        clinical_caveat = (
            "No covariates are chosen, so the clinical model is empty. Choose some to make this a "
            "fair test."
        )
    caveats = [
        clinical_caveat,
        "Concordance is the proportion of pairs of patients that a model ranks correctly; 0.5 is "
        f"chance. It is measured on held-out patients ({FOLD_COUNT} folds, "
        f"{format_count(result.repeat_count, 'repeat')}), with ridge penalties tuned without them.",
        f"p compares the fit to held-out patients with that after {ADDED_VALUE_PERMUTATION_COUNT} "
        f"permutations of the part of the neighbourhoods that {baseline_name} do not explain.",
    ]
    if result.residual_degrees_of_freedom < _LOW_POWER_DEGREES_OF_FREEDOM:
        caveats.append(
            f"There are only {result.residual_degrees_of_freedom} more patients than terms before "
            "the neighbourhoods are added, so a real gain could be missed."
        )
    return caveats


def _plot_concordance(table: pd.DataFrame) -> go.Figure:
    renames = {"model": "label", "concordance": "estimate", "ci_low": "low", "ci_high": "high"}
    rows = table.rename(columns=renames).assign(colour=[MUTED_COLOUR, TEXT_COLOUR, ACCENT_COLOUR])
    gains = [format_interval(row, sign="+") for row in table[_GAIN_COLUMNS].to_numpy()[1:]]
    columns = {
        "Concordance (95% CI)": [
            f"{estimate:.2f} ({low:.2f} to {high:.2f})"
            for estimate, low, high in rows[["estimate", "low", "high"]].to_numpy()
        ],
        "Gain (95% CI)": ["", *gains],
    }
    return plot_forest(rows, columns, ForestAxis("Cross-validated concordance", 0.5))


SPACE_SPEC: Final = PanelSpec(
    "space",
    build=build_panel,
    title="Does space add anything?",
    help="Concordance is how often a model predicts which of two patients has the event first; 0.5 "
    "is chance. If neighbourhoods add nothing to cell types, cell counts alone predict as well.",
    methods=[
        ABUNDANCE_NOTE,
        MethodsNote(
            f"Nested ridge Cox models were compared by {FOLD_COUNT}-fold cross-validation, with a "
            f"p from {ADDED_VALUE_PERMUTATION_COUNT} permutations.",
            MethodsTopic.CROSS_VALIDATION,
        ),
    ],
    disclosure=PanelDisclosure.NEEDS_REDACTION,
)
