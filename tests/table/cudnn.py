"""These ops have no CPU kernel. Keras packs a buffer by flattening and joining, in this order."""

import numpy as np

from jaxops.nn import CanonicalParams
from tests.table.entry import Entry, Refusal

GRU = dict(num_layers=1, num_units=3, input_size=2, rnn_mode="gru")
SHAPES = [(3, 2)] * 3 + [(3, 3)] * 3 + [(3,)] * 6


def packed(tf, weights, biases, **_):
    return tf.concat([tf.reshape(part, [-1]) for part in [*weights, *biases]], 0)


def unpacked(tf, params, **_):
    parts = list(map(tf.reshape, tf.split(params, list(map(np.prod, SHAPES))), SHAPES))
    return CanonicalParams(parts[:6], parts[6:])


def canonical(data):
    parts = [data.normal(*shape) for shape in SHAPES]
    return GRU | dict(weights=parts[:6], biases=parts[6:])


PACK = Entry(
    "CudnnRNNCanonicalToParamsV2",
    canonical,
    {},
    [
        Refusal(dict(biases=[]), "has 6 biases, got 0"),
        Refusal(
            lambda data: dict(weights=[data.normal(2, 3)] * 6), r"weights\[0\] must have shape"
        ),
    ],
    reference=packed,
)
UNPACK = Entry(
    "CudnnRNNParamsToCanonicalV2",
    lambda data: GRU | dict(params=data.normal(63), num_params_weights=6, num_params_biases=6),
    {},
    [
        Refusal(dict(num_layers=2), r"params must have shape \(135,\)"),
        Refusal(dict(input_mode="skip_input"), "needs input_size == num_units"),
    ],
    reference=unpacked,
)

ENTRIES = [
    PACK,
    PACK.of_version("CudnnRNNCanonicalToParams"),
    UNPACK,
    UNPACK.of_version(
        "CudnnRNNParamsToCanonical",
        sample=lambda data: GRU | dict(params=data.normal(63), num_params=6),
        refused=[Refusal(dict(num_params=8), "has 6 weights, got 8")],
    ),
    Entry(
        "CudnnRNNParamsSize",
        lambda _: GRU | dict(T=np.float32, S=np.int32),
        {},
        [Refusal(dict(num_proj=2), "only an lstm"), Refusal(dict(num_units=0), "at least 1")],
        role="constant",
        reference=lambda tf, **_: tf.constant([sum(map(np.prod, SHAPES))], tf.int32),
    ),
]
