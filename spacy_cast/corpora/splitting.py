"""Assigning documents to train, dev and test by a stable hash.

Documents with the same text or the same `split_by` value form a group. A group's part depends only
on its own hash, so it is the same after the corpus grows or is reordered. Groups are moved only
where the hash leaves a part too small to use.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from networkx.utils import UnionFind
from spacy.tokens import Doc

from ..data.corpus import strip_whitespace
from ..data.records import get_most_common
from ..data.storage import load_record
from ..errors import CastError, format_truncated_list

PARTS = ("train", "dev", "test")
# A part is filled up to this fraction of its expected size.
_MIN_FILL_FRACTION = 1 / 3
# Train gets its expected size up to this count, as cross-validation needs a document per fold.
_MIN_TRAIN_DOC_COUNT = 10
# A group above this multiple of a part's expected size goes to the largest part.
_MAX_GROUP_RATIO = 2


class TooFewDocumentsError(CastError):
    """There are fewer groups than parts."""


class _RecordSummary(NamedTuple):
    id: str | int | None
    meta: Mapping[str, Any]
    has_relations: bool


@dataclass
class _Group:
    doc_indices: list[int]
    labelled_count: int  # Documents with a relation.
    hash_value: float  # In [0, 1).
    part: str = ""
    is_pinned: bool = False  # Whether `part` comes from a previous split.


def split_docs(
    docs: Iterable[Doc],
    weights: Mapping[str, float],
    seed: int = 0,
    *,
    split_by: str | None = None,
    previous: Mapping[str, Iterable[Doc]] | None = None,
) -> dict[str, list[Doc]]:
    """Return the documents of each part, in their input order. No part is empty.

    docs: The documents to split.
    weights: The relative size of each part, with train first. If there are too few documents with
        relations, the earlier parts get them.
    seed: Selects the hash function.
    split_by: `id` or `meta.NAME`. Documents with the same value stay in one part.
    previous: The parts of an earlier split of this corpus. Their documents stay in them.
    """
    docs = list(docs)
    doc_parts = assign_parts(docs, weights, seed, split_by=split_by, previous=previous)
    return {part: [doc for i, doc in enumerate(docs) if doc_parts[i] == part] for part in weights}


def assign_parts(
    docs: Iterable[Doc],
    weights: Mapping[str, float],
    seed: int = 0,
    *,
    split_by: str | None = None,
    previous: Mapping[str, Iterable[Doc]] | None = None,
) -> list[str]:
    """Return the part of each of `docs`, without holding them. See `split_docs`."""
    texts, records = [], []
    for doc in docs:
        record = load_record(doc)
        texts.append(strip_whitespace(doc.text))
        records.append(_RecordSummary(record.id, record.meta, bool(record.relations)))
    groups = _build_groups(texts, records, seed, split_by)
    if len(groups) < len(weights):
        unit = f"groups with distinct {split_by}" if split_by else "distinct documents"
        raise TooFewDocumentsError(
            f"{len(groups)} {unit} can't be split into {len(weights)} parts."
        )
    fractions = {part: weight / sum(weights.values()) for part, weight in weights.items()}
    _assign_by_hash(groups, fractions)
    if previous:
        previous = {part: previous.get(part, ()) for part in weights}
        _pin_groups(groups, _find_previous_parts(texts, records, previous), list(weights))
    _fill_small_parts(groups, fractions)
    doc_parts = {index: group.part for group in groups for index in group.doc_indices}
    return [doc_parts[index] for index in range(len(texts))]


def _build_groups(
    texts: Sequence[str], records: Sequence[_RecordSummary], seed: int, split_by: str | None
) -> list[_Group]:
    values = [_get_split_value(record, split_by) if split_by else None for record in records]
    if split_by and records and not any(values):
        keys = dict.fromkeys(key for record in records for key in _list_split_keys(record))
        raise CastError(
            f"No record has a value for --split-by {split_by}. "
            f"The records have these keys: {format_truncated_list(list(keys), 20) or 'none'}."
        )
    components = UnionFind()
    for text, value in zip(texts, values, strict=True):
        components.union(text, value or text)
    members = defaultdict(list)
    for index, text in enumerate(texts):
        members[components[text]].append(index)
    return [
        _Group(
            doc_indices=indices,
            labelled_count=sum(1 for i in indices if records[i].has_relations),
            hash_value=_compute_hash(min(values[i] or texts[i] for i in indices), seed),
        )
        for indices in members.values()
    ]


def _get_split_value(record: _RecordSummary, key: str) -> str | None:
    """Return the value of `key` after a space, so that it equals no stripped text."""
    value: object = {"id": record.id, "meta": record.meta}
    remaining_key = key
    while isinstance(value, Mapping) and remaining_key not in value and "." in remaining_key:
        name, _, remaining_key = remaining_key.partition(".")
        value = value.get(name)
    value = value.get(remaining_key) if isinstance(value, Mapping) else None
    if value in (None, "", {}):
        return None
    return f" {value if isinstance(value, str) else json.dumps(value, sort_keys=True)}"


def _list_split_keys(record: _RecordSummary) -> list[str]:
    keys = [f"meta.{name}" for name in record.meta]
    return keys if record.id is None else ["id", *keys]


def _compute_hash(key: str, seed: int) -> float:
    digest = hashlib.sha256(json.dumps([seed, key]).encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


def _assign_by_hash(groups: Sequence[_Group], fractions: Mapping[str, float]) -> None:
    """Train has the last interval, so dev is the same with and without a test part."""
    train, *held_out = fractions
    bounds = dict(zip(held_out, accumulate(fractions[part] for part in held_out), strict=True))
    doc_count = sum(len(group.doc_indices) for group in groups)
    for group in groups:
        part = next((part for part in held_out if group.hash_value < bounds[part]), train)
        if len(group.doc_indices) > max(1, _MAX_GROUP_RATIO * fractions[part] * doc_count):
            part = max(fractions, key=fractions.__getitem__)
        group.part = part


def _find_previous_parts(
    texts: Sequence[str], records: Sequence[_RecordSummary], previous: Mapping[str, Iterable[Doc]]
) -> list[str | None]:
    """Match documents by text, and a document whose text was edited by its unique id."""
    current_texts, id_counts = set(texts), Counter(record.id for record in records)
    parts_by_text, parts_by_id = {}, {}
    for part, docs in previous.items():
        for doc in docs:
            if (text := strip_whitespace(doc.text)) in current_texts:
                parts_by_text[text] = part
            elif (doc_id := load_record(doc).id) is not None and id_counts[doc_id] == 1:
                parts_by_id[doc_id] = part
    return [
        parts_by_text.get(text) or (None if record.id is None else parts_by_id.get(record.id))
        for text, record in zip(texts, records, strict=True)
    ]


def _pin_groups(
    groups: Sequence[_Group], previous_parts: Sequence[str | None], parts: Sequence[str]
) -> None:
    """If a part has no previous document, it is new, and train's documents are eligible for it."""
    train, *held_out = parts
    new_parts = set(held_out).difference(previous_parts)
    for group in groups:
        if votes := [part for i in group.doc_indices if (part := previous_parts[i]) is not None]:
            part = get_most_common(votes)
            if part != train or group.part not in new_parts:
                group.part, group.is_pinned = part, True


