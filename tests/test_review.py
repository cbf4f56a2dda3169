"""`suggest`, and merging a reviewer's verdicts."""

import csv
import json
import runpy
import shutil
import sys
from collections import Counter
from dataclasses import replace

import pytest
from lxml import etree

from spacy_cast.corpora import starter
from spacy_cast.data.storage import load_record
from spacy_cast.errors import CastError
from spacy_cast.metrics.scores import Triple
from spacy_cast.review.label_config import create_label_config
from spacy_cast.review.sampling import sample_triples
from spacy_cast.review.suggestions import rank_suggestions, sample_suggestions
from spacy_cast.review.tasks import Suggestion

from .browser import MARKUP_TEXT
from .util import (
    ROOT,
    create_example_doc,
    get_cli_error,
    read_json,
    read_records,
    run_cli,
    write_file,
)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def review_csv(path, verdicts):
    """As a spreadsheet saves it where the decimal mark is a comma."""
    rows = read_rows(path)
    with path.open("w", newline="") as file:
        file.write("My review;;\n")
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        for row, verdict in zip(rows, verdicts, strict=True):
            writer.writerow(
                row | {"verdict": {"accept": " Yes", "reject": "n"}.get(verdict, verdict)}
            )


def review_prodigy(path, verdicts):
    tasks = map(json.loads, path.read_text().splitlines())
    pairs = zip(tasks, verdicts, strict=True)
    write_file(path, "\n".join(json.dumps(task | {"answer": v or "ignore"}) for task, v in pairs))


def review_label_studio(path, verdicts):
    tasks = read_json(path)
    for task, verdict in zip(tasks, verdicts, strict=True):
        choice = {"type": "choices", "value": {"choices": [verdict]}}
        annotation = {"result": [*task["predictions"][0]["result"], choice]}
        task["annotations"] = [annotation] if verdict else []
    write_file(path, tasks)


def review_doccano(path, verdicts):
    examples = [json.loads(line) for line in path.read_text().splitlines()]
    for example, verdict in zip(examples, verdicts, strict=True):
        if verdict:
            example["relations"][0]["type"] = verdict
    write_file(path, "\n".join(map(json.dumps, examples)))


def test_suggestions_are_new_ranked_and_far_better_than_random(tmp_path, run, corpus):
    run_cli("suggest", run, tmp_path / "s.csv", "--top", 20)
    rows = read_rows(tmp_path / "s.csv")
    scores = [float(row["score"]) for row in rows]
    assert len(rows) == 20
    assert scores == sorted(scores, reverse=True)
    assert all(row["head"].split()[-1] in row["evidence"] for row in rows)

    def list_facts(docs):
        return {(d["title"], f"{x['h']}-{x['t']}-{x['r']}") for d in docs for x in d["labels"]}

    suggested = {(row["document"], row["key"].partition("-")[2]) for row in rows}
    assert suggested.isdisjoint(list_facts(read_json(corpus / "train.json")))
    # The encoder is random. Fewer than 1% of random suggestions would be true.
    assert len(suggested & list_facts(starter.generate(90, "train", complete=True))) >= 4
    assert "may hold verdicts" in get_cli_error("suggest", run, tmp_path / "s.csv")


@pytest.mark.parametrize(
    ("name", "options", "review"),
    [
        ("s.csv", [], review_csv),
        ("s.jsonl", [], review_prodigy),
        ("s.json", [], review_label_studio),
        ("s.jsonl", ["--to", "doccano"], review_doccano),
    ],
)
def test_verdicts_merge_back(tmp_path, run, corpus, name, options, review):
    run_cli("suggest", run, tmp_path / name, "--top", 4, *options)
    review(tmp_path / name, ["accept", "reject", "", "accept"])
    run_cli("merge", corpus / "train.spacy", tmp_path / name, tmp_path / "merged.spacy")
    before, after = read_records(corpus / "train.spacy"), read_records(tmp_path / "merged.spacy")
    assert sum(len(x.given) for x in after) == sum(len(x.given) for x in before) + 2
    assert sum(len(x.rejected) for x in after) == 1
    message = get_cli_error(
        "merge", corpus / "dev.spacy", tmp_path / name, tmp_path / "other.spacy"
    )
    assert "fits no document" in message
    assert not (tmp_path / "other.spacy").exists()


def test_a_rejected_suggestion_stays_rejected(tmp_path, run, corpus, train_args):
    run_cli("suggest", run, tmp_path / "s.csv", "--top", 30)
    review_csv(tmp_path / "s.csv", ["reject"] * 30)
    run_cli("merge", corpus / "train.spacy", tmp_path / "s.csv", tmp_path / "merged.jsonl")
    options = (
        "--paths.train",
        tmp_path / "merged.jsonl",
        "--cast.resampler.@misc",
        "spacy_cast.VST.v1",
    )
    run_cli("train", *train_args(tmp_path / "run", *options))
    after = read_records(tmp_path / "run/self-trained.spacy")
    assert sum(len(x.rejected) for x in after) == 30
    assert all({r.key for r in x.rejected}.isdisjoint(r.key for r in x.relations) for x in after)
    run_cli("suggest", tmp_path / "run", tmp_path / "again.csv")
    new_keys = {row["key"] for row in read_rows(tmp_path / "again.csv")}
    assert new_keys
    assert not any(key in (tmp_path / "s.csv").read_text() for key in new_keys)
    assert {s.key for s in sample_suggestions(tmp_path / "run", 10**6)}.isdisjoint(
        line.rpartition(";")[2] for line in (tmp_path / "s.csv").read_text().splitlines()
    )


