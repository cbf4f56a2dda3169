"""The catalog: a YAML file that defines each named corpus by its files and its preparation."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, RootModel
from spacy.tokens import Doc

from ..data.records import mark_distant
from ..data.storage import load_record, store_record
from ..errors import CastError
from ..formats import add_label_names, create_blank_pipeline, read_docs
from ..util.atomic import write_json
from ..util.text_io import read_json_records, read_names, read_yaml
from . import starter
from .sources import Source, SourceResolver
from .splitting import PARTS

_Probability = Annotated[float, Field(ge=0, le=1)]


class PartSource(Source):
    """The file of train, dev or test."""

    format: str | None = None
    tables: list[Source] = []
    inherited_only: bool = False


class CorpusEntry(BaseModel, extra="forbid"):
    """One named corpus. docs/corpora.md describes the keys."""

    train: PartSource
    dev: PartSource | None = None
    test: PartSource | None = None
    lang: str = "en"
    names: Source | None = None
    negative: list[str] = []
    frequent: list[str] | int = []
    dev_complete: bool | None = None
    distant: list[Literal["train", "dev", "test"]] = []
    global_ids: bool = False
    limit: int | None = Field(default=None, ge=1)
    keep_labels: tuple[_Probability, _Probability] | None = None
    keep_dev_labels: tuple[_Probability, _Probability] | None = None
    split_by: str | None = None
    seed: int = 0

    @property
    def part_sources(self) -> dict[str, PartSource]:
        """The parts that have a file of their own."""
        return {part: source for part in PARTS if (source := getattr(self, part))}


def load_entry(name: str, catalog_path: Path) -> CorpusEntry:
    """Return the corpus `name` of the catalog at `catalog_path`. `starter` is written beside it."""
    if name == "starter":
        paths = starter.write_files(catalog_path.parent / "starter")
        return CorpusEntry.model_validate({key: {"path": path} for key, path in paths.items()})
    entries = read_yaml(catalog_path, RootModel[dict[str, CorpusEntry]]).root
    if name not in entries:
        names = ", ".join(["starter", *entries])
        raise CastError(f"{catalog_path} lists no corpus {name!r}. Choose from: {names}.")
    return entries[name]


def read_parts(
    entry: CorpusEntry, resolver: SourceResolver, notes: Counter[str], strict: bool
) -> dict[str, list[Doc]]:
    """Return the documents of each part of `entry` that has a file.

    resolver: Finds or downloads the files.
    notes: Receives what the readers change or skip.
    strict: Whether the first defect is an error.
    """
    names = read_names(resolver.resolve_path(entry.names)) if entry.names else {}
    nlp, parts = create_blank_pipeline(entry.lang), {}
    for part, source in entry.part_sources.items():
        path = resolver.resolve_path(source)
        if source.inherited_only:
            path = write_inherited_labels(path, resolver.download_directory)
        docs = read_docs(
            path,
            source.format,
            nlp=nlp,
            negative=entry.negative,
            tables=[resolver.resolve_path(table) for table in source.tables],
            notes=notes,
            strict=strict,
        )
        parts[part] = list(add_label_names(docs, names))
        if not parts[part]:
            raise CastError(f"{path} is empty, or every record in it was skipped.")
        if part in entry.distant:
            for doc in parts[part]:
                store_record(doc, mark_distant(load_record(doc)))
    return parts


def write_inherited_labels(path: Path, output_directory: Path) -> Path:
    """Copy the Re-DocRED file `path` to `output_directory` with only the labels from DocRED.

    Those are the labels whose first key is `r`. Return the path of the copy.
    """
    docs = [
        doc | {"labels": [label for label in doc["labels"] if next(iter(label)) == "r"]}
        for doc in read_json_records(path)
    ]
    target = output_directory / f"inherited-{path.name.removesuffix('.gz')}"
    write_json(target, docs, indent=None)
    return target
