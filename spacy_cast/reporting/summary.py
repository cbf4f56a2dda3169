"""Reading what the report shows from a run directory."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple

from ..data.corpus import Corpus, count_labels
from ..errors import CastError
from ..formats import read_docs
from ..metrics.scores import Analysis, LabelScores, Scores
from ..training.results import RoundResult
from ..training.run_directory import ModelId, RunDirectory, read_run_file
from .conclusion import Conclusion, draw_conclusion
from .examples import RelationExample, select_examples
from .model_meta import MissingFraction, ModelMeta, read_model_meta


class LabelSummary(NamedTuple):
    """One label's counts and scores.

    before, after: Validation scores in round 0 and in the best round. None without support.
    keep_probability: μ, as a mean over all folds and rounds.
    proposed_count, kept_count: New predictions and pseudo-labels, summed over folds and rounds.
    missing: None if the run has no estimate.
    """

    label: str
    name: str
    given_count: int
    before: LabelScores | None
    after: LabelScores | None
    keep_probability: float | None
    proposed_count: int
    kept_count: int
    missing: MissingFraction | None

    @property
    def support(self) -> int:
        return self.before["support"] if self.before else 0

    @property
    def f1_change(self) -> float:
        return self.after["f"] - self.before["f"] if self.before and self.after else 0.0


class RawTextScores(NamedTuple):
    """The saved model's scores with predicted entities. Release 0.1.0 wrote no `mention_f`."""

    split: Literal["dev", "test"]
    scores: Scores


class ScopedAnalysis(NamedTuple):
    """An analysis of the saved model, with what it was measured on."""

    split: Literal["dev", "test"]
    has_gold_entities: bool
    data: Analysis


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """A finished run. All scores but `raw_text` are with gold entities.

    settings: By their dotted names, as in `run.json`.
    fine_tuned: The validation scores of the saved model, if it is fine-tuned.
    raw_text: On test if that has been measured, and otherwise on dev.
    labels: In descending order of frequency in train.
    """

    name: str
    settings: Mapping[str, Any]
    meta: ModelMeta
    rounds: list[RoundResult]
    best_round: RoundResult
    fine_tuned: RoundResult | None
    test_scores: Scores | None
    raw_text: RawTextScores | None
    document_count: int
    labels: list[LabelSummary]
    label_names: Mapping[str, str]
    examples: list[RelationExample]

    @property
    def is_self_trained(self) -> bool:
        return len(self.rounds) > 1

    @property
    def has_other_components(self) -> bool:
        return len(self.settings["nlp.pipeline"]) > 1

    @property
    def selection(self) -> str:
        return self.meta.explain_selection(self.rounds, self.best_round["round"])

    @property
    def conclusion(self) -> Conclusion | None:
        """None if the saved model has not been compared with round 0 on test."""
        comparison = self.test_scores.get("comparison") if self.test_scores else None
        return draw_conclusion(comparison) if comparison else None

    @property
    def is_test_incomplete(self) -> bool:
        raw_text = self.raw_text.scores if self.raw_text and self.raw_text.split == "test" else None
        analyses = (scores.get("analysis") for scores in (self.test_scores, raw_text) if scores)
        return any(analysis["is_incomplete"] for analysis in analyses if analysis)

    @property
    def analysis(self) -> ScopedAnalysis | None:
        """That with gold entities if there is one, since it measures the pair model alone."""
        if self.test_scores and "analysis" in self.test_scores:
            return ScopedAnalysis("test", True, self.test_scores["analysis"])
        return self.raw_text_analysis

    @property
    def raw_text_analysis(self) -> ScopedAnalysis | None:
        if self.raw_text and "analysis" in self.raw_text.scores:
            return ScopedAnalysis(self.raw_text.split, False, self.raw_text.scores["analysis"])
        return None

    @property
    def dev_label_counts(self) -> dict[str, int]:
        """Identifies the dev set across formats of `run.json`, whose corpus hashes differ."""
        by_label = self.rounds[0]["rel_per_type"]
        return {label: scores["support"] for label, scores in by_label.items() if scores["support"]}

    @property
    def beta(self) -> float | None:
        return self.settings.get("cast.resampler.beta") if self.is_self_trained else None

    @property
    def encoder_name(self) -> str:
        """The name in the relation component's model, or else the architecture of its `tok2vec`."""
        factory_key = next(
            key
            for key, value in self.settings.items()
            if key.endswith(".factory") and value == "cast_relations"
        )
        prefix = factory_key.removesuffix("factory") + "model."
        return (
            self.settings.get(f"{prefix}name") or self.settings[f"{prefix}tok2vec.@architectures"]
        )

    @property
    def improved_labels(self) -> list[LabelSummary]:
        """The labels whose F1 rose, in descending order of the change times their support."""
        improved = (label for label in self.labels if label.f1_change > 0)
        return sorted(improved, key=_compute_weighted_change, reverse=True)

    @property
    def degraded_labels(self) -> list[LabelSummary]:
        """The labels whose F1 fell, in ascending order of the change times their support."""
        degraded = (label for label in self.labels if label.f1_change < 0)
        return sorted(degraded, key=_compute_weighted_change)


