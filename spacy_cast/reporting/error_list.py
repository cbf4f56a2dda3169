"""The file of `evaluate --errors`: each false positive and false negative with its text."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..decoding.evidence import add_evidence
from ..errors import CastError
from ..formats.table import write_rows
from ..metrics.attribution import ErrorKind, ErrorStage, RelationError, find_errors
from ..training.pipeline_evaluation import Evaluation
from ..util.atomic import write_atomically, write_text
from .examples import RelationExample, build_example
from .markup import render_template

_COLUMNS = (
    *("document", "error", "stage", "cause", "head", "label", "name", "tail", "score", "evidence"),
    *("head_type", "tail_type"),
)


class _ErrorRow(NamedTuple):
    """document: Its id, or its index if it has none."""

    document: str | int
    error: RelationError
    example: RelationExample


def check_error_path(path: Path) -> None:
    """Raise `CastError` unless the file extension of `path` is one that `write_errors` supports."""
    if path.suffix.lower() not in (".csv", ".html"):
        raise CastError(f"--errors takes a .csv or .html file, but got {path}.")


def write_errors(evaluation: Evaluation, path: Path) -> int:
    """Write the errors of `evaluation` in the format of `path`, and return their number."""
    rows = list(_generate_rows(evaluation))
    if path.suffix.lower() == ".csv":
        with write_atomically(path) as temporary_path:
            write_rows(_COLUMNS, map(_list_cells, rows), temporary_path)
    else:
        page = render_template(
            "errors.html",
            rows=rows,
            counts=Counter((row.error.stage, row.error.kind) for row in rows),
            stages=list(ErrorStage),
            kinds=list(ErrorKind),
            has_gold_entities=evaluation.scores["rel_gold_entities"],
            is_incomplete=any(record.incomplete for record in evaluation.gold.records),
        )
        write_text(path, page)
    return len(rows)


def _generate_rows(evaluation: Evaluation) -> Iterator[_ErrorRow]:
    corpus = evaluation.gold
    documents = zip(corpus.docs, evaluation.predicted, corpus.records, strict=True)
    for index, (doc, predicted, gold) in enumerate(documents):
        errors, text = find_errors(predicted, gold), doc.text
        for kind, record in zip(ErrorKind, (predicted, gold), strict=True):
            selected = [error for error in errors if error.kind is kind]
            relations = add_evidence(doc, record, [error.relation for error in selected])
            for error, relation in zip(selected, relations, strict=True):
                example = build_example(text, record, relation)
                yield _ErrorRow(index if gold.id is None else gold.id, error, example)


def _list_cells(row: _ErrorRow) -> list[object]:
    error, example, relation = row.error, row.example, row.error.relation
    return [
        *(row.document, error.kind, error.stage, error.cause),
        *(example.head.text, relation.label, relation.name or relation.label, example.tail.text),
        round(relation.score, 4) if error.kind is ErrorKind.FALSE_POSITIVE else None,
        "".join(text for text, _ in example.segments),
        *(example.head.label, example.tail.label),
    ]
