"""Read the bytes of a text table in chunks that end at a row boundary."""

import io
from collections.abc import Generator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from nicheboard.analysis.config.limits import MAX_CELLS
from nicheboard.analysis.core.errors import InputError

from ..archives import validate_unpacked_size
from .table import validate_table_size
from .text import open_text

_MAX_LINE_BYTES = 2**24
# Extra capacity for the rest of a chunk's last row, so that the chunk is seldom reallocated.
_SPARE_BYTES = 2**16
_MAX_LINES_PER_VALUE = 1_000


def read_first_lines(path: Path, line_count: int) -> list[str]:
    """Return the first `line_count` lines of `path`, with their original line endings."""
    with open_text(path) as (stream, _), io.TextIOWrapper(stream, "utf-8", newline="") as text:
        lines = []
        for line in islice(iter(partial(text.readline, _MAX_LINE_BYTES), ""), line_count):
            if len(line) == _MAX_LINE_BYTES:
                raise InputError(
                    f"{path.name}: a line is longer than {_MAX_LINE_BYTES:,} characters, so this "
                    "is not a table of cells or patients. Check that it is the right file."
                )
            lines.append(line)
        return lines


def iter_text_chunks(
    path: Path, offset: int, chunk_bytes: int
) -> Generator[tuple[pa.Buffer, float]]:
    """Yield the UTF-8 text after `offset` in chunks of whole rows, of about `chunk_bytes` each.

    Each chunk comes with the proportion of the file that has been read.
    """
    with open_text(path) as (stream, raw_file):
        stream.read(offset)
        total_bytes = 0
        while True:
            # Arrow owns the buffer, as its threads must not be left holding a Python object.
            chunk = pa.allocate_buffer(chunk_bytes + _SPARE_BYTES, resizable=True)
            byte_count = stream.readinto(memoryview(chunk)[:chunk_bytes])
            if total_bytes and not byte_count:
                return
            text = np.frombuffer(chunk, np.uint8)[:byte_count]
            if not total_bytes:
                # Extrapolate from the first chunk, to count lines only near the limit.
                line_count = np.count_nonzero(text == ord("\n"))
                if line_count * raw_file.size() / raw_file.tell() > MAX_CELLS / 2:
                    _validate_line_count(path, offset)
            quote_count = int(np.count_nonzero(text == ord('"')))
            remainder = _read_rest_of_row(stream, quote_count) if byte_count else b"\n"
            del text  # resizing may move the memory
            chunk.resize(byte_count + len(remainder))
            memoryview(chunk).cast("B")[byte_count:] = remainder
            total_bytes += chunk.size
            validate_unpacked_size(path.name, total_bytes)
            yield chunk, raw_file.tell() / raw_file.size()


def _read_rest_of_row(stream: io.BufferedReader, quote_count: int) -> bytes:
    """Read to the next line ending outside quotes, given the `quote_count` so far."""
    remainder = b""
    for _ in range(_MAX_LINES_PER_VALUE):
        remainder += (line := stream.readline(_MAX_LINE_BYTES))
        quote_count += line.count(b'"')
        if not line or quote_count % 2 == 0:
            break
    return remainder


def _validate_line_count(path: Path, offset: int) -> None:
    """Raise `InputError` for too many lines, which is much faster than parsing them all."""
    with open_text(path) as (stream, _):
        stream.read(offset)
        line_count = 0
        while text := stream.read(_MAX_LINE_BYTES):
            line_count += text.count(b"\n")
            validate_table_size(path.name, line_count, 0)
