"""Score a pipeline from raw text on a behavioural set, and list its errors.

python -m ready_model.behaviour spacy_cast/ready/docred test

A relation and its inverse are one fact. A fact that follows from an expected one is not scored.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import spacy
from spacy.language import Language

from spacy_cast import Entity, Relation

from .labels import CHILD, FATHER, LABELS, MOTHER
from .sections import DATA_DIRECTORY, read_sections, split_facts

UNASSERTED_KINDS = ("negation", "denial", "condition", "plan", "rumour", "question")
HIGH_SCORE = 0.9
# For a label, the predicted ones that state the same fact. `~` reverses the arguments.
_EQUIVALENTS = {
    CHILD: ["~" + FATHER, "~" + MOTHER],
    "P26": ["~P26"],
    "P3373": ["~P3373"],
    "P36": ["~P1376"],
    "P131": ["~P150"],
    "P749": ["~P355"],
}
# The same for the labels that follow from it.
_CONSEQUENCES = {
    "P17": ["P131", "~P150"],
    "P36": ["~P17", "~P131", "P150"],
    "P159": ["P131"],
    "P749": ["P127", "P361", "~P527"],
    "P127": ["P749", "~P355"],
    "P463": ["P361", "~P527"],
    "P488": ["~P108"],
    "P50": ["P170", "~P800"],
    "P57": ["~P800"],
    "P175": ["~P800"],
    "P178": ["~P1056"],
    "P176": ["~P1056"],
}


class Fact(NamedTuple):
    head: str
    label: str
    tail: str


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """correct_scores: One for each expected fact that was predicted.

    false: The false positives, without their inverses.
    """

    kind: str
    text: str
    correct_scores: Sequence[float]
    missed: Sequence[Fact]
    false: Sequence[Relation]


def compute_outcomes(nlp: Language, split: str) -> list[Outcome]:
    sections = read_sections(DATA_DIRECTORY / f"behaviour-{split}.txt")
    cases = [(kind, *split_facts(line)) for kind, lines in sections.items() for line in lines]
    docs = nlp.pipe(text for _, text, _ in cases)
    return [_compare_facts(*case, doc._.relations) for case, doc in zip(cases, docs, strict=True)]


def compute_metrics(outcomes: Sequence[Outcome]) -> dict[str, tuple[int, int]]:
    """Return each metric as a count and its total."""
    correct = [score for outcome in outcomes for score in outcome.correct_scores]
    false = [relation.score for outcome in outcomes for relation in outcome.false]
    unasserted = [outcome for outcome in outcomes if outcome.kind in UNASSERTED_KINDS]
    return {
        "precision": (len(correct), len(correct) + len(false)),
        "recall": (len(correct), len(correct) + sum(len(x.missed) for x in outcomes)),
        f"precision above {HIGH_SCORE}": (
            sum(score > HIGH_SCORE for score in correct),
            sum(score > HIGH_SCORE for score in correct + false),
        ),
        "texts with a false fact": (sum(bool(x.false) for x in outcomes), len(outcomes)),
        "unasserted texts with a false fact": (
            sum(bool(x.false) for x in unasserted),
            len(unasserted),
        ),
    }


def _compare_facts(kind: str, text: str, facts: list[str], relations: list[Relation]) -> Outcome:
    correct_scores, missed, false = [], [], list(relations)
    for line in facts:
        head, name, tail = line.removeprefix("?").split("/")
        fact = Fact(head, LABELS[name], tail)
        same = [fact.label, *_EQUIVALENTS.get(fact.label, ())]
        accepted = list(_find_matches(relations, fact, same + _CONSEQUENCES.get(fact.label, [])))
        false = [relation for relation in false if relation not in accepted]
        if line.startswith("?"):
            continue
        if scores := [relation.score for relation in _find_matches(relations, fact, same)]:
            correct_scores.append(max(scores))
        else:
            missed.append(fact)
    return Outcome(
        kind=kind,
        text=text,
        correct_scores=correct_scores,
        missed=missed,
        false=_remove_inverses(false),
    )


def _find_matches(
    relations: Iterable[Relation], fact: Fact, labels: Sequence[str]
) -> Iterator[Relation]:
    for relation in relations:
        for label, head, tail in (
            (relation.label, relation.head, relation.tail),
            ("~" + relation.label, relation.tail, relation.head),
        ):
            if label in labels and _has_name(head, fact.head) and _has_name(tail, fact.tail):
                yield relation


def _has_name(entity: Entity, name: str) -> bool:
    """Return whether a mention and `name` share at least half of all their words."""
    expected = set(re.findall(r"\w+", name.casefold()))
    actual = (set(re.findall(r"\w+", mention.text.casefold())) for mention in entity.mentions)
    return any(2 * len(words & expected) >= len(words | expected) for words in actual)


def _remove_inverses(relations: Iterable[Relation]) -> list[Relation]:
    kept: list[Relation] = []
    for relation in relations:
        if not any(_is_inverse(relation, x) or _is_inverse(x, relation) for x in kept):
            kept.append(relation)
    return kept


def _is_inverse(relation: Relation, other: Relation) -> bool:
    is_reversed = (relation.head, relation.tail) == (other.tail, other.head)
    return is_reversed and "~" + other.label in _EQUIVALENTS.get(relation.label, ())


def print_report(outcomes: Sequence[Outcome]) -> None:
    by_kind = defaultdict(list)
    for outcome in outcomes:
        by_kind[outcome.kind].append(outcome)
        errors = [f"missed {' '.join(fact)}" for fact in outcome.missed] + [
            f"false {x.head.text}/{x.name}/{x.tail.text} {x.score:.2f}" for x in outcome.false
        ]
        if errors:
            print(outcome.text, *errors, sep="\n    ")
    print("\n| Kind |", " | ".join(compute_metrics(outcomes)), "|")
    for kind, selected in [*by_kind.items(), ("all", outcomes)]:
        cells = (f"{count} of {total}" for count, total in compute_metrics(selected).values())
        print(f"| {kind} |", " | ".join(cells), "|")


if __name__ == "__main__":
    print_report(compute_outcomes(spacy.load(sys.argv[1]), sys.argv[2]))
