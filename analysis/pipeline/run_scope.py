"""The context of every run: study locks, progress, checkpoints and out-of-resource errors."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nicheboard.analysis.core.errors import ResourceExhaustedError
from nicheboard.analysis.core.progress import NoticeRecorder, Progress
from nicheboard.analysis.core.progress_bars import show_progress_bars
from nicheboard.analysis.storage.checkpoints import CheckpointStore
from nicheboard.analysis.storage.locks import mark_study_in_use

_DISK_FULL_MESSAGE = "The disk is full. Free some space and try again."
_GPU_MEMORY_MESSAGE = (
    "The GPU ran out of memory. Stop other programs that use it, or choose the CPU."
)
_MEMORY_MESSAGE = "The machine ran out of memory. Stop other programs, or choose fewer markers."


@contextmanager
def open_run_scope(
    progress: Progress | None, *study_directories: Path
) -> Iterator[CheckpointStore]:
    """Yield a run's checkpoints, which are stored if `progress` has a checkpoint directory.

    Within the scope, no study in `study_directories` can be renamed or deleted, and running out of
    memory or disk raises `ResourceExhaustedError`. Without `progress`, progress bars are shown.
    """
    with ExitStack() as stack:
        for directory in study_directories:
            stack.enter_context(mark_study_in_use(directory))
        listener = progress or stack.enter_context(show_progress_bars())
        try:
            yield CheckpointStore(NoticeRecorder(listener), listener.checkpoint_directory)
        except (MemoryError, RuntimeError, OSError) as error:
            if not (message := _describe_exhausted_resource(error)):
                raise
            raise ResourceExhaustedError(f"{message} No existing study was changed.") from error


def _describe_exhausted_resource(error: Exception) -> str | None:
    """Return the message for `error`, or None if it is not about memory or disk space."""
    if isinstance(error, MemoryError):
        return _MEMORY_MESSAGE
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return _DISK_FULL_MESSAGE
        return _MEMORY_MESSAGE if error.errno == errno.ENOMEM else None
    # PyTorch's CPU allocator and the CUDA libraries raise plain RuntimeErrors, with no code.
    text = str(error)
    if "out of memory" in text or "_ALLOC_FAILED" in text:
        return _GPU_MEMORY_MESSAGE
    return _MEMORY_MESSAGE if "can't allocate memory" in text else None
