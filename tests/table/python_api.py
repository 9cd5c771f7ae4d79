"""Entries for the functions that TensorFlow composes in Python, and that have no raw op."""

import operator

import jaxops as ops
from tests.table.entry import Entry


def composed(path, sample, empty, refused, **fields):
    """The entry of `ops.<path>`, whose reference is `tf.<path>` with the same keywords."""
    find = operator.attrgetter(path)
    fields.setdefault("reference", lambda tf, **arguments: find(tf)(**arguments))
    return Entry(find(ops), sample, empty, refused, **fields)
