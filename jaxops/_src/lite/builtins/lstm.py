"""The LSTM builtins, with peepholes, projection, layer norm, and a gate that is 1 minus another."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import wide
from jaxops._src.lite import layer, params as maps
from jaxops._src.lite.arithmetic import fixed_point, tables
from jaxops._src.lite.arithmetic.rescaling import InFixedPoint
from jaxops._src.lite.builtins import sequences
from jaxops._src.lite.builtins.options import Table
from jaxops._src.lite.builtins.record import Builtin, Call, Form, Parameter, Site
from jaxops._src.lite.params import QuantizationParams, used_scale
from jaxops._src.lite.tensor import QuantizedTensor, holding

_GATES = ("input", "forget", "cell", "output")
_GATE_SCALE = np.float32(2**-12)
_NORM_BITS = 10
"""A normalized value has this many bits after its point."""


class Gate(NamedTuple):
    weights: Any
    recurrent_weights: Any
    peephole_weights: Any
    bias: Any
    norm_weights: Any


class Cell(NamedTuple):
    """The input gate is missing where it is 1 minus the forget gate."""

    gates: dict[str, Gate]
    projection_weights: Any
    projection_bias: Any

    @classmethod
    def of(cls, weights: Sequence[Any], norms: Sequence[Any] = (None,) * 4) -> Cell:
        """From the 17 inputs that follow the data, and the 4 that follow the states."""
        peepholes = *weights[8:10], None, weights[10]
        gates = map(Gate, weights[:4], weights[4:8], peepholes, weights[11:15], norms)
        named = dict(zip(_GATES, gates, strict=True))
        present = {name: gate for name, gate in named.items() if gate.weights is not None}
        if any(gate.recurrent_weights is None or gate.bias is None for gate in present.values()):
            raise ValueError("a gate lacks its recurrent weights or its bias")
        return cls(present, *weights[15:17])


def _real_step(call: Call, cell: Cell, state: Any, x: jax.Array) -> tuple[Any, jax.Array]:
    output, memory = state

    def total(name: str, memory: jax.Array) -> jax.Array:
        gate = cell.gates[name]
        sums = sequences.product(call, x, gate.weights)
        sums += sequences.product(call, output, gate.recurrent_weights)
        if gate.peephole_weights is not None:
            sums += sequences.real(gate.peephole_weights)[None] * memory
        if gate.norm_weights is not None:
            centred = sums - sums.mean(1, keepdims=True)
            spread = lax.rsqrt((centred * centred).mean(1, keepdims=True) + 1e-8)
            sums = centred * spread * gate.norm_weights[None]
        return sums + gate.bias[None]

    forget = jax.nn.sigmoid(total("forget", memory))
    admit = jax.nn.sigmoid(total("input", memory)) if "input" in cell.gates else 1 - forget
    memory = forget * memory + admit * sequences.activated(call, total("cell", memory))
    memory = _clipped(memory, call.options["cell_clip"])
    output = jax.nn.sigmoid(total("output", memory)) * sequences.activated(call, memory)
    if cell.projection_weights is not None:
        output = sequences.product(call, output, cell.projection_weights)
        output += 0 if cell.projection_bias is None else cell.projection_bias[None]
        output = _clipped(output, call.options["proj_clip"])
    return (output, memory), output


def _clipped(x: jax.Array, limit: Any) -> jax.Array:
    return x.clip(-limit, limit) if limit > 0 else x


def _one_way(call: Call, cell: Cell, x: Any, state: Any, reverse: bool = False) -> list[Any]:
    def step(state: Any, x: jax.Array) -> tuple[Any, jax.Array]:
        return _real_step(call, cell, state, x)

    outputs, state = sequences.over_time(call, step, _for_batch(call, x, state), x, reverse)
    return [outputs, *state]


def _for_batch(call: Call, x: Any, state: Sequence[Any]) -> tuple[Any, ...]:
    """A file may give the states any shape that has the right size."""
    axis = int(x.ndim == 3 and call.options.get("time_major", True))
    return tuple(part.reshape(x.shape[axis], -1) for part in state)


def _lstm(call: Call, *operands: Any) -> list[Any]:
    given = sequences.labelled(call, operands)
    return _one_way(call, Cell.of(given[1:18], given[20:]), given[0], given[18:20])


def _bidirectional_lstm(call: Call, *operands: Any) -> list[Any]:
    given = sequences.labelled(call, operands)
    forward = _one_way(call, Cell.of(given[1:18]), given[0], given[35:37])
    backward = _one_way(call, Cell.of(given[18:35]), given[0], given[37:39], reverse=True)
    return sequences.both_ways(call, forward, backward)


def _integer_lstm(call: Call, *operands: Any) -> list[Any]:
    """Its gates and its memory are of int16. Gradients are those of the real cell."""
    given = sequences.labelled(call, operands)
    cell, inputs, states = Cell.of(given[1:18], given[20:]), given[0], given[18:20]

    def step(values: Any, x: jax.Array) -> tuple[Any, jax.Array]:
        tensor = holding(x, inputs.params)
        state = [holding(part, like.params) for part, like in zip(values, states, strict=True)]
        levels = _integer_step(call, cell, state, tensor)
        if call.machine.has_gradients:
            reals = [layer.real_of(part) for part in state]
            reals = _real_step(call, _real_cell(call, cell), reals, layer.real_of(tensor))[0]
            levels = tuple(map(maps.with_gradient, levels, reals, (x.params for x in states)))
        values = tuple(new.astype(old.dtype) for new, old in zip(levels, values, strict=True))
        return values, values[0]

    start = _for_batch(call, inputs, [part.values for part in states])
    outputs, state = sequences.over_time(call, step, start, inputs.values)
    return [outputs, *state]


def _real_cell(call: Call, cell: Cell) -> Cell:
    def real(gate: Gate) -> Gate:
        if gate.norm_weights is None:
            scale = call.inputs[0].grid.scale * layer.scale_of(gate.weights)
        else:
            scale = 2.0**-_NORM_BITS * layer.scale_of(gate.norm_weights)
        return Gate(*map(sequences.real, gate._replace(bias=gate.bias.smooth * scale)))

    weights, bias = cell[1:]
    if weights is not None and bias is not None:
        bias = bias.smooth * (_hidden_scale(call) * layer.scale_of(weights))
    return Cell(
        {name: real(gate) for name, gate in cell.gates.items()}, sequences.real(weights), bias
    )


def _integer_step(
    call: Call, cell: Cell, state: Sequence[QuantizedTensor], x: QuantizedTensor
) -> tuple[jax.Array, ...]:
    output, memory = state
    power = round(math.log2(memory.params.scale))
    if not -15 <= power <= -9:
        raise ValueError(f"its cell state must have a scale from 2**-15 to 2**-9, got 2**{power}")

    def gate(name: str, curve: str, levels: jax.Array) -> jax.Array:
        return _curve(call, curve, _gate_total(call, cell, name, x, output, levels, power), 3)

    def shifted(product: jax.Array, bits: int) -> jax.Array:
        if call.runtime == "micro":
            return _saturated(InFixedPoint.of_number(2.0**-bits)(product))
        return fixed_point.shift_right(product, bits)

    levels = memory.values.astype(jnp.int32)
    forget = gate("forget", "logistic", levels)
    admit = gate("input", "logistic", levels) if "input" in cell.gates else 2**15 - 1 - forget
    admitted = shifted(admit * gate("cell", "tanh", levels), 30 + power)
    levels = _saturated(shifted(forget * levels, 15) + admitted)
    levels = _clipped(
        levels, int(min(np.float32(call.options["cell_clip"]) / memory.params.scale, 2**15 - 1))
    )

    product = gate("output", "logistic", levels) * _curve(call, "tanh", levels, 15 + power)
    params = output.params if call.runtime == "micro" else _intermediate(call, 4)
    if cell.projection_weights is not None:  # The kernel then turns the zero point's sign.
        params = QuantizationParams(params.scale, min(-params.zero_point, 127))
    hidden = _factor(call, 2.0**-15, 2.0**-15, params.scale)(product) + int(params.zero_point)
    hidden = hidden.clip(-128, 127)
    if (weights := cell.projection_weights) is not None:
        sums = sequences.integer_product(holding(hidden, params), weights, cell.projection_bias)
        rescale = _factor(call, used_scale(weights.params), params.scale, output.params.scale)
        hidden = (rescale(sums) + int(output.params.zero_point)).clip(-128, 127)
        hidden = _clipped(
            hidden, int(min(np.float32(call.options["proj_clip"]) / call.output.scale, 127))
        )
    return hidden, levels


def _gate_total(
    call: Call,
    cell: Cell,
    name: str,
    x: QuantizedTensor,
    output: QuantizedTensor,
    memory: jax.Array,
    power: int,
) -> jax.Array:
    gate, total = cell.gates[name], jnp.int32(0)
    has_norm = gate.norm_weights is not None
    scale = _intermediate(call, _GATES.index(name)).scale if has_norm else _GATE_SCALE
    terms = (
        (x, gate.weights, None if has_norm else gate.bias),
        (output, gate.recurrent_weights, None),
    )
    for source, weights, bias in terms:
        rescale = _factor(call, used_scale(weights.params), source.params.scale, scale)
        term = rescale(sequences.integer_product(source, weights, bias))
        total = _saturated(total + (_saturated(term) if call.runtime == "micro" else term))
    if (weights := gate.peephole_weights) is not None:
        rescale = _factor(call, used_scale(weights.params), np.float32(2.0**power), scale)
        total = _saturated(total + rescale(weights.values.astype(jnp.int32)[None] * memory))
    return _normalized(total, gate.norm_weights, gate.bias.integers) if has_norm else total


def _normalized(x: jax.Array, weights: QuantizedTensor, bias: jax.Array) -> jax.Array:
    count, scale = x.shape[1], used_scale(weights.params)
    total, squares = x.sum(1, jnp.int32, keepdims=True), x * x
    whole, rest = divmod(abs(total), count)
    mean = jnp.sign(total) * ((whole << _NORM_BITS) + (rest << _NORM_BITS) // count)
    high, low = (
        wide.widened(part.sum(1, jnp.int32, keepdims=True))
        for part in (squares >> 15, squares & 0x7FFF)
    )
    spread = ((high << 15) + low) * wide.constant(2**20 // count) - wide.widened(
        mean
    ) * wide.widened(mean)
    variance = jnp.where(wide.is_negative(spread), 0, (spread >> 20).low.astype(jnp.int32))
    least = jnp.maximum(jnp.asarray(10000 * scale).astype(jnp.int32), 1)
    fraction, bits = fixed_point.reciprocal_root(jnp.where(variance < 1, least, variance))
    normal = InFixedPoint(fraction, -bits)((x << _NORM_BITS) - mean)
    weighted = normal * weights.values.astype(jnp.int32)[None] + bias[None]
    rescale = InFixedPoint.of_float32(scale, np.float32(1), _GATE_SCALE)
    return _saturated(rescale(fixed_point.shift_right(weighted, _NORM_BITS)))


def _factor(call: Call, *scales: Any) -> InFixedPoint:
    return (InFixedPoint.of if call.runtime == "micro" else InFixedPoint.of_float32)(*scales)


def _curve(call: Call, name: str, x: jax.Array, integer_bits: int) -> jax.Array:
    if call.runtime == "micro":
        return getattr(tables, name)(x, 2.0 ** (integer_bits - 15))
    return tables.in_fixed_point(name, x, integer_bits)


def _saturated(x: jax.Array) -> jax.Array:
    return x.clip(-(2**15), 2**15 - 1)


def _hidden_scale(site: Site) -> Any:
    return _intermediate(site, 4).scale


def _intermediate(site: Site, number: int) -> QuantizationParams:
    """The params of each gate's sum before its layer norm, and then of the unprojected output."""
    if len(site.intermediates) != 5:
        raise ValueError(f"it needs the scales of 5 intermediates, got {len(site.intermediates)}")
    return site.intermediates[number].grid


