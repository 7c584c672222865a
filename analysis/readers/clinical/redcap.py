"""REDCap exports: the data dictionary, visit and form status columns, and checkboxes."""

import re
from collections.abc import Collection, Iterator
from html import unescape
from typing import Final

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nicheboard.analysis.core.column_names import filter_by_pattern, find_column, normalise_name
from nicheboard.analysis.data.endpoints import to_labels

from ..tables.column_parser import ColumnParser
from ..tables.table import Table
from .missing_codes import MISSING_CODES

# Exports have either the fields' names or their labels.
_VISIT_COLUMN_PATTERN = "(redcap.)?(event.name|repeat.instrument|repeat.instance)"
STATUS_LABEL: Final = "Complete?"
_FIELD_NAME_COLUMNS = ("variablefieldname", "fieldname")
_CHOICE_COLUMNS = ("choicescalculationsorsliderlabels", "selectchoicesorcalculations")
# One column for each box: "chemo___1", or with labels "Chemotherapy (choice=Cisplatin)".
_CHECKBOX = re.compile(r"(?P<field>.+?)(___(?P<code>\w+)|\s*\(choice=(?P<label>.*)\))", re.DOTALL)
_UNCHECKED_VALUES = ("0", "Unchecked")
_MARKUP = re.compile(r"</?[a-zA-Z][^>]*>")
_CHOICE = re.compile(r"\s*([^,|]+?)\s*,\s*([^|]*?)\s*(?:\||$)")


def is_dictionary(column_names: Collection[str]) -> bool:
    """Return whether `column_names` are those of a data dictionary."""
    return bool(
        find_column(_FIELD_NAME_COLUMNS, column_names) and find_column(["formname"], column_names)
    )


def is_form_status(column_name: str, column_names: Collection[str]) -> bool:
    """Return whether `column_name` is the status column that ends each form of a raw export."""
    is_redcap = find_visit_columns(column_names) or "record_id" in column_names
    return column_name.endswith("_complete") and bool(is_redcap)


def find_visit_columns(column_names: Collection[str]) -> list[str]:
    """Return the event and repeat columns, which distinguish the rows of one patient."""
    return filter_by_pattern(_VISIT_COLUMN_PATTERN, column_names)


def is_export(table: Table, dictionary: Table | None) -> bool:
    """Return whether `table` is a REDCap export."""
    has_record_id = find_column(["recordid"], table.columns)
    return bool(dictionary is not None or has_record_id or find_visit_columns(table.columns))


def is_checkbox(column_name: str) -> bool:
    """Return whether `column_name` is that of one option of a checkbox field."""
    return bool(_CHECKBOX.fullmatch(column_name))


def find_checked_rows(column: pd.Series) -> pd.Series:
    """Return a mask of the rows in which the checkbox `column` is checked."""
    return column.notna() & ~to_labels(column).isin(_UNCHECKED_VALUES)


def find_marked_identifiers(column_names: Collection[str], dictionary: Table | None) -> list[str]:
    """Return the columns of the fields that the project's owner marked as identifiers.

    A column is named after its field or, in a labels export, after the field's label.
    """
    labels = _read_dictionary_column(dictionary, ["fieldlabel"])
    identifier_marks = _read_dictionary_column(dictionary, ["identifier"])
    fields = [
        field for field, mark in identifier_marks.items() if normalise_name(mark) in ("y", "yes")
    ]
    texts = [*fields, *(unescape(_MARKUP.sub("", labels.get(field, ""))) for field in fields)]
    marked_names = set(filter(None, map(normalise_name, texts)))

    def is_marked(column_name: str) -> bool:
        checkbox = _CHECKBOX.fullmatch(column_name)
        name = unescape(_MARKUP.sub("", checkbox["field"] if checkbox else column_name))
        # A long label can be cut short with an ellipsis.
        pattern = ".*".join(map(normalise_name, re.split(r"\.\.\.|…", name)))
        return bool(normalise_name(name)) and bool(filter_by_pattern(pattern, marked_names))

    return list(filter(is_marked, column_names))


