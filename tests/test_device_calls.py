"""What a GPU would be asked to do for the default pipeline, counted on a CPU."""

from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from spacy_cast.data.storage import load_record
from spacy_cast.encoder import transformer
from spacy_cast.features import table
from spacy_cast.models.losses import build_soft_threshold
from spacy_cast.models.targets import Targets
from spacy_cast.pipeline.model import build_vector_source, encode_tokens
from spacy_cast.training.optimization import OptimizationStep
from spacy_cast.training.settings import OptimizationSettings
from spacy_cast.util.arrays import group_by_length

from .components import build_table, create_trainable_component

aten = torch.ops.aten
_SYNCHRONIZING_OPERATORS = {aten._local_scalar_dense, aten.nonzero, aten.masked_select}


class DeviceCallCounter(TorchDispatchMode):
    """Counts operators other than views, copies from NumPy, and reads of a tensor's values."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket is aten.lift_fresh:
            self.counts["uploads"] += 1
        elif operator.overloadpacket in _SYNCHRONIZING_OPERATORS:
            self.counts["synchronizations"] += 1
        elif not operator.is_view:
            self.counts["kernels"] += 1
        return operator(*args, **(kwargs or {}))


@pytest.fixture
def count_calls(monkeypatch):
    """A function that counts the calls of its argument, with the batch sizes of a GPU."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    monkeypatch.setattr(table, "MAX_BATCH_PAIRS", table._GPU_BATCH_FACTOR * table.MAX_BATCH_PAIRS)
    monkeypatch.setattr(
        transformer,
        "group_by_length",
        lambda lengths, *_, **__: group_by_length(lengths, transformer._GPU_BATCH_SIZE),
    )

    def count(function):
        with monkeypatch.context() as patch, DeviceCallCounter() as counter:

            def copy_to_host(tensor):
                counter.counts["synchronizations"] += 1
                return tensor

            patch.setattr(torch.Tensor, "cpu", copy_to_host)
            function()
        return counter.counts

    return count


@pytest.fixture(scope="module")
def component_and_docs(encoder, corpus):
    return create_trainable_component(
        encoder,
        corpus,
        frozen=True,
        head={"@misc": "spacy_cast.MentionPairHead.v1", "hidden": 16},
        detector={"@misc": "spacy_cast.SpanDetector.v1", "hidden": 16},
    )


def test_prediction_from_raw_text_makes_no_call_per_document(component_and_docs, count_calls):
    component, docs = component_and_docs
    raw_docs = [component.tokenizer(doc[: 12 + 3 * index].text) for index, doc in enumerate(docs)]
    few, many = (count_calls(partial(component.predict, raw_docs[:size])) for size in (2, 8))
    assert few == many
    assert 0 < many["synchronizations"] <= 10
    assert 0 < many["uploads"] <= 40
    assert 0 < many["kernels"] <= 300


def test_a_training_step_makes_no_call_per_document(component_and_docs, count_calls):
    component, docs = component_and_docs
    pairs = build_table(component, docs)
    step = OptimizationStep(
        torch.nn.ModuleDict({"head": component.pair_model.train()}),
        build_vector_source(component.model, pairs, encode_tokens(component.model, pairs, docs)),
        Targets(pairs, component.labels, [load_record(doc) for doc in docs]),
        document_indices=np.arange(len(docs)),
        settings=OptimizationSettings(),
        loss=build_soft_threshold(),
    )

    def count_step(document_count):
        rows = pairs.get_rows(np.arange(document_count))
        return count_calls(partial(step, rows, np.ones(len(rows), np.float32)))

    count_step(1)  # Allocates the gradients and the optimizer's moments.
    few, many = count_step(2), count_step(8)
    assert few == many
    assert many["synchronizations"] == 0
    assert 0 < many["uploads"] <= 40
    assert 0 < many["kernels"] <= 400
