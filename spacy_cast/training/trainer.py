"""From a model state, data and settings to a new model state."""

from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ..decoding.decoder import Decoder
from ..decoding.predictions import Predictions, concatenate_predictions
from ..encoder.encoder import Encoder
from ..features.cache import CachedVectors, CachePrefetcher
from ..features.inputs import Feature
from ..features.table import PairTable
from ..features.token_vectors import open_vector_source
from ..features.vectors import EncoderVectors, VectorSource
from ..models.base import HeadShape, PairModelBuilder, get_required_features
from ..models.ensemble import get_first_member, load_pair_model
from ..models.weights import export_weights, import_weights
from .callbacks import Callbacks
from .cross_fitting import (
    build_fitting_data,
    convert_to_triples,
    count_candidates,
    cross_fit_decoder,
)
from .data import TrainingData
from .loop import TrainingTask, run_training_loop
from .results import Checkpoint, ModelState, ScoredTriples
from .settings import CastSettings
from .snapshots import WeightSnapshot, release_memory
from .threshold_search import search_thresholds


@dataclass(frozen=True)
class Architecture:
    """The parts of a model that training does not change.

    encoder: With its pretrained weights, which `Trainer` restores after each use.
    encoder_fingerprint: From `compute_encoder_fingerprint`.
    """

    encoder: Encoder
    encoder_fingerprint: str
    build_pair_model: PairModelBuilder
    shape: HeadShape


class LoadedModel(NamedTuple):
    """A `ModelState` as objects that can predict."""

    encoder: Encoder
    pair_model: nn.Module
    decoder: Decoder


