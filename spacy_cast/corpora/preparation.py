"""Deriving disjoint train, dev and test parts from the files of a catalog entry."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel
from spacy.tokens import Doc

from ..data.corpus import get_frequent_labels, strip_whitespace
from ..data.storage import load_record
from ..errors import CastError
from ..formats import create_blank_pipeline, read_docs
from ..util.atomic import write_json
from ..util.text_io import locate_errors
from .catalog import CorpusEntry
from .sampling import HELD_OUT_FRACTION, drop_relations, update_records
from .splitting import PARTS, split_docs

_SPLIT_SETTINGS_NAME = "split.json"


class _SplitSettings(BaseModel):
    """The keys of a catalog entry that select a split. A change of them discards the split."""

    seed: int
    split_by: str | None


def get_part_paths(output_directory: Path) -> dict[str, Path]:
    """Return the DocBin file of each part in `output_directory`."""
    return {part: output_directory / f"{part}.spacy" for part in PARTS}


def prepare_parts(
    entry: CorpusEntry,
    given_parts: Mapping[str, list[Doc]],
    notes: Counter[str],
    previous: Mapping[str, list[Doc]] | None = None,
) -> dict[str, list[Doc]]:
    """Return train, dev and test, with no document in two of them.

    entry: The settings.
    given_parts: The documents of the parts that have a file. Their records are changed in place.
    notes: Receives the number of documents that are left out.
    previous: An earlier result, whose documents stay in their parts.
    """
    parts = _remove_overlap(entry, given_parts, notes)
    parts["train"] = parts["train"][: entry.limit]
    if held_out := {part: HELD_OUT_FRACTION for part in PARTS if part not in parts}:
        weights = {"train": 1 - sum(held_out.values()), **held_out}
        parts |= split_docs(
            parts["train"], weights, entry.seed, split_by=entry.split_by, previous=previous
        )
    if entry.dev_complete is not None or entry.dev is None:
        parts["dev"] = list(update_records(parts["dev"], incomplete=not entry.dev_complete))
    if "test" in held_out:  # It has train's annotation, as a dev set without its own file does.
        is_complete = entry.dev is None and entry.dev_complete
        parts["test"] = list(update_records(parts["test"], incomplete=not is_complete))
    for part, keep_range in {"train": entry.keep_labels, "dev": entry.keep_dev_labels}.items():
        if keep_range:
            parts[part] = list(drop_relations(parts[part], keep_range, entry.seed))
    frequent = entry.frequent
    if isinstance(frequent, int):
        frequent = get_frequent_labels([load_record(doc) for doc in parts["train"]])[:frequent]
    if entry.dev is None:
        parts["dev"] = list(update_records(parts["dev"], is_split_from_train=True))
    return {part: list(update_records(parts[part], frequent=frequent)) for part in PARTS}


def _remove_overlap(
    entry: CorpusEntry, given_parts: Mapping[str, list[Doc]], notes: Counter[str]
) -> dict[str, list[Doc]]:
    """Keep each document only in the last of train, dev and test that contains it."""

    def get_identity(doc: Doc) -> object:
        doc_id = load_record(doc).id if entry.global_ids else None
        return strip_whitespace(doc.text) if doc_id is None else doc_id

    parts: dict[str, list[Doc]] = {}
    later_parts: dict[object, str] = {}
    for part in reversed([part for part in PARTS if part in given_parts]):
        identities = list(map(get_identity, given_parts[part]))
        duplicate_counts = Counter(later_parts[key] for key in identities if key in later_parts)
        for other, count in duplicate_counts.items():
            notes[f"{part} documents left out: they are in {other}"] += count
        pairs = zip(given_parts[part], identities, strict=True)
        parts[part] = [doc for doc, key in pairs if key not in later_parts]
        if not parts[part]:
            raise CastError(
                f"All {len(identities):,} documents of {part} are also in "
                f"{' or '.join(duplicate_counts)}. Train, dev and test need different documents."
            )
        later_parts = dict.fromkeys(identities, part) | later_parts
    return parts


def read_previous_parts(
    entry: CorpusEntry, output_directory: Path, notes: Counter[str]
) -> dict[str, list[Doc]]:
    """Return the parts in `output_directory` that were split with the settings of `entry`.

    notes: Receives a note if the settings differ. A split without stored settings is from
        release 0.1, which has no `split_by`.
    """
    if entry.dev and entry.test:
        return {}
    paths = {part: path for part, path in get_part_paths(output_directory).items() if path.exists()}
    settings = _SplitSettings(seed=entry.seed, split_by=None)
    if (settings_path := output_directory / _SPLIT_SETTINGS_NAME).exists():
        with locate_errors(settings_path):
            settings = _SplitSettings.model_validate_json(settings_path.read_bytes())
    if (settings.seed, settings.split_by) != (entry.seed, entry.split_by):
        notes["parts split anew: `seed` or `split_by` has changed"] += len(paths)
        return {}
    nlp = create_blank_pipeline(entry.lang)
    try:
        return {part: list(read_docs(path, nlp=nlp)) for part, path in paths.items()}
    except CastError as error:
        raise CastError(f"{error} Delete {output_directory} to discard its split.") from None


def write_split_settings(entry: CorpusEntry, output_directory: Path) -> None:
    """Store the settings of `entry` in `output_directory`, for `read_previous_parts`."""
    if not (entry.dev and entry.test):
        settings = {"seed": entry.seed, "split_by": entry.split_by}
        write_json(output_directory / _SPLIT_SETTINGS_NAME, settings)
