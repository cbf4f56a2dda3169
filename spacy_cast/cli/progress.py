"""Progress bars on standard error."""

import sys
from typing import Any

from tqdm import tqdm


def create_progress_bar(unit: str, **options: Any) -> tqdm:
    """options: Further arguments of `tqdm`."""
    interval = 0.5 if sys.stderr.isatty() else 30  # In seconds; a log file gets few updates.
    return tqdm(
        unit=f" {unit}",
        delay=0.5,
        mininterval=interval,
        maxinterval=interval * 2,
        leave=False,
        **options,
    )
