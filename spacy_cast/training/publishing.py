"""Choosing the best model of a run, and saving it as `model-best`."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..data.corpus import Corpus
from ..decoding.rules import RuleSet
from ..pipeline.model import get_pair_model_shim, set_depths
from ..pipeline.saving import save_pipeline
from ..pipeline.serialization import RULES_FILE, read_rules
from ..util.atomic import write_atomically, write_json
from .detection import install_detector
from .incompleteness import estimate_from_dev
from .results import RoundResult
from .run import Run
from .run_directory import ModelId, RunDirectory, load_model_state, read_run_file


def load_round_results(directory: RunDirectory) -> list[RoundResult]:
    return [directory.load_result(ModelId(index)) for index in range(directory.count_rounds())]


def select_best_round(run: Run, results: Sequence[RoundResult]) -> RoundResult:
    return run.load_data().criterion.select_best(results)


def publish_best_model(run: Run) -> None:
    """Update `model-best` and `rounds.json` from all models in the run's directory."""
    directory = run.directory
    results = load_round_results(directory)
    best = select_best_round(run, results)
    model = ModelId(best["round"], is_fine_tuned=True)
    if directory.get_result_path(model).exists():
        fine_tuned = directory.load_result(model)
        # A model that trained on part of dev was scored on other documents than the rounds.
        if count_dev_training_documents(run):
            best = fine_tuned
        else:
            best = run.load_data().criterion.select_best([best, fine_tuned])
        model = model._replace(is_fine_tuned=best is fine_tuned)
    else:
        model = model._replace(is_fine_tuned=False)
    if model != directory.get_published_model():
        _save_model_best(run, model, best)
    meta = read_run_file(directory.model_meta) | _describe_run(run, model, len(results))
    write_json(directory.model_meta, meta)
    write_json(directory.rounds, results)


def _describe_run(run: Run, model: ModelId, round_count: int) -> dict[str, Any]:
    """Return the keys of `meta.json` that can change while the saved `model` stays the same."""
    data_name = "the held-out folds" if run.plan.trains_on_dev else "dev"
    reason = run.load_data().criterion.describe_best(data_name)
    if round_count == 1:
        reason = "is the only round"
    if model.is_fine_tuned and count_dev_training_documents(run):
        reason += ". Its fine-tuned model is saved, since that also trained on part of dev"
    elif model.is_fine_tuned:
        reason += ". By the same rule, its fine-tuned model is saved"
    meta: dict[str, Any] = {
        "cast_selection": f"That round {reason}.",
        "cast_validation": "out-of-fold" if run.plan.trains_on_dev else "dev",
    }
    if run.directory.missing_labels.exists():
        meta["cast_missing_labels"] = read_run_file(run.directory.missing_labels)
    elif run.plan.is_dev_complete and run.settings.calibrate:
        meta["cast_missing_labels"] = estimate_from_dev(run.train.records, run.dev.records)
    return meta


def count_dev_training_documents(run: Run) -> int:
    """Return the number of dev documents that the fine-tuning stage trains on."""
    return int(run.settings.fine_tune.dev_share * len(run.dev))


def split_dev(run: Run) -> tuple[Corpus, Corpus]:
    """Return the dev documents that fine-tuning trains on, and those that it is evaluated on."""
    selected = run.create_rng("dev").permutation(len(run.dev))[: count_dev_training_documents(run)]
    is_selected = np.isin(np.arange(len(run.dev)), selected)
    return run.dev.select(is_selected), run.dev.select(~is_selected)


def get_held_out_dev(run: Run, model: ModelId) -> Corpus:
    return split_dev(run)[1] if model.is_fine_tuned else run.dev


@contextmanager
def install_model(run: Run, model_id: ModelId, *, holds_out_dev: bool = False) -> Iterator[None]:
    """Make `run.nlp` predict with a stored model inside the block, with the user's rule edits.

    holds_out_dev: As for `Run.load_state`.
    """
    component, shim = run.component, get_pair_model_shim(run.component.model)
    state = run.load_state(model_id, holds_out_dev=holds_out_dev)
    with run.trainer.load_model(state) as model:
        shim.set_pair_model(model.pair_model, run.trainer.architecture.shape)
        set_depths(component.model, model.encoder.settings.depths)
        component.decoder = model.decoder.replace_step(
            _apply_rule_edits(run, model.decoder.get_step(RuleSet))
        )
        if component.has_detector:
            install_detector(run, model_id, model.encoder, get_held_out_dev(run, model_id))
        yield


def _save_model_best(run: Run, model: ModelId, result: RoundResult) -> None:
    directory, previous = run.directory, run.directory.get_published_model()
    scores = {key: value for key, value in result.items() if key.startswith("rel_")}
    run.nlp.meta.update(
        cast_round=model.round_index,
        cast_fine_tuned=model.is_fine_tuned,
        performance=scores | {"rel_gold_entities": True},
    )
    with install_model(run, model), write_atomically(directory.model_best) as temporary_path:
        save_pipeline(run.nlp, temporary_path, strings=run.pipeline.initial_strings)
        if previous:
            _copy_missing_files(directory.model_best, temporary_path)
            _move_test_scores(directory, previous)


def _apply_rule_edits(run: Run, rules: RuleSet) -> RuleSet:
    """Apply to `rules` the changes that a user has made in the published `rules.jsonl`."""
    directory = run.directory
    published, path = (
        directory.get_published_model(),
        directory.model_best / run.component.name / RULES_FILE,
    )
    if published is None or not path.exists():
        return rules
    original = run.trainer.data.decoder.get_step(RuleSet)
    if directory.get_weights_path(published).exists():
        parameters = load_model_state(directory.get_weights_path(published)).decoder_parameters
        original = RuleSet.from_json(parameters.get(RuleSet.name, original.to_json()))
    edited = read_rules(path, run.component.labels).rules
    deleted_keys = {rule.key for rule in original.rules} - {rule.key for rule in edited}
    merged = {rule.key: rule for rule in rules.rules if rule.key not in deleted_keys}
    merged |= {rule.key: rule for rule in edited if rule not in original.rules}
    return RuleSet(list(merged.values()))


def _copy_missing_files(source: Path, target: Path) -> None:
    """Keep the files that a user has added to the saved pipeline."""
    for path in source.rglob("*"):
        destination = target / path.relative_to(source)
        if path.is_file() and not destination.exists():
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, destination)


def _move_test_scores(directory: RunDirectory, model: ModelId) -> None:
    """Move the project's test scores to the directory of the `model` that they describe."""
    for path in (directory.test_scores, directory.raw_text_test_scores):
        if path.exists():
            target = directory.get_model_directory(model) / path.name
            target.parent.mkdir(parents=True, exist_ok=True)
            numbered = (target.with_stem(f"{path.stem}-{number}") for number in count(2))
            path.rename(next(x for x in numbered if not x.exists()) if target.exists() else target)
