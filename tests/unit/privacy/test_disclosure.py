"""A report without patient-level data must disclose nothing about single patients."""

import html
import re
from itertools import combinations, compress, product

import numpy as np
import pandas as pd
import pytest
from disclosure import (
    PATIENT_COUNT,
    identify_patients_from_counts,
    identify_patients_from_curves,
    parse_panels,
)
from hypothesis import given
from hypothesis import strategies as st
from outcomes import with_patients
from stored_studies import TABLE_CASES, copy_stored_studies

from nicheboard.analysis import InputError, panel, table
from nicheboard.analysis.config.run_options import ReportContents
from nicheboard.analysis.core.errors import SmallGroupError
from nicheboard.analysis.export.report.document import render_report
from nicheboard.analysis.panels.public.count_masks import mask_text
from nicheboard.analysis.panels.public.registry import (
    REDACTIONS,
    build_public_panel,
    has_public_form,
)
from nicheboard.analysis.privacy.disclosure import DisclosureRecord
from nicheboard.analysis.privacy.ledger import CountLedger
from nicheboard.analysis.privacy.redacted_context import redact_context
from nicheboard.analysis.privacy.time_grid import compute_time_grid
from nicheboard.analysis.results.context import AnalysisContext

SMALL_COUNT_PATTERN = re.compile(r"(?<![\d.,])[1-4] (?:of (?:its )?\d+ )?(?:patient|event|death)")
OS_COLUMNS = ("os_months", "os_event")
COUNT_COLUMNS = [
    *("n", "n_against", "n_group", "n_trait", "n_other", "both", "patients", "missing"),
    *("events", "total_events", "at_risk", "term_n", "term_events", "censored", "competing"),
]


def render_document(study, selection=None, **contents):
    """Return a report's HTML, without the scripts that follow its content."""
    context = AnalysisContext.from_fields(study, selection or {})
    document = render_report(context, ReportContents(**contents))
    return document.partition("</main>")[0]


def build_redacted_panel(study, name, disclosure=None, **selection):
    context = redact_context(AnalysisContext.from_fields(study, selection))
    disclosure = disclosure or DisclosureRecord(context.study.cohort.patients)
    return build_public_panel(context, name, disclosure)


@pytest.fixture(scope="module")
def default_report(disclosure_study):
    return render_document(disclosure_study)


@pytest.fixture(scope="module")
def full_report(disclosure_study):
    return render_document(disclosure_study, patients=True)


@pytest.mark.parametrize(
    "identify_patients", [identify_patients_from_curves, identify_patients_from_counts]
)
def test_default_report_identifies_no_patient(
    disclosure_study, default_report, full_report, identify_patients
):
    assert len(identify_patients(full_report, disclosure_study)) == PATIENT_COUNT
    assert not identify_patients(default_report, disclosure_study)


def test_default_report_contains_no_follow_up_time(disclosure_study, default_report, full_report):
    times = [f"{time:g}" for time in disclosure_study.clinical.patients["os_months"]]
    pattern = re.compile(rf"(?<![\d.])({'|'.join(map(re.escape, times))})(?!\d)")
    assert len(set(pattern.findall(full_report))) == PATIENT_COUNT
    assert not pattern.findall(default_report)


def test_public_curves_use_one_grid_in_table_and_figure(disclosure_study, default_report):
    grid = {0, *compute_time_grid(disclosure_study.clinical.get_outcome(None, None, None).table)}
    curves = parse_panels(default_report, "kaplan-meier")
    assert len(curves) == 4
    for rows, figure in curves:
        assert set(rows["time"]) == grid
        lines = [trace for trace in figure["data"] if trace["mode"] != "text"]
        assert {trace["mode"] for trace in lines} == {"none", "lines+markers"}
        assert {time for trace in lines for time in trace["x"]} <= grid


def test_public_curve_has_five_of_its_patients_in_each_interval(disclosure_study):
    rows = build_redacted_panel(disclosure_study, "kaplan-meier", by="sex").table.dropna(
        subset="survival"
    )
    for level, patients in disclosure_study.clinical.patients.groupby("sex", observed=True):
        exit_counts, _ = np.histogram(patients["os_months"], rows["time"][rows["set"] == level])
        assert len(exit_counts) > 1
        assert exit_counts.min() >= 5


