"""`spacy_cast.train` and `spacy_cast.evaluate`."""

import logging
import tempfile
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import spacy
from spacy.language import Language

from ..metrics.scores import Scores
from ..pipeline.component import find_component
from ..util.random_state import preserve_random_state
from .callbacks import Callbacks
from .config import INIT_FROM_SETTING, ConfigSource
from .corpora import CorpusSource, read_corpus
from .evaluation import build_evaluator
from .extra_documents import ExtraSource
from .opening import open_run
from .pipeline_evaluation import Evaluation, evaluate_pipeline
from .results import RoundResult
from .run_directory import RunDirectory
from .stages import run_stages

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingResult:
    """The result of `train`.

    nlp: The best pipeline. `nlp.meta["performance"]` has its dev scores.
    rounds: The entries of `rounds.json`.
    best_round: The index of the round that `nlp` is from.
    """

    nlp: Language
    rounds: list[RoundResult]
    best_round: int


def train(
    config: ConfigSource = "fast",
    train: CorpusSource | None = None,
    dev: CorpusSource | None = None,
    *,
    unlabelled: ExtraSource | None = None,
    distant: ExtraSource | None = None,
    output_directory: str | PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    init_from: str | PathLike[str] | None = None,
    archive: str | PathLike[str] | None = None,
    strict: bool = False,
    callbacks: Callbacks | None = None,
) -> TrainingResult:
    """Train a pipeline, or continue the run in `output_directory`. A fault raises `ValueError`.

    config: A preset's name, a path or a `Config`.
    train: A path in any format, or Docs, which are not modified. By default, the config's corpus.
    dev: The same. Without one, 15% of `train` is split off, as one of the folds.
    unlabelled: More texts for the rounds to label: a path in any format, Docs or strings.
    distant: More documents, whose labels can be false.
    output_directory: The run directory. By default, a temporary one.
    overrides: Config values by their dotted names, such as {"cast.rounds": 2}.
    init_from: The directory or package of a trained pipeline to continue, or a ready model's name.
    archive: Where to move a run with other settings. Without it, such a run is an error.
    strict: Whether a defect in a corpus file is an error. Otherwise it is skipped and logged.
    callbacks: Receives progress and each round's result.
    """
    if init_from is not None:
        overrides = {**(overrides or {}), INIT_FROM_SETTING: str(init_from)}
    context = (
        tempfile.TemporaryDirectory() if output_directory is None else nullcontext(output_directory)
    )
    with context as path, preserve_random_state():
        directory = RunDirectory(Path(path))
        with open_run(
            config,
            directory.path,
            train=train,
            dev=dev,
            unlabelled=unlabelled,
            distant=distant,
            overrides=overrides,
            archive=None if archive is None else Path(archive),
            strict=strict,
            callbacks=callbacks,
        ) as run:
            run_stages(run)
        nlp = spacy.load(directory.model_best)
        return TrainingResult(nlp, directory.read_finished_rounds(), nlp.meta["cast_round"])


def evaluate(
    nlp: Language | str | PathLike[str],
    gold: CorpusSource,
    *,
    end_to_end: bool = False,
    train: CorpusSource | None = None,
    frequent: Collection[str] | None = None,
    analyze: bool = False,
    strict: bool = False,
    callbacks: Callbacks | None = None,
) -> Scores:
    """Return the scores of a pipeline, with the keys of `evaluate --output`.

    nlp: A pipeline, or its directory or package name.
    gold: A path in any format, or Docs, which are not modified.
    end_to_end: Whether to start from raw text, and not from the gold entities.
    train: The training corpus, for Ign F1.
    frequent: The labels of Freq F1. By default, the most common ones in training.
    analyze: Whether to add `analysis` and, for a run's `model-best` with gold entities,
        `comparison` with its round 0.
    strict, callbacks: As for `train`.
    """
    with preserve_random_state():
        if not isinstance(nlp, Language):
            nlp = spacy.load(nlp if isinstance(nlp, str) else Path(nlp))
        return evaluate_source(
            nlp,
            gold,
            end_to_end=end_to_end,
            train=train,
            frequent=frequent,
            analyze=analyze,
            strict=strict,
            callbacks=callbacks or Callbacks(),
        ).scores


def evaluate_source(
    nlp: Language,
    gold: CorpusSource,
    *,
    end_to_end: bool,
    train: CorpusSource | None,
    frequent: Collection[str] | None,
    analyze: bool,
    strict: bool,
    callbacks: Callbacks,
) -> Evaluation:
    """Return the scores of `evaluate` with the predictions that they are based on."""
    schema = find_component(nlp).schema
    corpus = read_corpus(gold, nlp, name="gold", strict=strict).canonicalize(schema.undirected)
    if nlp.meta.get("cast_validation") == "out-of-fold" and any(
        record.is_split_from_train for record in corpus.records
    ):
        logger.warning(
            "%s was split from a training corpus, and this pipeline trained on its split too. If "
            "that is the same one, the scores are too high: evaluate on test.",
            corpus.name,
        )
    train_corpus = None if train is None else read_corpus(train, nlp, name="train", strict=strict)
    evaluator = build_evaluator(corpus, train_corpus, frequent, schema.frequent_labels)
    return evaluate_pipeline(
        nlp, corpus, evaluator, end_to_end=end_to_end, analyze=analyze, callbacks=callbacks
    )
