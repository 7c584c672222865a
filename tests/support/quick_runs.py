"""Small cohorts and quick runs for the tests."""

import socket
import subprocess
import sys

from nicheboard.analysis import Progress, run
from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.panels.catalogue import PANELS
from nicheboard.analysis.panels.spec import Dependency
from nicheboard.analysis.readers.input_data import read_input

COMMAND = [sys.executable, "-P", "-c", "from nicheboard.dashboard.cli import main; main()"]
MULTI_RUN_PANELS = {"runs", "agreement", "losses", "validation", "unfamiliar"}
POPULATION_PANELS = {
    name for name, spec in PANELS.items() if Dependency.POPULATIONS in spec.dependencies
}
QUICK_SETTINGS = {"training": {"steps": 3, "batch_rows": 8, "repeats": 2}, "scan": {"max_k": 6}}


class NoticeRecorder(Progress):
    def __init__(self):
        self.text = ""

    def report_notice(self, text):
        self.text += text + "\n"


def run_quickly(cells, out, clinical=None, **options):
    return run(cells, out, clinical, **{"progress": Progress(), **QUICK_SETTINGS, **options})


def read_tables(cells, clinical=None, progress=None, slide_sheet=None, **columns):
    return read_input(
        cells, clinical, ColumnOptions(**columns), progress or Progress(), slide_sheet
    )


def write_file(directory, text, name="cells.csv"):
    (directory / name).parent.mkdir(parents=True, exist_ok=True)
    (directory / name).write_bytes(text.encode())
    return directory / name


def run_command(*arguments):
    """Run the command in a fresh process."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
