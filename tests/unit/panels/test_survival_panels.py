"""The survival panels, against lifelines and against outcomes with a known result."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.statistics import logrank_test
from outcomes import (
    compute_patient_abundances,
    compute_z_scores,
    simulate_driven_outcomes,
    with_patients,
)
from quick_runs import run_quickly

from nicheboard.analysis import InputError, panel, report, simulate, table

RELAPSE_SELECTION = {"event": "relapse", "by": "sex"}


@pytest.fixture
def patients(study):
    return study.clinical.patients.astype({"stage": str, "sex": str, "response": str})


@pytest.fixture(scope="module")
def uneven_study(tmp_path_factory):
    """A simulated study whose patients have different numbers of slides."""
    simulation = simulate(30_000, 150, 0, seed=2)
    cells = simulation.cells.astype({"slide": str, "patient": str})
    patient_of_slide = np.random.default_rng(0).choice(simulation.clinical["patient"][:50], 150)
    cells["patient"] = patient_of_slide[pd.factorize(cells["slide"])[0]]
    directory = tmp_path_factory.mktemp("uneven") / "study"
    return run_quickly(cells, directory, simulation.clinical, method="composition")


def fit_expected_ratios(patients, formula, strata=None):
    """Return lifelines' hazard ratios, with the tolerance of its default stopping rule."""
    fit = CoxPHFitter().fit(patients, "os_months", "os_event", formula=formula, strata=strata)
    return pytest.approx(fit.hazard_ratios_.tolist(), rel=1e-3)


def replace_patients(study, patients):
    return with_patients(study, patients, ("os_months", "os_event"))


def count_competing_deaths(study):
    patients = study.clinical.patients
    return (patients["os_event"] > patients["relapse"]).sum()


def test_cox_panel_matches_lifelines_with_a_filter_strata_and_a_reference(study, patients):
    selection = {"where": "age>55", "strata": "sex", "references": "stage=ii", "covariates": "age"}
    terms = table(study, "cox", by="stage", **selection)
    older = patients.query("age > 55")
    older = older.assign(stage_1=1 * (older["stage"] == "I"), stage_3=1 * (older["stage"] == "III"))
    expected_ratios = fit_expected_ratios(older, "stage_1 + stage_3 + age", ["sex"])
    assert terms["term"].tolist() == ["stage: I", "stage: III", "age"]
    assert terms["hazard_ratio"].tolist() == expected_ratios
    assert terms["term_n"].tolist() == [older["stage_1"].sum(), older["stage_3"].sum(), len(older)]
    assert terms["term_events"][0] == older["stage_1"] @ older["os_event"]


def test_cox_panel_fits_each_univariable_model_to_its_complete_cases(study, patients):
    patients.loc[patients.index[:2], "age"] = np.nan
    study = replace_patients(study, patients)
    terms = table(study, "cox", by="sex", covariates="age", models="single")
    assert terms["n"].tolist() == [60, 58]
    assert [terms["hazard_ratio"][0]] == fit_expected_ratios(patients.drop(columns="age"), "sex")


def test_cox_panel_excludes_and_names_incomplete_cases_in_the_joint_model(study, patients):
    patients.loc[patients.index[:2], "age"] = np.nan
    result = panel(replace_patients(study, patients), "cox", by="sex", covariates="age")
    assert result.table["n"].tolist() == [58, 58]
    assert '2 patients with no "age" were left out (SIM-001, SIM-002).' in result.left_out


def test_cox_panel_treats_few_integers_as_categories_by_default(study, patients):
    study = replace_patients(study, patients.assign(grade=1.0 * patients["stage"].str.len()))
    assert table(study, "cox", by="grade")["term"].tolist() == ["grade: 2", "grade: 3"]
    assert table(study, "cox", by="grade", numbers="grade")["term"].tolist() == ["grade"]


def test_cox_panel_bins_a_number_at_the_requested_cutpoints(study, patients):
    terms = table(study, "cox", by="age", cuts="age=70,60")
    assert terms["term"].tolist() == ["age: > 60 to 70", "age: > 70"]
    assert terms["term_n"][1] == (patients["age"] > 70).sum()


