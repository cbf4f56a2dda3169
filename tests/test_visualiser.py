"""The graph of `render`."""

import json
from itertools import combinations

import pytest
import spacy
from lxml import html

from spacy_cast import Entity, Relation, register_extensions, render

from .browser import load_dom
from .util import create_example_doc, write_file

NAMES = ["The " + "very " * 25 + "long name", "W" * 70, "東京都" * 25, "Ada", "Brill"]
LABELS = ["located in the administrative territorial entity of the applicable region", "M" * 60]
MEASURE_SCRIPT = """<pre></pre><script>
const getBox = element => { const box = element.getBBox();
  return [box.x, box.y, box.x + box.width, box.y + box.height] };
const getBoxes = selector => [...document.querySelectorAll(selector)].map(getBox);
document.querySelector("pre").textContent = JSON.stringify(
  [".entity rect", ".entity text", ".relation text", ".relation circle"].map(getBoxes));
</script>"""


@pytest.fixture
def cyclic_doc():
    register_extensions()
    doc = spacy.blank("en")(" , ".join(NAMES))
    starts = [doc.text.index(name) for name in NAMES]
    entities = [
        Entity([doc.char_span(start, start + len(name))])
        for start, name in zip(starts, NAMES, strict=True)
    ]
    doc._.relations = [
        Relation(head, label, tail, score=0.5)
        for head, tail in zip(entities, [*entities[1:], entities[0]], strict=True)
        for label in LABELS
    ]
    return doc


def get_texts(doc, class_name):
    elements = html.fromstring(render(doc)).xpath(f"//g[@class='{class_name}']/text")
    return [element.text_content() for element in elements]


def test_an_entity_that_is_head_and_tail_is_drawn_once():
    assert get_texts(create_example_doc(), "entity") == ["Ada Stone", "Brill Ltd", "Leeds", "York"]


def test_long_names_and_labels_are_complete(cyclic_doc):
    assert get_texts(cyclic_doc, "entity") == NAMES
    assert get_texts(cyclic_doc, "relation") == [f"{x} 0.50" for x in LABELS] * len(NAMES)


@pytest.mark.slow
def test_browser_fits_each_text_into_its_space(tmp_path, cyclic_doc):
    page = f'<!doctype html><meta charset="utf-8">{render(cyclic_doc)}{MEASURE_SCRIPT}'
    [measured] = load_dom(write_file(tmp_path / "a.html", page)).xpath("//pre/text()")
    nodes, names, labels, junctions = json.loads(measured)
    assert (len(nodes), len(labels)) == (5, 10)
    for node, name in zip(nodes, names, strict=True):
        assert min(name[0] - node[0], name[1] - node[1], node[2] - name[2], node[3] - name[3]) >= 0
    assert min(label[0] for label in labels) > nodes[0][2]
    assert max(label[2] for label in labels) < min(junction[0] for junction in junctions)
    assert all(upper[3] <= lower[1] for upper, lower in combinations(labels, 2))
