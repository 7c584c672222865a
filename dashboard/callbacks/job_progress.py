"""The callbacks that show the progress of jobs and apply the actions of their cards.

While a job is unfinished, each open page has a follower: a Dash background callback that reports
progress several times a second. A follower only reads the jobs' directories, so stopping it affects
no job. A slow poll restarts it, and updates the page itself while no follower reports.

| store | content |
|---|---|
| jobs-follow | the request for a follower: its study, start time and random token |
| jobs-progress | the follower's latest report |
| jobs-report | the follower's final report |
| jobs-listed | the signature of the cards on the page |
| jobs-changed | any new value triggers an immediate poll |
"""

import atexit
import os
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, override

import multiprocess.util
from dash import (
    ALL,
    ClientsideFunction,
    Dash,
    DiskcacheManager,
    Input,
    Output,
    State,
    no_update,
    set_props,
)
from diskcache import Cache

from nicheboard.analysis.jobs.scratch import ScratchCache
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.auth.principals import Principal
from nicheboard.dashboard.components.alerts import report_internal_error
from nicheboard.dashboard.components.callback_helpers import get_trigger_id, register_action
from nicheboard.dashboard.components.runs.job_cards import JobList, build_job_action_id
from nicheboard.dashboard.services.job_service import JobAction, JobService
from nicheboard.dashboard.services.study_service import StudyService

_REPORT_INTERVAL_SECONDS = 0.4
_FOLLOWER_LIFETIME_SECONDS = 60
_REPORT_TIMEOUT_SECONDS = 5
# A spawned follower imports the dashboard before its first report.
_STARTUP_TIMEOUT_SECONDS = 60

type _StoreData = dict[str, Any]


class _FollowerManager(DiskcacheManager):
    """Starts followers with the request's principal, and reopens a cache that has been deleted."""

    def __init__(self, service: StudyService, cache: ScratchCache) -> None:
        self._service = service
        self._cache = cache
        self.expire = None
        # Skips DiskcacheManager.__init__, which binds one cache permanently.
        super(DiskcacheManager, self).__init__(cache_by=None)  # type: ignore[no-untyped-call]

    @property
    def handle(self) -> Cache:
        """The cache that carries reports from the followers to the server."""
        return self._cache.open_store()

    @override
    def register(self, key: str, fn: Callable[..., object], progress: bool) -> None:
        """Store the callback unwrapped, as Dash's wrapper would bind the current cache."""
        self.func_registry[key] = fn

    @override
    def call_job_fn(
        self, key: str, job_fn: Callable[..., object], args: object, context: object
    ) -> Any:
        """Start a follower. The principal is passed to it, as its process has no request."""
        bound_callback = partial(job_fn, self._service.get_principal())
        follower = self.make_job_fn(bound_callback, progress=True)  # type: ignore[no-untyped-call]
        return super().call_job_fn(key, follower, args, context)  # type: ignore[no-untyped-call]


def refresh_jobs() -> None:
    """From within a callback, make the page poll its jobs now."""
    set_props("jobs-changed", {"data": time.time()})


def register_callbacks(app: Dash, service: StudyService, cache: ScratchCache) -> None:
    """Register the follower, the poll and the handler of the cards' buttons."""

    @app.callback(
        Output("jobs-report", "data"),
        Input("jobs-follow", "data"),
        background=True,
        manager=_FollowerManager(service, cache),
        progress=Output("jobs-progress", "data"),
        interval=round(1_000 * _REPORT_INTERVAL_SECONDS),
        prevent_initial_call=True,
        on_error=lambda error: no_update,
    )
    @AccessPolicy.MEMBERS
    def follow_jobs(
        principal: Principal, send_report: Callable[[object], None], request: _StoreData
    ) -> object:
        server_pid = os.getppid()
        deadline = time.monotonic() + _FOLLOWER_LIFETIME_SECONDS
        while True:
            jobs = JobList(service, principal, request["study"])
            # A forked follower holds the server's socket, which a restarted server needs.
            has_server_exited = os.getppid() != server_pid
            if not jobs.is_busy or time.monotonic() > deadline or has_server_exited:
                return _build_report(jobs) | {"expired_token": request["token"]}
            send_report(_build_report(jobs) | {"at": time.time(), "token": request["token"]})
            time.sleep(_REPORT_INTERVAL_SECONDS)

    # A single callback with both inputs would not fire until the follower had returned.
    for store_id in ("jobs-progress", "jobs-report"):
        update_cards = ClientsideFunction("nicheboard", "updateJobCards")
        app.clientside_callback(update_cards, Input(store_id, "data"), prevent_initial_call=True)

    @app.callback(
        Output("jobs", "children"),
        Output("jobs-listed", "data"),
        Input("jobs-tick", "n_intervals"),
        Input("jobs-changed", "data"),
        State("jobs-of", "data"),
        State("jobs-listed", "data"),
        State("jobs-follow", "data"),
        State("jobs-progress", "data"),
        State("jobs-report", "data"),
        on_error=lambda error: (report_internal_error(error), None),
    )
    @AccessPolicy.MEMBERS
    def poll_jobs(
        _poll_count: int | None,
        _change: object,
        study_id: str | None,
        page_signature: str | None,
        *follower_stores: _StoreData | None,
    ) -> tuple[object, object]:
        request, last_report, final_report = (data or {} for data in follower_stores)
        jobs = JobList(service, service.get_principal(), study_id)
        status = _get_follower_status(study_id, request, last_report, final_report)
        if jobs.is_busy and status != "reporting":
            set_props("jobs-progress", {"data": last_report | _build_report(jobs)})
            if status == "stopped":
                _start_follower(study_id)
        if jobs.signature == page_signature:
            return no_update, no_update
        return jobs.build_cards(), jobs.signature

    @register_action(app, Input(build_job_action_id(ALL, ALL), "n_clicks"), error_id="job-refused")
    @AccessPolicy.MEMBERS
    def apply_job_action(_click_counts: list[int | None]) -> None:
        button_id = get_trigger_id()
        set_props("job-refused", {"children": None})
        refresh_jobs()
        action = JobAction(button_id["job-action"])
        JobService(service).apply_job_action(service.get_principal(), button_id["job"], action)


def _get_follower_status(
    study_id: str | None, request: _StoreData, last_report: _StoreData, final_report: _StoreData
) -> Literal["starting", "reporting", "stopped"]:
    """Return the status of the follower that `request` started for `study_id`."""
    if (
        not request
        or request["study"] != study_id
        or final_report.get("expired_token") == request["token"]
    ):
        return "stopped"
    if last_report.get("token") == request["token"]:
        is_recent = time.time() - last_report["at"] < _REPORT_TIMEOUT_SECONDS
        return "reporting" if is_recent else "stopped"
    return "starting" if time.time() - request["at"] < _STARTUP_TIMEOUT_SECONDS else "stopped"


def _build_report(jobs: JobList) -> dict[str, object]:
    return {"signature": jobs.signature, "jobs": jobs.build_updates()}


def _start_follower(study_id: str | None) -> None:
    """Request a follower, with a random token that identifies its reports."""
    request = {"study": study_id, "at": time.time(), "token": uuid.uuid4().hex}
    set_props("jobs-follow", {"data": request})


@atexit.register
def _stop_followers() -> None:
    """Kill the followers before the exit handler of `multiprocess.util` waits for them."""
    for follower in multiprocess.active_children():
        follower.kill()
