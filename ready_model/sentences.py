"""Single sentences of DocRED as documents, with other surnames."""

import random
from collections import defaultdict
from collections.abc import Iterator

from spacy.tokens import Doc, Span

from spacy_cast.data.records import EntityRecord, Mention, Record, reindex_relations

from .names import NameSampler

_MAX_TOKEN_COUNT = 24
_PERSON, _ORGANISATION = "PER", "ORG"


def extract_sentences(doc: Doc, record: Record, names: NameSampler) -> Iterator[tuple[str, Record]]:
    """Yield the short sentences that are evidence for a relation of a person or an organisation.

    record: With pseudo-labels, which do not affect the selection or the texts.
    """
    entities = record.entities or ()
    for sentence in doc.sents:
        mentions = _find_mentions(sentence, record)
        present = {index for _, index in mentions}
        exclusive = {
            index
            for index in present
            if all(_contains(sentence, x.start) for x in entities[index].mentions)
        }
        supported = [
            relation
            for relation in record.given
            if {relation.head, relation.tail} <= present
            and any(_contains(sentence, start) for start, _ in relation.evidence)
            and {entities[relation.head].label, entities[relation.tail].label}
            & {_PERSON, _ORGANISATION}
        ]
        if supported and len(sentence) <= _MAX_TOKEN_COUNT:
            # Between two entities that also occur elsewhere, a relation may be stated there.
            pairs = {frozenset((x.head, x.tail)) for x in supported}
            relations = [
                relation._replace(evidence=())
                for relation in record.relations or ()
                if frozenset((relation.head, relation.tail)) in pairs
                or {relation.head, relation.tail} & exclusive
            ]
            text, new_mentions = _replace_names(sentence, mentions, names)
            new_indices = {index: number for number, index in enumerate(new_mentions)}
            yield (
                text,
                Record(
                    entities=[EntityRecord(tuple(x), x[0].label) for x in new_mentions.values()],
                    relations=reindex_relations(relations, new_indices),
                ),
            )


def _contains(sentence: Span, offset: int) -> bool:
    return sentence.start_char <= offset < sentence.end_char


def _find_mentions(sentence: Span, record: Record) -> list[tuple[Mention, int]]:
    """Return the mentions in text order, with their entities' indices.

    In a biography, a leading "He" or "She" becomes a mention with the subject's name.
    """
    entities = record.entities or ()
    mentions = [
        (mention._replace(label=entity.label), index)
        for index, entity in enumerate(entities)
        for mention in entity.mentions
        if _contains(sentence, mention.start)
    ]
    if sentence[0].text in ("He", "She") and entities[0].label == _PERSON:
        start = sentence.start_char
        mentions.append((Mention(start, start + len(sentence[0]), entities[0].text, _PERSON), 0))
    return sorted(mentions, key=lambda pair: pair[0].start)


def _replace_names(
    sentence: Span, mentions: list[tuple[Mention, int]], names: NameSampler
) -> tuple[str, dict[int, list[Mention]]]:
    """Return the new text, and its mentions by entity index. Overlapping mentions are dropped."""
    rng, source = random.Random(sentence.text), sentence.doc.text
    text, offset, new_mentions = "", sentence.start_char, defaultdict(list)
    surnames: dict[str, str] = defaultdict(lambda: names.draw_surname(rng))
    for mention, index in mentions:
        if mention.start >= offset:
            name = mention.text
            if mention.label == _PERSON:
                *given_names, surname = name.split()
                name = " ".join([*given_names, surnames[surname]])
            text += source[offset : mention.start]
            new_mentions[index].append(
                Mention(len(text), len(text) + len(name), name, mention.label)
            )
            text, offset = text + name, mention.end
    return text + source[offset : sentence.end_char], new_mentions
