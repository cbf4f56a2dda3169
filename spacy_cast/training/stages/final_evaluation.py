"""Measuring the saved pipeline as it is used: from raw text."""

import logging

from ...metrics.evaluator import RelationEvaluator
from ...pipeline.model import use_feature_cache
from ...util.atomic import write_json
from ..evaluation import has_mention_detector
from ..pipeline_evaluation import evaluate_pipeline
from ..publishing import get_held_out_dev, install_model
from ..run import Run
from ..run_directory import ModelId, read_run_file

logger = logging.getLogger(__name__)


def evaluate_saved_model(run: Run) -> None:
    """Put the dev scores from raw text first in `meta.json`, if the pipeline detects mentions."""
    directory, model = run.directory, run.directory.get_published_model()
    assert model is not None
    if directory.load_result(model)["rel_f"] == 0:
        _explain_zero_score(run, model)
    if not has_mention_detector(run.nlp) or directory.read_raw_text_dev_scores():
        return
    dev = get_held_out_dev(run, model)
    evaluator = RelationEvaluator(dev.records, run.train.records)
    architecture = run.trainer.architecture
    is_pretrained = architecture.encoder.settings.frozen and not model.is_fine_tuned
    fingerprint = architecture.encoder_fingerprint if is_pretrained else None
    with install_model(run, model, holds_out_dev=True), use_feature_cache(fingerprint):
        scores = evaluate_pipeline(
            run.nlp, dev, evaluator, end_to_end=True, analyze=True, callbacks=run.callbacks
        ).scores
    meta = read_run_file(directory.model_meta)
    meta["performance"] = {**scores, "with_gold_entities": meta["performance"]}
    write_json(directory.model_meta, meta)


def _explain_zero_score(run: Run, model: ModelId) -> None:
    predictions = run.trainer.fit_decoder(run.load_state(model, holds_out_dev=True))[1]
    label_count = run.directory.load_result(model)["n_labels"]
    step_count = run.settings.fit.count_steps(len(run.train))
    if predictions:
        cause = (
            f"none of its {len(predictions)} predictions is correct. Likely cause: train and dev "
            f"use labels or directions differently, or {label_count} labels and {step_count} steps "
            "are too few to learn from."
        )
    else:
        cause = (
            f"it predicts no relation. Likely cause: {label_count} labels among "
            f"{len(run.trainer.data.train)} pairs are too few for {step_count} steps. Label more, "
            "or raise cast.fit.min_steps or cast.fit.learn_rate."
        )
    logger.warning("The model's F1 on dev is 0: %s", cause)
