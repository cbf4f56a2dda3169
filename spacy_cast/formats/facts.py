"""A CSV or TSV file with one known fact per row. It has no texts, so it is not a corpus format."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from spacy.language import Language

from ..data.corpus import normalize_label
from ..errors import CastError, format_truncated_list
from ..util.text_io import CsvRow, read_csv_rows
from .context import ReadContext
from .documents import clean_label
from .negatives import NegativeLabels
from .triple_columns import (
    ARGUMENT_SUFFIXES,
    FALSE_VALUES,
    LABEL_COLUMN_NAMES,
    NO_RELATION_LABELS,
    find_columns,
    get_cells,
)

_REQUIRED_COLUMNS = {"head_name": "head", "label": "label", "tail_name": "tail"}
_SUFFIXES = ARGUMENT_SUFFIXES | {
    "name": (*ARGUMENT_SUFFIXES["name"], "id"),
    "aliases": ("aliases", "alias", "synonyms"),
}
_ALIAS_SEPARATOR = re.compile(r"[|;]")
_NULL_VALUES = {"-", "-1", "na", "n/a", "#n/a", "nan", "nil", "none", "null", "\\n"}
_FLOAT_ID = re.compile(r"(\d+)\.0")  # As pandas writes a column of integers with a blank cell.
_MAX_HEADER_ROW_NUMBER = 50


class FactArgument(NamedTuple):
    """A head or tail as one row declares it. A field that is not given is empty.

    name: A name or an identifier. It is `id` in a row that has only that.
    label: The entity type.
    """

    name: str
    label: str
    id: str
    aliases: tuple[str, ...]


class Fact(NamedTuple):
    head: FactArgument
    label: str
    tail: FactArgument


def read_facts(path: Path, notes: Counter[str], strict: bool) -> Iterator[Fact]:
    """Yield the facts of the table `path`. Raise `CastError` if it lacks a column or has no fact.

    notes, strict: As for `read_docs`.
    """
    context = ReadContext(Language(), NegativeLabels(()), (), notes, strict)
    rows = read_csv_rows(path)
    header, columns = _read_header(path, rows)
    row_count = fact_count = 0
    for row in rows:
        if row.cells == header:
            continue
        row_count += 1
        with context.enter_record(path):
            if fact := _parse_row(row, header, columns, context):
                fact_count += 1
                yield fact
    context.finish_reading(path, fact_count)
    if not fact_count:
        raise CastError(f"{path} has 0 facts in the {row_count:,} rows below its header.")


def _read_header(path: Path, rows: Iterator[CsvRow]) -> tuple[list[str], dict[str, int]]:
    """Consume `rows` up to the header. Return its cells, and the column index of each field."""
    failures = []
    for _, cells in islice(rows, _MAX_HEADER_ROW_NUMBER):
        columns = find_columns(cells, {"label": LABEL_COLUMN_NAMES}, _SUFFIXES, _REQUIRED_COLUMNS)
        missing = [name for field, name in _REQUIRED_COLUMNS.items() if field not in columns]
        if not missing:
            return cells, columns
        failures.append((missing, cells))
    requirement = "A table of facts needs a header row with the columns head, label and tail."
    if not failures:
        raise CastError(f"{path} has 0 rows. {requirement}")
    missing, cells = min(failures, key=lambda failure: len(failure[0]))
    row_count = len(failures) + sum(1 for _ in rows)
    actual = format_truncated_list([repr(cell[:40]) for cell in cells])
    raise CastError(
        f"{path} lacks {len(missing)} of the 3 required columns: {', '.join(missing)}. It has "
        f"{row_count:,} rows and {len(cells):,} columns: {actual}. {requirement}"
    )


def _parse_row(
    row: CsvRow, header: Sequence[str], columns: Mapping[str, int], context: ReadContext
) -> Fact | None:
    """Return the fact in `row`, or None if the row declares that there is no relation."""
    cells = get_cells(row, header)
    fields = {field: clean_label(cells[index]) for field, index in columns.items()}
    fact = Fact(_parse_argument(fields, "head"), fields["label"], _parse_argument(fields, "tail"))
    for name, value in (("head", fact.head.name), ("label", fact.label), ("tail", fact.tail.name)):
        if not value:
            raise CastError(f"line {row.line_number}: the {name} is blank.")
    is_false = fields.get("truth", "").lower() in FALSE_VALUES
    if is_false or normalize_label(fact.label) in NO_RELATION_LABELS:
        context.add_note("rows skipped: their label means no relation")
        return None
    return fact


def _parse_argument(fields: Mapping[str, str], role: str) -> FactArgument:
    entity_type, entity_id, aliases = (
        "" if value.lower() in _NULL_VALUES else value
        for value in (fields.get(f"{role}_{field}", "") for field in ("type", "id", "aliases"))
    )
    if number := _FLOAT_ID.fullmatch(entity_id):
        entity_id = number[1]
    name = fields[f"{role}_name"]
    return FactArgument(
        name=entity_id if name in ("", fields.get(f"{role}_id")) else name,
        label=entity_type,
        id=entity_id,
        aliases=tuple(filter(None, map(str.strip, _ALIAS_SEPARATOR.split(aliases)))),
    )
