"""Running several methods and seeds on one corpus."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path

from ..data.corpus import Corpus
from ..metrics.bootstrap import compare_predictions
from ..metrics.evaluator import RelationEvaluator
from ..metrics.scores import Scores
from ..training.callbacks import Callbacks
from ..training.config import load_training_config
from ..training.corpora import read_corpus, select_labelled
from ..training.executors import RayExecutor
from ..training.opening import open_run
from ..training.run import Run
from ..training.run_directory import ModelId, RunDirectory, load_model_state
from ..training.stages import run_stages
from ..util.atomic import write_atomically, write_json
from .plan import Overrides, Variant

logger = logging.getLogger(__name__)


def run_comparison(
    config: Path,
    output_directory: Path,
    *,
    test: Path,
    variants: Sequence[Variant],
    seeds: Sequence[int],
    overrides: Overrides,
    strict: bool,
    callbacks: Callbacks,
    executor: RayExecutor | None,
) -> Iterator[tuple[str, list[Scores]]]:
    """Yield each variant's title, and its scores on `test` with gold entities for each of `seeds`.

    overrides: These take precedence over a variant's, except for its `cast.rounds`.
    strict, callbacks, executor: As for `open_run`.
    """
    for variant in variants:
        run_overrides, scores = _combine_overrides(config, variant, overrides), []
        for seed in seeds:
            logger.info("%s, seed %d", variant.title, seed)
            with open_run(
                config,
                output_directory / f"{variant.directory_name}-seed{seed}",
                overrides=run_overrides | {"system.seed": seed},
                strict=strict,
                callbacks=callbacks,
                executor=executor,
            ) as run:
                gold = select_labelled(read_corpus(test, run.nlp, name="test", strict=strict))
                _copy_shared_models(run)
                run_stages(run)
                scores.append(_score_test(run, gold))
        yield variant.title, scores


def _combine_overrides(config: Path, variant: Variant, overrides: Overrides) -> Overrides:
    """Return the overrides for a run of `variant`, whose pipeline has no mention detector."""
    # Copied, as a later override modifies a block such as `model.head` in place.
    combined = deepcopy(variant.overrides | overrides)
    if "cast.rounds" in variant.overrides:
        combined["cast.rounds"] = variant.overrides["cast.rounds"]
    component = load_training_config(config, combined).component
    combined["nlp.pipeline"] = [component.name]
    if component.has_detector:
        combined[f"components.{component.name}.model.detector"] = None
    return combined


def _score_test(run: Run, gold: Corpus) -> Scores:
    """Predict through the trainer, whose cache the runs share."""
    directory, model = run.directory, run.directory.get_published_model()
    assert model is not None
    gold = gold.canonicalize(run.component.schema.undirected)
    table = run.component.build_table(gold.docs, gold.records)
    predictions = run.trainer.predict(load_model_state(directory.get_weights_path(model)), table)
    scores = RelationEvaluator(gold.records, run.train.records).score_triples(predictions.keys())
    scores["rel_gold_entities"] = True
    if model != ModelId(0):
        state = load_model_state(directory.get_weights_path(ModelId(0)))
        baseline = run.trainer.predict(state, table)
        scores["comparison"] = compare_predictions(
            baseline.keys(), predictions.keys(), gold.records
        )
    write_json(directory.test_scores, scores)
    return scores


def _copy_shared_models(run: Run) -> None:
    """Round 0 and the folds of round 1 precede any resampling, so sibling runs can share them."""

    def read_shared_settings(directory: RunDirectory) -> Overrides:
        settings = directory.read_manifest()[1]
        return {key: x for key, x in settings.items() if not key.startswith("cast.resampler.")}

    def list_shared_files(directory: RunDirectory) -> list[Path]:
        """Each file comes after those that its existence implies."""
        paths = [directory.missing_labels, directory.get_decoder_path(1)]
        has_folds = run.settings.rounds or run.plan.is_out_of_fold
        for index in range(run.settings.folds if has_folds else 0):
            paths += [directory.get_fold_weights_path(1, index), directory.get_fold_path(1, index)]
        return [
            *paths,
            directory.get_weights_path(ModelId(0)),
            directory.get_result_path(ModelId(0)),
        ]

    for sibling in map(RunDirectory, sorted(run.directory.path.parent.iterdir())):
        if sibling.manifest.exists() and read_shared_settings(sibling) == read_shared_settings(
            run.directory
        ):
            for source, target in zip(
                list_shared_files(sibling), list_shared_files(run.directory), strict=True
            ):
                if source.exists() and not target.exists():
                    with write_atomically(target) as temporary_path:
                        shutil.copyfile(source, temporary_path)
