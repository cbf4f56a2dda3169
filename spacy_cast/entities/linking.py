"""Applying other components' identifiers and coreference clusters, which override name rules."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from networkx.utils import UnionFind
from spacy.tokens import Doc, Span, SpanGroup

from ..data.annotations import get_span_id

_CLUSTER_PREFIX = "coref_clusters_"  # The span groups of spaCy's coreference components.


def link_mentions(
    doc: Doc, groups: Sequence[Sequence[Span]]
) -> list[tuple[str | None, list[Span]]]:
    """Return each entity's identifier and mentions, in text order.

    Mentions with the same identifier are one entity, and those with different ones never are.

    groups: The mentions of `doc`, grouped by name.
    """
    mentions = [span for group in groups for span in group]
    spans_by_identifier = defaultdict(list)
    for span in mentions:
        if identifier := get_span_id(span):
            spans_by_identifier[identifier].append(span)
    identifiers: dict[Span, str | None] = {
        span: identifier for identifier, spans in spans_by_identifier.items() for span in spans
    }
    sets = UnionFind(mentions)
    clusters = [members for _, members in find_clusters(doc, mentions)]
    for first, *others in (*spans_by_identifier.values(), *clusters, *groups):
        for span in others:
            known = {identifiers.get(sets[first]), identifiers.get(sets[span])} - {None}
            if len(known) < 2:
                sets.union(first, span)
                identifiers[sets[first]] = known.pop() if known else None
    entities = defaultdict(list)
    for span in sorted(mentions):
        entities[sets[span]].append(span)
    return [(identifiers.get(root), spans) for root, spans in entities.items()]


def find_clusters(doc: Doc, mentions: Sequence[Span]) -> Iterator[tuple[SpanGroup, list[Span]]]:
    """Yield each coreference cluster of `doc` that refers to any of `mentions`, with those.

    A cluster's span refers to a mention that is most of it, unlike "the founder of Brill".
    """
    mentions_by_start = defaultdict(list)
    for span in mentions:
        mentions_by_start[span.start].append(span)
    for key, cluster in doc.spans.items():
        members = [
            mention
            for span in (cluster if key.startswith(_CLUSTER_PREFIX) else ())
            for token in span
            for mention in mentions_by_start[token.i]
            if mention.end <= span.end and 2 * len(mention.text) > len(span.text)
        ]
        if members:
            yield cluster, members
