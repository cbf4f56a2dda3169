"""Keeping srsly from rounding the numbers of a transformer's config."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest import mock


def preserve_json_floats() -> AbstractContextManager:
    """Make `srsly.write_json` write exact floats inside the block.

    spacy-transformers loads a config from bytes through that function, which turns BERT's
    `layer_norm_eps` of 1e-12 into 0. The encoder then has other outputs and another cache key.
    """
    return mock.patch("srsly.write_json", _write_json)


def _write_json(path: str | Path, data: Any, indent: int = 2) -> None:
    Path(path).write_text(json.dumps(data, indent=indent), encoding="utf-8")