class Trainer:
    """Trains and evaluates models on `data`. No method depends on the calls before it."""

    def __init__(
        self,
        architecture: Architecture,
        data: TrainingData,
        settings: CastSettings,
        callbacks: Callbacks,
        prefetch: CachePrefetcher | None = None,
    ):
        self.architecture, self.data, self.settings = architecture, data, settings
        self._callbacks, self._prefetch = callbacks, prefetch
        self._cached_vectors: dict[tuple[PairTable, frozenset[Feature]], CachedVectors] = {}
        with torch.random.fork_rng(devices=[]):
            self._features = get_required_features(
                architecture.build_pair_model(architecture.shape)
            )

    @property
    def builds_ensembles(self) -> bool:
        """Pair models can share an encoder only if it is frozen."""
        return self.settings.committee and self.architecture.encoder.settings.frozen

    def train(
        self, task: TrainingTask, report_progress: Callable[[int], object]
    ) -> tuple[ModelState, list[Checkpoint]]:
        """Return the state after `task`, with an unfitted decoder, and the history.

        An ensemble in `task.initial_state` is continued from its first member.
        """
        architecture = self.architecture
        torch.manual_seed(task.rng.integers(2**32))
        pair_model = architecture.build_pair_model(architecture.shape).to(
            architecture.encoder.device
        )
        if task.initial_state:
            import_weights(pair_model, get_first_member(task.initial_state.weights))
        is_trainable = task.unfreezes_encoder or not architecture.encoder.settings.frozen
        with self._load_encoder(task.initial_state, is_modified=is_trainable) as encoder:
            network = nn.ModuleDict({"head": pair_model})
            if is_trainable:
                network["encoder"] = encoder.transformer
                trainable = replace(encoder, settings=replace(encoder.settings, frozen=False))
                source = self._get_vectors(self.data.train, trainable, "train")
            else:
                source = self._get_vectors(self.data.train, encoder, "train")

            def score_checkpoint() -> float:
                predictions = self._predict_dev(encoder, pair_model)[1]
                return self.data.criterion.compute_score(
                    self.data.evaluator.score_triples(predictions.keys())
                )

            history = run_training_loop(
                network,
                source,
                task,
                loss=self.settings.loss,
                sampler=self.settings.sampler,
                score_checkpoint=score_checkpoint,
                report_progress=report_progress,
            )
            if is_trainable:
                release_memory()
            encoder_weights = export_weights(encoder.transformer) if is_trainable else {}
        return ModelState(export_weights(pair_model), encoder_weights, {}), history

    def fit_decoder(self, state: ModelState) -> tuple[ModelState, ScoredTriples]:
        """Return `state` with its decoder fitted on dev, and its cross-fitted dev predictions."""
        with self.load_model(state) as model:
            decoder, predictions = self._predict_dev(model.encoder, model.pair_model)
        return replace(state, decoder_parameters=decoder.to_json()), predictions

    def predict(
        self, state: ModelState, table: PairTable, document_indices: np.ndarray | None = None
    ) -> ScoredTriples:
        """Return the predictions of `state` for `document_indices` of `table`, by default all."""
        with self.load_model(state) as model:
            source = self._get_vectors(table, model.encoder, "documents")
            return convert_to_triples(
                model.decoder.predict(model.pair_model, source, document_indices)
            )

    def predict_margins(
        self, state: ModelState, table: PairTable, document_indices: np.ndarray, count: int
    ) -> Predictions:
        """Return the `count` greatest margins of `state` in `document_indices` of `table`."""
        with self.load_model(state) as model:
            source = self._get_vectors(table, model.encoder, "documents")
            predictor = model.decoder.build_predictor(model.pair_model, source)
            return predictor.predict_top(document_indices, count)

    def fill_cache(self) -> None:
        """Encode train and dev now, if the encoder is frozen and the cache lacks them."""
        self._get_vectors(self.data.train, self.architecture.encoder, "train")
        self._get_vectors(self.data.dev, self.architecture.encoder, "dev")

    def list_cache_files(self) -> list[Path]:
        """Fill the cache, and return the files of it that this trainer reads."""
        self.fill_cache()
        return [path for cached in self._cached_vectors.values() for path in cached.list_files()]

    def open_cache(self, source: EncoderVectors, name: str) -> CachedVectors:
        """Return the filled cache of `source`, which must run the pretrained encoder."""
        key = source.table, frozenset(source.features)
        if key not in self._cached_vectors:
            fingerprint = self.architecture.encoder_fingerprint
            cached = CachedVectors(source, fingerprint, prefetch=self._prefetch)
            self._cached_vectors[key] = self.fill_with_progress(cached, name)
        return self._cached_vectors[key]

    def fill_with_progress(self, cached: CachedVectors, name: str) -> CachedVectors:
        """Fill and return `cached`. `name` is for the progress bar."""
        count = len(cached.table.documents)
        with self._callbacks.open_progress_bar(f"Encoding {name}", count, "docs") as bar:
            cached.fill_cache(bar.update)
        return cached

    @contextmanager
    def load_model(self, state: ModelState) -> Iterator[LoadedModel]:
        """Yield the model of `state`. Its encoder is valid only inside the block."""
        architecture, decoder = self.architecture, self.data.decoder
        pair_model = load_pair_model(
            architecture.build_pair_model, architecture.shape, state.weights
        )
        decoder = decoder.load_steps(decoder.to_json() | state.decoder_parameters)
        with self._load_encoder(state, is_modified=bool(state.encoder_weights)) as encoder:
            yield LoadedModel(encoder, pair_model.to(encoder.device), decoder)

    @contextmanager
    def _load_encoder(self, state: ModelState | None, *, is_modified: bool) -> Iterator[Encoder]:
        """Yield `architecture.encoder` itself, unless its weights are modified in the block."""
        encoder = self.architecture.encoder
        if not is_modified:
            yield encoder
            return
        pretrained, settings = self._pretrained_weights, encoder.settings
        if settings.frozen and self.settings.fine_tune.last_layer:
            settings = settings.extend_to_last_layer()
        try:
            if state and state.encoder_weights:
                import_weights(encoder.transformer, state.encoder_weights)
            yield replace(encoder, settings=settings)
        finally:
            pretrained.restore(encoder.transformer)

    @cached_property
    def _pretrained_weights(self) -> WeightSnapshot:
        """A copy on disk: a second transformer would add its size to the peak memory."""
        return WeightSnapshot(self.architecture.encoder.transformer)

    def _get_vectors(self, table: PairTable, encoder: Encoder, name: str) -> VectorSource:
        def open_source(features: Set[Feature]) -> VectorSource:
            source = EncoderVectors(table, features, encoder)
            if encoder is not self.architecture.encoder or not encoder.settings.frozen:
                return source
            return self.open_cache(source, name)

        return open_vector_source(table, self._features, open_source)

    def _predict_dev(
        self, encoder: Encoder, pair_model: nn.Module
    ) -> tuple[Decoder, ScoredTriples]:
        table, decoder, settings = self.data.dev, self.data.decoder, self.settings
        gold = build_fitting_data(
            table,
            self.data.evaluator.gold,
            decoder.schema.labels,
            is_complete=self.data.is_dev_complete,
            use_context=settings.clues,
            missing_fraction=self.data.missing_fraction,
        )
        predictor = decoder.build_predictor(pair_model, self._get_vectors(table, encoder, "dev"))
        indices = np.arange(len(table.documents))
        if settings.calibrate or settings.threshold_search:
            margins = predictor.predict_top(indices, count_candidates(gold.relation_count))
        else:
            groups = predictor.predict_groups(indices, decoder.min_margin)
            margins = concatenate_predictions(*groups)
        if settings.threshold_search and not settings.calibrate:
            per_label = settings.threshold_search == "per_label"
            decoder = decoder.replace_step(search_thresholds(margins, gold, per_label=per_label))
        return cross_fit_decoder(decoder, margins, table, gold, settings)