def read_choices(dictionary: Table | None) -> dict[str, dict[str, str]]:
    """Return the label of each code, for the fields that have a single choice."""
    field_types = _read_dictionary_column(dictionary, ["fieldtype"])
    return {
        field: dict(_CHOICE.findall(choices))
        for field, choices in _read_dictionary_column(dictionary, _CHOICE_COLUMNS).items()
        if field_types.get(field) in ("radio", "dropdown")
    }


def apply_choice_labels(table: Table, dictionary: Table | None) -> Table:
    """Replace the codes of single-choice fields by labels, so that they are not read as numbers."""
    labelled_columns = {}
    for field, labels in read_choices(dictionary).items():
        if field in table.columns:
            codes = ColumnParser(table).parse_text(field).to_pylist()
            labelled_columns[field] = pa.array(
                [labels.get(code, code) for code in codes], pa.string()
            )
    return table.with_columns(labelled_columns)


def mask_unanswered_checkboxes(table: Table) -> Table:
    """Replace by nulls the zeros that REDCap exports for unanswered checkboxes.

    These are the checkboxes of a form that was never filled in, and those of a field with a
    missing data code. The columns of the form statuses and of such codes are dropped.
    """
    status_columns = [name for name in table.columns if is_form_status(name, table.columns)]
    checkboxes = {name: match for name in table.columns if (match := _CHECKBOX.fullmatch(name))}
    if not checkboxes:
        return table.drop_columns(status_columns)
    parser = ColumnParser(table)
    texts = pd.DataFrame({name: parser.parse_text(name).to_pylist() for name in table.columns})
    checked_masks = {name: find_checked_rows(texts[name]) for name in checkboxes}
    answered_mask = texts.notna().assign(**checked_masks)
    unanswered_masks = {name: np.zeros(len(table), bool) for name in checkboxes}

    for status_column, form_columns in _iter_forms(table, status_columns):
        # If no form is ever marked complete, only its other fields show that a form is empty.
        is_status_used = texts[status_column].isin(["1", "2"]).any()
        has_other_fields = not checkboxes.keys() >= set(form_columns)
        if is_status_used or has_other_fields:
            is_unfilled = texts[status_column].eq("0") & ~answered_mask[form_columns].any(axis=1)
            for name in checkboxes.keys() & form_columns:
                unanswered_masks[name] |= is_unfilled.to_numpy()

    code_columns = [name for name, checkbox in checkboxes.items() if _is_missing_code_box(checkbox)]
    for code_column in code_columns:
        for name, checkbox in checkboxes.items():
            if checkbox["field"] == checkboxes[code_column]["field"]:
                unanswered_masks[name] |= answered_mask[code_column].to_numpy()

    masked_columns = {
        name: pc.if_else(pa.array(mask), None, table.columns[name])
        for name, mask in unanswered_masks.items()
    }
    return table.with_columns(masked_columns).drop_columns([*status_columns, *code_columns])


def _iter_forms(table: Table, status_columns: Collection[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield the status column of each form, and the columns before it that belong to the form."""
    # The first column is the record id.
    _, *column_names = table.drop_columns(find_visit_columns(table.columns)).columns
    form_columns: list[str] = []
    for name in column_names:
        if name in status_columns:
            yield name, form_columns
            form_columns = []
        else:
            form_columns.append(name)


def _is_missing_code_box(checkbox: re.Match[str]) -> bool:
    """Return whether `checkbox` is a missing data code. OTH, for one, may be a valid choice."""
    codes = ("NI", "UNK", "NASK", "ASKU", "NAV", "NAVU", "MSK")
    names = {normalise_name(text) for code in codes for text in (code, MISSING_CODES[code])}
    return normalise_name(checkbox["code"] or checkbox["label"] or "") in names


def _read_dictionary_column(
    dictionary: Table | None, column_names: Collection[str]
) -> dict[str, str]:
    """Return the first of `column_names` that `dictionary` has, as a value for each field."""
    if dictionary is None:
        return {}
    field, column = (
        find_column(names, dictionary.columns) for names in (_FIELD_NAME_COLUMNS, column_names)
    )
    if not (field and column):
        return {}
    fields, entries = (
        ColumnParser(dictionary).parse_text(name).to_pylist() for name in (field, column)
    )
    return {name: entry for name, entry in zip(fields, entries, strict=True) if entry}
