"""Attach a clinical table, images, a scale or gene lists to a study, without a new run."""

import os
from contextlib import nullcontext
from pathlib import Path

from nicheboard.analysis.config.input_options import CLINICAL_OPTIONS, ColumnOptions, ImageOptions
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.core.progress_bars import show_progress_bars
from nicheboard.analysis.readers.clinical.previous_table import PreviousTable
from nicheboard.analysis.readers.clinical.provenance import ENDPOINT_OPTIONS
from nicheboard.analysis.readers.clinical.raw_table import TableSource
from nicheboard.analysis.readers.clinical.reader import ClinicalReader, read_raw_tables
from nicheboard.analysis.readers.clinical.table_changes import TableChange, compare_tables
from nicheboard.analysis.readers.gene_lists import (
    MarkerLookup,
    read_gene_sets,
    read_ligand_receptor_pairs,
)
from nicheboard.analysis.readers.images.slide_images import read_imaging
from nicheboard.analysis.storage.clinical_history import read_current_clinical, update_clinical
from nicheboard.analysis.storage.study import Study, to_study


def attach(
    study: Study | str | os.PathLike[str],
    clinical: TableSource | None = None,
    *,
    replace: bool = False,
    dry_run: bool = False,
    gene_sets: str | os.PathLike[str] | None = None,
    pairs: TableSource | None = None,
    progress: Progress | None = None,
    **options: object,
) -> list[TableChange]:
    """Attach data to a study, and return the changes to its clinical table.

    `clinical` is merged into the study's table, or with `replace` takes its place. In both cases
    the earlier options still apply, and `restore_clinical` brings the earlier table back.
    `gene_sets` (GMT) and `pairs` replace the earlier ones. With `dry_run`, nothing is saved.

    Other keywords are those of `run` for the clinical table and the images, such as `time="OS"`.
    Those that define an endpoint also work without a new table.
    """
    study = to_study(study)
    columns = ColumnOptions.parse({name: options.pop(name, None) for name in CLINICAL_OPTIONS})
    images = ImageOptions.parse(options)
    updates_clinical = _has_clinical_update(clinical, columns, replace)
    updates_images = images != ImageOptions()
    if not (updates_clinical or updates_images) and gene_sets is None and pairs is None:
        raise InputError(
            "There is nothing to attach. Give a clinical table, images, a pixel size, gene sets "
            "or ligand-receptor pairs.",
            options=["clinical", "images", "pixel_size", "gene_sets", "pairs"],
        )
    with nullcontext(progress) if progress else show_progress_bars() as listener:
        # Everything is read before anything is saved.
        reader = None
        changes = []
        if updates_clinical:
            reader = join_to_study(study, clinical, columns, listener, replace)
            stored_table = reader.previous_table.clinical if reader.previous_table else None
            new_table = reader.build_clinical_table(stored_table)
            changes = compare_tables(stored_table, new_table) if stored_table else []
        gene_lists = _read_gene_lists(study, gene_sets, pairs, listener)
        with nullcontext() if dry_run else study.acquire_lock():
            if updates_images:
                imaging, image_files = read_imaging(study.cohort, study.imaging, images, listener)
                if not dry_run:
                    study.save_imaging(imaging, image_files)
            if gene_lists and not dry_run:
                study.save_gene_lists(**gene_lists)
            if reader and not dry_run:
                changes = update_clinical(study, reader.build_clinical_table, ignore_damage=replace)
        for change in changes:
            listener.report_notice(str(change))
    return changes


def join_to_study(
    study: Study,
    clinical: TableSource | None,
    columns: ColumnOptions,
    progress: Progress,
    replace: bool,
) -> ClinicalReader:
    """Join a newer clinical table, or new options for the stored one, to a study's patients."""
    stored_table = read_current_clinical(study, ignore_damage=replace)
    raw_tables = read_raw_tables(clinical, None, columns, stored_table)
    previous_table = PreviousTable(stored_table, is_merged=not replace) if stored_table else None
    return ClinicalReader(raw_tables, study.cohort.slides, None, columns, progress, previous_table)


def _has_clinical_update(
    clinical: TableSource | None, columns: ColumnOptions, replace: bool
) -> bool:
    """Return whether the clinical table changes. Raise if an option needs a missing `clinical`."""
    option_names = list(columns.model_dump(exclude_defaults=True))
    if replace:
        option_names.append("replace")
    file_options = [name for name in option_names if name not in ENDPOINT_OPTIONS]
    if clinical is None and file_options:
        raise InputError(
            f'The "{file_options[0]}" option applies to a new clinical table. Add the table.',
            options=[file_options[0], "clinical"],
        )
    return clinical is not None or bool(option_names)


def _read_gene_lists(
    study: Study,
    gene_sets: str | os.PathLike[str] | None,
    pairs: TableSource | None,
    progress: Progress,
) -> dict[str, object]:
    """Return the fields of `GeneLists` for which there is a new file."""
    markers = MarkerLookup(study.cohort.marker_names)
    gene_lists: dict[str, object] = {}
    if gene_sets is not None:
        gene_lists["sets"] = read_gene_sets(Path(gene_sets), markers, progress)
    if pairs is not None:
        gene_lists["pairs"] = read_ligand_receptor_pairs(pairs, markers, progress)
    return gene_lists
