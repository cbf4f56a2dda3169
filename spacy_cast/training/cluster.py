"""A run's work on Ray nodes that share no files: encoding, copying the cache, and the folds."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..features.cache import CachedVectors, get_shared_root
from ..features.cache_eviction import CacheLease, evict_files, get_size_limit
from ..features.inputs import DocumentInput, Feature
from ..features.table import PairTable
from ..features.vectors import EncoderVectors
from ..util.atomic import write_atomically
from .executors import RayExecutor
from .loop import TrainingTask
from .trainer import Trainer

_FILES_PER_TRANSFER = 64


class TrainingCluster:
    """Runs tasks of one run on `executor`.

    Each task has as many threads as this process, so that it rounds its sums in the same way.

    serialize_trainer: Returns a picklable function that rebuilds the run's trainer.
    """

    def __init__(
        self, executor: RayExecutor, serialize_trainer: Callable[[], Callable[[], Trainer]]
    ):
        self._executor, self._serialize_trainer = executor, serialize_trainer

    def encode_groups(
        self, source: EncoderVectors, groups: Sequence[np.ndarray]
    ) -> Iterator[np.ndarray]:
        """A `CachePrefetcher` that encodes on the workers, if they have several devices."""
        if not groups or self._executor.count_devices() < 2:
            yield from groups
            return
        results = self._executor.map(
            partial(_encode_documents, features=frozenset(source.features)),
            self._shared_trainer,
            ([source.table.documents[index] for index in group] for group in groups),
            torch.get_num_threads(),
            reserves_threads=True,
        )
        for group, files in zip(groups, results, strict=True):
            _store_files(files)
            yield group

    def train_folds[Result](
        self,
        train: Callable[[Trainer, TrainingTask], Result],
        tasks: Iterable[TrainingTask],
        cache_files: Sequence[Path],
    ) -> Iterator[Result]:
        """Yield `train(trainer, task)` for each of `tasks`.

        cache_files: Copied first to each node that lacks them, which would otherwise encode them.
        """
        root = get_shared_root()
        sizes = {path.relative_to(root).as_posix(): path.stat().st_size for path in cache_files}
        for node_id in self._executor.list_nodes() if sizes else ():
            missing = self._executor.call_on_node(node_id, _reserve_missing_files, sizes)
            for names in batched(missing, _FILES_PER_TRANSFER, strict=False):
                self._executor.call_on_node(node_id, _store_files, _read_files(root, names))
        tasks = (replace(task, checkpoint_path=None) for task in tasks)
        return self._executor.map(train, self._shared_trainer, tasks, torch.get_num_threads())

    @cached_property
    def _shared_trainer(self) -> Any:
        return self._executor.share(self._serialize_trainer())


def _encode_documents(
    trainer: Trainer, documents: Sequence[DocumentInput], *, features: frozenset[Feature]
) -> dict[str, bytes]:
    """Return the cache files of `documents`. Their names depend on this node's precision."""
    architecture = trainer.architecture
    source = EncoderVectors(PairTable(documents), features, architecture.encoder)
    with tempfile.TemporaryDirectory() as directory:
        cached = CachedVectors(source, architecture.encoder_fingerprint, Path(directory))
        cached.fill_cache(lambda count: None)
        names = [path.relative_to(directory).as_posix() for path in cached.list_files()]
        return _read_files(Path(directory), names)


def _reserve_missing_files(sizes: Mapping[str, int]) -> list[str]:
    """Return the names in `sizes` that this node's cache lacks, and evict files to fit them."""
    root = get_shared_root()
    missing = [name for name in sizes if not (root / name).exists()]
    if missing:
        _lease = CacheLease(root, [root / name for name in sizes])
        evict_files(root, get_size_limit() - sum(sizes[name] for name in missing))
    return missing


def _read_files(root: Path, names: Iterable[str]) -> dict[str, bytes]:
    return {name: (root / name).read_bytes() for name in names}


def _store_files(files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        with write_atomically(get_shared_root() / name) as path:
            path.write_bytes(content)
