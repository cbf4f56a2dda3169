"""The chain of steps from a pair model's margins to relations."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import logit
from spacy.tokens import Doc
from torch import nn

from ..data.records import Record, RelationRecord
from ..data.schema import LabelSchema
from ..features.table import PairTable
from ..features.vectors import VectorSource
from .calibration import Calibration
from .constraints import Constraints
from .entity_confidence import EntityConfidence
from .evidence import Evidence
from .predictions import MarginPredictor, Predictions, concatenate_predictions
from .rescoring import Rescoring
from .rules import RuleSet
from .step import DecoderSettings, DecodingContext, FittingData, RelationsByDocument, Step
from .threshold import Threshold

# The chain. To register a step, add it here; a saved decoder without it gets it unfitted.
SCORE_STEPS: Sequence[type[Step[Predictions]]] = (
    Calibration,
    EntityConfidence,
    Rescoring,
    Threshold,
)
RELATION_STEPS: Sequence[type[Step[RelationsByDocument]]] = (
    Constraints,
    RuleSet,
    Constraints,
    Evidence,
)


@dataclass(frozen=True)
class Decoder:
    """An immutable chain of steps for the labels of `schema`.

    steps: The steps that have parameters, by name.
    """

    schema: LabelSchema
    settings: DecoderSettings
    steps: Mapping[str, Step] = field(default_factory=dict)

    @property
    def threshold(self) -> float:
        """The score that a relation must exceed."""
        configured = self.settings.threshold
        return self.get_step(Threshold).value if configured is None else configured

    @property
    def min_margin(self) -> float:
        """The least margin with which a candidate can become a relation."""
        measured = self.get_step(Calibration).min_margin
        return float(logit(self.threshold)) if measured is None else measured

    def get_step[S: Step](self, step_type: type[S]) -> S:
        step = self.steps.get(step_type.name)
        return step if isinstance(step, step_type) else step_type()

    def replace_step(self, step: Step) -> Decoder:
        return replace(self, steps={**self.steps, step.name: step})

    def build_predictor(self, model: nn.Module, source: VectorSource) -> MarginPredictor:
        return MarginPredictor(
            model=model,
            source=source,
            max_labels=self.settings.max_labels,
            threshold_scale=self.settings.threshold_scale,
            undirected_indices=self.schema.undirected_indices,
        )

    def predict(
        self,
        model: nn.Module,
        source: VectorSource,
        document_indices: np.ndarray | None = None,
        documents: Sequence[tuple[Doc, Record]] | None = None,
    ) -> RelationsByDocument:
        """Run `model` and the chain, and return the relations of each document of `source.table`.

        document_indices: The documents to predict; the others get no relations. By default, all.
        documents: As in `DecodingContext`.
        """
        if document_indices is None:
            document_indices = np.arange(len(source.table.documents))
        context = replace(self._build_context(source.table), documents=documents)
        groups = self.build_predictor(model, source).predict_groups(
            document_indices, self.min_margin
        )
        scored = concatenate_predictions(
            *(self._apply_steps(SCORE_STEPS, x, context) for x in groups)
        )
        return self._apply_steps(RELATION_STEPS, _convert_to_relations(scored, context), context)

    def decode(self, margins: Predictions, table: PairTable) -> RelationsByDocument:
        """Apply the chain to `margins` of rows of `table`."""
        context = self._build_context(table)
        scored = self._apply_steps(SCORE_STEPS, margins, context)
        return self._apply_steps(RELATION_STEPS, _convert_to_relations(scored, context), context)

    def fit(self, margins: Predictions, table: PairTable, gold: FittingData) -> Decoder:
        """Return a decoder in which each step is fitted to the previous step's output."""
        decoder, scored = self._fit_steps(SCORE_STEPS, margins, table, gold)
        relations = _convert_to_relations(scored, decoder._build_context(table))
        return decoder._fit_steps(RELATION_STEPS, relations, table, gold)[0]

    def refit_scores(
        self,
        step_types: Collection[type[Step[Predictions]]],
        margins: Predictions,
        table: PairTable,
        gold: FittingData,
    ) -> Decoder:
        """Return a decoder that has only `step_types`, fitted behind this one's other steps."""
        fixed = [step_type for step_type in SCORE_STEPS if step_type not in step_types]
        steps = self._fit_steps(SCORE_STEPS, margins, table, gold, fixed)[0].steps
        return replace(self, steps={x.name: steps[x.name] for x in step_types})

    def to_json(self) -> dict[str, Any]:
        """Return each step's parameters by its name."""
        parameters = {name: step.to_json() for name, step in self.steps.items()}
        return {name: value for name, value in parameters.items() if value is not None}

    def load_steps(self, parameters: Mapping[str, Any]) -> Decoder:
        """Return a decoder with only the steps in `parameters`, a result of `to_json`."""
        step_types: list[type[Step]] = [*SCORE_STEPS, *RELATION_STEPS]
        types = {step_type.name: step_type for step_type in step_types}
        return replace(
            self, steps={name: types[name].from_json(x) for name, x in parameters.items()}
        )

    def _build_context(self, table: PairTable) -> DecodingContext:
        return DecodingContext(
            table=table, schema=self.schema, settings=self.settings, threshold=self.threshold
        )

    def _apply_steps[Data](
        self, step_types: Sequence[type[Step[Data]]], data: Data, context: DecodingContext
    ) -> Data:
        for step_type in step_types:
            data = self.get_step(step_type).apply(data, context)
        return data

    def _fit_steps[Data](
        self,
        step_types: Sequence[type[Step[Data]]],
        data: Data,
        table: PairTable,
        gold: FittingData,
        fixed: Collection[type[Step[Data]]] = (),
    ) -> tuple[Decoder, Data]:
        decoder = self
        for step_type in step_types:
            step = decoder.get_step(step_type)
            if step_type not in fixed:
                step = step.fit(data, decoder._build_context(table), gold)
            decoder = decoder.replace_step(step)
            data = step.apply(data, decoder._build_context(table))
        return decoder, data


def _convert_to_relations(
    predictions: Predictions, context: DecodingContext
) -> RelationsByDocument:
    """Return each document's relations, in descending order of score."""
    table, schema = context.table, context.schema
    rows, labels, scores = predictions.select(np.argsort(-predictions.scores, kind="stable"))
    relations: RelationsByDocument = [[] for _ in table.documents]
    columns = table.get_table_indices(rows).tolist(), labels.tolist(), scores.tolist()
    for (document_index, head, tail), label_index, score in zip(*columns, strict=True):
        label = schema.labels[label_index]
        relations[document_index].append(
            RelationRecord(head, label, tail, score, schema.names.get(label))
        )
    return relations
