"""A CSV or TSV file with one relation per row: a sentence, a head, a tail and a label."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from spacy.tokens import Doc

from ..data.corpus import normalize_label
from ..data.records import Record
from ..errors import CastError
from ..util.text_io import CsvRow, read_csv_rows
from .base import Format, Sample
from .context import ReadContext
from .documents import SourceRelation, create_doc, group_mentions, resolve_relations
from .negatives import move_to_negatives
from .offsets import splits_word
from .spans import SourceSpan, locate_spans
from .triple_columns import (
    ARGUMENT_SUFFIXES,
    FALSE_VALUES,
    LABEL_COLUMN_NAMES,
    NO_RELATION_LABELS,
    ROLES,
    find_columns,
    get_cells,
)

# Column names as `normalize_label` returns them, in order of precedence.
_COLUMN_NAMES = {
    "text": ("sentence", "text", "sent", "sentencetext", "context", "passage", "abstract"),
    "label": LABEL_COLUMN_NAMES,
    "id": ("docid", "documentid", "sentenceid", "sentid", "id"),
}
_SUFFIXES = ARGUMENT_SUFFIXES | {"start": ("offset", "start", "begin")}
_REQUIRED_FIELDS = {"text", "head_name", "tail_name"}


class _Row(NamedTuple):
    """`fields` has the keys of `_find_columns`, and `meta` the other columns by their header."""

    line_number: int
    fields: Mapping[str, str]
    meta: Mapping[str, str]

    def get_value(self, field: str) -> str:
        return self.fields.get(field, "").strip()


def _find_columns(header: Sequence[str]) -> dict[str, int] | None:
    """Return the index of `text`, `label`, `head_name` and so on; None for any other row."""
    columns = find_columns(header, _COLUMN_NAMES, _SUFFIXES, _REQUIRED_FIELDS)
    return columns if columns.keys() >= _REQUIRED_FIELDS else None


def _detect(sample: Sample) -> bool:
    headers = (re.split(r"[,;\t]", line.replace('"', "")) for line in sample.lines[:10])
    return not sample.records and any(map(_find_columns, headers))


def _read(path: Path, context: ReadContext) -> Iterator[Doc]:
    rows_by_text: dict[str, list[_Row]] = defaultdict(list)
    csv_rows = read_csv_rows(path)
    for _, header in csv_rows:
        if columns := _find_columns(header):
            break
    else:
        raise CastError(
            f"{path}: found no header row with a sentence, a head and a tail. Name the columns "
            "`sentence`, `head`, `tail` and `label`."
        )
    for csv_row in csv_rows:
        if csv_row.cells != header:
            with context.enter_record(path):
                row = _parse_row(csv_row, header, columns)
                if any(map(row.get_value, ("head_name", "tail_name", "label"))):
                    rows_by_text[row.fields["text"]].append(row)
                else:
                    context.add_note("rows skipped: they have no head, tail or label")
    for text, rows in rows_by_text.items():
        with context.enter_record(path):
            yield create_doc(text, _create_record(text, rows, context), context)


def _parse_row(row: CsvRow, header: Sequence[str], columns: Mapping[str, int]) -> _Row:
    cells = get_cells(row, header)
    if not cells[columns["text"]].strip():
        raise CastError(f"line {row.line_number}: {header[columns['text']]} is blank.")
    used_indices = set(columns.values())
    meta = {
        name.strip(): cells[index]
        for index, name in enumerate(header)
        if index not in used_indices and name.strip() and cells[index]
    }
    return _Row(row.line_number, {field: cells[index] for field, index in columns.items()}, meta)


def _create_record(text: str, rows: Sequence[_Row], context: ReadContext) -> Record:
    """Return the record of all `rows` that have the sentence `text`."""
    occurrences = _find_occurrences(text, rows)
    spans: dict[Hashable, list[SourceSpan]] = {}
    ids: dict[Hashable, str] = {}
    relations: list[SourceRelation] = []
    rejected: list[SourceRelation] = []
    for row in rows:
        keys = []
        for role in ROLES:
            if row.get_value(f"{role}_name") or row.get_value("label"):
                key, argument_spans = _declare_argument(row, role, occurrences, context)
                keys.append(key)
                spans[key] = spans.get(key) or argument_spans
                if entity_id := row.get_value(f"{role}_id"):
                    ids[key] = entity_id
        if not row.get_value("label"):
            continue
        relation = SourceRelation(f"line {row.line_number}", keys[0], row.fields["label"], keys[1])
        if keys[0] == keys[1]:
            context.report_defect(f"{relation.field}: head and tail are equal", "relation skipped")
        elif row.get_value("truth").lower() in FALSE_VALUES:
            context.add_note("rows whose `label` is false, stored as rejected relations")
            rejected.append(relation)
        else:
            relations.append(relation)
    mentions = locate_spans(text, list(chain.from_iterable(spans.values())), context)
    span_keys = (key for key, group in spans.items() for _ in group)
    entities, indices = group_mentions(zip(span_keys, mentions, strict=True), ids)
    resolved = list(dict.fromkeys(resolve_relations(relations, indices, context)))
    record = Record(
        id=rows[0].get_value("id") or None,
        entities=entities,
        relations=resolved if relations or rejected else None,
        rejected=resolve_relations(rejected, indices, context),
        meta=rows[0].meta,
    )
    negative_labels = {r.label for r in resolved if normalize_label(r.label) in NO_RELATION_LABELS}
    for label in negative_labels:
        context.add_note(f"sentences with the label {label!r}, stored as a known negative")
    return move_to_negatives(record, negative_labels)


def _declare_argument(
    row: _Row, role: str, occurrences: Mapping[str, list[tuple[int, int]]], context: ReadContext
) -> tuple[Hashable, list[SourceSpan]]:
    """Return an entity key and its spans: the one at the row's offset, or all with the name."""
    field = f"line {row.line_number}: the {role}"
    name, offset = row.get_value(f"{role}_name"), row.get_value(f"{role}_start")
    ranges = occurrences[name]
    start = _parse_offset(offset)
    if start is not None:
        ranges = [(start, start + len(name))]
    elif offset:
        context.count_span(f"{field} has the offset {offset!r}, which is no number of characters")
        return name, []
    elif not ranges:
        context.count_span(f"{field} {name!r} does not occur in the sentence")
        return name, []
    stored_text = name if offset else None
    entity_type = row.get_value(f"{role}_type")
    return tuple(ranges), [SourceSpan(field, [span], stored_text, entity_type) for span in ranges]


