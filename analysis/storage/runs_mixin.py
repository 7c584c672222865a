"""The part of `Study` that lists, verifies and opens runs."""

from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from nicheboard.analysis.core.errors import InputError, format_list

from .base import StudyBase
from .damage import skip_damaged_part
from .revisions import Revision, get_pinned_revision
from .run import Run, RunManifest, read_manifest, read_run


class RunsMixin(StudyBase):
    """Read access to the immutable runs in `runs/`."""

    @property
    def stored_run_ids(self) -> list[str]:
        """The ids of the finished runs, oldest first, including damaged ones."""
        paths = (self.directory / "runs").glob("[!.]*")
        return sorted(path.name for path in paths if path.is_dir())

    @property
    def run_ids(self) -> list[str]:
        """The ids of the runs that can be opened, oldest first."""
        run_ids = []
        for run_id in self.stored_run_ids:
            with skip_damaged_part():
                self._verify_run(run_id)
                run_ids.append(run_id)
        return run_ids

    @property
    def revision(self) -> str:
        """A hash that changes whenever a file of the cohort or of a run does, for cache keys."""
        parts = ["cohort", *(f"runs/{run_id}" for run_id in self.stored_run_ids)]
        revisions = [(part, get_pinned_revision(self.directory / part)) for part in parts]
        return sha256(repr(revisions).encode()).hexdigest()

    def read_run(self, run_id: str | None = None) -> Run:
        """Return the run `run_id`; by default the newest."""
        return self._read_mapped(read_run, f"runs/{self._resolve_run_id(run_id)}")

    def read_manifest(self, run_id: str | None = None) -> RunManifest:
        """Return the manifest of the run `run_id`, without opening its arrays."""
        return self._read_part(read_manifest, f"runs/{self._resolve_run_id(run_id)}")

    def _verify_run(self, run_id: str) -> None:
        self._read_part(
            lambda path: _verify_run_directory(path, get_pinned_revision(path)), f"runs/{run_id}"
        )

    def _resolve_run_id(self, run_id: str | None) -> str:
        """Return `run_id`, or the newest id if it is None. Raise InputError if it is unknown."""
        run_ids = self.stored_run_ids
        if not run_ids:
            raise InputError(f"The study {self.name} has no run. Add one with `nicheboard run`.")
        if run_id is not None and run_id not in run_ids:
            raise InputError(
                f'The study {self.name} has no run "{run_id}". It has {format_list(run_ids)}.'
            )
        return run_id or run_ids[-1]


@lru_cache(maxsize=1024)
def _verify_run_directory(directory: Path, revision: Revision) -> None:
    """Raise if the run cannot be opened. Only a success is cached, and not the run itself."""
    read_run(directory)
