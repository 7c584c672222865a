"""Panel tables written as CSV and as Excel workbooks."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nicheboard.analysis import InputError
from nicheboard.analysis.export.tables import write_csv, write_excel
from nicheboard.analysis.panels.panel import LazyTable, Panel
from nicheboard.analysis.results.context import AnalysisContext


def write_and_read_csv(table):
    buffer = io.BytesIO()
    write_csv(table, buffer)
    buffer.seek(0)
    return pd.read_csv(buffer, dtype=str, keep_default_na=False, header=None).to_numpy().tolist()


def test_write_csv_escapes_formulas():
    texts = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", "-2", "CD4+", "-"]
    escaped_texts = ["'=1+1", "'@SUM(A1)", "'+cmd|x", "'-2+3", "-2", "CD4+", "-"]
    table = pd.DataFrame({"=head": texts, "kind": pd.Categorical(texts), "number": -1.5})
    assert write_and_read_csv(table) == [
        ["'=head", "kind", "number"],
        *([text, text, "-1.5"] for text in escaped_texts),
    ]


@given(st.text("ab,;\"'\n é", min_size=1))
def test_write_csv_preserves_other_text(text):
    assert write_and_read_csv(pd.DataFrame({"a": [text], "b": [1]}))[1] == [text, "1"]


def test_write_excel_preserves_types_and_writes_no_formula_or_link(study):
    texts = ["=1+1", "{=1+1}", "http://example.org", "007", None]
    numbers = [0.1, np.inf, np.nan, -3, 2]
    table = pd.DataFrame({"=head": texts, "kind": pd.Categorical(texts), "number": numbers})
    table["count"] = pd.array([1, None, 3, 4, 5], "Int64")
    buffer = io.BytesIO()
    context = AnalysisContext.from_fields(study, {})
    write_excel(Panel("=2+2", table, caveats=["A caveat."]), context, buffer)

    table_sheet, notes_sheet = openpyxl.load_workbook(buffer).worksheets
    assert [list(column) for column in zip(*table_sheet.values, strict=True)] == [
        ["=head", *texts],
        ["kind", *texts],
        ["number", 0.1, "inf", None, -3, 2],
        ["count", 1, None, 3, 4, 5],
    ]
    cells = [cell for sheet in (table_sheet, notes_sheet) for row in sheet for cell in row]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None), ("n", None)}
    assert {"=2+2", "A caveat."} <= {cell.value for cell in cells}


def test_write_excel_rejects_long_table_before_building_it(study):
    long_panel = Panel("", LazyTable(2**20, pytest.fail))
    with pytest.raises(InputError, match="Save it as CSV"):
        write_excel(long_panel, AnalysisContext.from_fields(study, {}), io.BytesIO())
