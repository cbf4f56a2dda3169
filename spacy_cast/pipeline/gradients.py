"""The losses and gradients of `nlp.update`, on the gold entities of examples."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import registry
from thinc.api import Optimizer, set_dropout_rate

from ..data.corpus import Corpus
from ..data.records import Record
from ..data.storage import load_record
from ..encoder.tok2vec import has_transformer, run_tok2vec
from ..entities.detection import locate_gold_spans
from ..errors import CastError, format_truncated_list
from ..features.table import PairTable
from ..features.token_vectors import InMemoryTokenVectors
from ..features.words import build_word_batch
from ..models.losses import Loss, build_loss_input, compute_adaptive_threshold_loss
from ..models.targets import Targets
from .model import (
    build_vector_source,
    encode_tokens,
    get_detector,
    get_tok2vec,
    get_vector_width,
    set_encoder_mode,
)

if TYPE_CHECKING:
    from .component import RelationExtractor


def accumulate_gradients(
    component: RelationExtractor, examples: Sequence[Example], dropout: float
) -> list[float]:
    """Backpropagate the losses of the detector and the pair model, and return those that exist.

    dropout: For the layers of a `tok2vec`.
    """
    model, (table, targets) = component.model, build_gold_table(component, examples)
    records, losses = [load_record(example.reference) for example in examples], []
    with _open_token_vectors(component, table, examples, dropout) as tokens:
        has_entities = any(record.entities is not None for record in records)
        if tokens is not None and component.has_detector and has_entities:
            losses.append(_backpropagate_detector(component, tokens, records))
        if len(table):
            logits, backpropagate = model.begin_update(build_vector_source(model, table, tokens))
            loss, gradient = compute_pair_loss(component, logits, targets)
            backpropagate(gradient)
            losses.append(loss)
    return losses


def apply_gradients(component: RelationExtractor, optimizer: Optimizer) -> None:
    """Update all weights. For a transformer, the learning rate is at most `max_encoder_rate`."""
    model, learn_rate = component.model, optimizer.learn_rate
    for shim in model.shims:
        shim.finish_update(optimizer)
    [layer] = model.layers
    if has_transformer(layer):
        optimizer.learn_rate = min(learn_rate, component.settings.max_encoder_rate)
    try:
        layer.finish_update(optimizer)
    finally:
        optimizer.learn_rate = learn_rate
    set_encoder_mode(model, is_train=True)


def build_gold_table(
    component: RelationExtractor, examples: Sequence[Example]
) -> tuple[PairTable, Targets]:
    corpus = Corpus.from_docs("examples", (example.reference for example in examples))
    corpus = corpus.canonicalize(component.schema.undirected)
    if unknown := sorted(corpus.labels - {*component.labels}):
        raise CastError(
            f"The component {component.name!r} does not know the labels "
            f"{format_truncated_list(unknown)}. Call its add_label method first."
        )
    # An unlabelled document is no evidence against a relation.
    records = [Record() if record.relations is None else record for record in corpus.records]
    table = component.build_table(_select_input_docs(component, examples), records)
    return table, Targets(table, component.labels, records)


def compute_pair_loss(
    component: RelationExtractor, logits: torch.Tensor, targets: Targets
) -> tuple[float, torch.Tensor]:
    """Return the loss, and its gradient with respect to `logits`."""
    logits, rows = logits.detach().requires_grad_(), np.arange(len(logits))
    weights = np.full(len(rows), 1 / len(rows), np.float32)
    batch = build_loss_input(
        logits, targets, rows, weights=weights, priors=targets.compute_priors(rows)
    )
    loss = _resolve_loss(component)(batch)
    return loss.item(), torch.autograd.grad(loss, logits)[0]


def _select_input_docs(component: RelationExtractor, examples: Sequence[Example]) -> list[Doc]:
    """A listener has vectors for the predicted tokens. Gold entities are aligned by characters."""
    if get_tok2vec(component.model) is None:
        return [example.reference for example in examples]
    for example in examples:
        if example.predicted.text.rstrip() != example.reference.text.rstrip():
            raise CastError(
                f"The example that starts {example.reference[:8].text!r} has different predicted "
                f"and reference texts, so {component.name!r} cannot align its entities."
            )
    return [example.predicted for example in examples]


@contextmanager
def _open_token_vectors(
    component: RelationExtractor, table: PairTable, examples: Sequence[Example], dropout: float
) -> Iterator[InMemoryTokenVectors | None]:
    """Yield the token vectors of `table`, unless the pair model can request them itself.

    A `tok2vec` is backpropagated once, after the block, even with a zero gradient: the last
    listener passes on the gradients of all the others.
    """
    model, docs = component.model, _select_input_docs(component, examples)
    tok2vec = get_tok2vec(model)
    if tok2vec is None:
        set_encoder_mode(model, is_train=True)
        yield encode_tokens(model, table, docs) if component.has_detector else None
        return
    set_dropout_rate(tok2vec, dropout)
    vectors, backpropagate = run_tok2vec(tok2vec, docs, get_vector_width(model), is_train=True)
    yield InMemoryTokenVectors(table, vectors.requires_grad_())
    backpropagate(torch.zeros_like(vectors) if vectors.grad is None else vectors.grad)


def _backpropagate_detector(
    component: RelationExtractor, tokens: InMemoryTokenVectors, records: Sequence[Record]
) -> float:
    """Return the loss on the documents with annotated entities.

    It trains a `tok2vec`, which may start from random weights, but not the model's own encoder.
    """
    if get_tok2vec(component.model) is None:
        tokens = replace(tokens, vectors=tokens.vectors.detach())
    indices = np.flatnonzero([record.entities is not None for record in records])
    documents, entity_types = tokens.table.documents, component.schema.entity_types
    gold = [locate_gold_spans(documents[i], records[i], entity_types) for i in indices.tolist()]
    batch = build_word_batch(tokens, indices)
    loss = get_detector(component.model).train().compute_loss(batch, gold)
    loss.backward()
    return loss.item()


def _resolve_loss(component: RelationExtractor) -> Loss:
    """Resolve the loss only for training, so that a pipeline loads without its code."""
    if component.loss_config is None:
        return compute_adaptive_threshold_loss
    name = component.loss_config["@misc"]
    if not registry.has("misc", name):
        raise CastError(
            f"The component {component.name!r} trains with the loss {name!r}, which is not "
            "registered. Import the code that defines it, or pass it with --code."
        )
    return registry.resolve({"loss": component.loss_config})["loss"]
