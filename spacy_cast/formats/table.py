"""The CSV output for spreadsheets: one row per relation."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from spacy.tokens import Doc

from ..data.records import Record, RelationRecord
from ..data.storage import load_record
from ..util.text_io import create_text
from .base import Format
from .losses import SUMMARY_FEATURES

COLUMNS = (
    *("document", "head", "label", "name", "tail", "score", "evidence"),
    *("head_type", "tail_type", "head_id", "tail_id"),
)
_FORMULA_START = re.compile(r"\s*[=+\-@]")


def create_row(
    document_index: int, text: str, record: Record, relation: RelationRecord
) -> list[object]:
    """Return the values of `COLUMNS` for one relation.

    document_index: Identifies a document that has no id.
    text: The document's text.
    record: The document's annotations.
    relation: A relation between entities of `record`.
    """
    entities = record.entities or ()
    head, tail = entities[relation.head], entities[relation.tail]
    return [
        document_index if record.id is None else record.id,
        head.text,
        relation.label,
        relation.name or relation.label,
        tail.text,
        round(relation.score, 4),
        " ".join(text[start:end] for start, end in relation.evidence),
        *(head.label, tail.label, head.id, tail.id),
    ]


def write_rows(header: Sequence[str], rows: Iterable[Sequence[object]], path: Path) -> None:
    """Write `header` and `rows` to `path`, so that a spreadsheet runs no cell as a formula."""
    with create_text(path, "utf-8-sig") as file:  # Without the BOM, Excel assumes a code page.
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(_escape_formula, row) for row in rows)


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Return `cell` without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell, 1) else cell


def _write(docs: Iterable[Doc], path: Path, notes: Counter[str]) -> None:
    def generate_rows() -> Iterator[list[object]]:
        for index, doc in enumerate(docs):
            record, text = load_record(doc), doc.text
            yield from (create_row(index, text, record, r) for r in record.relations or ())

    write_rows(COLUMNS, generate_rows(), path)


# A summary of the relations, from which no document is expected back, so no loss is reported.
FORMAT = Format(
    name="csv", extensions=(".csv",), write=_write, holds=SUMMARY_FEATURES, is_default_writer=True
)
