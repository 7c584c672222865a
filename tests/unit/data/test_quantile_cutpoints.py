"""The binning of a numeric variable at its quantiles."""

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from nicheboard.analysis.data.variable_coding import bin_values, compute_quantile_cutpoints


@given(st.lists(st.integers(0, 5), min_size=2).filter(lambda values: len(set(values)) > 1))
def test_median_cutpoint_partitions_values_into_two_non_empty_bins(values):
    values = pd.Series(values)
    sizes = bin_values(values, compute_quantile_cutpoints(values, [0.5])).value_counts()
    assert (len(sizes), sizes.sum()) == (2, len(values))
    assert sizes.min() > 0
