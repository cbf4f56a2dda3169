"""What each process of `speed.py` runs. Imports are lazy, so that each times only its own.

A process reads pickled (method name, arguments) from stdin, and writes each result to stdout.
`PipelineRunner` also runs on release 0.1.0, apart from its encoder-only mode.
"""

import contextlib
import io
import json
import logging
import os
import pickle
import random
import resource
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal
from unittest import mock

MODEL_KEY = "components.cast_relations.model"
READY_MODEL = "docred"
REPETITION_COUNT = 3
os.environ.update(
    TRANSFORMERS_VERBOSITY="error", HF_HUB_DISABLE_PROGRESS_BARS="1", TQDM_DISABLE="1"
)
logging.disable(logging.WARNING)

type PredictionMode = Literal["nlp(text)", "nlp.pipe", "predict", "encoder"]
type RelationSet = set[tuple[int, int, str, int]]  # document index, head, label, tail


class Runner:
    """One implementation, with the inputs that `InputWriter` wrote to `directory`."""

    def __init__(self, directory: Path, gpu_id: int):
        self.directory, self.gpu_id, self.uses_gpu = directory, gpu_id, gpu_id >= 0

    def get_peak_memory(self) -> int:
        """Return the peak bytes of the GPU if one is used, and otherwise of this process."""
        import torch

        if self.uses_gpu:
            return torch.cuda.max_memory_allocated(self.gpu_id)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 2**10


class ImportRunner(Runner):
    """Only imports the libraries."""

    def __init__(self, directory: Path, gpu_id: int):
        import spacy  # noqa: F401
        from transformers import AutoModel, AutoTokenizer, PreTrainedModel  # noqa: F401

        super().__init__(directory, gpu_id)


class InputWriter(Runner):
    def write_inputs(self, corpora_directory: Path, counts: dict[str, int], encoder: str) -> None:
        """Write the sampled documents, and one untrained model for ATLOP and `paper.cfg`.

        counts: By the kind of input; for prediction, in each repetition.
        """
        from spacy_cast import read_docs, write_docs

        paths = {"docred": "docred/test", "bc5cdr": "bc5cdr/test", "train": "docred/train"}
        docs = {x: list(read_docs(corpora_directory / f"{y}.spacy")) for x, y in paths.items()}
        sentences = (next(doc.sents).as_doc(copy_user_data=True) for doc in docs["docred"])
        docs["sentence"] = [doc for doc in sentences if len(doc._.entities) > 1]
        rng, samples = random.Random(0), {"first": docs["sentence"][:1]}
        for kind in ("docred", "bc5cdr", "sentence"):
            sample = rng.sample(docs[kind], counts[kind] * REPETITION_COUNT)
            samples |= {f"{kind}-{i}": sample[i::REPETITION_COUNT] for i in range(REPETITION_COUNT)}
        samples |= {x: rng.sample(docs["train"], counts[x]) for x in ("train-fast", "train-paper")}
        samples["dev"] = [min((doc for doc in docs["docred"] if doc._.relations), key=len)]
        for name, sample in samples.items():
            write_docs(sample, self.directory / f"{name}.json", "docred")
            lines = (json.dumps({"text": doc.text}) + "\n" for doc in sample)
            (self.directory / f"{name}.jsonl").write_text("".join(lines))
        self._write_paper_model(encoder, docs["train"], samples["docred-0"][:2])

    def _write_paper_model(self, encoder: str, train_docs: list, sample: list) -> None:
        import safetensors.torch
        import spacy
        import torch
        from spacy.training import Example

        from spacy_cast.data.storage import load_record
        from spacy_cast.models.weights import export_weights
        from spacy_cast.pipeline.model import build_vector_source

        overrides = {f"{MODEL_KEY}.name": encoder, "nlp.pipeline": ["cast_relations"]}
        config = spacy.util.load_config(_get_preset_path("paper"), overrides)
        nlp = spacy.util.load_model_from_config(config, auto_fill=True)
        torch.manual_seed(0)
        component = nlp.get_pipe("cast_relations")
        component.initialize(lambda: (Example(doc, doc) for doc in train_docs))
        table = component.build_table(sample, [*map(load_record, sample)])
        logits = component.model.predict(build_vector_source(component.model, table))
        head = component.pair_model
        # As with a trained model, about one pair in twenty gets a label.
        head.bilinear.bias.data[0] += (logits[:, 1:].amax(1) - logits[:, 0]).quantile(0.95)
        nlp.to_disk(self.directory / "model")
        safetensors.torch.save_file(export_weights(head), self.directory / "head.safetensors")
        (self.directory / "meta").mkdir()
        label_ids = {label: index for index, label in enumerate(["Na", *component.labels])}
        (self.directory / "meta/rel2id.json").write_text(json.dumps(label_ids))


