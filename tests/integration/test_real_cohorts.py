"""Runs on public cohorts, against their known results."""

import io

import numpy as np
import pandas as pd
import pytest
from false_positive_rates import (
    QUICK_PERMUTATION_COUNT,
    assert_nominal_rejection_rate,
    compute_rejection_rate,
    fit_null_model,
)
from outcomes import compute_patient_abundances, simulate_confounded_outcomes
from paths import COHORTS_DIRECTORY
from quick_runs import run_quickly

from nicheboard.analysis import Progress, apply, panel, table
from nicheboard.analysis.panels.catalogue import build_named_panel
from nicheboard.analysis.privacy.redacted_context import redact_context
from nicheboard.analysis.results.cell_sources import suggest_batch_correction
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.scan_features import get_scan_features
from nicheboard.analysis.results.survival.dataset import SurvivalDataset
from nicheboard.analysis.results.survival.outcome_scan import run_scan
from nicheboard.analysis.stats.survival import max_t_test

pytestmark = pytest.mark.real_data

# The panels of the default report that apply to a run without populations or a source study.
REPORT_PANEL_NAMES = [
    *("cohort", "findings", "checks", "traits", "composition", "enrichment"),
    *("kaplan-meier", "cox", "neighbourhood-cox", "volcano"),
]
# With this many trials, the rejection rate has a standard error of 0.4 percentage points. A true
# rate of 5.25%, as measured in 10,000 confounded trials, then fails with probability below 0.0001,
# and a true rate of 9% passes with probability below 0.0001.
SCAN_TRIAL_COUNT = 3_000


def test_keren_is_read_as_raw_intensities(keren):
    assert keren.read_manifest().transform == "arcsinh"
    assert len(keren.read_manifest().markers) == 36
    assert "37 patients, 14 events" in panel(keren, "kaplan-meier").sentence


@pytest.mark.parametrize(
    ("cohort", "arguments", "expected_ratio", "patient_count"),
    [
        (
            "keren",
            ["tumor_class", "--where", "tumor_class!=2", "--references", "tumor_class=1"],
            ["10.48", "1.35", "81.5"],
            32,
        ),
        ("schurch", ["Group"], ["5.01", "1.62", "15.5"], 35),
        ("lung", ["age"], ["1.036", "1.015", "1.058"], 153),
    ],
)
def test_table_command_gives_the_known_hazard_ratio(
    request, call_cli, cohort, arguments, expected_ratio, patient_count
):
    study = request.getfixturevalue(cohort)
    status, output, _ = call_cli("table", study.directory, "cox", "--by", *arguments)
    assert status == 0
    term = pd.read_csv(io.StringIO(output)).squeeze()
    actual_ratio = term[["hazard_ratio", "ci_low", "ci_high"]]
    for actual, expected in zip(actual_ratio, expected_ratio, strict=True):
        decimal_count = len(expected.partition(".")[2])
        assert round(actual, decimal_count) == float(expected)
    assert term["n"] == patient_count


def test_schurch_disease_free_survival_censors_ten_deaths(schurch):
    result = panel(schurch, "cox", by="Group", event="DFS_Censor")
    assert "cause-specific hazard ratio" in result.sentence
    assert any("censors 10 of 17 deaths" in caveat for caveat in result.caveats)
    assert table(schurch, "cox", by="Group", event="DFS_Censor", deaths="count")["events"][0] == 21


def test_schurch_enrichment_omits_a_column_that_restates_the_outcome(schurch):
    assert "Surv.Group" not in set(table(schurch, "enrichment")["trait"])


@pytest.mark.parametrize("scenario", ["shuffled", "confounded"])
def test_scan_holds_its_level_on_the_lung_cohort(lung, scenario, monkeypatch):
    context = AnalysisContext.from_fields(lung, {})
    scan = run_scan(SurvivalDataset(context), is_adjusted=True)
    outcome, slide_counts = scan.null_model.design.outcome, scan.null_model.design.matrix
    values = get_scan_features(context.run, context.slides, context.saved_names).values
    features = values[context.slides.patients.get_indexer(outcome.index)][:, scan.tests.index]
    abundances = compute_patient_abundances(lung).loc[outcome.index]
    # The trials call the statistic directly, so first check that it is the scan's.
    direct_result = max_t_test.run_max_t_test(features, fit_null_model(outcome, slide_counts))
    np.testing.assert_allclose(direct_result.z, scan.tests["z"], atol=1e-4)

    monkeypatch.setattr(max_t_test, "PERMUTATION_COUNT", QUICK_PERMUTATION_COUNT)
    rng = np.random.default_rng(0)
    min_p, min_p_search = [], []
    for _ in range(SCAN_TRIAL_COUNT):
        if scenario == "shuffled":
            null_model = fit_null_model(outcome.iloc[rng.permutation(len(outcome))], slide_counts)
        else:
            simulated = simulate_confounded_outcomes(abundances, rng)
            covariates = np.column_stack([slide_counts, simulated["covariate"]])
            null_model = fit_null_model(simulated, covariates)
        result = max_t_test.run_max_t_test(features, null_model)
        min_p.append(result.p.min())
        min_p_search.append(result.p_search.min())
    # Without the correction, about nine scans in ten have a significant feature by chance.
    assert compute_rejection_rate(min_p) > 0.9
    assert_nominal_rejection_rate(min_p_search, SCAN_TRIAL_COUNT)


def test_schurch_b_cell_neighbourhood_is_enriched_in_follicular_tumours(schurch):
    b_cell_rows = table(schurch, "composition", k=10).query("cell_type == 'B cells'")
    neighbourhood = b_cell_rows.loc[b_cell_rows["share"].idxmax()]
    # A follicle is dominated by B cells, and follicles define the CLR group of patients.
    assert neighbourhood["share"] > 0.4
    tests = table(schurch, "volcano", by="Group", focus="CLR", k=10).set_index("feature")
    assert tests.loc[neighbourhood["name"], "log2_fold_change"] > 1
    assert tests.loc[neighbourhood["name"], "q"] < 0.05


@pytest.mark.parametrize("cohort", ["keren", "schurch"])
def test_redacted_study_gives_the_same_results(request, cohort):
    context = AnalysisContext.from_fields(request.getfixturevalue(cohort), {})
    redacted_context = redact_context(context)
    # This sentence is the only intended difference: a reader of a redacted study cannot retrain.
    retraining_advice = suggest_batch_correction(context, "slide")
    for panel_name in REPORT_PANEL_NAMES:
        expected = build_named_panel(context, panel_name)
        actual = build_named_panel(redacted_context, panel_name)
        assert actual.sentence == expected.sentence, panel_name
        expected_table = expected.table.copy()
        if "detail" in expected_table:
            expected_table["detail"] = expected_table["detail"].str.removesuffix(retraining_advice)
        pd.testing.assert_frame_equal(actual.table, expected_table, obj=panel_name)


def test_visium_counts_are_recognised_and_stay_sparse(tmp_path):
    study = run_quickly(COHORTS_DIRECTORY / "visium_counts" / "cells.h5ad", tmp_path / "study")
    assert study.read_manifest().transform == "log-counts"
    assert study.read_run().expression.format == "csr"


def test_apply_reproduces_the_labels_of_the_training_cohort(keren, tmp_path):
    cells_path = COHORTS_DIRECTORY / "keren_tnbc" / "cells.parquet"
    applied_study = apply(keren, cells_path, tmp_path, progress=Progress())
    for table_name in ("cells", "slides"):
        assert table(applied_study, table_name).equals(table(keren, table_name))
