"""The limit on a file's uncompressed size. A small compressed file can expand to any size."""

import gzip
import os
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path

from ..errors import CastError

_LIMIT_VARIABLE = "SPACY_CAST_MAX_FILE_MB"
_DEFAULT_LIMIT_MB = 2000
_CHUNK_SIZE = 2**20
_MAX_DEFLATE_RATIO = 1032


def is_gzipped(path: Path) -> bool:
    """Return whether the file extension of `path` is `.gz`, in any case."""
    return path.suffix.lower() == ".gz"


def check_text_size(path: Path) -> None:
    """Raise `CastError` if the text file `path`, gzipped or not, exceeds the limit."""
    _check_size(path, _read_gzip_chunks(path) if is_gzipped(path) else None)


def check_docbin_size(path: Path) -> None:
    """Raise `CastError` if the DocBin file `path` exceeds the limit."""
    _check_size(path, read_zlib_chunks(path))


def _check_size(path: Path, chunks: Iterator[bytes] | None) -> None:
    limit_mb = os.environ.get(_LIMIT_VARIABLE) or str(_DEFAULT_LIMIT_MB)
    if not limit_mb.isdecimal():
        raise CastError(f"{_LIMIT_VARIABLE} must be a whole number, but is {limit_mb}.")
    size, limit = path.stat().st_size, int(limit_mb) * 10**6
    can_exceed = size * _MAX_DEFLATE_RATIO > limit
    sizes = accumulate(map(len, chunks)) if chunks and can_exceed else [size]
    if any(total > limit for total in sizes):
        raise CastError(
            f"{path} holds more than {int(limit_mb):,} MB, uncompressed. "
            f"Split it, or increase {_LIMIT_VARIABLE}."
        )


def _read_gzip_chunks(path: Path) -> Iterator[bytes]:
    with gzip.open(path) as file:
        yield from iter(partial(file.read, _CHUNK_SIZE), b"")


def read_zlib_chunks(path: Path) -> Iterator[bytes]:
    """Yield the decompressed content of `path`. Raise `zlib.error` if it is damaged."""
    stream = zlib.decompressobj()
    with path.open("rb") as file:
        while not stream.eof and (data := stream.unconsumed_tail or file.read(_CHUNK_SIZE)):
            yield stream.decompress(data, _CHUNK_SIZE)
    yield stream.flush()
    if not stream.eof:
        raise zlib.error("The stream is truncated.")
