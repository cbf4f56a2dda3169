"""The `cast_relations` component."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, Field
from spacy.language import Language
from spacy.pipeline import TrainablePipe
from spacy.tokens import Doc, Span
from spacy.training import Example, validate_examples, validate_get_examples
from spacy.vocab import Vocab
from thinc.api import Model, Optimizer

from ..data.annotations import register_extensions
from ..data.corpus import Corpus
from ..data.records import UNTYPED, Record
from ..data.schema import LabelSchema
from ..data.storage import load_record, store_record
from ..decoding.decoder import Decoder
from ..decoding.rules import RuleSet
from ..decoding.step import DecoderSettings, Step
from ..entities.anaphora import add_anaphors
from ..entities.detection import has_nested_mentions
from ..entities.grouping import Grouper
from ..errors import CastError, format_truncated_list
from ..features.candidates import CandidateGenerator
from ..features.extraction import FeatureExtractor, TokenizedDoc
from ..features.positional import BUCKET_COUNT
from ..features.table import PairTable
from ..models.base import HeadShape
from ..models.ensemble import build_ensemble, count_members
from ..models.weights import copy_leading_weights, export_weights
from . import serialization
from .entity_finder import EntityFinder
from .gradients import accumulate_gradients, apply_gradients, build_gold_table, compute_pair_loss
from .inference import predict_records
from .model import (
    get_detector,
    get_detector_shim,
    get_pair_model_shim,
    get_subword_tokenizer,
    get_vector_width,
    initialize_encoder,
    replace_shim,
)


class ComponentSettings(BaseModel, frozen=True):
    """The factory's settings that do not belong to the model or the decoder."""

    spans_key: str | None
    add_detected_mentions: bool
    type_map: dict[str, str]
    undirected: frozenset[str] = frozenset()
    max_tokens: int = Field(ge=1)
    max_entities: int = Field(ge=1)
    max_encoder_rate: float = Field(ge=0)


