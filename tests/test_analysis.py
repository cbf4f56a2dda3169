"""`evaluate --analyze` and `evaluate --errors`."""

import csv
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import spacy
from lxml import html

import spacy_cast
from spacy_cast import read_docs, write_docs
from spacy_cast.data.records import EntityRecord, Mention, Record, RelationRecord
from spacy_cast.data.storage import load_record, store_record
from spacy_cast.metrics.analysis import analyze_predictions
from spacy_cast.metrics.attribution import find_errors
from spacy_cast.models.ensemble import load_pair_model
from spacy_cast.models.weights import export_weights, import_weights
from spacy_cast.pipeline.model import get_encoder, get_pair_model_shim
from spacy_cast.training.run_directory import load_model_state, save_model_state

from .browser import MARKUP_TEXT
from .comparisons import GOLD_COUNT, compare_counts
from .util import ROOT, get_cli_error, read_json, run_cli, write_file

FP, FN = "false positive", "false negative"


def create_record(clusters, *relations, types=None):
    """clusters: The start offset of each mention, by entity."""
    entities = [
        EntityRecord(tuple(Mention(x, x + 1, f"m{x}") for x in starts), label)
        for starts, label in zip(clusters, types or "T" * len(clusters), strict=True)
    ]
    return Record(entities=entities, relations=[RelationRecord(*x) for x in relations])


GOLD = create_record([[0, 20], [2], [30]], (0, "a", 1))


@pytest.mark.parametrize(
    ("predicted", "expected"),
    [
        (GOLD, []),
        (create_record([[2], [20]], (1, "a", 0)), []),
        (create_record([[0, 20], [30]]), [(FN, "mention", "not detected")]),
        (
            create_record([[0, 20], [3]], (0, "a", 1)),
            [(FP, "mention", "not an annotated"), (FN, "mention", "not detected")],
        ),
        (create_record([[0, 20], [2], [30]], types="TXT"), [(FN, "mention", "entity type")]),
        (create_record([[0, 2, 20], [30]]), [(FN, "cluster", "merged")]),
        (create_record([[0], [2], [20]]), [(FN, "cluster", "split")]),
        (create_record([[0], [2], [20]], (0, "a", 1), (2, "a", 1)), [(FP, "cluster", "repeats")]),
        (
            create_record([[0, 20], [2, 30]], (0, "a", 1), (0, "b", 1)),
            [(FP, "cluster", "merges")],
        ),
        (
            create_record([[2], [0, 20]], (1, "b", 0)),
            [(FP, "relation", "annotated as a"), (FN, "relation", "predicted as b")],
        ),
        (
            create_record([[0, 20], [2], [30]], (1, "a", 0)),
            [(FP, "relation", "opposite"), (FN, "relation", "opposite")],
        ),
    ],
)
def test_an_error_has_the_stage_that_explains_it(predicted, expected):
    errors = find_errors(predicted, GOLD)
    assert [(error.kind, error.stage) for error in errors] == [x[:2] for x in expected]
    for error, (*_, cause) in zip(errors, expected, strict=True):
        assert cause in error.cause


def test_gold_entities_that_share_mentions_cause_no_cluster_error():
    clusters = [[0, 2], [2, 4], [6], [6]]
    errors = find_errors(create_record(clusters, (0, "a", 2)), create_record(clusters, (0, "a", 3)))
    assert [(error.kind, error.stage) for error in errors] == [(FP, "relation"), (FN, "relation")]


@pytest.mark.parametrize("clusters", [[[0], [2], [4]], [[4], [2], [0]]], ids=["gold", "detected"])
def test_an_undirected_fact_counts_once_in_either_direction(clusters):
    gold = replace(create_record([[0], [2], [4]], (0, "a", 2)), undirected=frozenset("a"))
    predicted = create_record(clusters, (0, "a", 2), (2, "a", 0), (1, "a", 0))
    analysis = analyze_predictions([predicted], [gold])
    cells = {(x["gold"], x["predicted"]): x["count"] for x in analysis["confusion"]}
    assert cells == {("a", "a"): 1, (None, "a"): 1}


def test_confusion_counts_each_relation_once_and_skips_unlabelled_documents():
    clusters = [[0], [2], [4]]
    gold = create_record(clusters, (0, "a", 1), (0, "b", 1), (0, "c", 1), (1, "a", 2))
    predicted = create_record(clusters, (0, "a", 1, 0.9), (0, "d", 1, 0.6), (2, "a", 0, 0.3))
    analysis = analyze_predictions([predicted] * 2, [gold, replace(gold, relations=None)])
    cells = {(x["gold"], x["predicted"]): x["count"] for x in analysis["confusion"]}
    assert cells == dict.fromkeys(
        [("a", "a"), ("b", "d"), ("c", None), ("a", None), (None, "a")], 1
    )
    assert analysis["reliability"] == [
        {"score": pytest.approx(0.6), "count": 3, "correct_count": 1}
    ]


def test_interval_has_the_width_of_the_paired_standard_error():
    rng = np.random.default_rng(0)
    baseline, gains = rng.integers(0, 9, 200), rng.integers(0, 2, 200)
    comparison = compare_counts(*([(x, 9) for x in xs] for xs in (baseline, baseline + gains)))
    difference = comparison["metrics"]["r"]["difference"]
    mean, error = gains.mean() / GOLD_COUNT, gains.std() / GOLD_COUNT / len(gains) ** 0.5
    actual = difference["low"], difference["value"], difference["high"]
    assert actual == pytest.approx((mean - 1.96 * error, mean, mean + 1.96 * error), abs=error / 4)
    assert comparison["differing_count"] == gains.sum()


