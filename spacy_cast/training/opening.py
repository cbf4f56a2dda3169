"""Starting a run in a directory, or continuing the one that is there."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

from thinc.api import get_torch_default_device, set_gpu_allocator

from ..data.corpus import Corpus
from ..migrations.run import restore_architecture
from ..util.random_state import preserve_random_state
from .callbacks import Callbacks
from .config import ConfigSource, load_training_config
from .corpora import CorpusSource, check_fold_count, load_training_corpora
from .executors import RayExecutor
from .extra_documents import (
    EXTRA_PATH_KEYS,
    ExtraCorpus,
    ExtraDocuments,
    ExtraSource,
    list_extra_corpora,
)
from .initialization import InitializedPipeline
from .manifest import check_source_location, lock_run_directory, register_settings
from .run import EXTRA_KEY, Run
from .run_directory import RunDirectory

logger = logging.getLogger(__name__)

_TRAINS_ON_DEV_KEY = "corpus.trains_on_dev"


@contextmanager
def open_run(
    config: ConfigSource,
    output_directory: Path,
    *,
    train: CorpusSource | None = None,
    dev: CorpusSource | None = None,
    unlabelled: ExtraSource | None = None,
    distant: ExtraSource | None = None,
    overrides: Mapping[str, Any] | None = None,
    archive: Path | None = None,
    strict: bool = False,
    callbacks: Callbacks | None = None,
    executor: RayExecutor | None = None,
) -> Iterator[Run]:
    """Yield a new run in `output_directory`, or the run that is there. See `api.train`.

    executor: Encodes the corpora and trains the fold models, in place of this process.
    """
    with preserve_random_state():
        sources = {"train": train, "dev": dev}
        paths = {role: str(x) for role, x in sources.items() if isinstance(x, str | PathLike)}
        directory, overrides = RunDirectory(output_directory), dict(overrides or {})
        # These two apply even if `[paths]` does not declare them.
        extra_paths = {
            key.removeprefix("paths."): overrides.pop(key) for key in EXTRA_PATH_KEYS & {*overrides}
        }
        loaded = load_training_config(config, overrides, paths)
        for source in (loaded.source, loaded.teacher):
            if source is not None:
                check_source_location(directory, source.name)
        can_train_on_dev = True
        if archive is None and directory.manifest.exists():
            stored, name = directory.read_manifest()[1], loaded.component.name
            can_train_on_dev = stored.get(_TRAINS_ON_DEV_KEY, False)
            if restored := restore_architecture(stored, loaded.nlp.config, name):
                logger.info("The run in %s continues with its own model.", directory.path)
                prefix = f"components.{name}.model."
                others = {k: x for k, x in overrides.items() if not k.startswith(prefix)}
                loaded = load_training_config(config, restored | others, paths)
        allocator = loaded.nlp.config.interpolate()["training"]["gpu_allocator"]
        if allocator and get_torch_default_device().type == "cuda":
            set_gpu_allocator(allocator)
        load_corpora = cache(partial(load_training_corpora, loaded, train, dev, strict=strict))
        pipeline = InitializedPipeline(
            loaded,
            lambda: load_corpora()[:2],
            can_train_on_dev=can_train_on_dev,
            callbacks=callbacks,
        )
        extra_paths = loaded.nlp.config.interpolate()["paths"] | extra_paths
        extra_corpora = list_extra_corpora(extra_paths, unlabelled=unlabelled, distant=distant)
        if corpus := load_corpora().unlabelled:
            extra_corpora += _list_unlabelled_train(corpus, directory, archive)
        run = Run(
            loaded,
            pipeline,
            directory,
            extra_documents=ExtraDocuments(
                corpora=extra_corpora,
                nlp=loaded.nlp,
                labelled=(pipeline.train, pipeline.dev),
                strict=strict,
            ),
            callbacks=callbacks or Callbacks(),
            executor=executor,
        )
        if run.settings.rounds:
            check_fold_count(run.train, run.settings.folds)
        with lock_run_directory(directory):
            settings = loaded.flatten_settings() | run.compute_fingerprints()
            settings["cast.folds"] = run.settings.folds
            if run.plan.trains_on_dev:
                settings[_TRAINS_ON_DEV_KEY] = True
            corpora = {"corpus.train": run.train, "corpus.dev": run.dev}
            register_settings(directory, settings, corpora=corpora, archive=archive)
            yield run


def _list_unlabelled_train(
    corpus: Corpus, directory: RunDirectory, archive: Path | None
) -> list[ExtraCorpus]:
    """Return train's unlabelled `corpus`, unless a run that started without it is continued."""
    is_continued = archive is None and directory.manifest.exists()
    if not is_continued or EXTRA_KEY in directory.read_manifest()[1]:
        return [ExtraCorpus(corpus.name, list(corpus.docs), is_distant=False)]
    logger.warning(
        "The run in %s started without the %d unlabelled documents of %s, and continues without "
        "them. Choose another --output to use them.",
        directory.path,
        len(corpus),
        corpus.name,
    )
    return []
