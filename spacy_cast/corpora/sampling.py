"""Seeded ways to derive a corpus from another: holding out a dev set, and dropping labels."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from spacy.tokens import Doc

from ..data.storage import load_record, store_record
from .splitting import split_docs

HELD_OUT_FRACTION = 0.15  # Of train, for each of dev and test that is not given.


def split_off_dev(docs: Iterable[Doc], seed: int = 0) -> tuple[list[Doc], list[Doc]]:
    """Return train and dev by the rule of `init`, without a test set.

    docs: The documents to split. They are not changed: dev holds copies, marked as incomplete.
    seed: Selects the hash function.
    """
    parts = split_docs(docs, {"train": 1 - HELD_OUT_FRACTION, "dev": HELD_OUT_FRACTION}, seed)
    copies = (doc.copy() for doc in parts["dev"])
    return parts["train"], list(update_records(copies, incomplete=True, is_split_from_train=True))


def drop_relations(docs: Iterable[Doc], keep_range: Sequence[float], seed: int) -> Iterator[Doc]:
    """Drop relations at random, and mark the documents as incomplete.

    docs: Changed in place. An unlabelled document stays unlabelled.
    keep_range: The bounds of a uniform distribution, from which each label's probability of being
        kept is drawn.
    seed: Seeds the probabilities and the draws.
    """
    rng = random.Random(seed)
    for doc in docs:
        record = load_record(doc)
        if record.relations is not None:
            kept = [
                relation
                for relation in record.relations
                if rng.random() < random.Random(f"{seed} {relation.label}").uniform(*keep_range)
            ]
            store_record(doc, replace(record, relations=kept, incomplete=True))
        yield doc


def update_records(docs: Iterable[Doc], **fields: Any) -> Iterator[Doc]:
    """Yield `docs`, with `fields` set in each one's record."""
    for doc in docs:
        store_record(doc, replace(load_record(doc), **fields))
        yield doc
