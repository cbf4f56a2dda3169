"""A run's mention detector, and the decoder that is fitted behind its mistakes."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from spacy.tokens import Doc

from ..data.corpus import Corpus
from ..data.records import Record
from ..data.storage import load_record
from ..decoding.decoder import SCORE_STEPS
from ..decoding.entity_confidence import EntityConfidence
from ..decoding.threshold import Threshold
from ..encoder.encoder import Encoder, freeze_encoder
from ..entities.detection import locate_gold_spans
from ..features.cache import CachedVectors
from ..features.table import PairTable
from ..features.token_vectors import TOKENS_ONLY
from ..features.vectors import EncoderVectors
from ..metrics.matching import project_relations
from ..models.ensemble import load_pair_model
from ..models.weights import Weights, export_weights, import_weights
from ..pipeline.inference import detect_mentions
from ..pipeline.model import build_vector_source, get_detector, get_detector_shim
from ..util.tensor_files import load_tensors, save_tensors
from .cross_fitting import build_fitting_data, count_candidates, count_relations
from .detector_training import LabelledSpans, count_detector_steps, fit_threshold, train_detector
from .run import Run
from .run_directory import ModelId

_DETECTOR_STEPS = (EntityConfidence, Threshold)
_MAX_TEACHER_DOCUMENTS = 20_000  # More than the detector's default `max_steps` can read.


def load_shared_detector(run: Run) -> Weights:
    """Return the weights of the detector for the pretrained encoder. The first call trains it."""
    path = run.directory.span_detector
    if not path.exists():
        with _open_spans(run, run.trainer.architecture.encoder, run.dev) as spans:
            save_tensors(path, _train_detector(run, *spans), {})
    return load_tensors(path)[0]


def detect_entities(run: Run, docs: Sequence[Doc]) -> list[Record]:
    """Return the records of `docs`, with entities from upstream mentions or the shared detector."""
    component, finder = run.component, run.component.entity_finder
    records = list(map(load_record, docs))
    indices = [i for i, doc in enumerate(docs) if finder.needs_detector(doc, records[i])]
    if indices:
        import_weights(get_detector(component.model), load_shared_detector(run))
        selected, architecture = [docs[i] for i in indices], run.trainer.architecture
        table = component.feature_extractor.build_table(selected, [records[i] for i in indices])
        source = EncoderVectors(table, TOKENS_ONLY, freeze_encoder(architecture.encoder))
        tokens = CachedVectors(source, architecture.encoder_fingerprint)
        tokens.fill_cache(lambda count: None)
        for i, detected in zip(indices, detect_mentions(component, selected, tokens), strict=True):
            records[i] = finder.add_detected_entities(docs[i], records[i], detected)
    return list(map(finder.add_upstream_entities, docs, records, strict=True))


def install_detector(run: Run, model: ModelId, encoder: Encoder, dev: Corpus) -> None:
    """Give `run.component`, which holds `model`, its detector and its `detected_steps`.

    The first call for `model` fits and stores them.

    encoder: That of `model`. If it was trained, `model` gets a detector of its own.
    dev: The dev documents that `model` was not trained on.
    """
    component, path = run.component, run.directory.get_detection_path(model)
    if not path.exists():
        with _open_spans(run, encoder, dev) as (train_spans, dev_spans):
            if encoder is run.trainer.architecture.encoder:
                weights = load_shared_detector(run)
            else:
                weights = _train_detector(run, train_spans, dev_spans)
            import_weights(get_detector(run.component.model), weights)
            save_tensors(path, weights, {"decoder": _fit_steps(run, model, dev, dev_spans)})
    weights, metadata = load_tensors(path)
    import_weights(get_detector(run.component.model), weights)
    component.detected_steps = component.decoder.load_steps(metadata["decoder"]).steps


def _train_detector(run: Run, train: LabelledSpans, dev: LabelledSpans) -> Weights:
    shim, detector = get_detector_shim(run.component.model), get_detector(run.component.model)
    assert shim is not None
    import_weights(detector, run.initial_detector_weights)
    step_count = count_detector_steps(shim.settings, train)
    with run.callbacks.open_progress_bar("Mention detector", step_count, "steps") as bar:
        train_detector(
            detector,
            shim.settings,
            train,
            rng=run.create_rng("detector"),
            report_progress=bar.update,
        )
    fit_threshold(detector, dev)
    return export_weights(detector)


def _fit_steps(run: Run, model: ModelId, dev: Corpus, spans: LabelledSpans) -> dict[str, Any]:
    if not run.settings.calibrate:
        return {}
    component, finder = run.component, run.component.entity_finder
    detected = detect_mentions(component, dev.docs, spans.source)
    records = [
        finder.group_mentions(doc, Record(), list(x))
        for doc, x in zip(dev.docs, detected, strict=True)
    ]
    table = component.feature_extractor.build_table(dev.docs, records, detected)
    decoder, architecture, data = component.decoder, run.trainer.architecture, run.load_data()
    gold = build_fitting_data(
        table,
        list(map(project_relations, dev.records, records, strict=True)),
        decoder.schema.labels,
        is_complete=data.is_dev_complete,
        missing_fraction=data.missing_fraction,
        use_context=run.settings.clues,
    )
    gold = replace(gold, relation_count=count_relations(dev.records))
    weights = run.load_state(model, holds_out_dev=True).weights
    pair_model = load_pair_model(architecture.build_pair_model, architecture.shape, weights)
    source = build_vector_source(component.model, table, spans.source)
    margins = decoder.build_predictor(pair_model.to(source.device), source).predict_top(
        np.arange(len(dev)), count_candidates(gold.relation_count)
    )
    if not len(margins.rows):
        return {}
    # A calibration on all folds is more precise than one on dev, which can be small.
    step_types = _DETECTOR_STEPS if run.plan.is_out_of_fold else SCORE_STEPS
    return decoder.refit_scores(step_types, margins, table, gold).to_json()


@contextmanager
def _open_spans(
    run: Run, encoder: Encoder, dev: Corpus
) -> Iterator[tuple[LabelledSpans, LabelledSpans]]:
    """Yield the token vectors and mentions of train and of `dev`.

    Those of a trained encoder are cached only inside the block.
    """
    trainer, entity_types = run.trainer, run.component.schema.entity_types

    def open_corpus(records: Sequence[Record], table: PairTable, name: str) -> LabelledSpans:
        source = EncoderVectors(table, TOKENS_ONLY, freeze_encoder(encoder))
        if encoder is trainer.architecture.encoder:
            cached = trainer.open_cache(source, name)
        else:
            cached = trainer.fill_with_progress(
                CachedVectors(source, "", Path(temporary_directory)), name
            )
        pairs = zip(table.documents, records, strict=True)
        return LabelledSpans(cached, [locate_gold_spans(*pair, entity_types) for pair in pairs])

    train_table, train_records = run.labelled_data.train, run.train.records
    if run.config.teacher:  # A student also learns the mentions that its teacher found.
        train_records = [*train_records, *run.extra_records[:_MAX_TEACHER_DOCUMENTS]]
        train_table = PairTable(trainer.data.train.documents[: len(train_records)])
    if run.plan.trains_on_dev:  # Dev stays held out here, to measure the detector's mistakes.
        train_table = PairTable(train_table.documents[: len(run.train)])
    dev_table = (
        trainer.data.dev
        if len(dev) == len(run.dev)
        else run.component.build_table(dev.docs, dev.records)
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        yield (
            open_corpus(train_records, train_table, "train"),
            open_corpus(dev.records, dev_table, "dev"),
        )
