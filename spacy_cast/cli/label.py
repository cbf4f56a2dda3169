from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from .options import From, Lang, Negative, Strict, To, parse_list
from .output import check_output, print_notes, save_docs, writes_directory


def label(
    texts: Annotated[Path, typer.Argument(metavar="TEXTS", help="A text, directory or corpus.")],
    facts: Annotated[
        Path, typer.Argument(metavar="FACTS", help="A CSV or TSV with head, label and tail.")
    ],
    target: Annotated[Path, typer.Argument(metavar="OUT", help="A .spacy or .jsonl to write.")],
    from_: From = None,
    to: To = None,
    negative: Negative = None,
    lang: Lang = "en",
    ignore_case: Annotated[
        bool,
        typer.Option("--ignore-case", help="Also find a capitalised one-word name in lower case."),
    ] = False,
    strict: Strict = False,
) -> None:
    """Label texts with the facts of a table, and report the coverage. The labels are distant."""
    from ..corpora.distant.alignment import FactAligner
    from ..corpora.distant.table import FactTable
    from ..formats import create_blank_pipeline, read_docs
    from ..formats.facts import read_facts
    from ..reporting.coverage import describe_coverage
    from .progress import create_progress_bar

    check_output(target, texts, facts, allow_directory=writes_directory(to))
    nlp, text_notes, fact_notes = create_blank_pipeline(lang), Counter[str](), Counter[str]()
    docs = read_docs(
        texts, from_, nlp=nlp, negative=parse_list(negative), notes=text_notes, strict=strict
    )
    rows = create_progress_bar("facts", iterable=read_facts(facts, fact_notes, strict))
    table = FactTable(rows, fact_notes)
    print_notes(fact_notes, f"In reading {facts}")
    aligner = FactAligner(table, nlp, ignore_case=ignore_case)
    try:
        labelled = aligner.label_docs(docs, f"{facts} and {texts}")
        save_docs(create_progress_bar("documents", iterable=labelled), target, to)
        print("\n".join(describe_coverage(table, aligner.coverage)))
    finally:  # The notes can explain why nothing matches.
        print_notes(text_notes, f"In reading {texts}")
        print_notes(aligner.coverage.notes, "In aligning")
