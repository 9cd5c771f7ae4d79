"""Every op exports with a batch size that is left open."""

import itertools

import jax
import numpy as np

from jaxops.lite import QuantizedTensor
from tests.every_op.support import TRACEABLE, element, quick_jit, stacked
from tests.table.entry import for_each, split_arrays


def leading_size(argument):
    """The size of the first axis of an array, or of each array of a list, if there is one."""
    parts = argument if isinstance(argument, list) else [argument]
    sizes = {x.shape[:1] if isinstance(x, np.ndarray | QuantizedTensor) else () for x in parts}
    return sizes.pop() if len(sizes) == 1 else ()


def resized(arrays, sizes):
    def leading(size):
        """A scalar stays as it is, since it is the scale or the zero point of a tensor."""
        return lambda x: (
            jax.ShapeDtypeStruct((size, *x.shape[1:]), jax.typeof(x).dtype) if np.ndim(x) else x
        )

    return arrays | {name: jax.tree.map(leading(sizes[name]), arrays[name]) for name in sizes}


def takes(function, arrays, names, size):
    try:
        jax.eval_shape(function, resized(arrays, dict.fromkeys(names, size)))
    except (TypeError, ValueError):
        return False
    return True


def batches(function, arrays):
    """The groups of arguments whose first axis can grow: of the first array, and of the ids."""
    sizes = {name: size for name, x in arrays.items() if (size := leading_size(x))}
    is_ids = {name: jax.tree.leaves(arrays[name])[0].dtype.kind == "i" for name in sizes}
    groups = []
    for lead in (name for index, name in enumerate(sizes) if index == 0 or is_ids[name]):
        taken = {name for group in groups for name in group}
        peers = [
            name for name in sizes if sizes[name] == sizes[lead] and name not in {lead, *taken}
        ]
        counts = range(len(peers), -1, -1) if lead not in taken else ()
        subsets = ((lead, *more) for n in counts for more in itertools.combinations(peers, n))
        larger = 7 * sizes[lead][0] + 1
        growing = (names for names in subsets if takes(function, arrays, names, larger))
        groups += itertools.islice(growing, 1)
    return groups


def with_open_shapes(entry):
    """`traceable`, where a static shape in `entry.batch` starts with the size of the batch."""
    arrays, static = split_arrays(entry.traced_arguments(entry.arguments()))
    shapes = static.keys() & set(entry.batch or ())

    def function(arrays):
        opened = {name: [arrays[entry.batch[0]].shape[0], *static[name][1:]] for name in shapes}
        return entry.function(**arrays, **static | opened)

    return function, arrays


@for_each(TRACEABLE, "symbolic")
def test_exports_with_a_symbolic_batch(entry):
    """Where no argument has an axis of examples, `vmap` adds one."""
    function, arrays = with_open_shapes(entry)
    named = [name for name in entry.batch or () if name in arrays]
    groups = batches(function, arrays) if entry.batch is None else [named] * bool(named)
    if not groups:
        batch, (size,) = stacked(arrays, arrays), jax.export.symbolic_shape("b")
        exported = jax.export.export(jax.jit(jax.vmap(function)))(
            resized(batch, dict.fromkeys(batch, size))
        )
        entry.assert_close(element(quick_jit(exported.call)(batch), 1), function(arrays))
        return
    symbols = [f"b{number}" for number in range(len(groups))]
    least = [
        f"{symbol} >= {leading_size(arrays[names[0]])[0]}"
        for symbol, names in zip(symbols, groups, strict=True)
        if not takes(function, arrays, names, 1)
    ]
    sizes = jax.export.symbolic_shape(", ".join(symbols), constraints=least)
    open_sizes = {name: size for names, size in zip(groups, sizes, strict=True) for name in names}
    exported = jax.export.export(jax.jit(function))(resized(arrays, open_sizes))
    entry.assert_close(quick_jit(exported.call)(arrays), function(arrays))
