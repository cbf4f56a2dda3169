"""The `suggest` and `merge` commands."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from ..errors import CastError
from .options import From, Lang, Negative, Strict, parse_list
from .output import check_output, print_notes, save_docs

_DEFAULT_TOP = 1000


def suggest(
    run: Annotated[Path, typer.Argument(metavar="DIR", help="A finished run.")],
    target: Annotated[
        Path, typer.Argument(metavar="OUT", help=".csv, .jsonl (Prodigy) or .json (Label Studio).")
    ],
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"Write the N best. The default is {_DEFAULT_TOP}."),
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Write a random sample of N, stratified by label and score."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The random seed of --sample.")] = 0,
    to: Annotated[str | None, typer.Option(help="csv, prodigy, label-studio or doccano.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace OUT if it exists.")] = False,
) -> None:
    """List the relations that the annotators most likely missed: the best, or a sample."""
    from ..review.label_config import create_label_config
    from ..review.suggestions import rank_suggestions, read_corpus_labels, sample_suggestions
    from ..review.tasks import get_task_format, write_suggestions
    from ..util.atomic import write_text

    if top is not None and sample is not None:
        raise CastError(f"--top {top} and --sample {sample} are mutually exclusive. Use one.")
    check_output(target)
    if target.exists() and not force:
        raise CastError(
            f"{target} exists, and may hold verdicts. Name another file, or use --force."
        )
    format_name = get_task_format(target, to)
    if sample is None:
        suggestions = rank_suggestions(run, top or _DEFAULT_TOP)
    else:
        suggestions = sample_suggestions(run, sample, seed)
    label_config = None
    if format_name == "label-studio":
        label_config = create_label_config(suggestions, read_corpus_labels(run))
    write_suggestions(suggestions, target, format_name)
    print(f"Wrote {len(suggestions):,} suggestions to {target}.")
    if sample is not None and len(suggestions) < sample:
        print(f"These are all of the run's suggestions: it has fewer than --sample {sample}.")
    # A pipe or a device has no directory for a second file, and /dev/stdout is a link.
    if label_config and target.is_file():
        tasks_path = target.resolve() if target.is_symlink() else target
        config_path = tasks_path.with_suffix(".label-config.xml")
        write_text(config_path, label_config)
        print(f"Wrote {config_path}. Paste it into Label Studio's Labeling Interface, under Code.")


def merge(
    source: Annotated[Path, typer.Argument(metavar="CORPUS", help="The training corpus.")],
    reviewed: Annotated[Path, typer.Argument(help="Suggestions with a reviewer's verdicts.")],
    target: Annotated[Path, typer.Argument(metavar="OUT", help="A .spacy or .jsonl file.")],
    run: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Add this run's reviewed unlabelled or distant documents."
        ),
    ] = None,
    from_: From = None,
    negative: Negative = None,
    lang: Lang = "en",
    strict: Strict = False,
) -> None:
    """Add reviewed suggestions to a corpus. Rejected ones stay rejected in later training."""
    from ..formats import create_blank_pipeline, read_docs
    from ..formats.registry import get_writer
    from ..review.merge import add_reviewed_documents, merge_verdicts, read_verdicts
    from ..training.run_directory import RunDirectory

    check_output(target, source, reviewed)
    if get_writer(target).name not in ("spacy", "jsonl"):
        raise CastError(f"{target}: only .spacy and .jsonl can hold rejected relations.")
    verdicts, negative_labels = read_verdicts(reviewed), parse_list(negative)
    corpus_notes, review_notes = Counter[str](), Counter[str]()
    nlp = create_blank_pipeline(lang)
    docs = read_docs(
        source, from_, nlp=nlp, negative=negative_labels, notes=corpus_notes, strict=strict
    )
    if run is not None:
        directory = RunDirectory(run)
        directory.read_manifest()  # Raises CastError for another directory.
        docs = iter(add_reviewed_documents(docs, verdicts, directory.load_extra_shards(nlp.vocab)))
    merged = merge_verdicts(
        docs, verdicts, review_notes, negative_labels=negative_labels, strict=strict
    )
    save_docs(merged, target)
    print_notes(corpus_notes)
    print_notes(review_notes, "Of the suggestions")
