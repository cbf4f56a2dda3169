"""Running a pipeline on a labelled corpus, and scoring and analysing its predictions."""

from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

from spacy.language import Language

from ..data.corpus import Corpus
from ..data.records import Record
from ..data.storage import load_record
from ..metrics.analysis import analyze_predictions
from ..metrics.bootstrap import compare_predictions
from ..metrics.entities import add_entity_scores
from ..metrics.evaluator import RelationEvaluator
from ..metrics.matching import align_relations
from ..metrics.scores import Scores, Triple
from ..pipeline.component import find_component
from ..pipeline.upstream import run_upstream_components
from .baseline import Baseline, load_baseline
from .callbacks import Callbacks

_BATCH_SIZE = 128  # In documents.


class Evaluation(NamedTuple):
    """predicted: One record for each document of `gold`."""

    scores: Scores
    gold: Corpus
    predicted: list[Record]


def evaluate_pipeline(
    nlp: Language,
    gold: Corpus,
    evaluator: RelationEvaluator,
    *,
    end_to_end: bool,
    analyze: bool,
    callbacks: Callbacks,
) -> Evaluation:
    """Run `nlp` on `gold`, which is unchanged, and score it with `evaluator`.

    end_to_end, analyze: As for `api.evaluate`.
    """
    baseline = load_baseline(nlp) if analyze and not end_to_end else None
    predicted, baseline_records = [], []
    with callbacks.open_progress_bar("Predicting", len(gold), "docs") as bar:
        for record, baseline_record in _predict_records(nlp, gold, baseline, end_to_end=end_to_end):
            predicted.append(record)
            if baseline_record:
                baseline_records.append(baseline_record)
            bar.update()
    scores = evaluator.score_records(predicted)
    scores["rel_gold_entities"] = not end_to_end
    if end_to_end:
        add_entity_scores(scores, predicted, gold.records)
    if analyze:
        scores["analysis"] = analyze_predictions(predicted, gold.records)
    if baseline:
        scores["comparison"] = compare_predictions(
            _align_records(baseline_records, gold), _align_records(predicted, gold), gold.records
        )
    return Evaluation(scores, gold, predicted)


def _predict_records(
    nlp: Language, gold: Corpus, baseline: Baseline | None, *, end_to_end: bool
) -> Iterator[tuple[Record, Record | None]]:
    """Yield each document's prediction by `nlp`, and that by `baseline` if there is one."""
    if end_to_end:
        yield from ((load_record(doc), None) for doc in nlp.pipe(doc.text for doc in gold.docs))
        return
    for docs in batched(gold.docs, _BATCH_SIZE, strict=False):
        batch = run_upstream_components(nlp, docs)
        if baseline:
            yield from baseline.predict_both(batch)
        else:
            yield from ((record, None) for record in find_component(nlp).predict(batch))


def _align_records(predicted: list[Record], gold: Corpus) -> set[Triple]:
    return {
        triple
        for index, records in enumerate(zip(predicted, gold.records, strict=True))
        for triple in align_relations(index, *records)
    }