def test_an_unknown_verdict_is_named(tmp_path, run, corpus):
    run_cli("suggest", run, tmp_path / "s.csv", "--top", 2)
    review_csv(tmp_path / "s.csv", ["accept", "maybe"])
    message = get_cli_error(
        "merge", corpus / "train.spacy", tmp_path / "s.csv", tmp_path / "m.spacy"
    )
    assert "s.csv, line 4: the verdict is 'maybe'" in message


def read_keys(path):
    return [row["key"] for row in read_rows(path)]


def test_sample_is_seeded_shuffled_and_covers_every_label(tmp_path, run):
    for name, seed in {"first": 0, "repeated": 0, "other": 1}.items():
        run_cli("suggest", run, tmp_path / f"{name}.csv", "--sample", 40, "--seed", seed)
    rows, keys = read_rows(tmp_path / "first.csv"), read_keys(tmp_path / "first.csv")
    assert len(set(keys)) == 40
    assert keys == read_keys(tmp_path / "repeated.csv")
    assert keys == [suggestion.key for suggestion in sample_suggestions(run, 40)]
    assert set(keys) != set(read_keys(tmp_path / "other.csv"))
    population = rank_suggestions(run, 10**6)
    assert set(keys) < {suggestion.key for suggestion in population}
    assert {row["label"] for row in rows} == {s.relation.label for s in population}
    scores = [float(row["score"]) for row in rows]
    assert scores not in (sorted(scores), sorted(scores, reverse=True))


def test_oversized_sample_has_all_suggestions(tmp_path, run, capsys):
    run_cli("suggest", run, tmp_path / "s.csv", "--sample", 10**6)
    assert "all of the run's suggestions" in capsys.readouterr().out
    keys, ranked_keys = read_keys(tmp_path / "s.csv"), [s.key for s in rank_suggestions(run, 10**6)]
    assert sorted(keys) == sorted(ranked_keys)
    assert keys != ranked_keys


def test_sample_and_top_are_mutually_exclusive(tmp_path, run):
    message = get_cli_error("suggest", run, tmp_path / "s.csv", "--sample", 5, "--top", 1000)
    assert "--top 1000 and --sample 5" in message
    assert not (tmp_path / "s.csv").exists()


def create_scores(**counts_by_label):
    """Each label's scores are equally spaced in [0, 1), and increase with the document index."""
    return {
        Triple(index, 0, label, 1): index / count
        for label, count in counts_by_label.items()
        for index in range(count)
    }


@pytest.mark.parametrize("seed", range(3))
def test_sample_is_stratified_by_label_and_score(seed):
    scores = create_scores(frequent=3600, medium=400, rare=2)
    sample = sample_triples(scores, 41, seed)
    assert Counter(triple.label for triple in sample) == {"frequent": 30, "medium": 10, "rare": 1}
    for label, count_per_decile in {"frequent": 3, "medium": 1}.items():
        deciles = Counter(int(10 * scores[triple]) for triple in sample if triple.label == label)
        assert deciles == dict.fromkeys(range(10), count_per_decile)


def test_sample_has_the_requested_size_without_duplicates():
    scores = create_scores(a=30, b=9, c=2, d=1, e=1)
    for sample_size in range(1, len(scores) + 3):
        sample = sample_triples(scores, sample_size, seed=sample_size)
        assert len(sample) == min(sample_size, len(scores))
        assert len(set(sample)) == len(sample)
    assert sample_triples({}, 5, seed=0) == []


@pytest.mark.parametrize("prefix_length", [3, 6])
def test_inclusion_probability_depends_only_on_the_label(prefix_length):
    scores, trial_count = create_scores(frequent=16, rare=4), 1000
    counts = Counter(
        triple
        for seed in range(trial_count)
        for triple in sample_triples(scores, 6, seed)[:prefix_length]
    )
    for triple in scores:
        expected = {"frequent": 4 / 16, "rare": 2 / 4}[triple.label] * prefix_length / 6
        assert counts[triple] / trial_count == pytest.approx(expected, abs=0.05)


@pytest.fixture
def run_copy(tmp_path, run):
    ignore = shutil.ignore_patterns("*.safetensors", "model-best", "mention-finder")
    return shutil.copytree(run, tmp_path / "run", ignore=ignore)


def get_scores(run):
    return {
        suggestion.key: suggestion.relation.score for suggestion in rank_suggestions(run, 10**6)
    }


