"""Adding the facts of a table to the documents that mention both of their arguments."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from spacy.language import Language
from spacy.tokens import Doc

from ...data.annotations import get_span_id
from ...data.direction import canonicalize_key
from ...data.records import (
    EntityRecord,
    KnownNegatives,
    Mention,
    Record,
    RelationRecord,
    reindex_relations,
)
from ...data.storage import load_record, store_record
from ...data.word_splitting import split_unspaced_tokens
from ...errors import CastError, format_truncated_list
from ...formats.documents import group_mentions, store_annotations
from .coverage import Coverage
from .linking import Links, TableLinker
from .matching import NameMatcher
from .table import FactTable, TableEntity

_EXAMPLE_COUNT = 3


class FactAligner:
    """Labels documents with the facts of `table`, and counts the result in `coverage`.

    nlp: The pipeline that tokenised the documents. It gives the stop words.
    ignore_case: As for `NameMatcher`.
    """

    def __init__(self, table: FactTable, nlp: Language, *, ignore_case: bool = False):
        self.table, self.coverage = table, Coverage()
        self._nlp, self._ignore_case = nlp, ignore_case
        self._linker = TableLinker(table, nlp.Defaults.stop_words, self.coverage)

    @cached_property
    def _matcher(self) -> NameMatcher:
        stop_words = self._nlp.Defaults.stop_words
        return NameMatcher(self.table, stop_words, self.coverage, self._ignore_case)

    def label_docs(self, docs: Iterable[Doc], title: str) -> Iterator[Doc]:
        """Yield `docs` as incomplete, with a distant relation for each fact that they mention.

        title: Starts the message of the `CastError` that is raised at the end if no fact matched.
        """
        examples: Sequence[EntityRecord] = ()
        for source in docs:
            doc, record, links = self._link_entities(source)
            added = self._align_facts(record, links)
            relations = [*(record.relations or ()), *added]
            record = replace(record, relations=relations, incomplete=True, is_review_only=False)
            store_record(doc, record)
            self.coverage.doc_count += 1
            self.coverage.entity_count += len(record.entities or ())
            self.coverage.linked_entity_count += sum(map(len, links.values()))
            self.coverage.relation_counts.update(relation.label for relation in added)
            examples = examples or record.entities or ()
            yield doc
        if not self.coverage.matched_facts:
            raise CastError(f"{title}: {self._describe_mismatch(examples)}")

    def _link_entities(self, doc: Doc) -> tuple[Doc, Record, Links]:
        """Use the entities of the record, or else `doc.ents`, or else the names in the table."""
        record = load_record(doc)
        if entities := record.entities or _group_ents(doc):
            return doc, replace(record, entities=entities), self._linker.link_entities(entities)
        if self._nlp.lang == "xx":  # Its tokenizer splits only at spaces.
            doc = split_unspaced_tokens(doc)
        entities, links = self._matcher.find_entities(doc)
        record = replace(record, entities=entities)
        store_annotations(doc, record)
        untyped_count = sum(1 for entity in entities if not entity.label)
        note = "entities found without a type, which `head_type` and `tail_type` can give"
        self.coverage.notes[note] += untyped_count
        return doc, record, links

    def _align_facts(self, record: Record, links: Links) -> list[RelationRecord]:
        """Return the relations to add to `record`. Its own annotations take precedence."""
        linked = _reindex_to_table(record, links)
        keys = {canonicalize_key(r.key, record.undirected) for r in linked.relations or ()}
        notes, negatives = self.coverage.notes, KnownNegatives(linked)
        added: list[RelationRecord] = []
        is_matched = False
        for fact in self.table.find_facts(links.keys()):
            head, label, tail = fact
            if (pair := _select_pair(record, links[head], links[tail])) is None:
                continue
            self.coverage.matched_facts.add(fact)
            key, is_matched = canonicalize_key(fact, record.undirected), True
            if key in keys:
                notes["facts not added: the document has the relation already"] += 1
            elif fact in negatives:
                notes["facts not added: the document rejects them or has a known negative"] += 1
            else:
                keys.add(key)
                added.append(RelationRecord(pair[0], label, pair[1], is_distant=True))
        if is_matched:
            self.coverage.matched_doc_count += 1
        return added

    def _describe_mismatch(self, examples: Sequence[EntityRecord]) -> str:
        """examples: The entities of one document."""
        coverage, entities = self.coverage, self.table.entities
        message = (
            f"0 of {self.table.label_counts.total():,} facts match any of {coverage.doc_count:,} "
            f"documents. {coverage.linked_entity_count:,} of the documents' "
            f"{coverage.entity_count:,} entities are among the table's {len(entities):,}, and "
            f"{len(coverage.ambiguous_counts):,} names are ambiguous. A document must mention both "
            f"arguments of a fact. The table has {format_truncated_list(entities, _EXAMPLE_COUNT)}"
        )
        names = [TableEntity.from_record(entity) for entity in examples]
        if names:
            message += f"; one document has {format_truncated_list(names, _EXAMPLE_COUNT)}"
        return f"{message}."


def _group_ents(doc: Doc) -> list[EntityRecord]:
    """Return `doc.ents` grouped by type and by knowledge base id, or else by name."""
    keys = []
    for span in doc.ents:
        entity_id = get_span_id(span)
        keys.append((span.label_, entity_id, "" if entity_id else span.text.casefold()))
    mentions = zip(keys, map(Mention.from_span, doc.ents), strict=True)
    return group_mentions(mentions, {key: key[1] for key in keys if key[1]})[0]


def _reindex_to_table(record: Record, links: Links) -> Record:
    """Return the annotations of `record` between linked entities, by the table's indices."""
    new_indices = {index: target for target, indices in links.items() for index in indices}
    return Record(
        relations=reindex_relations(record.relations or (), new_indices),
        rejected=reindex_relations(record.rejected, new_indices),
        negatives=reindex_relations(record.negatives, new_indices),
        undirected=record.undirected,
    )


def _select_pair(
    record: Record, heads: Sequence[int], tails: Sequence[int]
) -> tuple[int, int] | None:
    """Return the pair of `heads` and `tails` with the closest mentions, or the record's own."""
    if record.pair:
        return record.pair if record.pair[0] in heads and record.pair[1] in tails else None
    if len(heads) == len(tails) == 1:
        return heads[0], tails[0]
    entities = record.entities or ()
    head_indices, tail_indices = (
        {mention: index for index in indices for mention in entities[index].mentions}
        for indices in (heads, tails)
    )
    merged = Record(entities=[EntityRecord((*head_indices,)), EntityRecord((*tail_indices,))])
    head, tail = merged.get_closest_mentions(RelationRecord(0, "", 1))
    return head_indices[head], tail_indices[tail]
