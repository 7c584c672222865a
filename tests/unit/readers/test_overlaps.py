"""Overlapping tissues are split into slides, and a single tissue is never split."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paths import COHORTS_DIRECTORY
from quick_runs import NoticeRecorder, read_tables
from solid_tissue import MARKERS, build_slide, build_slides, build_spots

from nicheboard.analysis import InputError
from nicheboard.analysis.core.errors import AmbiguousInputError

seeds = st.integers(0, 999)


def list_slides(table, **options):
    return list(read_tables(table, **options).cohort.slides["slide"])


def build_nuclei(cells, seed=0):
    offsets = np.random.default_rng(seed).normal(0, 0.4, (len(cells), 2))
    return cells.assign(x=cells["x"] + offsets[:, 0], y=cells["y"] + offsets[:, 1], CD3=0.5)


@pytest.mark.parametrize("names", [["A", "B"], [3, 5, 8], [-0.04, 0.11], list(range(1, 31))])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_read_input_splits_tissues_by_any_column(names, is_shuffled):
    table = build_slides("acquired", names)
    input_data = read_tables(table.sample(frac=1, random_state=0) if is_shuffled else table)
    assert sorted(input_data.cohort.slides["slide"]) == sorted(map(str, names))
    assert input_data.marker_selection.names == MARKERS


def test_read_input_splits_partly_overlapping_tissues():
    table = build_slides("acquired", ["A", "B"], cell_count=2_000)
    table.loc[table["acquired"] == "B", "x"] += 0.6 * table["x"].max()
    assert list_slides(table) == ["A", "B"]


@pytest.mark.parametrize("offset", [0, 13, 45])
def test_read_input_splits_overlaid_spot_arrays(offset):
    sections = [build_spots().assign(capture="A1"), build_spots(origin=offset).assign(capture="B1")]
    assert list_slides(pd.concat(sections)) == ["A1", "B1"]


@pytest.mark.parametrize("order", ["grid_i", "grid_j"])
def test_read_input_keeps_single_spot_array(order):
    assert list_slides(build_spots().sort_values(order)) == ["cells"]


def test_read_input_uses_split_slide_as_patient():
    table = build_slides("acquired", ["a", "b", "c"]).assign(sample="S1")
    slides = read_tables(table).cohort.slides
    assert slides[["slide", "patient"]].to_numpy().tolist() == [
        [f"S1 {name}", "S1"] for name in "abc"
    ]


def test_read_input_splits_by_coarsest_column():
    table = build_slides("acquired", ["a", "b", "c", "d"])
    table["arm"] = np.where(table["acquired"].isin(["a", "b"]), "treated", "control")
    table["stripe"] = table["acquired"] + (table["y"] // 100).astype(str)
    assert list_slides(table) == ["a", "b", "c", "d"]


def test_read_input_asks_if_split_needs_two_columns():
    table = build_slides("acquired", range(4))
    table = table.assign(block=table["acquired"] // 2, spot=table["acquired"] % 2)
    table = table.drop(columns="acquired")
    with pytest.raises(AmbiguousInputError, match='no single one of "block", "spot"') as error:
        read_tables(table)
    assert list_slides(table, overlap=error.value.answers[0]) == ["0 0", "0 1", "1 0", "1 1"]
    assert pickle.loads(pickle.dumps(error.value)).answers == error.value.answers


def test_read_input_splits_at_object_number_restarts():
    table = build_slides("acquired", "abc", cell_count=40)
    table["Object"] = table.groupby("acquired").cumcount() + 1
    slides = read_tables(table.drop(columns="acquired")).cohort.slides
    assert list(slides["cells"]) == list(table.groupby("acquired").size())


def test_read_input_keeps_adjacent_fields_with_restarts():
    table = build_slides("acquired", range(3))
    table["Object"] = table.groupby("acquired").cumcount() + 1
    table["x"] += table.pop("acquired") * table["x"].max()
    assert list_slides(table) == ["cells"]


@pytest.mark.parametrize("slide_count", [2, 3, 12])
def test_read_input_asks_about_unexplained_overlap(slide_count):
    table = build_slides("acquired", range(slide_count), cell_count=1_500).drop(columns="acquired")
    with pytest.raises(AmbiguousInputError, match="no column separates them"):
        read_tables(table)
    assert list_slides(table, overlap="keep") == ["cells"]


@given(seeds, st.sampled_from([100, 600, 3_000]), st.integers(2, 8), st.booleans())
def test_read_input_never_splits_tissue_by_label(seed, cell_count, label_count, is_sorted):
    table = build_slide(seed, cell_count)
    labels = np.random.default_rng(seed).integers(label_count, size=len(table))
    table = table.assign(lineage=[f"type {label}" for label in labels], cell_id=table.index)
    assert list_slides(table.sort_values("lineage") if is_sorted else table) == ["cells"]


def test_read_input_asks_if_blocks_may_be_cell_types():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(0, 300, (400, 2)), columns=["x", "y"])
    table["lineage"] = np.repeat(["one", "two"], 200)
    table["CD3"] = random.lognormal(np.repeat([0, 3], 200))
    with pytest.raises(AmbiguousInputError, match="tissues or kinds of cell"):
        read_tables(table)


@pytest.mark.parametrize("slide_option", [None, "image"])
@pytest.mark.parametrize("labels", [("whole_cell", "nuclear"), ("Cell", "Nucleus")])
def test_read_input_drops_nuclear_rows(labels, slide_option):
    cells, notices = build_slides("image", "AB"), NoticeRecorder()
    table = pd.concat([cells.assign(part=labels[0]), build_nuclei(cells).assign(part=labels[1])])
    cohort = read_tables(table, progress=notices, slide=slide_option).cohort
    assert cohort.markers[np.argsort(cohort.input_rows), 0] == pytest.approx(cells["CD3"])
    assert f"{len(cells):,} rows" in notices.text


def test_read_input_asks_about_unknown_duplicate_rows():
    cells = build_slide()
    table = pd.concat([cells.assign(mask="large"), build_nuclei(cells).assign(mask="small")])
    with pytest.raises(AmbiguousInputError, match="almost the same position") as error:
        read_tables(table)
    assert error.value.answers == ("mask=large", "mask=small", "mask")
    assert len(read_tables(table, overlap="mask=Large").cohort) == len(cells)
    with pytest.raises(InputError, match=r'no row has "big" .* large, small'):
        read_tables(table, overlap="mask=big")


def test_read_input_reports_overlap_in_specified_slide():
    table, notices = build_slides("acquired", "ab").assign(sample="S1"), NoticeRecorder()
    assert list_slides(table, slide="sample", progress=notices) == ["S1"]
    assert 'slide "S1" lie on top of each other' in notices.text


@pytest.mark.real_data
def test_read_input_splits_real_cohort_with_unknown_slide_column():
    table = pd.read_parquet(COHORTS_DIRECTORY / "schurch_crc" / "cells.parquet").drop(
        columns="patient"
    )
    assert len(list_slides(table.rename(columns={"slide": "spot"}))) == 140


def test_read_input_merges_split_and_unsplit_tables():
    first = build_slides("acquired", "ab").assign(sample="S1")
    second = build_slides("acquired", "a").assign(sample="S2")
    slides = read_tables([first, second]).cohort.slides[["slide", "patient"]]
    assert slides.to_numpy().tolist() == [["S1 a", "S1"], ["S1 b", "S1"], ["S2", "S2"]]
