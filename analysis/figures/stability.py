"""The curve of clustering stability against the number of clusters."""

from collections.abc import Collection, Mapping

import plotly.graph_objects as go

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.colours import ACCENT_COLOUR, HIGHLIGHT_COLOUR, MUTED_COLOUR

from .style import TOP_RIGHT_LEGEND, create_figure


def plot_stability(
    stability: Mapping[int, float],
    local_maxima: Collection[int],
    selected_count: int,
    plural_noun: str,
    selection_field: str,
) -> go.Figure:
    """Plot `stability` by cluster count, and mark its `local_maxima` and the `selected_count`.

    `plural_noun` names the clusters. A click sets `selection_field` to the count.
    """
    figure = create_figure(
        270,
        xaxis={"title": f"Number of {plural_noun}", "showgrid": False, "showline": True},
        yaxis={"title": "Stability"},
        legend=TOP_RIGHT_LEGEND,
        dragmode=False,
        hoverdistance=-1,
    )

    def add_points(name: str, counts: Collection[int], **style: object) -> None:
        figure.add_scatter(
            name=name,
            x=list(counts),
            y=[stability[count] for count in counts],
            customdata=[encode_click_action(**{selection_field: count}) for count in counts],
            hovertemplate=f"%{{x}} {plural_noun}: %{{y:.3f}}<extra></extra>",
            **style,
        )

    line = {"color": MUTED_COLOUR, "width": 1.5}
    add_points(
        "Stability", stability, mode="lines+markers", line=line, marker_size=4, showlegend=False
    )
    add_points(
        "Local maximum", local_maxima, mode="markers", marker={"color": ACCENT_COLOUR, "size": 9}
    )
    ring = {"color": HIGHLIGHT_COLOUR, "size": 17, "symbol": "circle-open", "line": {"width": 2}}
    add_points("Selected", {selected_count} & stability.keys(), mode="markers", marker=ring)
    return figure
