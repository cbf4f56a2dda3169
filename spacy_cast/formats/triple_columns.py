"""The columns of a table with one head, label and tail per row."""

from collections.abc import Collection, Mapping, Sequence

from ..data.corpus import normalize_label
from ..errors import CastError
from ..util.text_io import CsvRow
from .table import unescape_formula

ROLES = ("head", "tail")
NO_RELATION_LABELS = ("norelation", "na")  # As `normalize_label` returns them.
FALSE_VALUES = ("0", "false", "no")  # Of the `truth` column, in lower case.
# Column names and their suffixes as `normalize_label` returns them, in order of precedence.
LABEL_COLUMN_NAMES = (
    *("relation", "relationtype", "relationlabel", "relationship", "predicate", "rel"),
    *("label", "type"),
)
ARGUMENT_SUFFIXES = {
    "name": ("", "text", "name", "mention", "word"),
    "type": ("type", "label"),
    "id": ("id",),
}
_ARGUMENT_NAMES = (
    *(("head", "tail"), ("headentity", "tailentity"), ("subject", "object"), ("subj", "obj")),
    *((f"{stem}1", f"{stem}2") for stem in ("entity", "ent", "e", "arg", "term")),
    *(("subjectentity", "objectentity"), ("source", "target"), ("h", "t")),
)

type NamesByField = Mapping[str, Sequence[str]]


def find_columns(
    header: Sequence[str], names: NamesByField, suffixes: NamesByField, required: Collection[str]
) -> dict[str, int]:
    """Return the column index of each field that `header` has.

    names: The column names of each field of a row, such as `label`.
    suffixes: Those of each field of an argument. `type` gives `head_type` and `tail_type`.
    required: The arguments' naming convention is the first that gives the most of these fields.
    """
    indices = {normalize_label(name): index for index, name in reversed([*enumerate(header)])}

    def match_convention(stems: Sequence[str]) -> dict[str, int]:
        candidates = dict(names)
        for number, (role, stem) in enumerate(zip(ROLES, stems, strict=True), 1):
            for field, options in suffixes.items():
                numbered = [f"{suffix}{number}" for suffix in options if field != "name"]
                candidates[f"{role}_{field}"] = (*(stem + suffix for suffix in options), *numbered)
        return {
            field: next(indices[name] for name in options if name in indices)
            for field, options in candidates.items()
            if not indices.keys().isdisjoint(options)
        }

    columns = max(map(match_convention, _ARGUMENT_NAMES), key=lambda c: len(c.keys() & required))
    if indices.get("label") not in (None, columns.get("label")):
        columns["truth"] = indices["label"]  # Beside `relation`, it can hold 0 or 1.
    return columns


def get_cells(row: CsvRow, header: Sequence[str]) -> list[str]:
    """Return one cell of `row` per column of `header`. Raise `CastError` if it has more."""
    if any(map(str.strip, row.cells[len(header) :])):
        raise CastError(
            f"line {row.line_number} has {len(row.cells)} cells, and the header {len(header)}. "
            "Quote a cell that contains the delimiter."
        )
    return [*map(unescape_formula, row.cells), *[""] * len(header)][: len(header)]