def test_public_curve_is_the_rounded_exact_curve(study):
    exact = table(study, "kaplan-meier", by="sex")
    public = build_redacted_panel(study, "kaplan-meier", by="sex").table.dropna(subset="survival")
    pairs = pd.merge_asof(
        public[public["time"] > 0].sort_values("time"), exact.sort_values("time"), "time", by="set"
    )
    assert len(pairs) > 6
    # Groups of 20 to 49 patients are rounded to steps of 0.05.
    assert (pairs["survival_x"] - pairs["survival_y"]).abs().max() <= 0.025 + 1e-9


@pytest.mark.real_data
@pytest.mark.parametrize("cohort", ["keren", "schurch"])
@pytest.mark.parametrize("name", ["cox", "neighbourhood-cox"])
def test_public_ratios_and_p_values_are_exact(request, cohort, name):
    study = request.getfixturevalue(cohort)
    columns = ["term", "hazard_ratio", "ci_low", "p"]
    public = build_redacted_panel(study, name).table
    pd.testing.assert_frame_equal(public[columns], table(study, name)[columns])


@pytest.mark.parametrize("name", ["traits", "enrichment", "kaplan-meier", "cox"])
def test_report_omits_a_one_patient_level(disclosure_study, name):
    assert "Medullary" in table(disclosure_study, name, by="histology").to_csv()
    document = render_document(disclosure_study, {"by": "histology"}, panels=(name,))
    assert f'data-panel="{name}"' in document
    assert "Medullary" not in document


@pytest.mark.parametrize("trait", ["histology", "grade"])
def test_public_traits_withhold_a_count_that_subtraction_would_reveal(disclosure_study, trait):
    rows = build_redacted_panel(disclosure_study, "traits", traits=[trait]).table
    assert rows["patients"].count() == 1
    assert PATIENT_COUNT - rows["patients"].sum() >= 5
    assert rows[["share", "missing"]].isna().all(axis=None)


def test_public_cox_withholds_its_size_if_few_patients_lack_a_covariate(disclosure_study):
    public = build_redacted_panel(disclosure_study, "cox", by="sex", covariates=["grade"])
    assert "33 patients" in panel(disclosure_study, "cox", by="sex", covariates=["grade"]).sentence
    assert "33" not in re.findall(r"[\d.]+", " ".join([public.sentence, *public.caveats]))
    assert public.table["n"].isna().all()


def test_public_panel_rejects_a_filter_that_nearly_equals_an_earlier_one(disclosure_study):
    ages = np.unique(disclosure_study.clinical.patients["age"])
    disclosure = DisclosureRecord(disclosure_study.cohort.patients)
    build_redacted_panel(disclosure_study, "traits", disclosure, where=f"age>{ages[8]}")
    with pytest.raises(SmallGroupError, match="earlier result"):
        build_redacted_panel(disclosure_study, "traits", disclosure, where=f"age>{ages[9]}")


def test_public_curves_reject_a_split_that_nearly_equals_an_earlier_one(disclosure_study):
    disclosure = DisclosureRecord(disclosure_study.cohort.patients)
    build_redacted_panel(disclosure_study, "kaplan-meier", disclosure, by="CN 1", percentile=50)
    with pytest.raises(SmallGroupError, match="earlier result"):
        build_redacted_panel(disclosure_study, "kaplan-meier", disclosure, by="CN 1", percentile=55)


@pytest.mark.parametrize(
    ("name", "selection"),
    [
        ("traits", {"where": "histology=Medullary"}),
        ("volcano", {"by": "histology", "focus": "Medullary"}),
        ("restricted-mean", {"by": "histology"}),
        ("cox", {"by": "histology", "references": "histology=Medullary"}),
    ],
)
def test_public_panel_rejects_a_small_group(disclosure_study, name, selection):
    with pytest.raises(SmallGroupError):
        build_redacted_panel(disclosure_study, name, **selection)


def test_public_volcano_rejects_means_of_too_many_groups(disclosure_study):
    rng, patients = np.random.default_rng(0), disclosure_study.clinical.patients
    traits = {
        f"split {index}": rng.choice(["a", "b"], PATIENT_COUNT) for index in range(PATIENT_COUNT)
    }
    study = with_patients(disclosure_study, patients.assign(**traits), OS_COLUMNS)
    disclosure = DisclosureRecord(study.cohort.patients)

    def compare_by_every_trait():
        for trait in traits:
            build_redacted_panel(study, "volcano", disclosure, by=trait)

    with pytest.raises(SmallGroupError, match="solved for single patients"):
        compare_by_every_trait()


def test_report_rejects_a_panel_without_a_redaction(disclosure_study, monkeypatch):
    monkeypatch.delitem(REDACTIONS, "cox")
    with pytest.raises(InputError, match="patient-level data"):
        render_document(disclosure_study, panels=("cox",))


