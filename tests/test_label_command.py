"""`label`: aligning a table of facts with texts."""

import re
from collections import Counter
from itertools import pairwise, permutations

import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.tokens import DocBin, Span

import spacy_cast
from spacy_cast.corpora import starter
from spacy_cast.corpora.distant.alignment import FactAligner
from spacy_cast.corpora.distant.table import FactTable
from spacy_cast.formats import read_docs
from spacy_cast.formats.facts import Fact, FactArgument

from .records import write_records
from .util import NO_DETECTOR, get_cli_error, get_triples, read_records, run_cli, write_file

HEADER = "head,label,tail\n"
FACTS = f"{HEADER}Ada Stone,founded,Brill\n"
TEXT = "Ada Stone founded Brill."
TRIPLE = ("Ada Stone", "founded", "Brill")
NAMES = ["Ada", "Ada Stone", "Brill", "York", "New York"]


@pytest.fixture(scope="module")
def blank_nlp():
    spacy_cast.register_extensions()
    return spacy.blank("en")


def get_arguments(directory, texts, facts):
    records = [{"text": text} if isinstance(text, str) else text for text in texts]
    facts_path = directory / "facts.csv"
    facts_path.write_bytes(facts if isinstance(facts, bytes) else facts.encode())
    texts_path = write_records(directory / "texts.jsonl", records)
    return "label", texts_path, facts_path, directory / "out.jsonl"


@pytest.fixture
def label_texts(tmp_path):
    def run_label(texts, facts, *options):
        run_cli(*get_arguments(tmp_path, texts, facts), *options)
        return list(read_docs(tmp_path / "out.jsonl"))

    return run_label


def create_record(marked_text, **fields):
    """Return a record with an entity for each `[name]`, `[name|type]` or `[name|type|id]`."""
    text, entities = "", []
    for index, part in enumerate(re.split(r"[\[\]]", marked_text)):
        name, *details = part.split("|")
        if index % 2:
            mention = {"start": len(text), "end": len(text) + len(name)}
            entities.append(dict(zip(("label", "id"), details, strict=False), mentions=[mention]))
        text += name
    return {"text": text, "entities": entities, **fields}


def get_mention_texts(doc):
    return [[span.text for span in entity.mentions] for entity in doc._.entities]


def test_raw_texts_get_typed_clusters_and_distant_relations(tmp_path, label_texts, capsys):
    facts = (
        "head,label,tail,head_type,tail_type,head_id,head_aliases\n"
        "Ada Stone,founded,Brill,PER,ORG,Q1,Stone|A. Stone\n"
        "ada stone,born_in,York,,LOC,,\n"
        "Bo Li,founded,Acme,PER,ORG,,\n"
    )
    first = {"text": f"{TEXT} Stone is from York.", "id": "a", "meta": {"source": "x"}}
    docs = label_texts([first, "Acme is in York.", ""], facts)
    assert get_triples(docs[0]) == [TRIPLE, ("Ada Stone", "born_in", "York")]
    assert get_mention_texts(docs[0]) == [["Ada Stone", "Stone"], ["Brill"], ["York"]]
    assert [(e.label, e.id) for e in docs[0]._.entities][:2] == [("PER", "Q1"), ("ORG", None)]
    records = read_records(tmp_path / "out.jsonl")
    assert (records[0].id, records[0].meta) == ("a", {"source": "x"})
    assert all(relation.is_distant for relation in records[0].relations)
    assert [record.relations for record in records[1:]] == [[], []]
    assert all(record.incomplete for record in records)
    output = capsys.readouterr().out
    assert "Facts matched: 2 of 3 (67%)" in output
    assert "Documents with a fact: 1 of 3 (33%)" in output
    assert re.search(r"founded +2 +1 +1\b", output)


def test_names_are_found_by_the_rules_for_tokens_case_and_overlap(label_texts):
    expected = {
        "ADA STONE met Ada\nStone and ada  stone.": ["ADA STONE", "Ada\nStone", "ada  stone"],
        "Brill's rival is Leeds-based, and Brillo is not.": ["Brill", "Leeds"],
        "See http://a.com/Brill or Brill@a.com.": [],
        "Acme Ltd. bought Acme Ltd last year.": ["Acme Ltd.", "Acme Ltd"],
        "O\u2019Neil and Zoe\u0308 left the U.S.": ["O\u2019Neil", "Zoe\u0308", "U.S."],
        "New York is not York.": ["New York", "York"],
        "An apple from Apple.": ["Apple"],
        "Aspirin is aspirin.": ["Aspirin", "aspirin"],
        "Who told us who runs the WHO?": ["WHO"],
        "May I ask, as I may, for May?": ["May"],
        "C++ dates from 1985, not 1985.5.": ["C++", "1985"],
    }
    names = "Ada_Stone,Leeds,Acme Ltd.,O'Neil,Zo\xeb,U.S.,New York,York,Apple,aspirin,WHO,May,I"
    rows = "".join(f"{name},near,Brill\n" for name in [*names.split(","), "C++", "1985"])
    docs = label_texts(expected, HEADER + rows)
    assert {doc.text: [span.text for span in doc.ents] for doc in docs} == expected


