"""The interface through which a long computation reports its progress."""

from collections.abc import Sequence
from concurrent.futures import CancelledError
from enum import StrEnum
from pathlib import Path
from threading import Lock
from typing import override


class RunStage(StrEnum):
    """The stages of a run, in order. Logic compares members; a value is the label that users see.

    A job's state file stores the values too.
    """

    STARTING = "Starting"
    READING = "Reading"
    READING_IMAGES = "Reading images"
    TRANSFORMING_MARKERS = "Transforming markers"
    FINDING_BAGS = "Finding bags"
    CORRECTING_BATCHES = "Correcting batches"
    COMPUTING_CONTEXT = "Finding surroundings"
    FINDING_NEIGHBOURS = "Finding neighbours"
    TRAINING_ON_IMAGES = "Training on images"
    ENCODING_IMAGES = "Encoding images"
    TRAINING = "Training"
    FINDING_POPULATIONS = "Finding populations"
    SCORING = "Scoring"
    FITTING_SMOOTHING = "Fitting the smoothing"
    EMBEDDING = "Embedding"
    COMPARING_REPLICATES = "Comparing trainings"
    SWEEPING_K = "Scanning k"
    GROUPING_SLIDES = "Grouping slides"
    SAVING = "Saving"


class Progress:
    """A listener for a run's progress that ignores every report. Front ends subclass it.

    Attributes:
        checkpoint_directory: where the run stores its finished stages, so that it can be resumed.
    """

    checkpoint_directory: Path | None = None

    def update(self, stage: str, done: int, total: int) -> None:
        """Report that `done` of the `total` steps of `stage` are finished.

        During a run, `stage` must be a `RunStage`.
        """

    def report_notice(self, text: str) -> None:
        """Report something that was inferred from the data, or excluded from it."""

    def report_losses(self, losses: Sequence[float]) -> None:
        """Report the losses of the training steps since the previous call."""

    def report_completion(self, run_id: str) -> None:
        """Report that the run `run_id` has been saved."""


class NoticeRecorder(Progress):
    """Forwards reports to `listener`, and collects the `notices` for a manifest or a report.

    With `is_silent`, notices are collected but not forwarded.
    """

    def __init__(self, listener: Progress, is_silent: bool = False) -> None:
        self._listener = listener
        self._is_silent = is_silent
        self.notices: list[str] = []

    @override
    def update(self, stage: str, done: int, total: int) -> None:
        self._listener.update(stage, done, total)

    @override
    def report_notice(self, text: str) -> None:
        self.notices.append(text)
        if not self._is_silent:
            self._listener.report_notice(text)

    @override
    def report_losses(self, losses: Sequence[float]) -> None:
        self._listener.report_losses(losses)

    @override
    def report_completion(self, run_id: str) -> None:
        self._listener.report_completion(run_id)


class SubtaskProgress(Progress):
    """Reports a subtask's steps as part `index` of the `count` equal parts of `stage`."""

    def __init__(
        self,
        listener: Progress,
        stage: RunStage,
        index: int = 0,
        count: int = 1,
        reports_losses: bool = False,
    ) -> None:
        self._listener = listener
        self._stage = stage
        self._index = index
        self._count = count
        self._reports_losses = reports_losses

    @override
    def update(self, stage: str, done: int, total: int) -> None:
        self._listener.update(self._stage, self._index * total + done, self._count * total)

    @override
    def report_losses(self, losses: Sequence[float]) -> None:
        if self._reports_losses:
            self._listener.report_losses(losses)


class ParallelProgress(Progress):
    """Sums the steps of `task_count` concurrent tasks, each of which reports every step."""

    def __init__(self, listener: Progress, task_count: int) -> None:
        self._listener = listener
        self._task_count = task_count
        self._done_count = 0
        self._lock = Lock()
        self._is_closed = False

    @override
    def update(self, stage: str, done: int, total: int) -> None:
        with self._lock:
            if self._is_closed:
                raise CancelledError
            self._done_count += 1
            self._listener.update(stage, self._done_count, self._task_count * total)

    @override
    def report_losses(self, losses: Sequence[float]) -> None:
        with self._lock:
            self._listener.report_losses(losses)

    def close(self) -> None:
        """Cancel the tasks: the next `update` of each raises CancelledError."""
        self._is_closed = True
