"""The builtins that move data to places that are known beforehand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.array import blocks, joining, padding, reordering, reshaping
from jaxops._src.base import ieee
from jaxops._src.linalg import diagonals
from jaxops._src.linalg.transposition import transpose
from jaxops._src.lite import layer, params as maps
from jaxops._src.lite.builtins.options import Table
from jaxops._src.lite.builtins.record import (
    Builtin,
    Call,
    Compute,
    Form,
    Scales,
    Site,
    any_type,
    plain,
    require_size,
)
from jaxops._src.nn import data_formats


def _concatenation(call: Call, *parts: Any) -> jax.Array:
    return joining.concat(list(parts), call.options["axis"])


def _scaled_concatenation(call: Call, *parts: Any) -> jax.Array:
    """Only for uint8 do the runtimes take inputs with other params than the output's."""

    def scaled(place: int, values: Any) -> Any:
        if maps.are_equal((x := call.tensor(place, values)).params, call.output):
            return values
        factor = x.params.scale * (1 / call.output.scale)
        real = ieee.multiply(x.values.astype(jnp.float32), factor) - x.params.zero_point * factor
        return layer.finish(ieee.round_half_away(real), lambda: layer.real_of(x), (x,), call.output)

    return _concatenation(call, *(scaled(*each) for each in enumerate(parts)))


def _counted(function: Compute, option: str) -> Compute:
    """Checks the option that counts the outputs, before it makes that many."""

    def compute(call: Call, *operands: Any) -> Any:
        if (count := call.options[option]) != len(call.outputs):
            raise ValueError(f"{option} is {count}, but it has {len(call.outputs)} outputs")
        return function(call, *operands)

    return compute


def _filler(call: Call, x: Any) -> np.ndarray:
    """A real zero."""
    return np.asarray(call.output.zero_point if call.outputs[0].is_quantized else 0).astype(x.dtype)


def _pad(call: Call, x: Any, widths: Any, value: Any = None) -> jax.Array:
    return padding.pad(x, widths, _filler(call, x) if value is None else value.reshape(()))


def _mirror_pad(call: Call, x: Any, widths: Any) -> jax.Array:
    return padding.mirror_pad(x, widths, **call.options)


def _space_to_batch(call: Call, x: Any, block: Any, widths: Any) -> jax.Array:
    others = [(0, 0)] * (x.ndim - 1 - len(widths))
    padded = padding.pad(x, [(0, 0), *widths.tolist(), *others], _filler(call, x))
    return blocks.space_to_batch_nd(padded, block, np.zeros_like(widths))


def _tile(_: Call, x: Any, multiples: Any) -> jax.Array:
    require_size([*x.shape, *multiples.ravel()])
    return reshaping.tile(x, multiples)


def _reverse_sequence(call: Call, x: Any, lengths: Any) -> jax.Array:
    result = reordering.reverse_sequence(x, lengths, **call.options)
    size = x.shape[call.options["seq_dim"]]
    call.require(((lengths >= 0) & (lengths <= size)).all(), "a length is out of range")
    return result


def _from_rank(**versions: int) -> Callable[[Site], int]:
    """`five=4` says that a rank of five or more needs version 4."""
    ranks = dict(five=5, six=6, seven=7)
    return lambda site: max(each * (site.rank >= ranks[rank]) for rank, each in versions.items())


def _padding(name: str, signature: str) -> Builtin:
    form = Form(signature, _pad, any_type(int8=2, int16=3, bool=5))
    return Builtin(name, [form], static=(1,), version=_from_rank(five=4), scales=Scales.SHARED)


def _by_blocks(name: str, compute: Compute) -> Builtin:
    form = Form("T int32 int32 -> T", compute, any_type(int8=2, int16=4))
    return Builtin(
        name,
        [form],
        static=(1, 2),
        version=lambda site: 3 * (len(site.inputs[0].shape) != 4),
        scales=Scales.SHARED,
    )