def _fill_small_parts(groups: Sequence[_Group], fractions: Mapping[str, float]) -> None:
    """Bring each part to a minimum size, with documents that have relations where possible."""
    parts = list(fractions)

    def compute_minimums(total: int) -> dict[str, int]:
        minimums = {p: max(1, int(_MIN_FILL_FRACTION * fractions[p] * total)) for p in parts}
        train_count = min(round(fractions[parts[0]] * total), _MIN_TRAIN_DOC_COUNT)
        return minimums | {parts[0]: max(minimums[parts[0]], train_count)}

    def move_groups(
        candidates: Iterable[_Group],
        get_size: Callable[[_Group], int],
        minimums: Mapping[str, int],
    ) -> None:
        """Move `candidates` to parts below their minimum, from parts that stay at theirs."""
        sizes = Counter[str]()
        for group in groups:
            sizes[group.part] += get_size(group)
        for group in candidates:
            size = get_size(group)
            target = next((part for part in minimums if sizes[part] < minimums[part]), None)
            if target and size and sizes[group.part] - size >= minimums.get(group.part, 0):
                sizes[group.part] -= size
                sizes[target] += size
                group.part = target

    ordered = sorted(groups, key=lambda g: (g.is_pinned, len(g.doc_indices), g.hash_value))
    unpinned = [group for group in ordered if not group.is_pinned]
    labelled_total = sum(group.labelled_count for group in groups)
    move_groups(unpinned, lambda group: group.labelled_count, compute_minimums(labelled_total))
    move_groups(
        [group for group in unpinned if not group.labelled_count],
        lambda group: len(group.doc_indices),
        compute_minimums(sum(len(group.doc_indices) for group in groups)),
    )
    labelled_group_count = sum(1 for group in groups if group.labelled_count)
    labelled_minimums = dict.fromkeys(parts[:labelled_group_count], 1)
    move_groups(ordered, lambda group: min(group.labelled_count, 1), labelled_minimums)
    unlabelled_first = sorted(ordered, key=lambda group: group.labelled_count > 0)
    move_groups(unlabelled_first, lambda _: 1, dict.fromkeys(parts, 1))
