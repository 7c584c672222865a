"""The panel that compares the markers inside and outside one neighbourhood."""

from typing import Final

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from nicheboard.analysis.config.colours import MUTED_COLOUR, get_neighbourhood_colour
from nicheboard.analysis.config.defaults import ALPHA, MIN_MEAN_CELLS
from nicheboard.analysis.core.errors import MissingDataError, format_count
from nicheboard.analysis.core.number_formats import format_interval
from nicheboard.analysis.figures.style import format_label
from nicheboard.analysis.figures.volcano import plot_volcano
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.measures import (
    describe_cell_type,
    describe_marker_scale,
    find_cell_type,
    measure_marker_levels,
)
from nicheboard.analysis.results.neighbourhoods import format_neighbourhood_id
from nicheboard.analysis.results.wording import (
    describe_missing_patients,
    format_p_statement,
    format_slide_filter,
)
from nicheboard.analysis.stats.differential import compare_pairs

from ..methods import FDR_NOTE, MethodsNote, MethodsTopic
from ..panel import Panel
from ..rank_direction import format_rank_direction
from ..spec import PanelDisclosure, PanelSpec


def build_panel(context: AnalysisContext) -> Panel:
    """Test each marker in the selected neighbourhood against the rest of the same slides."""
    index = context.neighbourhood_index
    name, neighbourhood_id = context.neighbourhoods.names[index], format_neighbourhood_id(index)
    type_qualifier = describe_cell_type(context)
    inside, outside = _compute_paired_patient_means(context, index)
    if inside.empty:
        raise MissingDataError(
            f"No slide has {MIN_MEAN_CELLS} cells{type_qualifier} both in {name} and outside it. "
            "Choose another."
        )
    tests = compare_pairs(inside, outside)

    top_test = tests.iloc[int(tests["difference"].abs().fillna(0).argmax())]
    effect_text = format_interval(top_test[["difference", "ci_low", "ci_high"]], sign="+")
    effect_text += format_rank_direction(top_test, (f"in {neighbourhood_id}", "elsewhere"))
    if len(inside) == 1:
        test_text = "untested"
        method = "All these cells are from one patient. Cells are not replicates, so there is no p."
    else:
        test_text = f"{format_p_statement('q', top_test['q'])}, descriptive"
        method = "Each patient counts once (Wilcoxon's signed-rank test, Benjamini-Hochberg q)."
    sample_text = format_count(len(inside), "patient")
    if type_qualifier:
        sample_text += f", in cells{type_qualifier}"

    def build_figure() -> go.Figure:
        points = tests.assign(
            label=tests["feature"],
            effect=tests["difference"],
            colour=np.where(tests["q"] < ALPHA, get_neighbourhood_colour(index), MUTED_COLOUR),
            note=tests["difference"].map("Difference: {:+.3g}".format),
        )
        title = f"← higher elsewhere · difference · higher in {format_label(neighbourhood_id)} →"
        return plot_volcano(points, title, 10, None)

    return Panel(
        f"{name} differs most from the rest of its slides in {top_test['feature']}: {effect_text}, "
        f"{test_text}; {sample_text}{format_slide_filter(context)}.",
        tests,
        build_figure,
        caveats=[
            "The neighbourhoods were derived from these markers, so differences are expected. The "
            "results describe them, and are not independent evidence.",
            f"{method} Levels are {describe_marker_scale(context)}.",
        ],
        left_out=describe_missing_patients(
            context.slides.patients,
            inside.index,
            f"with under {MIN_MEAN_CELLS} cells{type_qualifier} in it or outside it",
        ),
    )


def _compute_paired_patient_means(
    context: AnalysisContext, index: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the (patients, markers) means inside and outside the neighbourhood `index`.

    Only slides with a level both inside and outside contribute.
    """
    cell_type = find_cell_type(context)
    inside, outside = (
        measure_marker_levels(context, index, is_outside, cell_type) for is_outside in (False, True)
    )
    is_paired = inside.notna() & outside.notna()
    return (
        context.slides.average_by_patient(inside.where(is_paired)).dropna(how="all"),
        context.slides.average_by_patient(outside.where(is_paired)).dropna(how="all"),
    )


MARKER_CONTRAST_SPEC: Final = PanelSpec(
    "marker-contrast",
    build=build_panel,
    title="Markers of one neighbourhood against the rest",
    help="Each point is a marker. Those on the right are higher in this neighbourhood than "
    "elsewhere on the same slides. The higher a point, the more consistent that is from patient to "
    "patient.",
    methods=[
        MethodsNote(
            "Markers inside and outside a neighbourhood were compared by Wilcoxon's paired test.",
            MethodsTopic.MARKER_CONTRAST,
        ),
        FDR_NOTE,
    ],
    disclosure=PanelDisclosure.TISSUE_ONLY,
)
