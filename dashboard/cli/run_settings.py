"""Combine the `--settings` option of `nicheboard run` with its other options."""

import json
from collections.abc import Mapping
from typing import Any

import typer
from pydantic import TypeAdapter, ValidationError

from nicheboard.analysis.config.option_flags import format_flag
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.errors import InputError, format_list


def parse_run_settings(context: typer.Context, settings_json: str) -> RunSettings:
    """Return the settings from `settings_json` and from the command's options that are settings."""
    options = {
        name: value for name, value in context.params.items() if name in RunSettings.model_fields
    }
    explicit_options = {
        name: value
        for name, value in options.items()
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE"
    }
    return RunSettings.from_preset(**options | parse_settings_json(settings_json, explicit_options))


def parse_settings_json(text: str, explicit_options: Mapping[str, object]) -> dict[str, Any]:
    """Parse the value of `--settings` into overrides for `RunSettings.from_preset`.

    Raises:
        InputError: a key is not a setting, or its value contradicts `explicit_options`, which
            are the options that were written on the command line.
    """
    try:
        overrides = TypeAdapter(dict[str, Any]).validate_json(text)
    except ValidationError:
        raise InputError('--settings takes a JSON object, such as {"mean_bag_size": 8}.') from None
    valid_keys = list(RunSettings.get_keys().values())
    for key, value in overrides.items():
        if key not in valid_keys:
            raise InputError(
                f'--settings has no key "{key}". Its keys are '
                f"{format_list(valid_keys, len(valid_keys))}."
            )
        if explicit_options.get(key, value) != value:
            raise InputError(
                f'{format_flag(key)} {explicit_options[key]} conflicts with "{key}": '
                f"{json.dumps(value)} in --settings. Remove one of the two."
            )
    return overrides
