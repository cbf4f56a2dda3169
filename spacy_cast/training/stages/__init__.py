"""A run is a list of stages. Each is a function of the run that skips what is already stored."""

from collections.abc import Callable, Sequence

from ..run import Run
from .distillation import add_teacher_output, train_student
from .extra_documents import add_extra_documents
from .final_evaluation import evaluate_saved_model
from .fine_tuning import fine_tune_model
from .mention_detection import train_mention_detector
from .self_training import save_self_trained_corpus, train_rounds

type Stage = Callable[[Run], None]

# To register a stage, add it here.
STAGES: Sequence[Stage] = (
    train_mention_detector,
    add_extra_documents,
    train_rounds,
    fine_tune_model,
    save_self_trained_corpus,
    evaluate_saved_model,
)
DISTILLATION_STAGES: Sequence[Stage] = (
    add_teacher_output,
    train_mention_detector,
    train_student,
    save_self_trained_corpus,
    evaluate_saved_model,
)


def run_stages(run: Run) -> None:
    for stage in DISTILLATION_STAGES if run.config.teacher else STAGES:
        stage(run)
