"""The heatmap of slides by neighbourhoods, under tracks of slide groups and clinical traits."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.cluster.hierarchy import leaves_list, linkage

from nicheboard.analysis.config.click_actions import encode_click_action
from nicheboard.analysis.config.colours import (
    SEQUENTIAL_SCALE,
    TEXT_COLOUR,
    get_group_colour,
    interpolate_colours,
)
from nicheboard.analysis.core.arrays import IntArray
from nicheboard.analysis.data.variable_coding import is_categorical

from .profiles import build_neighbourhood_axis, compute_row_height
from .style import CHARACTER_WIDTH, build_colour_bar, create_figure, escape_text, format_label

_TRACK_HEIGHT = 22
_TRACK_GAP = 10
_MAX_LABELLED_SLIDES = 60
# A larger heatmap omits its exact values from the hover text, to limit the figure's size.
_MAX_HOVER_VALUES = 150_000
# A group with a smaller proportion of the slides has no room for its name.
_MIN_LABELLED_GROUP_PROPORTION = 0.04
_MISSING_COLOUR = "#ffffff"
_NUMERIC_TRACK_SCALE = ("#e3e6ea", "#2b333d")
# The light and dark ends of one hue for each categorical track, so that no two share colours.
_CATEGORICAL_TRACK_SCALES = (
    ("#e0d4f0", "#4b2082"), ("#fde0bd", "#a34700"), ("#c9ead8", "#0b5d3b"),
    ("#f9d3df", "#8f1245"), ("#cfe6f5", "#0a4a73"), ("#ece5b8", "#6b5d00"),
)  # fmt: skip


def plot_slide_heatmap(
    proportions: pd.DataFrame, groups: pd.Series, tracks: pd.DataFrame
) -> go.Figure:
    """Plot (slides, neighbourhoods) `proportions`, with a column for each slide.

    The categorical `groups` and the (slides, traits) `tracks` are in the same row order.
    """
    order = _order_slides(proportions, groups)
    proportions, groups, tracks = proportions.iloc[order], groups.iloc[order], tracks.iloc[order]
    slides = [escape_text(slide) for slide in proportions.index]
    neighbourhood_count = proportions.shape[1]

    heatmap_height = max(neighbourhood_count * compute_row_height(neighbourhood_count), 180)
    plot_height = heatmap_height + _TRACK_GAP + _TRACK_HEIGHT * (1 + tracks.shape[1])
    has_tick_labels = len(slides) <= _MAX_LABELLED_SLIDES
    axis_height: float = 45
    if has_tick_labels:
        axis_height += CHARACTER_WIDTH * max(
            len(format_label(slide)) for slide in proportions.index
        )
    bottom_margin = axis_height + _compute_legend_height(tracks)
    heatmap_top = heatmap_height / plot_height
    figure = create_figure(
        plot_height + 28 + bottom_margin,
        margin={"b": bottom_margin},
        xaxis={
            "type": "category",
            "title": f"{len(slides):,} slides",
            "showticklabels": has_tick_labels,
            "dtick": 1 if has_tick_labels else None,
            "ticks": "",
            "tickangle": -90,
            "tickfont": {"size": 10},
            "showgrid": False,
            "range": [-0.5, len(slides) - 0.5],
            "automargin": False,
        },
        yaxis=build_neighbourhood_axis(list(proportions.columns)) | {"domain": [0, heatmap_top]},
        legend={
            "orientation": "h",
            "y": -axis_height / plot_height,
            "yanchor": "top",
            "font": {"size": 12},
            "itemclick": False,
            "itemdoubleclick": False,
            "tracegroupgap": 0,
        },
    )
    _add_proportions(figure, proportions, slides, heatmap_top)
    group_colours = [get_group_colour(index) for index in range(len(groups.cat.categories))]
    _add_track(figure, 0, plot_height, slides, groups.rename("Slide group"), group_colours)
    for index, (_, trait) in enumerate(tracks.items()):
        colours = _get_trait_colours(trait, index)
        _add_track(figure, index + 1, plot_height, slides, trait, colours)
        _add_trait_legend(figure, trait, colours)
    _mark_groups(figure, groups)
    return figure


def _order_slides(proportions: pd.DataFrame, groups: pd.Series) -> IntArray:
    """Sort slides by group, and within a group by the leaf order of a Ward dendrogram."""
    if len(proportions) < 2:
        return np.arange(len(proportions))
    leaf_ranks = leaves_list(linkage(np.sqrt(proportions.to_numpy()), "ward")).argsort()
    return np.lexsort((leaf_ranks, groups.cat.codes.to_numpy()))


def _add_proportions(
    figure: go.Figure, proportions: pd.DataFrame, slides: list[str], top: float
) -> None:
    # Colour follows the square root, as the grouping does, which keeps rare neighbourhoods visible.
    values = proportions.to_numpy(np.float32).T
    has_hover_values = values.size <= _MAX_HOVER_VALUES
    value_template = ": %{customdata:.1%}" if has_hover_values else ""
    ticks = np.array([0, 0.02, 0.1, 0.25, 0.5, 1])
    figure.add_heatmap(
        z=np.round(255 * np.sqrt(values)).astype(np.uint8),
        x=slides,
        y=[escape_text(name) for name in proportions.columns],
        customdata=values if has_hover_values else None,
        meta={"columns": [encode_click_action(slide=slide) for slide in proportions.index]},
        colorscale=SEQUENTIAL_SCALE,
        zmin=0,
        zmax=255 * np.sqrt(values.max()),
        ygap=1,
        colorbar=build_colour_bar(
            "Proportion",
            tickvals=255 * np.sqrt(ticks),
            ticktext=[f"{tick:.0%}" for tick in ticks],
            y=top,
        ),
        hovertemplate="Slide %{x}<br>%{y}" + value_template + "<extra></extra>",
    )


def _get_trait_colours(trait: pd.Series, trait_index: int) -> list[str]:
    if not is_categorical(trait):
        return list(_NUMERIC_TRACK_SCALE)
    scale = _CATEGORICAL_TRACK_SCALES[trait_index % len(_CATEGORICAL_TRACK_SCALES)]
    return interpolate_colours(scale, len(trait.cat.categories))


def _add_track(
    figure: go.Figure,
    track_index: int,
    plot_height: float,
    slides: list[str],
    values: pd.Series,
    colours: list[str],
) -> None:
    """Add a one-row heatmap of `values` on its own y axis. Track 0 is at the top."""
    top = 1 - track_index * _TRACK_HEIGHT / plot_height
    axis_number = track_index + 2
    figure.layout[f"yaxis{axis_number}"] = {
        "domain": [top - (_TRACK_HEIGHT - 2) / plot_height, top],
        "type": "category",
        "ticks": "",
        "fixedrange": True,
        "showgrid": False,
    }
    if is_categorical(values):
        z = values.cat.codes.where(values.notna())
        z_min, z_max = 0, max(1, len(colours) - 1)
        texts = values.astype(object).map(escape_text, na_action="ignore")
    else:
        z = values
        z_min, z_max = values.min(), values.max()
        texts = values.map("{:.4g}".format, na_action="ignore")
    if len(colours) < 2:  # a colour scale needs two stops
        colours = (colours or [_MISSING_COLOUR]) * 2
    figure.add_heatmap(
        z=[z.tolist()],
        x=slides,
        y=[format_label(values.name)],
        yaxis=f"y{axis_number}",
        text=[["missing" if pd.isna(text) else text for text in texts]],
        colorscale=colours,
        zmin=z_min,
        zmax=z_max,
        showscale=False,
        hovertemplate="Slide %{x}<br>%{y}: %{text}<extra></extra>",
    )


def _format_legend_labels(trait: pd.Series) -> list[str]:
    if is_categorical(trait):
        return [format_label(category) for category in trait.cat.categories]
    return [f"{trait.min():.4g}", f"{trait.max():.4g}"]


def _compute_legend_height(tracks: pd.DataFrame) -> int:
    entry_counts = [len(_format_legend_labels(trait)) for _, trait in tracks.items()]
    return 40 + 19 * max(entry_counts) if entry_counts else 0


def _add_trait_legend(figure: go.Figure, trait: pd.Series, colours: list[str]) -> None:
    title = {"text": format_label(trait.name), "font": {"size": 12, "weight": 600}}
    for label, colour in zip(_format_legend_labels(trait), colours, strict=True):
        figure.add_scatter(
            x=[None],
            y=[None],
            mode="markers",
            name=label,
            marker={"color": colour, "symbol": "square", "size": 12},
            legendgroup=escape_text(trait.name),
            legendgrouptitle=title,
            showlegend=True,
        )


def _mark_groups(figure: go.Figure, groups: pd.Series) -> None:
    """Write each group's name on its track, and draw a vertical line between adjacent groups."""
    sizes = groups.value_counts(sort=False)
    for name, size, right in zip(sizes.index, sizes, sizes.cumsum() - 0.5, strict=True):
        if size / len(groups) > _MIN_LABELLED_GROUP_PROPORTION:
            font = {"color": "white", "size": 12, "weight": 600}
            figure.add_annotation(
                x=right - size / 2, y=0, yref="y2", text=name, font=font, showarrow=False
            )
        if 0 < right < len(groups) - 1:
            line = {"color": TEXT_COLOUR, "width": 1}
            figure.add_shape(type="line", x0=right, x1=right, y0=0, y1=1, yref="paper", line=line)
