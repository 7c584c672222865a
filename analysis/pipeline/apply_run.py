"""The `apply` workflow: label a new cohort with a frozen run, and store it as another study."""

import os
from collections.abc import Sequence
from pathlib import Path

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.config.run_options import FindingOptions, TransferOptions
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.intake.transfer_checks import select_endpoint, validate_finding_columns
from nicheboard.analysis.privacy.id_redactor import build_id_redactor
from nicheboard.analysis.readers.cells.discovery import CellInput
from nicheboard.analysis.readers.clinical.raw_table import TableSource
from nicheboard.analysis.results.finding_validation import (
    build_source_context,
    estimate_source_finding,
)
from nicheboard.analysis.storage.origin import FindingEstimate, RunOrigin
from nicheboard.analysis.storage.study import Study, is_study, to_study

from .cohort_alignment import (
    align_batches,
    align_cell_types,
    align_expression,
    align_position_scale,
    count_shared_slides,
    find_shifted_markers,
)
from .cohort_sources import CohortSources
from .pending_study import PendingStudy, read_pending_study
from .run_scope import open_run_scope


def apply(
    study: Study | str | os.PathLike[str],
    cells: CellInput | Sequence[CellInput],
    out: str | os.PathLike[str],
    clinical: TableSource | None = None,
    *,
    slide_sheet: TableSource | None = None,
    progress: Progress | None = None,
    uid: str | None = None,
    **options: object,
) -> Study:
    """Label another cohort with a frozen run of `study`, and store it in the directory `out`.

    Args:
        study: the study that holds the run, or its directory.
        cells, clinical, slide_sheet, progress, uid: as for `run`.
        out: the directory of the new cohort's study.
        **options: fields of `ColumnOptions`, `ImageOptions`, `TransferOptions` and
            `FindingOptions`, such as `finding="CN 3", k=8`.

    Raises:
        InputError: the cohort lacks what the run or the finding needs.
    """
    source_study = to_study(study)
    sources = CohortSources.from_options(cells, clinical, slide_sheet, options)
    finding = FindingOptions.pop_from_options(options)
    transfer = TransferOptions.parse(options)
    return apply_run(source_study, sources, Path(out), transfer, finding, progress, uid)


def apply_run(
    study: Study,
    sources: CohortSources,
    output_directory: Path,
    transfer: TransferOptions,
    finding: FindingOptions,
    progress: Progress | None = None,
    uid: str | None = None,
) -> Study:
    """Label a cohort with a frozen run of `study`. This is `apply` with validated options."""
    source_context = build_source_context(study, transfer.run, finding)
    source_run = source_context.run
    manifest = source_run.manifest
    estimate = estimate_source_finding(source_context, finding)
    if output_directory.resolve() == study.directory:
        raise InputError(
            "The other cohort needs a study of its own. Specify a new output directory.",
            options=["out"],
        )
    with open_run_scope(progress, study.directory, output_directory) as checkpoints:
        progress = checkpoints.progress
        pending_study = read_pending_study(output_directory, sources, progress)
        cohort = pending_study.input_data.cohort
        expression = align_expression(cohort, source_run, progress)
        event = None
        if estimate is not None:
            event = _validate_finding(pending_study, finding, estimate, sources.columns, progress)
        scale, spacing_ratio = align_position_scale(
            cohort, pending_study.imaging, study, transfer.scale, progress
        )
        model_source = expression.values
        if manifest.uses_cell_types:
            model_source = align_cell_types(cohort, study.cohort.cell_type_names, progress)
        batches = align_batches(pending_study.build_slide_table, manifest.settings.batch, progress)

        # Text that users wrote is copied to the new study, without the source cohort's ids.
        redactor = build_id_redactor(study.cohort, study.clinical)
        cluster_names = {
            key: redactor.redact_cluster_names(names)
            for key, names in source_context.saved_names.items()
        }
        finding_name = finding.finding and redactor.redact_text(finding.finding)
        if estimate is not None:
            subject = redactor.redact_text(estimate.subject)
            estimate = estimate.model_copy(update={"subject": subject})
        origin = RunOrigin(
            study=study.name,
            run=manifest.id,
            simulated=study.cohort.simulated,
            event=event,
            scale=scale,
            spacing=spacing_ratio,
            shifted=find_shifted_markers(expression, source_run, progress),
            shared_slides=count_shared_slides(cohort, study.cohort),
            finding=finding.model_copy(update={"k": source_context.k, "finding": finding_name}),
            estimate=estimate,
        )

        from .inference import run_inference  # imports torch

        run = run_inference(
            source_context,
            cohort,
            expression,
            model_source,
            batches,
            pending_study.input_data.compute_file_hashes(),
            origin,
            transfer.device,
            pending_study.select_checkpoints(checkpoints),
        )
        return pending_study.save_with_run(redactor.redact_run(run), progress, cluster_names, uid)


def _validate_finding(
    pending_study: PendingStudy,
    finding: FindingOptions,
    estimate: FindingEstimate,
    columns: ColumnOptions,
    progress: Progress,
) -> str | None:
    """Check that the new cohort can test `finding`. Return its event column, if the user set it."""
    input_data, directory = pending_study.input_data, pending_study.study_directory
    clinical = input_data.clinical
    slide_columns = [*pending_study.build_slide_table().columns, *input_data.cohort.cell_type_names]
    if is_study(directory):
        existing_study = Study(directory)
        clinical = clinical or existing_study.clinical
        slide_columns += list(existing_study.slide_annotations.columns)
    validate_finding_columns(finding, clinical, slide_columns)
    if clinical is None or finding.finding_trait:
        return None
    endpoints = input_data.patients.endpoints
    unresolved = endpoints.unresolved if endpoints else ()
    endpoint = select_endpoint(estimate.against, estimate.of_death, clinical, columns, unresolved)
    progress.report_notice(
        f'The finding will be tested on "{endpoint.time}" and "{endpoint.event}".'
    )
    return endpoint.event if columns.event else None
