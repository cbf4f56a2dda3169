"""CPU time and peak memory of every stage, on a corpus and on one of ten times its size.

python benchmarks/growth.py path/to/train_annotated.json.gz output/ --documents 3053

The input is in DocRED's format, and is repeated where it is too small. The run is the preset `best`
without a dev set, with one round, two folds and one epoch for each model. An encoder's cost per
document is constant, so it is a small random one. Times exclude imports. Needs Linux.
"""

import argparse
import io
import re
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stdout
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import AutoTokenizer, BertConfig, BertModel

from spacy_cast.cli import main as run_main
from spacy_cast.training.opening import open_run
from spacy_cast.training.stages import STAGES
from spacy_cast.util.environment import override_environment
from spacy_cast.util.text_io import read_json_records, write_json_array, write_json_lines

TOKENIZER = "sentence-transformers/all-MiniLM-L6-v2"
WIDTH = 64
FACTOR = 10
DOCUMENTS_PER_TEXT = 4  # `predict` gets this fraction of the corpus as raw text.
MODEL = "components.cast_relations.model"
OVERRIDES = {
    f"{MODEL}.head.hidden": WIDTH,
    f"{MODEL}.detector.hidden": WIDTH,
    f"{MODEL}.detector.max_steps": 10**9,
    "cast.rounds": 1,
    "cast.folds": 2,
    "cast.fit.learn_rate": 0.01,
    f"{MODEL}.detector.learn_rate": 0.01,
} | {
    f"{section}.{name}": 1
    for section in (f"{MODEL}.detector", "cast.fit", "cast.fine_tune")
    for name in ("epochs", "min_steps")
}


class Usage(NamedTuple):
    cpu_seconds: float
    peak_bytes: int


type UsageByStage = dict[str, Usage]


@contextmanager
def record_usage(usages: UsageByStage, name: str) -> Iterator[None]:
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak resident size.
    start_time = time.process_time()
    yield
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    usages[name] = Usage(time.process_time() - start_time, 1024 * int(kilobytes))


def call_in_child[Result](function: Callable[..., Result], *args: object) -> Result:
    """A forked process has the imports, but none of the memory of an earlier stage."""
    with ProcessPoolExecutor(1, get_context("fork")) as executor:
        return executor.submit(function, *args).result()


def save_encoder(path: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
    tokenizer.save_pretrained(path)
    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "vocab_size": len(tokenizer)}
    BertModel(BertConfig(num_hidden_layers=1, num_attention_heads=1, **sizes)).save_pretrained(path)


def generate_documents(source: Path) -> Iterator[dict]:
    """Each copy has another title and last sentence, so that it has its own cache file."""
    for index in count():
        for document in read_json_records(source):
            title, sentences = document["title"], document["sents"]
            yield document | {"title": f"{index} {title}", "sents": [*sentences, [str(index), "."]]}


def write_inputs(source: Path, document_count: int, directory: Path) -> None:
    directory.mkdir()
    write_json_array(islice(generate_documents(source), document_count), directory / "corpus.json")
    documents = islice(generate_documents(source), document_count // DOCUMENTS_PER_TEXT)
    texts = ({"text": " ".join(word for s in x["sents"] for word in s)} for x in documents)
    write_json_lines(texts, directory / "texts.jsonl")


def measure_command(name: str, *args: object) -> UsageByStage:
    usages: UsageByStage = {}
    sys.argv = ["spacy-cast", name.split()[0], *map(str, args)]
    with record_usage(usages, name), redirect_stdout(io.StringIO()):
        try:
            run_main()
        except SystemExit as error:
            if error.code:
                raise
    return usages


def measure_training(directory: Path, encoder: Path) -> UsageByStage:
    usages: UsageByStage = {}
    overrides = OVERRIDES | {f"{MODEL}.name": str(encoder)}
    with override_environment({"SPACY_CAST_CACHE": str(directory / "cache")}), ExitStack() as stack:
        with record_usage(usages, "train: open_run"):
            corpus, output = directory / "corpus.spacy", directory / "run"
            run = stack.enter_context(open_run("best", output, train=corpus, overrides=overrides))
        for stage in STAGES:
            with record_usage(usages, f"train: {stage.__name__}"):
                stage(run)
    return usages


def measure_stages(directory: Path, encoder: Path, model: Path) -> UsageByStage:
    """model: For `predict`. It is the same at both sizes, as its mentions determine the cost."""
    corpus, run = directory / "corpus.spacy", directory / "run"
    calls = [
        (measure_command, "convert", directory / "corpus.json", corpus),
        (measure_command, "convert --split", corpus, directory / "parts", "--split", "70,15,15"),
        (measure_training, directory, encoder),
        (measure_command, "suggest", run, directory / "suggestions.csv"),
        (measure_command, "report", run, "--output", directory / "report.html"),
        (measure_command, "predict", model, directory / "texts.jsonl", directory / "output.jsonl"),
    ]
    return {name: usage for call in calls for name, usage in call_in_child(*call).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--documents", type=int, default=3053, help="The smaller size.")
    args = parser.parse_args()
    encoder, sizes = args.output_directory / "encoder", [FACTOR * args.documents, args.documents]
    call_in_child(save_encoder, encoder)
    model, results = args.output_directory / f"{sizes[0]}/run/model-best", []
    for size in sizes:
        directory = args.output_directory / str(size)
        write_inputs(args.source, size, directory)
        results.append(measure_stages(directory, encoder, model))
    print(f"| Stage | {sizes[1]:,} documents | {sizes[0]:,} documents | Time ratio |")
    print("|---|---|---|---|")
    for name, large in results[0].items():
        small = results[1][name]
        cells = [f"{x.cpu_seconds:.1f} s, {x.peak_bytes / 1e6:,.0f} MB" for x in (small, large)]
        print(f"| {name} | {' | '.join(cells)} | {large.cpu_seconds / small.cpu_seconds:.1f} |")


if __name__ == "__main__":
    main()