def _parse_offset(cell: str) -> int | None:
    """Return the integer in `cell`, which a spreadsheet can write as `18.0` or `18,0`."""
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return None
    return int(number) if number.is_integer() else None


def _find_occurrences(text: str, rows: Sequence[_Row]) -> dict[str, list[tuple[int, int]]]:
    """Return the ranges of each argument's name, if possible those outside any longer name."""
    names = {row.get_value(f"{role}_name") for row in rows for role in ROLES}
    ranges = {name: _find_name(text, name) for name in names}
    nested, previous_end = set(), 0
    for start, end in sorted({*chain(*ranges.values())}, key=lambda span: (span[0], -span[1])):
        if end <= previous_end:
            nested.add((start, end))
        previous_end = max(previous_end, end)
    return {name: [s for s in spans if s not in nested] or spans for name, spans in ranges.items()}


def _find_name(text: str, name: str) -> list[tuple[int, int]]:
    """Return the ranges of `name` as whole words, ignoring case only if there is no exact one."""
    spellings = (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
    pattern = "|".join(r"\s+".join(map(re.escape, s.split())) for s in dict.fromkeys(spellings))
    for flags in (re.NOFLAG, re.IGNORECASE) if name else ():
        matches = (match.span() for match in re.finditer(pattern, text, flags))
        if ranges := [span for span in matches if not any(splits_word(text, i) for i in span)]:
            return ranges
    return []


FORMAT = Format(
    name="csv",
    extensions=(".csv", ".tsv"),
    detect=_detect,
    fallback=lambda sample: sample.extension == ".csv",  # Its error names the required columns.
    read=_read,
)
