"""Write the presets in configs/ from preset.cfg.jinja. Run it with `make presets`."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

PRESET_NAMES = ("fast", "best", "ready", "plain", "paper", "listener")
_SCRIPT_DIRECTORY = Path(__file__).parent


def render_preset(name: str) -> str:
    """Return the text of the preset `name`."""
    environment = Environment(
        loader=FileSystemLoader(_SCRIPT_DIRECTORY),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("preset.cfg.jinja").render(preset=name)


if __name__ == "__main__":
    for preset_name in PRESET_NAMES:
        path = _SCRIPT_DIRECTORY.parent / "configs" / f"{preset_name}.cfg"
        path.write_text(render_preset(preset_name), encoding="utf-8", newline="\n")
