"""Dev F1 of each pair layer and loss, after short fine-tuning on the frozen encoder's vectors.

python benchmarks/last_fit.py configs/fast.cfg corpus/docred training/ ROUND

Each variant starts from the head and the labels of that round. The run directory is only read.
"""

import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from spacy_cast import Callbacks
from spacy_cast.models.ensemble import get_first_member
from spacy_cast.models.targets import Targets
from spacy_cast.models.weights import export_weights
from spacy_cast.training.config import load_training_config
from spacy_cast.training.corpora import load_training_corpora
from spacy_cast.training.initialization import InitializedPipeline
from spacy_cast.training.loop import TrainingTask
from spacy_cast.training.run import Run
from spacy_cast.training.run_directory import ModelId, RunDirectory, load_model_state
from spacy_cast.training.self_training.steps import load_labels
from spacy_cast.training.settings import OptimizationSettings

LAYER_KEY = "components.cast_relations.model.head.layer"
VARIANTS = {
    "No layer": {LAYER_KEY: None},
    "Focal loss": {
        LAYER_KEY: None,
        "cast.loss.@misc": "spacy_cast.AdaptiveFocalLoss.v1",
        "cast.loss.unlabelled": 0.25,
    },
    **{
        name: {LAYER_KEY: {"@misc": f"spacy_cast.{name}.v1"}}
        for name in ("Triangles", "AxialAttention", "UNet")
    },
}
SETTINGS = OptimizationSettings(
    epochs=4, checkpoints=1, batch_size=8, learn_rate=1e-3, weight_decay=0.2, mixed_precision=True
)


def build_task(run: Run, round_index: int) -> TrainingTask:
    """Return a task that continues the head of `round_index`, with a new pair layer."""
    architecture, data = run.trainer.architecture, run.trainer.data
    state = load_model_state(run.directory.get_weights_path(ModelId(round_index)))
    weights = export_weights(architecture.build_pair_model(architecture.shape))
    trained = get_first_member(state.weights)
    weights |= {key: values for key, values in trained.items() if "layer" not in key.split(".")}
    records = load_labels(run, round_index).records
    return TrainingTask(
        document_indices=np.arange(len(records)),
        targets=Targets(data.train, data.decoder.schema.labels, records),
        settings=SETTINGS,
        rng=run.create_rng("last"),
        initial_state=replace(state, weights=weights),
    )


def main(config_path: str, corpus_directory: str, run_directory: str, round_index: str) -> None:
    paths = {f"paths.{split}": f"{corpus_directory}/{split}.spacy" for split in ("train", "dev")}
    directory = RunDirectory(Path(run_directory))
    for title, overrides in VARIANTS.items():
        # Not `open_run`, which rejects settings that differ from the directory's.
        config = load_training_config(config_path, paths | overrides)
        load_corpora = partial(load_training_corpora, config, None, None, strict=False)
        pipeline = InitializedPipeline(config, load_corpora)
        run = Run(config, pipeline, directory, callbacks=Callbacks(), executor=None)
        trainer, task = run.trainer, build_task(run, int(round_index))
        trainer.fill_cache()
        start_time = time.perf_counter()
        state, _ = trainer.train(task, lambda step_count: None)
        _, predictions = trainer.fit_decoder(state)
        f1 = trainer.data.evaluator.score_triples(predictions.keys())["rel_f"]
        print(f"| {title} | {f1:.2%} | {time.perf_counter() - start_time:.0f} s |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
