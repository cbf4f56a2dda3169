"""A pipeline's F1 with its encoder in each numeric precision.

python benchmarks/precision.py training/model-best corpus/docred/dev.spacy [DOCUMENT_COUNT]
"""

import sys
from itertools import islice

import spacy

import spacy_cast


def main(model_path: str, corpus_path: str, document_count: str = "") -> None:
    limit = int(document_count) if document_count else None
    for precision in ("float32", "auto", "int8"):
        overrides = {"components.cast_relations.model.precision": precision}
        nlp = spacy.load(model_path, config=overrides)
        docs = list(islice(spacy_cast.read_docs(corpus_path, nlp=nlp), limit))
        gold, raw = (spacy_cast.evaluate(nlp, docs, end_to_end=x)["rel_f"] for x in (False, True))
        print(f"{precision}: {gold:.2%} with gold entities, {raw:.2%} from raw text", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
