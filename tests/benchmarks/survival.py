"""Time the scan against lifelines, and a change of the split variable in Python and in Chromium.

    python tests/benchmarks/survival.py STUDY --covariates age,stage

No selection is repeated, so no timing is that of a cached panel.
"""

import argparse
import sys
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

from lifelines import CoxPHFitter
from lifelines.exceptions import ConvergenceError
from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parent.parent / "support"))
from browser_session import launch_browser, serve_directory, wait_for_render

# Importing the panel here keeps its import time out of the scan's timing.
import nicheboard.analysis.panels.survival.scan  # noqa: F401
from nicheboard.analysis import Study, panel
from nicheboard.analysis.results.abundances import SlideSet
from nicheboard.analysis.results.scan_features import get_scan_features

# Returns, for each of two panels, the milliseconds from the menu's change to its new figure.
MEASURE_CHANGE_SCRIPT = """async (variable) => {
    const menu = document.querySelector(".field-by select");
    const serialiseFirstTrace = (name) => {
        if (!document.querySelector(`#panel-${name} .cartesianlayer .scatterlayer`)) return null;
        const trace = document.querySelector(`#panel-${name} .js-plotly-plot`)._fullData[0];
        return JSON.stringify([trace.x, trace.y]);
    };
    const waitForNewFigure = async (name) => {
        const staleTraces = [null, serialiseFirstTrace(name)];
        while (staleTraces.includes(serialiseFirstTrace(name))) {
            await new Promise(requestAnimationFrame);
        }
        return performance.now() - start;
    };
    const start = performance.now();
    const durations = ["kaplan-meier", "cox"].map(waitForNewFigure);
    menu.value = variable;
    menu.dispatchEvent(new Event("change", { bubbles: true }));
    return Promise.all(durations);
}"""


def measure_milliseconds(function):
    start = time.perf_counter()
    function()
    return 1_000 * (time.perf_counter() - start)


def fit_lifelines_models(outcome, features):
    """Fit a Cox model for each column of `features`, without any permutation."""
    for feature in features.T:
        with suppress(ConvergenceError), warnings.catch_warnings(action="ignore"):
            CoxPHFitter().fit(outcome.assign(feature=feature / feature.std()), "time", "event")


def measure_scan(study_directory):
    scan_time = measure_milliseconds(lambda: panel(study_directory, "scan").table)
    study = Study(study_directory)
    slides = SlideSet.from_cohort(study.cohort)
    outcome = study.clinical.get_outcome(None, None, None).table
    outcome = outcome.loc[outcome.index.isin(slides.patients), ["time", "event"]]
    values = get_scan_features(study.read_run(), slides, {}).values
    values = values[slides.patients.get_indexer(outcome.index)]
    feature_count = len(panel(study, "scan").table)
    features = values[:, values.std(axis=0) > 0][:, :feature_count]

    lifelines_time = measure_milliseconds(lambda: fit_lifelines_models(outcome, features))
    subset_time = measure_milliseconds(lambda: panel(study, "scan", subset="cells > 200"))
    speedup = lifelines_time / scan_time
    print(f"{f'lifelines, {features.shape[1]} features':44}{lifelines_time:8.0f} ms")
    print(
        f"{'the scan, from the unopened study':44}{scan_time:8.0f} ms, {speedup:.0f} times faster"
    )
    print(f"{'the scan, regrouping a subset of slides':44}{subset_time:8.0f} ms")


def measure_variable_changes(study_directory, covariates):
    study = Study(study_directory)
    neighbourhood_count = len(panel(study, "density").table)
    variables = [f"CN {number}" for number in range(1, neighbourhood_count + 1)]
    variables += [name for name in study.clinical.variable_names if name not in covariates][:3]

    def build_figures(variable):
        panels = (
            panel(study, name, by=variable, covariates=covariates)
            for name in ("kaplan-meier", "cox")
        )
        return [result.figure for result in panels]

    build_figures("slide groups")  # warms the imports and the scan
    python_times = [measure_milliseconds(partial(build_figures, name)) for name in variables]
    with serve_directory(study_directory) as url, sync_playwright() as playwright:
        page = launch_browser(playwright).new_page(viewport={"width": 1366, "height": 900})
        query = "&".join(f"covariates={name}" for name in covariates)
        page.goto(f"{url}/study/{study.name}/survival?{query}")
        browser_times = []
        for variable in variables:
            wait_for_render(page)
            page.wait_for_timeout(500)
            browser_times.append(page.evaluate(MEASURE_CHANGE_SCRIPT, variable))
    curve_times, forest_times = zip(*browser_times, strict=True)

    print(f"\nA change of the split variable, adjusted for {', '.join(covariates) or 'nothing'}")
    for label, times in (
        ("both panels in Python", python_times),
        ("curves rendered in Chromium", curve_times),
        ("forest rendered in Chromium", forest_times),
    ):
        summary = f"median of {len(times)}; at most {max(times):.0f}"
        print(f"{label:44}{median(times):8.0f} ms ({summary})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--covariates", default="")
    options = parser.parse_args()
    measure_scan(options.study)
    measure_variable_changes(options.study, [])
    if options.covariates:
        measure_variable_changes(options.study, options.covariates.split(","))


if __name__ == "__main__":
    main()
