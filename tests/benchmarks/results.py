"""Time a study's commands, first page, panels and tables, and list them from the slowest.

    python tests/benchmarks/results.py STUDY [--slowest 15]

A command is a fresh process. A panel is timed in this one, with its figure, at a k that nothing has
used yet, and its table is then written as CSV. `dashboard.py` times the pages in a browser.
"""

import argparse
import io
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parent.parent / "support"))
from browser_session import launch_browser, serve_directory, wait_for_render
from quick_runs import COMMAND

from nicheboard.analysis import InputError, Study
from nicheboard.analysis.export.tables import write_csv
from nicheboard.analysis.panels.catalogue import PANELS, build_named_panel, import_panel_modules
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.neighbourhoods import get_neighbourhood_clustering


def measure_commands(study, scratch_directory):
    commands = [
        ["--help"],
        ["table", study, "composition"],
        *(
            ["table", study, "cells", "-o", f"cells.{extension}"]
            for extension in ("csv", "parquet")
        ),
        ["table", study, "slides", "-o", "slides.xlsx"],
        ["report", study, "-o", "report.html"],
        ["report", study, "--patients", "-o", "patients.html"],
        ["export", study, "-o", "cells.h5ad"],
        ["pack", study, "-o", "study.zip"],
        ["unpack", "study.zip", "--out", "unpacked"],
    ]
    for arguments in commands:
        start = time.perf_counter()
        subprocess.run(
            [*COMMAND, *arguments], cwd=scratch_directory, check=True, capture_output=True
        )
        yield (
            " ".join(argument for argument in arguments if argument != study),
            time.perf_counter() - start,
        )


def measure_first_page(study):
    with sync_playwright() as playwright:
        page = launch_browser(playwright).new_page()
        start = time.perf_counter()
        with serve_directory(study) as url:
            page.goto(url)
            wait_for_render(page)
            yield "serve, until its first page is drawn", time.perf_counter() - start


def measure_panels(study):
    import_panel_modules()
    for index, name in enumerate(PANELS):
        get_neighbourhood_clustering.cache_clear()
        context = AnalysisContext.from_fields(study, {"k": 6 + index % 15})
        start = time.perf_counter()
        with suppress(InputError):
            panel = build_named_panel(context, name)
            _ = panel.figure
            yield f"panel {name}", time.perf_counter() - start
            start = time.perf_counter()
            write_csv(panel.table, io.BytesIO())
            yield f"its table: {name}", time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--slowest", type=int)
    options = parser.parse_args()
    study_directory = options.study.resolve()
    with tempfile.TemporaryDirectory() as scratch_directory:
        groups = (
            [
                *measure_commands(study_directory, scratch_directory),
                *measure_first_page(study_directory),
            ],
            list(measure_panels(Study(study_directory))),
        )
    for times in groups:
        for name, seconds in sorted(times, key=lambda pair: -pair[1])[: options.slowest]:
            print(f"{name:50}{seconds:7.2f} s")
        print()


if __name__ == "__main__":
    main()
