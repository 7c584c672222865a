"""Tables, forest plots and caveats for the terms of Cox models, which several panels show."""

from collections.abc import Collection, Iterable, Sequence
from textwrap import shorten
from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.colours import (
    ACCENT_COLOUR,
    get_group_colour,
    get_neighbourhood_colour,
)
from nicheboard.analysis.config.defaults import ALPHA, MIN_EVENTS_PER_TERM, MIN_GROUP_PATIENTS
from nicheboard.analysis.core.errors import format_list
from nicheboard.analysis.core.number_formats import format_p_value, format_ratio
from nicheboard.analysis.figures.forest import (
    EVENTS_COLUMN,
    PATIENTS_COLUMN,
    ForestAxis,
    ForestPlot,
)
from nicheboard.analysis.results.survival.cox_analysis import CoxAnalysis
from nicheboard.analysis.results.survival.dataset import SurvivalDataset
from nicheboard.analysis.results.variables import VariableKind
from nicheboard.analysis.results.wording import get_most_significant
from nicheboard.analysis.stats.survival.cox import (
    FIRTH_ESTIMATE,
    PER_STANDARD_DEVIATION,
    CoxModel,
)
from nicheboard.analysis.stats.survival.cox_diagnostics import run_proportional_hazards_test
from nicheboard.analysis.stats.survival.design import PER_UNIT

UNADJUSTED_NOTE: Final = "one variable at a time, unadjusted"
_UNIT_SUFFIXES = {PER_UNIT: " per unit", PER_STANDARD_DEVIATION: " per standard deviation"}


def build_term_rows(models: Iterable[tuple[CoxModel, Collection[str]]]) -> pd.DataFrame:
    """List the terms of each model's named variables, with their proportional-hazards p.

    A categorical variable starts with a row for its reference level, whose `estimate` is missing.
    """
    records = []
    for model, variables in models:
        proportionality = run_proportional_hazards_test(model).iloc[:-1].set_index("variable")["p"]
        terms = model.terms.assign(p_proportional=model.terms["variable"].map(proportionality))
        references = model.design.references[["term", "variable", "term_n", "term_events"]]
        references = references[~references["variable"].isin(model.standardised_variables)]
        for variable in variables:
            records += references[references["variable"] == variable].to_dict("records")
            records += terms[terms["variable"] == variable].to_dict("records")
        columns = terms.columns
    return pd.DataFrame(records, columns=columns)


def annotate_terms(analysis: CoxAnalysis, rows: pd.DataFrame) -> pd.DataFrame:
    """Add `is_tested` to term `rows`, with the tested terms' `colour` and `click_action`.

    The column `feature` gives a tested term's name in the outcome scan, or else "".
    """
    variable, is_tested = analysis.variable, analysis.mask_tested_terms(rows)
    level_names = analysis.get_level_names(rows)
    default_colour, features = ACCENT_COLOUR, pd.Series("", rows.index)
    if variable.kind is VariableKind.SLIDE_GROUPS:
        features = level_names
    elif variable.kind is VariableKind.ABUNDANCE:
        features = pd.Series(variable.key, rows.index)
        neighbourhood_names = analysis.dataset.context.neighbourhoods.names
        if variable.name in neighbourhood_names:
            default_colour = get_neighbourhood_colour(neighbourhood_names.index(variable.name))
    levels = [] if variable.is_numeric else list(variable.values.cat.categories)
    colours = [
        get_group_colour(levels.index(name)) if name in levels else default_colour
        for name in level_names
    ]
    contrasts = select_contrasts(rows)
    if analysis.has_overlapping_groups:
        contrasts = [{"focus": name, "against": None} for name in level_names]
    # Setting `by` would reset the conditions that define custom groups.
    changes = {} if variable.kind is VariableKind.CUSTOM_GROUPS else {"by": variable.key}
    return rows.assign(
        colour=colours,
        feature=features.where(is_tested, ""),
        click_action=[encode_click_action(**changes, **contrast) for contrast in contrasts],
        is_tested=is_tested,
    )


def select_contrasts(rows: pd.DataFrame) -> list[dict[str, str | None]]:
    """Return the `focus` and `against` that select the two levels that each term compares.

    A row that does not compare two levels, such as a reference row, selects all levels.
    """
    term_names = set(rows["term"])
    contrasts: list[dict[str, str | None]] = []
    for term, variable, reference in rows[["term", "variable", "compared_with"]].to_numpy():
        if f"{variable}: {reference}" in term_names:
            contrasts.append({"focus": term.removeprefix(f"{variable}: "), "against": reference})
        else:
            contrasts.append({"focus": None, "against": None})
    return contrasts


def build_term_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a panel's table: the `rows` that have an estimate, with their public columns."""
    terms = rows[rows["estimate"].notna()].reset_index(drop=True)
    corrected_columns = [column for column in ("q", "p_search") if column in terms]
    columns = [
        *("term", "hazard_ratio", "ci_low", "ci_high", "p", *corrected_columns, "exploratory"),
        *("n", "events", "variable", "compared_with", "term_n", "term_events", "estimate"),
        "p_proportional",
    ]
    table = terms.assign(exploratory=terms["p_search"].isna())
    return table[columns].astype({"n": int, "events": int})