def _parameters(first: int, prefix: str = "", has_norms: bool = False) -> Iterator[Parameter]:
    for number, gate in enumerate(_GATES):
        place = first + number
        yield Parameter(place, f"{prefix}{gate}_weights")
        yield Parameter(place + 4, f"{prefix}{gate}_recurrent_weights")
        if gate != "cell":
            yield Parameter(first + 8 + min(number, 2), f"{prefix}{gate}_peephole_weights")
        if has_norms:
            yield Parameter(place + 19, f"{gate}_norm_weights", stays_real=True)
            yield Parameter(
                place + 11, f"{gate}_bias", place + 19, lambda _: np.float32(2.0**-_NORM_BITS)
            )
        else:
            yield Parameter(place + 11, f"{prefix}{gate}_bias", weights=place)
    yield Parameter(first + 15, f"{prefix}projection_weights")
    yield Parameter(first + 16, f"{prefix}projection_bias", first + 15, _hidden_scale)


def _asymmetric_from(version: int) -> Callable[[Site], int]:
    def needed(site: Site) -> int:
        is_hybrid = site.inputs[0].type == "float32" and site.inputs[2].is_quantized
        return version * (is_hybrid and site.options["asymmetric_quantize_inputs"])

    return needed


def _cell_signature(weights: str, peepholes: str, bias: str) -> str:
    matrices = f"{weights}? {weights} {weights} {weights} " * 2
    return matrices + f"{peepholes}? " * 3 + f"{bias}? " + f"{bias} " * 3 + f"{weights}? {bias}?"


