"""The slide group, neighbourhood and Compare panels, against sums over the table of cells."""

import numpy as np
import pandas as pd
import pytest
from outcomes import compute_patient_abundances, with_patients
from quick_runs import run_quickly
from scipy import stats
from statsmodels.stats.multitest import multipletests

from nicheboard.analysis import InputError, panel, simulate, table


@pytest.fixture(scope="module")
def labelled_cells(study, simulation):
    """The cells with their neighbourhoods at k = 5, and CD20 on the run's scale."""
    cofactor = study.read_run().model["transform.constant"][1]
    cells = table(study, "cells", k=5).astype({"slide": str, "patient": str})
    return cells.assign(CD20=np.arcsinh(simulation.cells["CD20"] / cofactor))


@pytest.fixture(scope="module")
def annotated_study(simulation, tmp_path_factory):
    """The patients of `study`, with slide regions, and a cell type that only one batch has."""
    cells = simulation.cells.astype({"slide": str, "cell_type": str})
    cells["region"] = np.where(cells["slide"].str.endswith("A"), "core", "margin")
    cells["depth"] = np.where(cells["region"] == "core", 2.5, 1)
    cells["Batch"] = np.where(cells["slide"] < "SIM-021", "first", "second")
    # The second batch has 2/3 of the cells, so it dominates a neighbourhood above 5/6. Replacing
    # a quarter of the first batch leaves it with 8/11 of the other cells, well below that.
    is_replaced = (cells["Batch"] == "first") & (cells["x"] < cells["x"].quantile(0.25))
    cells.loc[is_replaced, "cell_type"] = "Odd"
    output_directory = tmp_path_factory.mktemp("annotated") / "study"
    return run_quickly(cells, output_directory, simulation.clinical, method="composition")


def compute_memberships(study, **selection):
    """Return a (patients, slide groups) table of 1 where a patient has a slide in a group."""
    slides = table(study, "slides", **selection)
    return pd.crosstab(slides["patient"], slides["group"]).clip(upper=1)


def test_slides_panel_groups_within_subset(annotated_study):
    core_slides = table(annotated_study, "slides", subset="region=core", groups=4)
    assert core_slides["slide"].str.endswith("A").tolist() == [True] * 60
    assert set(core_slides["group"]) == {1, 2, 3, 4}


def test_slides_panel_subsets_by_numeric_slide_annotation(annotated_study):
    assert set(annotated_study.slide_annotations) == {"region", "Batch", "depth"}
    pd.testing.assert_frame_equal(
        table(annotated_study, "slides", subset="depth>2", groups=4),
        table(annotated_study, "slides", subset="region=core", groups=4),
    )


def test_slides_panel_subsets_by_cell_type_proportion(annotated_study, simulation):
    slides = table(annotated_study, "slides", subset="B cell > 5%", groups=2)
    is_b_cell = table(annotated_study, "cells")["cell_type"] == "B cell"
    proportions = is_b_cell.groupby(simulation.cells["slide"], observed=True).mean()
    assert set(slides["slide"]) == set(proportions.index[proportions > 0.05])


def test_slides_panel_keeps_groups_under_patient_filter(study):
    all_slides = table(study, "slides")
    patients = study.clinical.patients.query("stage == 'II'").index
    expected = all_slides[all_slides["patient"].isin(patients)].reset_index(drop=True)
    pd.testing.assert_frame_equal(table(study, "slides", where="stage=II"), expected)


SLIDE_DESIGN = pd.DataFrame({"size": [200, 200, 6_000, 6_000] * 2, "composition": [0, 1] * 4})


@pytest.fixture(scope="module")
def factorial_study(tmp_path_factory):
    """A study whose slides cross two sizes with two compositions, as in `SLIDE_DESIGN`."""
    rng = np.random.default_rng(0)
    slides = [
        pd.DataFrame(rng.uniform(0, size**0.5, (size, 2)), columns=["x", "y"])
        .assign(slide=index)
        .sort_values("x")
        .assign(cell_type=np.where(np.arange(size) / size < 0.4 + 0.2 * composition, "B", "T"))
        for index, size, composition in SLIDE_DESIGN.itertuples()
    ]
    output_directory = tmp_path_factory.mktemp("factorial") / "study"
    return run_quickly(pd.concat(slides), output_directory, method="composition")


