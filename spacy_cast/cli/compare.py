"""The command `compare`."""

from pathlib import Path
from typing import Annotated

import typer

from .options import (
    Code,
    Config,
    Encoder,
    GpuId,
    Ray,
    Strict,
    configure_runtime,
    parse_list,
    read_overrides,
)


def compare(
    ctx: typer.Context,
    config: Config,
    output: Annotated[Path, typer.Option("--output", "-o", help="The directory for the runs.")],
    test: Annotated[Path, typer.Option(help="The corpus to report on.")],
    methods: Annotated[
        str,
        typer.Option(
            metavar="A,B", help="Methods of the plan, backbones, both as in CAST+GAIN, or all."
        ),
    ] = "all",
    seeds: Annotated[str, typer.Option(metavar="0,1")] = "0",
    betas: Annotated[str, typer.Option(metavar="0,0.5", help="Also run CAST with each.")] = "",
    plan: Annotated[Path, typer.Option(help="The methods and the published figures.")] = Path(
        "configs/compare.yml"
    ),
    corpus: Annotated[str | None, typer.Option(help="The corpus's name in the plan.")] = None,
    encoder: Encoder = "",
    gpu_id: GpuId = -1,
    ray: Ray = "",
    code: Code = None,
    strict: Strict = False,
) -> None:
    """Run methods side by side with gold entities, and write the paper's table."""
    from ..experiments.comparison import run_comparison
    from ..experiments.plan import read_plan
    from ..experiments.table import format_comparison
    from ..training.executors import open_executor
    from ..util.atomic import write_text
    from .console import open_console

    method_names = [] if methods == "all" else parse_list(methods)
    variants, published = read_plan(plan, corpus, method_names, parse_list(betas, float, "--betas"))
    seed_values = parse_list(seeds, int, "--seeds") or [0]
    configure_runtime(gpu_id, code)
    heading = f"Test scores with gold entities, seeds {', '.join(map(str, seed_values))}"
    results, text = {}, ""
    with open_console() as callbacks, open_executor(ray, code) as executor:
        rows = run_comparison(
            config,
            output,
            test=test,
            variants=variants,
            seeds=seed_values,
            overrides=read_overrides(ctx, encoder),
            strict=strict,
            callbacks=callbacks,
            executor=executor,
        )
        for title, scores in rows:  # An interrupted comparison keeps its finished rows.
            results[title] = scores
            text = f"{heading}:\n\n{format_comparison(results, published)}\n"
            write_text(output / "table.md", text)
    print(f"\n{text}\nWrote {output / 'table.md'}.")
