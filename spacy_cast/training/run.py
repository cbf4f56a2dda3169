"""One run: a config, its corpora and a locked directory, as the stages receive them."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..data.corpus import Corpus
from ..data.records import Record
from ..decoding.label_gaps import MAX_COMPLETE_FRACTION
from ..features.table import PairTable
from ..metrics.evaluator import RelationEvaluator
from ..models.weights import export_weights
from ..pipeline.model import get_detector_shim, get_pair_model_shim
from ..pipeline.upstream import build_pipeline_encoder
from .callbacks import Callbacks
from .cluster import TrainingCluster
from .config import TrainingConfig
from .data import TrainingData, build_labelled_table
from .executors import RayExecutor
from .extra_documents import ExtraDocuments
from .initialization import InitializedPipeline
from .results import ModelState
from .run_directory import ModelId, RunDirectory, load_model_state, read_run_file
from .self_training.folds import serialize_trainer
from .trainer import Architecture, Trainer

EXTRA_KEY = "corpus.extra"  # In the manifest of a run that has extra documents.


class Run:
    """What the stages share.

    training_corpus: What the pair models train on: `train`, and `dev` if `plan` says so.
    labelled_data: `trainer.data` without the extra documents.
    extra_records: Those of the extra documents in `trainer.data`, once their stage has run.
    source_state: The weights of a sourced relation component, from which new models start.
    initial_detector_weights: Those of the component's mention detector before training, if any.
    """

    def __init__(
        self,
        config: TrainingConfig,
        pipeline: InitializedPipeline,
        directory: RunDirectory,
        *,
        extra_documents: ExtraDocuments,
        callbacks: Callbacks,
        executor: RayExecutor | None,
    ):
        self.config, self.pipeline, self.directory = config, pipeline, directory
        self.callbacks, self._executor = callbacks, executor
        self.extra_documents = extra_documents
        self.extra_records: Sequence[Record] = ()
        self.nlp, self.component, self.settings = config.nlp, config.component, config.cast
        self.train, self.dev = pipeline.train, pipeline.dev
        self.plan, self.training_corpus = pipeline.plan, pipeline.training_corpus
        fold_count = self.plan.count_folds(self.train, self.settings.folds)
        self.settings = self.settings.model_copy(update={"folds": fold_count})
        self.labelled_data = TrainingData(
            train=build_labelled_table(self.component, self.training_corpus),
            dev=build_labelled_table(self.component, self.dev),
            evaluator=RelationEvaluator(self.dev.records, self.train.records),
            is_dev_complete=self.plan.is_dev_complete,
            decoder=self.component.decoder,
        )
        encoder, shim = build_pipeline_encoder(self.nlp), get_pair_model_shim(self.component.model)
        assert shim.shape is not None
        architecture = Architecture(
            encoder, encoder.compute_fingerprint(), shim.builder, shim.shape
        )
        self._set_trainer(architecture, self.labelled_data)
        detector_shim = get_detector_shim(self.component.model)
        self.initial_detector_weights = (
            export_weights(detector_shim.detector) if detector_shim else {}
        )
        self.source_state = None
        if config.source:
            self.source_state = ModelState(export_weights(shim.pair_model), {}, {})

    def set_extra_documents(self, shards: Iterable[Corpus]) -> None:
        """Replace `trainer` by one whose training table ends with the documents of `shards`."""
        records: list[Record] = []
        inputs = list(self.labelled_data.train.documents)
        for shard in shards:
            records += shard.records
            inputs += self.component.build_table(shard.docs, shard.records).documents
        table = PairTable(inputs)
        data = replace(self.labelled_data, train=table, extra_count=len(records))
        self._set_trainer(self.trainer.architecture, data)
        self.extra_records = records

    def _set_trainer(self, architecture: Architecture, data: TrainingData) -> None:
        """Replace `cluster` too, as its workers hold a copy of the trainer."""
        self.cluster: TrainingCluster | None = None
        if self._executor is not None:
            self.cluster = TrainingCluster(
                self._executor, lambda: serialize_trainer(self.trainer, self.nlp)
            )
        prefetch = self.cluster.encode_groups if self.cluster else None
        self.trainer: Trainer = Trainer(architecture, data, self.settings, self.callbacks, prefetch)

    def create_rng(self, purpose: str, *indices: int) -> np.random.Generator:
        """Return a generator that does not depend on what ran before, so that a run can be resumed.

        purpose: Part of the seed, and so of the run directory's format.
        """
        return np.random.default_rng([self.config.seed, zlib.crc32(purpose.encode()), *indices])

    def load_data(self) -> TrainingData:
        """Return `trainer.data` with the run's estimate of the missing labels, once it has one."""
        if not self.directory.missing_labels.exists():
            return self.trainer.data
        fraction = read_run_file(self.directory.missing_labels)["overall"]["fraction"]
        is_complete = self.plan.is_dev_complete or fraction <= MAX_COMPLETE_FRACTION
        return replace(self.trainer.data, is_dev_complete=is_complete, missing_fraction=fraction)

    def load_state(self, model: ModelId, *, holds_out_dev: bool = False) -> ModelState:
        """Return a stored model.

        holds_out_dev: Whether a model that trained on dev gets the weights of the fold model that
            did not.
        """
        state = load_model_state(self.directory.get_weights_path(model))
        if holds_out_dev and self.plan.trains_on_dev:
            path = self.directory.get_fold_weights_path(
                model.round_index + 1, self.settings.folds - 1
            )
            state = replace(state, weights=load_model_state(path).weights)
        return state

    def compute_fingerprints(self) -> dict[str, str]:
        """Return a hash of each input that can change while the config stays the same."""
        fingerprints = {
            "corpus.train": self.train.compute_fingerprint(),
            "corpus.dev": self.dev.compute_fingerprint(),
            "fingerprint.encoder": self.trainer.architecture.encoder_fingerprint,
        }
        summary = self.extra_documents.summary
        if summary.unlabelled_count or summary.distant_count:
            fingerprints[EXTRA_KEY] = summary.fingerprint
        return fingerprints