def test_ignore_case_finds_lower_case_names_but_no_stop_words(label_texts, capsys):
    texts = ["Aspirin was a cause of asthma.", "Aspirin causes Asthma."]
    facts = f"{HEADER}Aspirin,causes,Asthma\nAspirin,binds,WAS\n"
    assert get_triples(label_texts(texts, facts)[0]) == []
    assert "--ignore-case" in capsys.readouterr().out
    docs = label_texts(texts, facts, "--ignore-case")
    assert get_triples(docs[0]) == [("Aspirin", "causes", "asthma")]


@pytest.mark.parametrize("lang", ["zh", "xx"])
def test_names_are_found_in_a_script_without_spaces(label_texts, lang):
    [doc] = label_texts(["北京是中国的首都。"], f"{HEADER}中国,capital,北京\n", "--lang", lang)
    assert get_triples(doc) == [("中国", "capital", "北京")]


def test_ambiguous_names_are_reported_and_not_aligned(label_texts, capsys):
    facts = (
        "head,label,tail,head_id,head_type\n"
        "Paris,in,France,Q90,LOC\nParis,in,Texas,Q830149,LOC\nParis,born_in,Texas,Q47899,PER\n"
    )
    docs = label_texts(
        [
            "Paris, France and Texas.",
            create_record("[Paris|LOC], [France] and [Texas]."),
            create_record("[Paris|PER], [France] and [Texas]."),
            create_record("[Paris|LOC|Q90], [France] and [Texas]."),
            create_record("[Paris|PER|Q5], [France] and [Texas]."),
            create_record("[Paris|PER] of [Texas|STATE] sang [Texas|SONG]."),
        ],
        facts,
    )
    expected = [[], [], ["born_in"], ["in"], [], []]
    assert [[relation.label for relation in doc._.relations] for doc in docs] == expected
    assert get_mention_texts(docs[0]) == [["Paris"], ["France"], ["Texas"]]
    output = capsys.readouterr().out
    assert re.search(r"Paris +Paris \(Q47899, PER\), Paris \(Q830149, LOC\), .* 2\s", output)
    assert "Texas (SONG), Texas (STATE)" in output


def test_given_entities_are_linked_by_id_name_or_alias_and_none_is_added(label_texts):
    facts = "head,label,tail,tail_aliases\nD1,causes,Asthma,wheezing\nD1,causes,WHO,\n"
    records = [
        create_record("[ASA|Chemical|D1] and [asthma|Disease|T2]."),
        create_record("[ASA|Chemical|D1] and [Wheezing]."),
        create_record("[ASA|Chemical|D1] and Asthma in those [who] cough."),
    ]
    docs = label_texts(records, facts)
    assert list(map(get_triples, docs)) == [
        [("ASA", "causes", "asthma")],
        [("ASA", "causes", "Wheezing")],
        [],
    ]
    assert get_mention_texts(docs[2]) == [["ASA"], ["who"]]


def test_the_ents_of_a_docbin_are_used(tmp_path):
    doc = spacy.blank("en")("Ada founded Brill. Stone sold Brill.")
    people = [Span(doc, index, index + 1, "PERSON", kb_id="Q1") for index in (0, 4)]
    doc.ents = [*people, *(Span(doc, index, index + 1, "ORG") for index in (2, 6))]
    DocBin(docs=[doc]).to_disk(tmp_path / "in.spacy")
    facts_path = write_file(tmp_path / "facts.tsv", "head\tlabel\ttail\nQ1\tfounded\tBrill\n")
    run_cli("label", tmp_path / "in.spacy", facts_path, tmp_path / "out.spacy")
    [doc] = read_docs(tmp_path / "out.spacy")
    assert get_mention_texts(doc) == [["Ada", "Stone"], ["Brill", "Brill"]]
    assert get_triples(doc) == [("Stone", "founded", "Brill")]


def test_the_annotations_of_a_text_take_precedence(tmp_path, label_texts):
    text, founded = "[Ada Stone] founded [Brill].", {"head": 0, "label": "founded", "tail": 1}
    reverse = founded | {"head": 1, "tail": 0}
    records = [
        create_record(text, relations=[founded]),
        create_record(text, relations=[founded | {"label": "owns"}]),
        create_record(text, relations=[reverse], undirected=["founded"]),
        create_record(text, rejected=[founded]),
        create_record(text, relations=[reverse | {"label": "No-rel"}]),
        create_record(text, pair=[1, 0]),
        create_record("[Brill] is old. In 1990 [Ada Stone] founded [Brill]."),
    ]
    label_texts(records, FACTS, "--negative", "No-rel")
    actual = [
        [(*relation.key, relation.is_distant) for relation in record.relations]
        for record in read_records(tmp_path / "out.jsonl")
    ]
    assert actual == [
        [(0, "founded", 1, False)],
        [(0, "owns", 1, False), (0, "founded", 1, True)],
        [(1, "founded", 0, False)],
        *([], [], []),
        [(1, "founded", 2, True)],
    ]


