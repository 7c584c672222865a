"""Measure the response times of a team server for concurrent users, while a job trains beside it.

    python tests/benchmarks/visitors.py STUDY [--visitors 20] [--seconds 120] [--pause 4]

Each simulated user signs in, and then repeatedly opens a page or changes the level, k or slide,
with a pause after each action. An action's time runs until the page's last panel has arrived;
nothing is drawn. The server starts with an empty cache.
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import pandas as pd

sys.path.insert(0, str(Path(__file__).parent.parent / "support"))
from browser_session import serve_directory
from callback_client import PASSWORD, add_member, build_page_body, build_panel_body
from jobs import submit_retraining, wait_for_status

from nicheboard.analysis import Study
from nicheboard.analysis.config.defaults import LEVELS
from nicheboard.dashboard.auth.middleware import CALLBACK_ROUTE
from nicheboard.dashboard.pages import PAGES_BY_PATH
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings

PAGES = [page for page in PAGES_BY_PATH.values() if page.panels and page.section.title != "Runs"]
BROWSER_CONNECTION_COUNT = 6
# The step limit of the endless job that `submit_retraining` queues.
ENDLESS_STEP_COUNT = 10**6


def send_callback(opener, server_url, body):
    """Post a callback's body, and return whether the response was free of errors."""
    headers = {"Content-Type": "application/json"}
    request = Request(server_url + CALLBACK_ROUTE, json.dumps(body).encode(), headers)
    try:
        response = opener.open(request, timeout=60).read()
    except OSError:
        return False
    return b"Nicheboard failed" not in response and b"cannot be shown" not in response


def simulate_user(server_url, app, study, options, user_index):
    """Return the page, the seconds and the number of errors of each of one user's actions."""
    rng = random.Random(user_index)
    opener = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
    credentials = urlencode({"name": f"v{user_index}", "password": PASSWORD})
    opener.open(f"{server_url}/sign-in", credentials.encode())

    page = rng.choice(PAGES)
    selection = {}
    rows = []
    deadline = time.monotonic() + options.seconds
    with ThreadPoolExecutor(BROWSER_CONNECTION_COUNT) as connections:
        while True:
            time.sleep(rng.uniform(0.5, 1.5) * options.pause)
            if time.monotonic() >= deadline:
                return rows
            if rng.random() < 0.5:
                page = rng.choice(PAGES)
            elif page.path == "tissue":
                selection["slide"] = rng.choice(list(study.cohort.slides["slide"]))
            else:
                changes = [{"level": rng.choice(list(LEVELS))}, {"k": rng.randint(4, 20)}]
                selection |= rng.choice(changes)

            path = f"/study/{study.name}/{page.path}"
            search = f"?{urlencode(selection)}"
            bodies = [build_page_body(app, path, search)]
            bodies += [build_panel_body(app, name, path, search) for name in page.panels]
            start_time = time.perf_counter()
            successes = list(connections.map(partial(send_callback, opener, server_url), bodies))
            rows.append((page.path, time.perf_counter() - start_time, successes.count(False)))


def print_results(actions, job_state, step_count):
    seconds = actions["seconds"]
    summary = actions.groupby("page")["seconds"].describe(percentiles=[0.5, 0.95])
    print(summary[["count", "50%", "95%"]].round(2))
    print(
        f"{len(actions)} actions, {actions['errors'].sum()} errors. "
        f"Median {seconds.median():.2f} s, 95th percentile {seconds.quantile(0.95):.2f} s, "
        f"slowest {seconds.max():.2f} s.\n"
        f"The job is {job_state.status} at {job_state.stage}, and trained "
        f"{step_count:,.0f} steps meanwhile."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--visitors", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--pause", type=float, default=4, help="mean seconds between two actions")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        study = Study(shutil.copytree(options.study, Path(directory, options.study.name)))
        for user_index in range(options.visitors):
            add_member(study, f"v{user_index}", "viewer")
        app = create_app(ServerSettings(folder=directory))
        job = submit_retraining(study, endless=True)
        try:
            wait_for_status(job, "running", "Training")
            with (
                serve_directory(directory, "--sign-in") as server_url,
                ThreadPoolExecutor(options.visitors) as pool,
            ):
                initial_progress = job.read_state().progress
                run_user = partial(simulate_user, server_url, app, study, options)
                rows_by_user = list(pool.map(run_user, range(options.visitors)))
                job_state = job.read_state()
        finally:
            job.request_cancellation()
            wait_for_status(job, "cancelled")

    rows = [row for user_rows in rows_by_user for row in user_rows]
    actions = pd.DataFrame(rows, columns=["page", "seconds", "errors"])
    print_results(actions, job_state, (job_state.progress - initial_progress) * ENDLESS_STEP_COUNT)


if __name__ == "__main__":
    main()
