"""A frozen encoder's vectors on disk, in one file per document.

A file holds float16 vectors for each cached feature in turn, and then their CRC-32. Its name is a
hash of the document, in a directory whose name is a hash of the encoder and its settings.
"""

import hashlib
import json
import mmap
import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path
from torch import Tensor

from ..errors import CastError
from ..util.arrays import compute_offsets, split_rows
from ..util.tensors import copy_to_device
from .cache_eviction import (
    HASH_LENGTH,
    PARTIAL_SUFFIX,
    VECTORS_SUFFIX,
    CacheLease,
    evict_files,
    get_size_limit,
)
from .inputs import VECTOR_FEATURES, DocumentInput, Feature
from .vectors import DocumentVectors, EncoderVectors

_VERSION = 3  # Raise it when the same inputs give other vectors.
_VALUE_SIZE, _CHECKSUM_SIZE = 2, 4  # In bytes.
_CHUNK_SIZE = 2**15  # The vectors that are pooled at once.

# Yields each group of document indices, after it has stored some or all of the group's files.
type CachePrefetcher = Callable[[EncoderVectors, Sequence[np.ndarray]], Iterable[np.ndarray]]


class CachedVectors:
    """A `VectorSource` that reads from the cache. Call `fill_cache` before use.

    source: Computes the vectors that the cache lacks.
    encoder_fingerprint: From `Encoder.compute_fingerprint`.
    root: A private directory without a size limit, in place of the shared cache.
    prefetch: Obtains missing files from elsewhere. `source` computes those that it leaves out.
    """

    def __init__(
        self,
        source: EncoderVectors,
        encoder_fingerprint: str,
        root: Path | None = None,
        prefetch: CachePrefetcher | None = None,
    ):
        self._prefetch = prefetch
        self.table, self.features, self.device = source.table, source.features, source.device
        self._source, self._width = source, source.encoder.width
        features = set(source.features)
        if Feature.MENTION_PAIRS in features:
            features.add(Feature.TOKENS)
        self._is_tokens_only = features == {Feature.TOKENS}
        self._cached_features = [x for x in VECTOR_FEATURES if x in features]
        self._root = root or get_shared_root()
        self._size_limit = None if root else get_size_limit()
        self._lease: CacheLease | None = None
        self._directory = self._root / self._hash_settings(encoder_fingerprint)
        self._paths = [self._directory / self._hash_document(d) for d in self.table.documents]
        # For each document, the first row of each cached feature in its file.
        self._file_offsets = [
            compute_offsets([document.count_vectors(x) for x in self._cached_features]).tolist()
            for document in self.table.documents
        ]

    def fill_cache(self, report_progress: Callable[[int], object]) -> None:
        """Encode the documents whose file is missing or damaged, and report their number."""
        self._directory.mkdir(parents=True, exist_ok=True)
        indices = np.array(sorted({path: i for i, path in enumerate(self._paths)}.values()), int)
        if not self._is_tokens_only:
            indices = self.table.select_with_pairs(indices)
        if self._size_limit is not None and os.access(self._root, os.W_OK):
            self._lease = CacheLease(self._root, {*self._paths})
        missing = self._select_missing(indices)
        with self._lock_corpus() if len(missing) else nullcontext():
            missing = self._select_missing(missing)
            if len(missing):
                self._reserve_space(sum(map(self._get_file_size, missing)))
            report_progress(len(self._paths) - len(missing))
            groups = list(self.table.group_documents(missing, self.device))
            for group in self._prefetch(self._source, groups) if self._prefetch else groups:
                if len(remaining := self._select_missing(group)):
                    self._write_files(remaining)
                report_progress(len(group))

    def list_files(self) -> list[Path]:
        """Return the documents' files that exist."""
        return [path for path in self._paths if path.exists()]

    def load_documents(self, document_indices: np.ndarray) -> DocumentVectors:
        return self

    def get_vectors(self, feature: Feature, rows: np.ndarray) -> Tensor:
        offsets = self.table.vector_offsets[feature]
        section = self._cached_features.index(feature)
        documents, starts = np.unique(
            np.searchsorted(offsets, rows, "right") - 1, return_index=True
        )
        vectors = np.empty((len(rows), self._width), np.float16)
        for index, start, end in zip(documents, starts, [*starts[1:], len(rows)], strict=True):
            file_offsets = self._file_offsets[index]
            file_rows = rows[start:end] - offsets[index] + file_offsets[section]
            with _map_file(self._paths[index]) as data:
                shape = file_offsets[-1], self._width
                np.ndarray(shape, np.float16, data).take(file_rows, 0, vectors[start:end], "clip")
        return copy_to_device(vectors, self.device)

    def _lock_corpus(self) -> FileLock:
        """Return one of 256 locks. It only keeps processes from encoding the same corpus twice."""
        digest = hashlib.sha256("".join(sorted(path.name for path in self._paths)).encode())
        return FileLock(self._directory / f"{digest.hexdigest()[:2]}.lock")

    def _write_files(self, document_indices: np.ndarray) -> None:
        """Write each file atomically, since another corpus can have the same document."""
        suffix = f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
        partial_paths = {i: self._paths[i].with_suffix(suffix) for i in document_indices.tolist()}
        try:
            self._write_vectors(partial_paths)
            for index, path in partial_paths.items():
                if not self._is_valid(index):  # Another process may be reading a valid file.
                    path.replace(self._paths[index])
        finally:
            for path in partial_paths.values():
                path.unlink(missing_ok=True)

    def _write_vectors(self, paths: Mapping[int, Path]) -> None:
        """Write without memory mapping, so that a full disk raises an error and no signal.

        paths: By ascending document index.
        """
        encoded = self._source.load_documents(np.array(list(paths)))
        checksums = dict.fromkeys(paths, 0)
        for feature in self._cached_features:
            offsets = self.table.vector_offsets[feature]
            rows = np.concatenate([np.arange(offsets[i], offsets[i + 1]) for i in checksums])
            for chunk in split_rows(rows, _CHUNK_SIZE):
                vectors = encoded.get_vectors(feature, chunk).cpu().numpy()
                chunk_documents = np.searchsorted(offsets, chunk, "right") - 1
                for index in np.unique(chunk_documents).tolist():
                    data = vectors[chunk_documents == index].data
                    checksums[index] = zlib.crc32(data, checksums[index])
                    _append_bytes(paths[index], data)
        for index, checksum in checksums.items():
            _append_bytes(paths[index], checksum.to_bytes(_CHECKSUM_SIZE))

    def _select_missing(self, document_indices: np.ndarray) -> np.ndarray:
        return np.array([index for index in document_indices if not self._is_valid(index)], int)

    def _is_valid(self, document_index: int) -> bool:
        path = self._paths[document_index]
        with suppress(FileNotFoundError):
            if path.stat().st_size == self._get_file_size(document_index):
                with _map_file(path) as data, memoryview(data) as view:
                    checksum = int.from_bytes(view[-_CHECKSUM_SIZE:])
                    return zlib.crc32(view[:-_CHECKSUM_SIZE]) == checksum
        return False

    def _get_file_size(self, document_index: int) -> int:
        return self._file_offsets[document_index][-1] * self._width * _VALUE_SIZE + _CHECKSUM_SIZE

    def _reserve_space(self, required: int) -> None:
        """Evict files so that `required` more bytes fit the limit, and check the free space."""
        if self._size_limit is not None:
            evict_files(self._root, self._size_limit - required)
        free = shutil.disk_usage(self._directory).free
        if required > free:
            raise CastError(
                f"The feature cache needs {required / 1e9:.1f} GB, and {self._root} has "
                f"{free / 1e9:.1f} GB free. Free some space, or set SPACY_CAST_CACHE to another "
                "directory."
            )

    def _hash_settings(self, encoder_fingerprint: str) -> str:
        content = [
            _VERSION,
            encoder_fingerprint,
            *self._source.encoder.describe_settings(),
            [feature.name for feature in self._cached_features],
        ]
        return hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()[:HASH_LENGTH]

    def _hash_document(self, document: DocumentInput) -> str:
        """Hash everything that the vectors depend on. Labels and entity types are not included."""
        arrays = [document.token_ids]
        if not self._is_tokens_only:
            arrays += [
                document.mention_token_spans,
                document.mention_entity_indices,
                document.unordered_pairs,
            ]
        digest = hashlib.sha256()
        for array in arrays:
            digest.update(len(array).to_bytes(8) + array.tobytes())
        return digest.hexdigest()[:HASH_LENGTH] + VECTORS_SUFFIX


def get_shared_root() -> Path:
    """Return the directory of this machine's cache."""
    return Path(os.environ.get("SPACY_CAST_CACHE") or user_cache_path("spacy-cast")).expanduser()


def _map_file(path: Path) -> mmap.mmap:
    with path.open("rb", buffering=0) as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _append_bytes(path: Path, data: bytes | memoryview) -> None:
    with path.open("ab") as file:
        file.write(data)
