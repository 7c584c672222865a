"""The commands that update a study's clinical table and other attachments, and undo that."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nicheboard.analysis.config.input_options import CLINICAL_OPTIONS, ColumnOptions, ImageOptions

from .options import StudyArgument, add_model_options, build_option, print_rows, split_name_lists

commands = typer.Typer()


@commands.command()
@add_model_options(ImageOptions)
@add_model_options(ColumnOptions, CLINICAL_OPTIONS)
def attach(
    study: StudyArgument,
    clinical: Annotated[
        Path | None, build_option("FILE", "A table to merge into the study's.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Drop the columns and patients that it lacks.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would change, and save nothing.")
    ] = False,
    gene_sets: Annotated[Path | None, build_option("FILE", "Gene sets, as GMT.")] = None,
    pairs: Annotated[Path | None, build_option("FILE", "A table of ligands and receptors.")] = None,
    **options: Any,
) -> None:
    """Attach newer clinical data, images, a scale or gene lists, without a new run."""
    from nicheboard.analysis import attach

    changes = attach(
        study,
        clinical,
        replace=replace,
        dry_run=dry_run,
        gene_sets=gene_sets,
        pairs=pairs,
        **split_name_lists(ColumnOptions, options),
    )
    if dry_run:
        typer.echo("Nothing was saved. To save this, leave out --dry-run.", err=True)
        return
    if changes:
        typer.echo(f"To get the earlier table back: nicheboard restore-clinical {study}", err=True)
    typer.echo(f"Saved. To see it: nicheboard serve {study}", err=True)


@commands.command("clinical-versions")
def list_clinical_versions(
    study: StudyArgument,
    delete: Annotated[
        int | None, typer.Option(metavar="N", help="Permanently delete this version.")
    ] = None,
) -> None:
    """List a study's earlier clinical tables, or delete one."""
    from nicheboard.analysis import delete_clinical_version, list_clinical_versions

    if delete is not None:
        delete_clinical_version(study, delete)
        typer.echo(f"Deleted version {delete}.", err=True)
        return
    rows = [
        (table.version, table.file_name, table.saved, table.patient_count, table.column_count)
        for table in list_clinical_versions(study)
    ]
    print_rows(("version", "file", "saved", "patients", "columns"), rows)


@commands.command()
def restore_clinical(
    study: StudyArgument,
    version: Annotated[
        int | None, typer.Argument(help="By default the latest earlier table.")
    ] = None,
) -> None:
    """Bring an earlier clinical table back. The present one is kept as a further version."""
    from nicheboard.analysis import restore_clinical

    changes = restore_clinical(study, version)
    typer.echo("\n".join([*map(str, changes), "Restored."]), err=True)
