"""Reading plain cell tables: file dialects, formats, marker options and error messages."""

import gzip
import re

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import read_tables, write_file

from nicheboard.analysis import InputError
from nicheboard.analysis.readers.tables.column_parser import ColumnParser
from nicheboard.analysis.readers.tables.table import wrap_data_frame

CLEAN = """slide,patient,cell_id,x,y,area,cell_type,CD3,CD20
01,007,1,1.5,1200.25,30,T cell,4.25,0
01,007,2,2.5,3,31,B cell,0.5,7.125
2,8,1,1.5,3,29,T cell,3,0.25
"""
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
DIALECTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "thousands": SEMICOLONS.replace("1200,25", "1.200,25"),
    "excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Cells of the trial, batch 2\n\n" + CLEAN,
    "padded title": "Cells,,,,,,,,\n,,,,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,,,,,\n\n"),
    "blank lines": CLEAN.replace("\n", "\n  \n,,\n"),
    "row names": re.sub(r"\n(?=.)", lambda match: f"\nr{match.start()},", CLEAN),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "other case": CLEAN.replace("slide,patient", "Slide,PATIENT").replace("x,y", "X,Y"),
}


def assert_matches_clean_table(input_data):
    cohort = input_data.cohort
    assert cohort.slides.to_numpy().tolist() == [["01", "007", 2], ["2", "8", 1]]
    assert cohort.positions.tolist() == [[1.5, 1200.25], [2.5, 3], [1.5, 3]]
    assert cohort.marker_names == ("CD3", "CD20")
    assert cohort.markers.tolist() == [[4.25, 0], [0.5, 7.125], [3, 0.25]]
    assert [cohort.cell_type_names[code] for code in cohort.cell_types] == [
        "T cell",
        "B cell",
        "T cell",
    ]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_read_input_accepts_text_dialect(tmp_path, dialect):
    assert_matches_clean_table(read_tables(write_file(tmp_path, DIALECTS[dialect])))


