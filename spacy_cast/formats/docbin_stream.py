"""Reading and writing one DocBin file in batches, where spaCy holds all of it in memory.

The file is a zlib-compressed msgpack map, with one field per attribute for all documents. Each
field therefore passes through a temporary file. Only the distinct strings and the documents'
lengths stay in memory.
"""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import batched
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import srsly
from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab
from srsly.msgpack import Packer, Unpacker, UnpackException

from ..errors import CastError
from ..util.file_limits import read_zlib_chunks

_BATCH_SIZE = 64  # In documents.
_CHUNK_SIZE = 2**16
_BINARY_FIELDS = ("tokens", "spaces", "lengths")
_LIST_FIELDS = ("cats", "flags", "span_groups", "user_data")  # With one item per document.
# msgpack's type bytes for binary data, each with the number of bytes of the size that follows it.
_BINARY_32 = b"\xc6"
_SIZE_WIDTHS = {b"\xc4": 1, b"\xc5": 2, _BINARY_32: 4}


def write_docbin(docs: Iterable[Doc], path: Path) -> None:
    """Write `docs` with their user data to `path`, as a file that `DocBin.from_disk` reads."""
    packer, strings, doc_count = Packer(use_bin_type=True), set(), 0
    with ExitStack() as stack:
        fields = {
            name: stack.enter_context(TemporaryFile(dir=path.parent))
            for name in (*_BINARY_FIELDS, *_LIST_FIELDS)
        }
        for message in map(_encode_message, batched(docs, _BATCH_SIZE, strict=False)):
            doc_count += len(message["cats"])
            strings.update(message["strings"])
            for name, field in fields.items():
                value = message[name]
                field.writelines(map(packer.pack, value) if name in _LIST_FIELDS else [value])
            if any(fields[name].tell() >= 2**32 for name in _BINARY_FIELDS):
                raise CastError(
                    f"{path.name}: a DocBin holds 4 GB of token attributes, which the first "
                    f"{doc_count:,} documents exceed. Split the corpus, or write .jsonl."
                )

        def generate_chunks() -> Iterator[bytes]:
            template = _encode_message([]) | {"strings": sorted(strings)}
            yield packer.pack_map_header(len(template))
            for name, value in template.items():
                yield packer.pack(name)
                if name not in fields:
                    yield packer.pack(value)
                    continue
                if name in _LIST_FIELDS:
                    yield packer.pack_array_header(doc_count)
                else:
                    yield _BINARY_32 + struct.pack(">I", fields[name].tell())
                fields[name].seek(0)
                yield from iter(partial(fields[name].read, _CHUNK_SIZE), b"")

        compressor = zlib.compressobj()
        with path.open("wb") as file:
            file.writelines(map(compressor.compress, generate_chunks()))
            file.write(compressor.flush())


def read_docbin(path: Path, vocab: Vocab) -> Iterator[Doc]:
    """Yield the documents of the DocBin file `path`, with the vocabulary `vocab`."""
    with TemporaryFile() as file:
        try:
            file.writelines(read_zlib_chunks(path))
            for message in _split_message(file):
                docbin = DocBin().from_bytes(zlib.compress(srsly.msgpack_dumps(message), 0))
                yield from docbin.get_docs(vocab)
        except ValueError, LookupError, TypeError, zlib.error, UnpackException:
            raise CastError(
                f"{path}: truncated, or not a DocBin file. Convert the corpus again."
            ) from None


class _Cursor:
    """Reads `file` from `offset` on, independently of other cursors."""

    def __init__(self, file: IO[bytes], offset: int):
        self._file, self.offset = file, offset

    def read(self, size: int) -> bytes:
        self._file.seek(self.offset)
        self.offset += size
        return self._file.read(size)


def _encode_message(docs: Iterable[Doc]) -> Any:
    return srsly.msgpack_loads(zlib.decompress(DocBin(store_user_data=True, docs=docs).to_bytes()))


def _split_message(file: IO[bytes]) -> Iterator[dict[str, Any]]:
    """Yield the message in `file` as one message per batch. The first has all strings."""
    values, offsets, sizes = _index_fields(file)
    cursors = {name: _Cursor(file, offsets[name]) for name in _BINARY_FIELDS}
    lists = {name: _open_unpacker(file, offsets[name]) for name in _LIST_FIELDS if name in offsets}
    lengths = np.frombuffer(cursors["lengths"].read(sizes["lengths"]), np.int32)
    token_sizes = {"tokens": 8 * len(values["attrs"]), "spaces": 1}
    expected = {name: size * int(lengths.sum()) for name, size in token_sizes.items()}
    expected |= dict.fromkeys(lists, len(lengths))
    if any(sizes[name] < size for name, size in expected.items()):
        raise ValueError(f"The fields have the sizes {sizes}, but `lengths` needs {expected}.")
    for start in range(0, len(lengths), _BATCH_SIZE):
        batch = lengths[start : start + _BATCH_SIZE]
        token_count = int(batch.sum())
        yield {
            **values,
            "lengths": batch.tobytes(),
            **{name: cursors[name].read(size * token_count) for name, size in token_sizes.items()},
            **{name: [items.unpack() for _ in batch] for name, items in lists.items()},
        }
        values["strings"] = []


def _index_fields(file: IO[bytes]) -> tuple[dict[str, Any], dict[str, int], dict[str, int]]:
    """Return the values of the small fields, and the offsets and sizes of the others."""
    values, offsets, sizes = {}, {}, {}
    start, unpacker = 0, _open_unpacker(file, 0)
    for _ in range(unpacker.read_map_header()):
        name = unpacker.unpack()
        if name in _BINARY_FIELDS:  # An unpacker would buffer the whole value, even to skip it.
            header = _Cursor(file, start + unpacker.tell())
            sizes[name] = int.from_bytes(header.read(_SIZE_WIDTHS[header.read(1)]))
            offsets[name], start = header.offset, header.offset + sizes[name]
            unpacker = _open_unpacker(file, start)
        elif name in _LIST_FIELDS:
            sizes[name] = unpacker.read_array_header()
            offsets[name] = start + unpacker.tell()
            for _ in range(sizes[name]):
                unpacker.skip()
        else:
            values[name] = unpacker.unpack()
    return values, offsets, sizes


def _open_unpacker(file: IO[bytes], offset: int) -> Any:
    """No value is larger than `file`, which bounds what a damaged header can allocate."""
    limit = min(file.seek(0, os.SEEK_END) + _CHUNK_SIZE, 2**31 - 1)
    return Unpacker(_Cursor(file, offset), raw=False, read_size=_CHUNK_SIZE, max_buffer_size=limit)
