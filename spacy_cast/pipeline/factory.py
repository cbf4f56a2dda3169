"""The factories and their default settings.

spaCy imports this module for every pipeline that any program creates, so the components are
imported only when a factory is called.
"""

from collections.abc import Callable
from typing import Any

from spacy.language import Language
from spacy.pipeline import TrainablePipe
from spacy.pipeline.ner import DEFAULT_NER_MODEL
from thinc.api import Model

from ..errors import CastError

DEFAULT_MODEL = {
    "@architectures": "spacy_cast.RelationModel.v2",
    "name": "FacebookAI/roberta-base",
    "depths": [0.67],
    "head": {"@misc": "spacy_cast.MentionPairHead.v1"},
    "detector": {"@misc": "spacy_cast.SpanDetector.v1"},
}


@Language.factory(
    "cast_relations",
    assigns=["doc._.entities", "doc._.relations"],
    default_config={
        "model": DEFAULT_MODEL,
        "candidates": {"@misc": "spacy_cast.AllPairs.v1", "max_distance": 512},
        "grouper": {"@misc": "spacy_cast.LearnedGrouper.v1"},
        "scorer": {"@scorers": "spacy_cast.RelationScorer.v1"},
        "spans_key": None,
        "add_detected_mentions": False,
        "type_map": {},
        "max_labels": None,
        "single_valued": [],
        "undirected": None,
        "threshold": None,
        "threshold_scale": 1.0,
        "max_tokens": 250_000,
        "max_entities": 5000,
        "max_encoder_rate": 5e-5,
    },
    default_score_weights={"rel_f": 1.0, "rel_p": 0.0, "rel_r": 0.0, "rel_per_type": None},
)
def make_cast_relations(
    nlp: Language,
    name: str,
    model: Model,
    candidates: Callable,
    grouper: Any,
    scorer: Callable | None,
    spans_key: str | None,
    add_detected_mentions: bool,
    type_map: dict[str, str],
    max_labels: int | None,
    threshold: float | None,
    threshold_scale: float,
    max_entities: int,
    max_encoder_rate: float,
    max_tokens: int,
    single_valued: list[str],
    undirected: list[str] | None,
) -> TrainablePipe:
    """Return a `RelationExtractor`. docs/config.md describes each setting."""
    from pydantic import ValidationError

    from ..decoding.step import DecoderSettings
    from ..util.text_io import format_validation_error
    from .component import ComponentSettings, RelationExtractor
    from .limits import CheckedDocFactory

    try:
        decoder_settings = DecoderSettings(
            max_labels=max_labels,
            threshold=threshold,
            threshold_scale=threshold_scale,
            single_valued=frozenset(single_valued),
        )
        settings = ComponentSettings(
            spans_key=spans_key,
            add_detected_mentions=add_detected_mentions,
            type_map=type_map,
            undirected=frozenset(undirected or ()),
            max_tokens=max_tokens,
            max_entities=max_entities,
            max_encoder_rate=max_encoder_rate,
        )
    except ValidationError as error:
        raise CastError(f"components.{name}.{format_validation_error(error)}") from None
    if type(nlp).make_doc is Language.make_doc:
        nlp.make_doc = CheckedDocFactory(nlp)  # type: ignore[method-assign]
    return RelationExtractor(
        nlp.vocab,
        model,
        name,
        tokenizer=nlp.tokenizer,
        candidates=candidates,
        grouper=grouper,
        scorer=scorer,
        settings=settings,
        decoder_settings=decoder_settings,
    )


@Language.factory(
    "cast_ner",
    assigns=["doc.ents", "token.ent_iob", "token.ent_type"],
    default_config={
        "moves": None,
        "update_with_oracle_cut_size": 100,
        "model": DEFAULT_NER_MODEL,
        "incorrect_spans_key": None,
        "scorer": {"@scorers": "spacy.ner_scorer.v1"},
    },
    default_score_weights={"ents_f": 1.0, "ents_p": 0.0, "ents_r": 0.0, "ents_per_type": None},
)
def make_cast_ner(
    nlp: Language,
    name: str,
    model: Model,
    moves: Any,
    update_with_oracle_cut_size: int,
    incorrect_spans_key: str | None,
    scorer: Callable | None,
) -> TrainablePipe:
    """Return spaCy's `ner`, with its settings, that skips white-space tokens inside lines."""
    from ..entities.recognizer import SpaceSkippingRecognizer

    return SpaceSkippingRecognizer(
        nlp.vocab,
        model,
        name=name,
        moves=moves,
        update_with_oracle_cut_size=update_with_oracle_cut_size,
        incorrect_spans_key=incorrect_spans_key,
        scorer=scorer,
    )