@pytest.mark.parametrize(
    ("selection", "message", "options"),
    [
        ({"by": "os_months"}, "is the outcome itself", ("by",)),
        ({"where": "os_months>5"}, "is the outcome itself", ("where",)),
        ({"strata": "age"}, "Strata must be categorical", ("cuts",)),
        ({"covariates": "CN 1"}, "must be clinical columns", ("covariates", "by")),
    ],
)
def test_cox_panel_rejects_an_invalid_variable(study, selection, message, options):
    with pytest.raises(InputError, match=message) as error_info:
        table(study, "cox", **selection)
    assert error_info.value.options == options


def test_cox_panel_reports_per_standard_deviation_in_the_published_form(study, patients):
    default_ratio = table(study, "cox", by="sex")["hazard_ratio"][0]
    published_ratio = table(study, "cox", by="sex", form="published")["hazard_ratio"][0]
    deviation = (patients["sex"] == "Male").std(ddof=0)
    assert published_ratio == pytest.approx(default_ratio**deviation)


def test_cox_panels_scale_an_abundance_by_the_deviation_of_its_square_root(study, patients):
    root = compute_patient_abundances(study).iloc[:, 1] ** 0.5
    expected = fit_expected_ratios(patients.assign(root=root / root.std(ddof=0)), "root")
    assert table(study, "cox", by="CN 2")["hazard_ratio"].tolist() == expected
    assert [table(study, "neighbourhood-cox")["hazard_ratio"][1]] == expected


def test_neighbourhood_cox_panel_omits_a_reference_from_the_joint_model(study):
    result = panel(study, "neighbourhood-cox", k=5, models="joint")
    assert result.table["estimate"].tolist() == ["ordinary"] * 4
    # Collinear proportions would give nearly infinite limits.
    assert np.log(result.table["ci_high"]).abs().max() < 10
    assert any("is the reference" in caveat for caveat in result.caveats)


@pytest.mark.parametrize(
    ("selection", "expected_sizes"),
    [({}, [30, 30]), ({"split": "tertiles"}, [20, 20, 20]), ({"percentile": 25}, [15, 45])],
)
def test_kaplan_meier_panel_splits_an_abundance_as_requested(study, selection, expected_sizes):
    curves = table(study, "kaplan-meier", by="CN 1", **selection)
    assert curves.groupby("set", sort=False)["at_risk"].max().tolist() == expected_sizes


def test_kaplan_meier_panel_corrects_the_p_of_an_optimal_cutpoint(study, patients):
    result = panel(study, "kaplan-meier", by="age", split="best")
    cutpoint = float(result.table["set"][0].split()[-1].strip(")"))
    low, high = patients[patients["age"] <= cutpoint], patients[patients["age"] > cutpoint]
    naive = logrank_test(low["os_months"], high["os_months"], low["os_event"], high["os_event"])
    assert min(len(low), len(high)) >= 6  # a tenth of the 60 patients
    # Dozens of cut-points were tried, so the correction is well over twofold.
    assert result.table["logrank_p"][0] > 2 * naive.p_value
    assert "maximally selected" in result.sentence


def test_restricted_mean_panel_has_no_p_for_an_optimal_cutpoint(study):
    assert table(study, "restricted-mean", by="age", split="best")["p"].isna().all()


def test_cox_panel_uses_firth_for_a_slide_group_without_events(study, patients):
    slides = table(study, "slides", groups=3)
    patients.loc[slides["patient"][slides["group"] == 2], "os_event"] = 0
    result = panel(replace_patients(study, patients), "cox", groups=3)
    assert result.table["estimate"].eq("Firth").all()
    assert np.isfinite(np.log(result.table[["hazard_ratio", "ci_low", "ci_high"]])).all(axis=None)
    assert "Firth" in result.sentence
    assert result.has_firth_estimates


@pytest.mark.parametrize("is_penalised", [False, True])
def test_report_cites_firth_only_for_a_penalised_model(study, patients, tmp_path, is_penalised):
    if is_penalised:
        patients.loc[patients["sex"] == "Male", "os_event"] = 0
    path = tmp_path / "report.html"
    report(replace_patients(study, patients), path, panels=["cox"], by="sex", patients=True)
    assert ("Heinze G, Schemper M" in path.read_text("utf-8")) == is_penalised


