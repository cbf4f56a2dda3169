"""The files of a run, and their codecs. Each is written atomically, so what exists is complete."""

import json
from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from spacy.vocab import Vocab

from ..data.corpus import Corpus
from ..decoding.predictions import Predictions
from ..errors import CastError, check_format_version
from ..features.table import PairTable
from ..metrics.scores import Scores, Triple
from ..migrations.pipeline import migrate_decoder
from ..util.atomic import write_json
from ..util.tensor_files import load_tensors, save_tensors
from .results import (
    Checkpoint,
    FoldPredictions,
    FoldSelection,
    LabelStatistics,
    ModelState,
    RoundResult,
    ScoredTriples,
    TrainingLog,
)
from .shards import load_shards

FORMAT_VERSION = 2


class ModelId(NamedTuple):
    """Identifies a round's model, or the model that was fine-tuned from it."""

    round_index: int
    is_fine_tuned: bool = False


class RunDirectory:
    def __init__(self, path: Path):
        self.path = path
        self.manifest = path / "run.json"
        self.rounds = path / "rounds.json"
        self.model_best = path / "model-best"
        self.model_meta = self.model_best / "meta.json"
        self.mention_detector = path / "mention-finder"
        self.span_detector = path / "span-detector.safetensors"
        self.missing_labels = path / "missing-labels.json"
        self.extra_documents = path / "extra-documents"
        self.corpus = path / "self-trained.spacy"
        # The project writes these three. The scores are those of `model-best`.
        self.test_scores = path / "test-scores.json"
        self.raw_text_test_scores = path / "test-scores-end-to-end.json"
        self.report = path / "report.html"

    def get_round_directory(self, round_index: int) -> Path:
        return self.path / f"round-{round_index}"

    def get_model_directory(self, model: ModelId) -> Path:
        directory = self.get_round_directory(model.round_index)
        return directory / "fine-tuned" if model.is_fine_tuned else directory

    def get_result_path(self, model: ModelId) -> Path:
        return self.get_model_directory(model) / "result.json"

    def get_weights_path(self, model: ModelId) -> Path:
        return self.get_model_directory(model) / "weights.safetensors"

    def get_detection_path(self, model: ModelId) -> Path:
        return self.get_model_directory(model) / "detection.safetensors"

    def get_fold_path(self, round_index: int, fold_index: int) -> Path:
        return self.get_round_directory(round_index) / f"fold-{fold_index}.json"

    def get_fold_weights_path(self, round_index: int, fold_index: int) -> Path:
        return self.get_fold_path(round_index, fold_index).with_suffix(".safetensors")

    def get_extra_shard_path(self, shard_index: int) -> Path:
        return self.extra_documents / f"{shard_index}.spacy"

    def get_extra_predictions_path(self, round_index: int, fold_index: int) -> Path:
        return self.get_round_directory(round_index) / f"extra-{fold_index}.json"

    def get_margins_path(self, round_index: int, fold_index: int) -> Path:
        return self.get_round_directory(round_index) / f"margins-{fold_index}.safetensors"

    def get_decoder_path(self, round_index: int) -> Path:
        """Return the file of the decoder that is fitted on the round's held-out margins."""
        return self.get_round_directory(round_index) / "decoder.json"

    def get_statistics_path(self, round_index: int) -> Path:
        return self.get_round_directory(round_index) / "label-scores.json"

    def get_selections_path(self, round_index: int) -> Path:
        return self.get_round_directory(round_index) / "resampled.json"

    def count_rounds(self) -> int:
        """Return the number of rounds that have a model, including round 0."""
        return next(i for i in count() if not self.get_result_path(ModelId(i)).exists())

    def save_fold(
        self,
        round_index: int,
        fold_index: int,
        predictions: FoldPredictions,
        log: TrainingLog,
        state: ModelState | None,
    ) -> None:
        if state:
            save_model_state(self.get_fold_weights_path(round_index, fold_index), state)
        path = self.get_fold_path(round_index, fold_index)
        rows = {
            "held_out": _encode_triples(predictions.held_out),
            "dev": _encode_triples(predictions.dev),
        }
        write_json(path, _encode_log(log) | rows, indent=None)
        get_checkpoint_path(path).unlink(missing_ok=True)

    def load_fold(self, round_index: int, fold_index: int) -> FoldPredictions:
        data = read_run_file(self.get_fold_path(round_index, fold_index))
        return FoldPredictions(
            held_out=_decode_triples(data["held_out"]), dev=_decode_triples(data["dev"])
        )

    def load_extra_shards(self, vocab: Vocab) -> Iterator[Corpus]:
        """Yield the extra documents with their entities."""
        return load_shards(takewhile(Path.exists, map(self.get_extra_shard_path, count())), vocab)

    def save_extra_predictions(
        self, round_index: int, fold_index: int, predictions: ScoredTriples
    ) -> None:
        """predictions: With the first extra document at index 0."""
        path = self.get_extra_predictions_path(round_index, fold_index)
        write_json(path, _encode_triples(predictions), indent=None)

    def load_extra_predictions(self, round_index: int, fold_index: int) -> ScoredTriples:
        path = self.get_extra_predictions_path(round_index, fold_index)
        return _decode_triples(read_run_file(path))

    def save_margins(
        self,
        round_index: int,
        fold_index: int,
        table: PairTable,
        margins: Predictions,
        log: TrainingLog,
        state: ModelState | None,
    ) -> None:
        """Store a fold model's held-out `margins`, whose rows are those of `table`."""
        if state:
            save_model_state(self.get_fold_weights_path(round_index, fold_index), state)
        tensors = {
            "pairs": torch.tensor(table.get_table_indices(margins.rows), dtype=torch.int32),
            "labels": torch.tensor(margins.labels, dtype=torch.int32),
            "margins": torch.tensor(margins.scores),
        }
        save_tensors(self.get_margins_path(round_index, fold_index), tensors, _encode_log(log))

    def load_margins(
        self, round_index: int, fold_index: int, table: PairTable
    ) -> tuple[Predictions, TrainingLog]:
        tensors, log = load_tensors(self.get_margins_path(round_index, fold_index))
        pairs, labels = (tensors[key].numpy().astype(np.int64) for key in ("pairs", "labels"))
        margins = Predictions(table.find_rows(pairs), labels, tensors["margins"].numpy())
        history = [Checkpoint(x["step"], x["loss"], x["dev"]) for x in log["history"]]
        return margins, TrainingLog(log["seconds"], history)

    def save_statistics(
        self, round_index: int, statistics: Sequence[dict[str, LabelStatistics]]
    ) -> None:
        data = [
            {
                label: {
                    "precision": x.precision,
                    "recall": x.recall,
                    "support": x.support,
                    "given": x.given,
                }
                for label, x in fold.items()
            }
            for fold in statistics
        ]
        write_json(self.get_statistics_path(round_index), data)

    def load_statistics(self, round_index: int) -> list[dict[str, LabelStatistics]]:
        return [
            {
                label: LabelStatistics(x["precision"], x["recall"], x["support"], x["given"])
                for label, x in fold.items()
            }
            for fold in read_run_file(self.get_statistics_path(round_index))
        ]

    def save_selections(self, round_index: int, selections: Sequence[FoldSelection]) -> None:
        data = [
            {
                "mu": fold.keep_probabilities,
                "proposed": fold.proposed_counts,
                "kept": _encode_triples(fold.kept),
                "withdrawn": [[t.doc, t.head, t.label, t.tail] for t in fold.withdrawn],
                "distant": _encode_triples(fold.distant_scores),
            }
            for fold in selections
        ]
        write_json(self.get_selections_path(round_index), data, indent=None)

    def load_selections(self, round_index: int) -> list[FoldSelection]:
        return [
            FoldSelection(
                keep_probabilities=fold["mu"],
                proposed_counts=fold["proposed"],
                kept=_decode_triples(fold["kept"]),
                withdrawn=[
                    Triple(doc, head, label, tail) for doc, head, label, tail in fold["withdrawn"]
                ],
                distant_scores=_decode_triples(fold.get("distant", [])),  # Format 1 has none.
            )
            for fold in read_run_file(self.get_selections_path(round_index))
        ]

    def save_model(
        self,
        model: ModelId,
        state: ModelState,
        log: TrainingLog,
        *,
        label_count: int,
        scores: Scores,
    ) -> None:
        """The result's `seconds` include those of the round's fold models."""
        save_model_state(self.get_weights_path(model), state)
        path = self.get_result_path(model)
        fold_seconds = sum(
            read_run_file(fold)["seconds"] for fold in path.parent.glob("fold-*.json")
        )
        encoded_log = _encode_log(log._replace(seconds=log.seconds + fold_seconds))
        write_json(
            path, {"round": model.round_index, **encoded_log, "n_labels": label_count, **scores}
        )
        get_checkpoint_path(path).unlink(missing_ok=True)

    def load_result(self, model: ModelId) -> RoundResult:
        data = read_run_file(self.get_result_path(model))
        del data["history"]
        return cast(RoundResult, data)

    def load_final_loss(self, model: ModelId) -> float:
        return read_run_file(self.get_result_path(model))["history"][-1]["loss"]

    def read_manifest(self) -> tuple[int, dict[str, Any]]:
        """Return the run's format version and its settings by their dotted names."""
        if not self.manifest.exists():
            raise CastError(f"{self.path} is not a run directory: it has no run.json.")
        manifest = read_run_file(self.manifest)
        check_format_version(self.path, manifest["version"], FORMAT_VERSION)
        return manifest["version"], manifest["settings"]

    def write_manifest(self, settings: dict[str, Any]) -> None:
        write_json(self.manifest, {"version": FORMAT_VERSION, "settings": settings})

    def read_finished_rounds(self) -> list[RoundResult]:
        """Return `rounds.json`. Raise `CastError` if the run has not finished."""
        if not (self.rounds.exists() and self.corpus.exists()):
            raise CastError(
                f"The run in {self.path} has not finished. Repeat its `train` command to continue."
            )
        return read_run_file(self.rounds)

    def get_published_model(self) -> ModelId | None:
        """Return the model that `model-best` holds, if it exists."""
        if not self.model_meta.exists():
            return None
        meta = read_run_file(self.model_meta)
        return ModelId(meta["cast_round"], meta["cast_fine_tuned"])

    def read_raw_text_dev_scores(self) -> Scores | None:
        """Return the scores of `model-best` from raw text, if they have been measured."""
        scores = read_run_file(self.model_meta)["performance"]
        return scores if "mention_f" in scores else None


