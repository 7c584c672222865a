"""List, submit and control jobs on behalf of a principal."""

from dataclasses import dataclass
from enum import StrEnum

from nicheboard.analysis.jobs.job import Job
from nicheboard.analysis.jobs.queue import JobQueue, QueueStatus
from nicheboard.analysis.jobs.spec import JobSpec
from nicheboard.analysis.jobs.state import JobState
from nicheboard.dashboard.auth.principals import Permission, Principal
from nicheboard.dashboard.auth.roles import StudyKey

from .study_service import StudyService


class JobAction(StrEnum):
    """What a user can do to a job. The values appear in component ids and in the audit log."""

    CANCEL = "Cancel"
    DISMISS = "Dismiss"
    RESUME = "Resume"


@dataclass(frozen=True)
class JobService:
    """Permission-checked access to the job queue of the studies of `study_service`."""

    study_service: StudyService

    def list_jobs(self, principal: Principal) -> dict[Job, JobState]:
        """Return the jobs of the studies that `principal` is a member of.

        Link holders see none, because a job's messages can name patients.
        """
        return {
            job: state
            for job, state in self._queue.list_jobs().items()
            if principal.is_local or get_job_study_key(job.spec) in principal.roles
        }

    def get_queue_status(self) -> QueueStatus:
        """Return the status of the queue. It discloses no study, so it needs no permission."""
        return QueueStatus(self._queue)

    def submit_job(self, principal: Principal, spec: JobSpec) -> Job:
        """Enqueue a job for a study that `principal` may edit."""
        study_key = get_job_study_key(spec)
        self.study_service.require_permission(principal, study_key, Permission.EDIT)
        job = self._queue.submit_job(spec)
        detail = f"started the job: {spec.title}"
        self.study_service.log_action(principal, "changed", study_key, detail)
        return job

    def apply_job_action(self, principal: Principal, job_id: str, action: JobAction) -> None:
        """Apply `action` to a job of a study that `principal` may edit. Ignore an unknown job."""
        job = next((job for job in self.list_jobs(principal) if job.id == job_id), None)
        if job is None:
            return
        study_key = get_job_study_key(job.spec)
        self.study_service.require_permission(principal, study_key, Permission.EDIT)
        if action is JobAction.RESUME and (frozen_run := job.spec.frozen):
            # Access to the study that the model comes from may have been withdrawn since.
            self.study_service.open_study(principal, frozen_run.study.name, Permission.APPLY)

        detail = f"{action} on the job: {job.spec.title}"
        self.study_service.log_action(principal, "changed", study_key, detail)
        match action:
            case JobAction.CANCEL:
                job.request_cancellation()
            case JobAction.DISMISS:
                job.delete_files()
            case JobAction.RESUME:
                self._queue.resume_job(job)

    @property
    def _queue(self) -> JobQueue:
        return JobQueue(self.study_service.directory, self.study_service.broker_url)


def get_job_study_key(spec: JobSpec) -> StudyKey:
    """Return the key of the study that a job writes to, which may not exist yet."""
    return StudyKey(spec.output_directory.name, spec.uid)
