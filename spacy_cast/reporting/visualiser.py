"""A document's text with its entities, and its relations as a graph."""

import zlib
from collections.abc import Iterable
from pathlib import Path

from markupsafe import Markup
from spacy.tokens import Doc

from ..data.storage import load_record
from ..util.atomic import write_text
from .graph_layout import compute_layout
from .markup import render_template, split_at_spans


class Html(str):
    """A string that a notebook displays as HTML."""

    def _repr_html_(self) -> str:
        return str(self)


def render(docs: Doc | Iterable[Doc], *, page: bool = False) -> Html:
    """Return HTML with each document's text, entities and relations.

    docs: One Doc, or several.
    page: Whether to return a complete page, rather than a fragment for a notebook.
    """
    body = "".join(map(_render_doc, [docs] if isinstance(docs, Doc) else docs))
    return Html(render_template("documents.html", body=Markup(body)) if page else body)


def write_page(docs: Iterable[Doc], path: Path) -> None:
    """Write the page of `render` for `docs` to `path`."""
    write_text(path, render(docs, page=True))


def _render_doc(doc: Doc) -> str:
    record = load_record(doc)
    spans = [(*span, entity) for entity in record.entities or () for span in entity.offsets]
    return render_template(
        "document.html",
        document_id=record.id,
        segments=split_at_spans(doc.text, spans),
        graph=compute_layout(record),
        compute_color=_compute_color,
    )


def _compute_color(entity_type: str) -> str:
    return f"hsl({zlib.crc32(entity_type.encode()) * 47 % 360}, 70%, 86%)"
