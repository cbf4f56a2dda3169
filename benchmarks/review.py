"""A simulated review: complete labels give the verdicts on `suggest --sample`, and `merge` follows.

spacy project run cast . --vars.corpus redocred-300
python benchmarks/review.py training path/to/dev_revised.json corpus/redocred-300/train.spacy \
    reviewed.spacy

The verdicts are written beside the merged corpus, with the file extension `.verdicts.csv`.
"""

import argparse
import csv
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from spacy_cast import read_docs
from spacy_cast.cli.output import check_output
from spacy_cast.cli.suggest import merge, suggest
from spacy_cast.data.corpus import Corpus
from spacy_cast.data.records import Record
from spacy_cast.errors import CastError
from spacy_cast.formats.table import write_rows
from spacy_cast.review.tasks import compute_document_key, parse_key


def index_records(path: Path) -> dict[str, Record]:
    """Return the labelled records in `path` by a hash of their text and entity offsets."""
    corpus = Corpus.from_docs(path, read_docs(path))
    return {
        compute_document_key(doc.text, record): record
        for doc, record in zip(corpus.docs, corpus.records, strict=True)
        if record.relations is not None
    }


def answer_rows(sample_path: Path, gold_path: Path) -> Iterator[dict[str, str]]:
    """Yield each row of `sample_path`, accepted if `gold_path` has its relation, else rejected."""
    gold_records = index_records(gold_path)
    with sample_path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            document_key, relation_key = parse_key(row["key"]) or ("", None)
            if document_key not in gold_records:
                raise CastError(
                    f"{gold_path} has no labelled document with the text and the entities of "
                    f"the document {row['document']!r}."
                )
            is_correct = any(r.key == relation_key for r in gold_records[document_key].given)
            yield row | {"verdict": "accept" if is_correct else "reject"}


def simulate_review(arguments: argparse.Namespace) -> None:
    check_output(arguments.output, arguments.gold, arguments.train)
    with TemporaryDirectory() as directory:
        sample_path = Path(directory, "sample.csv")
        suggest(arguments.run, sample_path, sample=arguments.sample, seed=arguments.seed)
        rows = list(answer_rows(sample_path, arguments.gold))
    if not rows:
        raise CastError(f"The run in {arguments.run} has no suggestions.")
    verdicts_path = arguments.output.with_suffix(".verdicts.csv")
    verdicts_path.parent.mkdir(parents=True, exist_ok=True)
    write_rows(list(rows[0]), [list(row.values()) for row in rows], verdicts_path)
    merge(arguments.train, verdicts_path, arguments.output, strict=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run", type=Path, help="A finished run.")
    parser.add_argument("gold", type=Path, help="The training documents with complete labels.")
    parser.add_argument("train", type=Path, help="The run's training corpus.")
    parser.add_argument("output", type=Path, help="The merged corpus: .spacy or .jsonl.")
    parser.add_argument("--sample", type=int, default=200, help="The number of verdicts.")
    parser.add_argument("--seed", type=int, default=0, help="The seed of the sample.")
    try:
        simulate_review(parser.parse_args())
    except CastError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