@pytest.mark.parametrize(
    ("profile", "factor"),
    [
        ("root-shares", "composition"),
        ("counts", "size"),
        ("root-counts", "size"),
        ("log-density", "composition"),
    ],
)
def test_slides_panel_groups_by_size_only_with_count_profiles(factorial_study, profile, factor):
    groups = table(factorial_study, "slides", k=2, groups=2, profile=profile)["group"]
    assert pd.crosstab(groups, SLIDE_DESIGN[factor]).max().tolist() == [4, 4]


@pytest.mark.parametrize(
    ("form", "counts"), [("default", range(2, 11)), ("published", range(5, 57))]
)
def test_group_stability_panel_sweeps_counts_of_its_form(study, form, counts):
    assert table(study, "group-stability", form=form)["groups"].tolist() == list(counts)


@pytest.mark.parametrize("form", ["default", "published"])
def test_enrichment_panel_matches_hypergeometric_test(study, form):
    patients = study.clinical.patients.copy()
    patients.iloc[:9, patients.columns.get_loc("age")] = np.nan
    selection = {"groups": 3, "form": form, "cuts": "age=60,70"}
    incomplete_study = with_patients(study, patients, ("os_months", "os_event"))
    tests = table(incomplete_study, "enrichment", **selection)

    # Only the published form counts the patients with a missing age.
    tested_patients = patients.dropna() if form == "default" else patients
    is_member = compute_memberships(study, **selection)[2][tested_patients.index] > 0
    is_old = tested_patients["age"] > 70
    test = tests.query("group == 'SG 2' and level == '> 70'").squeeze()
    assert test[["both", "n"]].tolist() == [(is_member & is_old).sum(), len(tested_patients)]
    assert test["p"] == pytest.approx(
        stats.hypergeom.sf(test["both"] - 1, len(tested_patients), is_old.sum(), is_member.sum())
    )
    np.testing.assert_allclose(tests["q"], multipletests(tests["p"], method="fdr_bh")[1])
    assert set(tests["trait"]) == {"response", "stage", "sex", "age"}


def test_enrichment_panel_stratifies_by_slide_count(simulation, tmp_path):
    cells = simulation.cells.astype({"slide": str, "patient": str})
    patient_of_slide = np.repeat(np.arange(40), [5] * 20 + [1] * 20)
    patient_of_slide = np.random.default_rng(0).permutation(patient_of_slide)
    cells["patient"] = patient_of_slide[pd.factorize(cells["slide"])[0]]
    clinical = pd.DataFrame({"patient": range(40), "sample": ["resection"] * 20 + ["biopsy"] * 20})
    study = run_quickly(cells, tmp_path / "study", clinical, method="composition")
    # The trait only determines the slide count, so no q may reach even the suggestive 0.2. The
    # published form has no strata, and shows that the confounding is strong enough to matter.
    assert table(study, "enrichment", groups=3)["q"].min() > 0.2
    assert table(study, "enrichment", groups=5, form="published")["q"].min() < 0.05


def test_cross_counts_panel_matches_fisher_test_between_levels(study):
    tests = table(study, "cross-counts", groups=3, versus_level=50, versus_groups=4, per="slide")
    first = table(study, "slides", groups=3)["group"]
    second = table(study, "slides", level=50, groups=4)["group"]
    assert tests["both"].tolist() == pd.crosstab(first, second).stack().tolist()
    expected = stats.fisher_exact(pd.crosstab(first == 1, second == 1))
    assert tests["p"][0] == pytest.approx(expected.pvalue)
    assert tests["sign"][0] == ("+" if expected.statistic > 1 else "−")


def assert_counts_match_margin_groups(study, annotated_study, versus_study=None, **selection):
    """Check the cross-counts of `study` against two groups of `annotated_study`'s margins."""
    versus = {"versus_study": versus_study, "versus_subset": "region=margin", "versus_groups": 2}
    tests = table(study, "cross-counts", groups=3, **selection, **versus)
    first = compute_memberships(study, groups=3, **selection)
    second = compute_memberships(annotated_study, subset="region=margin", groups=2)
    assert tests["both"].tolist() == (first.T @ second).stack().tolist()


def test_cross_counts_panel_counts_patients_between_subsets(annotated_study):
    assert_counts_match_margin_groups(annotated_study, annotated_study, subset="region=core")


