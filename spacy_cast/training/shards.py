"""A run's files of extra documents. Each is written atomically, so a stage can be resumed."""

from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path

from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab

from ..data.corpus import Corpus
from ..util.atomic import write_atomically

_SHARD_SIZE = 256  # In documents that are read. It is part of the run directory's format.


def split_into_shards(docs: Iterable[Doc]) -> Iterator[tuple[Doc, ...]]:
    return batched(docs, _SHARD_SIZE, strict=False)


def save_shard(path: Path, docs: Iterable[Doc]) -> None:
    with write_atomically(path) as temporary_path:
        DocBin(store_user_data=True, docs=docs).to_disk(temporary_path)


def load_shards(paths: Iterable[Path], vocab: Vocab) -> Iterator[Corpus]:
    """Yield those that are not empty."""
    for path in paths:
        if shard := Corpus.from_docs(path, DocBin().from_disk(path).get_docs(vocab)):
            yield shard
