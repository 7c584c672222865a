"""Checkpoints of a run's stages, from which an interrupted job resumes."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nicheboard.analysis.core.atomic_files import write_atomically
from nicheboard.analysis.core.progress import NoticeRecorder

from .run import generate_run_id, get_package_versions

# Arrays by key. Keys are nested with dots, as in "plda.cell.axes".
type NamedArrays = dict[str, NDArray[Any]]

_NOTICES_KEY = "notices"


@dataclass(frozen=True)
class CheckpointStore:
    """Stores the result of each stage in `directory`, or nothing if that is None.

    A stage's notices are stored too, and are reported to `progress` again when it is loaded.
    """

    progress: NoticeRecorder
    directory: Path | None = None

    def with_key(self, *inputs: object) -> Self:
        """Return a nested store that is specific to `inputs` (by repr) and the package versions."""
        digest = hashlib.sha256(repr((inputs, get_package_versions())).encode()).hexdigest()[:16]
        return replace(self, directory=self.directory and self.directory / digest)

    def load_or_compute(self, name: str, compute: Callable[[], NamedArrays]) -> NamedArrays:
        """Return the checkpoint `name`, calling `compute` and storing its result if necessary."""
        if self.directory is None:
            return compute()
        path = self.directory / f"{name}.npz"
        if path.exists():
            with np.load(path, allow_pickle=False) as archive:
                arrays = dict(archive)
            for notice in arrays.pop(_NOTICES_KEY).tolist():
                self.progress.report_notice(notice)
            return arrays
        earlier_notice_count = len(self.progress.notices)
        arrays = compute()
        notices = {_NOTICES_KEY: np.array(self.progress.notices[earlier_notice_count:], str)}
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays, **notices)
        return arrays

    def get_run_id(self) -> str:
        """Return the run's id. It is a checkpoint, so a resumed job cannot save the run twice."""
        return str(self.load_or_compute("id", lambda: {"id": np.array(generate_run_id())})["id"])


def select_prefix(prefix: str, arrays: NamedArrays) -> NamedArrays:
    """Return the arrays whose keys start with `prefix` and a dot, with that part removed."""
    start = f"{prefix}."
    return {
        key.removeprefix(start): array for key, array in arrays.items() if key.startswith(start)
    }


def add_prefix(prefix: str, arrays: NamedArrays) -> NamedArrays:
    """Prepend `prefix` and a dot to each key. This is the inverse of `select_prefix`."""
    return {f"{prefix}.{key}": array for key, array in arrays.items()}
