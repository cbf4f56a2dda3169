"""Train one preset on each corpus of the quality suite, and write the table of its scores.

python benchmarks/suite.py output/ --source path/to/corpora
python benchmarks/suite.py output/ --source path/to/corpora --rows conll04 --split dev --seeds 0 1 2

The same command continues where it stopped. Choose settings with `--split dev`, and report on test.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import spacy_cast
from spacy_cast.cli.console import open_console
from spacy_cast.cli.options import configure_runtime
from spacy_cast.corpora.template import get_template_directory
from spacy_cast.metrics.scores import Scores
from spacy_cast.util.atomic import write_json, write_text

DETECTOR_KEY = "components.cast_relations.model.detector"
COLUMNS = {
    "Missing, %": ("run", "missing_fraction"),
    "Round 0": ("run", "baseline_f"),
    "Gold F1": ("gold", "rel_f"),
    "Raw F1": ("raw", "rel_f"),
    "Exact F1": ("raw", "rel_exact_f"),
    "Mention F1": ("raw", "mention_f"),
    "Entity F1": ("raw", "entity_f"),
}


@dataclass(frozen=True)
class Row:
    """dev_corpus: Has the complete dev set for `--split dev`, if that is not `corpus`."""

    corpus: str
    overrides: dict[str, Any] = field(default_factory=dict)
    has_raw_text_task: bool = True
    dev_corpus: str | None = None


ROWS = {
    "conll04": Row("conll04"),
    "conll04-undeclared": Row("conll04", {"cast.dev_complete": False}),
    "conll04-thinned": Row("conll04-thinned", dev_corpus="conll04"),
    "docred-300": Row("docred-300", dev_corpus="docred"),
    "docred-600": Row("docred-600"),
    "bc5cdr": Row("bc5cdr"),
    "bc5cdr-undeclared": Row("bc5cdr", {"cast.dev_complete": False}),
    "semeval": Row("semeval", {DETECTOR_KEY: None}, has_raw_text_task=False),
    "nerel": Row("nerel", {"nlp.lang": "ru"}),
    "chemdisgene-small": Row("chemdisgene-small"),
    "docred-incomplete-dev": Row("docred-incomplete-dev", dev_corpus="docred"),
    "docred": Row("docred"),
}


def prepare_corpus(name: str, arguments: argparse.Namespace) -> Path:
    directory = arguments.output / "corpus" / name
    if not (directory / "test.spacy").exists():
        command = [sys.executable, "-m", "spacy_cast", "prepare", name, directory]
        command += ["--catalog", arguments.catalog, "--source", arguments.source]
        subprocess.run(command, check=True)
    return directory


def score_row(name: str, seed: int, arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the scores of one run. `train` rejects a directory that holds other settings."""
    row, directory = ROWS[name], arguments.output / f"{name}-seed{seed}"
    corpus = prepare_corpus(row.corpus, arguments)
    with open_console() as callbacks:
        result = spacy_cast.train(
            arguments.config,
            corpus / "train.spacy",
            corpus / "dev.spacy",
            output_directory=directory,
            overrides=row.overrides | arguments.overrides | {"system.seed": seed},
            callbacks=callbacks,
        )
        model = f"round-{result.best_round}"
        if result.nlp.meta["cast_fine_tuned"]:
            model += "/fine-tuned"
        path = directory / model / f"suite-{arguments.split}.json"
        if not path.exists():
            if arguments.split == "dev" and row.dev_corpus:
                corpus = prepare_corpus(row.dev_corpus, arguments)
            gold = corpus / f"{arguments.split}.spacy"
            gold_scores = spacy_cast.evaluate(result.nlp, gold, analyze=True, callbacks=callbacks)
            scores = {"gold": gold_scores, "run": summarize_run(result.nlp.meta, gold_scores)}
            if row.has_raw_text_task:
                scores["raw"] = spacy_cast.evaluate(
                    result.nlp, gold, end_to_end=True, callbacks=callbacks
                )
            write_json(path, scores)
    return json.loads(path.read_bytes())


def summarize_run(meta: dict[str, Any], scores: Scores) -> dict[str, float]:
    """Return round 0's F1 on the corpus of `scores`, and the estimate of the missing labels."""
    summary = {"baseline_f": scores["rel_f"]}
    if comparison := scores.get("comparison"):
        summary["baseline_f"] = comparison["metrics"]["f"]["baseline"]["value"]
    if estimate := meta.get("cast_missing_labels"):
        summary["missing_fraction"] = estimate["overall"]["fraction"]
    return summary


def format_row(name: str, runs: list[dict[str, Any]]) -> str:
    cells = []
    for condition, key in COLUMNS.values():
        values = [100 * run[condition][key] for run in runs if key in run.get(condition, ())]
        deviation = f" ± {stdev(values):.1f}" if len(values) > 1 else ""
        cells.append(f"{fmean(values):.1f}{deviation}" if values else "-")
    return f"| `{name}` | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "--source", type=Path, default=Path("assets"), help="has the corpora's files"
    )
    parser.add_argument(
        "--catalog", type=Path, default=get_template_directory() / "assets/corpora.yml"
    )
    parser.add_argument("--config", default="fast", help="a preset's name or a path")
    parser.add_argument("--overrides", type=json.loads, default={}, help="as a JSON object")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--gpu-id", type=int, default=-1, help="the GPU to use; -1 is the CPU")
    arguments = parser.parse_args()
    configure_runtime(arguments.gpu_id, code=None)
    lines = [f"| Corpus | {' | '.join(COLUMNS)} |", "|---" * (1 + len(COLUMNS)) + "|"]
    for name in arguments.rows:
        lines.append(
            format_row(name, [score_row(name, seed, arguments) for seed in arguments.seeds])
        )
        write_text(arguments.output / f"table-{arguments.split}.md", "\n".join(lines) + "\n")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
