"""A bar chart of patients by the number of slide groups that they span."""

import pandas as pd
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from nicheboard.analysis.config.colours import SEQUENTIAL_SCALE
from nicheboard.analysis.core.errors import format_count

from .style import create_figure


def plot_heterogeneity(patient_counts: pd.DataFrame) -> go.Figure:
    """Plot `patient_counts`, by distinct groups (rows) and slides (columns), as stacked bars."""
    figure = create_figure(
        260,
        xaxis={"title": "Different slide groups among a patient's slides", "type": "category"},
        yaxis={"title": "Patients"},
        barmode="stack",
        bargap=0.45,
        legend={"title": {"text": "Patients with"}},
        showlegend=True,
        dragmode=False,
    )
    column_count = patient_counts.shape[1]
    scale_positions = [(index + 1) / (column_count + 1) for index in range(column_count)]
    colours = sample_colorscale(SEQUENTIAL_SCALE[1:], scale_positions)
    for slide_count, colour in zip(patient_counts.columns, colours, strict=True):
        figure.add_bar(
            x=list(patient_counts.index),
            y=list(patient_counts[slide_count]),
            name=format_count(int(slide_count), "slide"),
            marker_color=colour,
        )
    return figure