def load_with_state(state):
    """Return the `model-best` of the run in the working directory, with the model of `state`."""
    nlp = spacy.load("run/model-best")
    component = nlp.get_pipe("cast_relations")
    shim = get_pair_model_shim(component.model)
    shim.set_pair_model(load_pair_model(shim.builder, shim.shape, state.weights), shim.shape)
    component.decoder = component.decoder.load_steps(state.decoder_parameters)
    if state.encoder_weights:
        import_weights(get_encoder(component.model).transformer, state.encoder_weights)
    return nlp


@pytest.mark.parametrize(
    ("version", "trained_encoder"),
    [("2", None), ("3", None), ("4", None), ("3", "round-0"), ("4", "round-1/fine-tuned")],
)
def test_comparison_has_the_scores_of_both_models(tmp_path, monkeypatch, version, trained_encoder):
    """trained_encoder: The directory of a model that gets other encoder weights."""
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored" / version, tmp_path / "stored"))
    is_fine_tuned = trained_encoder == "round-1/fine-tuned"
    if is_fine_tuned:
        shutil.copytree("run/round-1", "run/fine-tuned")
        shutil.move("run/fine-tuned", "run/round-1")
    if trained_encoder:
        path = Path("run", trained_encoder, "weights.safetensors")
        encoder = get_encoder(spacy.load("run/model-best").get_pipe("cast_relations").model)
        weights = {key: 0.8 * x for key, x in export_weights(encoder.transformer).items()}
        save_model_state(path, replace(load_model_state(path), encoder_weights=weights))
    baseline, model = (
        load_with_state(load_model_state(Path("run", name, "weights.safetensors")))
        for name in ("round-0", trained_encoder if is_fine_tuned else "round-1")
    )
    model.meta.update(cast_round=1, cast_fine_tuned=is_fine_tuned)
    model.to_disk("run/model-best")
    encoder_type = type(get_encoder(model.get_pipe("cast_relations").model))
    encode = mock.patch.object(
        encoder_type, "encode_windows", autospec=True, side_effect=encoder_type.encode_windows
    )
    with encode as single:
        expected = {"model": spacy_cast.evaluate(model, "dev.spacy")}
    with encode as paired:
        scores = spacy_cast.evaluate("run/model-best", "dev.spacy", analyze=True)
    expected["baseline"] = spacy_cast.evaluate(baseline, "dev.spacy")
    assert paired.call_count == (2 if trained_encoder else 1) * single.call_count
    assert {key: scores[key] for key in expected["model"]} == expected["model"]
    assert expected["baseline"]["rel_f"] not in (0, expected["model"]["rel_f"])
    for side, side_scores in expected.items():
        for key in "prf":
            actual = scores["comparison"]["metrics"][key][side]["value"]
            assert actual == pytest.approx(side_scores[f"rel_{key}"])


def test_a_pipeline_outside_its_run_is_analysed_without_a_comparison(tmp_path, run, corpus, capsys):
    model = shutil.copytree(run / "model-best", tmp_path / "model")
    write_file(model / "meta.json", read_json(model / "meta.json") | {"cast_round": 1})
    run_cli("evaluate", model, corpus / "test.spacy", "--analyze", "-o", tmp_path / "scores.json")
    assert "is not the model-best of a run directory" in capsys.readouterr().err
    assert {"analysis", "comparison"} & read_json(tmp_path / "scores.json").keys() == {"analysis"}


@pytest.mark.parametrize("options", [[], ["--end-to-end"]], ids=["gold", "raw-text"])
def test_error_files_list_what_the_scores_count(tmp_path, run, corpus, options):
    docs = list(read_docs(corpus / "test.spacy"))
    record, label = load_record(docs[0]), f"={MARKUP_TEXT}"
    relations = [x._replace(label=label, name=None) for x in record.relations]
    store_record(docs[0], replace(record, relations=relations, incomplete=True))
    write_docs(docs, tmp_path / "test.spacy")
    for name in ("errors.csv", "errors.html"):
        arguments = "--errors", tmp_path / name, "-o", tmp_path / "scores.json", *options
        run_cli("evaluate", run / "model-best", tmp_path / "test.spacy", *arguments)
    scores = read_json(tmp_path / "scores.json")
    support = sum(x["support"] for x in scores["rel_per_type"].values())
    correct_count = round(scores["rel_r"] * support)
    with (tmp_path / "errors.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert Counter(row["error"] for row in rows) == {
        FN: support - correct_count,
        FP: round(correct_count / scores["rel_p"]) - correct_count,
    }
    assert {row["stage"] for row in rows} <= {"relation", *(["mention", "cluster"] * len(options))}
    assert all(row["evidence"] and bool(row["score"]) == (row["error"] == FP) for row in rows)
    assert f"'{label}" in {row["label"] for row in rows}
    dom = html.fromstring((tmp_path / "errors.html").read_text(encoding="utf-8"))
    assert len(dom.xpath("//li")) == len(rows)
    assert label in dom.xpath("//li/b/text()")
    assert dom.xpath("//img") == []
    assert "marked as incomplete" in dom.text_content()


def test_an_invalid_error_path_is_rejected(tmp_path, run, corpus):
    gold = write_file(tmp_path / "gold.csv", "")
    arguments = "evaluate", run / "model-best", gold, "--errors"
    assert ".csv or .html" in get_cli_error(*arguments, tmp_path / "errors.txt")
    assert "also an input" in get_cli_error(*arguments, gold)
    assert "both name" in get_cli_error(*arguments, tmp_path / "a.csv", "-o", tmp_path / "a.csv")