class PipelineRunner(Runner):
    """A spacy-cast pipeline from raw text. `model` is a directory or `READY_MODEL`."""

    def __init__(self, directory: Path, gpu_id: int, model: str, overrides: dict[str, Any]):
        import spacy

        import spacy_cast

        super().__init__(directory, gpu_id)
        if self.uses_gpu:
            spacy.require_gpu(gpu_id)
        load = spacy_cast.load if model == READY_MODEL else spacy.load
        self.nlp = load(model, config=overrides)

    def time_prediction(self, path: Path, mode: PredictionMode) -> tuple[float, RelationSet]:
        path = path.with_suffix(".jsonl")
        texts = [json.loads(line)["text"] for line in path.read_text().splitlines()]
        if mode == "encoder":
            return self._time_encoder(texts), set()
        start_time = time.perf_counter()
        if mode == "predict":  # Includes reading and writing, but not loading the pipeline.
            with mock.patch("spacy.load", return_value=self.nlp):
                _run_command("predict", "model", path, path.with_suffix(".output.jsonl"))
        else:
            list(self.nlp.pipe(texts) if mode == "nlp.pipe" else map(self.nlp, texts))
        return time.perf_counter() - start_time, set()

    def time_training(self, path: Path, *options: object) -> float:
        """Return the seconds of `train` for round 0 of the default preset, with an empty cache."""
        start_time = time.perf_counter()
        self._train(
            "fast", path, "--cast.fit.min_steps", 1, "--cast.dev_complete", "true", *options
        )
        return time.perf_counter() - start_time

    def _train(self, preset: str, path: Path, *options: object) -> Path:
        output_directory = self.directory / f"run-{os.getpid()}"
        os.environ["SPACY_CAST_CACHE"] = str(self.directory / f"cache-{os.getpid()}")
        _run_command(
            *("train", _get_preset_path(preset), "--output", output_directory),
            *("--paths.train", path, "--paths.dev", self.directory / "dev.json"),
            *("--nlp.pipeline", '["cast_relations"]', "--gpu-id", self.gpu_id),
            *("--cast.rounds", 0, *options),
        )
        return output_directory

    def _time_encoder(self, texts: list[str]) -> float:
        """Run only the layers that the pipeline reads, with its kernels and without padding."""
        import numpy as np
        import torch

        from spacy_cast.encoder.attention import run_transformer
        from spacy_cast.encoder.precision import use_inference_dtype
        from spacy_cast.pipeline.model import get_encoder

        component = self.nlp.get_pipe("cast_relations")
        encoder, windows = get_encoder(component.model), []
        cls_id, sep_id = encoder.tokenizer.cls_token_id, encoder.tokenizer.sep_token_id
        for doc in map(self.nlp.make_doc, texts):
            token_ids, _ = component.feature_extractor.tokenize_doc(doc).tokens
            for start, end in encoder.get_window_ranges([len(token_ids)]):
                windows.append(np.array([[cls_id, *token_ids[start:end], sep_id]]))
        start_time = time.perf_counter()
        with torch.no_grad(), use_inference_dtype(encoder.inference_dtype, encoder.device.type):
            for window in windows:
                inputs = window, np.ones_like(window), encoder.layer_numbers
                vectors, _ = run_transformer(encoder.transformer, *inputs, needs_attention=False)
        vectors.cpu()  # Synchronises with the device.
        return time.perf_counter() - start_time


class PaperRunner(PipelineRunner):
    """`paper.cfg`'s model with gold entities, and with ATLOP's weights and precision."""

    def __init__(self, directory: Path, gpu_id: int, encoder: str):
        overrides = {
            f"{MODEL_KEY}.precision": "auto" if gpu_id >= 0 else "float32",
            "components.cast_relations.threshold_scale": 1.0,
            "components.cast_relations.candidates.max_distance": 512,
        }
        super().__init__(directory, gpu_id, str(directory / "model"), overrides)
        self.encoder = encoder

    def time_prediction(self, path: Path, mode: PredictionMode) -> tuple[float, RelationSet]:
        """The time includes subword tokenisation and storing the relations."""
        from spacy_cast import read_docs
        from spacy_cast.data.storage import load_record

        docs = list(read_docs(path, nlp=self.nlp))
        start_time = time.perf_counter()
        docs = list(self.nlp.pipe(docs) if mode == "nlp.pipe" else map(self.nlp, docs))
        elapsed = time.perf_counter() - start_time
        return elapsed, {
            (index, *relation.key)
            for index, doc in enumerate(docs)
            for relation in load_record(doc).relations
        }

    def time_training(self, path: Path, *options: object) -> float:
        """Return the seconds that `train` reports for one epoch, including its setup."""
        output_directory = self._train(
            *("paper", path, "--encoder", self.encoder, "--cast.fit.epochs", 1),
            *("--cast.fit.mixed_precision", json.dumps(self.uses_gpu), *options),
        )
        return json.loads((output_directory / "rounds.json").read_text())[0]["seconds"]


