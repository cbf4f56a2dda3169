"""One knowledge graph from many documents, as GraphML or Turtle."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import networkx
from rdflib import RDF, RDFS, Graph, Literal, Namespace, URIRef
from spacy.tokens import Doc

from ..data.records import EntityRecord
from ..data.storage import load_record
from ..util.text_io import create_text
from .base import Format
from .graph_nodes import NodeIndex
from .losses import SUMMARY_FEATURES

_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NAMESPACES = {
    name: Namespace(f"urn:spacy-cast:{name}:") for name in ("entity", "relation", "type")
}


def _build_graph(docs: Iterable[Doc], notes: Counter[str]) -> networkx.MultiDiGraph:
    """Return the graph of `docs`. An edge has its count, and its best score with that document.

    An undirected relation is one edge, in the direction of its first occurrence.
    """
    records = [load_record(doc) for doc in docs]
    node_index = NodeIndex([record.entities or () for record in records])
    notes["ids that merge no entities: placeholders, or local to a document"] += len(
        node_index.ignored_ids
    )
    graph = networkx.MultiDiGraph()
    for index, record in enumerate(records):
        document = _sanitize_text(str(index if record.id is None else record.id))
        entities = record.entities or ()
        for relation in record.relations or ():
            head = _add_node(graph, entities[relation.head], node_index)
            tail = _add_node(graph, entities[relation.tail], node_index)
            label = _sanitize_text(relation.label)
            if relation.label in record.undirected and graph.has_edge(tail, head, label):
                head, tail = tail, head
            if not graph.has_edge(head, tail, label):
                graph.add_edge(head, tail, label, label=label, score=-1.0, count=0)
            edge = graph.edges[head, tail, label]
            edge["count"] += 1
            if relation.score > edge["score"]:
                name = _sanitize_text(relation.name or relation.label)
                edge.update(score=float(relation.score), name=name, document=document)
    return graph


def _add_node(graph: networkx.MultiDiGraph, entity: EntityRecord, node_index: NodeIndex) -> str:
    node, node_type = map(_sanitize_text, node_index.get_node(entity))
    if node not in graph:
        graph.add_node(node, label=" ".join(_sanitize_text(entity.text).split()), type=node_type)
    return node


def _sanitize_text(text: str) -> str:
    return _INVALID_XML_CHARACTER.sub(" ", text)


def _write_graphml(docs: Iterable[Doc], path: Path, notes: Counter[str]) -> None:
    graph = _build_graph(docs, notes)
    numbered = networkx.MultiDiGraph()  # GraphML requires edge ids that are unique in the graph.
    numbered.add_nodes_from(graph.nodes(data=True))
    edges = enumerate(graph.edges(data=True))
    numbered.add_edges_from((head, tail, index, data) for index, (head, tail, data) in edges)
    networkx.write_graphml(numbered, path)


def _create_iri(namespace: str, name: str) -> URIRef:
    return _NAMESPACES[namespace][quote(name, safe="")]


def _write_turtle(docs: Iterable[Doc], path: Path, notes: Counter[str]) -> None:
    graph, rdf = _build_graph(docs, notes), Graph()
    for prefix, namespace in _NAMESPACES.items():
        rdf.bind(prefix, namespace)
    for node, data in graph.nodes(data=True):
        rdf.add((_create_iri("entity", node), RDFS.label, Literal(data["label"])))
        if data["type"]:
            rdf.add((_create_iri("entity", node), RDF.type, _create_iri("type", data["type"])))
    for head, tail, data in graph.edges(data=True):
        predicate = _create_iri("relation", data["label"])
        rdf.add((_create_iri("entity", head), predicate, _create_iri("entity", tail)))
        rdf.add((predicate, RDFS.label, Literal(data["name"])))
    with create_text(path) as file:
        file.write(rdf.serialize(format="turtle"))


# No document is expected back from a graph, so no loss is reported.
FORMATS = (
    Format(
        name="graphml",
        extensions=(".graphml",),
        write=_write_graphml,
        holds=SUMMARY_FEATURES,
        is_default_writer=True,
    ),
    Format(
        name="turtle",
        extensions=(".ttl",),
        write=_write_turtle,
        holds=SUMMARY_FEATURES,
        is_default_writer=True,
    ),
)