@pytest.mark.parametrize("study_name", TABLE_CASES)
def test_public_panels_print_no_small_count(tmp_path, study_name):
    directory = copy_stored_studies(tmp_path) / study_name
    built_count = 0
    patient_count = len(AnalysisContext.from_fields(directory, {}).study.cohort.patients)
    for case in TABLE_CASES[study_name].values():
        selection = dict(case)
        if not has_public_form(name := selection.pop("panel")):
            continue
        try:
            public = build_redacted_panel(directory, name, **selection)
        except SmallGroupError:
            continue
        built_count += 1
        texts = [public.sentence, *public.caveats, *public.left_out, public.table.to_csv()]
        texts += [item.text for item in public.items]
        texts += [public.figure.to_json()] if public.figure else []
        text = html.unescape(" ".join(texts)).replace(f"{patient_count} patients", "")
        counts = public.table.filter(COUNT_COLUMNS).replace(patient_count, 0)
        assert not SMALL_COUNT_PATTERN.findall(text), name
        assert not counts.isin([1, 2, 3, 4]).any(axis=None), name
    assert built_count >= 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("p = 0.01; 37 patients, 14 events", "p = 0.01; [withheld] patients, 14 events"),
        ("No row for 2 of 1,200 patients.", "No row for [withheld] of 1,200 patients."),
        ("1 patient, and 2 without a time", "[withheld] patients, and [withheld] without a time"),
        ("CN 3 has 37 cells in 4 slide groups", None),
    ],
)
def test_mask_text_masks_only_counts_that_are_not_allowed(text, expected):
    assert mask_text(text, {"patient": {1_200}, "event": {14}}) == (expected or text)


def list_unions(parts):
    """Return the union of each subset of `parts`."""
    masks = product([False, True], repeat=len(parts))
    return [set().union(*compress(parts, mask)) for mask in masks]


@given(st.integers(0, 2**32 - 1))
def test_ledger_admits_no_counts_whose_sums_differ_by_a_small_number(seed):
    rng, patients = np.random.default_rng(seed), pd.RangeIndex(40)
    ledger = CountLedger(patients)
    labels = rng.integers(5, size=40)
    partitions = []
    for _ in range(4):
        # Each table is the previous one with some patients reassigned.
        labels = np.where(rng.random(40) < rng.uniform(0, 0.3), rng.integers(5, size=40), labels)
        groups = [patients[labels == label] for label in range(4)]
        is_admitted = ledger.admit_blocks([[group] for group in groups])
        parts = [set(group) for group in compress(groups, is_admitted)]
        partitions.append(list_unions([*parts, set(patients).difference(*parts)]))
    assert len(partitions[0]) > 2
    for first, second in combinations(partitions, 2):
        assert not {len(left ^ right) for left, right in product(first, second)} & {1, 2, 3, 4}


@given(
    st.lists(
        st.tuples(st.integers(0, 10**6).map(lambda hundredths: hundredths / 100), st.booleans()),
        min_size=1,
        max_size=80,
    )
)
def test_time_grid_has_no_small_count_in_any_interval(rows):
    outcome = pd.DataFrame(rows, columns=["time", "event"])
    grid = compute_time_grid(outcome)
    intervals = np.searchsorted(grid, outcome["time"])
    counts = outcome.groupby(intervals)["event"].agg(["size", "sum"])
    assert not len(grid) or not counts.isin([1, 2, 3, 4]).any(axis=None)


def test_report_masks_the_count_in_the_reason_for_a_missing_panel(disclosure_study):
    patients = disclosure_study.clinical.patients.assign(os_event=np.arange(PATIENT_COUNT) < 3)
    study = with_patients(disclosure_study, patients.astype({"os_event": float}), OS_COLUMNS)
    for has_patient_data in (False, True):
        document = render_document(study, panels=("space", "names"), patients=has_patient_data)
        reason = re.findall("Not shown.*", document)[0]
        assert ("3" in reason) == has_patient_data


def test_public_findings_omit_a_small_level(disclosure_study):
    slides = table(disclosure_study, "slides").dropna(subset="group")
    members = slides.groupby("group")["patient"].unique()
    patients = disclosure_study.clinical.patients[list(OS_COLUMNS)]
    is_rare = patients.index.isin(min(members, key=len)[:4])
    patients = patients.assign(kind=pd.Categorical(np.where(is_rare, "Rare", "Usual")))
    study = with_patients(disclosure_study, patients, OS_COLUMNS)
    assert "kind: Rare" in table(study, "findings").to_csv()
    assert "Rare" not in render_document(study, panels=("findings",))
