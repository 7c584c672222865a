"""Check, before any work starts, that another cohort suits a trained run and its finding."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.config.run_options import FindingOptions
from nicheboard.analysis.config.selection import HETEROGENEITY
from nicheboard.analysis.core.arrays import IntArray
from nicheboard.analysis.core.column_names import normalise_name, resolve_column_name
from nicheboard.analysis.core.errors import (
    AmbiguousInputError,
    InputError,
    format_count,
    format_list,
)
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.data.competing_risks import is_overall_survival
from nicheboard.analysis.data.endpoints import Endpoint
from nicheboard.analysis.data.filter_conditions import (
    evaluate_conditions,
    format_conditions,
    parse_condition,
)
from nicheboard.analysis.data.variable_coding import is_categorical_by_default, to_categories
from nicheboard.analysis.readers.clinical.endpoint_detection import UnresolvedEndpoint

_MAX_UNKNOWN_TYPE_PROPORTION = 0.1
_CLINICAL_SOURCE = "The other cohort's clinical table"


def find_name_indices(names: Sequence[str], candidates: Sequence[str]) -> IntArray:
    """Return the index in `candidates` of each of `names`, or -1 if it has no unique match.

    An exact match is preferred. Otherwise case and punctuation are ignored, except for signs, so
    that "CD8+" never matches "CD8-".
    """

    def normalise_signed_name(name: str) -> str:
        suffix = "minus" if name.endswith("-") else ""
        return normalise_name(name.replace("+", "plus").removesuffix("-") + suffix)

    folded = pd.Series(range(len(candidates)), [normalise_signed_name(name) for name in candidates])
    folded_indices = folded[~folded.index.duplicated(keep=False)].to_dict()
    exact_indices = {name: index for index, name in enumerate(candidates)}
    indices = [
        exact_indices.get(name, folded_indices.get(normalise_signed_name(name), -1))
        for name in names
    ]
    return np.array(indices, int)


def find_empty_markers(cohort: Cohort) -> tuple[str, ...]:
    """Return the names of the markers that are missing in every cell."""
    if not isinstance(cohort.markers, np.ndarray):
        return ()
    empty_mask = np.isnan(np.fmax.reduce(cohort.markers))
    return tuple(cohort.marker_names[index] for index in np.flatnonzero(empty_mask))


def count_cell_types(cohort: Cohort) -> tuple[int, ...]:
    """Return the number of cells of each of `cohort.cell_type_names`."""
    if cohort.cell_types is None:
        return ()
    return tuple(np.bincount(cohort.cell_types, minlength=len(cohort.cell_type_names)).tolist())


def match_markers(
    required: Sequence[str], names: Sequence[str], empty_names: Collection[str]
) -> IntArray:
    """Return the index in a cohort's marker `names` of each marker in `required`.

    Raises:
        InputError: a required marker is absent, or is one of `empty_names`.
    """
    indices = find_name_indices(required, names)
    pairs = zip(required, indices, strict=True)
    if missing := [name for name, index in pairs if index < 0 or names[index] in empty_names]:
        raise InputError(
            f"The run needs {format_count(len(missing), 'marker')} that these cells lack: "
            f"{format_list(missing)}. They have {format_list(names) or 'none'}. Rename the "
            "markers to match, or retrain the first study without them."
        )
    return indices


def match_cell_types(
    known_types: Sequence[str], names: Sequence[str], cell_counts: Iterable[int]
) -> tuple[IntArray, str]:
    """Return the index in `known_types` of each of `names` (-1 if unknown), and a notice or "".

    Raises:
        InputError: there are no cell types, or too many cells are of unknown types.
    """
    if not names:
        raise InputError(
            "The run was trained on cell types, and these cells have none. Specify the cell type "
            "column.",
            options=["cell_type"],
        )
    indices = find_name_indices(names, known_types)
    unknown = [name for name, index in zip(names, indices, strict=True) if index < 0]
    proportion = np.average(indices < 0, weights=list(cell_counts))
    notice = (
        f"{proportion:.1%} of the cells are of types that the run does not know: "
        f"{format_list(unknown)}."
    )
    if proportion > _MAX_UNKNOWN_TYPE_PROPORTION:
        raise InputError(
            f"{notice} Name them as the first study does: {format_list(known_types, 30)}."
        )
    return indices, notice if unknown else ""


def select_endpoint(
    time_column: str,
    is_death: bool,
    clinical: ClinicalTable,
    columns: ColumnOptions,
    unresolved_endpoints: Iterable[UnresolvedEndpoint] = (),
) -> Endpoint:
    """Return the endpoint of `clinical` on which to test a finding.

    This is the endpoint specified in `columns`, or else the one most similar to the first study's.

    Args:
        time_column: the time column of the finding's endpoint in the first study.
        is_death: whether that endpoint was overall survival.
        unresolved_endpoints: the endpoints of `clinical` that need input from the user.

    Raises:
        AmbiguousInputError: there is no endpoint, or the best candidate is unresolved.
    """
    if columns.event:
        return clinical.endpoints[0]
    endpoint = clinical.find_similar_endpoint(time_column, is_death)
    is_same_kind = endpoint and is_overall_survival(clinical.outcomes[endpoint]) == is_death
    expected_name = normalise_name(time_column)
    if not (endpoint and normalise_name(endpoint.time) == expected_name):
        for unresolved in unresolved_endpoints:
            if normalise_name(unresolved.time) == expected_name or not is_same_kind:
                raise AmbiguousInputError(
                    f'The finding may be about "{unresolved.time}" here. {unresolved.reason} '
                    "Alternatively, specify the time and event columns of another endpoint.",
                    unresolved.option or "time",
                    options=["time", "event"],
                )
    if endpoint is None:
        raise AmbiguousInputError(
            f"The finding is about {time_column}, and no endpoint was recognised in the other "
            "cohort's clinical table. Specify its time and event columns.",
            "time",
            options=["event"],
        )
    return endpoint


def validate_finding_columns(
    finding: FindingOptions, clinical: ClinicalTable | None, slide_columns: Collection[str]
) -> None:
    """Raise if the cohort lacks a column that `finding` tests, adjusts for or filters by."""
    covariates = [name for name in finding.covariates if normalise_name(name) != HETEROGENEITY]
    conditions_by_option = {
        "where": finding.where,
        "finding_trait": tuple(filter(None, [finding.finding_trait])),
    }
    patients = clinical.patients if clinical else pd.DataFrame()
    subset_columns = [*slide_columns, *patients.columns]
    for text in finding.subset:
        parse_condition(text, subset_columns, "The other cohort's slides", "subset")
    if clinical is None:
        if required := [*covariates, *chain(*conditions_by_option.values())]:
            raise InputError(
                f"The finding needs {format_list(required)} from the other cohort's clinical "
                "table. Provide that table.",
                options=["clinical"],
            )
        return
    for name in covariates:
        _validate_covariate(patients, name)
    table = patients.assign(patient=patients.index)
    for option, texts in conditions_by_option.items():
        conditions = [
            parse_condition(text, list(table.columns), _CLINICAL_SOURCE, option) for text in texts
        ]
        if not evaluate_conditions(conditions, table.__getitem__, table.index).any():
            raise InputError(
                f"{_CLINICAL_SOURCE}: no patient has {format_conditions(conditions)}.",
                options=[option],
            )


def _validate_covariate(patients: pd.DataFrame, name: str) -> None:
    name = resolve_column_name(name, list(patients.columns), _CLINICAL_SOURCE, "covariates")
    column = patients[name]
    if column.isna().all():
        raise InputError(
            f'{_CLINICAL_SOURCE}: "{name}" is missing for every patient. Fill it in, or test the '
            "finding without it."
        )
    if is_categorical_by_default(column):
        to_categories(column)  # Raises if the column cannot be coded as categories.
