"""Finding the entities of the extra documents, and adding their pairs to the training data."""

import logging
from collections.abc import Iterator, Sequence

from spacy.tokens import Doc

from ...data.storage import load_record, store_record
from ...errors import CastError
from ..detection import detect_entities
from ..run import Run
from ..shards import save_shard, split_into_shards
from .mention_detection import train_mention_detector

logger = logging.getLogger(__name__)


def add_extra_documents(run: Run) -> None:
    """Store the extra documents with their entities, shard by shard, and give them to `run`."""
    summary, directory = run.extra_documents.summary, run.directory
    document_count = summary.unlabelled_count + summary.distant_count
    if not document_count:
        return
    if not (summary.distant_count or run.settings.rounds or directory.count_rounds() > 1):
        logger.warning("Only the rounds use unlabelled documents, and cast.rounds is 0.")
        return
    train_mention_detector(run)
    with run.callbacks.open_progress_bar("Extra documents", document_count, "docs") as bar:
        for index, docs in enumerate(split_into_shards(run.extra_documents)):
            path = directory.get_extra_shard_path(index)
            if not path.exists():
                save_shard(path, list(_add_entities(run, docs)))
            bar.update(len(docs))
    run.set_extra_documents(directory.load_extra_shards(run.nlp.vocab))
    logger.info(
        "Extra documents: %d unlabelled and %d distant, of which %d have two entities or more.",
        summary.unlabelled_count,
        summary.distant_count,
        len(run.extra_records),
    )


def _add_entities(run: Run, docs: Sequence[Doc]) -> Iterator[Doc]:
    """Yield those of `docs` that have two entities or more, and are within the limits."""
    docs = [doc for doc in docs if doc.text.strip() and _is_within_limits(run, doc)]
    pending = [doc for doc in docs if load_record(doc).entities is None]
    with run.nlp.select_pipes(disable=run.component.name):
        pending = list(run.nlp.pipe(pending))
    for doc, record in zip(pending, detect_entities(run, pending), strict=True):
        store_record(doc, record)
    for doc in docs:
        if len(load_record(doc).entities or ()) > 1 and _is_within_limits(run, doc):
            yield doc


def _is_within_limits(run: Run, doc: Doc) -> bool:
    try:
        run.component.check_limits(doc)
    except CastError as error:
        if run.extra_documents.strict:
            raise
        logger.warning("An extra document is left out. %s", error)
        return False
    return True
