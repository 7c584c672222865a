"""The entry point of the `nicheboard` command."""

import sys

import typer

from nicheboard.analysis.config.option_flags import format_flag
from nicheboard.analysis.core.errors import InputError

from . import cohorts, exports, results, runs, servers, studies, team

_INPUT_ERROR_STATUS = 2

commands = typer.Typer(
    help="Find cellular neighbourhoods in spatial omics cohorts and relate them to survival.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in (servers, runs, results, cohorts, exports, studies, team):
    commands.add_typer(_module.commands)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Invalid input ends it with one message on stderr and exit status 2."""
    try:
        commands(arguments, prog_name="nicheboard")
    except InputError as error:
        typer.echo(f"Error: {error.format_message(format_flag)}", err=True)
        sys.exit(_INPUT_ERROR_STATUS)
    except OSError as error:
        typer.echo(f"Error: {error}. Check the path, its permissions and the free space.", err=True)
        sys.exit(_INPUT_ERROR_STATUS)
