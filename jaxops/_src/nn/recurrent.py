"""The fused LSTM and GRU cells. 16-bit floats are computed in `float32`, from step to step too."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, indexing, raw, sizes, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs, version
from jaxops._src.base.varying import varying_together
from jaxops._src.nn.normalization import coefficient

_GATE_ORDERS = ("icfo", "ifco")


@outputs
class LSTMOutputs(NamedTuple):
    """The state of an LSTM, which is `cs` and `h`, and the steps on the way to it.

    Attributes:
        i: The input gate.
        cs: The cell, `i * ci + f * cs_prev`.
        f: The forget gate.
        o: The output gate.
        ci: The candidate for the cell.
        co: `tanh(cs)`.
        h: The output, `o * co`.
    """

    i: jax.Array
    cs: jax.Array
    f: jax.Array
    o: jax.Array
    ci: jax.Array
    co: jax.Array
    h: jax.Array


@outputs
class GRUOutputs(NamedTuple):
    """The reset gate, the update gate, the candidate, and the new state."""

    r: jax.Array
    u: jax.Array
    c: jax.Array
    h: jax.Array


class _LSTM(NamedTuple):
    w: Any
    b: Any
    peepholes: list[Any] | None
    forget_bias: Any
    cell_clip: Any


@op("LSTMBlockCell")
def lstm_block_cell(
    x: TensorLike,
    cs_prev: TensorLike,
    h_prev: TensorLike,
    w: TensorLike,
    wci: TensorLike,
    wcf: TensorLike,
    wco: TensorLike,
    b: TensorLike,
    *,
    forget_bias: TensorLike = 1,
    cell_clip: TensorLike = 3,
    use_peephole: bool = False,
) -> LSTMOutputs:
    """One step of an LSTM. Every output is `(batch, units)`, and differentiable.

    Args:
        x: `(batch, inputs)`.
        cs_prev: The cell of the step before, `(batch, units)`.
        h_prev: The output of the step before, in the same shape.
        w: `(inputs + units, 4 * units)`, with rows for `x` and then for `h_prev`. The columns are
            for the input gate, the candidate, the forget gate and the output gate.
        wci: `(units,)`. With `use_peephole`, the input gate sees the old cell by these weights.
        wcf: The same for the forget gate.
        wco: The same for the output gate, which sees the new cell.
        b: `(4 * units,)`.
        forget_bias: A further bias of the forget gate.
        cell_clip: If it is positive, the greatest magnitude of the cell.

    >>> w, b, unused = np.zeros((2, 4), "f"), np.zeros(4, "f"), [[0.0]] * 3
    >>> step = ops.nn.lstm_block_cell([[1.0]], [[100.0]], [[0.0]], w, *unused, b)
    >>> step.cs  # The cell is clipped to 3 by default.
    Array([[3.]], dtype=float32)
    """
    given = dict(x=x, cs_prev=cs_prev, h_prev=h_prev, w=w, wci=wci, wcf=wcf, wco=wco, b=b)
    return _cell(*_lstm_operands(given, 2, forget_bias, cell_clip, use_peephole))


@version(
    "BlockLSTMV2",
    forget_bias=raw.fixed(0),
    cell_clip=raw.keyword("cell_clip", 0),
    gate_order=raw.fixed("ifco"),
)
@op("BlockLSTM", gate_order=raw.fixed("icfo"))
def block_lstm(
    x: TensorLike,
    cs_prev: TensorLike,
    h_prev: TensorLike,
    w: TensorLike,
    wci: TensorLike,
    wcf: TensorLike,
    wco: TensorLike,
    b: TensorLike,
    seq_len_max: TensorLike | None = None,
    *,
    forget_bias: TensorLike = 1,
    cell_clip: TensorLike = 3,
    use_peephole: bool = False,
    gate_order: str = "icfo",
) -> LSTMOutputs:
    """`lstm_block_cell` for each step of `x`, which has shape `(time, batch, inputs)`.

    Every output is `(time, batch, units)`, and 0 from step `seq_len_max` on, which may be traced.
    With a `gate_order` of `ifco`, as in Keras, the forget gate's columns of `w` and `b` come before
    the candidate's. Unlike TensorFlow's, the gradient heeds `cell_clip`, and all outputs have one.

    >>> state, peep = jnp.zeros((1, 2)), jnp.zeros(2)
    >>> weights = jnp.ones((3 + 2, 8)), peep, peep, peep, jnp.zeros(8)
    >>> ops.nn.block_lstm(jnp.ones((3, 1, 3)), state, state, *weights, 2).h[:, 0, 0].round(2)
    Array([0.7 , 0.95, 0.  ], dtype=float32)
    """
    given = dict(x=x, cs_prev=cs_prev, h_prev=h_prev, w=w, wci=wci, wcf=wcf, wco=wco, b=b)
    x, cs, h, lstm = _lstm_operands(given, 3, forget_bias, cell_clip, use_peephole)
    steps = None
    if seq_len_max is not None:
        steps, time = convert.scalar(seq_len_max, "seq_len_max", dtypes.INDEX), x.shape[0]
        message = "seq_len_max {} is out of range for {} steps"
        require(lambda steps, time: (steps >= 0) & (steps <= time), message, steps, time)
    return _sequence(
        x, cs, h, lstm, steps, order=static.choice(gate_order, "gate_order", _GATE_ORDERS)
    )


@op("GRUBlockCell")
def gru_block_cell(
    x: TensorLike,
    h_prev: TensorLike,
    w_ru: TensorLike,
    w_c: TensorLike,
    b_ru: TensorLike,
    b_c: TensorLike,
) -> GRUOutputs:
    """One step of a GRU, whose new state is `u * h_prev + (1 - u) * c`.

    Args:
        x: `(batch, inputs)`.
        h_prev: The state of the step before. Like every output, it is `(batch, units)`.
        w_ru: `(inputs + units, 2 * units)`, from `x` and `h_prev` to the reset and update gates.
        w_c: `(inputs + units, units)`, from `x` and `r * h_prev` to the candidate.
        b_ru: The bias that goes with `w_ru`.
        b_c: The bias that goes with `w_c`.

    >>> w_ru, w_c = np.zeros((2, 2), "f"), np.zeros((2, 1), "f")  # So `u` is 0.5, and `c` is 0.
    >>> ops.nn.gru_block_cell([[1.0]], [[4.0]], w_ru, w_c, [0.0, 0.0], [0.0]).h
    Array([[2.]], dtype=float32)
    """
    given = dict(x=x, h_prev=h_prev, w_ru=w_ru, w_c=w_c, b_ru=b_ru, b_c=b_c)
    arrays, rows, units = _operands(given, 2)
    _require_shapes(
        arrays, w_ru=[rows, 2 * units], w_c=[rows, units], b_ru=[2 * units], b_c=[units]
    )
    return _gru(*arrays.values())


def _operands(given: dict[str, Any], rank: int) -> tuple[dict[str, Tensor], int, int]:
    """The arrays, the number of rows that a weight matrix needs, and the number of units."""
    arrays = dict(zip(given, convert.matching(dtypes.FLOAT, **given), strict=True))
    batch, inputs = convert.tensor(arrays["x"], "x", rank=rank).shape[-2:]
    _require_shapes(arrays, h_prev=[batch, None])
    units = arrays["h_prev"].shape[1]
    return arrays, inputs + units, units


def _require_shapes(arrays: dict[str, Tensor], **shapes: Any) -> None:
    for name, shape in shapes.items():
        convert.require_shape(arrays[name], name, shape)


def _lstm_operands(
    given: dict[str, Any], rank: int, forget_bias: Any, cell_clip: Any, use_peephole: Any
) -> tuple[Tensor, Tensor, Tensor, _LSTM]:
    arrays, rows, units = _operands(given, rank)
    x, cs, h, w, *peepholes, b = arrays.values()
    _require_shapes(arrays, cs_prev=h.shape, w=[rows, 4 * units], b=[4 * units])
    _require_shapes(arrays, wci=[units], wcf=[units], wco=[units])
    used = peepholes if static.flag(use_peephole, "use_peephole") else None
    options = coefficient(forget_bias, "forget_bias", x), coefficient(cell_clip, "cell_clip", x)
    return x, cs, h, _LSTM(w, b, used, *options)


def _widened(*operands: Any) -> Any:
    leaves, structure = jax.tree.flatten(operands)
    wide = (leaf.astype(dtypes.accumulator(leaf.dtype)) for leaf in leaves)
    return jax.tree.unflatten(structure, varying_together(*wide))


def _product(x: jax.Array, w: jax.Array) -> jax.Array:
    return jnp.tensordot(x, w, 1, precision=lax.Precision.HIGHEST)


def _from_input(x: jax.Array, lstm: _LSTM) -> jax.Array:
    return _product(x, lstm.w[: x.shape[-1]]) + lax.broadcast_to_rank(lstm.b, x.ndim)


def _step(
    from_input: jax.Array, cs: jax.Array, h: jax.Array, lstm: _LSTM, order: str
) -> LSTMOutputs:
    sums = from_input + _product(h, lstm.w[len(lstm.w) - h.shape[1] :])
    gates = dict(zip(order, jnp.split(sums, 4, axis=1), strict=True))

    def gate(name: str, cell: jax.Array, bias: Any = 0) -> jax.Array:
        seen = 0 if lstm.peepholes is None else cell * lstm.peepholes["ifo".index(name)][None]
        return lax.logistic(gates[name] + bias + seen)

    i, f, ci = gate("i", cs), gate("f", cs, lstm.forget_bias), jnp.tanh(gates["c"])
    cs, limit = i * ci + f * cs, lstm.cell_clip
    cs = jnp.where((limit > 0) & (abs(cs) > limit), jnp.sign(cs) * limit, cs)
    o, co = gate("o", cs), jnp.tanh(cs)
    return LSTMOutputs(i, cs, f, o, ci, co, o * co)


@kernel
def _cell(input: jax.Array, cs: jax.Array, h: jax.Array, lstm: _LSTM) -> LSTMOutputs:
    x, cs, h, lstm = _widened(input, cs, h, lstm)
    result = _step(_from_input(x, lstm), cs, h, lstm, "icfo")
    return LSTMOutputs(*(part.astype(input.dtype) for part in result))


@kernel
def _sequence(
    input: jax.Array,
    cs: jax.Array,
    h: jax.Array,
    lstm: _LSTM,
    steps: jax.Array | None,
    *,
    order: str,
) -> LSTMOutputs:
    time = input.shape[0]
    steps = jnp.asarray(time if steps is None else steps, int)
    x, cs, h, lstm, steps = _widened(input, cs, h, lstm, steps)
    counts = (jnp.arange(time) < steps)[:, None, None]

    def advance(state: Any, from_input: jax.Array) -> tuple[Any, LSTMOutputs]:
        result = _step(from_input, state[0], state[1], lstm, order)
        return (result.cs, result.h), result

    # What lies past the last step may be anything, NaN too.
    _, result = lax.scan(advance, (cs, h), _from_input(jnp.where(counts, x, 0), lstm))
    is_wrong = ~indexing.in_range(steps, time + 1)
    parts = (sizes.spoiled_if(is_wrong, jnp.where(counts, part, 0)) for part in result)
    return LSTMOutputs(*(part.astype(input.dtype) for part in parts))


@kernel
def _gru(*operands: jax.Array) -> GRUOutputs:
    x, h, w_ru, w_c, b_ru, b_c = _widened(*operands)
    r, u = jnp.split(lax.logistic(_product(jnp.hstack([x, h]), w_ru) + b_ru[None]), 2, axis=1)
    c = jnp.tanh(_product(jnp.hstack([x, r * h]), w_c) + b_c[None])
    return GRUOutputs(*(part.astype(operands[0].dtype) for part in (r, u, c, u * (h - c) + c)))
