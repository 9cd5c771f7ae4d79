"""What becomes of concrete arguments: a copy is taken, and small integers stay concrete."""

import jax
import numpy as np

from jaxops._src.base.declaration import DECLARATIONS
from tests.every_op.support import TRACEABLE, quick_jit, retyped, traceable
from tests.table import ENTRIES
from tests.table.entry import for_each, of_kind


def own_copies(arguments):
    """Fresh arguments, aligned so that JAX would use their memory, and the arrays among them."""
    arrays = []

    def copied(leaf):
        if not isinstance(leaf, np.ndarray):
            return leaf
        if leaf.dtype == object:
            arrays.append(leaf.copy())
        else:
            memory = np.zeros(leaf.nbytes + 64, np.uint8)
            arrays.append(np.ndarray(leaf.shape, leaf.dtype, memory, -memory.ctypes.data % 64))
            arrays[-1][...] = leaf
        return arrays[-1]

    return jax.tree.map(copied, arguments, is_leaf=is_not_a_collection), arrays


def is_not_a_collection(value):
    return not isinstance(value, dict | list | tuple)


def overwrite(arrays):
    for array in arrays:
        array[...] = b"overwritten" if array.dtype == object else ~(array != 0)


def assert_small_integers_are_numpy(result):
    for part in jax.tree.leaves(result, is_not_a_collection):
        if isinstance(part, jax.Array) and part.size <= 64:
            assert is_key(part) or part.dtype.kind not in "iub"


@for_each(of_kind(ENTRIES, "device", "host", "state", "layer", "random"), "copies")
def test_a_result_shares_no_memory_with_an_argument(entry):
    function, arguments = entry.function, entry.function_arguments(entry.arguments())
    is_traceable = any(other.function is function for other in TRACEABLE)
    if entry.has_twin and DECLARATIONS[entry.op].twin.calls and not is_traceable:
        function, arguments = entry.raw, entry.arguments()  # Only the raw form takes the sample.
    arguments, arrays = own_copies(arguments)
    for leaf in jax.tree.leaves(function(**arguments)):
        if isinstance(leaf, np.ndarray | jax.Array) and not is_key(leaf):
            assert not any(np.may_share_memory(np.asarray(leaf), array) for array in arrays)


def is_key(array):
    return isinstance(array, jax.Array) and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


@for_each(TRACEABLE)
def test_constants_under_jit(entry):
    """A trace reads its constants late, as an eager call does that is still in the queue."""
    function, sample = traceable(entry)

    def program():
        arguments, arrays = own_copies(sample)
        result = function(arguments)
        assert_small_integers_are_numpy(result)
        overwrite(arrays)
        return result

    entry.assert_close(quick_jit(program)(), function(sample))


@for_each(of_kind(ENTRIES, "device", "constant"))
def test_small_integers_stay_concrete(entry):
    sample = entry.arguments()

    def program():
        arguments = retyped(sample, np.float32, lambda x: np.ones(x.shape, np.int32))
        try:
            result = entry.raw(**arguments)
        except (TypeError, ValueError):  # It takes no such integers.
            result = entry.raw(**sample)
        assert_small_integers_are_numpy(result)

    jax.eval_shape(program)
