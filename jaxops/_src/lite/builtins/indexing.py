"""Slices, gathers and scatters: the builtins whose places may be computed by the model."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.array import gathering, scattering, slicing
from jaxops._src.base import indexing, static
from jaxops._src.base.tracing import is_traced
from jaxops._src.lite import params as maps
from jaxops._src.lite.builtins.options import Table
from jaxops._src.lite.builtins.record import (
    Builtin,
    Call,
    DependsOnData,
    Form,
    Parameter,
    Scales,
    Site,
    any_type,
    require_size,
)


def _require_within(call: Call, indices: Any, sizes: Any) -> None:
    limits = np.broadcast_to(np.asarray(sizes, np.int32), indices.shape)
    within = (indices >= 0) & (indices.astype(np.int32) < limits)
    call.require(within.all(), "an index is out of range")


def _slice(call: Call, x: Any, begin: Any, size: Any) -> jax.Array:
    if is_traced(begin):
        if (size < 0).any():
            raise DependsOnData("the size of its result depends on the model's inputs")
        _require_within(call, begin, np.array(x.shape) - size + 1)
    return slicing.slice(x, begin, size)


def _strided_slice(call: Call, x: Any, begin: Any, end: Any, strides: Any) -> jax.Array:
    masks = dict(call.options)
    end = begin + end if masks.pop("offset") else end
    if not is_traced(begin, end):
        return slicing.strided_slice(x, begin, end, strides, **masks)
    # What `x[:, i]` becomes: each entry takes a whole axis, or one place on it.
    whole, single = masks["begin_mask"] & masks["end_mask"], masks["shrink_axis_mask"]
    entries = range(len(strides))
    if masks["ellipsis_mask"] or masks["new_axis_mask"] or ~(whole | single) % 2 ** len(entries):
        raise DependsOnData("the size of its result depends on the model's inputs")
    for axis in (axis for axis in entries if single >> axis & 1):
        place = jnp.where(begin[axis] < 0, begin[axis] + x.shape[axis], begin[axis])
        _require_within(call, place, x.shape[axis])
        x = lax.dynamic_slice_in_dim(x, place, 1, axis)
    zeros = np.zeros_like(strides)
    return slicing.strided_slice(x, zeros, zeros + 1, strides, **masks)


def _strided_slice_version(site: Site) -> int:
    has_further_axes = site.options["ellipsis_mask"] or site.options["new_axis_mask"]
    return max(8 * site.options["offset"], 6 * bool(has_further_axes), 4 * (site.rank > 4))


def _gather(call: Call, x: Any, indices: Any) -> jax.Array:
    axis = static.axis(call.options["axis"], "axis", x.ndim)
    _require_within(call, indices, x.shape[axis])
    return gathering.gather(x, indices, axis, batch_dims=call.options["batch_dims"])


def _gather_version(site: Site) -> int:
    return max(6 * (site.inputs[1].type == "int16"), 5 * bool(site.options["batch_dims"]))


def _embeddings(site: Site) -> list[Parameter]:
    """A float matrix. An integer one shares its scale with the result, and so is fixed."""
    table = site.inputs[0]
    is_embedding = table.type == "float32" and len(table.shape) == 2 and not site.options["axis"]
    return [Parameter(0, "weights")] * is_embedding


def _gather_nd(call: Call, x: Any, indices: Any) -> jax.Array:
    result = gathering.gather_nd(x, indices)
    _require_within(call, indices, x.shape[: indices.shape[-1]])
    return result


def _embedding_lookup(call: Call, ids: Any, table: Any) -> Any:
    _require_within(call, ids, len(table))
    return gathering.gather(table, ids, 0)


def _hybrid_embedding_lookup(call: Call, ids: Any, table: Any) -> Any:
    rows = _embedding_lookup(call, ids, table).astype(jnp.float32)
    scale = maps.grid(call.tensor(1, table, 0).params, table.ndim)[0]
    return jnp.multiply(rows, gathering.gather(scale, ids, 0) if scale.ndim else scale)


def _scatter_nd(call: Call, indices: Any, updates: Any, shape: Any) -> Any:
    require_size(shape)
    result = scattering.scatter_nd(indices, updates, shape)
    _require_within(call, indices, shape[: indices.shape[-1]])
    return result


def _sparse_to_dense(call: Call, indices: Any, shape: Any, values: Any, default: Any) -> jax.Array:
    rows = indices.reshape(-1, len(shape))
    _require_within(call, rows, shape)
    dense = jnp.full(static.shape(shape, "the shape"), default.reshape(()))
    return indexing.set_last_at(
        dense, tuple(jnp.asarray(rows).T), jnp.broadcast_to(values, len(rows))
    )


def _dynamic_update_slice(_: Call, x: Any, update: Any, starts: Any) -> jax.Array:
    return lax.dynamic_update_slice(x, update, list(jnp.asarray(starts).clip(0)))


BUILTINS = [
    Builtin(
        "slice",
        [Form("T index index -> T", _slice, any_type(int8=2, int16=4, uint32=6))],
        static=(2,),
        version=lambda site: 5 * (site.rank > 4),
        scales=Scales.SHARED,
    ),
    Builtin(
        "strided_slice",
        [Form("T index index index -> T", _strided_slice, any_type(int8=2, bool=3, uint32=7))],
        Table(
            "StridedSlice",
            "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset",
        ),
        static=(3,),
        version=_strided_slice_version,
        scales=Scales.SHARED,
    ),
    Builtin(
        "gather",
        [Form("T index|int16 -> T", _gather, any_type(int8=2, bool=3, int16=4))],
        Table("Gather", "axis batch_dims"),
        parameters=_embeddings,
        version=_gather_version,
        scales=Scales.SHARED,
    ),
    Builtin(
        "gather_nd",
        [Form("T index|int16 -> T", _gather_nd, any_type(int16=3, bool=5))],
        version=lambda site: 4 * (site.inputs[1].type == "int16"),
        scales=Scales.SHARED,
    ),
    Builtin(
        "embedding_lookup",
        [
            Form("int32 T -> float32", _hybrid_embedding_lookup, dict(qint8=1, qint4=4)),
            Form("int32 T -> T", _embedding_lookup, any_type()),
        ],
        parameters=lambda site: [Parameter(1, "weights")] * (site.outputs[0].type == "float32"),
        version=lambda site: 4 * site.inputs[1].is_per_channel,
    ),
    Builtin("scatter_nd", [Form("int32 T int32 -> T", _scatter_nd, any_type())], static=(2,)),
    Builtin(
        "sparse_to_dense",
        [Form("index index T T -> T", _sparse_to_dense, any_type(int64=2, int8=3, uint8=3))],
        # The runtimes' kernels have no use for this option either.
        Table("SparseToDense", "validate_indices"),
        static=(1,),
    ),
    Builtin(
        "dynamic_update_slice",
        [Form("T T index -> T", _dynamic_update_slice, any_type(float16=3, int16=4))],
        version=lambda site: 2 * (site.inputs[2].type == "int64"),
        scales=Scales.SHARED,
    ),
]