class AtlopRunner(Runner):
    """The unmodified modules in `source_directory`, with three adaptations to transformers 5."""

    PREDICTION_BATCH_SIZE, TRAINING_BATCH_SIZE = 8, 4  # As in its scripts.

    def __init__(self, directory: Path, gpu_id: int, encoder: str, source_directory: Path):
        import safetensors.torch
        import torch
        from transformers import AutoModel, AutoTokenizer

        super().__init__(directory, gpu_id)
        self.tokenizer = AutoTokenizer.from_pretrained(encoder)
        cls_id, sep_id = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        self.tokenizer.build_inputs_with_special_tokens = lambda ids: [cls_id, *ids, sep_id]
        transformer = AutoModel.from_pretrained(
            encoder, attn_implementation="eager", dtype="float32", use_kernels=False
        )
        transformer.register_forward_hook(
            lambda module, inputs, output: (output.last_hidden_state, output.attentions)
        )

        os.chdir(directory)  # Its modules read meta/rel2id.json at import.
        sys.path.insert(0, str(source_directory))
        from model import DocREModel

        self.labels = list(json.loads(Path("meta/rel2id.json").read_text()))
        config = SimpleNamespace(
            hidden_size=transformer.config.hidden_size,
            num_labels=len(self.labels),
            transformer_type="bert",
            cls_token_id=cls_id,
            sep_token_id=sep_id,
        )
        self.model = DocREModel(config, transformer, num_labels=4)
        weights = {
            key.replace("head", "head_extractor").replace("tail", "tail_extractor"): values
            for key, values in safetensors.torch.load_file("head.safetensors").items()
        }
        assert not self.model.load_state_dict(weights, strict=False).unexpected_keys
        self.device = torch.device(f"cuda:{gpu_id}" if self.uses_gpu else "cpu")
        self.model.to(self.device)

    def time_prediction(self, path: Path, mode: PredictionMode) -> tuple[float, RelationSet]:
        """The time excludes preprocessing and output. `nlp(text)` means batches of one."""
        import torch

        self.model.eval()
        features, outputs = self._read_features(path, with_labels=False), []
        batch_size = 1 if mode == "nlp(text)" else self.PREDICTION_BATCH_SIZE
        start_time = time.perf_counter()
        with torch.no_grad():
            for start in range(0, len(features), batch_size):
                batch = features[start : start + batch_size]
                outputs.append(self._run_model(batch, with_labels=False).cpu())
        elapsed = time.perf_counter() - start_time
        pairs = [(index, *pair) for index, x in enumerate(features) for pair in x["hts"]]
        relations = set()
        for row, label_index in torch.cat(outputs)[:, 1:].nonzero().tolist():
            index, head, tail = pairs[row]
            relations.add((index, head, self.labels[1 + label_index], tail))
        return elapsed, relations

    def time_training(self, path: Path) -> float:
        """Return the seconds of one epoch. PyTorch's AdamW replaces that of transformers 3."""
        import torch

        features, model = self._read_features(path, with_labels=True), self.model.train()
        optimizer = torch.optim.AdamW(model.parameters(), 5e-5, eps=1e-6, weight_decay=0)
        start_time = time.perf_counter()
        for start in range(0, len(features), self.TRAINING_BATCH_SIZE):
            batch = features[start : start + self.TRAINING_BATCH_SIZE]
            loss = self._run_model(batch, with_labels=True)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            model.zero_grad()
        loss.item()  # Synchronises with the device.
        return time.perf_counter() - start_time

    def _run_model(self, batch: list[dict[str, Any]], *, with_labels: bool) -> Any:
        """Return the loss if `with_labels`, and otherwise the predictions."""
        import torch
        from utils import collate_fn

        token_ids, mask, labels, positions, pairs = collate_fn(batch)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.uses_gpu):
            inputs = token_ids.to(self.device), mask.to(self.device)
            return self.model(*inputs, labels if with_labels else None, positions, pairs)[0]

    def _read_features(self, path: Path, *, with_labels: bool) -> list[dict[str, Any]]:
        from prepro import read_docred

        if not with_labels:
            documents = [document | {"labels": []} for document in json.loads(path.read_text())]
            path = path.with_name("unlabelled.json")
            path.write_text(json.dumps(documents))
        with contextlib.redirect_stdout(io.StringIO()):
            return read_docred(path, self.tokenizer)


def serve_requests() -> None:
    """The first request names a `Runner` to create, and the others name its methods."""
    requests, responses = sys.stdin.buffer, os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # Whatever a library prints goes to stderr.
    name, args = pickle.load(requests)
    runner = globals()[name](*args)
    pickle.dump(None, responses)
    while requests.peek(1):
        name, args = pickle.load(requests)
        pickle.dump(getattr(runner, name)(*args), responses)


def _get_preset_path(name: str) -> Path:
    """Return the preset of the checkout that this process imports."""
    import spacy_cast

    return Path(spacy_cast.__file__).parent.parent / f"configs/{name}.cfg"


def _run_command(*args: object) -> None:
    from spacy_cast.cli import app

    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        exit_code = app([str(arg) for arg in args], standalone_mode=False)
    if exit_code:
        raise RuntimeError(f"{args[0]} failed: {output.getvalue()}")


if __name__ == "__main__":
    serve_requests()
