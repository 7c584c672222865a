"""A real server and a real browser, for tests and benchmarks."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from quick_runs import COMMAND, find_free_port

CHROMIUM = os.environ.get("NICHEBOARD_CHROMIUM") or next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
_IS_RENDERED = """() =>
    !document.querySelector('.loading-placeholder, [data-dash-is-loading="true"]')
    && document.querySelector('.sentence, .message, .study-card')
    && [...document.querySelectorAll('.dash-graph')].every(g => g.querySelector('.main-svg'))"""


@contextmanager
def serve_directory(directory, *options, port=None):
    """Run `nicheboard serve` on a free port of the loopback address, and yield its URL."""
    port = port or find_free_port()
    command = [*COMMAND, "serve", str(directory), "--port", str(port), *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "Nicheboard serves" in server.stderr.readline()
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def launch_browser(playwright):
    """Start Chromium with its background network traffic disabled."""
    offline_arguments = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
    ]
    return playwright.chromium.launch(executable_path=CHROMIUM, args=offline_arguments)


def record_page_errors(page, origin):
    """Return a list that collects console errors, failed responses and requests to other hosts."""
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("response", lambda response: response.status >= 400 and errors.append(response.url))
    allowed_prefixes = (origin, "data:", "blob:")
    page.on(
        "request",
        lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url),
    )
    return errors


def wait_for_render(page):
    """Wait until every panel of the page has loaded and every figure has been drawn."""
    page.wait_for_function(_IS_RENDERED)
