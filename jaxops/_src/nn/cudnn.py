"""The flat buffer in which cuDNN keeps a recurrent network's parameters.

It holds all the matrices and then all the biases, each in row-major order. Both lists go layer by
layer, forward before backward. A layer has a matrix for each gate that takes the input, one for
each gate that takes the state, and then the projection if there is one; and two biases a gate.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import alias, kernel, op, outputs, version
from jaxops._src.base.tracing import as_jax

Shapes = tuple[tuple[int, ...], ...]

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}
_DIRECTIONS = {"unidirectional": 1, "bidirectional": 2}
_INPUT_MODES = ("linear_input", "skip_input", "auto_select")
_DROPOUT = ("dropout", "seed", "seed2")


@outputs
class CanonicalParams(NamedTuple):
    """A recurrent network's matrices, each `(outputs, inputs)`, and its bias vectors."""

    weights: list[jax.Array]
    biases: list[jax.Array]


@op("CudnnRNNParamsSize", dtype="S", inert=("T", *_DROPOUT))
def cudnn_rnn_params_size(
    num_layers: int,
    num_units: int,
    input_size: int,
    *,
    dtype: DTypeLike = np.int32,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    num_proj: int = 0,
) -> jax.Array:
    """The number of elements in cuDNN's parameter buffer, as a vector of one.

    >>> ops.nn.cudnn_rnn_params_size(1, 3, 2, rnn_mode="gru")
    Array([63], dtype=int32)
    """
    layout = _layout(num_layers, num_units, input_size, rnn_mode, input_mode, direction, num_proj)
    dtype = static.dtype(dtype, "dtype", dtypes.INDEX)
    return as_jax(convert.tensor([_size(*layout)], "the size", dtypes.INDEX, hint=dtype))


@version(
    "CudnnRNNParamsToCanonical",
    inert=_DROPOUT,
    num_params_weights="num_params",
    num_params_biases="num_params",
    num_proj=raw.fixed(0),
)
@op("CudnnRNNParamsToCanonicalV2", inert=_DROPOUT)
def cudnn_rnn_params_to_canonical(
    params: TensorLike,
    num_layers: int,
    num_units: int,
    input_size: int,
    *,
    num_params_weights: int | None = None,
    num_params_biases: int | None = None,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    num_proj: int = 0,
) -> CanonicalParams:
    """Unpacks cuDNN's flat buffer of recurrent parameters into matrices and biases.

    Both lists go layer by layer, forward before backward. A layer has its gates for the input, then
    its gates for the state, then among the weights its projection. An LSTM's gates are input,
    forget, cell and output, and a GRU's are reset, update and candidate.

    Args:
        num_params_weights: The length of `weights`, which is checked if it is given.
        num_params_biases: The same for `biases`.
        rnn_mode: `lstm`, `gru`, `rnn_relu` or `rnn_tanh`.
        input_mode: With `skip_input` the first layer's input matrices have no columns.
            `auto_select` means that where `input_size == num_units`.
        num_proj: The width to which an LSTM projects its state, or 0.

    >>> params = [1.0, 2.0, 3.0, 4.0, 5.0]
    >>> weights, biases = ops.nn.cudnn_rnn_params_to_canonical(params, 1, 1, 2, rnn_mode="rnn_tanh")
    >>> [w.tolist() for w in weights], [b.tolist() for b in biases]
    ([[[1.0, 2.0]], [[3.0]]], [[4.0], [5.0]])
    """
    layout = _layout(num_layers, num_units, input_size, rnn_mode, input_mode, direction, num_proj)
    params = convert.tensor(params, "params", dtypes.FLOAT)
    convert.require_shape(params, "params", [_size(*layout)])
    counts = {"weights": num_params_weights, "biases": num_params_biases}
    for (name, count), shapes in zip(counts.items(), layout, strict=True):
        if count is not None:
            _require_count(name, static.integer(count, f"the number of {name}"), shapes)
    return _unpack(params, layout=layout)


