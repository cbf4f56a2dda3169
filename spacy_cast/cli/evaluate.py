"""The commands `evaluate` and `score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import CastError
from ..util.atomic import write_json
from .options import Code, GpuId, Model, Strict, configure_runtime, load_pipeline, parse_list
from .output import check_output

if TYPE_CHECKING:
    from ..metrics.scores import Scores

Gold = Annotated[Path, typer.Argument(help="The corpus with the true relations.")]
Train = Annotated[Path | None, typer.Option(help="The training corpus, for Ign F1.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="JSON file for the scores.")]
Frequent = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="The frequent labels; by default train's ten most common."),
]


def evaluate(
    model: Model,
    gold: Gold,
    train: Train = None,
    output: Output = None,
    end_to_end: Annotated[
        bool, typer.Option("--end-to-end", help="Start from raw text, not from the gold entities.")
    ] = False,
    frequent: Frequent = None,
    errors: Annotated[
        Path | None,
        typer.Option(help="A .csv or .html file for each false positive and false negative."),
    ] = None,
    analyze: Annotated[
        bool,
        typer.Option(
            "--analyze",
            help="Add what `report` shows: reliability, confusion, errors by stage and, for a "
            "run's model-best with gold entities, the comparison with round 0.",
        ),
    ] = False,
    gpu_id: GpuId = -1,
    code: Code = None,
    strict: Strict = False,
) -> None:
    """Score a pipeline on a labelled corpus."""
    from ..reporting.error_list import check_error_path, write_errors
    from ..training.api import evaluate_source
    from .console import open_console

    check_output(output, gold, train, code, Path(model))
    if errors:
        check_error_path(errors)
        check_output(errors, gold, train, code, Path(model))
        if output and output.resolve() == errors.resolve():
            raise CastError(f"--output and --errors both name {errors}. Name two files.")
    configure_runtime(gpu_id, code)
    with open_console() as callbacks:
        evaluation = evaluate_source(
            load_pipeline(model),
            gold,
            end_to_end=end_to_end,
            train=train,
            frequent=parse_list(frequent),
            analyze=analyze,
            strict=strict,
            callbacks=callbacks,
        )
    _report_scores(evaluation.scores, output)
    if errors:
        print(f"Wrote {write_errors(evaluation, errors):,} errors to {errors}.")


def score(
    predictions: Annotated[Path, typer.Argument(help="A corpus, or a DocRED submission.")],
    gold: Gold,
    train: Train = None,
    output: Output = None,
    frequent: Frequent = None,
    strict: Strict = False,
) -> None:
    """Score a file of predictions."""
    from ..formats import create_blank_pipeline
    from ..formats.predictions import read_predictions
    from ..training.corpora import read_corpus
    from ..training.evaluation import build_evaluator
    from .console import open_console

    check_output(output, predictions, gold, train)
    nlp = create_blank_pipeline("en")
    with open_console():
        corpus = read_corpus(gold, nlp, name="gold", strict=strict)
        train_corpus = (
            None if train is None else read_corpus(train, nlp, name="train", strict=strict)
        )
    predicted = read_predictions(predictions, gold, corpus.docs)
    undirected = {label for record in (*predicted, *corpus.records) for label in record.undirected}
    evaluator = build_evaluator(corpus.canonicalize(undirected), train_corpus, parse_list(frequent))
    _report_scores(evaluator.score_records(predicted), output)


def _report_scores(scores: Scores, output: Path | None) -> None:
    from ..reporting.conclusion import draw_conclusion
    from ..reporting.tables import format_scores

    print(f"Scores with {'gold' if scores['rel_gold_entities'] else 'predicted'} entities:")
    print(format_scores(scores))
    if comparison := scores.get("comparison"):
        conclusion = draw_conclusion(comparison)
        print(f"Compared with round 0: {conclusion.outcome}. {conclusion.evidence}")
    if output:
        write_json(output, scores)
        print(f"Wrote {output}.")
