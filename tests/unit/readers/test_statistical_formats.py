"""SPSS, Stata and SAS tables."""

import re
import struct
from datetime import date
from types import SimpleNamespace

import exports
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from quick_runs import read_tables

from nicheboard.analysis import InputError, inspect
from nicheboard.analysis.readers.file_types import INPUT_PATH_PATTERN
from nicheboard.analysis.readers.tables.formats import open_table
from nicheboard.analysis.readers.tables.statistical_formats import find_catalog

WRITERS = {
    ".sav": pyreadstat.write_sav,
    ".zsav": lambda *args, **options: pyreadstat.write_sav(*args, compress=True, **options),
    ".dta": pyreadstat.write_dta,
    ".por": pyreadstat.write_por,
    ".xpt": pyreadstat.write_xport,
}
PATIENTS = [f"P{number}" for number in range(6)]


def write_table(path, columns, **options):
    WRITERS[path.suffix](pd.DataFrame(columns), path, **options)
    return path


def read_column(path, name):
    return open_table(path).read_table().columns[name].to_pylist()


@pytest.mark.parametrize("extension", WRITERS)
def test_read_input_accepts_the_format_for_every_table(tmp_path, extension):
    tables = {
        "cells": {"SLIDE": np.repeat(["A", "B"], 15), "X": exports.X, "Y": exports.Y}
        | {"CD3": exports.INTENSITIES[:, 0]},
        "slides": {"SLIDE": ["A", "B"], "PATIENT": [7.0, 8.0]},
        "clinical": {"PATIENT": [7.0, 8.0], "AGE": [61.0, 70.0]},
    }
    cells, slides, clinical = (
        write_table(tmp_path / f"{name}{extension}", tables[name]) for name in tables
    )
    input_data = read_tables(cells, clinical, slide_sheet=slides)
    assert input_data.cohort.markers[:, 0].tolist() == exports.INTENSITIES[:, 0].tolist()
    assert input_data.clinical.patients["AGE"].to_dict() == {"7": 61, "8": 70}


@pytest.mark.parametrize("extension", [*WRITERS, ".sas7bdat", ".sas7bcat"])
def test_upload_filter_accepts_format(extension):
    assert re.search(INPUT_PATH_PATTERN, f"trial/patients{extension}")


@pytest.mark.parametrize("extension", [".sav", ".zsav", ".dta"])
def test_value_labels_determine_the_event_coding(tmp_path, extension):
    columns = {"patient": PATIENTS, "OS_months": np.arange(6) + 3.5, "OS_status": [0, 0, 1] * 2}
    labels = {"OS_status": {0: "Dead", 1: "Alive"}}
    path = write_table(tmp_path / f"clinical{extension}", columns, variable_value_labels=labels)
    (endpoint,) = inspect(path).to_dict()["endpoints"]
    assert (endpoint["event_values"], endpoint["events"]) == (["Dead"], 4)


@pytest.mark.parametrize(
    ("codes", "labels", "expected"),
    [
        ([1, 2, 3, None], {1: "männlich", 2: "weiblich"}, ["männlich", "weiblich", "3", None]),
        ([0, 3, 5, 7, 10], {0: "No pain", 10: "Worst"}, [0, 3, 5, 7, 10]),
        ([61.5, 70, 999], {999: "Refused"}, ["61.5", "70", "Refused"]),
        ([61, 70, 0], {0: "Unknown"}, ["61", "70", "Unknown"]),
        (["m", "f"], {"m": "Male"}, ["Male", "f"]),
    ],
)
def test_open_table_applies_labels_except_to_measurements(tmp_path, codes, labels, expected):
    columns = {"patient": PATIENTS[: len(codes)], "value": codes}
    path = write_table(tmp_path / "a.sav", columns, variable_value_labels={"value": labels})
    assert read_column(path, "value") == expected


