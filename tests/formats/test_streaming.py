"""DocBin files and JSON arrays are streamed, with the results of spaCy's and Python's parsers."""

import json
import tracemalloc
import zlib
from unittest import mock

import pytest
import srsly
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import DocBin

from spacy_cast import read_docs, write_docs
from spacy_cast.corpora import starter
from spacy_cast.util.text_io import read_json_records

from ..util import create_example_doc, run_cli, write_file
from .samples import NLP

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(), values, max_size=3),
    max_leaves=6,
)


def create_docs(count):
    docs = [create_example_doc(NLP) if i % 3 else NLP(f"w{i} " * (i % 7)) for i in range(count)]
    for index, doc in enumerate(docs):
        doc.cats, doc.spans["group"] = {"index": index}, [doc[:1]]
    return docs


def decode_docbin(data):
    return srsly.msgpack_loads(zlib.decompress(data))


@pytest.mark.parametrize("doc_count", [0, 1, 70])
def test_docbin_files_have_the_content_of_spacys(tmp_path, doc_count):
    docs, ours, theirs = create_docs(doc_count), tmp_path / "ours.spacy", tmp_path / "theirs.spacy"
    write_docs(docs, ours)
    DocBin(store_user_data=True, docs=docs).to_disk(theirs)
    expected = decode_docbin(theirs.read_bytes())
    assert decode_docbin(ours.read_bytes()) == expected
    for path in (ours, theirs):
        actual = DocBin(store_user_data=True, docs=read_docs(path, nlp=NLP))
        assert decode_docbin(actual.to_bytes()) == expected


@pytest.mark.parametrize("field", ["tokens", "spaces", "cats", "user_data", "checksum"])
def test_a_docbin_with_a_short_field_is_rejected_before_any_document(tmp_path, field):
    data = DocBin(store_user_data=True, docs=create_docs(70)).to_bytes()
    if field in (message := decode_docbin(data)):
        data = zlib.compress(srsly.msgpack_dumps(message | {field: message[field][:-1]}))
    (tmp_path / "a.spacy").write_bytes(data if field in message else data[:-1])
    with pytest.raises(ValueError, match="a.spacy: truncated, or not a DocBin"):
        next(read_docs(tmp_path / "a.spacy", nlp=NLP))


@given(
    items=st.lists(JSON_VALUES, max_size=5),
    indent=st.sampled_from([None, 1]),
    chunk_size=st.integers(1, 9),
    data=st.data(),
)
def test_arrays_are_parsed_like_json_loads(tmp_path_factory, items, indent, chunk_size, data):
    text, path = json.dumps(items, indent=indent), tmp_path_factory.getbasetemp() / "array.json"
    truncated = text[: data.draw(st.integers(1, len(text) - 1))]
    with pytest.raises(json.JSONDecodeError) as expected:
        json.loads(truncated)
    location = f"line {expected.value.lineno}, column {expected.value.colno}:"
    with mock.patch("spacy_cast.util.json_stream._CHUNK_SIZE", chunk_size):
        assert list(read_json_records(write_file(path, text))) == items
        with pytest.raises(ValueError, match=location):
            list(read_json_records(write_file(path, truncated)))


def test_convert_holds_only_a_fraction_of_the_corpus_in_memory(tmp_path, monkeypatch):
    documents = [x for x in starter.generate(40, "streaming", complete=True) if x["labels"]]
    for document in documents:  # Adds size at little cost in time.
        document["labels"][0]["name"] = "x" * 500_000
    source, docbin = write_file(tmp_path / "a.json", documents), tmp_path / "a.spacy"
    monkeypatch.setattr("spacy_cast.formats.docbin_stream._BATCH_SIZE", 1)
    monkeypatch.setattr("spacy.blank", lambda lang: NLP)
    run_cli("convert", write_file(tmp_path / "imports.json", documents[:1]), docbin)
    for args in [
        (source, docbin, "--from", "docred"),
        (docbin, tmp_path / "parts", "--split", "1,1"),
    ]:
        tracemalloc.start()
        try:
            run_cli("convert", *args)
            assert tracemalloc.get_traced_memory()[1] < source.stat().st_size / 2
        finally:
            tracemalloc.stop()