def format_hazard_ratio(term: pd.Series) -> str:
    """Return a term's hazard ratio with its interval, its unit, and any use of Firth's penalty."""
    ratio = format_ratio(term["hazard_ratio"], term["ci_low"], term["ci_high"])
    unit = _UNIT_SUFFIXES.get(term["compared_with"], "")
    method = " by Firth's method" if term["estimate"] == FIRTH_ESTIMATE else ""
    return ratio + unit + method


def build_cox_forest(
    dataset: SurvivalDataset, rows: pd.DataFrame, is_adjusted: bool = True
) -> ForestPlot:
    """Return the forest plot of term `rows` that have a `colour`, with any tests that they hold."""
    columns: dict[str, Sequence[str]] = {}
    if "subgroup" in rows:
        columns["Among"] = [shorten(name, 28, placeholder="…") for name in rows["subgroup"]]
    columns[PATIENTS_COLUMN] = [f"{count:,}" for count in rows["term_n"]]
    columns[EVENTS_COLUMN] = [f"{count:,}" for count in rows["term_events"]]
    columns["Hazard ratio (95% CI)"] = [_format_ratio_entry(term) for _, term in rows.iterrows()]
    if "p" in rows:
        columns |= format_p_columns(rows)
        columns["PH p"] = _format_p_values(rows["p_proportional"], "")
    forest_rows = rows.assign(
        label=rows["term"] + np.where(rows["compared_with"] == PER_UNIT, ", per unit", ""),
        estimate=rows["hazard_ratio"].fillna(1),
        low=rows["ci_low"],
        high=rows["ci_high"],
    )
    axis = ForestAxis(f"← lower risk · {dataset.ratio_name} · higher risk →", 1, is_ratio=True)
    note = ""
    if dataset.adjustment_text:
        note = dataset.short_adjustment_text if is_adjusted else UNADJUSTED_NOTE
    return ForestPlot(forest_rows, columns, axis, note)


def format_p_columns(rows: pd.DataFrame) -> dict[str, list[str]]:
    """Return text columns for `p` and `p_search`. A test without `p_search` is "exploratory"."""
    p_texts = _format_p_values(rows["p"], "")
    if rows["p_search"].isna().all():
        return {"p, exploratory": p_texts}
    placeholders = np.where(rows["p"].isna(), "", "exploratory")
    return {"p": p_texts, "p_search": _format_p_values(rows["p_search"], placeholders)}


def find_most_significant_term(terms: pd.DataFrame) -> pd.Series:
    """Return the term with the smallest p, preferring terms whose `p_search` is significant."""
    significant_terms = terms[terms["p_search"] < ALPHA]
    return get_most_significant(significant_terms if len(significant_terms) else terms)


def format_proportionality_caveat(rows: pd.DataFrame) -> str:
    """Explain the "PH p" column, and name the variables that violate proportional hazards."""
    definition = (
        "PH p tests proportional hazards, the assumption that a hazard ratio is constant "
        "throughout the follow-up."
    )
    violations = rows["variable"][rows["p_proportional"] < ALPHA].unique()
    if not len(violations):
        return definition
    return (
        f"{definition} That is in doubt for {format_list(violations)}: stratify by a covariate, or "
        "use the restricted mean."
    )


def format_model_caveats(models: Sequence[CoxModel]) -> list[str]:
    """Return caveats on the events per term, the estimation method and any dropped terms."""
    events_per_term = min(
        model.design.event_count / max(len(model.design.terms), 1) for model in models
    )
    caveats = [f"There are {events_per_term:.1f} events per term."]
    if events_per_term < MIN_EVENTS_PER_TERM:
        caveats[0] += f" Estimates are unreliable below {MIN_EVENTS_PER_TERM}."
    if any(model.is_penalised for model in models):
        caveats.append(
            "Firth's penalised estimates with profile intervals are given where the ordinary ones "
            "would be infinite or nearly so, as when a group has no events. They are marked F."
        )
    if any(not model.is_penalised and model.small_level_mask.any() for model in models):
        caveats.append(
            f"A level of under {MIN_GROUP_PATIENTS} patients has a likelihood-ratio p and a "
            "profile interval instead of the Wald test."
        )
    dropped_terms = dict.fromkeys(term for model in models for term in model.design.dropped_terms)
    if dropped_terms:
        caveats.append(
            f"Dropped, as constant or collinear with other terms: {format_list(dropped_terms)}."
        )
    return caveats


def _format_ratio_entry(term: pd.Series) -> str:
    if pd.isna(term["estimate"]):
        return "reference"
    ratio = format_ratio(term["hazard_ratio"], term["ci_low"], term["ci_high"])
    return f"{ratio} F" if term["estimate"] == FIRTH_ESTIMATE else ratio


def _format_p_values(p: pd.Series, placeholders: str | np.ndarray) -> list[str]:
    """Format `p`, with `placeholders` in place of missing values."""
    return list(np.where(p.isna(), placeholders, p.map(format_p_value)))
