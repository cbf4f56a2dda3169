"""The presets in configs/ are current, and complete enough for spaCy's own commands."""

import runpy

import pytest
from spacy.cli.debug_config import debug_config
from spacy.cli.debug_data import debug_data

from .records import write_corpus
from .util import ROOT

PRESET_PATHS = sorted(ROOT.glob("configs/*.cfg"))


def test_presets_are_up_to_date():
    generator = runpy.run_path(ROOT / "scripts/generate_presets.py")
    expected = {name: generator["render_preset"](name) for name in generator["PRESET_NAMES"]}
    actual = {path.stem: path.read_text(encoding="utf-8") for path in PRESET_PATHS}
    assert actual == expected, "Edit scripts/preset.cfg.jinja, and run `make presets`."


@pytest.fixture
def overrides(tmp_path, encoder):
    """`spacy debug data` requires 100 training documents."""
    return {
        "paths.train": str(write_corpus(tmp_path / "train.jsonl", range(100))),
        "paths.dev": str(write_corpus(tmp_path / "dev.jsonl", range(100, 110))),
        "components.cast_relations.model.name": str(encoder),
    }


@pytest.mark.parametrize("path", PRESET_PATHS, ids=lambda path: path.stem)
def test_spacy_debug_config_accepts_preset(path, overrides, capsys):
    if path.stem == "listener":
        encoder = overrides.pop("components.cast_relations.model.name")
        overrides["components.transformer.model.name"] = encoder
    debug_config(path, overrides=overrides)
    assert "Config is valid" in capsys.readouterr().out


@pytest.mark.slow
def test_spacy_debug_data_accepts_the_default_preset(overrides, capsys):
    debug_data(ROOT / "configs/fast.cfg", config_overrides=overrides, silent=False)
    assert "checks passed" in capsys.readouterr().out
