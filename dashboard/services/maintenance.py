"""Background upkeep of served studies: file permissions, temporary files and memory maps."""

import logging
import os
import threading
import weakref
from contextlib import suppress
from pathlib import Path

from nicheboard.analysis.core.atomic_files import delete_nested_temporaries
from nicheboard.analysis.core.caching import clear_memory_caches
from nicheboard.analysis.core.file_permissions import restrict_permissions
from nicheboard.analysis.storage.study import is_study

_POLL_INTERVAL_SECONDS = 5


class StudyMonitor:
    """Reacts to what other processes do to the studies in `root`, which may itself be a study."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._study_directories: set[Path] = set()
        self._run_directories: set[Path] = set()

    def poll(self) -> None:
        """Restrict the permissions of new studies, and release the files of deleted runs."""
        study_directories = _find_study_directories(self._root)
        for directory in study_directories - self._study_directories:
            with suppress(FileNotFoundError):
                restrict_permissions(directory)
        run_directories = {
            run_directory
            for directory in study_directories
            for run_directory in directory.glob("runs/[!.]*")
        }
        if self._run_directories - run_directories:
            clear_memory_caches()  # a cached memory map keeps a deleted file on disk
        self._study_directories, self._run_directories = study_directories, run_directories


def start_maintenance(root: Path, owner: object) -> None:
    """Clean up `root` now, and monitor it in a thread until `owner` is garbage collected."""
    for directory in root.glob("[!.]*/"):
        if not os.access(directory, os.X_OK):
            logging.getLogger(__name__).warning(
                "%s is not served, because it is private to another account.", directory
            )
    delete_stale_study_drafts(root)
    monitor = StudyMonitor(root)
    monitor.poll()
    stop_event = threading.Event()

    def poll_until_stopped() -> None:
        while not stop_event.wait(_POLL_INTERVAL_SECONDS):
            monitor.poll()

    weakref.finalize(owner, stop_event.set)
    threading.Thread(target=poll_until_stopped, name="study-monitor", daemon=True).start()


def delete_stale_study_drafts(root: Path) -> None:
    """Delete the temporary files that killed processes left inside the studies of `root`."""
    for directory in _find_study_directories(root):
        delete_nested_temporaries(directory)


def _find_study_directories(root: Path) -> set[Path]:
    return {root} if is_study(root) else set(filter(is_study, root.glob("[!.]*")))
