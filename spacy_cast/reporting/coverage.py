"""The text of `label`: how much of a table and of the texts an alignment has matched."""

from collections import Counter
from collections.abc import Iterator

from ..corpora.distant.coverage import Coverage
from ..corpora.distant.table import FactTable
from ..data.corpus import find_similar_labels
from ..errors import format_truncated_list
from .tables import format_table

_MAX_ROW_COUNT = 100


def describe_coverage(table: FactTable, coverage: Coverage) -> Iterator[str]:
    """Yield the totals of `coverage`, a table of the labels, and one of the ambiguous names."""
    matched_counts = Counter(label for _, label, _ in coverage.matched_facts)
    totals = {
        "Facts matched": (matched_counts.total(), table.label_counts.total()),
        "Labels matched": (len(matched_counts), len(table.label_counts)),
        "Documents with a fact": (coverage.matched_doc_count, coverage.doc_count),
        "Entities in the table": (coverage.linked_entity_count, coverage.entity_count),
    }
    yield ""
    for title, (count, total) in totals.items():
        yield f"{title}: {count:,} of {total:,} ({count / total:.0%})"
    columns = (table.label_counts, matched_counts, coverage.relation_counts)
    labels = sorted(table.label_counts, key=lambda label: (-matched_counts[label], label))
    rows = [[label, *(f"{column[label]:,}" for column in columns)] for label in labels]
    yield _format_truncated_table(["Label", "Facts", "Matched", "Relations added"], rows, 1)
    if similar := find_similar_labels(labels):
        yield f"These labels differ only in case or punctuation: {format_truncated_list(similar)}."
    if coverage.ambiguous_counts:
        yield f"Ambiguous names, which are not aligned: {len(coverage.ambiguous_counts):,}"
        candidates = coverage.ambiguous_candidates
        rows = [
            [name, format_truncated_list(candidates[name], 3), f"{count:,}"]
            for name, count in coverage.ambiguous_counts.most_common()
        ]
        yield _format_truncated_table(["Name", "Can refer to", "Entities"], rows, 2)


def _format_truncated_table(header: list[str], rows: list[list[str]], left: int) -> str:
    omitted_count = len(rows) - _MAX_ROW_COUNT
    remainder = f"and {omitted_count:,} more\n" if omitted_count > 0 else ""
    return format_table(header, rows[:_MAX_ROW_COUNT], left) + remainder
