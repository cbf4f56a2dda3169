"""The speed of trained pipelines, of an earlier release and of the ATLOP authors' code.

pip install opt_einsum ujson   # which their code imports
spacy project run convert . --vars.corpus docred
spacy project run convert . --vars.corpus bc5cdr
python benchmarks/speed.py path/to/ATLOP corpus/ training/model-best

Each implementation runs in its own process, and they alternate on the same documents. With
`--gpu-id`, ATLOP runs in mixed precision, as in its scripts, and the first repetition is a warm-up.
"""

import argparse
import math
import pickle
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import mean
from typing import Any, Self

import speed_sides as sides

ATLOP, PAPER, DEFAULT = "ATLOP's code", "`paper.cfg`", "Default"
INT8, DISTILLED, PREVIOUS = "Default in int8", "Distilled", "Previous release"
INPUT_TITLES = {"docred": "DocRED", "bc5cdr": "BC5CDR", "sentence": "One sentence"}
DOCUMENT_COUNTS = {"docred": 5, "bc5cdr": 2, "sentence": 10, "train-fast": 32, "train-paper": 8}


class Worker:
    """A process of the interpreter `python` that holds `runner_type(*args)`."""

    def __init__(self, runner_type: type[sides.Runner], *args: Any, python: str = sys.executable):
        self.start_time, pipe = time.perf_counter(), subprocess.PIPE
        self._process = subprocess.Popen([python, sides.__file__], stdin=pipe, stdout=pipe)
        self.call_method(runner_type.__name__, *args)

    def call_method(self, name: str, *args: Any) -> Any:
        pickle.dump((name, args), self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.communicate()


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(cells), "|")
    print(flush=True)


def format_time(seconds: float, baseline_seconds: float) -> str:
    return f"{1000 * seconds:,.0f} ms, {baseline_seconds / seconds:.2f}×"


def start_workers(
    args: argparse.Namespace, directory: Path, stack: ExitStack
) -> tuple[dict[str, Worker], dict[str, float]]:
    """Return the workers, and the seconds from each one's start to its first result."""
    runners = {
        ATLOP: (sides.AtlopRunner, args.encoder, args.atlop.resolve()),
        PAPER: (sides.PaperRunner, args.encoder),
        DEFAULT: (sides.PipelineRunner, args.pipeline, {}),
    }
    if args.gpu_id < 0:
        overrides = {f"{sides.MODEL_KEY}.precision": "int8"}
        runners[INT8] = sides.PipelineRunner, args.pipeline, overrides
    if args.distilled:
        runners[DISTILLED] = sides.PipelineRunner, args.distilled, {}
    if args.previous:
        runners[PREVIOUS] = sides.PipelineRunner, sides.READY_MODEL, {}
    workers, start_seconds = {}, {}
    first_request = "time_prediction", directory / "first.json", "nlp(text)"
    for name, (runner_type, *arguments) in runners.items():
        python = str(args.previous / ".venv/bin/python") if name == PREVIOUS else sys.executable
        worker = Worker(runner_type, directory, args.gpu_id, *arguments, python=python)
        workers[name] = stack.enter_context(worker)
        worker.call_method(*first_request)
        start_seconds[name] = time.perf_counter() - worker.start_time
        worker.call_method(*first_request)  # The second call packs the weights.
    workers[DEFAULT].call_method("time_prediction", directory / "first.json", "predict")  # Imports.
    return workers, start_seconds


def compare_predictions(
    workers: dict[str, Worker], directory: Path, counts: dict[str, int], warmup_count: int
) -> None:
    seconds: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    relations: dict[str, set] = defaultdict(set)
    for kind in INPUT_TITLES:
        usual_mode = "nlp(text)" if kind == "sentence" else "nlp.pipe"
        for index in range(sides.REPETITION_COUNT):
            path = directory / f"{kind}-{index}.json"
            for name, worker in workers.items():
                modes = ["nlp.pipe", "nlp(text)", "predict", "encoder"] if name == DEFAULT else [""]
                for mode in modes:
                    elapsed, found = worker.call_method("time_prediction", path, mode or usual_mode)
                    seconds[name, mode, kind].append(elapsed / counts[kind])
                    if kind == "docred":
                        relations[name] |= {(index, *relation) for relation in found}
    means = {case: mean(values[warmup_count:]) for case, values in seconds.items()}
    rows = [
        [f"{name}, `{mode}`" if mode else name]
        + [format_time(means[name, mode, x], means[ATLOP, "", x]) for x in INPUT_TITLES]
        for name, mode in dict.fromkeys(case[:2] for case in means)
    ]
    print_table(["Per text", *INPUT_TITLES.values()], rows)
    theirs, ours = relations[ATLOP], relations[PAPER]
    print(f"Relations: {ATLOP} {len(theirs)}, {PAPER} {len(ours)}, both {len(theirs & ours)}.\n")


def compare_training(workers: dict[str, Worker], directory: Path, counts: dict[str, int]) -> None:
    options = {DEFAULT: [f"--{sides.MODEL_KEY}.detector", "null"]}
    rows = []
    for kind, names in {"train-paper": (ATLOP, PAPER), "train-fast": (PREVIOUS, DEFAULT)}.items():
        path, baseline = directory / f"{kind}.json", None
        for name in filter(workers.__contains__, names):
            elapsed = workers[name].call_method("time_training", path, *options.get(name, ()))
            baseline = baseline or elapsed
            rows.append([name, format_time(elapsed / counts[kind], baseline / counts[kind])])
    print_table(["Training", "Per document"], rows)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("atlop", type=Path, help="a clone of github.com/wzhouad/ATLOP")
    parser.add_argument("corpora", type=Path, help="the directory with docred/ and bc5cdr/")
    parser.add_argument("pipeline", help="a pipeline of the default preset, trained on DocRED")
    parser.add_argument("--distilled", help="a second pipeline")
    parser.add_argument("--previous", type=Path, help="a checkout of 0.1.0, installed in its .venv")
    parser.add_argument("--encoder", default="google-bert/bert-base-cased", help="ATLOP's")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the document counts")
    parser.add_argument("--gpu-id", type=int, default=-1)
    args = parser.parse_args()
    counts = {kind: math.ceil(args.scale * count) for kind, count in DOCUMENT_COUNTS.items()}
    with tempfile.TemporaryDirectory() as directory_name, ExitStack() as stack:
        directory = Path(directory_name)
        with Worker(sides.InputWriter, directory, args.gpu_id) as worker:
            worker.call_method("write_inputs", args.corpora, counts, args.encoder)
        with Worker(sides.ImportRunner, directory, args.gpu_id) as worker:
            start_rows = [["Imports alone", f"{time.perf_counter() - worker.start_time:.1f} s", ""]]
        workers, start_seconds = start_workers(args, directory, stack)
        compare_predictions(workers, directory, counts, warmup_count=0 if args.gpu_id < 0 else 1)
        for name, worker in workers.items():
            peak = worker.call_method("get_peak_memory") / 2**30
            start_rows.append([name, f"{start_seconds[name]:.1f} s", f"{peak:.1f} GB"])
        print_table(["", "Start to first result", "Peak memory"], start_rows)
        compare_training(workers, directory, counts)


if __name__ == "__main__":
    main()
