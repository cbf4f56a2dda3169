"""Replace a corpus's labels by one table of all its facts, and measure the aligned labels.

python benchmarks/fact_table.py corpus/bc5cdr/train.spacy output/

This writes facts.csv (by entity id), texts.spacy (with the entities only), and the result of
`spacy-cast label` on them, under the name of the corpus.
"""

import sys
from pathlib import Path

from spacy_cast import read_docs, write_docs
from spacy_cast.cli.label import label
from spacy_cast.cli.output import check_output
from spacy_cast.corpora.sampling import update_records
from spacy_cast.data.corpus import Corpus
from spacy_cast.formats.table import write_rows


def list_facts(corpus: Corpus) -> list[tuple[str, str, str]]:
    """Return the distinct given relations between entities that have an id."""
    facts = set()
    for record in corpus.records:
        ids = [entity.id or "" for entity in record.entities or ()]
        facts |= {(ids[r.head], r.label, ids[r.tail]) for r in record.given}
    return sorted(filter(all, facts))


def collect_keys(corpus: Corpus) -> set[tuple]:
    return {(index, r.key) for index, record in enumerate(corpus.records) for r in record.given}


def main(corpus_path: Path, output_directory: Path) -> None:
    paths = [output_directory / name for name in ("texts.spacy", "facts.csv", corpus_path.name)]
    for path in paths:
        check_output(path, corpus_path)
    texts_path, facts_path, labelled_path = paths
    gold = Corpus.from_docs(corpus_path, read_docs(corpus_path))
    write_docs(update_records(gold.docs, relations=None), texts_path)
    write_rows(("head_id", "label", "tail_id"), list_facts(gold), facts_path)
    label(texts_path, facts_path, labelled_path)
    expected = collect_keys(gold)
    aligned = collect_keys(Corpus.from_docs(labelled_path, read_docs(labelled_path)))
    true_count = len(aligned & expected)
    print(
        f"{true_count:,} of {len(aligned):,} aligned labels are in the corpus "
        f"({true_count / len(aligned):.1%}), which has {len(expected):,}."
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