@pytest.mark.parametrize(
    "facts",
    [
        "\ufeffKnown facts\r\n\r\n Head ;Label;TAIL\r\nAda Stone ;founded; Brill\r\n;;\r\n",
        "tail\tlabel\thead\nBrill\tfounded\tAda\xa0Stone\n".encode("utf-16"),
        'subject,predicate,object,note\n"Ada Stone",founded,Brill,"a, b"\n',
        f"{FACTS}{FACTS}Brill,NA,Ada Stone\nBrill,owns,brill\n",
        f"{FACTS}Bo Li,founded,Brill.\n",
        "head,relation,tail,label\nAda Stone,founded,Brill,1\nAda Stone,sold,Brill,0\n",
        "head,label,tail,head_type\nAda Stone,founded,Brill,PER\nAda Stone,in,York,per.\n",
        "head,label,tail,head_id,tail_id\nAda Stone,founded,Brill,NULL,NULL\n",
        "head,label,tail,head_id,head_aliases\nA,founded,Brill,7.0,\nB,is,C,7,Ada Stone; D\n",
    ],
)
def test_tables_are_read_as_tools_save_them(label_texts, facts):
    assert get_triples(label_texts([TEXT], facts)[0]) == [TRIPLE]


def test_defective_rows_are_reported_or_with_strict_an_error(tmp_path, label_texts, capsys):
    facts = f"{FACTS}Bo Li,founded,\nBo Li,founded,Acme, Inc.\n"
    assert get_triples(label_texts([TEXT], facts)[0]) == [TRIPLE]
    output = capsys.readouterr().out
    assert "facts.csv: line 3: the tail is blank" in output
    assert "line 4 has 4 cells" in output
    assert "line 3" in get_cli_error(*get_arguments(tmp_path, [TEXT], facts), "--strict")


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ("head,label\nAda Stone,founded\n", "1 of the 3 required columns: tail. It has 2 rows"),
        ("Ada Stone,founded,Brill\n", "3 of the 3 required columns"),
        ("", "has 0 rows"),
        (HEADER, "has 0 facts"),
        (f"{HEADER}Ada Stone,founded,Acme\nQ1,in,Q2\n", "0 of 2 facts match any of 1 documents"),
    ],
)
def test_an_unusable_table_is_an_error_that_keeps_the_output(tmp_path, facts, expected):
    output_path = write_file(tmp_path / "out.jsonl", "earlier")
    assert expected in get_cli_error(*get_arguments(tmp_path, [TEXT], facts))
    assert output_path.read_text() == "earlier"


def test_an_input_is_never_replaced(tmp_path):
    *arguments, _ = get_arguments(tmp_path, [TEXT], FACTS)
    for path in arguments[1:]:
        assert "also an input" in get_cli_error(*arguments, path)


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(
    name_lists=st.lists(st.lists(st.sampled_from(NAMES), max_size=5), max_size=5),
    pairs=st.lists(st.sampled_from(list(permutations(NAMES, 2))), max_size=12),
)
def test_a_text_gets_exactly_the_facts_that_it_mentions_and_a_rerun_adds_none(
    blank_nlp, name_lists, pairs
):
    triples = [(head, "knows", tail) for head, tail in [*pairs, *pairwise(NAMES)]]
    arguments = {name: FactArgument(name, "", "", ()) for name in NAMES}
    table = FactTable((Fact(arguments[h], r, arguments[t]) for h, r, t in triples), Counter())
    name_lists = [NAMES, *name_lists]
    docs = [blank_nlp(", ".join(names)) for names in name_lists]
    for _ in range(2):
        docs = list(FactAligner(table, blank_nlp).label_docs(docs, "texts"))
        for names, doc in zip(name_lists, docs, strict=True):
            expected = {(h, r, t) for h, r, t in triples if h in names and t in names}
            assert sorted(get_triples(doc)) == sorted(expected)


def test_inspect_init_and_train_accept_the_output(tmp_path, label_texts, tiny_overrides, capsys):
    source = write_file(tmp_path / "gold.json", starter.generate(30, "train", True))
    gold = list(read_docs(source))
    rows = "".join(f"{','.join(triple)}\n" for doc in gold for triple in get_triples(doc))
    label_texts([*(doc.text for doc in gold), "It has no name."], HEADER + rows)
    output_path = tmp_path / "out.jsonl"
    run_cli("inspect", output_path)
    assert re.search(r"Documents +31", capsys.readouterr().out)
    project = tmp_path / "project"
    run_cli("init", project, "--train", output_path)
    run_cli("prepare", "own", tmp_path / "parts", "--catalog", project / "assets/corpora.yml")
    train_path, dev_path = tmp_path / "parts/train.spacy", tmp_path / "parts/dev.spacy"
    assert {r.is_distant for x in read_records(train_path) for r in x.relations} == {True}
    overrides = tiny_overrides | NO_DETECTOR | {"cast.rounds": 0, "cast.fit.min_steps": 10}
    result = spacy_cast.train("fast", train_path, dev_path, overrides=overrides)
    assert "founded" in result.nlp.get_pipe("cast_relations").labels
