"""Preview the inputs of a draft, and then create a study from it or update one."""

import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from nicheboard.analysis.config.input_options import CELL_OPTIONS, ColumnOptions
from nicheboard.analysis.config.run_options import TransferOptions
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.progress import NoticeRecorder, Progress
from nicheboard.analysis.data.competing_risks import is_overall_survival
from nicheboard.analysis.data.endpoints import Endpoint
from nicheboard.analysis.jobs.draft_options import AppliedRun
from nicheboard.analysis.jobs.drafts import DRAFT_RETENTION_HOURS, Draft
from nicheboard.analysis.jobs.scratch import ScratchCache
from nicheboard.analysis.jobs.spec import (
    JobImageOptions,
    JobInputFiles,
    JobSpec,
    RunPlan,
    TransferSpec,
)
from nicheboard.analysis.readers.cells.discovery import discover_sources
from nicheboard.analysis.readers.cells.source import SourceContents
from nicheboard.analysis.readers.clinical.endpoint_detection import DetectedEndpoints
from nicheboard.analysis.readers.clinical.patient_rows import PatientRows
from nicheboard.analysis.readers.clinical.previous_table import PreviousTable
from nicheboard.analysis.readers.clinical.reader import ClinicalReader, RawTables, read_raw_tables
from nicheboard.analysis.readers.clinical.slide_sheet import SlideMapping, SlideSheet
from nicheboard.analysis.readers.clinical.table_changes import TableChange, compare_tables
from nicheboard.analysis.results.finding_validation import build_source_context
from nicheboard.analysis.storage.clinical_history import (
    ClinicalVersion,
    list_clinical_versions,
    read_clinical_version,
    read_current_clinical,
    restore_clinical,
    update_clinical,
)
from nicheboard.analysis.storage.study import Study

from .attachments import join_to_study
from .cell_preview import CellPreview, build_cell_preview, join_clinical_inputs
from .transfer_checks import (
    match_cell_types,
    match_markers,
    select_endpoint,
    validate_finding_columns,
)

# Cohorts are read one at a time. That bounds the memory, and lets a second request use the cache.
_READ_LOCK = threading.Lock()


@dataclass(frozen=True)
class CellReview:
    """The columns, layers and embeddings of a draft's cells, and a `preview` or an `error`."""

    available_options: SourceContents = field(default_factory=SourceContents)
    preview: CellPreview | None = None
    error: InputError | None = None


@dataclass
class PatientReview:
    """The results of the steps of reading the clinical data, up to the first `error`.

    Attributes:
        table: the `rows`, merged into the `earlier` table of a study that has one.
        changes: what saving would change in that study.
        versions: the earlier tables that it can restore.
        tested_endpoint: the endpoint on which an applied run's finding would be tested.
        transfer_error: what the cohort lacks for that run or finding.
    """

    sheets: RawTables | None = None
    slide_sheet: SlideSheet | None = None
    slide_mapping: SlideMapping | None = None
    rows: PatientRows | None = None
    table: pd.DataFrame | None = None
    endpoints: DetectedEndpoints | None = None
    error: InputError | None = None
    notices: list[str] = field(default_factory=list)
    earlier: PreviousTable | None = None
    changes: list[TableChange] = field(default_factory=list)
    versions: list[ClinicalVersion] = field(default_factory=list)
    tested_endpoint: Endpoint | None = None
    transfer_error: InputError | None = None

    @property
    def has_update(self) -> bool:
        """Whether there is anything to save in a study."""
        return bool(self.rows or self.changes)


def inspect_draft_cells(draft: Draft, cache: ScratchCache) -> CellReview:
    """Read the draft's cells, unless `cache` has the result for the same files and options."""
    columns = draft.options.columns
    paths = draft.list_sources("cells")
    if not paths:
        return CellReview()
    key = repr((draft.compute_fingerprint("cells"), columns.model_dump(include=set(CELL_OPTIONS))))
    if isinstance(review := cache.get(key), CellReview):
        return review
    with _READ_LOCK:
        return cache.get_or_compute(
            key, lambda: _read_cell_review(paths, columns), DRAFT_RETENTION_HOURS * 3_600
        )


def inspect_draft_patients(
    draft: Draft, cells: CellPreview | Study | None, source_study: Study | None = None
) -> PatientReview:
    """Join the draft's clinical table and slide sheet to `cells`: a preview, or a study to update.

    If the draft applies a run of `source_study`, also check that the cohort has what that needs.
    """
    options = draft.options
    recorder = NoticeRecorder(Progress())
    review = PatientReview(notices=recorder.notices)
    try:
        if isinstance(cells, Study):
            review.versions = list_clinical_versions(cells)
            if options.restored_version is not None:
                restored_table = read_clinical_version(cells, options.restored_version)
                stored_table = read_current_clinical(cells)
                review.changes = (
                    compare_tables(stored_table, restored_table) if stored_table else []
                )
                return review
            reader = _join_draft_to_study(draft, cells, recorder)
        else:
            raw_tables = read_raw_tables(
                draft.get_source("clinical"), draft.get_source("slides"), options.columns
            )
            reader = join_clinical_inputs(cells, raw_tables, options.columns, recorder)
        _record_reader_steps(review, reader)
    except InputError as error:
        review.error = error
    if source_study and options.applied_run and isinstance(cells, CellPreview):
        try:
            _validate_cells(cells, source_study, options.applied_run)
            if not review.error:
                _validate_finding(review, cells, source_study, options.applied_run, options.columns)
        except InputError as error:
            review.transfer_error = error
    return review