class RelationExtractor(TrainablePipe):
    """Sets `doc._.relations`, and `doc._.entities` where they are not set.

    decoder: Holds the label schema and the fitted decoding steps.
    detected_steps: Replace those of `decoder` for the entities that the model detects itself.
    grouping: What `grouper` has learned.
    loss_config: The config block of the loss for `update`. None is ATLOP's loss.
    """

    def __init__(
        self,
        vocab: Vocab,
        model: Model,
        name: str,
        *,
        tokenizer: Callable[[str], Doc],
        candidates: CandidateGenerator,
        grouper: Grouper,
        scorer: Callable | None,
        settings: ComponentSettings,
        decoder_settings: DecoderSettings,
    ):
        register_extensions()
        super().__init__(vocab, model, name)
        self.candidates, self.grouper, self.scorer = candidates, grouper, scorer
        self.tokenizer, self.settings = tokenizer, settings
        self.decoder = Decoder(LabelSchema(undirected=settings.undirected), decoder_settings)
        self.detected_steps: Mapping[str, Step] = {}
        self.grouping: Any = None
        self.loss_config: dict[str, Any] | None = None

    @property
    def schema(self) -> LabelSchema:
        return self.decoder.schema

    @property
    def labels(self) -> tuple[str, ...]:
        return self.schema.labels

    @property
    def label_data(self) -> tuple[str, ...]:
        """The value for the argument `labels` of `initialize`, as `spacy init labels` saves it."""
        return self.labels

    @property
    def spans_key(self) -> str | None:
        return self.settings.spans_key

    @property
    def is_initialized(self) -> bool:
        return get_pair_model_shim(self.model).shape is not None

    @property
    def has_detector(self) -> bool:
        return get_detector_shim(self.model) is not None

    @property
    def pair_model(self) -> torch.nn.Module:
        return get_pair_model_shim(self.model).pair_model

    @property
    def entity_finder(self) -> EntityFinder:
        return EntityFinder(
            component_name=self.name,
            has_detector=self.has_detector,
            spans_key=self.spans_key,
            add_detected_mentions=self.settings.add_detected_mentions,
            grouper=self.grouper,
            grouping=self.grouping,
            map_type=self.feature_extractor.map_type,
        )

    @property
    def feature_extractor(self) -> FeatureExtractor:
        return FeatureExtractor(
            schema=self.schema,
            tokenizer=get_subword_tokenizer(self.model),
            marker=self.model.attrs["marker"],
            word_tokenizer=self.tokenizer if self.model.attrs.get("splits_words") else None,
            generate_candidates=self.candidates,
            type_map={UNTYPED: "", **self.settings.type_map},
        )

    def add_label(self, label: str) -> int:
        """Add `label`, and return 1 if it is new and otherwise 0.

        An initialised model keeps its weights and rules. It loses its calibration, rescoring and
        fitted threshold, which belong to the previous labels.
        """
        if not isinstance(label, str) or not label.strip():
            raise CastError(f"A label must be a non-empty string, but got {label!r}.")
        if label in self.labels:
            return 0
        self._set_schema(self.schema.add_labels([label]))
        return 1

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: Sequence[str] | None = None,
    ) -> None:
        """Load the pretrained encoder, and create a new pair model.

        get_examples: Returns the examples that show the labels, entity types and name rules.
        nlp: The pipeline. Its `[cast.loss]`, if it has one, becomes the loss of `update`.
        labels: The relation labels, in place of those in the examples.
        """
        validate_get_examples(get_examples, "RelationExtractor.initialize")
        corpus = Corpus.from_docs("examples", (example.reference for example in get_examples()))
        schema = self.schema.add_labels(labels or ())
        learned = schema.add_records(corpus.records)
        if labels is not None:
            learned = replace(learned, labels=schema.labels)
        if not learned.labels:
            raise CastError(
                f"The component {self.name!r} found no relations in {len(corpus)} training "
                "documents. Set doc._.relations, and save a DocBin with store_user_data=True."
            )
        if nlp is not None:
            self.loss_config = (
                nlp.config.interpolate().get("cast", {}).get("loss", self.loss_config)
            )
        self.prepare_training(learned, corpus.docs, keep_weights=False)

    def prepare_training(
        self, schema: LabelSchema, docs: Sequence[Doc], *, keep_weights: bool
    ) -> None:
        """Adopt `schema`, which extends the current one, and learn the name rules of gold `docs`.

        keep_weights: Whether an initialised pair model is resized rather than replaced.
        """
        schema = self._add_undirected_labels(schema)
        self.grouping = self.grouper.learn(doc._.entities for doc in docs)
        if keep_weights and self.is_initialized:
            self._set_schema(schema)
        else:
            initialize_encoder(self.model, self.vocab)
            self.decoder, self.detected_steps = Decoder(schema, self.decoder.settings), {}
            shim, shape = get_pair_model_shim(self.model), self._compute_shape()
            shim.set_pair_model(shim.builder(shape), shape)
            self._resize_detector(keep_weights=False)
        if self.has_detector:
            is_nested = has_nested_mentions(map(load_record, docs))
            get_detector(self.model).allows_nesting.fill_(is_nested)

    def predict(self, docs: Iterable[Doc]) -> list[Record]:
        """Return a record with entities and relations for each of `docs`, which are unchanged."""
        self._require_initialized()
        records = predict_records(self, list(docs))
        return [replace(record, undirected=self.schema.undirected) for record in records]

    def set_annotations(self, docs: Iterable[Doc], scores: Sequence[Record]) -> None:
        """Store `scores`, the result of `predict`, on `docs`."""
        register_extensions()  # An unpickled component has not registered them in this process.
        finder = self.entity_finder
        for doc, record in zip(docs, scores, strict=True):
            if finder.needs_detector(doc, load_record(doc)):
                finder.set_mention_spans(doc, record)
            store_record(doc, record)

    def update(
        self,
        examples: Iterable[Example],
        *,
        drop: float = 0.0,
        sgd: Optimizer | None = None,
        losses: dict[str, float] | None = None,
    ) -> dict[str, float]:
        """Compute the gradient on the gold entities of `examples`, and return `losses`.

        drop: For a `tok2vec`. The encoder and the pair model have their own dropout settings.
        sgd: If given, it updates the weights.
        losses: Receives the loss under the component's name.
        """
        self._require_initialized()
        examples = list(examples)
        validate_examples(examples, "RelationExtractor.update")
        losses = {} if losses is None else losses
        losses.setdefault(self.name, 0.0)
        if examples and (terms := accumulate_gradients(self, examples, drop)):
            losses[self.name] += sum(terms)
            if sgd not in (None, False):
                self.finish_update(sgd)
        return losses

    def finish_update(self, sgd: Optimizer) -> None:
        """Apply `sgd`. Its one learning rate is limited to `max_encoder_rate` for the encoder."""
        apply_gradients(self, sgd)

    def get_loss(
        self, examples: Sequence[Example], scores: torch.Tensor
    ) -> tuple[float, torch.Tensor]:
        """Return the loss and its gradient for the logits `scores` of the pairs in `examples`."""
        return compute_pair_loss(self, scores, build_gold_table(self, examples)[1])

    def score(self, examples: Iterable[Example], **kwargs: Any) -> dict[str, Any]:
        defaults = {"frequent": self.schema.frequent_labels, "undirected": self.schema.undirected}
        return super().score(examples, **(defaults | kwargs))

    def build_table(
        self,
        docs: Sequence[Doc],
        records: Sequence[Record],
        mention_scores: Sequence[Mapping[Span, float]] | None = None,
        *,
        tokenized: Sequence[TokenizedDoc] | None = None,
    ) -> PairTable:
        """Check the limits, and return `FeatureExtractor.build_table` with the anaphors added."""
        for doc, record in zip(docs, records, strict=True):
            self.check_limits(doc, record)
        records = list(map(add_anaphors, docs, records, strict=True))
        return self.feature_extractor.build_table(
            docs, records, mention_scores, tokenized=tokenized
        )

    def check_limits(self, doc: Doc, record: Record | None = None) -> None:
        """Raise `CastError` if `doc` has more tokens or entities than the settings allow.

        record: Has the entities. The default is the record of `doc`.
        """
        entities = (record or load_record(doc)).entities or ()
        for unit, count, limit in (
            ("tokens", len(doc), self.settings.max_tokens),
            ("entities", len(entities), self.settings.max_entities),
        ):
            if count > limit:
                raise CastError(
                    f"The document that starts {doc[:8].text!r} has {count:,} {unit}, and the "
                    f"limit is {limit:,}. Split it, or raise components.{self.name}.max_{unit}."
                )

    def to_disk(self, path: Path | str, *, exclude: Iterable[str] = ()) -> None:
        serialization.save_component(self, Path(path), exclude)

    def from_disk(self, path: Path | str, *, exclude: Iterable[str] = ()) -> RelationExtractor:
        serialization.load_component(self, Path(path), exclude)
        self.decoder = replace(self.decoder, schema=self._add_undirected_labels(self.schema))
        return self

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        return serialization.serialize_component(self, exclude)

    def from_bytes(self, bytes_data: bytes, *, exclude: Iterable[str] = ()) -> RelationExtractor:
        serialization.deserialize_component(self, bytes_data, exclude)
        self.decoder = replace(self.decoder, schema=self._add_undirected_labels(self.schema))
        return self

    def _require_initialized(self) -> None:
        if not self.is_initialized:
            raise CastError(
                f"The component {self.name!r} is not trained. Train one with `spacy-cast train`, "
                f"then use spacy.load, or nlp.add_pipe({self.name!r}, source=trained)."
            )

    def _add_undirected_labels(self, schema: LabelSchema) -> LabelSchema:
        """Return `schema` with the setting `undirected`, which must name only labels of it."""
        unknown = sorted(self.settings.undirected - {*schema.labels})
        if schema.labels and unknown:
            similar = get_close_matches(unknown[0], schema.labels, n=1)
            raise CastError(
                f"components.{self.name}.undirected names {unknown[0]!r}, which is not among the "
                f"labels {format_truncated_list(list(schema.labels))}."
                + (f" The most similar one is {similar[0]!r}." if similar else "")
            )
        return replace(schema, undirected=self.settings.undirected)

    def _compute_shape(self) -> HeadShape:
        return HeadShape(
            width=get_vector_width(self.model),
            n_labels=len(self.labels),
            n_types=1 + len(self.schema.entity_types),
            n_positional=BUCKET_COUNT,
        )

    def _set_schema(self, schema: LabelSchema) -> None:
        self.decoder = Decoder(schema, self.decoder.settings).replace_step(
            self.decoder.get_step(RuleSet)
        )
        shim = get_pair_model_shim(self.model)
        if self.is_initialized and shim.shape != self._compute_shape():
            shape, member_count = (
                self._compute_shape(),
                count_members(export_weights(shim.pair_model)),
            )
            resized = build_ensemble(shim.builder, shape, member_count)
            copy_leading_weights(shim.pair_model, resized)
            replace_shim(self.model, shim, shim.copy_with_pair_model(resized, shape))
            self._resize_detector(keep_weights=True)
        self.detected_steps = {}

    def _resize_detector(self, *, keep_weights: bool) -> None:
        if shim := get_detector_shim(self.model):
            width, type_count = get_vector_width(self.model), len(self.schema.entity_types)
            resized = shim.copy_with_shape(width, type_count, keep_weights=keep_weights)
            replace_shim(self.model, shim, resized)


def find_component(nlp: Language, source: object = "The pipeline") -> RelationExtractor:
    """Return the relation component of `nlp`, whatever its name. `source` is for the error."""
    for _, component in nlp.pipeline:
        if isinstance(component, RelationExtractor):
            return component
    raise CastError(f"{source} has no cast_relations component, only {nlp.pipe_names}.")
