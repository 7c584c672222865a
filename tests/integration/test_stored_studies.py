"""Studies that a released version stored still open, and give the same results."""

import io

import numpy as np
import pandas as pd
import pytest
from stored_studies import (
    RELEASED_DIRECTORY,
    TABLE_CASES,
    copy_stored_studies,
    format_table,
    read_expected_table,
)

from nicheboard.analysis import Progress, Study, apply, pack, panel, table, unpack

# Sums of float32 values differ in their last digits between processors.
TOLERANCES = {"rtol": 1e-3, "atol": 1e-4}


@pytest.fixture(scope="module")
def studies_directory(tmp_path_factory):
    return copy_stored_studies(tmp_path_factory.mktemp("released"))


@pytest.mark.parametrize(
    ("study_name", "case"), [(name, case) for name, cases in TABLE_CASES.items() for case in cases]
)
def test_stored_study_gives_the_expected_table(studies_directory, study_name, case):
    actual = pd.read_csv(io.StringIO(format_table(studies_directory, study_name, case)))
    pd.testing.assert_frame_equal(actual, read_expected_table(study_name, case), **TOLERANCES)


def test_stored_study_keeps_its_run_notes(studies_directory):
    study = Study(studies_directory / "cellohood")
    descriptions = [study.read_run_description(run_id) for run_id in study.run_ids]
    assert [(description.name, description.note) for description in descriptions] == [
        ("Corrected for lot", "Simulated tissue."),
        ("Baseline", ""),
    ]


def test_stored_views_open(studies_directory):
    study = Study(studies_directory / "cellohood")
    assert [view.title for view in study.views] == ["Older patients", "Own sets", "One slide"]
    assert study.views[0].note == "Simulated outcomes."
    for view in study.views:
        for name in view.panels:
            assert panel(study, name, **view.selection.model_dump()).figure.data


def test_stored_images_open(studies_directory):
    study = Study(studies_directory / "celllens")
    assert study.imaging.pixel_size == 1
    assert panel(study, "tissue", layers="image").figure.layout.images


def test_stored_run_gives_the_same_labels_when_applied(studies_directory, tmp_path):
    source = Study(studies_directory / "cellohood")
    applied = apply(
        source,
        RELEASED_DIRECTORY / "second-cohort.parquet",
        tmp_path / "applied",
        RELEASED_DIRECTORY / "second-cohort.csv",
        run=source.run_ids[0],
        finding="CN 2",
        k=5,
        progress=Progress(),
    )
    labels = table(applied, "cells", k=5)["neighbourhood"]
    # A processor with bfloat16 can move a cell that lies on a border between two centroids.
    assert np.mean(labels == read_expected_table("applied", "cells")["neighbourhood"]) > 0.995
    # Those few cells shift the hazard ratio slightly.
    expected_ratios = read_expected_table("applied", "validation")["ratio"]
    np.testing.assert_allclose(table(applied, "validation")["ratio"], expected_ratios, rtol=0.02)


@pytest.mark.parametrize("study_name", TABLE_CASES)
def test_stored_study_round_trips_through_an_archive(studies_directory, study_name, tmp_path):
    pack(studies_directory / study_name, tmp_path / "study.zip")
    copy = unpack(tmp_path / "study.zip", tmp_path / "copy")
    assert table(copy, "cells").equals(table(studies_directory / study_name, "cells"))
