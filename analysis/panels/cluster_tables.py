"""The tables, and the limit on heatmap columns, that panels on clusters share."""

from collections.abc import Mapping
from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.clustering.stability import find_candidate_ks
from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.results.context import AnalysisContext

MAX_HEATMAP_COLUMNS: Final = 60


def build_neighbourhood_table(context: AnalysisContext) -> pd.DataFrame:
    """Return a row for each neighbourhood, with its number, `name`, any `class`, and `cells`."""
    neighbourhoods = context.neighbourhoods
    table = neighbourhoods.build_label_table(np.arange(neighbourhoods.k))
    return table.assign(cells=neighbourhoods.slide_counts.sum(axis=0))


def build_population_table(context: AnalysisContext) -> pd.DataFrame:
    """Return a row for each population, with its number, name and `cells`."""
    populations = context.populations
    table = populations.build_label_table(np.arange(populations.population_count))
    return table.assign(cells=populations.slide_counts.sum(axis=0))


def build_long_table(
    context: AnalysisContext, feature_column: str, **values: pd.DataFrame
) -> pd.DataFrame:
    """Convert (neighbourhoods, features) tables to long format, with a column for each keyword."""
    return stack_tables(build_neighbourhood_table(context), feature_column, values)


def stack_tables(
    rows: pd.DataFrame, feature_column: str, values: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    """Convert the (rows, features) tables in `values` to long format, repeating `rows` beside them.

    Feature names become values of `feature_column`, so they cannot collide with a column name.
    """
    features = next(iter(values.values())).columns
    value_columns = {name: table.to_numpy().ravel() for name, table in values.items()}
    repeated_rows = rows.loc[rows.index.repeat(len(features))].reset_index(drop=True)
    return repeated_rows.assign(**{feature_column: np.tile(features, len(rows))}, **value_columns)


def build_stability_table(
    count_column: str, stability: dict[int, float], suggested_count: int
) -> pd.DataFrame:
    """Tabulate `stability` by cluster count, and flag the `candidate` and `suggested` counts."""
    table = pd.DataFrame({count_column: stability.keys(), "stability": stability.values()})
    counts = table[count_column]
    return table.assign(
        candidate=counts.isin(find_candidate_ks(stability)), suggested=counts == suggested_count
    )


def select_top_columns(table: pd.DataFrame, scores: pd.Series) -> pd.DataFrame:
    """Return the `MAX_HEATMAP_COLUMNS` columns of `table` with the highest `scores`, in order."""
    return table[scores.nlargest(MAX_HEATMAP_COLUMNS).index]


def format_truncation_caveats(
    plotted_table: pd.DataFrame, full_table: pd.DataFrame, noun: str
) -> list[str]:
    """Return a caveat if `plotted_table` omits columns of `full_table`. `noun` names a column."""
    if plotted_table.shape == full_table.shape:
        return []
    count_text = format_count(plotted_table.shape[1], noun)
    return [f"The figure shows the {count_text} that stand out most; the table has all."]