def test_open_table_masks_spss_missing_ranges(tmp_path):
    columns = {"patient": PATIENTS[:4], "age": [61, 97, 99, -1]}
    missing = {"age": [{"lo": 97, "hi": 99}, -1]}
    path = write_table(tmp_path / "a.sav", columns, missing_ranges=missing)
    assert read_column(path, "age") == [61, None, None, None]


def test_open_table_masks_stata_extended_missing_values(tmp_path):
    columns = {"patient": PATIENTS[:2], "age": [61, "a"]}
    options = {"missing_user_values": {"age": ["a"]}}
    assert read_column(write_table(tmp_path / "a.dta", columns, **options), "age") == [61, None]


@pytest.mark.parametrize("extension", WRITERS)
def test_open_table_reads_dates(tmp_path, extension):
    columns = {"PATIENT": PATIENTS[:2], "SURGERY": [date(2020, 3, 4), None]}
    path = write_table(tmp_path / f"a{extension}", columns)
    assert read_column(path, "SURGERY") == [date(2020, 3, 4), None]


@pytest.mark.parametrize(
    ("extension", "display"), [(".dta", "%tdnn/dd/CCYY"), (".xpt", "WORDDATE18")]
)
def test_open_table_reads_dates_with_a_custom_display_format(tmp_path, extension, display):
    columns = {"surgery": [float((date(2020, 3, 4) - date(1960, 1, 1)).days)]}
    path = write_table(tmp_path / f"a{extension}", columns, variable_format={"surgery": display})
    assert read_column(path, "surgery") == [date(2020, 3, 4)]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_open_table_decodes_a_transport_file(tmp_path, encoding):
    path = write_table(tmp_path / "a.xpt", {"SITE": ["########", "Rectum"]})
    path.write_bytes(path.read_bytes().replace(b"########", "Côlon".encode(encoding).ljust(8)))
    assert read_column(path, "SITE") == ["Côlon", "Rectum"]


@pytest.mark.parametrize("catalog_name", ["trial.sas7bcat", "formats.sas7bcat", "other.sas7bcat"])
def test_open_table_applies_the_labels_of_a_sas_catalog(tmp_path, monkeypatch, catalog_name):
    # pyreadstat writes neither format, so a Stata file and a dictionary stand in for them.
    def read_sas7bdat(path, **options):
        frame, metadata = pyreadstat.read_dta(path, **options)
        metadata.variable_to_label = {"sex": "sexf6"}
        return frame, metadata

    catalogs = {catalog_name: SimpleNamespace(value_labels={"SEXF": {1.0: "Male", 2.0: "Female"}})}
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", read_sas7bdat)
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path: (None, catalogs[path.name]))
    path = write_table(tmp_path / "a.dta", {"sex": [2.0, 1.0]}).rename(tmp_path / "trial.sas7bdat")
    assert read_column(path, "sex") == [2, 1]
    (tmp_path / catalog_name).touch()
    assert read_column(path, "sex") == ["Female", "Male"]


def test_find_catalog_rejects_several_candidates(tmp_path):
    for name in ("a.sas7bcat", "b.sas7bcat"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=r"Rename the right catalog to trial\.sas7bcat"):
        find_catalog(tmp_path / "trial.sas7bdat")


@pytest.mark.parametrize(
    ("row_count", "message"), [(2 * 10**8, "100,000,000 rows"), (9 * 10**7, "limit of 2 GB")]
)
def test_open_table_rejects_an_oversized_file_by_its_metadata(tmp_path, row_count, message):
    path = write_table(tmp_path / "a.sav", {name: [1.0] for name in "abcd"})
    content = bytearray(path.read_bytes())
    struct.pack_into("<i", content, 80, row_count)  # the header's number of cases
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        open_table(path)


@pytest.mark.parametrize("extension", [*WRITERS, ".sas7bdat"])
def test_open_table_names_a_damaged_file(tmp_path, extension):
    (path := tmp_path / f"a{extension}").write_bytes(np.random.default_rng(0).bytes(3_000))
    with pytest.raises(InputError, match=f"a{extension}: the file is damaged"):
        open_table(path)
