"""The state of a job, and the events from its worker process that update it."""

from typing import Annotated, Literal, Self

from pydantic import Field

from nicheboard.analysis.config.frozen_model import FrozenModel, define_key
from nicheboard.analysis.core.progress import RunStage

type _LossCurve = tuple[tuple[int, float], ...]

_MAX_LOSS_POINTS = 256


class JobEvent(FrozenModel):
    """One report from a job's worker process. `run_id` is set once the run has been saved."""

    stage: RunStage | None = None
    progress: float = 0.0
    losses: tuple[float, ...] = ()
    run_id: str = ""
    error_message: str = ""


class JobState(FrozenModel):
    """The contents of a job's state file, which any process can read.

    Attributes:
        claimed: whether a supervisor has taken the job. It holds the liveness lock until it exits.
        brokered: whether the job is for the Celery workers instead of this machine.
        attempt_count: how often the job was started since a user last submitted or resumed it.
        progress: the finished proportion of `stage`.
        stage_seconds: the time spent in each stage so far.
        losses: the training loss, as (step, loss) pairs.
        reason: why the job failed or was queued again.
    """

    status: Literal["queued", "running", "done", "failed", "cancelled"] = "queued"
    claimed: bool = False
    brokered: bool = False
    attempt_count: Annotated[int, define_key("starts")] = 0
    device: str = ""
    stage: RunStage = RunStage.STARTING
    progress: Annotated[float, define_key("share")] = 0.0
    stage_seconds: Annotated[dict[RunStage, float], define_key("seconds")] = Field(
        default_factory=dict
    )
    losses: _LossCurve = ()
    run_id: Annotated[str, define_key("run")] = ""
    reason: str = ""

    @property
    def has_ended(self) -> bool:
        """Whether the job is neither queued nor running."""
        return self.status not in ("queued", "running")

    def replace(self, **changes: object) -> Self:
        """Return a copy with the fields in `changes` replaced."""
        return self.model_copy(update=changes)

    def apply_event(self, event: JobEvent, elapsed_seconds: float) -> Self:
        """Return the state after `event`, which came `elapsed_seconds` after the previous one."""
        starts_training = event.stage is RunStage.TRAINING and self.stage is not RunStage.TRAINING
        losses = () if starts_training else self.losses
        if event.losses:
            step = len(event.losses) + (losses[-1][0] if losses else 0)
            mean_loss = sum(event.losses) / len(event.losses)
            losses = _sample_loss_curve((*losses, (step, mean_loss)))
        seconds_in_stage = self.stage_seconds.get(self.stage, 0) + elapsed_seconds
        return self.replace(
            stage=event.stage or self.stage,
            progress=event.progress if event.stage else self.progress,
            stage_seconds=self.stage_seconds | {self.stage: seconds_in_stage},
            losses=losses,
            run_id=event.run_id or self.run_id,
            reason=event.error_message or self.reason,
        )


def _sample_loss_curve(losses: _LossCurve) -> _LossCurve:
    """Split the steps into `_MAX_LOSS_POINTS` equal bins, and retain the last point of each."""
    last_step = losses[-1][0]
    points_by_bin = {step * _MAX_LOSS_POINTS // last_step: (step, loss) for step, loss in losses}
    return tuple(points_by_bin.values())
