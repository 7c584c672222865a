"""Parsing the value of `--settings`."""

import pytest

from nicheboard.analysis import InputError
from nicheboard.dashboard.cli.run_settings import parse_settings_json


def test_parse_settings_json_rejects_a_conflict_with_an_option():
    with pytest.raises(InputError, match='--seed 3 conflicts with "seed": 4 in --settings'):
        parse_settings_json('{"seed": 4}', {"seed": 3})


def test_parse_settings_json_accepts_agreement_with_an_option():
    assert parse_settings_json('{"seed": 3}', {"seed": 3, "device": "cpu"}) == {"seed": 3}


@pytest.mark.parametrize("text", ["[1]", "{", '{"out": "elsewhere"}'])
def test_parse_settings_json_rejects_what_is_not_a_setting(text):
    with pytest.raises(InputError, match="--settings"):
        parse_settings_json(text, {})


def test_run_command_names_the_flag_of_an_invalid_output_directory(
    call_cli, small_simulation, tmp_path
):
    cells_path, _ = small_simulation.write_files(tmp_path)
    status, _, stderr = call_cli("run", cells_path, "--out", tmp_path, "--method", "mean")
    assert status == 2
    assert stderr.endswith("Choose a new directory. (Option: --out)\n")
