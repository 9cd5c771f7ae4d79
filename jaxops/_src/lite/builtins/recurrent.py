"""The simple recurrent builtins: RNN, and SVDF, which filters its features over time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._src.base import convert
from jaxops._src.lite import layer, params as maps
from jaxops._src.lite.arithmetic.accumulation import Dense
from jaxops._src.lite.arithmetic.rescaling import InFixedPoint
from jaxops._src.lite.builtins import sequences
from jaxops._src.lite.builtins.options import Table
from jaxops._src.lite.builtins.record import Builtin, Call, Form, Parameter, Site
from jaxops._src.lite.tensor import holding


def _one_way(call: Call, x: Any, operands: Sequence[Any], reverse: bool = False) -> list[Any]:
    weights, recurrent_weights, bias, start = operands

    def step(state: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        total = bias[None] + sequences.product(call, x, weights)
        state = sequences.activated(call, total + sequences.product(call, state, recurrent_weights))
        return state, state

    return list(sequences.over_time(call, step, start, x, reverse))


def _rnn(call: Call, *operands: Any) -> list[Any]:
    x, *others = sequences.labelled(call, operands)
    return _one_way(call, x, others)


def _bidirectional_rnn(call: Call, *operands: Any) -> list[Any]:
    x, *others = sequences.labelled(call, operands)
    backward = _one_way(call, x, others[4:8], reverse=True)
    return sequences.both_ways(call, _one_way(call, x, others[:4]), backward)


def _remembered(state: Any, features: jax.Array, memory: int) -> jax.Array:
    """Each filter's row of the state, with the new feature in place of its oldest."""
    convert.require_shape(state, "the state", (len(features), features.shape[1] * memory))
    rows = state.reshape(*features.shape, memory)
    return jnp.concatenate([rows[..., 1:], features[..., None].astype(rows.dtype)], -1)


def _filtered(call: Call, rows: jax.Array, weights: Any) -> jax.Array:
    if (rank := call.options["rank"]) < 1 or rows.shape[1] % rank:
        raise ValueError(f"its rank of {rank} must divide its {rows.shape[1]} filters")
    return (rows * weights[None]).reshape(len(rows), rows.shape[1] // rank, -1).sum(2, rows.dtype)


def _svdf(call: Call, *operands: Any) -> list[Any]:
    x, feature_weights, time_weights, bias, state = sequences.labelled(call, operands)
    rows = _remembered(state, sequences.product(call, x, feature_weights), time_weights.shape[1])
    total = _filtered(call, rows, sequences.real(time_weights))
    total = total if bias is None else total + bias[None]
    return [sequences.activated(call, total), rows.reshape(state.shape)]


def _integer_svdf(call: Call, *operands: Any) -> list[Any]:
    """The kernels apply no activation here: the output's range stands for it."""
    x, feature_weights, time_weights, bias, state = sequences.labelled(call, operands)
    inner, outer = (maps.used_scale(each.params) for each in (feature_weights, time_weights))
    rescale = InFixedPoint.of_float32(x.params.scale, inner, state.params.scale)
    features = layer.finish(
        rescale(sequences.integer_product(x, feature_weights, None)),
        lambda: Dense().smooth(layer.real_of(x), layer.real_of(feature_weights)),
        (x,),
        state.params,
    )
    rows = holding(_remembered(state.values, features, time_weights.shape[1]), state.params)
    sums = _filtered(call, layer.steps_of(rows), time_weights.values.astype(jnp.int32))
    sums += 0 if bias is None else bias.integers[None]

    def real() -> jax.Array:
        total = _filtered(call, layer.real_of(rows), layer.real_of(time_weights))
        return total if bias is None else total + bias.smooth[None] * (state.params.scale * outer)

    steps = InFixedPoint.of_float32(state.params.scale, outer, call.output.scale)(sums)
    return [layer.finish(steps, real, (x,), call.output), rows.values.reshape(state.shape)]


def _rnn_parameters(first: int, prefix: str = "") -> list[Parameter]:
    names = ("weights", "recurrent_weights", "bias")
    return [
        Parameter(place, prefix + name, stays_real=name == "bias")
        for place, name in enumerate(names, first)
    ]


def _rnn_version(site: Site) -> int:
    return 3 * (site.inputs[1].is_quantized and site.options["asymmetric_quantize_inputs"])


_RNN = "T T float32 float32"
_VERSIONS = dict(float32=1, qint8=2)
_KEYS = "activation asymmetric_quantize_inputs"

BUILTINS = [
    *(
        Builtin(
            name,
            [Form(f"float32 {_RNN} -> float32", _rnn, _VERSIONS)],
            options,
            parameters=_rnn_parameters(1),
            variables=(4,),
            version=_rnn_version,
            activations=sequences.ACTIVATIONS,
        )
        for name, options in dict(
            rnn=Table("RNN", _KEYS),
            unidirectional_sequence_rnn=Table("SequenceRNN", f"{_KEYS} time_major"),
        ).items()
    ),
    Builtin(
        "bidirectional_sequence_rnn",
        [Form(f"float32 {_RNN} {_RNN} none* -> float32 float32?", _bidirectional_rnn, _VERSIONS)],
        Table("BidirectionalSequenceRNN", f"{_KEYS} time_major merge_outputs"),
        parameters=_rnn_parameters(1, "forward_") + _rnn_parameters(5, "backward_"),
        variables=(4, 8),
        version=_rnn_version,
        activations=sequences.ACTIVATIONS,
    ),
    Builtin(
        "svdf",
        [
            Form("float32 T T float32? float32 -> float32", _svdf, _VERSIONS),
            Form("qint8 qint8 T int32? T -> qint8", _integer_svdf, dict(qint16=3, qint8=3)),
        ],
        Table("SVDF", f"{_KEYS} rank"),
        parameters=[
            Parameter(1, "feature_weights"),
            Parameter(2, "time_weights"),
            Parameter(3, "bias", weights=2, factor=lambda site: site.inputs[4].grid.scale),
        ],
        variables=(4,),
        version=lambda site: 4 * site.options["asymmetric_quantize_inputs"],
        activations=sequences.ACTIVATIONS,
    ),
]