BUILTINS = [
    Builtin(
        "concatenation",
        [
            Form("quint8 quint8* -> quint8", _scaled_concatenation),
            Form("T T* -> T", _concatenation, any_type(int8=2, int16=3, uint32=4)),
        ],
        Table("Concatenation", "axis"),
        scales=Scales.SHARED,
    ),
    Builtin(
        "pack",
        [
            Form(
                "T T* -> T",
                lambda call, *parts: joining.stack(list(parts), call.options["axis"]),
                any_type(int8=2, int16=3, uint32=4),
            )
        ],
        Table("Pack", "axis values_count"),
        scales=Scales.SHARED,
    ),
    Builtin(
        "unpack",
        [
            Form(
                "T -> T*",
                _counted(plain(joining.unstack), "num"),
                any_type(int8=2, uint8=2, bool=3, int16=4, float16=5),
            )
        ],
        Table("Unpack", "num axis"),
        scales=Scales.SHARED,
    ),
    Builtin(
        "split",
        [
            Form(
                "int32 T -> T*",
                _counted(
                    lambda call, axis, x: joining.split(x, len(call.outputs), axis.item()),
                    "num_splits",
                ),
                any_type(int8=2, int32=3, int16=4),
            )
        ],
        Table("Split", "num_splits"),
        static=(0,),
        scales=Scales.SHARED,
    ),
    Builtin(
        "split_v",
        [
            Form(
                "T index int32 -> T*",
                _counted(
                    lambda _, x, sizes, axis: joining.split_v(x, sizes, axis.item()), "num_splits"
                ),
                any_type(int8=2),
            )
        ],
        Table("SplitV", "num_splits"),
        static=(1, 2),
        scales=Scales.SHARED,
    ),
    _padding("pad", "T index -> T"),
    _padding("padv2", "T index T? -> T"),
    Builtin(
        "mirror_pad",
        [Form("T index -> T", _mirror_pad, any_type(int8=2, int16=3))],
        Table("MirrorPad", "mode"),
        static=(1,),
        scales=Scales.SHARED,
    ),
    Builtin(
        "transpose",
        [
            Form(
                "T int32 -> T",
                lambda _, x, order: transpose(x, np.where(order < 0, order + x.ndim, order)),
                any_type(int8=2, bool=3, int16=5),
            )
        ],
        static=(1,),
        version=_from_rank(five=4, six=6, seven=8),
        scales=Scales.SHARED,
    ),
    Builtin(
        "tile",
        [Form("T index -> T", _tile, any_type(int8=3))],
        static=(1,),
        scales=Scales.SHARED,
        takes_int16=False,
    ),
    Builtin(
        "reverse_v2",
        [Form("T int32 -> T", plain(reordering.reverse), any_type(bool=2, int8=3))],
        static=(1,),
        scales=Scales.SHARED,
    ),
    Builtin(
        "reverse_sequence",
        [Form("T index -> T", _reverse_sequence, any_type())],
        Table("ReverseSequence", "seq_dim batch_dim"),
    ),
    Builtin(
        "space_to_depth",
        [Form("T -> T", plain(data_formats.space_to_depth), any_type(int8=2))],
        Table("SpaceToDepth", "block_size"),
        scales=Scales.SHARED,
        takes_int16=False,
    ),
    Builtin(
        "depth_to_space",
        [Form("T -> T", plain(data_formats.depth_to_space), any_type(int8=2))],
        Table("DepthToSpace", "block_size"),
        scales=Scales.SHARED,
        takes_int16=False,
    ),
    _by_blocks("space_to_batch_nd", _space_to_batch),
    _by_blocks("batch_to_space_nd", plain(blocks.batch_to_space_nd)),
    Builtin("matrix_diag", [Form("T -> T", plain(diagonals.diag), any_type())]),
    Builtin("matrix_set_diag", [Form("T T -> T", plain(diagonals.set_diag), any_type())]),
]
