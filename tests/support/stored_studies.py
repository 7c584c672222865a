"""The simulated studies that a released version stored, and the tables that it gave for them."""

import json
import shutil
from pathlib import Path

import pandas as pd

from nicheboard.analysis import table

RELEASED_DIRECTORY = Path(__file__).resolve().parent.parent / "stored" / "released"
# By study and case: the panel, and the fields of its selection.
TABLE_CASES = json.loads((RELEASED_DIRECTORY / "cases.json").read_text(encoding="utf-8"))


def copy_stored_studies(output_directory):
    """Copy the studies and their team database, so that no test changes the originals."""
    return shutil.copytree(RELEASED_DIRECTORY / "studies", output_directory / "studies")


def get_table_path(study_name, case):
    return RELEASED_DIRECTORY / "tables" / study_name / f"{case}.csv"


def format_table(studies_directory, study_name, case):
    """Return the CSV text of one case's table, with seven significant digits."""
    selection = dict(TABLE_CASES[study_name][case])
    result = table(studies_directory / study_name, selection.pop("panel"), **selection)
    return result.to_csv(index=False, float_format="%.7g", lineterminator="\n")


def read_expected_table(study_name, case):
    return pd.read_csv(get_table_path(study_name, case))
