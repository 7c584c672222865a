"""The panel that tests the Cox model's assumption of proportional hazards."""

from typing import Final

import plotly.graph_objects as go

from nicheboard.analysis.config.defaults import ALPHA
from nicheboard.analysis.core.errors import MissingDataError, format_list, quote_name
from nicheboard.analysis.figures.residuals import plot_schoenfeld_residuals
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.survival.cox_analysis import CoxAnalysis
from nicheboard.analysis.results.wording import format_p_statement
from nicheboard.analysis.stats.survival.cox_diagnostics import (
    compute_scaled_schoenfeld_residuals,
    run_proportional_hazards_test,
)

from ..panel import Panel
from ..spec import PanelDisclosure, PanelSpec
from .methods import COX_NOTE, SCHOENFELD_NOTE, SURVIVAL_COMPARISON_NOTES

_MAX_PLOTTED_TERMS = 3


def build_panel(context: AnalysisContext) -> Panel:
    """Test whether the joint Cox model's hazard ratios are constant over the follow-up."""
    analysis = CoxAnalysis.from_context(context)
    dataset, model = analysis.dataset, analysis.joint_model
    design = model.design
    tests = run_proportional_hazards_test(model)
    variable_p = tests.iloc[:-1].set_index("variable")["p"]
    global_p = tests["p"].iloc[-1]
    if variable_p.isna().all():
        raise MissingDataError(
            "There are too few events to test whether an effect changes with time. Choose another "
            "endpoint or a wider filter."
        )

    finding = "No effect changes significantly with time"
    caveats = [
        "Each point is the log hazard ratio that one event suggests (a scaled Schoenfeld "
        "residual). If hazards are proportional, the trend is flat. With few events, only a large "
        "change can be detected. The levels of a variable are tested together.",
    ]
    violations = variable_p.index[variable_p < ALPHA]
    if len(violations):
        finding = f"The effect of {format_list(map(quote_name, violations))} may change with time"
        caveats.append(
            "If that variable is a covariate, stratify by it instead. If it splits the patients, "
            "use the restricted mean, which does not assume proportional hazards."
        )
    if len(design.terms) > _MAX_PLOTTED_TERMS:
        caveats.append(
            f"The {_MAX_PLOTTED_TERMS} terms with the smallest p are plotted; the table has all."
        )

    def build_figure() -> go.Figure:
        term_p = design.terms["variable"].map(variable_p)
        plotted_p = term_p.sort_values(kind="stable")[:_MAX_PLOTTED_TERMS]
        residuals = compute_scaled_schoenfeld_residuals(model).iloc[:, plotted_p.index]
        subtitles = [format_p_statement("p", p) for p in plotted_p]
        return plot_schoenfeld_residuals(residuals, subtitles, context.outcome.endpoint.time)

    return Panel(
        f"{finding}: {format_p_statement('p', global_p)} for the whole model, exploratory; "
        f"{dataset.format_size(design.patient_count, design.event_count)}.",
        tests.assign(n=design.patient_count, events=design.event_count),
        build_figure,
        caveats=caveats,
        left_out=dataset.left_out + design.left_out,
    )


PROPORTIONAL_HAZARDS_SPEC: Final = PanelSpec(
    "proportional-hazards",
    build=build_panel,
    title="Are hazards proportional?",
    help="A hazard ratio assumes that an effect is constant over time. A horizontal trend supports "
    "that assumption. If the trend slopes and p is small, prefer the restricted mean.",
    methods=[*SURVIVAL_COMPARISON_NOTES, COX_NOTE, SCHOENFELD_NOTE],
    disclosure=PanelDisclosure.NEEDS_REDACTION,
)
