"""CDISC ADaM time-to-event tables (ADTTE), which have a row for each patient and parameter."""

from collections.abc import Collection

import pandas as pd

from nicheboard.analysis.core.column_names import find_column, normalise_name

_ENDPOINT_COLUMNS = ("aval", "cnsr")
_PARAMETER_COLUMNS = ("paramcd", "param", "paramn")


def is_adtte(column_names: Collection[str]) -> bool:
    """Return whether `column_names` include CDISC's AVAL (time) and CNSR (censoring)."""
    return all(find_column([name], column_names) for name in _ENDPOINT_COLUMNS)


def reshape_parameters(rows: pd.DataFrame) -> pd.DataFrame:
    """Give each parameter its own columns, such as "OS AVAL" and "OS CNSR".

    `rows` are indexed by patient. Any other table, or one with a single parameter, is unchanged.
    """
    parameter_column = find_column(_PARAMETER_COLUMNS, rows.columns)
    if not (is_adtte(rows.columns) and parameter_column) or rows[parameter_column].nunique() < 2:
        return rows
    parameters = rows[parameter_column]
    rows = rows.drop(
        columns=[name for name in rows.columns if normalise_name(name) in _PARAMETER_COLUMNS]
    )
    is_varying = rows.groupby(level=0).nunique(dropna=False).max() > 1
    pivoted_names = [
        name
        for name in rows.columns
        if is_varying[name] or normalise_name(name) in _ENDPOINT_COLUMNS
    ]
    pivoted_columns = {
        f"{parameter} {name}": rows[name].where(parameters.eq(parameter).to_numpy())
        for parameter in parameters.dropna().unique()
        for name in pivoted_names
    }
    return rows.drop(columns=pivoted_names).assign(**pivoted_columns)
