"""Write the ready model's train.spacy and dev.spacy.

python -m ready_model.build_corpus corpus/docred training-ready/teacher/model-best corpus/ready
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import spacy
from spacy.language import Language
from spacy.tokens import Doc

from spacy_cast import read_docs, write_docs
from spacy_cast.data.records import Origin, Record
from spacy_cast.data.storage import load_record, store_record
from spacy_cast.features.cache import CachedVectors
from spacy_cast.features.token_vectors import TOKENS_ONLY
from spacy_cast.features.vectors import EncoderVectors
from spacy_cast.pipeline.component import find_component
from spacy_cast.pipeline.model import build_vector_source, get_encoder

from .grammar import Grammar
from .names import NameSampler, collect_names
from .sentences import extract_sentences
from .texts import generate_texts

_MIN_PSEUDO_LABEL_SCORE = 0.2
_DEV_SCALE = 0.06  # The generated texts of dev, relative to those of train.


def add_pseudo_labels(teacher: Language, docs: Sequence[Doc]) -> list[Record]:
    """Return the records of `docs` with the predictions of `teacher`, from the feature cache."""
    component, records = find_component(teacher), list(map(load_record, docs))
    table, encoder = component.build_table(docs, records), get_encoder(component.model)
    tokens = CachedVectors(
        EncoderVectors(table, TOKENS_ONLY, encoder), encoder.compute_fingerprint()
    )
    tokens.fill_cache(lambda count: None)
    source = build_vector_source(component.model, table, tokens)
    predictions = component.decoder.predict(component.pair_model.eval(), source)
    completed = []
    for record, predicted in zip(records, predictions, strict=True):
        keys = {relation.key for relation in record.given}
        added = [x._replace(origin=Origin(0, 0)) for x in predicted if x.key not in keys]
        completed.append(replace(record, relations=[*record.given, *added]))
    return completed


def convert_to_docs(nlp: Language, texts: Iterable[tuple[str, Record]]) -> Iterator[Doc]:
    """Skip a text if a mention ends inside a token, as in "Inc." at the end of a sentence."""
    for text, record in texts:
        doc = nlp.make_doc(text)
        if all(doc.char_span(*x) for entity in record.entities or () for x in entity.offsets):
            store_record(doc, record)
            yield doc


def main(docred_directory: Path, teacher_directory: Path, output_directory: Path) -> None:
    overrides = {"components.cast_relations.threshold": _MIN_PSEUDO_LABEL_SCORE}
    teacher = spacy.load(teacher_directory, config=overrides)
    train, dev = (
        list(read_docs(docred_directory / f"{split}.spacy", nlp=teacher))
        for split in ("train", "dev")
    )
    records = add_pseudo_labels(teacher, train)
    names = NameSampler(collect_names(records))
    grammar = Grammar(names)
    texts = list(generate_texts(grammar, "train", 1))
    for doc, record in zip(train, records, strict=True):
        store_record(doc, record)
        texts += extract_sentences(doc, record, names)
    train += convert_to_docs(teacher, texts)
    dev += convert_to_docs(teacher, generate_texts(grammar, "dev", _DEV_SCALE))
    write_docs(train, output_directory / "train.spacy")
    write_docs(dev, output_directory / "dev.spacy")
    print(f"Wrote {len(train):,} training and {len(dev):,} dev documents to {output_directory}.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
