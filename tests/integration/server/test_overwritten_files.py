"""The server survives files that are truncated or restored while it has them memory-mapped."""

import json
import os
import signal
import subprocess
import sys

import pytest
from paths import TESTS_DIRECTORY
from stored_studies import copy_stored_studies
from study_files import SECOND_RUN, truncate_file

from nicheboard.analysis import Study, table
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings

SUPPORT_DIRECTORY = TESTS_DIRECTORY / "support"
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="a mapped file cannot shrink")


@pytest.fixture
def study(tmp_path):
    return Study(copy_stored_studies(tmp_path) / "cellohood")


def run_scenario(study, scenario):
    command = [sys.executable, SUPPORT_DIRECTORY / "overwrite_during_request.py"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(SUPPORT_DIRECTORY), *sys.path])}
    return subprocess.run(
        [*command, study.directory, scenario],
        capture_output=True,
        text=True,
        env=environment,
        timeout=600,
    )


def get_responses(study, scenario):
    process = run_scenario(study, scenario)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def test_server_answers_correctly_during_a_restore(study):
    first_response, _, later_response = get_responses(study, "restored")
    assert first_response == later_response
    status, text = first_response
    assert status == 200
    assert all(name in text for name in table(study, "names", k=13)["name"])


def test_server_reports_a_file_truncated_during_a_request(study):
    statuses, texts = zip(*get_responses(study, "truncated"), strict=True)
    assert "is damaged" in texts[0]
    assert statuses == (400, 200, 200)  # that request, the health check, and one after the restore


def test_server_does_not_store_the_result_of_a_torn_read(study):
    expected = table(study, "cells", k=13)["neighbourhood"]
    assert get_responses(study, "naming")[0][0] == 200
    assert study.read_cluster_names(SECOND_RUN)["cell.75.13"].names[0] == "Nest"
    assert table(study, "cells", k=13)["neighbourhood"].equals(expected)


def test_sigbus_handler_lets_a_fault_outside_a_study_end_the_process(study):
    assert run_scenario(study, "foreign").returncode == -signal.SIGBUS


def test_server_reports_a_file_truncated_between_requests(study):
    client = create_app(ServerSettings(folder=study.directory.parent)).server.test_client()
    assert client.get("/study/cellohood/table/cells.csv").status_code == 200
    truncate_file(study.directory / "cohort" / "positions.npy")
    assert "is damaged" in client.get("/study/cellohood/table/cells.csv").text
