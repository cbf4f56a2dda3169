"""The model of round 0, which predicts beside the saved model of its run."""

import logging
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

import numpy as np
import torch
from spacy.language import Language
from spacy.tokens import Doc
from thinc.api import get_torch_default_device

from ..data.records import Record
from ..data.storage import load_record
from ..decoding.decoder import Decoder
from ..encoder.encoder import Encoder
from ..encoder.loading import (
    build_encoder_layer,
    compute_encoder_fingerprint,
    load_pretrained_encoder,
    load_saved_encoder,
)
from ..encoder.transformer import TransformerEncoder
from ..errors import CastError
from ..features.inputs import Feature
from ..features.table import PairTable
from ..features.token_vectors import open_vector_source
from ..features.vectors import DocumentVectors, EncoderVectors, VectorSource
from ..models.ensemble import load_pair_model
from ..models.weights import import_weights
from ..pipeline.component import RelationExtractor, find_component
from ..pipeline.model import (
    build_vector_source,
    encode_tokens,
    get_encoder_layer,
    get_pair_model_shim,
    get_tok2vec,
)
from ..pipeline.serialization import ENCODER_DIRECTORY
from .results import ModelState
from .run_directory import ModelId, RunDirectory, load_model_state

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """component: The saved model.

    pair_model, decoder: Those of round 0.
    encoder: That of round 0, or None if it is that of `component`.
    """

    component: RelationExtractor
    pair_model: torch.nn.Module
    decoder: Decoder
    encoder: Encoder | None

    @torch.no_grad()
    def predict_both(self, docs: Sequence[Doc]) -> list[tuple[Record, Record]]:
        """Return the saved model's and round 0's record for each of `docs`.

        Both classify the same entities: those of the Doc, or else those that `component` finds.
        """
        component, records = self.component, [load_record(doc) for doc in docs]
        records = [
            record if record.entities is not None else component.predict([doc])[0]
            for doc, record in zip(docs, records, strict=True)
        ]
        table, predicted = component.build_table(docs, records), []
        for group in table.group_documents(np.arange(len(docs)), get_torch_default_device()):
            predicted += self._predict_group(
                PairTable([table.documents[index] for index in group]),
                [(docs[index], records[index]) for index in group],
            )
        return predicted

    def _predict_group(
        self, table: PairTable, documents: Sequence[tuple[Doc, Record]]
    ) -> list[tuple[Record, Record]]:
        component, encoder = self.component, self.encoder
        model, docs = component.model, [doc for doc, _ in documents]
        tokens = None if get_tok2vec(model) is None else encode_tokens(model, table, docs)
        source = _MemoizedVectors(build_vector_source(model, table, tokens))
        baseline_source: VectorSource = source
        if encoder is not None:
            baseline_source = open_vector_source(
                table, source.features, lambda features: EncoderVectors(table, features, encoder)
            )
        saved = component.decoder.predict(component.pair_model.eval(), source, documents=documents)
        baseline = self.decoder.predict(self.pair_model, baseline_source)
        return [
            (replace(record, relations=saved[index]), replace(record, relations=baseline[index]))
            for index, (_, record) in enumerate(documents)
        ]


def load_baseline(nlp: Language) -> Baseline | None:
    """Return round 0 of the run whose `model-best` is `nlp`, or None if that is round 0 itself.

    Where there is no such run or round 0 cannot be restored, log a warning and return None.
    """
    model = ModelId(nlp.meta.get("cast_round", 0), nlp.meta.get("cast_fine_tuned", False))
    if model == ModelId(0):
        return None
    try:
        return _restore_baseline(nlp, model)
    except CastError as error:
        logger.warning("The model is not compared with round 0. %s", error)
        return None


def _restore_baseline(nlp: Language, model: ModelId) -> Baseline:
    path = nlp.path and nlp.path.resolve()
    directory = RunDirectory(path.parent) if path else None
    if not directory or path != directory.model_best or directory.get_published_model() != model:
        raise CastError(f"{nlp.path or 'The pipeline'} is not the model-best of a run directory.")
    component, state = find_component(nlp), _load_state(directory, ModelId(0))
    shim = get_pair_model_shim(component.model)
    assert shim.shape is not None
    is_encoder_trained = bool(state.encoder_weights) or (
        model.is_fine_tuned and bool(_load_state(directory, model).encoder_weights)
    )
    pair_model = load_pair_model(shim.builder, shim.shape, state.weights)
    return Baseline(
        component=component,
        pair_model=pair_model.to(get_torch_default_device()),
        decoder=component.decoder.load_steps(state.decoder_parameters),
        encoder=_load_encoder(directory, component, state) if is_encoder_trained else None,
    )


def _load_state(directory: RunDirectory, model: ModelId) -> ModelState:
    if not (path := directory.get_weights_path(model)).exists():
        raise CastError(f"{path}: no such file.")
    return load_model_state(path)


def _load_encoder(
    directory: RunDirectory, component: RelationExtractor, state: ModelState
) -> Encoder:
    """Return a second encoder, with the weights in `state` or else the pretrained ones."""
    settings = directory.read_manifest()[1]
    name = get_encoder_layer(component.model).attrs["name"]
    layer = build_encoder_layer(name)
    if state.encoder_weights:
        load_saved_encoder(layer, directory.model_best / component.name / ENCODER_DIRECTORY)
        import_weights(layer.transformer, state.encoder_weights)
    else:
        load_pretrained_encoder(layer)
        actual = compute_encoder_fingerprint(layer.transformer, layer.tokenizer)
        if actual != settings.get("fingerprint.encoder", actual):
            raise CastError(f"The encoder {name!r} has other weights than round 0 was trained on.")
    configured = get_pair_model_shim(component.model).configured_settings
    return TransformerEncoder(layer=layer, settings=configured)


class _MemoizedVectors:
    """A `VectorSource` that keeps what `source` has loaded, to encode each document once."""

    def __init__(self, source: VectorSource):
        self.table: PairTable = source.table
        self.features: Set[Feature] = source.features
        self.device: torch.device = source.device
        self._source = source
        self._vectors: dict[bytes, DocumentVectors] = {}

    def load_documents(self, document_indices: np.ndarray) -> DocumentVectors:
        key = document_indices.tobytes()
        if key not in self._vectors:
            self._vectors[key] = self._source.load_documents(document_indices)
        return self._vectors[key]
