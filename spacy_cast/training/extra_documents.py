"""Streaming the unlabelled and the distant documents that add to a training corpus."""

import hashlib
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

from spacy.language import Language
from spacy.tokens import Doc

from ..data.corpus import Corpus, Supervision, strip_whitespace
from ..data.direction import canonicalize_record
from ..data.records import Record, mark_distant
from ..data.storage import load_record, store_record
from ..errors import CastError, format_truncated_list
from ..formats import read_docs
from ..pipeline.component import find_component
from .corpora import copy_doc, log_notes

logger = logging.getLogger(__name__)

type ExtraSource = str | PathLike[str] | Iterable[Doc | str]

EXTRA_PATH_KEYS = {"paths.unlabelled", "paths.distant"}


class ExtraSummary(NamedTuple):
    """fingerprint: A hash of the documents' tokens and annotations."""

    unlabelled_count: int
    distant_count: int
    fingerprint: str


@dataclass(frozen=True)
class ExtraCorpus:
    """One source of extra documents, which can be read repeatedly.

    name: Identifies the source in messages.
    """

    name: str
    source: Path | list[Doc | str]
    is_distant: bool

    @classmethod
    def from_source(cls, role: str, source: ExtraSource) -> Self:
        """role: "unlabelled" or "distant"."""
        if isinstance(source, str | PathLike):
            return cls(str(source), Path(source), role == "distant")
        return cls(role, list(source), role == "distant")

    def read_docs(self, nlp: Language, notes: Counter[str], *, strict: bool) -> Iterator[Doc]:
        if isinstance(self.source, Path):
            return read_docs(self.source, nlp=nlp, notes=notes, strict=strict)
        return (
            nlp.make_doc(x) if isinstance(x, str) else copy_doc(x, nlp, self.name)
            for x in self.source
        )


@dataclass(frozen=True, kw_only=True)
class ExtraDocuments:
    """The documents of `corpora`. Each iteration reads them again, and none is kept in memory.

    Apart from reviewed ones, an unlabelled document has no relations, and a distant one only
    distant ones.

    nlp: With an initialised relation component.
    labelled: Train and dev. Their texts are left out, and so is a text's second occurrence.
    strict: As for `read_corpus`.
    """

    corpora: Collection[ExtraCorpus]
    nlp: Language
    labelled: Collection[Corpus]
    strict: bool

    def __iter__(self) -> Iterator[Doc]:
        seen_hashes = self._hash_labelled_texts()
        for corpus in self.corpora:
            yield from self._read_new_docs(corpus, seen_hashes, Counter())

    @cached_property
    def summary(self) -> ExtraSummary:
        """Read all documents once, and log what is left out. An unusable corpus is an error."""
        seen_hashes, digest = self._hash_labelled_texts(), hashlib.sha256()
        unlabelled_count = distant_count = 0
        for corpus in self.corpora:
            notes, labels = Counter[str](), set[str]()
            for doc in self._read_new_docs(corpus, seen_hashes, notes):
                single = Corpus.from_docs(corpus.name, [doc])
                digest.update(single.compute_fingerprint().encode())
                labels |= single.labels
                if single.supervision == [Supervision.NONE]:
                    unlabelled_count += 1
                else:
                    distant_count += 1
            log_notes(corpus.name, notes)
            if corpus.is_distant:
                self._check_distant_labels(corpus.name, labels)
        return ExtraSummary(unlabelled_count, distant_count, digest.hexdigest())

    def _read_new_docs(
        self, corpus: ExtraCorpus, seen_hashes: set[bytes], notes: Counter[str]
    ) -> Iterator[Doc]:
        undirected = find_component(self.nlp).schema.undirected
        for doc in corpus.read_docs(self.nlp, notes, strict=self.strict):
            record, text_hash = load_record(doc), _hash_text(doc)
            if text_hash in seen_hashes:
                notes["documents left out: train, dev or an earlier document has their text"] += 1
                continue
            if record.pair is None:  # A sentence occurs once for each of its given pairs.
                seen_hashes.add(text_hash)
            record = mark_distant(record) if corpus.is_distant else _remove_relations(record, notes)
            store_record(doc, canonicalize_record(record, undirected))
            yield doc

    def _hash_labelled_texts(self) -> set[bytes]:
        if not self.corpora:  # Most runs have none, and `Doc.text` is slow.
            return set()
        return {_hash_text(doc) for corpus in self.labelled for doc in corpus.docs}

    def _check_distant_labels(self, name: str, labels: set[str]) -> None:
        known = find_component(self.nlp).labels
        if labels.isdisjoint(known):
            raise CastError(
                f"{name} has no label of the training corpus in a new document. It has "
                f"{format_truncated_list(sorted(labels)) or 'none'}; train has "
                f"{format_truncated_list(list(known))}. Pass texts without relations as "
                "--paths.unlabelled."
            )
        if unknown := sorted(labels - {*known}):
            logger.warning(
                "%s: these labels are not in train, so they are not learned: %s.",
                name,
                format_truncated_list(unknown),
            )


def list_extra_corpora(
    paths: Mapping[str, Any], *, unlabelled: ExtraSource | None, distant: ExtraSource | None
) -> list[ExtraCorpus]:
    """Return the distant and then the unlabelled corpus, if any.

    paths: The config's `[paths]`, for a source that is None.
    """
    return [
        ExtraCorpus.from_source(role, str(paths[role]) if source is None else source)
        for role, source in {"distant": distant, "unlabelled": unlabelled}.items()
        if source is not None or paths.get(role)
    ]


def _remove_relations(record: Record, notes: Counter[str]) -> Record:
    """Return `record` as unlabelled. An empty entity list becomes None, so the detector runs."""
    if record.is_review_only:
        return record
    notes["relations not used: their documents are read as unlabelled"] += len(record.given)
    return replace(record, entities=record.entities or None, relations=None)


def _hash_text(doc: Doc) -> bytes:
    return hashlib.sha256(repr(strip_whitespace(doc.text)).encode()).digest()
