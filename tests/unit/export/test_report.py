"""The HTML report: its redaction, its methods and its commands."""

import hashlib
import html
import json
import re
import shlex
from itertools import groupby

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted_ids import ID_PATTERN, NAME, PATIENT, SLIDE
from quick_runs import run_quickly

from nicheboard.analysis import (
    InputError,
    Progress,
    Study,
    apply,
    attach,
    panel,
    report,
    retrain,
    save_view,
    simulate,
    table,
)
from nicheboard.analysis.panels.catalogue import PANELS
from nicheboard.analysis.panels.public.registry import has_public_form
from nicheboard.analysis.privacy.id_redactor import IdRedactor
from nicheboard.analysis.privacy.redacted_study import RedactedStudy
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.dashboard.cli import main

PUBLIC_PANELS = [name for name in PANELS if has_public_form(name)]
# The public panels for which the planted study has data and enough patients.
EXPECTED_PLANTED_PANELS = {
    *("cohort", "findings", "checks", "traits", "marker-quality", "composition", "markers"),
    *("stability", "trainings", "marker-contrast", "carriers", "co-occurrence", "density"),
    *("flow", "names", "annotations", "variance", "dimension-markers", "dimension-cell-types"),
    *("enrichment", "group-stability", "cross-counts", "kaplan-meier", "cox", "scan", "space"),
    *("proportional-hazards", "neighbourhood-cox", "volcano", "runs", "agreement", "losses"),
}


@pytest.fixture
def render_report(tmp_path):
    """A function that saves a report, and returns its HTML without the trailing scripts."""

    def save_and_read(study, **options):
        report(study, tmp_path / "report.html", **options)
        return (tmp_path / "report.html").read_text("utf-8").partition("</main>")[0]

    return save_and_read


def parse_commands(document):
    """Return the arguments of each command in a report, without the leading "nicheboard"."""
    return [
        shlex.split(html.unescape(re.sub("</?span>", "", line)))[1:]
        for line in re.findall(r"<pre.*?>(.*?)</pre>", document)
    ]


def execute_command(arguments, **placeholders):
    with pytest.raises(SystemExit) as exit_info:
        main([str(placeholders.get(argument, argument)) for argument in arguments])
    assert exit_info.value.code == 0


def assert_contains(document, *expected_texts):
    assert [text for text in expected_texts if text not in document] == []


def test_default_report_redacts_ids(planted_study, render_report):
    document = render_report(planted_study, k=4, slide=SLIDE)
    assert not ID_PATTERN.findall(document)
    assert_contains(document, "Older", "See [id ", "Simulated data", "input-1.parquet")
    assert "All but one" not in document


def test_report_redacts_ids_in_every_public_panel(planted_study, render_report):
    document = render_report(planted_study, panels=PUBLIC_PANELS, covariates="age", k=4)
    assert not ID_PATTERN.findall(document)
    assert set(re.findall(r'data-panel="([\w-]+)"', document)) == EXPECTED_PLANTED_PANELS
    assert "Some patients or slides were left out" in document


def test_report_with_patients_keeps_ids(planted_study, render_report):
    document = render_report(planted_study, patients=True)
    assert_contains(document, PATIENT, f"{SLIDE}.parquet", "Holds patient-level data")


@pytest.mark.parametrize(
    "options",
    [
        {"panels": ["tissue"]},
        {"views": ["All but one"]},
        {"where": f"patient={PATIENT}"},
        {"set_b": "trial_code=x"},
    ],
)
def test_report_rejects_options_that_need_patient_level_data(planted_study, tmp_path, options):
    with pytest.raises(InputError, match="patient-level data"):
        report(planted_study, tmp_path / "report.html", **options)
    assert not any(tmp_path.iterdir())


def test_report_omits_click_hints(planted_study, render_report):
    click_hint = panel(planted_study, "box-plot").click_hint
    assert click_hint
    assert click_hint not in render_report(planted_study, panels=["box-plot"], patients=True)


def test_report_methods_follow_the_settings(small_simulation, tmp_path, render_report):
    cells, clinical = small_simulation.cells, small_simulation.clinical
    study = run_quickly(cells, tmp_path / "study", clinical, seed=41, mean_bag_size=8)
    document = render_report(
        study, panels=["kaplan-meier"], patients=True, by="CN 1", k=3, level=50, covariates="age"
    )
    assert_contains(
        document,
        "2,400 simulated cells on 12 slides",
        "arcsinh",
        "8.0 cells per bag",
        "3 steps",
        "a modified form of",
        "seed 41",
        "k = 3",
        "Coarse level",
        "adjust for age",
        "10.1101/2025.11.10.687184",
        "Kaplan EL",
        f"torch {study.read_manifest().versions['torch']}",
    )
    assert "Mann-Whitney" not in document


def test_report_methods_omit_the_steps_that_a_baseline_skips(small_study, render_report):
    retrain(small_study, method="composition", progress=Progress())
    document = render_report(small_study, panels=["composition"])
    assert "No network was trained" in document
    assert "arcsinh-" not in document
    assert "Kaplan" not in document


