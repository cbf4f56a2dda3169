"""Test F1 with and without a trained pipeline, as a source or as a teacher.

python benchmarks/transfer.py init-from SOURCE corpus/conll04 output/ --documents 100
python benchmarks/transfer.py distill TEACHER corpus/docred output/ --seeds 0

The corpus directory has train.spacy, dev.spacy and test.spacy. Runs in the output are continued.
"""

import argparse
import json
import random
import time
from pathlib import Path
from typing import Any

import spacy
from spacy.language import Language
from spacy.tokens import Doc

import spacy_cast
from spacy_cast.training.config import DISTILLATION_PREFIX, ENCODER_SETTING, INIT_FROM_SETTING
from spacy_cast.training.transfer.source import load_trained_pipeline
from spacy_cast.training.transfer.student import build_student_overrides

TIMED_DOCUMENT_COUNT = 50


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=("init-from", "distill"))
    parser.add_argument("model")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--documents", type=int, help="The size of a random sample of train.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--unlabelled", help="More documents for the teacher to label.")
    parser.add_argument("--overrides", type=json.loads, default={}, help="A JSON object.")
    parser.add_argument("--gpu", action="store_true")
    return parser.parse_args()


def build_variants(arguments: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Return the overrides of the run with the trained pipeline, and of the one without it."""
    if arguments.mode == "init-from":
        return {
            "with-source": arguments.overrides | {INIT_FROM_SETTING: arguments.model},
            "without-source": arguments.overrides,
        }
    student = build_student_overrides({ENCODER_SETTING: arguments.encoder} | arguments.overrides)
    teacher = {
        f"{DISTILLATION_PREFIX}teacher": arguments.model,
        "paths.unlabelled": arguments.unlabelled,
    }
    alone = {key: x for key, x in student.items() if not key.startswith(DISTILLATION_PREFIX)}
    return {"with-teacher": student | teacher, "without-teacher": alone | {"cast.rounds": 0}}


def print_scores(title: str, nlp: Language, test: list[Doc]) -> None:
    gold, raw = (spacy_cast.evaluate(nlp, test, end_to_end=x) for x in (False, True))
    texts, start_time = [doc.text for doc in test[:TIMED_DOCUMENT_COUNT]], time.perf_counter()
    speed = len(list(nlp.pipe(texts))) / (time.perf_counter() - start_time)
    scores = (f"{100 * x:.1f}" for x in (gold["rel_f"], raw["rel_f"], raw["mention_f"]))
    print(f"| {title} | {' | '.join(scores)} | {speed:.1f} |", flush=True)


def main() -> None:
    arguments = parse_arguments()
    if arguments.gpu:
        spacy.require_gpu()
    train, test = (
        list(spacy_cast.read_docs(arguments.corpus / f"{split}.spacy"))
        for split in ("train", "test")
    )
    print("| Run | Gold entities | Raw text | Mentions | Documents/s |\n|---|---|---|---|---|")
    if arguments.mode == "distill":
        print_scores("teacher", load_trained_pipeline(arguments.model), test)
    for seed in arguments.seeds:
        sample = random.Random(seed).sample(train, arguments.documents or len(train))
        for name, overrides in build_variants(arguments).items():
            result = spacy_cast.train(
                "fast",
                sample,
                arguments.corpus / "dev.spacy",
                output_directory=arguments.output / f"{name}-seed{seed}",
                overrides=overrides | {"system.seed": seed},
            )
            print_scores(f"{name}, seed {seed}", result.nlp, test)


if __name__ == "__main__":
    main()
