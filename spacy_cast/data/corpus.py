"""A named collection of documents with their records."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from spacy.tokens import Doc

from .direction import canonicalize_record
from .records import Record
from .storage import encode_record, load_record

_FREQUENT_LABEL_COUNT = 10
# The keys of a stored record that affect training.
_FINGERPRINT_KEYS = (
    "entities",
    "relations",
    "rejected",
    "negatives",
    "pair",
    "frequent",
    "incomplete",
)


class Supervision(StrEnum):
    """How much of a document's relations is labelled. With `DISTANT`, labels can also be false."""

    COMPLETE = "complete"
    PARTIAL = "partial"
    DISTANT = "distant"
    NONE = "none"


@dataclass(frozen=True)
class Corpus:
    """Documents and their records, in the same order.

    name: Identifies the corpus in messages, for example by its path.
    """

    name: str
    docs: Sequence[Doc]
    records: Sequence[Record]

    @classmethod
    def from_docs(cls, name: object, docs: Iterable[Doc]) -> Self:
        docs = list(docs)
        return cls(str(name), docs, [load_record(doc) for doc in docs])

    def __len__(self) -> int:
        return len(self.docs)

    @property
    def labels(self) -> set[str]:
        return {r.label for record in self.records for r in record.relations or ()}

    @property
    def label_names(self) -> dict[str, str]:
        """The readable name of each label that has one."""
        return {
            r.label: r.name for record in self.records for r in record.relations or () if r.name
        }

    @property
    def supervision(self) -> list[Supervision]:
        return [get_supervision(record) for record in self.records]

    @property
    def titles(self) -> list[str]:
        """Each document's id, or its first tokens if it has none."""
        pairs = zip(self.docs, self.records, strict=True)
        return [doc[:8].text if record.id is None else str(record.id) for doc, record in pairs]

    def select(self, mask: Iterable[bool]) -> Corpus:
        """Return the documents for which `mask` is true."""
        indices = [index for index, is_selected in enumerate(mask) if is_selected]
        return Corpus(
            self.name, [self.docs[i] for i in indices], [self.records[i] for i in indices]
        )

    def canonicalize(self, undirected: Collection[str]) -> Corpus:
        """Return the corpus with `canonicalize_record` applied. The Docs are not modified."""
        records = [canonicalize_record(record, undirected) for record in self.records]
        return replace(self, records=records)

    def compute_fingerprint(self) -> str:
        """Return a hash of the tokens and annotations. Ids and metadata are not included."""
        digest = hashlib.sha256()
        for doc, record in zip(self.docs, self.records, strict=True):
            block = encode_record(record)
            content = [doc.to_array("ORTH").tolist(), *(block[key] for key in _FINGERPRINT_KEYS)]
            if record.is_review_only:
                content.append("review_only")
            digest.update(json.dumps(content).encode())
        return digest.hexdigest()


def get_supervision(record: Record) -> Supervision:
    if record.relations is None or record.is_review_only:
        return Supervision.NONE
    if any(relation.is_distant for relation in record.relations):
        return Supervision.DISTANT
    return Supervision.PARTIAL if record.incomplete else Supervision.COMPLETE


def strip_whitespace(text: str) -> str:
    """Return `text` without any white space: equal for two tokenisations of one document."""
    return "".join(text.split())


def count_labels(records: Iterable[Record]) -> Counter[str]:
    """Return the number of distinct given relations of each label."""
    return Counter(
        label for record in records for _, label, _ in sorted({r.key for r in record.given})
    )


def get_frequent_labels(records: Sequence[Record]) -> list[str]:
    """Return the labels that the corpus declares frequent, or else the ten most common."""
    if records and records[0].frequent:
        return list(records[0].frequent)
    counts = count_labels(records)
    return sorted(counts, key=lambda label: (-counts[label], label))[:_FREQUENT_LABEL_COUNT]


def normalize_label(label: str) -> str:
    """Return `label` in lower case, without white space, underscores, dots and hyphens."""
    return re.sub(r"[\s_.-]", "", unicodedata.normalize("NFKC", label).casefold())


def find_similar_labels(labels: Iterable[str]) -> list[str]:
    """Return the `labels` that differ from another one only in case or punctuation."""
    normalized = {label: normalize_label(label) for label in labels}
    counts = Counter(normalized.values())
    similar = (label for label in normalized if counts[normalized[label]] > 1)
    return sorted(similar, key=lambda label: (normalized[label], label))
