"""Locking a run directory, and checking that it holds a run with the same settings."""

import json
import logging
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..data.corpus import Corpus
from ..errors import CastError, format_truncated_list
from ..migrations.run import migrate_run_settings
from ..pipeline.serialization import ENCODER_DIRECTORY
from ..util.atomic import remove_abandoned_partials
from .run_directory import FORMAT_VERSION, RunDirectory

logger = logging.getLogger(__name__)

# Settings that change the result of no round.
_IGNORED_SETTING = re.compile(
    r"cast\.(rounds|patience)|training\.logger\..*"
    r"|components\.[^.]+\.(max_tokens|max_entities|add_detected_mentions)"
)
_FINGERPRINT_NAMES = {
    "corpus.train": "the train corpus",
    "corpus.dev": "the dev corpus",
    "corpus.extra": "the unlabelled or distant documents",
    "fingerprint.encoder": "the encoder's weights or vocabulary",
    "fingerprint.source": "the pipeline that it started from",
    "fingerprint.teacher": "the teacher",
}


@contextmanager
def lock_run_directory(directory: RunDirectory) -> Iterator[None]:
    """Create and lock `directory`, and recover from the writes of a killed process."""
    directory.path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory.path / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise CastError(
            f"Another run is using {directory.path}. Wait for it, or choose another --output."
        ) from None
    try:
        subdirectories = (
            *directory.path.glob("round-*/"),
            *directory.path.glob("round-*/fine-tuned/"),
        )
        for path in (
            directory.path,
            directory.model_best,
            directory.extra_documents,
            *subdirectories,
        ):
            remove_abandoned_partials(path)
        yield
    finally:
        lock.release()


def check_source_location(directory: RunDirectory, source_name: str) -> None:
    """Raise `CastError` if a run in `directory` could modify or move the pipeline `source_name`."""
    source = Path(source_name).resolve()
    if (source / "meta.json").exists() and (
        directory.path.resolve().is_relative_to(source)
        or any(source.is_relative_to(path.resolve()) for path in _find_run_entries(directory))
    ):
        raise CastError(
            f"A run in {directory.path} would modify {source_name}, which it reads. Choose "
            "another --output."
        )


def register_settings(
    directory: RunDirectory,
    settings: Mapping[str, Any],
    *,
    corpora: Mapping[str, Corpus],
    archive: Path | None,
) -> None:
    """Start a run with `settings` in `directory`, or check that the run there has them.

    corpora: By their keys in `settings`.
    archive: Where to move a run with other settings. Without it, such a run is an error.
    """
    settings = json.loads(json.dumps(_select_settings(settings)))
    if directory.manifest.exists():
        stored = _read_stored_settings(directory, settings, corpora)
        if changes := _describe_changes(stored, settings):
            if archive is None:
                raise CastError(
                    f"{directory.path} holds a run that differs from this one: {changes}. Choose "
                    "another --output, or let `train` move it away with --archive DIRECTORY."
                )
            target = _archive_run(directory, archive)
            logger.info("Moved the earlier run to %s, as it differs: %s.", target, changes)
    elif names := [path.name for path in _find_run_entries(directory)]:
        raise CastError(
            f"{directory.path} holds {format_truncated_list(names)}, which no run of spacy-cast "
            "made. Choose another --output."
        )
    directory.write_manifest(dict(settings))


def _select_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if not _IGNORED_SETTING.fullmatch(key)}


def _read_stored_settings(
    directory: RunDirectory, current: Mapping[str, Any], corpora: Mapping[str, Corpus]
) -> dict[str, Any]:
    version, settings = directory.read_manifest()
    if version < FORMAT_VERSION:
        published, saved_encoder = directory.get_published_model(), None
        is_frozen = not any(key.endswith(".model.frozen") and not x for key, x in settings.items())
        if published and not published.is_fine_tuned and is_frozen:
            saved_encoder = next(directory.model_best.glob(f"*/{ENCODER_DIRECTORY}"), None)
        settings = migrate_run_settings(
            settings, current, corpora=corpora, saved_encoder=saved_encoder
        )
    return _select_settings(settings)


def _describe_changes(stored: Mapping[str, Any], current: Mapping[str, Any]) -> str:
    changes = [
        _FINGERPRINT_NAMES.get(key, f"{key} (was {stored.get(key)!r}, is {current.get(key)!r})")
        for key in sorted({*stored, *current})
        if stored.get(key) != current.get(key)
    ]
    return format_truncated_list(changes)


def _find_run_entries(directory: RunDirectory) -> list[Path]:
    """Return what a run writes. The manifest is last, so that a partly moved run is still one."""
    rounds = (
        x for x in sorted(directory.path.glob("round-*/")) if re.fullmatch(r"round-\d+", x.name)
    )
    entries = (
        directory.model_best,
        directory.mention_detector,
        directory.span_detector,
        directory.missing_labels,
        directory.extra_documents,
        *rounds,
        directory.rounds,
        directory.corpus,
        directory.test_scores,
        directory.raw_text_test_scores,
        directory.report,
        directory.manifest,
    )
    return [path for path in entries if path.exists()]


def _archive_run(directory: RunDirectory, archive: Path) -> Path:
    target = next(archive / str(n) for n in count(1) if not (archive / str(n)).exists())
    target.mkdir(parents=True)
    for path in _find_run_entries(directory):
        shutil.move(path, target)
    return target
