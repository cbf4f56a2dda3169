"""The commands `train` and `step`."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import Code, Config, Encoder, GpuId, Ray, Strict, configure_runtime, read_overrides

if TYPE_CHECKING:
    from ..training.run import Run
    from .console import ConsoleCallbacks

Output = Annotated[Path, typer.Option("--output", "-o", help="The run directory.")]
Archive = Annotated[
    Path | None, typer.Option(help="If the output holds another run, move it to this directory.")
]
InitFrom = Annotated[
    str,
    typer.Option(metavar="MODEL", help="Continue a trained pipeline, or a ready one: docred."),
]


class StepName(StrEnum):
    TRAIN_FOLDS = "train-folds"
    SCORE_LABELS = "score-labels"
    RESAMPLE = "resample"
    TRAIN_ROUND = "train-round"
    FINE_TUNE = "fine-tune"


def train(
    ctx: typer.Context,
    config: Config,
    output: Output,
    archive: Archive = None,
    init_from: InitFrom = "",
    encoder: Encoder = "",
    gpu_id: GpuId = -1,
    ray: Ray = "",
    code: Code = None,
    strict: Strict = False,
) -> None:
    """Run all rounds of self-training, or continue them.

    Name the corpora with --paths.train and --paths.dev, and further documents with
    --paths.unlabelled and --paths.distant. Any other setting can be overridden the same way, as in
    --cast.rounds 2.
    """
    from ..training.stages import run_stages

    configure_runtime(gpu_id, code)
    with _open_run(
        ctx,
        config,
        output,
        init_from=init_from,
        encoder=encoder,
        ray=ray,
        code=code,
        strict=strict,
        archive=archive,
    ) as (run, console):
        run_stages(run)
        console.print_run_summary(run.directory)


def step(
    ctx: typer.Context,
    name: Annotated[StepName, typer.Argument(help="The step; a round has them in this order.")],
    config: Config,
    output: Output,
    init_from: InitFrom = "",
    encoder: Encoder = "",
    gpu_id: GpuId = -1,
    ray: Ray = "",
    code: Code = None,
    strict: Strict = False,
) -> None:
    """Run one step of the next round. Takes the same settings as `train`."""
    from ..training import single_steps
    from ..training.stages import add_extra_documents

    functions = {
        StepName.TRAIN_FOLDS: single_steps.train_folds,
        StepName.SCORE_LABELS: single_steps.score_labels,
        StepName.RESAMPLE: single_steps.resample_predictions,
        StepName.TRAIN_ROUND: single_steps.train_round,
        StepName.FINE_TUNE: single_steps.fine_tune_round,
    }
    configure_runtime(gpu_id, code)
    context = _open_run(
        ctx, config, output, init_from=init_from, encoder=encoder, ray=ray, code=code, strict=strict
    )
    with context as (run, console):
        add_extra_documents(run)
        functions[name](run)
        if name in (StepName.TRAIN_ROUND, StepName.FINE_TUNE):
            console.print_run_summary(run.directory)


@contextmanager
def _open_run(
    ctx: typer.Context,
    config: Path,
    output: Path,
    *,
    init_from: str,
    encoder: str,
    ray: str,
    code: Path | None,
    strict: bool,
    archive: Path | None = None,
) -> Iterator[tuple[Run, ConsoleCallbacks]]:
    from ..training.config import INIT_FROM_SETTING
    from ..training.executors import open_executor
    from ..training.opening import open_run
    from .console import open_console

    overrides = read_overrides(ctx, encoder) | ({INIT_FROM_SETTING: init_from} if init_from else {})
    with (
        open_console(output) as callbacks,
        open_executor(ray, code) as executor,
        open_run(
            config,
            output,
            overrides=overrides,
            archive=archive,
            strict=strict,
            callbacks=callbacks,
            executor=executor,
        ) as run,
    ):
        yield run, callbacks