def test_kaplan_meier_panel_excludes_negative_times_but_not_zero(small_simulation, tmp_path):
    clinical = small_simulation.clinical.assign(
        os_months=[-12.2, 0, 0, 5, 7, 9], os_event=1, arm=list("aaaabb")
    )
    study = run_quickly(small_simulation.cells, tmp_path / "study", clinical, method="mean")
    result = panel(study, "kaplan-meier", by="arm")
    assert "1 patient with a negative follow-up time was left out (SIM-001)." in result.left_out
    assert result.table.iloc[0][["time", "at_risk", "events"]].tolist() == [0, 3, 2]
    at_risk_trace = next(trace for trace in result.figure.data if trace.mode == "text")
    assert at_risk_trace.text[:2] == ("3", "1")


def test_heterogeneity_table_counts_each_patients_slide_groups(uneven_study):
    expected = table(uneven_study, "slides", groups=3).groupby("patient")["group"].nunique()
    actual = table(uneven_study, "heterogeneity", groups=3).set_index("patient")["heterogeneity"]
    assert actual.to_dict() == expected.to_dict()


def test_cox_panel_adjusts_heterogeneity_for_the_number_of_slides(uneven_study):
    expected_terms = ["Heterogeneity: 2", "Heterogeneity: 3", "Number of slides"]
    as_variable = table(uneven_study, "cox", by="heterogeneity", groups=3)
    as_covariate = table(uneven_study, "cox", by="age", covariates="heterogeneity", groups=3)
    assert as_variable["term"].tolist() == expected_terms
    assert as_covariate["term"].tolist() == ["age", *expected_terms]


def test_cox_panel_ignores_the_number_of_slides_in_the_published_form(uneven_study):
    terms = table(uneven_study, "cox", by="heterogeneity", groups=3, form="published")
    assert "Number of slides" not in set(terms["term"])


@pytest.fixture
def interaction_study(study, patients):
    """Age raises the hazard in men and lowers it in women."""
    driver = (2.0 * (patients["sex"] == "Male") - 1) * compute_z_scores(patients["age"])
    outcomes = simulate_driven_outcomes(driver, np.random.default_rng(0), 4)
    return with_patients(study, outcomes.join(patients))


def test_subgroups_panel_detects_opposite_effects(interaction_study):
    terms = table(interaction_study, "subgroups", by="age", where="sex=Male").set_index("subgroup")
    assert terms["ci_low"]["sex = Male"] > 1 > terms["ci_high"]["the others"]
    # The hazard ratios are 4 and 1/4 per standard deviation.
    assert terms["p_interaction"].iloc[0] < 0.001


@pytest.mark.parametrize("panel_name", ["kaplan-meier", "cox", "restricted-mean"])
def test_survival_panel_tests_the_interaction_only_with_a_filter(interaction_study, panel_name):
    filtered = panel(interaction_study, panel_name, by="age", where="sex=Male")
    assert "The effect differs" in filtered.sentence
    assert "interaction" not in panel(interaction_study, panel_name, by="age").sentence


def test_subgroups_panel_counts_only_complete_cases_outside_the_filter(study, patients):
    patients.loc[patients.index[patients["sex"] == "Female"][:4], "age"] = np.nan
    study = replace_patients(study, patients)
    result = panel(study, "subgroups", by="stage", covariates="age", where="sex=Male")
    outside = patients.query("sex == 'Female'").dropna(subset="age")
    expected_size = f"{len(outside)} patients, {outside['os_event'].sum():.0f} events"
    assert result.table.query("subgroup == 'the others'")["n"].iloc[0] == len(outside)
    assert f"outside, {expected_size}" in result.sentence
    assert result.left_out[0].startswith('4 patients with no "age"')


def test_proportional_hazards_test_detects_crossing_hazards(study, patients):
    # The hazard rises with time in men and falls in women.
    times = np.random.default_rng(0).weibull(np.where(patients["sex"] == "Male", 4, 0.5))
    study = replace_patients(study, patients.assign(os_months=times, os_event=1.0))
    assert "may change with time" in panel(study, "proportional-hazards", by="sex").sentence
    assert table(study, "cox", by="sex")["p_proportional"][0] < 0.01


def test_restricted_mean_is_the_mean_of_truncated_times_without_censoring(study, patients):
    study = replace_patients(study, patients.assign(os_event=1.0))
    means = table(study, "restricted-mean", by="sex", horizon=30)
    expected = patients["os_months"].clip(upper=30).groupby(patients["sex"]).mean()
    assert means["restricted_mean"].tolist() == pytest.approx(expected.tolist())
    assert means["difference"][1] == pytest.approx(expected["Male"] - expected["Female"])


