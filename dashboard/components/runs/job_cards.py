"""The cards that show jobs.

The server rebuilds the cards when a job's status changes. In between, the browser updates each
card from a `JobCardUpdate`. See `callbacks/job_progress.py`.
"""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import TypedDict

import pandas as pd
from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.analysis.core.errors import format_count
from nicheboard.analysis.figures.runs import plot_losses
from nicheboard.analysis.jobs.drafts import DRAFTS_DIRECTORY_NAME, Draft
from nicheboard.analysis.jobs.estimates import estimate_remaining_seconds, format_duration
from nicheboard.analysis.jobs.job import Job
from nicheboard.analysis.jobs.queue import QueueStatus
from nicheboard.analysis.jobs.state import JobState
from nicheboard.dashboard.auth.principals import Permission, Principal
from nicheboard.dashboard.services.job_service import JobAction, JobService, get_job_study_key
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import DraftUrl

from ..alerts import build_aria_attributes, build_message
from ..panel_card import build_graph

_POLL_INTERVAL_MILLISECONDS = 3_000
_LOSS_FIGURE_HEIGHT, _LOSS_FIGURE_MIN_WIDTH = 190, 300
# A job with any other status can only be cancelled.
_ACTIONS_BY_STATUS = {
    "failed": [JobAction.RESUME, JobAction.DISMISS],
    "cancelled": [JobAction.DISMISS],
}
_ACTION_LABELS = {
    JobAction.CANCEL: "Cancel",
    JobAction.DISMISS: "Dismiss",
    JobAction.RESUME: "Resume",
}


class JobCardUpdate(TypedDict):
    """The parts of a card that change while its job runs. `assets/nicheboard.js` reads the keys."""

    text: str
    progress: float
    steps: list[int]
    losses: list[float]


def build_job_action_id(action: object, job_id: object) -> dict[str, object]:
    """Return the id of a card's button. Either argument may be a wildcard."""
    return {"job-action": action, "job": job_id}


def build_job_area(study_id: str | None) -> Component:
    """Return the container for the cards of one study's jobs, or of all if `study_id` is None."""
    return html.Div(
        [
            html.Div(id="job-refused"),
            html.Div(id="jobs"),
            dcc.Store(id="jobs-of", data=study_id),
            dcc.Store(id="jobs-listed"),
            dcc.Store(id="jobs-changed"),
            dcc.Interval(id="jobs-tick", interval=_POLL_INTERVAL_MILLISECONDS),
        ]
    )


@dataclass(frozen=True)
class JobList:
    """A snapshot of the jobs that `principal` may see, of one study or (with None) of all."""

    service: StudyService
    principal: Principal
    study_id: str | None

    @property
    def is_busy(self) -> bool:
        """Whether any job is queued or running."""
        return not all(state.has_ended for state in self._states.values())

    @property
    def signature(self) -> str:
        """A hash that changes when the cards must be rebuilt."""
        keys = [(job.id, state.status, bool(state.losses)) for job, state in self._states.items()]
        return sha256(repr(keys).encode()).hexdigest()

    def build_updates(self) -> dict[str, JobCardUpdate]:
        """Return the update of each unfinished job, by its id."""
        return {
            job.id: self._build_update(job, state)
            for job, state in self._states.items()
            if not state.has_ended
        }

    def build_cards(self) -> list[Component]:
        """Return a card for each job that is unfinished, or that failed or was cancelled.

        A later job of the same study hides an ended job's card, unless it is a failed retraining.
        """
        latest_jobs = {job.spec.output_directory: job for job in self._states}
        cards = []
        for job, state in self._states.items():
            is_failed_retraining = state.status == "failed" and not job.spec.files
            is_latest = latest_jobs[job.spec.output_directory] is job
            if (
                not state.has_ended
                or is_failed_retraining
                or (is_latest and state.status != "done")
            ):
                cards.append(self._build_card(job, state))
        return cards

    @cached_property
    def _queue_status(self) -> QueueStatus:
        return JobService(self.service).get_queue_status()

    @cached_property
    def _states(self) -> dict[Job, JobState]:
        return {
            job: state
            for job, state in JobService(self.service).list_jobs(self.principal).items()
            if self.study_id in (None, job.spec.output_directory.name)
        }

    def _build_update(self, job: Job, state: JobState) -> JobCardUpdate:
        if job.is_cancelled:
            text = "Stopping …"
        elif state.status == "queued":
            text = self._format_queue_position(job, state)
        else:
            text = _format_stage_progress(state)
        return JobCardUpdate(
            text=text,
            progress=state.progress,
            steps=[int(step) for step, _ in state.losses],
            losses=[loss for _, loss in state.losses],
        )

    def _format_queue_position(self, job: Job, state: JobState) -> str:
        if state.brokered and not self._queue_status.list_devices():
            return f"{state.reason} Waiting for a worker: none is running."
        if ahead_count := self._queue_status.count_jobs_ahead(job):
            return f"{state.reason} Queued, behind {format_count(ahead_count, 'job')}."
        return "Starting …"

    def _build_card(self, job: Job, state: JobState) -> Component:
        can_edit = Permission.EDIT in self.principal.get_permissions(get_job_study_key(job.spec))
        actions = _ACTIONS_BY_STATUS.get(state.status, [JobAction.CANCEL]) if can_edit else []
        buttons = [
            html.Button(
                _ACTION_LABELS[action],
                id=build_job_action_id(action.value, job.id),
                className="button",
            )
            for action in actions
        ]
        device = html.Span(state.device if state.status == "running" else "", className="device")
        header = html.Header([html.H2(job.spec.title), device, *buttons])
        if state.has_ended:
            body = [_build_end_message(job, state)]
        else:
            body = _build_progress_body(job, state, self._build_update(job, state))
        return html.Section([header, *body], className=f"card panel job {state.status}", key=job.id)


def _format_stage_progress(state: JobState) -> str:
    text = f"{state.stage}, {state.progress:.0%}." if state.progress else f"{state.stage}."
    if (seconds := estimate_remaining_seconds(state)) is not None:
        text += f" About {format_duration(seconds)} left in this stage."
    return text


def _build_progress_body(job: Job, state: JobState, update: JobCardUpdate) -> list[Component]:
    """Return the status line, the progress bar and, once training has started, the loss curve."""
    components: list[Component] = [
        html.P(update["text"], id=f"status-{job.id}", className="sentence"),
        html.Progress(
            id=f"bar-{job.id}",
            value=str(update["progress"]),
            **build_aria_attributes(label="This stage"),
        ),
    ]
    if state.losses:
        curve = pd.DataFrame(state.losses, columns=["step", "loss"])
        figure = plot_losses({"": curve}, _LOSS_FIGURE_HEIGHT)
        description = "The training loss so far"
        components.append(
            build_graph(figure, f"loss-{job.id}", description, _LOSS_FIGURE_MIN_WIDTH)
        )
    return components


def _build_end_message(job: Job, state: JobState) -> Component:
    """Return the message of a failed or cancelled job, with a link to its draft if that exists."""
    links = []
    directory = job.spec.files and job.spec.files.draft
    if directory and directory.parent.name == DRAFTS_DIRECTORY_NAME and directory.is_dir():
        links.append(dcc.Link("Back to its files", href=DraftUrl(Draft(directory).token).href))
    if state.status == "cancelled":
        return build_message("Cancelled. Nothing was saved.", *links)
    return build_message(f"Failed at {state.stage.lower()}. {state.reason}", *links, is_error=True)
