"""Validating the parameters of a pair model's builder."""

from ..errors import CastError


def check_positive(**values: int | None) -> None:
    """Raise `CastError` if one of `values` is below 1. None is accepted."""
    for name, value in values.items():
        if value is not None and value < 1:
            raise CastError(f"The head's `{name}` must be at least 1, but is {value}.")


def check_multiple(name: str, value: int, divisor_name: str, divisor: int) -> None:
    """Raise `CastError` unless `value` is a positive multiple of `divisor`."""
    if min(value, divisor) < 1 or value % divisor:
        raise CastError(
            f"The head's `{name}` ({value}) must be a multiple of its `{divisor_name}` ({divisor})."
        )
