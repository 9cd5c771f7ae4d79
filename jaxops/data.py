"""Data ops."""

from jaxops._src.state.optionals import (
    Optional,
    optional_from_value,
    optional_get_value,
    optional_has_value,
    optional_none,
)

__all__ = [
    "Optional",
    "optional_from_value",
    "optional_get_value",
    "optional_has_value",
    "optional_none",
]