def get_checkpoint_path(result_path: Path) -> Path:
    """Return where a training run saves its progress until it has written `result_path`."""
    return result_path.with_suffix(".state")


def save_model_state(path: Path, state: ModelState) -> None:
    tensors = {f"head.{key}": values for key, values in state.weights.items()}
    tensors |= {f"encoder.{key}": values for key, values in state.encoder_weights.items()}
    save_tensors(path, tensors, {"decoder": state.decoder_parameters})


def load_model_state(path: Path) -> ModelState:
    tensors, metadata = load_tensors(path)
    weights, encoder_weights = (
        {key.removeprefix(prefix): x for key, x in tensors.items() if key.startswith(prefix)}
        for prefix in ("head.", "encoder.")
    )
    if "decoder" not in metadata:  # Format 1.
        metadata["decoder"] = migrate_decoder(metadata["calibration"], metadata.get("rules"))
    return ModelState(weights, encoder_weights, metadata["decoder"])


def read_run_file(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise CastError(
            f"{path} is damaged ({error}). Delete its round and later ones, and train again."
        ) from None


def _encode_log(log: TrainingLog) -> dict[str, Any]:
    history = [{"step": x.step, "loss": x.loss, "dev": x.selection_score} for x in log.checkpoints]
    return {"seconds": log.seconds, "history": history}


def _encode_triples(triples: ScoredTriples) -> list[list]:
    return [[t.doc, t.head, t.label, t.tail, score] for t, score in triples.items()]


def _decode_triples(rows: list[list]) -> ScoredTriples:
    return {Triple(doc, head, label, tail): score for doc, head, label, tail, score in rows}