def test_fold_predictions_for_dev_documents_are_skipped(run, run_copy):
    path = run_copy / "round-1/fold-0.json"
    fold = read_json(path)
    fold["held_out"].append([len(read_records(run / "self-trained.spacy")), 0, "founded", 1, 1.0])
    write_file(path, fold)
    assert get_scores(run_copy) == get_scores(run)


def test_every_round_with_all_fold_files_is_used(tmp_path, run, run_copy):
    write_file(run_copy / "rounds.json", read_json(run / "rounds.json")[:2])
    (run_copy / "round-2/result.json").unlink()
    two_round_scores = get_scores(run)
    assert get_scores(run_copy) == two_round_scores

    (run_copy / "round-2/fold-1.json").unlink()
    one_round_scores = get_scores(run_copy)
    assert one_round_scores != two_round_scores

    write_file(run_copy / "rounds.json", read_json(run / "rounds.json")[:1])
    (run_copy / "round-1/result.json").unlink()
    shutil.rmtree(run_copy / "round-2")
    assert get_scores(run_copy) == one_round_scores

    (run_copy / "round-1/fold-0.json").unlink()
    assert "has no fold models" in get_cli_error("suggest", run_copy, tmp_path / "s.csv")


def test_simulated_review_answers_from_the_complete_labels(tmp_path, run, corpus, monkeypatch):
    def run_benchmark(gold_path):
        arguments = run, gold_path, corpus / "train.spacy", tmp_path / "m.spacy", "--sample", 60
        monkeypatch.setattr(sys, "argv", ["review.py", *map(str, arguments)])
        runpy.run_path(ROOT / "benchmarks/review.py", run_name="__main__")

    with pytest.raises(SystemExit, match="has no labelled document"):
        run_benchmark(corpus / "dev.spacy")
    gold_path = write_file(tmp_path / "gold.json", starter.generate(90, "train", complete=True))
    run_benchmark(gold_path)
    paths = corpus / "train.spacy", tmp_path / "m.spacy", gold_path
    counts = Counter()
    for before, after, gold in zip(*map(read_records, paths), strict=True):
        gold_keys = {r.key for r in gold.given}
        accepted_keys = {r.key for r in after.given} - {r.key for r in before.given}
        assert accepted_keys <= gold_keys
        assert gold_keys.isdisjoint(r.key for r in after.rejected)
        counts.update(accept=len(accepted_keys), reject=len(after.rejected))
    assert counts.total() == 60
    assert min(counts.values()) > 0
    assert counts == Counter(row["verdict"] for row in read_rows(tmp_path / "m.verdicts.csv"))


def test_label_studio_config_declares_what_the_tasks_use(tmp_path, run, capsys):
    run_cli("suggest", run, tmp_path / "s.json", "--sample", 3)
    config_path = tmp_path / "s.label-config.xml"
    assert str(config_path) in capsys.readouterr().out
    view = etree.fromstring(config_path.read_text(encoding="utf-8"))
    assert view.xpath("Choices[@name='verdict']/Choice/@value") == ["accept", "reject"]
    records = read_records(run / "self-trained.spacy")
    expected_labels = {r.label for record in records for r in record.relations}
    assert view.xpath("Relations/Relation/@value") == sorted(expected_labels)
    for task in read_json(tmp_path / "s.json"):
        assert {value.removeprefix("$") for value in view.xpath("*/@value")} <= set(task["data"])
        *regions, _ = task["predictions"][0]["result"]
        for region in regions:
            query = "Labels[@name=$source and @toName=$target]/Label/@value"
            entity_types = view.xpath(query, source=region["from_name"], target=region["to_name"])
            assert set(region["value"]["labels"]) <= set(entity_types)


def test_only_label_studio_tasks_get_a_config(tmp_path, run):
    run_cli("suggest", run, tmp_path / "s.json", "--top", 1, "--to", "prodigy")
    assert [path.name for path in tmp_path.iterdir()] == ["s.json"]


def create_suggestion(label):
    """`label` is the relation's label and the type of every mention."""
    doc = create_example_doc()
    record = load_record(doc)
    entities = [
        entity._replace(mentions=tuple(m._replace(label=label) for m in entity.mentions))
        for entity in record.entities
    ]
    relation = record.relations[0]._replace(label=label)
    return Suggestion(0, doc, replace(record, entities=entities), relation)


@pytest.mark.parametrize("label", [MARKUP_TEXT, "$text", "a\tb\nc", "<!-- é & 語 -->"])
def test_labels_are_escaped_in_the_label_studio_config(label):
    view = etree.fromstring(create_label_config([create_suggestion(label)], []))
    assert view.xpath("Relations/*/@value") == [label]
    [tag] = view.xpath("Labels/*")
    assert tag.get("alias", tag.get("value")) == label
    assert "$" not in tag.get("value")


def test_label_with_an_invalid_xml_character_is_named():
    with pytest.raises(CastError, match=r"The label 'a\\x01'"):
        create_label_config([create_suggestion("a\x01")], [])
