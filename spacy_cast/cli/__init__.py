"""The commands. Each imports the heavy libraries when it runs, so that `--help` is quick."""

import io
import re
import sys
from itertools import pairwise

import typer

from ..errors import CastError
from . import (
    compare,
    convert,
    distill,
    evaluate,
    init,
    inspect,
    label,
    pack,
    predict,
    prepare,
    report,
    suggest,
    train,
)
from .options import TAKES_OVERRIDES

_QUOTED_OPTIONS = {"--source", "--encoder", "--ray", "--methods", "--seeds", "--betas"}
_QUOTED = re.compile(r"""(["']).*\1""")

app = typer.Typer(
    help="Relation extraction for spaCy that learns from incomplete labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(init.init)
app.command()(inspect.inspect)
app.command()(convert.convert)
app.command()(label.label)
app.command()(prepare.prepare)
app.command(context_settings=TAKES_OVERRIDES)(train.train)
app.command(context_settings=TAKES_OVERRIDES)(train.step)
app.command(context_settings=TAKES_OVERRIDES)(distill.distill)
app.command()(evaluate.evaluate)
app.command()(evaluate.score)
app.command()(predict.predict)
app.command()(suggest.suggest)
app.command()(suggest.merge)
app.command(context_settings=TAKES_OVERRIDES)(compare.compare)
app.command()(report.report)
app.command(context_settings=TAKES_OVERRIDES)(pack.pack)


def _remove_project_quotes(arguments: list[str]) -> list[str]:
    """Return `arguments` without the quotes that project.yml puts around its variables.

    On Windows, Weasel splits a command without removing quotes. Projects of release 0.1 have
    single quotes.
    """
    return [
        argument[1:-1] if option in _QUOTED_OPTIONS and _QUOTED.fullmatch(argument) else argument
        for option, argument in pairwise(["", *arguments])
    ]


def main() -> None:
    sys.argv[:] = _remove_project_quotes(sys.argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Its encoding may be a legacy code page.
    try:
        app(prog_name="spacy-cast")
    except (CastError, OSError) as error:
        sys.exit(f"Error: {error}")
