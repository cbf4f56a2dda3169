"""Reading the train, dev and test corpora, and checking them before anything is trained."""

import logging
from collections import Counter
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import dot_to_object, resolve_dot_names

from ..corpora.sampling import split_off_dev
from ..data.corpus import Corpus, Supervision, find_similar_labels, strip_whitespace
from ..errors import CastError, format_truncated_list
from ..formats import read_docs
from ..formats.notes import Defect, format_notes
from ..pipeline.reader import READER_NAME
from .config import TrainingConfig

logger = logging.getLogger(__name__)

type CorpusSource = str | PathLike[str] | Iterable[Doc]


class TrainingCorpora(NamedTuple):
    """The labelled documents of train and dev, and the unlabelled ones of train."""

    train: Corpus
    dev: Corpus
    unlabelled: Corpus


def read_corpus(source: CorpusSource, nlp: Language, *, name: str, strict: bool) -> Corpus:
    """Return the corpus at the path `source`, or copies of its Docs, with the vocabulary of `nlp`.

    name: Identifies Docs in messages.
    strict: Whether a defect in a file is an error. Otherwise it is skipped and logged.
    """
    if not isinstance(source, str | PathLike):
        return Corpus.from_docs(name, (copy_doc(doc, nlp, name) for doc in source))
    notes: Counter[str] = Counter()
    corpus = Corpus.from_docs(source, read_docs(Path(source), nlp=nlp, notes=notes, strict=strict))
    log_notes(source, notes)
    return corpus


def log_notes(source: object, notes: Counter[str]) -> None:
    if +notes:
        # Lost data goes to the package's logger, which prints it even if logging is not configured.
        has_defects = any(isinstance(note, Defect) for note in notes)
        destination = logging.getLogger("spacy_cast") if has_defects else logger
        destination.warning("In reading %s:\n%s", source, format_notes(notes))


def select_labelled(corpus: Corpus) -> Corpus:
    """Return the documents of `corpus` that are annotated with relations, or with none."""
    labelled = corpus.select(level is not Supervision.NONE for level in corpus.supervision)
    if not labelled.labels:
        entity_count = sum(len(record.entities or ()) for record in corpus.records)
        raise CastError(
            f"{corpus.name} has no relations: {len(corpus)} documents, {entity_count} entities. "
            "Training needs some in both train and dev. A DocBin must be saved with "
            "store_user_data=True."
        )
    return labelled


def load_training_corpora(
    config: TrainingConfig, train: CorpusSource | None, dev: CorpusSource | None, *, strict: bool
) -> TrainingCorpora:
    """Return the documents of `train` and `dev`, without overlap.

    train, dev: By default, the corpora of `config`. If there is no dev, it is split from train.
    """
    train_corpus = _read_configured_corpus(config, "train", train, strict=strict)
    if train_corpus is None:
        raise CastError("Name the corpora with --paths.train and --paths.dev.")
    unlabelled = train_corpus.select(x is Supervision.NONE for x in train_corpus.supervision)
    train_corpus = select_labelled(train_corpus)
    dev_corpus = _read_configured_corpus(config, "dev", dev, strict=strict)
    if dev_corpus is None:
        name, (train_docs, dev_docs) = train_corpus.name, split_off_dev(train_corpus.docs)
        logger.info(
            "Split %d of the %d documents of %s off as dev.", len(dev_docs), len(train_corpus), name
        )
        train_corpus = Corpus.from_docs(name, train_docs)
        dev_corpus = Corpus.from_docs(f"The dev split of {name}", dev_docs)
    if excluded_count := dev_corpus.supervision.count(Supervision.NONE):
        logger.warning(
            "%s: %d documents have no list of relations, and are left out.",
            dev_corpus.name,
            excluded_count,
        )
    dev_corpus = select_labelled(dev_corpus)
    return TrainingCorpora(_remove_overlap(train_corpus, dev_corpus), dev_corpus, unlabelled)


def check_fold_count(train: Corpus, fold_count: int) -> None:
    if fold_count < 2:
        raise CastError(
            f"{train.name} has one document to train on, and the folds need two. Add documents, "
            "or train once with --cast.rounds 0."
        )


def copy_doc(doc: Doc, nlp: Language, name: str) -> Doc:
    if not isinstance(doc, Doc):
        raise CastError(
            f"`{name}` must be a path or Doc objects, but holds a {type(doc).__name__}."
        )
    return Doc(nlp.vocab).from_bytes(doc.to_bytes(exclude=["tensor"]))


def _read_configured_corpus(
    config: TrainingConfig, role: str, source: CorpusSource | None, *, strict: bool
) -> Corpus | None:
    """Read `source` or, for None or a path, what the config's reader for `role` yields."""
    nlp, filled = config.nlp, config.nlp.config.interpolate()
    dot_name = filled["training"][f"{role}_corpus"]
    try:
        section = dot_to_object(filled, dot_name)
    except KeyError:
        raise CastError(
            f"training.{role}_corpus names {dot_name!r}, which the config lacks."
        ) from None
    if source is None or isinstance(source, str | PathLike):
        if source is not None:
            section["path"] = str(source)
        if "path" in section and not section["path"]:
            return None
        if config.has_corpora and section["@readers"] != READER_NAME:
            [reader] = resolve_dot_names(filled, [dot_name])
            return Corpus.from_docs(
                section.get("path", dot_name), (x.reference for x in reader(nlp))
            )
        source = str(section["path"])
    return read_corpus(source, nlp, name=role, strict=strict)


def _remove_overlap(train: Corpus, dev: Corpus) -> Corpus:
    dev_texts = {strip_whitespace(doc.text) for doc in dev.docs}
    is_shared = [strip_whitespace(doc.text) in dev_texts for doc in train.docs]
    titles = train.select(is_shared).titles
    if not titles:
        return train
    train = train.select(not flag for flag in is_shared)
    if not train.labels:
        raise CastError(
            f"{len(titles)} documents of {train.name} are also in {dev.name}, and no relation is "
            "left without them. Dev must hold other documents than train."
        )
    logger.warning(
        "%d training documents are also in dev, and are left out of training: %s.",
        len(titles),
        format_truncated_list(titles),
    )
    return train


def check_labels(train: Corpus, dev: Corpus) -> None:
    """Raise `CastError` if `dev` can measure no label of `train`, and log lesser mismatches."""
    train_labels, dev_labels = train.labels, dev.labels
    if train_labels.isdisjoint(dev_labels):
        raise CastError(
            f"{train.name} and {dev.name} have no label in common, so dev can measure nothing. "
            f"Train has {format_truncated_list(sorted(train_labels))}; "
            f"dev has {format_truncated_list(sorted(dev_labels))}."
        )
    findings = {
        "are only in dev, so they cannot be learned without a rule": sorted(
            dev_labels - train_labels
        ),
        "are only in train, so dev cannot measure them": sorted(train_labels - dev_labels),
        "are learned separately, but differ only in case or punctuation": find_similar_labels(
            train_labels | dev_labels
        ),
    }
    for finding, labels in findings.items():
        if labels:
            logger.warning("These labels %s: %s.", finding, format_truncated_list(labels))