def test_cross_counts_panel_counts_patients_between_studies(study, annotated_study):
    assert_counts_match_margin_groups(study, annotated_study, versus_study=annotated_study)


def test_cross_counts_panel_rejects_other_cohort_with_same_ids(study, tmp_path):
    cohort = simulate(6_000, 60, 0, seed=3)
    other_study = run_quickly(
        cohort.cells, tmp_path / "study", cohort.clinical, method="composition"
    )
    with pytest.raises(InputError, match='"age"'):
        panel(study, "cross-counts", versus_study=other_study)


def test_cross_counts_panel_is_diagonal_between_identical_runs(small_simulation, tmp_path):
    first_run = run_quickly(small_simulation.cells, tmp_path / "study", method="mean").run_ids[0]
    study = run_quickly(small_simulation.cells, tmp_path / "study", method="mean")
    result = panel(
        study, "cross-counts", groups=2, versus_run=first_run, versus_groups=2, per="slide"
    )
    assert result.table["both"].tolist()[1:3] == [0, 0]
    assert "run 1" in result.sentence


def test_carriers_panel_marks_exactly_the_neighbourhoods_of_one_batch(annotated_study):
    carriers = table(annotated_study, "carriers", k=4)
    is_planted = carriers["name"].str.contains("Odd")
    assert is_planted.any()
    assert carriers["mostly_one"].fillna("").tolist() == np.where(is_planted, "batch", "").tolist()


def test_carriers_panel_marks_nothing_for_unrelated_batch_column(annotated_study):
    assert table(annotated_study, "carriers", k=4, batch="region")["mostly_one"].isna().all()


def test_carriers_panel_counts_patients_with_one_percent(annotated_study):
    expected = (compute_patient_abundances(annotated_study, k=4) >= 0.01).sum()
    assert table(annotated_study, "carriers", k=4)["patients"].tolist() == expected.tolist()


def test_density_panel_gives_mean_bag_size(study):
    bag_sizes = table(study, "cells", k=5, unit="bag").groupby(["neighbourhood", "bag"]).size()
    density = table(study, "density", k=5, unit="bag")
    np.testing.assert_allclose(density["bag_size"], bag_sizes.groupby("neighbourhood").mean())
    np.testing.assert_allclose(density["z"], stats.zscore(density["bag_size"]))


def test_co_occurrence_panel_correlates_slide_proportions(study):
    proportions = table(study, "slides", k=5).filter(like="CN ")
    correlations = table(study, "co-occurrence", k=5)["correlation"]
    np.testing.assert_allclose(correlations, np.corrcoef(proportions.T).ravel())


def test_composition_panel_matches_cell_table(study, simulation):
    labels = table(study, "cells", k=6)["neighbourhood"]
    expected = pd.crosstab(labels, simulation.cells["cell_type"], normalize="index")
    composition = table(study, "composition", k=6)
    proportions = composition.pivot(index="neighbourhood", columns="cell_type", values="share")
    np.testing.assert_allclose(proportions, expected[proportions.columns])


def test_slides_panel_matches_cell_table(study):
    cells = table(study, "cells", k=6)
    expected = pd.crosstab(cells["slide"], cells["neighbourhood"], normalize="index")
    proportions = table(study, "slides", k=6).set_index("slide").filter(like="CN ")
    np.testing.assert_allclose(proportions, expected.loc[proportions.index])


def test_markers_panel_matches_cell_table(study, labelled_cells):
    means = table(study, "markers", k=5).query("marker == 'CD20'")["mean"]
    expected = labelled_cells.groupby("neighbourhood")["CD20"].mean()
    np.testing.assert_allclose(means, expected, rtol=1e-4)


def test_markers_panel_shows_cell_type_where_it_exceeds_ten_percent(study, labelled_cells):
    profile = table(study, "markers", k=5, cell_type="b cell").query("marker == 'CD20'")
    is_b_cell = labelled_cells["cell_type"] == "B cell"
    means = labelled_cells[is_b_cell].groupby("neighbourhood")["CD20"].mean()
    np.testing.assert_allclose(profile["mean"], means.reindex(range(1, 6)), rtol=1e-4)
    proportions = is_b_cell.groupby(labelled_cells["neighbourhood"]).mean()
    assert profile["z"].notna().tolist() == (proportions > 0.1).tolist()


