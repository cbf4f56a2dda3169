"""Random names for the grammar's slots."""

import calendar
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from spacy_cast.data.records import Record

from .sections import DATA_DIRECTORY, read_sections

ENTITY_TYPES = {
    kind: entity_type
    for entity_type, kinds in {
        "PER": "P",  # M and F are the same, with a given gender.
        "ORG": "OUTGKJ",  # Company, university, team, party, band, association.
        "LOC": "CRNE",  # City, region, country, nationality.
        "MISC": "BVSWIA",  # Book, film, song, software, product, award.
        "TIME": "DYZ",  # Date, year, weekday.
        "NUM": "Q",
    }.items()
    for kind in kinds
}
# The slot kind of the heads and of the tails of a DocRED label.
_HEAD_KINDS = {"P50": "B", "P57": "V", "P175": "S", "P178": "W", "P1376": "C", "P264": "K"}
_TAIL_KINDS = {
    **dict.fromkeys(["P19", "P20", "P159", "P740"], "C"),
    **dict.fromkeys(["P176", "P178", "P127", "P123", "P272"], "O"),
    **{"P69": "U", "P54": "T", "P102": "G", "P166": "A"},
}
CORPUS_KINDS = {"surname", *_HEAD_KINDS.values(), *_TAIL_KINDS.values()}
_PLAIN_NAME = re.compile(r"[A-Z][^\W\d]+( [^\W\d]+){0,3}")


@dataclass(frozen=True, eq=False)
class Referent:
    """An entity of a generated text. Mentions after its first one use `short_name`."""

    kind: str
    name: str
    short_name: str
    is_female: bool = False


class NameSampler:
    """Draws from data/names.txt, and from `corpus_names`, which has each of `CORPUS_KINDS`."""

    def __init__(self, corpus_names: Mapping[str, Iterable[str]]):
        sections = read_sections(DATA_DIRECTORY / "names.txt")
        self._common = {kind: ", ".join(lines).split(", ") for kind, lines in sections.items()}
        self._corpus = {kind: sorted(corpus_names[kind]) for kind in CORPUS_KINDS}
        # DocRED's places of birth include countries and regions.
        excluded = {name for kind in "NRE" for name in self._common[kind]}
        self._corpus["C"] = [name for name in self._corpus["C"] if name not in excluded]

    def draw_surname(self, rng: random.Random) -> str:
        return rng.choice(self._corpus["surname"])

    def draw_person(
        self, rng: random.Random, others: Iterable[Referent], *, is_female: bool
    ) -> Referent:
        """The person can get a surname of `others`, whether or not the two are related."""
        first, last = rng.choice(self._common["F" if is_female else "M"]), self.draw_surname(rng)
        surnames = [x.name.split()[-1] for x in others if x.kind == "P" and " " in x.name]
        if surnames and rng.random() < 0.25:
            return Referent("P", f"{first} {surnames[0]}", first, is_female)
        if rng.random() < 0.25:
            return Referent("P", first, first, is_female)
        return Referent("P", f"{first} {last}", rng.choice([last, last, first]), is_female)

    def draw_referent(self, kind: str, rng: random.Random) -> Referent:
        name = self._draw_name(kind, rng)
        return Referent(kind, name, name)

    def _draw_name(self, kind: str, rng: random.Random) -> str:
        year = rng.randint(rng.choice([1850, 1950, 1990]), 2026)
        month, day = calendar.month_name[rng.randint(1, 12)], rng.randint(1, 28)
        if kind == "Y":
            return str(year)
        if kind == "D":
            dates = f"{day} {month} {year}", f"{month} {day}, {year}", f"{month} {day}"
            return rng.choices(dates, [3, 3, 1])[0]
        if kind == "Q":
            return str(rng.randint(18, 95))
        if kind == "O" and rng.random() < 0.5:
            stem, other = rng.sample(self._corpus["surname"], 2)
            suffix = rng.choice(self._common["company suffix"])
            return rng.choices([f"{stem} {suffix}", stem[:4] + other[-3:].lower()], [5, 1])[0]
        pools = [names[kind] for names in (self._common, self._corpus) if kind in names]
        return rng.choice(rng.choice(pools))


def collect_names(records: Iterable[Record]) -> dict[str, set[str]]:
    """Return the entity names of DocRED's `records`, by slot kind."""
    names = defaultdict(set)
    for record in records:
        for kind, name in _find_names(record):
            names[kind].add(name)
    return names


def _find_names(record: Record) -> Iterator[tuple[str, str]]:
    entities = record.entities or ()
    for entity in entities:
        if entity.label == "PER" and " " in entity.text and _PLAIN_NAME.fullmatch(entity.text):
            surname = entity.text.split()[-1]
            if surname.istitle():
                yield "surname", surname
    for relation in record.given:
        for kinds, index in (_HEAD_KINDS, relation.head), (_TAIL_KINDS, relation.tail):
            kind, entity = kinds.get(relation.label), entities[index]
            if kind and entity.label == ENTITY_TYPES[kind] and _PLAIN_NAME.fullmatch(entity.text):
                yield kind, entity.text
