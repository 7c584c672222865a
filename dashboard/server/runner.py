"""Run the dashboard under Waitress, and build the demo study if there is no study yet."""

import logging
import signal
import sys
import threading
import time
import webbrowser
from typing import Any

from threadpoolctl import threadpool_limits
from waitress.server import create_server

from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.progress_bars import show_progress_bars
from nicheboard.analysis.jobs.demo import submit_demo_job
from nicheboard.analysis.jobs.job import Job
from nicheboard.analysis.jobs.queue import JobQueue
from nicheboard.analysis.jobs.scratch import redirect_temporary_files
from nicheboard.analysis.panels.catalogue import import_panel_modules
from nicheboard.dashboard.auth.principals import LOCAL_PRINCIPAL
from nicheboard.dashboard.services.sharing_service import report_unowned_studies
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.settings import LOOPBACK_NAMES, ServerSettings
from nicheboard.dashboard.urls import UPLOAD_CHUNK_BYTES

from .app import create_app

_WAITRESS_OPTIONS: dict[str, Any] = {
    # A browser opens 6 connections, and all may wait for one scan. Other users need threads too.
    "threads": 32,
    "recv_bytes": 2**20,
    "max_request_body_size": 2 * UPLOAD_CHUNK_BYTES,
    # Responses stay in memory, so that pages load on a full disk. Downloads are sent from files.
    "outbuf_overflow": 2**26,
    "connection_limit": 1_000,
    "asyncore_use_poll": True,
    # The app decides which X-Forwarded-* headers to trust.
    "clear_untrusted_proxy_headers": False,
}
_POLL_INTERVAL_SECONDS = 0.25


def run_server(settings: ServerSettings, open_browser: bool) -> None:
    """Serve the dashboard until the process is interrupted or terminated."""
    _validate_settings(settings)
    # The requests of a page's panels queue by design, so Waitress need not warn about it.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    application = create_app(settings).server
    if settings.requires_sign_in:
        import_panel_modules()
    # Requests already run in parallel, so BLAS threads would only contend with each other.
    threadpool_limits(1, "blas")
    # Waitress buffers a body before the app authenticates it, so anonymous clients could otherwise
    # fill the memory of a team server.
    max_buffered_bytes = 2**20 if settings.requires_sign_in else 2 * UPLOAD_CHUNK_BYTES
    try:
        server = create_server(
            application,
            host=settings.host,
            port=settings.port,
            inbuf_overflow=max_buffered_bytes,
            **_WAITRESS_OPTIONS,
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot listen on {settings.host}, port {settings.port} ({error}). "
            "Specify another host or port.",
            options=["host", "port"],
        ) from None

    redirect_temporary_files(settings.folder)
    url = settings.home_url
    print(f"Nicheboard serves {settings.folder} at {url} (Ctrl+C stops it).", file=sys.stderr)
    if settings.requires_sign_in:
        _print_team_warnings(settings)
    elif not StudyService(settings.folder).list_study_ids(LOCAL_PRINCIPAL):
        demo_job = submit_demo_job(JobQueue(settings.folder, settings.broker))
        threading.Thread(target=_report_demo_progress, args=[demo_job], daemon=True).start()
    if open_browser:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    # Exit normally on SIGTERM, so that the exit handlers delete the cache.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server.run()


def _validate_settings(settings: ServerSettings) -> None:
    if settings.folder.is_file():
        raise InputError(
            f"{settings.folder} is a file. Specify a study, or a directory of studies."
        )
    if settings.data and not settings.data.is_dir():
        raise InputError(
            f"{settings.data} is not a directory. Specify the directory of the input files.",
            options=["data"],
        )
    if settings.broker:
        # Celery is an optional dependency.
        from nicheboard.analysis.jobs.broker import validate_broker

        validate_broker(settings.broker)


def _print_team_warnings(settings: ServerSettings) -> None:
    report_unowned_studies(settings.folder)
    if not settings.home_url.startswith("https:") and settings.host not in LOOPBACK_NAMES:
        print("This is plain HTTP. Put an HTTPS proxy in front, and set --url.", file=sys.stderr)


def _report_demo_progress(job: Job) -> None:
    """Show the progress of the demo job in the terminal until it ends."""
    with show_progress_bars() as progress:
        progress.report_notice(f"{job.spec.title}. This takes about a minute, once.")
        while not (state := job.read_state()).has_ended:
            progress.update(state.stage, round(100 * state.progress), 100)
            time.sleep(_POLL_INTERVAL_SECONDS)
        outcome = "The simulated demo study is ready." if state.run_id else state.reason
        progress.report_notice(outcome)
