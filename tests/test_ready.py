"""The ready model, whose encoder is downloaded."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import spacy

import spacy_cast
from ready_model.behaviour import compute_metrics, compute_outcomes

from .documentation import read_examples
from .util import run_python

pytestmark = [pytest.mark.slow, pytest.mark.network]

CAREER = "Nina Patel studied at Stanford University. She lives in Austin, Texas."


@pytest.fixture(scope="module")
def ready():
    return spacy_cast.load("docred")


def get_named_triples(doc):
    return {(r.head.text, r.name, r.tail.text) for r in doc._.relations}


def test_it_reads_raw_text_and_names_its_labels(ready):
    component = ready.get_pipe("cast_relations")
    assert len(component.labels) == 96
    assert component.schema.names.keys() >= {*component.labels}
    assert ("Nina Patel", "educated at", "Stanford University") in get_named_triples(ready(CAREER))
    assert [doc._.relations for doc in ready.pipe(["", " ", "Leeds"])] == [[], [], []]


def test_the_readme_example_prints_its_output_and_nothing_else():
    code, expected = read_examples("README.md")[0], read_examples("README.md", "text")[0]
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stderr == ""
    actual_rows, expected_rows = (
        [line.rpartition(" ") for line in text.splitlines()] for text in (result.stdout, expected)
    )
    # Scores depend on the processor's precision.
    assert {x: float(score) for x, _, score in actual_rows} == pytest.approx(
        {x: float(score) for x, _, score in expected_rows}, abs=0.03
    )


def test_it_reads_ordinary_english(ready):
    metrics = compute_metrics(compute_outcomes(ready, "dev"))
    fractions = {name: count / total for name, (count, total) in metrics.items()}
    assert fractions["precision"] >= 0.85
    assert fractions["recall"] >= 0.7
    assert fractions["precision above 0.9"] >= 0.9
    assert fractions["unasserted texts with a false fact"] <= 0.1


def test_it_takes_less_than_15_mb():
    directory = Path(spacy_cast.__file__).parent / "ready/docred"
    assert sum(path.stat().st_size for path in directory.rglob("*") if path.is_file()) < 15e6


@pytest.mark.skipif("SPACY_CAST_ENGLISH" not in os.environ, reason="No en_core_web_sm is named")
def test_it_works_behind_spacys_own_entities():
    code, names = "".join(read_examples("docs/ready-model.md")), {}
    exec(code.replace('"en_core_web_sm"', repr(os.environ["SPACY_CAST_ENGLISH"])), names)
    other = names["other"]
    assert ("Nina Patel", "educated at", "Stanford University") in get_named_triples(other(CAREER))


def test_saved_and_pickled_copies_predict_the_same(ready, tmp_path):
    ready.to_disk(tmp_path)
    for copy in (spacy.load(tmp_path), pickle.loads(pickle.dumps(ready))):
        assert get_named_triples(copy(CAREER)) == get_named_triples(ready(CAREER))


def test_it_forks_after_it_has_run_on_several_threads():
    script = f"""
import multiprocessing, spacy_cast, torch
multiprocessing.set_start_method("fork")
torch.set_num_threads(2)
nlp = spacy_cast.load("docred")
for doc in (nlp({CAREER!r}), *nlp.pipe([{CAREER!r}] * 2, n_process=2, batch_size=1)):
    print([(r.head.text, r.name, r.tail.text) for r in doc._.relations])
"""
    first, *forked = run_python("-c", script).splitlines()
    assert "educated at" in first
    assert forked == [first] * 2


def test_it_takes_settings_and_names_the_choices():
    strict = spacy_cast.load("docred", config={"components.cast_relations.threshold": 0.999})
    assert strict(CAREER)._.relations == []
    with pytest.raises(ValueError, match="Choose from: docred"):
        spacy_cast.load("../template")
