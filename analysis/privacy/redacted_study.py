"""A read-only wrapper of a study, for users who may not see single patients."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from nicheboard.analysis.config.defaults import MIN_GROUP_PATIENTS
from nicheboard.analysis.core.errors import PermissionDeniedError
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.data.endpoints import to_labels
from nicheboard.analysis.data.variable_coding import is_categorical
from nicheboard.analysis.readers.identifiers import find_identifying_columns
from nicheboard.analysis.storage.cohort_files import read_cell_annotations
from nicheboard.analysis.storage.notes import ClusterNames, RunDescription
from nicheboard.analysis.storage.run import Run
from nicheboard.analysis.storage.study import Study

from .id_redactor import IdRedactor, build_id_redactor

# Type checkers accept the wrapper wherever a `Study` is expected. At run time it inherits nothing.
if TYPE_CHECKING:
    _StudyInterface = Study
else:
    _StudyInterface = object

# The members of `Study` that are forwarded unchanged. A manifest lists source files and slides, so
# whatever prints those must pass them through `RedactedStudy.id_redactor`.
_PUBLIC_ACCESSORS = frozenset(
    {"directory", "gene_lists", "name", "read_manifest", "run_ids", "run_numbers", "uid"}
)


class RedactedStudy(_StudyInterface):
    """A study without its identifying columns, and with ids redacted from names.

    All cells and patients remain, so results equal those of the full study. It fails closed: a
    member of `Study` raises PermissionDeniedError unless it is redefined here or is listed in
    `_PUBLIC_ACCESSORS`.
    """

    is_redacted = True

    def __init__(self, study: Study) -> None:
        self._study = study

    @classmethod
    def from_study(cls, study: Study) -> RedactedStudy:
        """Return `study` wrapped, unless it already is."""
        return study if isinstance(study, cls) else cls(study)

    if not TYPE_CHECKING:  # type checkers would otherwise accept any attribute

        def __getattr__(self, name):
            if name in _PUBLIC_ACCESSORS:
                return getattr(self._study, name)
            if name.startswith("_") or not hasattr(Study, name):
                raise AttributeError(f"RedactedStudy has no attribute {name!r}.")
            raise PermissionDeniedError(
                f"This needs patient-level data (the study's {name}), which is not included."
            )

    @cached_property
    def id_redactor(self) -> IdRedactor:
        """The redactor for the ids of the study's patients and slides."""
        return build_id_redactor(self._study.cohort, self._study.clinical)

    @property
    def cohort(self) -> Cohort:
        """The cells and slides. Cell type names are redacted, as one can contain a patient id."""
        return _redact_cohort(self._study.cohort, self.id_redactor)

    def read_run(self, run_id: str | None = None) -> Run:
        """Return a run with its suggested names redacted, as they consist of cell type names."""
        return _redact_run(self._study.read_run(run_id), self._study.cohort, self.id_redactor)

    @cached_property
    def clinical(self) -> ClinicalTable | None:
        """The clinical table without identifying columns.

        It is None below `MIN_GROUP_PATIENTS` patients, as summaries would then disclose rows.
        """
        clinical = self._study.clinical
        if clinical is None or len(clinical.patients) < MIN_GROUP_PATIENTS:
            return None
        return _drop_identifying_columns(clinical, self._study.cohort, self.id_redactor)

    @property
    def withheld_traits(self) -> list[str]:
        """The clinical variables of the full study that `clinical` lacks."""
        full_table, redacted_table = self._study.clinical, self.clinical
        if not (full_table and redacted_table):
            return []
        retained_names = redacted_table.variable_names
        return [name for name in full_table.variable_names if name not in retained_names]

    @cached_property
    def slide_annotations(self) -> pd.DataFrame:
        """The slide-level annotations, without those that identify a slide or a patient."""
        table = self._study.slide_annotations
        patients = self.cohort.slides["patient"]
        identifying_columns = [
            name
            for name, labels in table.select_dtypes(exclude="number").items()
            if _is_identifying(labels, patients, self.id_redactor)
        ]
        return table.drop(columns=identifying_columns)

    @cached_property
    def cell_annotations(self) -> pd.DataFrame:
        """The categorical cell annotations, without those that identify a slide or a patient."""
        read_public_columns = _build_public_column_reader(self.cohort, self.id_redactor)
        return self._study.cell_annotations[self._study.read_cached(read_public_columns, "cohort")]

    def read_cluster_names(self, run_id: str) -> dict[str, ClusterNames]:
        """Return the users' names for a run's clusterings, with ids redacted."""
        return {
            key: self.id_redactor.redact_cluster_names(names)
            for key, names in self._study.read_cluster_names(run_id).items()
        }

    def read_run_description(self, run_id: str) -> RunDescription:
        """Return a run's redacted name. Its note is withheld."""
        description = self._study.read_run_description(run_id)
        name = self.id_redactor.redact_text(description.name)
        return description.model_copy(update={"name": name, "note": ""})


