"""Generate a command's options from the fields of a model, so that the two stay consistent."""

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer
from pydantic.fields import FieldInfo

from nicheboard.analysis.config.frozen_model import NAME_LIST_METAVAR, FrozenModel
from nicheboard.analysis.config.option_flags import format_flag

type Command = Callable[..., None]
StudyArgument = Annotated[Path, typer.Argument(help="A study directory.")]

# A comma outside brackets. inForm has commas within the brackets of its column names.
_SEPARATOR_PATTERN = re.compile(r",(?![^(]*\))")


def build_option(metavar: str, description: str) -> Any:
    """Return the `Annotated` metadata of an option that is named after its parameter."""
    return typer.Option(metavar=metavar, help=description)


def add_model_options(
    model: type[FrozenModel], field_names: Iterable[str] = ()
) -> Callable[[Command], Command]:
    """Return a decorator that adds an option for each of `field_names`; by default every field.

    The values reach the command's `**` parameter as text. A list's option can be repeated.
    """

    def add_options(command: Command) -> Command:
        parameters = [
            parameter
            for parameter in inspect.signature(command).parameters.values()
            if parameter.kind != parameter.VAR_KEYWORD
        ]
        for name in field_names or model.model_fields:
            parameters.append(_build_parameter(name, model.model_fields[name]))
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return add_options


def split_name_lists(model: type[FrozenModel], options: dict[str, Any]) -> dict[str, Any]:
    """Return `options`, with the comma-separated values of the name lists of `model` split."""
    return options | {
        name: _split_names(options[name] or ())
        for name, field in model.model_fields.items()
        if field.title == NAME_LIST_METAVAR and name in options
    }


def print_rows(column_names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write `rows` to stdout as CSV, like every other table."""
    import pandas as pd

    from nicheboard.analysis.export.tables import write_csv

    write_csv(pd.DataFrame(list(rows), columns=list(column_names), dtype=str), sys.stdout.buffer)
    sys.stdout.flush()


def _build_parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    value_type: Any = list[str] | None if get_origin(field.annotation) is tuple else str | None
    option = typer.Option(format_flag(name), metavar=field.title, help=field.description)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[value_type, option]
    )


def _split_names(texts: Iterable[str]) -> list[str]:
    names = (name.strip() for text in texts for name in _SEPARATOR_PATTERN.split(text))
    return [name for name in names if name]
