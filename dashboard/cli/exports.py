"""The commands that write a report, list saved views, and pack or unpack a study."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nicheboard.analysis.config.run_options import ReportContents
from nicheboard.analysis.config.selection import Selection

from .options import StudyArgument, add_model_options, print_rows, split_name_lists

commands = typer.Typer()

OutputOption = Annotated[
    Path, typer.Option("-o", "--output", metavar="FILE", help="The file to write.")
]
IdsCheckedOption = Annotated[
    bool,
    typer.Option("--ids-checked", help="Confirm that the listed numbers are not ids."),
]


@commands.command()
@add_model_options(Selection)
@add_model_options(ReportContents, ("title", "panels", "views"))
def report(
    study: StudyArgument,
    output: OutputOption,
    patients: Annotated[
        bool, typer.Option("--patients", help="Include ids, single slides and cells.")
    ] = False,
    ids_checked: IdsCheckedOption = False,
    **options: Any,
) -> None:
    """Write one HTML file that works offline: by default the usual panels and all saved views."""
    from nicheboard.analysis.export.report.document import report

    report(
        study,
        output,
        patients=patients,
        ids_checked=ids_checked,
        **split_name_lists(ReportContents, split_name_lists(Selection, options)),
    )
    disclosure = "holds patient-level data" if patients else "holds no patient-level data"
    typer.echo(f"Saved {output}. It {disclosure}.", err=True)


@commands.command()
def views(study: StudyArgument) -> None:
    """List a study's saved views."""
    from nicheboard.analysis import Study

    rows = [
        (view.id, view.title, view.selection.run, ",".join(view.panels))
        for view in Study(study).views
    ]
    print_rows(("id", "title", "run", "panels"), rows)


@commands.command()
def pack(study: StudyArgument, output: OutputOption) -> None:
    """Write a whole study as one zip file, which another installation opens."""
    from nicheboard.analysis import pack

    pack(study, output)
    typer.echo(f"Saved {output}. It holds all the study's patient data.", err=True)


@commands.command()
def unpack(
    archive: Annotated[Path, typer.Argument(help="A study's archive.")],
    out: Annotated[Path, typer.Option(metavar="STUDY", help="A new directory.")],
) -> None:
    """Create a study from an archive. Nothing in the archive is executed."""
    from nicheboard.analysis import unpack

    unpack(archive, out)
    typer.echo(f"Saved. To explore it: nicheboard serve {out}", err=True)
