"""Score a DocRED pipeline from raw text on CoNLL04's news, for the labels that map.

python -m ready_model.conll04 spacy_cast/ready/docred corpus/conll04/test.spacy

A prediction is correct if its head and its tail each overlap those of a gold relation.
"""

import sys
from collections import Counter

import spacy

from spacy_cast import read_docs
from spacy_cast.data.records import EntityRecord
from spacy_cast.data.storage import load_record

# CoNLL04's label for the type of a head and a DocRED label. `Kill` has no counterpart.
LABELS = {
    (head_type, label): name
    for name, head_type, labels in (
        ("Work_For", "PER", ("P108", "P463", "P102", "P54")),
        ("Live_In", "PER", ("P551", "P19", "P27")),
        ("OrgBased_In", "ORG", ("P159", "P131", "P17")),
        ("Located_In", "LOC", ("P131", "P17")),
    )
    for label in labels
}


def has_overlap(entity: EntityRecord, other: EntityRecord) -> bool:
    return any(a.start < b.end and b.start < a.end for a in entity.mentions for b in other.mentions)


def main(model_path: str, corpus_path: str) -> None:
    nlp = spacy.load(model_path)
    docs, counts = list(read_docs(corpus_path, nlp=nlp)), Counter()
    predictions = map(load_record, nlp.pipe(doc.text for doc in docs))
    for gold, predicted in zip(map(load_record, docs), predictions, strict=True):
        actual = {
            (x.head, LABELS[key], x.tail)
            for x in predicted.relations
            if (key := (predicted.entities[x.head].label, x.label)) in LABELS
        }
        expected = {x.key for x in gold.relations if x.label in LABELS.values()}
        counts.update((label, "actual") for _, label, _ in actual)
        counts.update((label, "expected") for _, label, _ in expected)
        for head, label, tail in sorted(actual):
            for key in sorted(expected):
                if (
                    key[1] == label
                    and has_overlap(predicted.entities[head], gold.entities[key[0]])
                    and has_overlap(predicted.entities[tail], gold.entities[key[2]])
                ):
                    expected.remove(key)
                    counts[label, "correct"] += 1
                    break
    names = list(dict.fromkeys(LABELS.values()))
    print("| Label | Relations | P | R | F1 |")
    for row, labels in [*((name, [name]) for name in names), ("All", names)]:
        correct, actual_count, expected_count = (
            sum(counts[label, column] for label in labels)
            for column in ("correct", "actual", "expected")
        )
        totals = max(actual_count, 1), expected_count, (actual_count + expected_count) / 2
        scores = " | ".join(f"{100 * correct / total:.1f}" for total in totals)
        print(f"| {row} | {expected_count} | {scores} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
