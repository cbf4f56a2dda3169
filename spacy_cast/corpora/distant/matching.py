"""Finding the names of a table in a text that has no entities."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import regex
from spacy.matcher import PhraseMatcher
from spacy.tokens import Doc, Span
from spacy.util import filter_spans
from spacy.vocab import Vocab

from ...data.records import EntityRecord, Mention
from .coverage import Coverage
from .linking import Links
from .names import count_content_words, find_words, normalize_name, normalize_word
from .table import FactTable

# Matches at an offset that follows a word, or a comma, on the same line.
_INSIDE_SENTENCE = regex.compile(r"(?<=[\w,] +)")


class _Occurrence(NamedTuple):
    """A span of a text, and the indices of the table's entities that it can refer to."""

    span: Span
    candidates: frozenset[int]


class NameMatcher:
    """Matches on the words of `names.py`, since a name can be tokenised differently in a text.

    ignore_case: Whether a name with a capital also matches a word in lower case.
    """

    def __init__(
        self, table: FactTable, stop_words: Collection[str], coverage: Coverage, ignore_case: bool
    ):
        self._table, self._stop_words, self._coverage = table, stop_words, coverage
        self._ignore_case = ignore_case
        self._vocab = Vocab()
        self._matcher = PhraseMatcher(self._vocab)
        for name in table.spellings_by_name:
            self._matcher.add("name", [Doc(self._vocab, name.split(" "))])

    def find_entities(self, doc: Doc) -> tuple[list[EntityRecord], Links]:
        """Return one entity per entity of the table that `doc` mentions, and their links.

        An ambiguous name is an entity without a link. Of overlapping names, the longest counts.
        """
        candidates_by_span = dict(self._find_occurrences(doc))
        groups: dict[frozenset[int], list[Span]] = defaultdict(list)
        for span in filter_spans(candidates_by_span):
            groups[candidates_by_span[span]].append(span)
        entities: list[EntityRecord] = []
        links: Links = {}
        for indices, spans in groups.items():
            candidates = [self._table.entities[index] for index in indices]
            types = {candidate.label for candidate in candidates}
            label, entity_id = types.pop() if len(types) == 1 else "", None
            if len(candidates) == 1:
                links[min(indices)], entity_id = [len(entities)], candidates[0].id or None
            else:
                self._coverage.add_ambiguous_name(spans[0].text, candidates)
            mentions = tuple(Mention.from_span(span)._replace(label=label) for span in spans)
            entities.append(EntityRecord(mentions, label, entity_id))
        return entities, links

    def _find_occurrences(self, doc: Doc) -> Iterator[_Occurrence]:
        text = doc.text
        words = list(find_words(text))
        folded = [normalize_word(word[0]).casefold() for word in words]
        for _, first, last in self._matcher(Doc(self._vocab, folded)):
            start, end = words[first].start(), words[last - 1].end()
            span = doc.char_span(start, end)
            if span is None and text.startswith(".", end):  # As in the token "Ltd."
                span = doc.char_span(start, end + 1)
            if span is None:
                continue
            spellings = self._table.spellings_by_name[" ".join(folded[first:last])]
            if candidates := self._select_by_case(spellings, text, start, end):
                yield _Occurrence(span, candidates)

    def _select_by_case(
        self, spellings: Collection[tuple[int, str]], text: str, start: int, end: int
    ) -> frozenset[int]:
        """Return the entities of `spellings` for which `text[start:end]` is no common word."""
        name = normalize_name(text[start:end])
        content_word_count = count_content_words(name, self._stop_words)
        if not content_word_count or (len(name) == 1 and name.lower() != name.upper()):
            # Only its capitals distinguish "US" from "us", and "May" from "may".
            is_capitalized = not name[1:].islower() or (
                name[0].isupper() and _INSIDE_SENTENCE.match(text, start)
            )
            is_name = len(name) > 1 and is_capitalized
            indices = [index for index, spelling in spellings if is_name and spelling == name]
            note = "occurrences of names skipped: they are stop words or single characters"
        else:
            is_name = self._ignore_case or content_word_count > 1 or not name.islower()
            indices = [index for index, spelling in spellings if is_name or spelling.islower()]
            note = "occurrences of names skipped: they lack the table's capitals (--ignore-case)"
        if not indices:
            self._coverage.notes[note] += 1
        return frozenset(indices)
