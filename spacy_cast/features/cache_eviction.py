"""The cache's size limit: least-recently-used eviction of the files that no process has leased.

A lease is a list of keys in `leases/`, and is valid while its process holds the lock beside it.
The operating system releases the lock of a process that is killed.
"""

import os
import time
import uuid
import weakref
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import CastError

VECTORS_SUFFIX, PARTIAL_SUFFIX = ".vectors", ".partial"
HASH_LENGTH = 32

_LIMIT_VARIABLE = "SPACY_CAST_MAX_CACHE_MB"
_DEFAULT_LIMIT_MB = 20_000
_HASH_PATTERN = "[0-9a-f]" * HASH_LENGTH  # The cache's directory can hold a user's files too.
_LEASE_PATTERN = f"leases/{_HASH_PATTERN}.keys"


def get_size_limit() -> int:
    """Return the cache's size limit in bytes."""
    limit_mb = os.environ.get(_LIMIT_VARIABLE) or str(_DEFAULT_LIMIT_MB)
    if not limit_mb.isdecimal():
        raise CastError(f"{_LIMIT_VARIABLE} must be a whole number, but is {limit_mb}.")
    return int(limit_mb) * 10**6


class CacheLease:
    """Marks `paths` in the cache `root` as used, and prevents their eviction while it exists."""

    def __init__(self, root: Path, paths: Collection[Path]):
        lease_path = root / "leases" / f"{uuid.uuid4().hex}.keys"
        with _lock_leases(root):
            _remove_expired_leases(root)
            # The garbage collector can release it in another thread.
            lock = FileLock(lease_path.with_suffix(".lock"), thread_local=False)
            lock.acquire()
            weakref.finalize(self, lock.release)
            lease_path.write_text("\n".join(map(_get_key, paths)), encoding="ascii")
        for path in paths:  # Many file systems do not record reads in the access time.
            with suppress(FileNotFoundError, PermissionError):
                os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))


def evict_files(root: Path, max_size: int) -> None:
    """Delete files without a lease, by ascending access time, until `max_size` bytes remain."""
    with _lock_leases(root):
        _remove_expired_leases(root)
        leased_keys = {
            key
            for path in root.glob(_LEASE_PATTERN)
            for key in path.read_text(encoding="ascii").split()
        }
        statistics = {}
        for path in root.glob(f"{_HASH_PATTERN}/{_HASH_PATTERN}.*"):
            if path.suffix in (VECTORS_SUFFIX, PARTIAL_SUFFIX):
                with suppress(FileNotFoundError):  # Its writer has renamed it.
                    statistics[path] = path.stat()
        excess = sum(entry.st_size for entry in statistics.values()) - max_size
        for path in sorted(statistics, key=lambda path: statistics[path].st_atime_ns):
            if excess <= 0:
                break
            if _get_key(path) not in leased_keys:
                with suppress(FileNotFoundError, PermissionError):
                    path.unlink()
                    excess -= statistics[path].st_size


def _get_key(path: Path) -> str:
    """Return the key that a document's file shares with its partial files."""
    return f"{path.parent.name}/{path.name[:HASH_LENGTH]}"


def _lock_leases(root: Path) -> FileLock:
    return FileLock(root / "leases" / "lock")


def _remove_expired_leases(root: Path) -> None:
    for path in root.glob(_LEASE_PATTERN):
        lock_path = path.with_suffix(".lock")
        with suppress(Timeout, PermissionError):
            with FileLock(lock_path, timeout=0):
                path.unlink()
            lock_path.unlink(missing_ok=True)