def _is_identifying(labels: pd.Series, patients: pd.Series, redactor: IdRedactor) -> bool:
    """Return whether a label contains an id, or most labels occur in a single patient."""
    patient_counts = patients.groupby(labels, observed=True).nunique()
    if any(redactor.contains_id(str(label)) for label in patient_counts.index):
        return True
    return patients.nunique() > 1 and (patient_counts == 1).mean() > 1 / 2


@lru_cache(maxsize=32)
def _build_public_column_reader(
    cohort: Cohort, redactor: IdRedactor
) -> Callable[[Path], list[object]]:
    """Return the same reader for the same ids, so that its pass over all cells is cached."""

    def read_public_columns(directory: Path) -> list[object]:
        patient_of_slide, _ = pd.factorize(cohort.slides["patient"])
        patients = pd.Series(patient_of_slide[cohort.slide_of_cell])
        return [
            name
            for name, values in read_cell_annotations(directory).items()
            if is_categorical(values) and not _is_identifying(values, patients, redactor)
        ]

    return read_public_columns


# If nothing is redacted, these return their argument itself, and so share its cached results.
@lru_cache(maxsize=32)
def _redact_cohort(cohort: Cohort, redactor: IdRedactor) -> Cohort:
    names = tuple(map(redactor.redact_text, cohort.cell_type_names))
    return cohort if names == cohort.cell_type_names else replace(cohort, cell_type_names=names)


@lru_cache(maxsize=32)
def _redact_run(run: Run, cohort: Cohort, redactor: IdRedactor) -> Run:
    return run if _redact_cohort(cohort, redactor) is cohort else redactor.redact_run(run)


@lru_cache(maxsize=32)
def _drop_identifying_columns(
    clinical: ClinicalTable, cohort: Cohort, redactor: IdRedactor
) -> ClinicalTable:
    endpoint_columns = {
        name for endpoint in clinical.endpoints for name in (endpoint.time, endpoint.event)
    }
    # Each patient, paired with their own id and with the id of each of their slides.
    id_pairs = {*cohort.slides[["patient", "slide"]].itertuples(index=False, name=None)}
    id_pairs |= {(patient, patient) for patient in cohort.patients}

    def is_identifying_column(name: str, column: pd.Series) -> bool:
        if name in clinical.identifier_columns:
            return True
        if find_identifying_columns([name], (), is_patient_table=True):
            return True
        labels = to_labels(column.dropna())
        if not pd.api.types.is_numeric_dtype(column):
            return any(redactor.contains_id(str(label)) for label in labels.unique())
        # A number can equal an id by chance, so most of them must be the patient's own.
        return 2 * sum(pair in id_pairs for pair in labels.items()) > len(labels)

    table = clinical.patients
    retained_columns = [
        name
        for name in table
        if name in endpoint_columns or not is_identifying_column(str(name), table[name])
    ]
    return replace(clinical, patients=table[retained_columns])
