"""Training what finds mentions, once: the model's detector, and components such as `ner`."""

import math

from spacy.schemas import ConfigSchemaTraining
from spacy.training.loop import (
    create_evaluation_callback,
    create_train_batches,
    train_while_improving,
)
from spacy.util import registry

from ...pipeline.saving import save_pipeline
from ...util.atomic import write_atomically
from ..detection import load_shared_detector
from ..run import Run

_LOOP_SETTINGS = (
    "dropout",
    "eval_frequency",
    "accumulate_gradient",
    "patience",
    "max_steps",
    "annotating_components",
    "before_update",
)


def train_mention_detector(run: Run) -> None:
    _train_other_components(run)
    if run.component.has_detector and run.trainer.architecture.encoder.settings.frozen:
        load_shared_detector(run)


def _train_other_components(run: Run) -> None:
    """Train them with spaCy's loop, unless the run has done so, and load their saved weights."""
    nlp, path = run.nlp, run.directory.mention_detector
    upstream = run.pipeline.upstream_components
    excluded = [*upstream, run.component.name]
    if not run.pipeline.other_components:
        return
    if not path.exists():
        run.pipeline.random_state.restore()
        with nlp.select_pipes(enable=[*upstream, *run.pipeline.other_components]):
            _train_enabled_components(run)
        with write_atomically(path) as temporary_path:
            save_pipeline(
                nlp, temporary_path, strings=run.pipeline.initial_strings, exclude=excluded
            )
    nlp.from_disk(path, exclude=[*excluded, "meta.json", "config.cfg"])


def _train_enabled_components(run: Run) -> None:
    nlp, upstream = run.nlp, run.pipeline.upstream_components
    others = map(nlp.get_pipe, run.pipeline.other_components)
    components: list = [pipe for pipe in others if getattr(pipe, "is_trainable", False)]
    if not components:
        return
    settings = registry.resolve(nlp.config.interpolate()["training"], schema=ConfigSchemaTraining)
    settings["annotating_components"] = [*settings["annotating_components"], *upstream]
    train, dev = run.pipeline.train_examples, run.pipeline.build_examples(run.dev)
    evaluate = create_evaluation_callback(nlp, lambda nlp: dev, settings["score_weights"])
    steps = train_while_improving(
        nlp,
        settings["optimizer"],
        create_train_batches(nlp, lambda nlp: train, settings["batcher"], settings["max_epochs"]),
        evaluate,
        exclude=upstream,
        **{key: settings[key] for key in _LOOP_SETTINGS},
    )
    epoch_limit = settings["max_epochs"] * sum(1 for _ in settings["batcher"](train))
    step_count = min(limit for limit in (epoch_limit, settings["max_steps"], math.inf) if limit > 0)
    best_score, best_weights = -1.0, []
    with run.callbacks.open_progress_bar("Mention detector", step_count, "steps") as bar:
        for _, info, is_best in steps:
            bar.update()
            if is_best:
                best_score, best_weights = info["score"], [x.model.to_bytes() for x in components]
    if evaluate()[0] < best_score:  # spaCy's loop does not evaluate after its last step.
        for component, weights in zip(components, best_weights, strict=True):
            component.model.from_bytes(weights)
