"""Training a student on a teacher's output, in place of the rounds."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from spacy.tokens import Doc

from ...data.direction import canonicalize_record
from ...data.storage import load_record, store_record
from ...errors import CastError
from ...models.losses import Loss, SoftThresholdLoss
from ...models.targets import Targets
from ...pipeline.prediction import annotate_docs
from ...util.atomic import write_atomically
from ..corpora import copy_doc
from ..evaluation import has_mention_detector
from ..loop import TrainingTask
from ..publishing import publish_best_model
from ..run import Run
from ..run_directory import ModelId, get_checkpoint_path
from ..self_training.steps import load_labels
from ..shards import load_shards, save_shard, split_into_shards
from ..trainer import Trainer
from ..transfer.logits import LogitMatchingLoss
from ..transfer.teacher import Teacher, merge_teacher_labels
from .fine_tuning import fine_tune_best_round, train_stored_model

logger = logging.getLogger(__name__)

_LOGITS_SUFFIX = ".float16"  # Beside a shard: (pair_count, 1 + label_count) without a header.


def add_teacher_output(run: Run) -> None:
    """Store the teacher's labels for train and the extra documents, and add the latter to `run`."""
    teacher, summary = _get_teacher(run), run.extra_documents.summary
    if isinstance(run.settings.loss, SoftThresholdLoss):  # The others read any score as a label.
        teacher.lower_threshold()
    count = len(run.train) + summary.unlabelled_count + summary.distant_count
    with run.callbacks.open_progress_bar("Teacher", count, "docs") as bar:
        _annotate_shards(run, "train", run.train.docs, bar.update)
        _annotate_shards(run, "extra", run.extra_documents, bar.update)
    run.set_extra_documents(load_shards(_list_shards(run, "extra"), run.nlp.vocab))
    logger.info(
        "The teacher %s has labelled %d training and %d extra documents.",
        teacher.name,
        len(run.train),
        len(run.extra_records),
    )


def train_student(run: Run) -> None:
    """Train the model of round 0, fine-tune it if the config says so, and update `model-best`."""
    if not run.directory.get_result_path(ModelId(0)).exists():
        _train_model(run, _get_teacher(run))
    if run.settings.fine_tune.epochs:
        fine_tune_best_round(run)
    else:
        publish_best_model(run)


def _train_model(run: Run, teacher: Teacher) -> None:
    model, data, settings = ModelId(0), run.trainer.data, run.settings
    shards = load_shards(_list_shards(run, "train"), run.nlp.vocab)
    records = [record for shard in shards for record in shard.records]
    labels = replace(load_labels(run, 0), given_records=[*records, *run.extra_records])
    indices = np.arange(len(labels.records))
    if teacher.settings.method == "logits":
        settings = settings.model_copy(update={"loss": _build_logit_loss(run, teacher)})
        if settings.fine_tune.epochs and data.extra_count:  # Train is left for fine-tuning.
            indices = indices[data.labelled_count :]
    trainer = Trainer(run.trainer.architecture, data, settings, run.callbacks)
    task = TrainingTask(
        document_indices=indices,
        targets=Targets(data.train, run.component.labels, labels.records),
        settings=settings.fit,
        rng=run.create_rng("round", model.round_index),
        initial_state=run.source_state,
        checkpoint_path=get_checkpoint_path(run.directory.get_result_path(model)),
    )
    train_stored_model(
        run, model, trainer, task, title="Student", label_count=labels.count_labels()
    )


def _get_teacher(run: Run) -> Teacher:
    assert run.config.teacher is not None
    return run.config.teacher


def _list_shards(run: Run, role: str) -> list[Path]:
    return sorted(run.directory.extra_documents.glob(f"teacher-{role}-*.spacy"))


def _annotate_shards(
    run: Run, role: str, docs: Iterable[Doc], report_progress: Callable[[int], object]
) -> None:
    """Write the shards that are missing. A shard's logits are written before its documents."""
    teacher = _get_teacher(run)
    detects_mentions = has_mention_detector(teacher.nlp)
    for index, batch in enumerate(split_into_shards(docs)):
        path = run.directory.extra_documents / f"teacher-{role}-{index:06}.spacy"
        if path.exists():
            report_progress(len(batch))
            continue
        labelled, annotated = [], []
        results = annotate_docs(teacher.nlp, (_copy_for_teacher(teacher, doc) for doc in batch))
        for doc, result in zip(batch, results, strict=True):
            report_progress(1)
            if isinstance(result, Doc):
                labelled.append(_label_doc(teacher, doc, result))
                annotated.append(result)
            elif role == "train" or run.extra_documents.strict or not detects_mentions:
                raise CastError(f"The teacher {teacher.name} cannot label a document. {result}")
            else:
                logger.warning("An extra document is left out. %s", result)
        if teacher.settings.method == "logits":
            with write_atomically(path.with_suffix(_LOGITS_SUFFIX)) as temporary_path:
                temporary_path.write_bytes(_compute_logit_bytes(run, labelled, annotated))
        save_shard(path, labelled)


def _copy_for_teacher(teacher: Teacher, doc: Doc) -> Doc:
    """Only in an unlabelled document without entities does the teacher detect mentions."""
    copy, record = copy_doc(doc, teacher.nlp, teacher.name), load_record(doc)
    if record.relations is not None:
        store_record(copy, replace(record, entities=record.entities or []))
    return copy


def _label_doc(teacher: Teacher, doc: Doc, annotated: Doc) -> Doc:
    """Return a copy of `doc` with its training labels. `annotated` is the teacher's output."""
    record = canonicalize_record(load_record(doc), teacher.component.schema.undirected)
    if teacher.settings.method == "scores" or record.relations is None:
        record = merge_teacher_labels(record, load_record(annotated))
    labelled = doc.copy()
    store_record(labelled, record)
    return labelled


def _compute_logit_bytes(run: Run, labelled: Sequence[Doc], annotated: Sequence[Doc]) -> bytes:
    if not labelled:
        return b""
    table = run.component.build_table(labelled, list(map(load_record, labelled)))
    return _get_teacher(run).compute_logits(annotated, table).tobytes()


def _build_logit_loss(run: Run, teacher: Teacher) -> Loss:
    """Join the shards' logits in one temporary file, which is mapped and not read into memory."""
    columns = [0, *(1 + run.component.labels.index(x) for x in teacher.component.labels)]
    with tempfile.TemporaryFile(dir=run.directory.extra_documents) as joined:
        for path in (*_list_shards(run, "train"), *_list_shards(run, "extra")):
            with path.with_suffix(_LOGITS_SUFFIX).open("rb") as file:
                shutil.copyfileobj(file, joined)
        joined.flush()
        logits = np.memmap(joined, np.float16, "r").reshape(len(run.trainer.data.train), -1)
    return LogitMatchingLoss(
        label_loss=run.settings.loss,
        teacher_logits=logits,
        columns=columns,
        weight=teacher.settings.logit_weight,
    )
