"""The syntax that the files in data/ share: `## name` starts a section, and `#` a comment."""

from collections import defaultdict
from pathlib import Path

DATA_DIRECTORY = Path(__file__).parent / "data"


def read_sections(*paths: Path) -> dict[str, list[str]]:
    """Return the non-empty lines of each section of `paths`."""
    sections = defaultdict(list)
    for path in paths:
        for line in path.read_text("utf8").splitlines():
            if line.startswith("## "):
                lines = sections[line.removeprefix("## ")]
            elif line and not line.startswith("#"):
                lines.append(line)
    return dict(sections)


def split_facts(line: str) -> tuple[str, list[str]]:
    """Return the text and the facts of a line `text | fact; fact`."""
    text, _, facts = f"{line} ".partition(" | ")
    return text.strip(), [fact.strip() for fact in facts.split(";") if fact.strip()]