@version("CudnnRNNCanonicalToParams", inert=_DROPOUT, num_proj=raw.fixed(0))
@op("CudnnRNNCanonicalToParamsV2", inert=_DROPOUT)
def cudnn_rnn_canonical_to_params(
    weights: Sequence[TensorLike],
    biases: Sequence[TensorLike],
    num_layers: int,
    num_units: int,
    input_size: int,
    *,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    num_proj: int = 0,
) -> jax.Array:
    """Packs matrices and biases into cuDNN's flat buffer: `cudnn_rnn_params_to_canonical` undone.

    A matrix may come flattened.

    >>> weights, biases = [[[1.0, 2.0]], [[3.0]]], [[4.0], [5.0]]
    >>> ops.nn.cudnn_rnn_canonical_to_params(weights, biases, 1, 1, 2, rnn_mode="rnn_tanh")
    Array([1., 2., 3., 4., 5.], dtype=float32)
    """
    layout = _layout(num_layers, num_units, input_size, rnn_mode, input_mode, direction, num_proj)
    named: dict[str, Any] = {}
    for name, given, shapes in zip(("weights", "biases"), (weights, biases), layout, strict=True):
        _require_count(name, len(given), shapes)
        named |= {f"{name}[{index}]": part for index, part in enumerate(given)}
    parts = convert.matching(dtypes.FLOAT, **named)
    for name, part, shape in zip(named, parts, layout[0] + layout[1], strict=True):
        convert.require_shape(part, name, [math.prod(shape)] if part.ndim == 1 else shape)
    return jnp.concatenate([part.ravel() for part in parts])


cudnn_rnn_params_to_canonical_v2 = alias(
    cudnn_rnn_params_to_canonical, "cudnn_rnn_params_to_canonical_v2"
)
cudnn_rnn_canonical_to_params_v2 = alias(
    cudnn_rnn_canonical_to_params, "cudnn_rnn_canonical_to_params_v2"
)


def _layout(
    num_layers: int,
    num_units: int,
    input_size: int,
    rnn_mode: str,
    input_mode: str,
    direction: str,
    num_proj: int,
) -> tuple[Shapes, Shapes]:
    """The shapes of the matrices and of the biases."""
    layers = static.integer(num_layers, "num_layers", 1)
    units = static.integer(num_units, "num_units", 1)
    width = static.integer(input_size, "input_size", 1)
    gates = _GATES[static.choice(rnn_mode, "rnn_mode", _GATES)]
    directions = _DIRECTIONS[static.choice(direction, "direction", _DIRECTIONS)]
    input_mode = static.choice(input_mode, "input_mode", _INPUT_MODES)
    projected = static.integer(num_proj, "num_proj", 0, units - 1)
    if projected and gates != _GATES["lstm"]:
        raise ValueError(f"only an lstm takes num_proj, got rnn_mode {rnn_mode!r}")
    if input_mode == "skip_input" and width != units:
        raise ValueError(f"skip_input needs input_size == num_units, got {width} and {units}")
    state = projected or units
    first = 0 if input_mode != "linear_input" and width == units else width
    inputs = [first] * directions + [state * directions] * (directions * (layers - 1))
    rest = [(units, state)] * gates + [(state, units)] * bool(projected)
    weights = tuple(shape for size in inputs for shape in [(units, size)] * gates + rest)
    return weights, ((units,),) * (2 * gates * len(inputs))


def _size(weights: Shapes, biases: Shapes) -> int:
    return sum(map(math.prod, weights + biases))


def _require_count(name: str, count: int, shapes: Shapes) -> None:
    if count != len(shapes):
        raise ValueError(f"this network has {len(shapes)} {name}, got {count}")


@kernel
def _unpack(params: jax.Array, *, layout: tuple[Shapes, Shapes]) -> CanonicalParams:
    shapes = layout[0] + layout[1]
    pieces = jax.lax.split(params, list(map(math.prod, shapes)))
    parts = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
    return CanonicalParams(parts[: len(layout[0])], parts[len(layout[0]) :])
