"""Data ops."""

from jaxops._src.data.iterators import (
    Iterator,
    anonymous_iterator,
    deserialize_iterator,
    iterator_from_string_handle,
    iterator_get_next,
    iterator_get_next_as_optional,
    iterator_get_next_sync,
    iterator_to_string_handle,
    make_iterator,
    serialize_iterator,
)
from jaxops._src.state.optionals import (
    Optional,
    optional_from_value,
    optional_get_value,
    optional_has_value,
    optional_none,
)

__all__ = [
    "Iterator",
    "Optional",
    "anonymous_iterator",
    "deserialize_iterator",
    "iterator_from_string_handle",
    "iterator_get_next",
    "iterator_get_next_as_optional",
    "iterator_get_next_sync",
    "iterator_to_string_handle",
    "make_iterator",
    "optional_from_value",
    "optional_get_value",
    "optional_has_value",
    "optional_none",
    "serialize_iterator",
]
