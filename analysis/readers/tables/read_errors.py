"""Turn missing files and the exceptions of parsing libraries into `InputError`."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from nicheboard.analysis.core.errors import InputError

_READ_ERRORS = (OSError, EOFError, UnicodeDecodeError, csv.Error, zlib.error, pa.ArrowException)


def validate_input_path(path: Path) -> None:
    """Raise `InputError` if `path` does not exist or is an empty file."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file. Check the path.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path.name}: the file is empty. Check that the export finished.")


@contextmanager
def translate_read_errors(
    source: str, expected_format: str, *other_errors: type[Exception]
) -> Iterator[None]:
    """Re-raise I/O, decoding and parsing errors, and `other_errors`, as `InputError`.

    `source` names the file, and `expected_format` completes "the file is not ...".
    """
    error_types: tuple[type[Exception], ...] = (*_READ_ERRORS, *other_errors)
    try:
        yield
    except InputError, MemoryError:
        raise
    except error_types as error:
        if isinstance(error, UnicodeDecodeError) or "UTF8" in str(error):
            raise InputError(
                f"{source}: part of the file is not in the encoding of its first lines. Export it "
                'again, as "CSV UTF-8" if it is a table.'
            ) from error
        raise InputError(
            f"{source}: the file is damaged or is not {expected_format} ({error}). Export it again."
        ) from error