def test_cox_panel_calls_the_ratio_cause_specific_if_deaths_are_censored(relapse_study):
    result = panel(relapse_study, "cox", **RELAPSE_SELECTION)
    death_count = relapse_study.clinical.patients["os_event"].sum()
    expected_caveat = f"censors {count_competing_deaths(relapse_study)} of {death_count:.0f} deaths"
    assert "cause-specific" in result.sentence
    assert expected_caveat in " ".join(result.caveats)
    assert "cause-specific" not in panel(relapse_study, "cox").sentence


def test_cox_panel_counts_deaths_as_events_on_request(relapse_study):
    relapse_count = table(relapse_study, "cox", **RELAPSE_SELECTION)["events"][0]
    result = panel(relapse_study, "cox", deaths="count", **RELAPSE_SELECTION)
    assert result.table["events"][0] == relapse_count + count_competing_deaths(relapse_study)
    assert "cause-specific" not in result.sentence


def test_incidence_panel_treats_deaths_as_competing_events(relapse_study):
    incidence = table(relapse_study, "incidence", **RELAPSE_SELECTION)
    curves = table(relapse_study, "kaplan-meier", **RELAPSE_SELECTION)
    assert incidence["competing"].sum() == count_competing_deaths(relapse_study)
    assert incidence["incidence"].max() < 1 - curves["survival"].min()


@pytest.mark.parametrize("unit_ratio", [1, 30])
def test_combined_endpoint_ends_at_a_death_soon_after_assessment(study, unit_ratio):
    columns = {"dfs": [8, 8], "relapse": 0.0, "os": unit_ratio * np.array([9, 8]), "dead": [1, 0]}
    study = with_patients(study, pd.DataFrame(columns), ("dfs", "relapse"), ("os", "dead"))
    outcome = study.clinical.get_outcome(None, None, None, count_deaths=True).table
    assert outcome["time"].tolist() == [9, 8]
    assert outcome["event"].tolist() == [True, False]


def test_kaplan_meier_median_has_no_upper_limit_if_the_band_ends_above_one_half(study, patients):
    is_rare = (np.arange(60) % 15 == 7).astype(str)
    patients = patients.assign(os_event=1.0, os_months=np.arange(1.0, 61), rare=is_rare)
    last_step = table(replace_patients(study, patients), "kaplan-meier", by="rare").iloc[-1]
    assert last_step[["survival", "median", "median_high"]].tolist() == [0, 30.5, np.inf]
    assert last_step[["ci_low", "ci_high"]].isna().all()


def test_kaplan_meier_panel_names_the_permutation_test(study):
    columns = {
        "time": np.arange(1.0, 61),
        "event": 1.0,
        "group": pd.Categorical(["small"] + ["large"] * 59),
    }
    study = with_patients(study, pd.DataFrame(columns, study.clinical.patients.index))
    result = panel(study, "kaplan-meier", by="group")
    # One patient of 60 has the first event with probability 0.017.
    assert result.table["logrank_p"][0] > 0.01
    assert "permutation log-rank p" in result.sentence
    assert "permutation log-rank p" in result.figure.to_json()


def limit_events(study, event_count):
    """Return `study` with an outcome that CN 1 drives, and only its earliest events."""
    ranks = compute_patient_abundances(study).iloc[:, 0].rank(pct=True)
    patients = simulate_driven_outcomes(ranks, np.random.default_rng(0), 1e6)
    patients["event"] = 1.0 * (patients["time"].rank() <= event_count)
    return with_patients(study, patients.assign(sex=study.clinical.patients["sex"]))


@pytest.mark.parametrize(("event_count", "is_scanned"), [(1, False), (9, False), (10, True)])
def test_findings_panel_scans_the_outcome_only_with_ten_events(study, event_count, is_scanned):
    kinds = table(limit_events(study, event_count), "findings")["kind"]
    assert ("outcome" in set(kinds)) == is_scanned


@pytest.mark.parametrize("panel_name", ["kaplan-meier", "cox", "neighbourhood-cox", "scan"])
def test_survival_panel_gives_no_verdict_with_fewer_than_five_events(study, panel_name):
    result = panel(limit_events(study, 4), panel_name, by="CN 1")
    assert "cannot be assessed with fewer than 5 events" in result.sentence
    assert result.table["p_search"].isna().all()
