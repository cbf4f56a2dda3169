"""Merges the verdicts of a review file into a corpus."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from spacy.tokens import Doc

from ..data.corpus import Corpus
from ..data.records import Record, RelationKey, RelationRecord
from ..data.storage import store_record
from ..errors import CastError
from ..formats.base import get_extension
from .corrections import LabelIndex
from .decisions import VoteCounter
from .exports import read_export_verdicts
from .spreadsheets import read_spreadsheet_verdicts
from .tasks import compute_document_key, parse_key
from .verdicts import Verdict

type _VerdictsBySuggestion = dict[RelationKey, list[Verdict]]


def read_verdicts(path: Path) -> list[Verdict]:
    """Return the verdicts in `path`: a tool's JSON export, or a table with any other extension."""
    is_json = get_extension(path) in (".json", ".jsonl")
    return list(read_export_verdicts(path) if is_json else read_spreadsheet_verdicts(path))


def add_reviewed_documents(
    docs: Iterable[Doc], verdicts: Iterable[Verdict], extra_shards: Iterable[Corpus]
) -> list[Doc]:
    """Return `docs` and those extra documents of a run that `verdicts` answer and `docs` lack.

    An extra document has detected entities, and replaces an unlabelled one with the same text.
    """
    corpus = Corpus.from_docs("corpus", docs)
    answered = (verdict for verdict in verdicts if verdict.is_accepted is not None)
    missing_keys = {*_group_verdicts(answered)} - {*_compute_document_keys(corpus)}
    added = {
        doc.text: doc
        for shard in extra_shards
        for doc, key in zip(shard.docs, _compute_document_keys(shard), strict=True)
        if key in missing_keys
    }
    kept = [
        added.pop(doc.text, doc) if record.relations is None else doc
        for doc, record in zip(corpus.docs, corpus.records, strict=True)
    ]
    return [*kept, *added.values()]


def merge_verdicts(
    docs: Iterable[Doc],
    verdicts: Iterable[Verdict],
    notes: Counter[str],
    *,
    negative_labels: Collection[str] = (),
    strict: bool = False,
) -> Sequence[Doc]:
    """Add the accepted relations to `docs` as given ones, store the rejected ones, return `docs`.

    docs: The corpus for which the suggestions were made.
    verdicts: Ground truth decides, and otherwise the majority. A tie leaves a relation open.
    notes: Receives the counts of decisions and conflicts, and each defect.
    negative_labels: A correction to one of these labels makes the pair a known negative.
    strict: Whether a correction that fits no entity raises `CastError`, or is reported and skipped.
    """
    corpus = Corpus.from_docs("corpus", docs)
    verdicts_by_document = _group_verdicts(verdicts)
    negative_labels = {*negative_labels, *(r.label for x in corpus.records for r in x.negatives)}
    labels = _create_label_index(corpus, verdicts_by_document.values(), negative_labels)
    unmatched_keys = dict.fromkeys(verdicts_by_document)
    document_keys = _compute_document_keys(corpus)
    for doc, record, document_key in zip(corpus.docs, corpus.records, document_keys, strict=True):
        if document_key in verdicts_by_document:
            # Copies of a document get the same decisions, which are counted once.
            document_notes = notes if document_key in unmatched_keys else Counter[str]()
            unmatched_keys.pop(document_key, None)
            suggestions = _validate_suggestions(verdicts_by_document[document_key], record, labels)
            counter = VoteCounter(record.entities or (), labels, document_notes, strict)
            decisions = counter.decide_relations(suggestions)
            record = _apply_decisions(
                record, decisions, suggestions.keys(), negative_labels, document_notes
            )
            store_record(doc, record)
    for document_key in unmatched_keys:
        for group in verdicts_by_document[document_key].values():
            _reject_unmatched(group)
            notes["without a verdict"] += 1
    return corpus.docs


def _compute_document_keys(corpus: Corpus) -> list[str]:
    pairs = zip(corpus.docs, corpus.records, strict=True)
    return [compute_document_key(doc.text, record) for doc, record in pairs]


