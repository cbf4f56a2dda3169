"""The relations that a run's fold models find missing from the labels, ranked or sampled."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count, product, takewhile
from pathlib import Path

from ..data.corpus import Corpus
from ..data.records import KnownNegatives, RelationKey, RelationRecord
from ..data.storage import load_record
from ..decoding.evidence import add_evidence
from ..errors import CastError
from ..formats import read_docs
from ..metrics.scores import Triple
from ..training.run_directory import RunDirectory
from .sampling import sample_triples
from .tasks import Suggestion


def rank_suggestions(run_path: Path, max_count: int) -> list[Suggestion]:
    """Return the `max_count` best suggestions of the finished run in `run_path`, best first.

    The run's extra documents are numbered after those of its corpus.
    """
    corpus, scores = _score_candidates(run_path)
    names, directory = corpus.label_names, RunDirectory(run_path)
    best = _create_suggestions(_select_best(scores, max_count), scores, corpus, names)
    extra_scores, first_index = _average_extra_predictions(directory), 0
    for shard in directory.load_extra_shards(corpus.docs[0].vocab):
        scores = {
            Triple(index, *key): score
            for index in range(len(shard))
            for key, score in extra_scores[first_index + index].items()
        }
        triples = _select_best(_remove_annotated(scores, shard), max_count)
        best += [
            x._replace(document_index=len(corpus) + first_index + x.document_index)
            for x in _create_suggestions(triples, scores, shard, names)
        ]
        best = sorted(best, key=lambda x: -x.relation.score)[:max_count]
        first_index += len(shard)
    return best


def sample_suggestions(run_path: Path, sample_size: int, seed: int = 0) -> list[Suggestion]:
    """Return a random sample of a run's suggestions, stratified by label and score, and shuffled.

    Extra documents are left out, since the calibration is fitted on the labelled ones.

    run_path: The directory of a finished run.
    sample_size: The number of suggestions. If the run has fewer, all are returned.
    seed: Determines the sample and its order.
    """
    if sample_size < 1:
        raise CastError(f"sample_size must be at least 1, but is {sample_size}.")
    corpus, scores = _score_candidates(run_path)
    triples = sample_triples(scores, sample_size, seed)
    return _create_suggestions(triples, scores, corpus, corpus.label_names)


def read_corpus_labels(run_path: Path) -> set[str]:
    """Return the relation labels and the negative labels of the finished run in `run_path`."""
    records = map(load_record, read_docs(RunDirectory(run_path).corpus))
    return {r.label for x in records for r in (*(x.relations or ()), *x.negatives)}


def _score_candidates(run_path: Path) -> tuple[Corpus, dict[Triple, float]]:
    """Return the run's corpus, and the scores of the relations that are neither given nor rejected.

    A score is the mean over the rounds of the held-out prediction, or 0 where there is none. If a
    rule derives the relation from a given label, the two are combined as independent evidence.
    """
    directory = RunDirectory(run_path)
    fold_count = directory.read_manifest()[1]["cast.folds"]
    directory.read_finished_rounds()  # Raises CastError for an unfinished run.
    round_indices = _list_cross_validated_rounds(directory, fold_count)
    if not round_indices:
        raise CastError(
            f"The run in {run_path} has no fold models. Train it with cast.rounds of 1 or more."
        )
    corpus = Corpus.from_docs(directory.corpus, read_docs(directory.corpus))
    scores: dict[Triple, float] = defaultdict(float)
    for round_index in round_indices:
        for fold_index in range(fold_count):
            for triple, score in directory.load_fold(round_index, fold_index).held_out.items():
                if triple.doc < len(corpus):  # Higher indices are dev documents.
                    scores[triple] += score / len(round_indices)
    for index, record in enumerate(corpus.records):
        for relation in record.relations or ():
            if relation.implied_by and not relation.origin:
                triple = Triple(index, *relation.key)
                scores[triple] += relation.score * (1 - scores[triple])
    return corpus, _remove_annotated(scores, corpus)


def _average_extra_predictions(directory: RunDirectory) -> dict[int, dict[RelationKey, float]]:
    """Return the mean scores over the rounds, by the index of the extra document."""
    fold_count = directory.read_manifest()[1]["cast.folds"]
    round_indices = range(1, directory.count_rounds())
    scores: dict[int, dict[RelationKey, float]] = defaultdict(lambda: defaultdict(float))
    for indices in product(round_indices, range(fold_count)):
        if directory.get_extra_predictions_path(*indices).exists():
            for triple, score in directory.load_extra_predictions(*indices).items():
                scores[triple.doc][triple.key] += score / len(round_indices)
    return scores


def _remove_annotated(scores: Mapping[Triple, float], corpus: Corpus) -> dict[Triple, float]:
    """Return `scores` without the relations that `corpus` gives or declares false."""
    given = [{relation.key for relation in record.given} for record in corpus.records]
    known_negatives = [KnownNegatives(record) for record in corpus.records]
    return {
        triple: score
        for triple, score in scores.items()
        if triple.key not in given[triple.doc] and triple.key not in known_negatives[triple.doc]
    }


def _select_best(scores: Mapping[Triple, float], max_count: int) -> list[Triple]:
    return sorted(scores, key=lambda triple: (-scores[triple], triple))[:max_count]


def _list_cross_validated_rounds(directory: RunDirectory, fold_count: int) -> list[int]:
    """Return the rounds that have all `fold_count` fold files, with or without a model."""
    round_indices = takewhile(lambda i: directory.get_round_directory(i).exists(), count(1))
    return [
        round_index
        for round_index in round_indices
        if all(directory.get_fold_path(round_index, i).exists() for i in range(fold_count))
    ]


def _create_suggestions(
    triples: Iterable[Triple],
    scores: Mapping[Triple, float],
    corpus: Corpus,
    names: Mapping[str, str],
) -> list[Suggestion]:
    suggestions = []
    for triple in triples:
        doc, record = corpus.docs[triple.doc], corpus.records[triple.doc]
        relation = RelationRecord(*triple.key, min(scores[triple], 1.0), names.get(triple.label))
        suggestions.append(
            Suggestion(triple.doc, doc, record, *add_evidence(doc, record, [relation]))
        )
    return suggestions
