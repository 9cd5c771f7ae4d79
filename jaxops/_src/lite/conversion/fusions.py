"""Rewrites that fold an operator into the one before it: biases, batch norm and activations."""

from __future__ import annotations

import numpy as np

from jaxops._src.lite.conversion import patterns, terms
from jaxops._src.lite.conversion.patterns import IsAlone, is_plain, with_constant
from jaxops._src.lite.conversion.terms import Term, elementwise as each

_OUTPUT_AXES = {
    "fully_connected": 0,
    "conv_2d": 0,
    "depthwise_conv_2d": 3,
    "transpose_conv": 0,
    "conv_3d": 4,
}
_TAKE_ACTIVATIONS = (*_OUTPUT_AXES, "add", "sub", "mul", "average_pool_2d", "max_pool_2d")
_ACTIVATIONS = ("relu", "relu6", "relu_n1_to_1")
_REDUCERS = ("mean", "sum", "reduce_max", "reduce_min", "reduce_prod", "reduce_any", "reduce_all")


def _behind_moves(x: Term, is_alone: IsAlone) -> list[Term]:
    """`x`, and what is behind it through reshapes and slices, if nothing else reads any of them."""
    chain = [x]
    while is_alone(chain[-1]) and chain[-1].op in ("reshape", "slice"):
        chain.append(chain[-1].args[0])
    return chain if is_alone(chain[-1]) else []


def _moved(chain: list[Term], x: Term) -> Term:
    for move in reversed(chain[:-1]):
        x = move.with_args(x, *move.args[1:])
    return x


def _per_output(chain: list[Term], factor: np.ndarray) -> np.ndarray | None:
    """`factor` as a vector along the last axis of the chain's start, if it is one."""
    length = chain[-1].shape[-1]
    if any(
        x.op == "slice" and (x.shape[-1], x.args[0].shape[-1]) != (length, length)
        for x in chain[:-1]
    ):
        return None
    rows = np.broadcast_to(factor, chain[0].shape).reshape(-1, length)
    return rows[0] if len(rows) and (rows == rows[0]).all() else None


def _into_weights(term: Term, is_alone: IsAlone) -> Term | None:
    found = with_constant(term, "add") or with_constant(term, "mul")
    chain = _behind_moves(found[0], is_alone) if found else []
    if not (
        found and chain and (layer := chain[-1]).op in _OUTPUT_AXES and is_plain(layer, layer.op)
    ):
        return None
    place = 3 if layer.op == "transpose_conv" else 2
    arguments = [*layer.args, None][: place + 1]
    weights, bias = layer.args[1], arguments[place]
    vector = _per_output(chain, found[1])
    if vector is None or not np.isfinite(vector).all() or (bias is not None and bias.value is None):
        return None
    offsets = np.zeros(len(vector)) if bias is None else bias.value.astype(np.float64)
    if term.op == "add":
        arguments[place] = terms.constant(offsets + vector)
    elif weights.value is not None and weights.info.kind == "float32" and not weights.info.sparsity:
        others = [axis for axis in range(len(weights.shape)) if axis != _OUTPUT_AXES[layer.op]]
        arguments[1] = terms.constant(weights.value * np.expand_dims(vector, others))
        arguments[place] = bias and terms.constant(offsets * vector)
    else:
        return None
    return _moved(chain, layer.with_args(*arguments))


def _shift_last(term: Term, is_alone: IsAlone) -> Term | None:
    """A batch norm that no weights precede: `(x + a) * b + c` as `x * b + (a * b + c)`."""
    outer = with_constant(term, "add")
    middle = outer and is_alone(outer[0]) and with_constant(outer[0], "mul")
    if outer and middle and is_alone(middle[0]) and (inner := with_constant(middle[0], "add")):
        return each(
            "add",
            each("mul", inner[0], middle[1]),
            inner[1].astype(np.float64) * middle[1] + outer[1],
        )
    return None


def _activation(term: Term, is_alone: IsAlone) -> Term | None:
    chain = _behind_moves(term.args[0], is_alone) if term.op in _ACTIVATIONS else []
    if chain and chain[-1].op in _TAKE_ACTIVATIONS and is_plain(layer := chain[-1], layer.op):
        return _moved(chain, layer.with_args(*layer.args, activation=term.op.upper()))
    return None


def _zeros_after_relu(term: Term, _: IsAlone) -> Term | None:
    """A pool's padding need not be lower than all that is there, and XNNPACK pads only with 0."""
    if (
        term.op != "max_pool_2d"
        or (pad := term.args[0]).op != "padv2"
        or pad.args[2].value != -np.inf
    ):
        return None
    x, widths, _ = pad.args
    is_positive = x.op in ("relu", "relu6") or x.options.get("activation") in ("RELU", "RELU6")
    if (
        is_positive
        and widths.value is not None
        and (widths.value[1:3].max(1) < term.options["filter_size"]).all()
    ):
        return (
            term.with_args(terms.node("pad", [x, widths], pad.shape))
            if not widths.value[::3].any()
            else None
        )
    return None


def _reshape(term: Term, is_alone: IsAlone) -> Term | None:
    """A reshape of what can have that shape by itself."""
    if term.op != "reshape" or not is_alone(x := term.args[0]):
        return None
    if x.op == "reshape" or x.shape == term.shape:
        return terms.reshaped(x, term.shape)
    if x.op in _REDUCERS and x.options.get("keep_dims") and (axes := x.args[1].value) is not None:
        is_dropped = tuple(np.delete(x.shape, axes)) == term.shape
        return terms.node(x.op, x.args, term.shape, keep_dims=False) if is_dropped else None
    if x.op == "fully_connected" and x.args[0].shape[-1:] == x.args[1].shape[1:]:
        is_kept = (*x.args[0].shape[:-1], x.shape[-1]) == term.shape
        return (
            terms.node(x.op, x.args, term.shape, **x.options | {"keep_num_dims": True})
            if is_kept
            else None
        )
    return None


REWRITES: list[patterns.Rewrite] = [
    *patterns.REWRITES,
    _into_weights,
    _shift_last,
    _activation,
    _zeros_after_relu,
    _reshape,
]