@pytest.mark.parametrize(
    "retrain_options",
    [None, {"ignore": ["CD3"], "bag_size": 7, "subset": "sex=Male"}, {"sees": "cell-types"}],
)
def test_report_commands_reproduce_the_results(
    small_simulation, tmp_path, render_report, monkeypatch, retrain_options
):
    monkeypatch.chdir(tmp_path)
    cells, clinical = small_simulation.cells, small_simulation.clinical
    cells.rename(columns={"x": "left to right"}).to_csv("my cells.csv", index=False)
    clinical.to_csv("old.csv", index=False)
    clinical.rename(columns={"os_months": "a", "os_event": "b"}).to_csv("new.csv", index=False)
    study = run_quickly(
        "my cells.csv", "first", "old.csv", x="left to right", ignore=["Ki67"], seed=3
    )
    if retrain_options:
        retrain(study, **retrain_options, progress=Progress())
    attach(study, "new.csv", time="a", event="b", progress=Progress())

    selection = {"k": 3, "by": "CN 2", "where": ["age>1", "age<200"]}
    document = render_report(study, panels=["cox"], patients=True, **selection)
    for name in ("my cells.csv", "new.csv"):
        assert hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() in document

    table_command, run_commands = parse_commands(document)
    for is_separator, arguments in groupby(run_commands, {"&&", "nicheboard"}.__contains__):
        if not is_separator:
            execute_command(list(arguments), NEW="again")
    pd.testing.assert_frame_equal(table("again", "cells", k=3), table(study, "cells", k=3))
    assert Study("again").clinical.endpoints == study.clinical.endpoints

    execute_command([*table_command, "-o", "cox.csv"], STUDY="first")
    script_data = json.loads(re.search(r'application/json">(.*?)</script>', document)[1])
    assert script_data["csv"] == (tmp_path / "cox.csv").read_text()


def test_report_command_reproduces_an_applied_run(
    small_study, small_simulation, tmp_path, render_report, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    cells, clinical = small_simulation.write_files(tmp_path)
    second = apply(small_study, cells, "second", clinical, finding="CN 1", k=3, progress=Progress())
    document = render_report(second)
    assert "frozen run of the study small" in document
    execute_command(parse_commands(document)[-1], NEW="again")
    assert panel("again", "validation").sentence == panel(second, "validation").sentence


def test_report_of_an_applied_run_has_no_id_of_the_source(planted_study, tmp_path, render_report):
    cohort = simulate(cells=7_200, slides=48, markers=6, seed=6)
    finding = {"finding": f"class: Like {PATIENT}", "k": 4, "where": "trial_code!=Kv3Alt003"}
    clinical = cohort.clinical.assign(trial_code=[f"Kv3Alt{index:03}" for index in range(24)])
    second = apply(
        planted_study, cohort.cells, tmp_path / "second", clinical, **finding, progress=Progress()
    )
    assert "class: Like [id" in panel(second, "validation").sentence
    document = render_report(second, k=4)
    assert NAME in document
    assert not ID_PATTERN.findall(document)


def test_redacted_study_keeps_classes_that_differ_only_in_an_id_distinct(planted_study):
    for study in (planted_study, RedactedStudy.from_study(planted_study)):
        classes = AnalysisContext.from_fields(study, {"k": 4}).neighbourhoods.classes
        assert len(classes.categories) == 2


@pytest.mark.parametrize(
    ("title", "selection", "message"),
    [("Older", {}, "already"), (" ", {}, "needs a title"), ("New", {"by": "x"}, "shows nothing")],
)
def test_save_view_rejects_an_invalid_view(planted_copy, title, selection, message):
    with pytest.raises(InputError, match=message):
        save_view(planted_copy, title, ["cox"], **selection)


def test_saved_view_is_unaffected_by_a_later_run(planted_copy, render_report):
    save_view(planted_copy, "Two runs", ["agreement"], run=planted_copy.run_ids[0])
    expected = render_report(planted_copy, views=["Older", "Two runs"])
    retrain(planted_copy, method="mean", progress=Progress())
    assert render_report(Study(planted_copy.directory), views=["Older", "Two runs"]) == expected


def test_saved_view_is_deleted_with_its_own_run_only(planted_copy, render_report):
    first_run, second_run = planted_copy.run_ids
    save_view(planted_copy, "Two runs", ["agreement"], run=first_run)
    retrain(planted_copy, method="mean", progress=Progress())
    planted_copy.delete_run(second_run)
    study = Study(planted_copy.directory)
    assert [view.title for view in study.views] == ["Two runs"]
    assert "Not shown." in render_report(study)


@given(st.from_regex(r"[A-Z][!-~]{1,12}", fullmatch=True), st.text(max_size=9), st.text(max_size=9))
def test_id_redactor_removes_any_id_between_spaces(patient_id, prefix, suffix):
    redacted = IdRedactor(frozenset([patient_id])).redact_text(f"{prefix} {patient_id} {suffix}")
    assert f" {patient_id} " not in redacted
