"""Linking the entities that a document already has to those of a table."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from ...data.records import EntityRecord
from .coverage import Coverage
from .names import count_content_words, normalize_name
from .table import FactTable, TableEntity

# For each linked entity of the table, the indices of the document's entities that refer to it.
type Links = dict[int, list[int]]


class TableLinker:
    """Links an entity by its id, or else by its longest name that `table` has, in any case."""

    def __init__(self, table: FactTable, stop_words: Collection[str], coverage: Coverage):
        self._table, self._stop_words, self._coverage = table, stop_words, coverage
        self._types = {entity.label.casefold() for entity in table.entities} - {""}

    def link_entities(self, entities: Sequence[EntityRecord]) -> Links:
        """Return the unambiguous links of `entities`, and add the others to the coverage."""
        links_by_id: Links = defaultdict(list)
        links_by_name: Links = defaultdict(list)
        for index, entity in enumerate(entities):
            id_matches = self._match_id(entity)
            matches = id_matches or self._match_names(entity)
            if len(matches) > 1:
                candidates = (self._table.entities[match] for match in matches)
                self._coverage.add_ambiguous_name(entity.text, candidates)
            elif matches:
                (links_by_id if id_matches else links_by_name)[matches.pop()].append(index)
        links: Links = {}
        for match, indices in (links_by_name | links_by_id).items():
            group = [entities[index] for index in indices]
            types, ids = {e.label for e in group} - {""}, {e.id for e in group} - {None}
            if len(types) < 2 and len(ids) < 2:
                links[match] = indices
            else:
                homonyms = [TableEntity.from_record(entity) for entity in group]
                for entity in group:
                    self._coverage.add_ambiguous_name(entity.text, homonyms)
        return links

    def _match_id(self, entity: EntityRecord) -> set[int]:
        indices = self._table.indices_by_id.get(entity.id or "", ())
        return {index for index in indices if self._has_compatible_type(entity, index)}

    def _match_names(self, entity: EntityRecord) -> set[int]:
        """Each shorter name can narrow the matches of the longer ones."""
        names = {normalize_name(x) for m in entity.mentions for x in (m.text, m.name or m.text)}
        matches: set[int] = set()
        for name in sorted(names, key=lambda name: (-len(name), name)):
            indices = {
                index
                for index, spelling in self._table.spellings_by_name.get(name.casefold(), ())
                if (name == spelling or count_content_words(name, self._stop_words))
                and self._has_compatible_type(entity, index)
                and self._has_compatible_id(entity, index)
            }
            matches = (matches & indices) or matches or indices
        return matches

    def _has_compatible_type(self, entity: EntityRecord, index: int) -> bool:
        """A type that the table never uses is from another type system, and excludes nothing."""
        entity_type = entity.label.casefold()
        table_type = self._table.entities[index].label.casefold()
        return entity_type not in self._types or table_type in ("", entity_type)

    def _has_compatible_id(self, entity: EntityRecord, index: int) -> bool:
        """Ids that differ only in their numbers, such as Q90 and Q830149, are of two entities."""
        table_id = self._table.entities[index].id
        if not (entity.id and table_id):
            return True
        return re.split(r"\d+", entity.id) != re.split(r"\d+", table_id)