def read_run_summaries(paths: Sequence[Path]) -> list[RunSummary]:
    """Return a summary of each distinct run, named after its directory.

    paths: Each is a run directory, or a directory of them.
    """
    run_paths = list(dict.fromkeys(run.resolve() for path in paths for run in _find_runs(path)))
    name_counts = Counter(path.name for path in run_paths)
    return [
        _read_run_summary(
            RunDirectory(path),
            path.name if name_counts[path.name] == 1 else f"{path.parent.name}/{path.name}",
        )
        for path in run_paths
    ]


def _find_runs(path: Path) -> list[Path]:
    if RunDirectory(path).manifest.exists():
        return [path]
    runs = [child for child in sorted(path.glob("*/")) if RunDirectory(child).manifest.exists()]
    if not runs:
        raise CastError(
            f"{path} is not a run directory: neither it nor a subdirectory has a run.json."
        )
    return runs


def _read_run_summary(directory: RunDirectory, name: str) -> RunSummary:
    settings, rounds = directory.read_manifest()[1], directory.read_finished_rounds()
    published, meta = directory.get_published_model(), read_model_meta(directory)
    model = published or ModelId(0)
    best_round = rounds[model.round_index]
    raw_text = None
    if scores := _read_test_scores(directory, gold_entities=False):
        raw_text = RawTextScores("test", scores)
    elif published and (scores := directory.read_raw_text_dev_scores()):
        raw_text = RawTextScores("dev", scores)
    corpus = Corpus.from_docs(directory.corpus, read_docs(directory.corpus))
    return RunSummary(
        name=name,
        settings=settings,
        meta=meta,
        rounds=rounds,
        best_round=best_round,
        fine_tuned=directory.load_result(model) if model.is_fine_tuned else None,
        test_scores=_read_test_scores(directory, gold_entities=True),
        raw_text=raw_text,
        document_count=len(corpus),
        labels=list(_summarize_labels(directory, corpus, rounds, best_round, meta)),
        label_names=corpus.label_names,
        examples=list(select_examples(corpus)),
    )


def _read_test_scores(directory: RunDirectory, *, gold_entities: bool) -> Scores | None:
    """Select the file by its content, since `evaluate` writes either kind under any name."""
    for path in (directory.test_scores, directory.raw_text_test_scores):
        if path.exists():
            scores: Scores = read_run_file(path)
            if scores.get("rel_gold_entities", True) == gold_entities:
                return scores
    return None


def _summarize_labels(
    directory: RunDirectory,
    corpus: Corpus,
    rounds: Sequence[RoundResult],
    best_round: RoundResult,
    meta: ModelMeta,
) -> Iterator[LabelSummary]:
    keep_probabilities: dict[str, list[float]] = defaultdict(list)
    proposed_counts, kept_counts = Counter[str](), Counter[str]()
    for round_index in range(1, len(rounds)):
        for selection in directory.load_selections(round_index):
            for label, probability in selection.keep_probabilities.items():
                keep_probabilities[label].append(probability)
            proposed_counts.update(selection.proposed_counts)
            kept_counts.update(triple.label for triple in selection.kept)
    names = corpus.label_names
    for label, given_count in count_labels(corpus.records).most_common():
        probabilities = keep_probabilities[label]
        yield LabelSummary(
            label=label,
            name=names.get(label, label),
            given_count=given_count,
            before=_get_label_scores(rounds[0], label),
            after=_get_label_scores(best_round, label),
            keep_probability=fmean(probabilities) if probabilities else None,
            proposed_count=proposed_counts[label],
            kept_count=kept_counts[label],
            missing=meta.missing_labels.labels.get(label) if meta.missing_labels else None,
        )


def _get_label_scores(result: RoundResult, label: str) -> LabelScores | None:
    scores = result["rel_per_type"].get(label)
    return scores if scores and scores["support"] else None


def _compute_weighted_change(label: LabelSummary) -> float:
    return label.f1_change * label.support