def test_read_input_gives_same_cohort_for_all_formats(tmp_path):
    frame = pd.read_csv(write_file(tmp_path, CLEAN), dtype={"slide": str, "patient": str})
    frame.to_parquet(tmp_path / "cells.parquet")
    (tmp_path / "cells.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    data = anndata.AnnData(frame[["CD3", "CD20"]].rename(index=str))
    data.obs = frame[["slide", "patient", "cell_type", "area"]].rename(index=str)
    data.obsm["spatial"] = frame[["x", "y"]].to_numpy()
    data.write_h5ad(tmp_path / "cells.h5ad")
    files = [tmp_path / f"cells.{extension}" for extension in ("parquet", "csv.gz", "h5ad")]
    for source in (frame, data, *files, [frame[:2], frame.iloc[2:, ::-1]]):
        assert_matches_clean_table(read_tables(source))
    assert list(data.obs) == ["slide", "patient", "cell_type", "area"]


def test_read_input_uses_obsm_embedding_as_markers():
    values = np.arange(12.0).reshape(4, 3)
    data = anndata.AnnData(np.ones((4, 9)), obsm={"spatial": values[:, :2], "X_scVI": values})
    np.testing.assert_array_equal(read_tables(data, embedding="X_scVI").cohort.markers, values)


def test_read_input_names_slides_after_files(tmp_path):
    files = [write_file(tmp_path, "x,y,CD3\n1,2,3\n", f"core{number}.csv") for number in (10, 9)]
    assert read_tables(files).cohort.slides["slide"].tolist() == ["core9", "core10"]


def test_read_input_keeps_ids_as_text(tmp_path):
    ids = ["1" * 29 + "2", "1" * 29 + "3", "NA", "1e5"]
    text = "case,x,y,CD3\n" + "".join(f"{patient},1,2,3\n" for patient in ids)
    assert set(read_tables(write_file(tmp_path, text)).cohort.patients) == set(ids)


def test_read_input_selects_requested_markers_and_stores_all(tmp_path):
    input_data = read_tables(write_file(tmp_path, CLEAN), markers=("cd20", "area"))
    assert input_data.marker_selection.names == ("area", "CD20")
    assert input_data.cohort.marker_names == ("area", "CD3", "CD20")


def test_read_input_keeps_ignored_columns_as_annotations(tmp_path):
    input_data = read_tables(write_file(tmp_path, CLEAN), ignore=("CD3", "cell_type"))
    assert input_data.marker_selection.names == ("CD20",)
    assert input_data.cohort.cell_types is None
    assert list(input_data.annotations) == ["cell_id", "area", "cell_type", "CD3"]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("", {}, "the file is empty"),
        ("\n\n", {}, "has no rows"),
        ("slide,x,y,CD3\n", {}, "has no rows"),
        (CLEAN.replace("0.5", "high"), {}, '"CD3" holds the text "high" in row 3'),
        (CLEAN, {"markers": ("CD3", "cell_type"), "cell_type": "area"}, 'the text "T cell"'),
        (CLEAN.replace("2.5", ""), {}, '"x" has no value in row 3'),
        (CLEAN.replace("2.5", "inf"), {}, '"x" has no value in row 3'),
        (CLEAN.replace("2,8", ",8"), {}, '"slide" has no value in row 4'),
        (CLEAN.replace("2,8", "01,8"), {}, '"01" has cells of the patients 007, 8'),
        (CLEAN.replace("CD20", "CD3"), {}, "several columns are named CD3"),
        (CLEAN[:-8], {}, "the header has 9 entries, but row 4 has 7"),
        ("x;y;CD3\n1.234;2;3\n", {}, '"1.234" in "x" could be a fraction'),
    ],
)
def test_read_input_reports_invalid_table(tmp_path, text, columns, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_tables(write_file(tmp_path, text), **columns)


@pytest.mark.parametrize(
    "name", ["cells.parquet", "cells.h5ad", "cells.csv", "cells.csv.gz", "a.xlsx"]
)
def test_read_input_names_corrupt_file(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(3_000))
    with pytest.raises(InputError, match=name):
        read_tables(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "columns", "message", "option"),
    [
        (CLEAN.replace(",y,", ",height,"), {}, "y position. Specify its column.", "y"),
        (CLEAN, {"slide": "slid"}, 'no column "slid". Did you mean slide?', "slide"),
        (CLEAN, {"markers": ("CD99x",)}, 'no column "CD99x".', "markers"),
    ],
)
def test_read_input_names_option_for_missing_column(tmp_path, text, columns, message, option):
    with pytest.raises(InputError, match=re.escape(message)) as error:
        read_tables(write_file(tmp_path, text), **columns)
    assert error.value.options == (option,)


def test_inspect_command_names_flag_for_missing_column(tmp_path, call_cli):
    status, _, stderr = call_cli("inspect", write_file(tmp_path, CLEAN), "--cell-type", "kind")
    assert status != 0
    assert "--cell-type" in stderr


def test_read_input_rejects_slide_in_two_files(tmp_path):
    with pytest.raises(InputError, match=r"in both a\.csv and b\.csv"):
        read_tables([write_file(tmp_path, CLEAN, name) for name in ("a.csv", "b.csv")])


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8),
    st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), ("\u00a0", ","), ("'", ".")]),
)
def test_parse_numbers_accepts_locale_separators(cents, separators):
    texts = [
        f"{amount / 100:,.2f}".translate({44: separators[0], 46: separators[1]}) for amount in cents
    ]
    numbers = ColumnParser(
        wrap_data_frame(pd.DataFrame({"a": texts}), "table").read_table()
    ).parse_numbers("a")
    assert numbers.values.tolist() == [amount / 100 for amount in cents]


@given(st.integers(0, 999), st.booleans())
def test_read_input_sorts_cells_canonically(seed, is_grouped):
    values = np.random.default_rng(seed).integers(0, [3, 12, 12, 2, 90], (300, 5))
    table = pd.DataFrame(values, columns=["slide", "x", "y", "cell_type", "CD3"])
    table = table.sort_values("slide", ignore_index=True) if is_grouped else table
    cohort = read_tables(table, overlap="keep", pixel_sizes=["same"]).cohort
    expected = table.sort_values(list(table.columns))
    assert list(cohort.input_rows) == list(expected.index)
    assert list(cohort.markers[:, 0]) == list(expected["CD3"])
