"""Concrete 64-bit integers give the result that they give with 64-bit types on, or an error."""

import jax
import numpy as np
import pytest

from tests.every_op.support import retyped
from tests.support import assert_close
from tests.table import ENTRIES
from tests.table.entry import for_each, of_kind


def large(array):
    """Each fits 32 bits, and the sum of any two does not."""
    return np.asarray(np.random.default_rng(array.size).integers(2**30, 2**31, array.shape))


def probes(entry):
    """The main sample with `int64` for its floats, or if it has none, for each type of integers."""
    leaves = jax.tree.leaves(entry.arguments())
    found = {leaf.dtype for leaf in leaves if isinstance(leaf, np.ndarray | np.generic)}
    floats, integers = ([dtype for dtype in found if dtype.kind in kinds] for kinds in ("f", "iu"))
    for dtype in sorted(floats or integers, key=str):
        yield lambda dtype=dtype: retyped(entry.arguments(), dtype, large)


def narrowed(array):
    array = np.asarray(array)
    is_number = array.dtype.kind in "fiu"
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype)) if is_number else array


@for_each(of_kind(ENTRIES, "device", "state"), "int64")
def test_int64_is_never_wrapped(entry):
    for arguments in probes(entry):
        with jax.enable_x64(True):
            try:
                whole = jax.tree.map(np.asarray, jax.tree.leaves(entry.raw(**arguments())))
            except (TypeError, ValueError):
                continue  # It takes no such integers here.
        if all(np.array_equal(narrowed(x), x) for x in whole if x.dtype.kind in "iu"):
            got = jax.tree.leaves(entry.raw(**arguments()))
            assert_close(list(map(narrowed, got)), list(map(narrowed, whole)))
        else:
            with pytest.raises(ValueError, match="does not fit"):
                entry.raw(**arguments())
