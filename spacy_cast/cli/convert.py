import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..errors import CastError
from .options import From, Lang, Negative, SplitBy, Strict, To, parse_list
from .output import check_output, print_notes, save_docs, writes_directory

if TYPE_CHECKING:
    from spacy.tokens import Doc
    from spacy.vocab import Vocab

_MAX_SPLIT_WEIGHT = 1e9


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="The corpus to read.")],
    target: Annotated[Path, typer.Argument(metavar="OUT", help="The file to write.")],
    from_: From = None,
    to: To = None,
    names: Annotated[Path | None, typer.Option(help="JSON: each label's readable name.")] = None,
    negative: Negative = None,
    relations: Annotated[
        list[Path] | None, typer.Option(help="A table of a PubTator file's relations.")
    ] = None,
    lang: Lang = "en",
    segment: Annotated[
        Literal["line", "paragraph"] | None,
        typer.Option(help="Split each document into one document per line or paragraph."),
    ] = None,
    split: Annotated[
        str,
        typer.Option(metavar="70,15,15", help="Ratio of train, dev and test. OUT is a directory."),
    ] = "",
    split_by: SplitBy = None,
    seed: Annotated[int, typer.Option(help="The seed of --split.")] = 0,
    force: Annotated[
        bool, typer.Option("--force", help="Let --split replace existing parts.")
    ] = False,
    strict: Strict = False,
) -> None:
    """Convert a corpus, and report what was changed or skipped."""
    from ..formats import add_label_names, create_blank_pipeline, read_docs
    from ..formats.segmentation import segment_docs
    from ..util.text_io import read_names

    weights = _parse_split(split)
    if split_by and not weights:
        raise CastError("--split-by needs --split, such as --split 70,15,15.")
    part_paths = _get_part_paths(target, to) if weights else {}
    for path in part_paths.values() or [target]:
        check_output(path, source, names, *relations or (), allow_directory=writes_directory(to))
    _check_existing_parts(part_paths, weights, force)
    notes: Counter[str] = Counter()
    nlp = create_blank_pipeline(lang)
    if segment:
        nlp.max_length = sys.maxsize
    docs = read_docs(
        source,
        from_,
        nlp=nlp,
        negative=parse_list(negative),
        tables=relations or (),
        notes=notes,
        strict=strict,
    )
    if segment:
        docs = segment_docs(docs, segment, notes)
    if (first_doc := next(docs, None)) is None:
        print_notes(notes)
        raise CastError(f"{source} is empty, or every record in it was skipped.")
    docs = chain([first_doc], docs)
    if names:
        docs = add_label_names(docs, read_names(names))
    if weights:
        for part, part_docs in _stream_parts(docs, nlp.vocab, weights, seed, split_by):
            save_docs(part_docs, part_paths[part], to)
    else:
        save_docs(docs, target, to)
    print_notes(notes)


def _stream_parts(
    docs: Iterable[Doc], vocab: Vocab, weights: dict[str, float], seed: int, split_by: str | None
) -> Iterator[tuple[str, Iterator[Doc]]]:
    """Yield each part with its documents. A part depends on all `docs`, so they are spooled."""
    from ..corpora.sampling import update_records
    from ..corpora.splitting import assign_parts
    from ..formats.docbin_stream import read_docbin, write_docbin

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "corpus.spacy")
        # Dev and test come from the same annotation as train, so they are as incomplete.
        write_docbin(update_records(docs, incomplete=True), path)
        doc_parts = assign_parts(read_docbin(path, vocab), weights, seed, split_by=split_by)
        for part in weights:
            yield part, compress(read_docbin(path, vocab), [x == part for x in doc_parts])


def _parse_split(split: str) -> dict[str, float]:
    from ..corpora.splitting import PARTS

    weights = parse_list(split, float, "--split")
    is_in_range = all(0 < weight < _MAX_SPLIT_WEIGHT for weight in weights)
    if len(weights) not in (0, 2, 3) or not is_in_range:
        raise CastError(
            f"--split takes two or three numbers above 0, such as 70,15,15, but got {split!r}."
        )
    return dict(zip(PARTS, weights, strict=False))


def _get_part_paths(output_directory: Path, format_name: str | None) -> dict[str, Path]:
    from ..corpora.splitting import PARTS
    from ..formats.registry import get_output_extension

    extension = get_output_extension(format_name or "spacy")
    return {part: output_directory / f"{part}{extension}" for part in PARTS}


def _check_existing_parts(paths: dict[str, Path], weights: dict[str, float], force: bool) -> None:
    for part, path in paths.items():
        if not path.resolve().exists():
            continue
        if part not in weights:
            raise CastError(
                f"{path} exists, and could overlap the new train and dev. Move it, or name "
                "another output directory."
            )
        if not force:
            raise CastError(f"{path} exists. Name another output directory, or use --force.")