def _one_way_builtin(name: str, options: Table, hybrid_version: int) -> Builtin:
    in_floats = f"float32 {_cell_signature('T', 'T', 'float32')} float32 float32{' float32?' * 4}"
    in_integers = (
        f"qint8 {_cell_signature('qint8', 'qint16', 'int32')} qint8 qint16{' qint16?' * 4}"
    )
    return Builtin(
        name,
        [
            Form(f"{in_floats} -> float32", _lstm, dict(float32=1, qint8=hybrid_version)),
            Form(f"{in_integers} -> qint8", _integer_lstm),
        ],
        options,
        parameters=lambda site: [*_parameters(1, has_norms=site.input(21).type != "none")],
        variables=(18, 19),
        version=_asymmetric_from(hybrid_version + 1),
        activations=sequences.ACTIVATIONS,
    )


_KEYS = "activation cell_clip proj_clip asymmetric_quantize_inputs"
_REAL_CELL = _cell_signature("T", "T", "float32")

BUILTINS = [
    _one_way_builtin("lstm", Table("LSTM", _KEYS), hybrid_version=3),
    _one_way_builtin(
        "unidirectional_sequence_lstm",
        Table("UnidirectionalSequenceLSTM", f"{_KEYS} time_major"),
        hybrid_version=2,
    ),
    Builtin(
        "bidirectional_sequence_lstm",
        [
            Form(
                f"float32 {_REAL_CELL} {_REAL_CELL} {'float32 ' * 4}none* -> float32 float32?",
                _bidirectional_lstm,
                dict(float32=1, qint8=2),
            )
        ],
        Table("BidirectionalSequenceLSTM", f"{_KEYS} time_major merge_outputs"),
        parameters=[*_parameters(1, "forward_"), *_parameters(18, "backward_")],
        variables=(35, 36, 37, 38),
        version=_asymmetric_from(3),
        activations=sequences.ACTIVATIONS,
    ),
]