def build_study_job_spec(
    draft: Draft, output_directory: Path, uid: str, cells: CellPreview, source_study: Study | None
) -> JobSpec:
    """Return the job that creates a study from `draft`, which may apply a run of `source_study`."""
    review = inspect_draft_patients(draft, cells, source_study)
    if error := review.error or review.transfer_error:
        raise error
    options = draft.options
    settings = RunSettings(transform=options.transform, method=options.method, batch=options.batch)
    frozen = None
    if source_study and (applied_run := options.applied_run):
        frozen = TransferSpec(
            study=source_study.directory,
            transfer=TransferOptions(run=applied_run.run, scale=options.scale),
            finding=applied_run.finding,
        )
        settings = source_study.read_manifest(applied_run.run).settings
    image_directory = draft.get_source("images")
    uses_channels = settings.method_spec.uses_images and image_directory
    channels = options.model_dump(include={"nuclear", "membrane"}) if uses_channels else {}
    files = JobInputFiles(
        cells=tuple(draft.list_sources("cells")),
        clinical=draft.get_source("clinical"),
        slide_sheet=draft.get_source("slides"),
        columns=options.columns,
        images=JobImageOptions(images=image_directory, pixel_size=options.pixel_size, **channels),
        draft=draft.directory,
    )
    return JobSpec(
        title=output_directory.name,
        output_directory=output_directory,
        uid=uid,
        files=files,
        plan=RunPlan(settings=settings),
        frozen=frozen,
    )


def apply_clinical_draft(draft: Draft, study: Study) -> str:
    """Update or restore the clinical table of `study`, and delete `draft`.

    Returns a description of the change for the audit log.
    """
    if (version := draft.options.restored_version) is not None:
        restore_clinical(study, version)
        action = f"restored version {version} of the clinical table"
    else:
        if not draft.get_source("clinical"):
            review = inspect_draft_patients(draft, study)
            if not review.has_update:
                raise review.error or InputError(
                    "There is nothing to save. Give a table, or change an endpoint."
                )
        reader = _join_draft_to_study(draft, study, Progress())
        is_merged = reader.previous_table is not None and reader.previous_table.is_merged
        update_clinical(study, reader.build_clinical_table, ignore_damage=not is_merged)
        action = f"{'updated' if is_merged else 'replaced'} the clinical table"
    draft.delete_files()
    return action


def _read_cell_review(paths: list[Path], columns: ColumnOptions) -> CellReview:
    contents = SourceContents()
    recorder = NoticeRecorder(Progress())
    try:
        with ExitStack() as temporary_files:
            sources = discover_sources(paths, columns, temporary_files, recorder)
            contents = sources[0].source.list_contents()
            return CellReview(contents, build_cell_preview(sources, columns, recorder))
    except InputError as error:
        return CellReview(contents, error=error)


def _join_draft_to_study(draft: Draft, study: Study, progress: Progress) -> ClinicalReader:
    options = draft.options
    clinical_path = draft.get_source("clinical")
    replace = clinical_path is not None and options.clinical_mode == "replace"
    return join_to_study(study, clinical_path, options.columns, progress, replace)


def _record_reader_steps(review: PatientReview, reader: ClinicalReader) -> None:
    """Copy the lazy steps of `reader` in order, so that an error leaves the earlier ones set."""
    review.sheets = reader.raw_tables
    review.earlier = reader.previous_table
    review.slide_sheet = reader.slide_sheet
    review.slide_mapping = reader.slide_mapping
    review.rows = reader.rows
    review.table = reader.table
    review.endpoints = reader.endpoints
    if review.earlier and review.endpoints:
        review.changes = compare_tables(review.earlier.clinical, review.endpoints.clinical)


def _validate_cells(cells: CellPreview, source_study: Study, applied_run: AppliedRun) -> None:
    manifest = source_study.read_manifest(applied_run.run)
    match_markers(manifest.markers, cells.markers, cells.empty_markers)
    if manifest.uses_cell_types:
        cell_type_names = source_study.cohort.cell_type_names
        match_cell_types(cell_type_names, cells.cell_types, cells.cell_type_counts)


def _validate_finding(
    review: PatientReview,
    cells: CellPreview,
    source_study: Study,
    applied_run: AppliedRun,
    columns: ColumnOptions,
) -> None:
    """Set `review.tested_endpoint`, or raise InputError if the cohort cannot test the finding."""
    finding, endpoints = applied_run.finding, review.endpoints
    if endpoints and finding.finding and not finding.finding_trait:
        outcome = build_source_context(source_study, applied_run.run, finding).outcome
        review.tested_endpoint = select_endpoint(
            outcome.endpoint.time,
            is_overall_survival(outcome),
            endpoints.clinical,
            columns,
            endpoints.unresolved,
        )
    slide_columns = [*cells.slides.columns, *cells.annotations, *cells.cell_types, *cells.markers]
    if review.slide_sheet:
        slide_columns += list(review.slide_sheet.annotations.columns)
    validate_finding_columns(finding, endpoints.clinical if endpoints else None, slide_columns)
