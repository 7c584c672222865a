"""A rank test's direction is that of the ranks, even where the means differ the other way."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from outcomes import with_patients
from quick_runs import run_quickly
from scipy import stats

from nicheboard.analysis import Progress, apply, panel
from nicheboard.analysis.stats.differential import compare_groups, compare_pairs

CELL_COUNT = 200
# Most treated patients have less of CN 2 than every control, but three lift the mean above theirs.
SKEWED = [0.05] * 17 + [0.9] * 3 + [0.12] * 20
SHIFTED = [0.3] * 20 + [0.1] * 20


def simulate_strips(proportions, prefix):
    """Return the cells and clinical table of 20 treated patients and 20 controls."""
    rng = np.random.default_rng(ord(prefix))
    ids = [f"{prefix}{index}" for index in range(40)]
    x = np.tile(np.arange(CELL_COUNT), 40)
    is_b_cell = x < np.repeat(proportions, CELL_COUNT) * CELL_COUNT
    cells = pd.DataFrame(
        {
            "slide": np.repeat(ids, CELL_COUNT),
            "patient": np.repeat(ids, CELL_COUNT),
            "x": 10 * x + rng.random(len(x)),
            "y": 10 * rng.random(len(x)),
            "cell_type": np.where(is_b_cell, "B cell", "Tumour"),
        }
    )
    return cells, pd.DataFrame({"patient": ids, "arm": ["treated"] * 20 + ["control"] * 20})


@pytest.fixture(scope="module")
def skewed_study(tmp_path_factory):
    """The run of a cohort in which treated patients have more of CN 2, applied to `SKEWED`."""
    directory = tmp_path_factory.mktemp("ranks")
    cells, clinical = simulate_strips(SHIFTED, "A")
    first = run_quickly(cells, directory / "first", clinical, method="composition")
    cells, clinical = simulate_strips(SKEWED, "B")
    finding = {"finding": "CN 2", "finding_trait": "arm=treated", "k": 2}
    return apply(first, cells, directory / "second", clinical, progress=Progress(), **finding)


def test_validation_contradicts_a_finding_that_the_ranks_oppose(skewed_study):
    result = panel(skewed_study, "validation")
    assert (result.table["ratio"] > 1).all()
    assert ": contradicted." in result.sentence
    assert "lower by ranks" in result.sentence


def test_validation_confirms_a_finding_that_the_ranks_support(skewed_study):
    patients = skewed_study.clinical.patients
    swapped = patients["arm"].map({"treated": "control", "control": "treated"})
    result = panel(with_patients(skewed_study, patients.assign(arm=swapped)), "validation")
    assert result.table["ratio"][1] < 1
    assert ": confirmed." in result.sentence


def test_findings_take_their_direction_from_the_ranks(skewed_study):
    findings = panel(skewed_study, "findings", k=2).table.query("kind == 'trait'")["finding"]
    finding = findings[findings.str.startswith("CN 2")].item()
    assert finding.endswith("more abundant with arm: control")


def test_box_plot_states_the_direction_of_the_ranks(skewed_study):
    result = panel(skewed_study, "box-plot", k=2, by="arm", focus="treated", feature="CN 2")
    assert "the ranks, which are tested, are higher in arm: control" in result.sentence


def test_volcano_points_to_the_side_of_the_ranks(skewed_study):
    points = panel(skewed_study, "volcano", k=2, by="arm", focus="treated").figure.data[0]
    assert (points.x[1] > 0, points.marker.symbol[1]) == (True, "triangle-left")


SAMPLES = st.lists(st.integers(-5, 5), min_size=2, max_size=20)


@given(SAMPLES, SAMPLES)
def test_superiority_is_the_scaled_mann_whitney_statistic(first, second):
    test = compare_groups(pd.DataFrame([*first, np.nan]), pd.DataFrame(second), None)
    expected = stats.mannwhitneyu(first, second).statistic / (len(first) * len(second))
    assert test["superiority"][0] == pytest.approx(expected)


@given(SAMPLES.filter(any))
def test_paired_superiority_is_the_scaled_wilcoxon_statistic(differences):
    test = compare_pairs(pd.DataFrame(differences), 0 * pd.DataFrame(differences))
    count = np.count_nonzero(differences)
    statistic = stats.wilcoxon(differences, alternative="greater", method="asymptotic").statistic
    assert test["superiority"][0] == pytest.approx(statistic / (count * (count + 1) / 2))
