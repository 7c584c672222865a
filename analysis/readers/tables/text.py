"""Open a text file as a stream of UTF-8, whatever its compression and encoding."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Final

import pyarrow as pa
from charset_normalizer import from_bytes

from nicheboard.analysis.core.errors import InputError

from ..archives import validate_unpacked_size

# In order of precedence. Nearly any bytes are valid Windows-1252, so it comes last.
_ENCODINGS: Final = ["utf_8", "utf_16", "cp1252"]
_GZIP_SIGNATURE = b"\x1f\x8b"
_SAMPLE_BYTES, _BLOCK_BYTES = 2**23, 2**20


def detect_encoding(sample: bytes, source: str) -> str:
    """Return the encoding of `sample`, which must not end within a character."""
    # The library's noise score is made for prose: it rejects "37°C ± 2" and misreads a lone "✓".
    matches = from_bytes(
        sample, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    if not matches:
        raise InputError(
            f"{source}: the file is not UTF-8, UTF-16 or Windows-1252 text. Check that it is "
            'the right file, and save it again as "CSV UTF-8".'
        )
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


@contextmanager
def open_text(path: Path) -> Iterator[tuple[io.BufferedReader, pa.NativeFile]]:
    """Yield the file's text as UTF-8 bytes, and the stored file, whose position gives progress."""
    file_status = path.stat()
    encoding = _detect_file_encoding(path, file_status.st_size, file_status.st_mtime_ns)
    with _open_bytes(path) as (stream, raw_file):
        yield io.BufferedReader(pa.transcoding_input_stream(stream, encoding, "utf_8")), raw_file


def is_gzip(path: Path) -> bool:
    """Return whether `path` has the gzip signature. Browsers decompress without renaming."""
    with path.open("rb") as file:
        return file.read(len(_GZIP_SIGNATURE)) == _GZIP_SIGNATURE


def read_text(path: Path, max_bytes: int, remedy: str) -> str:
    """Return a whole file's text. Beyond `max_bytes`, raise an error that ends with `remedy`."""
    validate_unpacked_size(path.name, path.stat().st_size, max_bytes, remedy)
    content = bytearray()
    with open_text(path) as (stream, _):
        while block := stream.read(_BLOCK_BYTES):
            content += block
            validate_unpacked_size(path.name, len(content), max_bytes, remedy)
    return content.decode("utf-8-sig")


@contextmanager
def _open_bytes(path: Path) -> Iterator[tuple[pa.NativeFile, pa.NativeFile]]:
    with pa.OSFile(str(path)) as raw_file:
        yield pa.input_stream(raw_file, "gzip" if is_gzip(path) else None), raw_file


@lru_cache(64)
def _detect_file_encoding(path: Path, size: int, modified_time: int) -> str:
    """Return the encoding of the file's first lines. `size` and `modified_time` key the cache."""
    with _open_bytes(path) as (stream, _):
        sample = stream.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:
        sample = sample.rpartition(b"\n")[0]
    return detect_encoding(sample, path.name)
