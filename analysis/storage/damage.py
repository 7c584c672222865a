"""Report a damaged part of a study, so that it blocks only what depends on it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from pyarrow import ArrowException
from safetensors import SafetensorError

from nicheboard.analysis.core.errors import InputError

_READ_ERRORS = (OSError, ValueError, KeyError, TypeError, EOFError, ArrowException, SafetensorError)
# By the top-level directory of the damaged part.
_REMEDIES = {
    "notes": "Restore that file from a copy, or delete it to go on without its contents",
    "runs": "Choose another run, and restore this one from a copy or delete it",
}
_DEFAULT_REMEDY = "Restore the study from a copy, or run it again into a new directory"


class DamagedPartError(InputError):
    """The file or directory `part`, a path relative to the study, cannot be read."""

    def __init__(self, study_name: str, part: str) -> None:
        remedy = _REMEDIES.get(part.partition("/")[0], _DEFAULT_REMEDY)
        super().__init__(
            f'"{part}" in the study {study_name} is damaged or cannot be read. {remedy}.'
        )
        self.study_name = study_name
        self.part = part

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the constructor's arguments, which differ from `args`."""
        return type(self), (self.study_name, self.part)


@contextmanager
def translate_read_errors(study_name: str, part: str) -> Iterator[None]:
    """Raise DamagedPartError in place of whatever a file format's parser raises."""
    try:
        yield
    except _READ_ERRORS as error:
        raise DamagedPartError(study_name, part) from error


@contextmanager
def skip_damaged_part() -> Iterator[None]:
    """Log a DamagedPartError as a warning, and continue after the block."""
    try:
        yield
    except DamagedPartError as error:
        _warn_once(error.message)


@lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
