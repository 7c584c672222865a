"""Conventional names of the patient id column of a clinical table, in normalised form."""

from collections.abc import Collection
from typing import Final

from nicheboard.analysis.core.column_names import find_column

from ..column_roles import PATIENT_KEYS, SLIDE_KEYS

# TCGA and the GDC have a UUID or a shortened id under the other names, so these take precedence.
REGISTRY_KEYS: Final = ("bcrpatientbarcode", "casessubmitterid", "casesubmitterid")
CLINICAL_PATIENT_KEYS: Final = (*PATIENT_KEYS, *REGISTRY_KEYS, "submitterid", "subjid")
ROW_KEYS: Final = (*CLINICAL_PATIENT_KEYS, "id", *SLIDE_KEYS)


def find_registry_column(column_names: Collection[str]) -> str | None:
    """Return the column of patient barcodes in a table from TCGA or the GDC."""
    # By itself, "submitter_id" could be that of a laboratory.
    is_from_gdc = find_column(["caseid", "submitteridsamples"], column_names)
    return find_column([*REGISTRY_KEYS, *(["submitterid"] if is_from_gdc else [])], column_names)


def find_patient_column(column_names: Collection[str]) -> str | None:
    """Return the column that names each row's patient, judged by the column names alone."""
    return find_registry_column(column_names) or find_column(PATIENT_KEYS, column_names)
