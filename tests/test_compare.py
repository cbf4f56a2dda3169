"""The command `compare`."""

import numpy as np
import pytest
import spacy
import srsly

import spacy_cast
from spacy_cast.experiments.plan import read_plan
from spacy_cast.training.config import load_training_config

from .observers import TrainingObserver
from .records import create_record, write_corpus, write_records
from .util import (
    ROOT,
    format_options,
    get_cli_error,
    read_json,
    read_untimed_rounds,
    run_cli,
    write_file,
)

HEAD = "components.cast_relations.model.head"
# For each backbone, the settings of its head with which it trains in a second.
NARROW_SETTINGS = {
    "MaxPool": {},
    "BRAN": {},
    "BRAN-scratch": {"rows": 1000, "blocks": 1},
    "GAIN": {"layers": 1, "dropout": 0.0},
    "DocuNet": {"block": 4, "channels": 4},
    "KD-DocRE": {"block": 4, "layers": 1},
}


@pytest.fixture
def compare_args(tmp_path, train_args, corpus):
    plan = srsly.read_yaml(ROOT / "configs/compare.yml")
    plan["corpora"]["docred"]["methods"] = {
        backbone: {f"{HEAD}.{key}": value for key, value in settings.items()}
        for backbone, settings in NARROW_SETTINGS.items()
    }
    options = "--corpus", "docred", "--test", corpus / "test.spacy"
    options += "--plan", write_file(tmp_path / "plan.yml", plan)
    return ["compare", *train_args(tmp_path, *options)]


@pytest.mark.slow
def test_compare_runs_the_plan_resumes_and_shares_the_first_models(tmp_path, compare_args, run):
    # The sampler of NS is its method, so it runs without the observer's.
    run_cli(*compare_args, "--methods", "NS")
    observer = TrainingObserver()
    args = *compare_args, *observer.SAMPLER_OPTIONS
    run_cli(*args, "--methods", "Baseline,SSR-PU,VST,CREST,CAST", "--betas", "0.5")
    # Two models of round 0, the folds of round 1, and four more models for each resampler.
    assert len(observer.runs) == 2 + 2 + 4 * 4
    assert read_untimed_rounds(tmp_path / "CAST-seed0") == read_untimed_rounds(run)
    assert len({str(read_untimed_rounds(path)) for path in tmp_path.glob("*-seed0")}) == 7
    run_cli(*args, "--methods", "baseline", "--seeds", "0,1")
    assert len(observer.runs) == 21
    f1_scores = [
        100 * read_json(tmp_path / f"Baseline-seed{seed}/test-scores.json")["rel_f"]
        for seed in (0, 1)
    ]
    row = (tmp_path / "table.md").read_text().splitlines()[-1]
    assert f"{np.mean(f1_scores):.2f} ± {np.std(f1_scores, ddof=1):.2f}" in row
    assert "43.52" in row
    run_cli("report", tmp_path, "--output", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert [x for x in ("The β sweep", "of 8 runs", "CAST-beta0.5-seed0") if x not in page] == []


@pytest.fixture
def sentence_args(tmp_path, compare_args):
    """`compare_args` for sentences with one relation each. Train omits every fourth label."""
    records = [create_record(index, "founded" if index % 4 else None) for index in range(16)]
    train, dev = write_records(tmp_path / "train.jsonl", records), tmp_path / "dev.jsonl"
    write_corpus(dev, range(20, 30))
    options = {"paths.train": str(train), "paths.dev": str(dev), "test": str(dev)}
    options |= {"cast.fit.epochs": 1, "cast.fit.checkpoints": 1, f"{HEAD}.hidden": 16}
    return [*compare_args, *format_options(options)]


@pytest.mark.slow
def test_compare_has_a_row_for_every_method_and_backbone_by_default(tmp_path, sentence_args):
    run_cli(*sentence_args, "--cast.rounds", 0, "--cast.fit.min_steps", 0)
    rows = (tmp_path / "table.md").read_text().splitlines()[4:]
    titles = [row.split("|")[1].strip() for row in rows]
    assert titles == ["Baseline", "SSR-PU", "NS", "VST", "CREST", "CAST", *NARROW_SETTINGS]
    assert "45.82" in rows[titles.index("GAIN")]


@pytest.mark.slow
@pytest.mark.parametrize("backbone", NARROW_SETTINGS)
def test_self_training_runs_on_a_backbone_and_saves_a_pipeline(tmp_path, sentence_args, backbone):
    """With a recall of 1 on dev, CAST keeps predictions only at β = 0."""
    options = {"cast.rounds": 1, "cast.resampler.beta": 0, "cast.fit.min_steps": 25}
    options |= {"cast.fit.batch_size": 8, "cast.fit.negatives": 0.5}
    options |= {f"{HEAD}.{key}": value for key, value in NARROW_SETTINGS[backbone].items()}
    run_cli(*sentence_args, *format_options(options), "--methods", f"cast+{backbone.lower()}")
    run = tmp_path / f"CAST+{backbone}-seed0"
    first_round, second_round = read_untimed_rounds(run)
    assert second_round["n_labels"] > first_round["n_labels"] == 12
    expected = read_json(run / "test-scores.json")["rel_f"]
    assert expected > 0.8
    scores = spacy_cast.evaluate(spacy.load(run / "model-best"), tmp_path / "dev.jsonl")
    assert scores["rel_f"] == pytest.approx(expected)


def test_a_backbone_alone_has_no_rounds():
    (alone, combined), _ = read_plan(ROOT / "configs/compare.yml", None, ["GAIN", "VST+GAIN"], [])
    assert alone.overrides.pop("cast.rounds") == 0
    assert combined.overrides == alone.overrides | {"cast.resampler.@misc": "spacy_cast.VST.v1"}


def test_the_row_cast_has_the_published_beta_under_the_default_preset():
    variants, _ = read_plan(ROOT / "configs/compare.yml", None, ["CAST", "CAST+GAIN"], [0.5])
    configs = [load_training_config("fast", variant.overrides) for variant in variants]
    assert [x.cast_section["resampler"]["beta"] for x in configs] == [1, 1, 0.5]


@pytest.mark.parametrize("name", ["CASt2", "GAIN+BRAN", "CAST+"])
def test_an_unknown_method_is_named(compare_args, name):
    message = get_cli_error(*compare_args, "--methods", name)
    assert f"no method {name!r}" in message
    assert "KD-DocRE" in message


def test_an_invalid_seed_is_named(compare_args):
    assert "--seeds takes numbers" in get_cli_error(*compare_args, "--seeds", "one")
