"""A document's annotations as immutable records. `storage.py` defines how they are stored."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

from spacy.tokens import Span

UNTYPED = "ENTITY"  # The label of a mention without a type, where spaCy or a format requires one.

type RelationKey = tuple[int, str, int]  # head index, label, tail index


class Mention(NamedTuple):
    """A text span by character offsets. `name` is the source's spelling, if that is not `text`."""

    start: int
    end: int
    text: str
    label: str = ""
    name: str | None = None

    @classmethod
    def from_span(cls, span: Span, name: str | None = None) -> Mention:
        text = span.text
        return cls(
            span.start_char, span.end_char, text, span.label_, name if name != text else None
        )


class EntityRecord(NamedTuple):
    """A cluster of mentions, with its type and its identifier in the source."""

    mentions: tuple[Mention, ...]
    label: str = ""
    id: str | None = None

    @property
    def offsets(self) -> frozenset[tuple[int, int]]:
        return frozenset((mention.start, mention.end) for mention in self.mentions)

    @property
    def text(self) -> str:
        return max((mention.text for mention in self.mentions), key=len)

    @property
    def names(self) -> set[str]:
        return {mention.name or mention.text for mention in self.mentions}


class Origin(NamedTuple):
    """The round and fold that added a pseudo-label."""

    round: int
    fold: int


class Premise(NamedTuple):
    """The relation that implied another one: its label, on the same or the reversed pair."""

    label: str
    reverse: bool = False


class RelationRecord(NamedTuple):
    """`head` and `tail` are indices into the entity list; `evidence` holds character ranges.

    is_reviewed: Whether a model suggested the relation, and a reviewer accepted or rejected it.
    is_distant: Whether the relation was aligned from a table of facts, so that it can be false.
    """

    head: int
    label: str
    tail: int
    score: float = 1.0
    name: str | None = None
    evidence: tuple[tuple[int, int], ...] = ()
    origin: Origin | None = None
    implied_by: Premise | None = None
    is_reviewed: bool = False
    is_distant: bool = False

    @property
    def key(self) -> RelationKey:
        """The fields that identify a relation within its document."""
        return self.head, self.label, self.tail


@dataclass(frozen=True)
class Record:
    """Everything stored on one Doc. `None` means not annotated; empty means that there are none.

    rejected: Relations that a reviewer declared false. Other labels can hold on their pairs.
    pair: The only pair to classify, in sentence-level data.
    frequent: The labels that a benchmark reports as frequent.
    undirected: The labels that hold in both directions. See `direction.py`.
    incomplete: Whether relations are known to be missing.
    negatives: Pairs annotated as unrelated, each with its negative label, such as `No-rel`.
    meta: The user's JSON metadata.
    is_split_from_train: Whether this is a dev document that the user gave as a training document.
    is_review_only: Whether `relations` come only from verdicts on an otherwise unlabelled document,
        so that its other pairs are no evidence against a relation.
    """

    id: str | int | None = None
    entities: Sequence[EntityRecord] | None = None
    relations: Sequence[RelationRecord] | None = None
    rejected: Sequence[RelationRecord] = ()
    pair: tuple[int, int] | None = None
    frequent: Sequence[str] = ()
    undirected: frozenset[str] = field(default=frozenset(), kw_only=True)
    incomplete: bool = False
    negatives: Sequence[RelationRecord] = ()
    meta: Mapping[str, Any] = field(default_factory=dict)
    is_split_from_train: bool = False
    is_review_only: bool = False

    @property
    def given(self) -> list[RelationRecord]:
        """The relations that are neither pseudo-labels nor implied by a rule."""
        return [r for r in self.relations or () if not (r.origin or r.implied_by)]

    @property
    def negative_pairs(self) -> set[tuple[int, int]]:
        """The (head, tail) pairs of `negatives`, in both directions."""
        return {pair for r in self.negatives for pair in ((r.head, r.tail), (r.tail, r.head))}

    def get_closest_mentions(self, relation: RelationRecord) -> tuple[Mention, Mention]:
        """Return the head mention and the tail mention of `relation` with the least distance."""
        entities = self.entities or ()
        tails = sorted(entities[relation.tail].mentions, key=attrgetter("start"))
        pairs = []
        for head in entities[relation.head].mentions:
            index = bisect_left(tails, head.start, key=attrgetter("start"))
            pairs += [(head, tail) for tail in tails[max(index - 1, 0) : index + 1]]
        return min(pairs, key=lambda pair: abs(pair[0].start - pair[1].start))


class KnownNegatives:
    """Supports `key in known_negatives` for the relations that `record` declares false."""

    def __init__(self, record: Record):
        self._pairs = record.negative_pairs
        self._keys = {relation.key for relation in record.rejected} | {
            (r.tail, r.label, r.head) for r in record.rejected if r.label in record.undirected
        }

    def __contains__(self, key: RelationKey) -> bool:
        head, _, tail = key
        return key in self._keys or (head, tail) in self._pairs


def mark_distant(record: Record) -> Record:
    """Return `record` as incomplete, with its unreviewed given relations marked as distant.

    An unlabelled record is returned unchanged.
    """
    if record.relations is None:
        return record
    given = set(record.given)
    relations = [
        r._replace(is_distant=True) if r in given and not r.is_reviewed else r
        for r in record.relations
    ]
    return replace(record, relations=relations, incomplete=True)


def get_most_common(labels: Iterable[str]) -> str:
    """Return the most frequent of `labels`; on a tie, the first."""
    return Counter(labels).most_common(1)[0][0]


def reindex_relations(
    relations: Iterable[RelationRecord], new_indices: Mapping[int, int]
) -> list[RelationRecord]:
    """Map the arguments through `new_indices`, and drop relations with an unmapped argument."""
    return [
        relation._replace(head=new_indices[relation.head], tail=new_indices[relation.tail])
        for relation in relations
        if relation.head in new_indices and relation.tail in new_indices
    ]


def reindex_pair(
    pair: Sequence[int] | None, new_indices: Mapping[int, int]
) -> tuple[int, int] | None:
    """Map `pair` through `new_indices`. Return None if an argument is unmapped."""
    if pair is None or not all(index in new_indices for index in pair):
        return None
    return new_indices[pair[0]], new_indices[pair[1]]
