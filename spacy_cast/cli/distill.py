"""The command `distill`."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Code, GpuId, Strict, configure_runtime, read_overrides
from .train import Archive, Output


def distill(
    ctx: typer.Context,
    teacher: Annotated[
        str, typer.Argument(help="A trained pipeline's directory or package, or a ready model.")
    ],
    encoder: Annotated[str, typer.Option(help="The student's encoder: a name or a directory.")],
    output: Output,
    config: Annotated[
        Path | None,
        typer.Option(help="The student's config. By default, `fast` with a trainable encoder."),
    ] = None,
    archive: Archive = None,
    gpu_id: GpuId = -1,
    code: Code = None,
    strict: Strict = False,
) -> None:
    """Train a pipeline with a smaller encoder on a teacher's output, or continue that.

    Name the corpora and override settings as for `train`: --paths.train, --paths.dev,
    --paths.unlabelled and --paths.distant.
    """
    from ..training.config import DISTILLATION_PREFIX
    from ..training.opening import open_run
    from ..training.stages import run_stages
    from ..training.transfer.student import build_student_overrides
    from .console import open_console

    configure_runtime(gpu_id, code)
    overrides = read_overrides(ctx, encoder) | {f"{DISTILLATION_PREFIX}teacher": teacher}
    with (
        open_console(output) as console,
        open_run(
            config or "fast",
            output,
            overrides=overrides if config else build_student_overrides(overrides),
            archive=archive,
            strict=strict,
            callbacks=console,
        ) as run,
    ):
        run_stages(run)
        console.print_run_summary(run.directory)
