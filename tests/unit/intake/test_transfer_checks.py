"""Applying a run uses the specified endpoint, and rejects a cohort that cannot test the finding."""

import numpy as np
import pytest
from quick_runs import run_quickly

from nicheboard.analysis import InputError, Progress, apply, simulate, table
from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.config.run_options import FindingOptions
from nicheboard.analysis.intake.draft_review import (
    build_study_job_spec,
    inspect_draft_cells,
    inspect_draft_patients,
)
from nicheboard.analysis.jobs.draft_options import AppliedRun, DraftOptions
from nicheboard.analysis.jobs.drafts import Draft, generate_draft_token
from nicheboard.analysis.jobs.scratch import ScratchCache

FINDING = {"finding": "CN 1", "k": 3}
UNTESTABLE_FINDINGS = [
    (lambda clinical: clinical.drop(columns="age"), {"covariates": ["age"]}, 'no column "age"'),
    (
        lambda clinical: clinical.assign(age=np.nan),
        {"covariates": ["age"]},
        "missing for every patient",
    ),
    (lambda clinical: None, {"covariates": ["age"]}, "needs age"),
    (lambda clinical: clinical.drop(columns="sex"), {"where": ["sex=Male"]}, 'no column "sex"'),
    (lambda clinical: clinical.assign(sex="M"), {"where": ["sex=Male"]}, 'no value "Male"'),
    (lambda clinical: clinical.drop(columns="sex"), {"subset": ["sex=Male"]}, 'no column "sex"'),
    (lambda clinical: clinical.drop(columns="age"), {"finding_trait": "age>62"}, 'no column "age"'),
    (lambda clinical: clinical.drop(columns="os_event"), {}, "no endpoint was recognised"),
    (
        lambda clinical: clinical.rename(columns={"os_event": "os_censor"}).assign(
            pfs_months=2, pfs_event=1
        ),
        {},
        'which value of "os_censor"',
    ),
]


@pytest.fixture(scope="module")
def first_study(tmp_path_factory):
    cohort = simulate(cells=4_000, slides=40, markers=6, seed=5)
    directory = tmp_path_factory.mktemp("transfer") / "first"
    return run_quickly(cohort.cells, directory, cohort.clinical, method="mean")


@pytest.fixture(scope="module")
def other_cohort():
    return simulate(cells=4_000, slides=40, markers=6, seed=6)


@pytest.fixture
def review_draft(first_study, tmp_path):
    def inspect_draft(cells, clinical, columns=None, **finding):
        cells.to_parquet(tmp_path / "cells.parquet")
        paths = {"cells": (tmp_path / "cells.parquet",)}
        if clinical is not None:
            clinical.to_csv(tmp_path / "clinical.csv", index=False)
            paths["clinical"] = (tmp_path / "clinical.csv",)
        applied_run = AppliedRun(
            study_id="first", run=None, finding=FindingOptions(**FINDING, **finding)
        )
        draft = Draft.from_token(tmp_path / ".uploads", generate_draft_token())
        draft.update_options(
            lambda _: DraftOptions(
                applied_run=applied_run, server_paths=paths, columns=columns or ColumnOptions()
            )
        )
        preview = inspect_draft_cells(draft, ScratchCache(tmp_path / "cache")).preview
        return draft, preview, inspect_draft_patients(draft, preview, first_study)

    return inspect_draft


def add_endpoint(clinical):
    return clinical.assign(months_2027=clinical["os_months"] + 12, dead_2027=1)


def test_apply_prefers_specified_endpoint_to_same_name(first_study, other_cohort, tmp_path):
    options = FINDING | {"time": "months_2027", "event": "dead_2027", "progress": Progress()}
    clinical = add_endpoint(other_cohort.clinical)
    applied = apply(first_study, other_cohort.cells, tmp_path / "second", clinical, **options)
    assert list(table(applied, "validation")["against"]) == ["os_months", "months_2027"]


@pytest.mark.parametrize(("change_table", "finding", "message"), UNTESTABLE_FINDINGS)
def test_apply_rejects_untestable_finding(
    first_study, other_cohort, tmp_path, change_table, finding, message
):
    arguments = other_cohort.cells, tmp_path / "second", change_table(other_cohort.clinical)
    with pytest.raises(InputError, match=message):
        apply(first_study, *arguments, progress=Progress(), **FINDING, **finding)
    assert not (tmp_path / "second").exists()


@pytest.mark.parametrize(("change_table", "finding", "message"), UNTESTABLE_FINDINGS)
def test_build_study_job_spec_rejects_untestable_finding(
    first_study, other_cohort, review_draft, tmp_path, change_table, finding, message
):
    draft, preview, _ = review_draft(
        other_cohort.cells, change_table(other_cohort.clinical), **finding
    )
    with pytest.raises(InputError, match=message):
        build_study_job_spec(draft, tmp_path / "second", "uid", preview, first_study)


@pytest.mark.parametrize(
    "change_cells",
    [lambda cells: cells.drop(columns="CD3"), lambda cells: cells.assign(CD3=np.nan)],
)
def test_draft_review_names_missing_marker(other_cohort, review_draft, change_cells):
    *_, review = review_draft(change_cells(other_cohort.cells), other_cohort.clinical)
    assert "1 marker that these cells lack: CD3" in str(review.transfer_error)


@pytest.mark.parametrize(
    ("columns", "expected_event"),
    [
        (ColumnOptions(), "os_event"),
        (ColumnOptions(time="months_2027", event="dead_2027"), "dead_2027"),
    ],
)
def test_draft_review_reports_tested_endpoint(other_cohort, review_draft, columns, expected_event):
    clinical = add_endpoint(other_cohort.clinical)
    *_, review = review_draft(other_cohort.cells, clinical, columns, covariates=["Age"])
    assert (review.transfer_error, review.tested_endpoint.event) == (None, expected_event)
