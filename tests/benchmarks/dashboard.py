"""Time a change of level or k on each page, from the click to the last render, in Chromium.

    python tests/benchmarks/dashboard.py STUDY [STUDY...] [--pages tissue,survival]

Each page gets a fresh server, so that no clustering or panel is already cached.
The last rows are a pan of the largest slide, and the largest response that was seen.
"""

import argparse
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parent.parent / "support"))
from browser_session import launch_browser, serve_directory, wait_for_render

from nicheboard.dashboard.pages import PAGES_BY_PATH

LEVELS, K_VALUES = (50, 100, 1), (6, 11, 18)
# Ends with the first frame after the panels' last change, once the page has been idle for 400 ms.
MEASURE_CHANGE = """async ([kind, value]) => {
    const main = document.getElementById("main"), start = performance.now();
    let renderTime = start;
    const observer = new MutationObserver((changes) => {
        if (changes.every((change) => change.attributeName === "class")) return;  // draws nothing
        renderTime = Infinity;
        requestAnimationFrame(() => setTimeout(() => renderTime = performance.now()));
    });
    observer.observe(main, { childList: true, subtree: true, attributes: true });
    if (kind === "level") {
        document.querySelectorAll(".field-level input")[[1, 50, 75, 100].indexOf(value)].click();
    } else if (kind === "k") {
        const menu = document.querySelector(".field-k select");
        menu.value = value;
        menu.dispatchEvent(new Event("change", { bubbles: true }));
    } else {
        const press = new KeyboardEvent("keydown", { key: value, bubbles: true });
        document.querySelector(".figure").dispatchEvent(press);
    }
    const isBusy = () => renderTime === start
        || document.querySelector('[data-dash-is-loading="true"]');
    const pause = () => new Promise((resume) => setTimeout(resume, 100));
    while (isBusy() || performance.now() - renderTime < 400) await pause();
    observer.disconnect();
    return renderTime - start;
}"""


def measure_page(browser, studies, path, changes, response_sizes):
    """Return each study's milliseconds for each change, and extend `response_sizes`."""
    with ExitStack() as stack:
        pages = []
        for study in studies:
            url = stack.enter_context(serve_directory(study))
            page = stack.enter_context(browser.new_page(viewport={"width": 1280, "height": 900}))
            page.on("response", partial(record_size, response_sizes))
            page.goto(f"{url}/study/{study.name}/{path}")
            wait_for_render(page)
            page.wait_for_timeout(600)
            pages.append(page)
        # The studies alternate, so that background load affects all of them equally.
        times = [[measure_change(page, *change) for page in pages] for change in changes]
    return zip(*times, strict=True)


def measure_change(page, kind, value):
    if kind == "k" and page.input_value(".field-k select") == str(value):
        value += 1
    return page.evaluate(MEASURE_CHANGE, [kind, value])


def record_size(response_sizes, response):
    if "update-component" in response.url:
        response_sizes.append(int(response.headers.get("content-length", 0)))


def format_durations(durations):
    return f"{median(durations):.0f} ({max(durations):.0f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", type=Path, nargs="+")
    parser.add_argument(
        "--pages",
        default=",".join(
            path for path, page in PAGES_BY_PATH.items() if page.panels and path != "run"
        ),
    )
    options = parser.parse_args()
    changes = [*(("level", level) for level in (*LEVELS, 75)), *(("k", k) for k in K_VALUES)]
    response_sizes = []
    print(
        f"{'median (slowest), ms':24}" + "".join(f"{study.name:>30}" for study in options.studies)
    )
    print(" " * 24 + f"{'level':>15}{'k':>15}" * len(options.studies))
    with sync_playwright() as playwright:
        browser = launch_browser(playwright)
        for path in (path for path in PAGES_BY_PATH if path in options.pages.split(",")):
            print(f"{path:24}", end="")
            for times in measure_page(browser, options.studies, path, changes, response_sizes):
                # The return to the first level is cached, and is not counted.
                for durations in (times[: len(LEVELS)], times[-len(K_VALUES) :]):
                    print(f"{format_durations(durations):>15}", end="", flush=True)
            print()
        print(f"{'a zoom or a pan':24}", end="")
        keys = [("key", key) for key in ("+", "+", "ArrowLeft") * 3]
        for times in measure_page(browser, options.studies, "tissue", keys, response_sizes):
            print(f"{format_durations(times):>30}", end="", flush=True)
    print(f"\nThe largest response was {max(response_sizes) / 1e6:.2f} MB.")


if __name__ == "__main__":
    main()
