"""What the steps of training return."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..metrics.scores import Scores, Triple
from ..models.weights import Weights

type ScoredTriples = dict[Triple, float]


class RoundResult(Scores):
    """An entry of `rounds.json`: dev scores with gold entities, and the number of labels."""

    round: int
    seconds: float
    n_labels: int


@dataclass(frozen=True)
class ModelState:
    """Everything that training changes.

    weights: Of the pair model or the ensemble, by their stored keys.
    encoder_weights: Empty if the encoder is the pretrained one.
    decoder_parameters: A result of `Decoder.to_json`.
    """

    weights: Weights
    encoder_weights: Weights
    decoder_parameters: dict[str, Any]


class Checkpoint(NamedTuple):
    """A point of a training run.

    loss: The mean since the previous checkpoint.
    selection_score: On dev. None if this is the only checkpoint.
    """

    step: int
    loss: float
    selection_score: float | None


class TrainingLog(NamedTuple):
    seconds: float
    checkpoints: list[Checkpoint]


class FoldPredictions(NamedTuple):
    """A fold model's predictions for its held-out documents and for dev."""

    held_out: ScoredTriples
    dev: ScoredTriples


class LabelStatistics(NamedTuple):
    """What a resampler knows of one label.

    precision, recall: Of the fold's model on dev.
    support: The number of relations in dev.
    given: The number of relations in the training labels, without pseudo-labels.
    """

    precision: float
    recall: float
    support: int
    given: int


class FoldSelection(NamedTuple):
    """The result of resampling one fold's predictions.

    keep_probabilities: μ, by label.
    proposed_counts: The number of new predictions, by label.
    kept: The new pseudo-labels.
    withdrawn: The earlier pseudo-labels that the fold's model no longer predicts.
    distant_scores: The distant labels that it does not predict. The score 0 removes one.
    """

    keep_probabilities: dict[str, float]
    proposed_counts: dict[str, int]
    kept: ScoredTriples
    withdrawn: list[Triple]
    distant_scores: ScoredTriples
