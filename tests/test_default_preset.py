"""What the presets `fast` and `best` add to the rounds of Algorithm 1."""

import pytest

from .observers import TrainingObserver
from .util import read_json, read_records, read_untimed_rounds, run_cli

# Every round then has the model of round 0.
NO_LEARNING = "--cast.fit.learn_rate", 1e-30, "--cast.fit.min_steps", 0
NO_LEARNING += "--cast.committee", "false", "--cast.fine_tune.epochs", 0


@pytest.mark.parametrize(("dev_complete", "expected"), [("true", 0), ("false", 1)])
def test_of_equal_rounds_only_incomplete_labels_select_the_later(
    tmp_path, best_args, dev_complete, expected
):
    options = "--cast.rounds", 1, "--cast.dev_complete", dev_complete, "--cast.calibrate", "false"
    run_cli("train", *best_args(tmp_path, *NO_LEARNING, *options))
    assert read_json(tmp_path / "model-best/meta.json")["cast_round"] == expected


def test_no_warm_started_fold_model_has_seen_its_held_out_documents(tmp_path, best_args):
    observer = TrainingObserver()
    options = "--cast.fine_tune.epochs", 0, "--cast.fit.min_steps", 0
    run_cli("train", *best_args(tmp_path, *observer.OPTIONS, *options))
    folds = [run for run in observer.runs if len(run.documents) < 90]
    assert len(folds) == 4
    assert [run.inherited_documents for run in folds[:2]] == [set(), set()]
    assert [run.inherited_documents for run in folds[2:]] == [run.documents for run in folds[2:]]


def test_a_pseudo_label_stays_only_while_it_is_predicted(best_run):
    selections = read_json(best_run / "round-1/resampled.json")
    kept = {tuple(row[:4]) for fold in selections for row in fold["kept"]}
    folds = (read_json(best_run / f"round-2/fold-{index}.json") for index in (0, 1))
    predicted_again = {tuple(row[:4]) for fold in folds for row in fold["held_out"]}
    remaining = {
        (index, *r.key)
        for index, record in enumerate(read_records(best_run / "self-trained.spacy"))
        for r in record.relations
        if r.origin and r.origin.round == 1 and not r.implied_by
    }
    assert remaining
    assert remaining != kept
    assert remaining == kept & predicted_again


def test_rounds_stop_when_dev_stops_improving(tmp_path, best_args):
    run_cli("train", *best_args(tmp_path, *NO_LEARNING, "--cast.rounds", 5, "--cast.patience", 2))
    assert len(read_json(tmp_path / "rounds.json")) == 3


@pytest.mark.slow
def test_single_steps_give_the_model_of_train(best_run, tmp_path, best_args):
    for step in ("train-folds", "score-labels", "resample", "train-round") * 2 + ("fine-tune",):
        run_cli("step", step, *best_args(tmp_path))
    assert read_untimed_rounds(tmp_path) == read_untimed_rounds(best_run)
    assert read_json(tmp_path / "model-best/meta.json") == read_json(
        best_run / "model-best/meta.json"
    )


def test_another_function_does_not_inherit_the_parameters_of_the_preset(tmp_path, best_args):
    options = "--cast.resampler.@misc", "spacy_cast.CREST.v1", "--cast.rounds", 0
    run_cli("train", *best_args(tmp_path, *options, "--cast.loss.@misc", "spacy_cast.SSRPULoss.v1"))
    settings = read_json(tmp_path / "run.json")["settings"]
    assert settings["cast.resampler.alpha"] == 0.33
    assert "cast.resampler.beta" not in settings
