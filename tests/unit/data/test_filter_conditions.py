import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nicheboard.analysis import InputError
from nicheboard.analysis.data.filter_conditions import (
    evaluate_conditions,
    format_conditions,
    parse_condition,
)
from nicheboard.analysis.data.variable_coding import bin_values

TABLE = pd.DataFrame(
    {
        "stage": [1, 2, 3, 3, np.nan],
        "stage group": pd.Categorical(["I", "II", "III, late", "III, late", None]),
        "Size > 2 cm": pd.Categorical(["<5", "no", "no", "<5", "no"]),
    },
    list("abcde"),
)


def select_patients(*texts):
    """Return the ids in `TABLE` that meet the conditions. Patient e has a missing stage."""
    conditions = [parse_condition(text, list(TABLE), "The table", "where") for text in texts]
    mask = evaluate_conditions(conditions, TABLE.__getitem__, TABLE.index)
    return "".join(mask.index[mask.fillna(False)])


@pytest.mark.parametrize(
    "text",
    [
        *("stage=3", "stage 3", " Stage == 3 ", "stage: 3", "stage=3.0", "stage>2", "stage ≥ 3"),
        *("stage!=1,2", "stage group = iii, late", "stage_group=III, late"),
    ],
)
def test_parse_condition_accepts_common_spellings(text):
    assert select_patients(text) == "cd"


def test_evaluate_conditions_unites_equalities_on_one_column():
    assert select_patients("stage=1", "stage=3") == "acd"


def test_evaluate_conditions_intersects_other_conditions():
    assert select_patients("stage>1", "stage<3") == "b"
    assert select_patients("stage=1", "stage=3", "Size > 2 cm = <5") == "ad"


def test_format_conditions_groups_alternatives():
    texts = "stage=1", "stage>0", "stage=3"
    conditions = [parse_condition(text, list(TABLE), "", "") for text in texts]
    assert format_conditions(conditions) == "stage = 1 or 3 and stage > 0"


def test_evaluate_conditions_rejects_a_decimal_comma():
    with pytest.raises(InputError, match="with a point"):
        select_patients("stage>1,5")


@given(st.text(max_size=20))
def test_parse_condition_raises_only_input_errors(text):
    try:
        assert set(select_patients(f"stage{text}")) <= set("abcd")
    except InputError as error:
        assert error.message.endswith((".", "?"))  # noqa: PT017


@given(st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=5), st.floats(-1e3, 1e3))
def test_bin_values_counts_the_cutpoints_below_a_value(cuts, value):
    bins = bin_values(pd.Series([value, np.nan]), cuts)
    assert bins.cat.codes.tolist() == [len({cut for cut in cuts if cut < value}), -1]


"""Parsing and evaluating filter conditions, and binning at cut-points."""
