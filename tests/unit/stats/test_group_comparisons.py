"""Groups of patients, and the tests of their overlaps and differences."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nicheboard.analysis.stats.contingency_tests import run_overlap_tests
from nicheboard.analysis.stats.differential import compare_groups, compare_pairs
from nicheboard.analysis.stats.group_membership import build_group_membership


@pytest.fixture
def shifted_samples():
    """Two (8, 1,000) samples whose means differ by 1 in each column."""
    rng = np.random.default_rng(0)
    return [pd.DataFrame(rng.normal(mean, 1, (8, 1_000))) for mean in (1, 0)]


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 1, np.nan])), min_size=1, max_size=40))
def test_run_overlap_tests_matches_scipy_without_missing_values(rows):
    table = pd.DataFrame(rows, columns=["group", "trait"]).astype({"trait": float})
    strata = 0 * table["group"]
    test = run_overlap_tests(table[["group"]], table[["trait"]], strata, two_sided=True).squeeze()
    complete_rows = table.dropna().to_numpy(float)
    counts = [
        [(complete_rows == (in_group, has_trait)).all(axis=1).sum() for has_trait in (1, 0)]
        for in_group in (1, 0)
    ]
    odds_ratio = stats.contingency.odds_ratio(counts)
    assert (test["both"], test["n"]) == (counts[0][0], len(complete_rows))
    assert test["p"] == pytest.approx(stats.fisher_exact(counts).pvalue)
    np.testing.assert_allclose(
        test[["odds_ratio", "ci_low", "ci_high"]].astype(float),
        [odds_ratio.statistic, *odds_ratio.confidence_interval()],
        rtol=1e-6,
    )


def test_run_overlap_tests_keeps_the_odds_ratio_when_p_underflows():
    indices = np.arange(4_000)
    first = pd.DataFrame({"a": indices < 2_000})
    second = pd.DataFrame({"b": first["a"] ^ (indices % 100 == 0)})
    test = run_overlap_tests(first, second, pd.Series(indices % 3), two_sided=True)
    # The conditional estimate within strata is close to the sample odds ratio, but not equal.
    assert test["odds_ratio"].item() == pytest.approx(99**2, rel=0.1)


@pytest.mark.parametrize("is_paired", [False, True])
def test_difference_interval_has_nominal_coverage(shifted_samples, is_paired):
    tests = compare_pairs(*shifted_samples) if is_paired else compare_groups(*shifted_samples, None)
    coverage = ((tests["ci_low"] < 1) & (tests["ci_high"] > 1)).mean()
    # Over 1,000 features the standard error is 0.007, so this is four of them around 0.95.
    assert 0.92 < coverage < 0.98


def test_compare_pairs_matches_scipy(shifted_samples):
    first, second = (sample[[0]] for sample in shifted_samples)
    expected = stats.wilcoxon(first[0], second[0]).pvalue
    assert compare_pairs(first, second)["p"][0] == pytest.approx(expected)


def test_compare_groups_uses_the_exact_rank_test_beside_a_constant_feature():
    focus = pd.DataFrame({"higher": [0.5, 0.6, 0.7], "absent": 0.0})
    against = pd.DataFrame({"higher": [0.1, 0.2, 0.3, 0.4], "absent": 0.0})
    tests = compare_groups(focus, against, 0.001)
    assert tests["p"].tolist() == pytest.approx([2 / 35, 1])
    assert tests["q"].tolist() == pytest.approx([4 / 35, 1])
    assert tests["log2_fold_change"].tolist() == pytest.approx([np.log2(0.601 / 0.251), 0])


@pytest.mark.parametrize(
    ("against", "expected"),
    [("b", {"p": "a", "r": "b"}), (None, {"p": "a", "q": "a", "r": "not a", "s": "not a"})],
)
def test_select_pair_returns_disjoint_groups(against, expected):
    labels = pd.Series(list("aabbc"), index=list("pqqrs"), dtype="category")
    groups = build_group_membership("group", labels)
    assert groups.has_overlap
    assert groups.select_pair("a", against).get_labels().to_dict() == expected
