"""spaCy's DocBin with user data: spacy-cast's, or that of Explosion's `rel_component` tutorial."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter
from spacy.tokens import Doc

from ..data.records import EntityRecord, Mention, Record
from ..data.storage import get_user_data, load_record, migrate_doc, store_record
from ..util.file_limits import check_docbin_size
from .base import Format
from .context import ReadContext
from .docbin_stream import read_docbin, write_docbin
from .documents import SourceRelation, annotate_doc, resolve_relations
from .losses import ALL_FEATURES

_TUTORIAL_KEY = ("._.", "rel", None, None)
# The first tokens of two of `doc.ents`, and the value of each label for that pair.
_TUTORIAL_RELATIONS = TypeAdapter(dict[tuple[int, int], dict[str, float]])


def _read(path: Path, context: ReadContext) -> Iterator[Doc]:
    with suppress(zlib.error):  # `read_docbin` reports a damaged file.
        check_docbin_size(path)
    for number, doc in enumerate(read_docbin(path, context.nlp.vocab), 1):
        with context.enter_record(path, number):
            migrate_doc(doc)
            if _TUTORIAL_KEY in doc.user_data:
                annotate_doc(doc, _read_tutorial_record(doc, context), context)
            elif context.negative_labels and (record := load_record(doc)).relations is not None:
                store_record(doc, context.negative_labels.extract_negatives(record, context.notes))
            yield doc


def _read_tutorial_record(doc: Doc, context: ReadContext) -> Record:
    spans = doc.ents
    entities = [EntityRecord((Mention.from_span(span),), span.label_) for span in spans]
    values = _TUTORIAL_RELATIONS.validate_python(get_user_data(doc).pop(_TUTORIAL_KEY) or {})
    relations = [
        SourceRelation("doc._.rel", head, label, tail)
        for (head, tail), scores in values.items()
        for label, score in scores.items()
        if score >= 0.5
    ]
    indices = {span.start: index for index, span in enumerate(spans)}
    return Record(None, entities, resolve_relations(relations, indices, context))


def _write(docs: Iterable[Doc], path: Path, notes: Counter[str]) -> None:
    write_docbin(docs, path)


FORMAT = Format(
    name="spacy",
    extensions=(".spacy",),
    is_binary=True,
    read=_read,
    write=_write,
    holds=ALL_FEATURES,
    is_default_writer=True,
)