def _group_verdicts(verdicts: Iterable[Verdict]) -> dict[str, _VerdictsBySuggestion]:
    groups: dict[str, _VerdictsBySuggestion] = defaultdict(lambda: defaultdict(list))
    for verdict in verdicts:
        if parts := parse_key(verdict.key):
            document_key, suggested = parts
            groups[document_key][suggested].append(verdict)
        else:
            _reject_unmatched([verdict])
    return groups


def _reject_unmatched(verdicts: Iterable[Verdict]) -> None:
    """Raise `CastError` if one of `verdicts`, whose key is not in the corpus, has an answer."""
    for verdict in verdicts:
        if verdict.is_accepted is not None:
            raise CastError(
                f"{verdict.location}: the key {verdict.key!r} fits no document of the corpus. "
                "Merge into the corpus that the run was trained on, with its texts and entities "
                "unchanged. For the run's unlabelled or distant documents, add --run DIR."
            )


def _create_label_index(
    corpus: Corpus, documents: Iterable[_VerdictsBySuggestion], negative_labels: Collection[str]
) -> LabelIndex:
    """The run can have readable names that `corpus` lacks. They are inferred from the verdicts."""
    labels = corpus.labels | set(negative_labels)
    name_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for document in documents:
        for (_, label, _), verdicts in document.items():
            relations = (r for verdict in verdicts for r in verdict.relations if r.label == label)
            name_counts[label].update(relation.name for relation in relations if relation.name)
    # Where most `name` cells repeat the label, the run had no names, and any other is an edit.
    repetition_count = sum(counts[label] for label, counts in name_counts.items())
    has_names = 2 * repetition_count < sum(counts.total() for counts in name_counts.values())
    names = corpus.label_names
    known_spellings = {*labels, *names.values()}
    for label, counts in name_counts.items():
        for name, _ in counts.most_common(1):
            if has_names and name not in known_spellings:
                names.setdefault(label, name)
    return LabelIndex(labels, set(name_counts), names)


def _validate_suggestions(
    verdicts: _VerdictsBySuggestion, record: Record, labels: LabelIndex
) -> _VerdictsBySuggestion:
    """Return `verdicts` by keys whose entity indices and label are those of the corpus."""
    valid: _VerdictsBySuggestion = defaultdict(list)
    for (head, label, tail), group in verdicts.items():
        if max(head, tail) < len(record.entities or ()):
            valid[head, labels.restore_label(label), tail] += group
        else:
            _reject_unmatched(group)
    return valid


def _apply_decisions(
    record: Record,
    decisions: Mapping[RelationKey, bool],
    suggested_keys: Collection[RelationKey],
    negative_labels: Collection[str],
    notes: Counter[str],
) -> Record:
    if not decisions:
        return record
    given = {r.key: r._replace(is_distant=False) for r in record.given}
    relations = [r for r in record.relations or () if r.key not in decisions]
    rejected = [r for r in record.rejected if r.key not in decisions]
    negatives = [r for r in record.negatives if r.key not in decisions]
    accepted_pairs = set()
    for (head, label, tail), is_accepted in decisions.items():
        relation = given.get((head, label, tail)) or RelationRecord(
            head, label, tail, is_reviewed=(head, label, tail) in suggested_keys
        )
        if not is_accepted:
            rejected.append(relation)
        elif label in negative_labels:
            negatives.append(relation)
        else:
            relations.append(relation)
            accepted_pairs.add(frozenset((head, tail)))
    remaining = [r for r in negatives if frozenset((r.head, r.tail)) not in accepted_pairs]
    removed_count = len(negatives) - len(remaining)
    notes["known negatives removed: their pair has an accepted relation"] += removed_count
    record = replace(record, rejected=rejected, negatives=remaining)
    if record.relations is not None:
        return replace(record, relations=relations)
    if not relations:
        return record
    return replace(record, relations=relations, incomplete=True, is_review_only=True)