def test_marker_contrast_panel_counts_patients(study):
    result = panel(study, "marker-contrast", k=5, within=2)
    assert result.table["n"].max() <= 60
    assert "descriptive" in result.sentence


def test_marker_contrast_panel_gives_no_p_for_one_slide(study):
    result = panel(study, "marker-contrast", k=5, subset="slide=SIM-001A")
    assert result.table["p"].isna().all()
    assert "Cells are not replicates" in " ".join(result.caveats)


@pytest.mark.parametrize(("features", "feature"), [("markers", "CD20"), ("cell-types", "B cell")])
def test_compare_panels_use_one_value_per_patient(study, labelled_cells, features, feature):
    selection = {"k": 5, "by": "sex", "features": features, "within": 2, "feature": feature}
    cells = labelled_cells.query("neighbourhood == 2")
    cells = cells.assign(**{"B cell": cells["cell_type"] == "B cell"})
    slide_means = cells.groupby(["patient", "slide"])[feature].agg(["mean", "size"])
    expected = slide_means.query("size >= 10")["mean"].groupby("patient").mean()
    points = table(study, "box-plot", **selection).set_index("patient")
    np.testing.assert_allclose(points["value"].sort_index(), expected, rtol=1e-4)

    test = table(study, "volcano", **selection).set_index("feature").loc[feature]
    groups = [values for _, values in points.groupby("set")["value"]]
    assert test["p"] == pytest.approx(stats.mannwhitneyu(*groups).pvalue)


def test_compare_panels_accept_any_two_groups(study):
    patients = study.clinical.patients
    in_first = patients["stage"].isin(["II", "III"]) & (patients["age"] > 60)
    in_second = compute_memberships(study, groups=3)[1] > 0
    selection = {"set_a": ["stage=II,III", "age>60"], "set_b": "slide groups=SG 1", "groups": 3}
    groups = table(study, "box-plot", **selection).groupby("set", sort=False)["patient"].agg(set)
    assert groups.to_dict() == {
        "stage = II,III and age > 60": set(patients.index[in_first & ~in_second]),
        "slide groups = SG 1": set(patients.index[in_second & ~in_first]),
    }
    assert "descriptive" in panel(study, "volcano", **selection).sentence


def test_volcano_panel_runs_t_test_of_counts_in_published_form(study, labelled_cells):
    is_inside = labelled_cells["neighbourhood"] == 3
    counts = is_inside.groupby([labelled_cells["patient"], labelled_cells["slide"]]).sum()
    sexes = study.clinical.patients["sex"][counts.index.get_level_values(0)]
    is_female = sexes.to_numpy() == "Female"
    volcano = panel(study, "volcano", k=5, by="sex", form="published")
    expected = stats.ttest_ind(counts[is_female], counts[~is_female])
    assert volcano.table["p"][2] == pytest.approx(expected.pvalue)
    assert volcano.figure.data[0].y[2] == pytest.approx(-np.log2(volcano.table["q"][2]))


def test_survival_panels_count_patients_not_slides(cells, tmp_path):
    cells = cells.assign(patient=np.where(cells["slide"] < "SIM-004", "A", "B"), cell_id=1)
    clinical = pd.DataFrame({"patient": ["A", "B"], "time": [1, 2], "event": 1, "arm": ["x", "y"]})
    study = run_quickly(cells, tmp_path / "study", clinical, method="mean")
    assert len(table(study, "cells")) == len(cells)
    assert table(study, "cox", by="arm")["n"].tolist() == [2]
    assert "2 patients, 2 events" in panel(study, "kaplan-meier", by="arm").sentence


def test_survival_panels_keep_all_overlapping_slide_groups(tmp_path):
    cohort = simulate(30_000, 120, 0, seed=2)
    cells = cohort.cells.astype({"slide": str, "patient": str})
    patient_of_slide = np.random.default_rng(0).choice(cohort.clinical["patient"], 120)
    cells["patient"] = patient_of_slide[pd.factorize(cells["slide"])[0]]
    study = run_quickly(cells, tmp_path / "study", cohort.clinical, method="composition")
    indicators = [f"A slide in SG {group}" for group in (1, 2, 3)]
    assert table(study, "cox", groups=3)["term"].tolist() == [*indicators, "Number of slides"]
    curves = table(study, "kaplan-meier", groups=3, focus="SG 2")
    assert set(curves["set"]) == {"SG 2", "not SG 2"}
