"""Cross-counts match two studies by id only where the ids are known to be the same patients."""

import numpy as np
import pandas as pd
import pytest
from outcomes import with_patients
from quick_runs import run_quickly

from nicheboard.analysis import InputError, panel, simulate
from nicheboard.analysis.core.errors import AmbiguousInputError
from nicheboard.analysis.results.patient_identity import has_only_serial_ids, verify_same_patients

GROUPS = {"groups": 2, "versus_groups": 2}
AGES = np.random.default_rng(0).normal(60, 10, 24)
SEXES = np.random.default_rng(0).choice(["F", "M"], 24)


def run_cohort(directory, seed, ids, slide_order=1):
    """Return a simulated study without a clinical table, of one slide for each id."""
    cells = simulate(2_400, 24, 0, seed=seed).cells
    index = pd.factorize(cells["slide"])[0]
    slides = np.array([f"S{number}" for number in range(24)])[::slide_order]
    cells = cells.assign(slide=slides[index], patient=np.array(ids)[index])
    return run_quickly(cells, directory, method="composition")


@pytest.fixture(scope="module")
def numbered_studies(tmp_path_factory):
    directory, ids = tmp_path_factory.mktemp("numbered"), list(map(str, range(1, 25)))
    return run_cohort(directory / "first", 1, ids), run_cohort(directory / "second", 2, ids, -1)


def add_columns(studies, name, *columns):
    return [
        with_patients(study, pd.DataFrame({name: column}, list(map(str, range(1, 25)))))
        for study, column in zip(studies, columns, strict=True)
    ]


def build_cross_counts(first, second, **selection):
    return panel(first, "cross-counts", versus_study=second, **GROUPS, **selection)


def test_cross_counts_ask_about_serial_ids_without_evidence(numbered_studies):
    with pytest.raises(AmbiguousInputError, match="serial numbers") as error_info:
        build_cross_counts(*numbered_studies)
    assert error_info.value.options == ("same_patients",)


def test_cross_counts_match_serial_ids_once_confirmed(numbered_studies):
    assert build_cross_counts(*numbered_studies, same_patients="yes").table["n"][0] == 24


def test_cross_counts_refuse_slide_ids_of_different_patients(numbered_studies):
    with pytest.raises(InputError, match="slides of different patients"):
        build_cross_counts(*numbered_studies, same_patients="yes", per="slide")


def test_cross_counts_match_a_study_of_the_same_slides(numbered_studies):
    assert build_cross_counts(numbered_studies[0], numbered_studies[0]).table["n"][0] == 24


@pytest.mark.parametrize(
    ("first", "second"),
    [(AGES, 12 * AGES + 5), (SEXES, np.char.lower(SEXES))],
    ids=["numbers", "labels"],
)
def test_verify_same_patients_accepts_an_agreeing_column(numbered_studies, first, second):
    studies = add_columns(numbered_studies, "Trait", first, second)
    assert verify_same_patients(*studies, is_confirmed=False).endswith('agree in "Trait"')


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("sex", SEXES, SEXES[::-1]),
        ("site", ["colon"] * 24, ["colon"] * 24),
        ("case number", np.arange(24.0), np.arange(24.0)),
    ],
)
def test_verify_same_patients_ignores_chance_agreement(numbered_studies, name, first, second):
    studies = add_columns(numbered_studies, name, first, second)
    with pytest.raises(AmbiguousInputError):
        verify_same_patients(*studies, is_confirmed=False)


def test_verify_same_patients_refuses_a_contradiction_even_if_confirmed(numbered_studies):
    studies = add_columns(numbered_studies, "age", AGES, AGES[::-1])
    with pytest.raises(InputError, match='disagree in those patients\' "age"'):
        verify_same_patients(*studies, is_confirmed=True)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["1", "2", "3"], True),
        (["P001", "P002", "P140"], True),
        (["Patient 1001", "Patient 1002"], True),
        (["TMA1_1", "TMA1_2", "TMA2_1"], True),
        (["A", "B", "C"], True),
        (["TCGA-A1-A0SB", "TCGA-BH-A18V"], False),
        (["H2011-48213", "H2014-00931"], False),
        (["7719011", "5120394"], False),
    ],
)
def test_has_only_serial_ids_distinguishes_counters_from_registry_ids(ids, expected):
    assert has_only_serial_ids(pd.Index(ids)) == expected
