"""Completely labelled short texts from the grammar."""

import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from spacy_cast.data.records import EntityRecord, Mention, Record, RelationRecord

from .grammar import Derivation, Fact, Grammar
from .labels import CHILD, FATHER, IMPLIED, IMPLIED_INVERSES, LABELS, MOTHER
from .names import ENTITY_TYPES, Referent

# The number of training texts from each top-level section of the grammar.
TEXT_COUNTS = {
    "minimal": 1500,
    "assertion": 2000,
    "nonassertion": 3200,
    "cooccurrence": 1200,
    "discourse": 1900,
    "passage": 400,
    "register": 1700,
}
_LOWER_CASE_FRACTION, _UPPER_CASE_FRACTION = 0.14, 0.01
_MAX_WORD_COUNT = 36  # Encoding time grows with the length.


def generate_texts(grammar: Grammar, split: str, scale: float) -> Iterator[tuple[str, Record]]:
    """Yield `scale` times `TEXT_COUNTS` texts. `split` is part of each text's seed."""
    for section, count in TEXT_COUNTS.items():
        for index in range(round(scale * count)):
            rng = random.Random(f"{split} {section} {index}")
            derivation = grammar.derive_text(section, rng)
            while not _is_usable(derivation):
                derivation = grammar.derive_text(section, rng)
            yield _render_text(derivation, rng)


def _is_usable(derivation: Derivation) -> bool:
    referents = set(derivation.mentions)
    has_distinct_names = len({referent.name for referent in referents}) == len(referents)
    return has_distinct_names and len(derivation.text.split()) <= _MAX_WORD_COUNT


def _render_text(derivation: Derivation, rng: random.Random) -> tuple[str, Record]:
    template, draw, change_case = derivation.text, rng.random(), str
    if draw < _LOWER_CASE_FRACTION:
        change_case = str.lower
    elif draw > 1 - _UPPER_CASE_FRACTION:
        change_case = str.upper
    if rng.random() < (0.7 if change_case is str.lower else 0.08):
        template = template.removesuffix(".")
    text, *parts = change_case(template).split("@")
    mentions: dict[Referent, list[Mention]] = defaultdict(list)
    for referent, part in zip(derivation.mentions, parts, strict=True):
        name = referent.short_name if referent in mentions else referent.name
        name = change_case(name if text else name[0].upper() + name[1:])
        entity_type = ENTITY_TYPES[referent.kind]
        mentions[referent].append(Mention(len(text), len(text) + len(name), name, entity_type))
        text += name + (part.removeprefix(".") if name.endswith(".") else part)
    indices = {referent: index for index, referent in enumerate(mentions)}
    keys = {
        (indices[head], label, indices[tail])
        for fact in derivation.facts
        for head, label, tail in _convert_to_labels(fact)
        if head in indices and tail in indices
    }
    related = {frozenset((head, tail)) for head, _, tail in keys}
    return text, Record(
        entities=[EntityRecord(tuple(x), x[0].label) for x in mentions.values()],
        relations=[RelationRecord(*key) for key in sorted(keys)],
        negatives=[
            RelationRecord(head, "no relation", tail)
            for head, tail in combinations(indices.values(), 2)
            if frozenset((head, tail)) not in related
        ],
    )


def _convert_to_labels(fact: Fact) -> Iterator[Fact]:
    """Yield the relations that Re-DocRED would have for `fact`."""
    head, label, tail = fact[0], LABELS[fact[1]], fact[2]
    for same in (label, *IMPLIED.get(label, ())):
        yield head, same, tail
    for inverse in IMPLIED_INVERSES.get(label, ()):
        yield tail, inverse, head
    if label == CHILD:
        yield tail, MOTHER if head.is_female else FATHER, head
