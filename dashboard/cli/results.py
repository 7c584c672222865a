"""The commands that write a run's tables and labels, and that name its clusters."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.core.errors import InputError

from .options import StudyArgument, add_model_options, build_option, split_name_lists

commands = typer.Typer()

# The fields of `Selection` that identify one clustering.
_CLUSTERING_FIELDS = ("run", "level", "unit", "k")


@commands.command()
@add_model_options(Selection)
def table(
    study: StudyArgument,
    name: Annotated[str, typer.Argument(help="A panel, such as cells, slides, cox or scan.")],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help=".csv, .xlsx or .parquet.")
    ] = None,
    **options: object,
) -> None:
    """Write a panel's table as CSV. Its sentence and caveats go to stderr."""
    from nicheboard.analysis.export.tables import save_table, write_csv
    from nicheboard.analysis.panels.catalogue import build_named_panel
    from nicheboard.analysis.results.context import AnalysisContext

    context = AnalysisContext.from_fields(study, split_name_lists(Selection, options))
    panel = build_named_panel(context, name)
    if output:
        save_table(panel, context, output)
    else:
        write_csv(panel.table, sys.stdout.buffer)
        sys.stdout.flush()
    notes = [context.describe_clustering(), panel.sentence, *panel.left_out, *panel.caveats]
    typer.echo("\n".join(notes), err=True)


@commands.command()
@add_model_options(Selection, (*_CLUSTERING_FIELDS, "groups", "resolution"))
def export(
    study: StudyArgument,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="An .h5ad file.")],
    **options: Any,
) -> None:
    """Write the cells with their labels at every level, and their embedding, as AnnData."""
    from nicheboard.analysis.export.annotated_data import save_anndata
    from nicheboard.analysis.results.context import AnalysisContext

    context = AnalysisContext.from_fields(study, options)
    save_anndata(context, output)
    typer.echo(f"{context.describe_clustering()} Saved {output}.", err=True)


@commands.command()
@add_model_options(Selection, (*_CLUSTERING_FIELDS, "resolution"))
def rename(
    study: StudyArgument,
    numbers: Annotated[list[int], typer.Argument(help="Neighbourhoods, such as 3 for CN 3.")],
    name: Annotated[
        str | None, build_option("TEXT", 'Their name; "" restores the suggestion.')
    ] = None,
    class_name: Annotated[
        str | None, typer.Option("--class", metavar="TEXT", help='Their class; "" is none.')
    ] = None,
    population: Annotated[
        bool, typer.Option("--population", help="The numbers are populations.")
    ] = False,
    **clustering: Any,
) -> None:
    """Name neighbourhoods or populations, or assign neighbourhoods to a class."""
    from nicheboard.analysis import rename

    if name is None and class_name is None:
        raise InputError("There is nothing to save. Give --name, --class or both.")
    names = {} if name is None else dict.fromkeys(numbers, name)
    classes = {} if class_name is None else dict.fromkeys(numbers, class_name)
    if population and classes:
        raise InputError("Populations have names, and no classes. Leave out --class.")
    if population:
        rename(study, populations=names, **clustering)
    else:
        rename(study, names, classes, **clustering)
    table_name = "populations" if population else "names"
    typer.echo(f"Saved. To list them: nicheboard table {study} {table_name}", err=True)
