"""LiteRT's layers. `tests/lite` holds their values against the runtimes."""

import functools

import numpy as np

from jaxops import lite
from tests.table.entry import Entry, Refusal

Layer = functools.partial(
    Entry, role="layer", exact=True, straight_through=True, float32_inside=True
)
OTHER_RUNTIMES = [dict(runtime="reference"), dict(runtime="micro")]


def params(data, near=0.05):
    return lite.QuantizationParams(data.uniform(near, 2 * near), data.integers(-20, 20))


def tensor(data, *shape):
    return lite.QuantizedTensor(data.integers(-128, 128, *shape), params(data))


def x_of(*shape):
    return lambda data: dict(x=tensor(data, *shape))


NOT_QUANTIZED = Refusal(dict(x=np.ones(3, np.float32)), "x must be a QuantizedTensor")
NO_SUCH_RUNTIME = Refusal(dict(runtime="gpu"), "runtime must be one of xnnpack, reference, micro")
NO_SUCH_ACTIVATION = Refusal(dict(activation="gelu"), "activation must be one of")
WIDE_OUTPUT = Refusal(
    dict(output_params=lite.QuantizationParams(1.0, 0, np.int16)), "output_params must be of int8"
)


def weighted(function, x, weights, outputs, misfit, **options):
    return Layer(
        function,
        lambda data: dict(
            x=tensor(data, *x),
            weights=data.normal(*weights),
            bias=data.normal(outputs),
            output_params=params(data, 0.3),
            activation="relu",
            **options,
        ),
        empty=x_of(0, *x[1:]),
        variants=OTHER_RUNTIMES,
        refused=[
            NOT_QUANTIZED,
            NO_SUCH_RUNTIME,
            NO_SUCH_ACTIVATION,
            WIDE_OUTPUT,
            Refusal(x_of(*misfit), "do not fit x of shape"),
            Refusal(dict(bias=np.zeros(11, np.float32)), "bias must have shape"),
            Refusal(
                dict(weights=np.full(weights, np.inf, np.float32)), "must be finite", by_value=True
            ),
            Refusal(
                dict(
                    weights=lite.QuantizedTensor(np.ones(weights), lite.QuantizationParams(1.0, 3))
                ),
                "weights must have the zero point 0",
                by_value=True,
            ),
        ],
    )


def binary(function):
    return Layer(
        function,
        lambda data: dict(a=tensor(data, 4, 5), b=tensor(data, 5), output_params=params(data, 0.2)),
        empty=lambda data: dict(a=tensor(data, 0, 5)),
        variants=OTHER_RUNTIMES,
        refused=[
            NO_SUCH_RUNTIME,
            WIDE_OUTPUT,
            Refusal(lambda data: dict(b=tensor(data, 3)), "shapes that broadcast"),
        ],
    )


def pool(function):
    return Layer(
        function,
        lambda data: dict(x=tensor(data, 2, 5, 4, 3), filter_size=(3, 2), padding="SAME"),
        empty=x_of(0, 5, 4, 3),
        refused=[
            NO_SUCH_RUNTIME,
            Refusal(x_of(5, 4, 3), "x must have rank 4"),
            Refusal(dict(strides=0), "strides must be at least 1"),
            Refusal(dict(filter_size=6, padding="VALID"), "does not fit x"),
        ],
    )


def curve(function, *refused):
    refused = [NOT_QUANTIZED, NO_SUCH_RUNTIME, *refused]
    return Layer(
        function, x_of(4, 5), empty=x_of(0, 5), variants=OTHER_RUNTIMES[1:], refused=refused
    )


def movement(function, refusal, **options):
    def sample(data):
        return dict(x=tensor(data, 4, 6), **options)

    return Layer(function, sample, empty=x_of(0, 6), refused=[NOT_QUANTIZED, refusal])


ENTRIES = [
    weighted(lite.fully_connected, (4, 5), (3, 5), 3, misfit=(3, 7)),
    weighted(lite.conv_2d, (2, 5, 4, 2), (3, 2, 2, 2), 3, misfit=(2, 5, 4, 3), strides=(2, 1)),
    weighted(lite.depthwise_conv_2d, (2, 5, 4, 2), (1, 2, 2, 4), 4, misfit=(2, 5, 4, 3)),
    *map(binary, (lite.add, lite.sub, lite.mul)),
    *map(pool, (lite.average_pool_2d, lite.max_pool_2d)),
    curve(lite.softmax, Refusal(dict(beta=0), "beta must be positive")),
    curve(lite.logistic),
    curve(lite.tanh),
    movement(lite.reshape, Refusal(dict(shape=(5, -1)), "cannot take the shape"), shape=(-1, 2, 3)),
    movement(lite.transpose, Refusal(dict(perm=(0, 0)), "each of 2 axes once"), perm=(1, 0)),
    movement(
        lite.pad, Refusal(dict(paddings=[(0, -1)] * 2), "at least 0"), paddings=[(0, 1), (2, 0)]
    ),
    movement(
        lite.strided_slice,
        Refusal(dict(strides=[1, 0]), "must not hold 0"),
        begin=[0, -1],
        end=[3, 0],
        strides=[1, -2],
    ),
    Layer(
        lite.mean,
        lambda data: dict(x=tensor(data, 2, 3, 4), axis=1, output_params=params(data)),
        empty=x_of(0, 3, 4),
        variants=OTHER_RUNTIMES[:1],
        refused=[
            Refusal(x_of(2, 0, 4), "nothing to average"),
            Refusal(dict(axis=3), "out of range"),
        ],
    ),
    Layer(
        lite.concatenation,
        lambda data: dict(inputs=[tensor(data, 2, 3), tensor(data, 2, 4)]),
        empty=lambda data: dict(inputs=[tensor(data, 2, 0), tensor(data, 2, 4)]),
        refused=[
            Refusal(dict(axis=0), "along axis 0 only"),
            Refusal(dict(inputs=[]), "at least one"),
        ],
    ),
    Layer(
        lite.quantize,
        lambda data: dict(x=data.normal(4, 5), output_params=params(data)),
        empty=dict(x=np.ones(0, np.float32)),
        variants=[*OTHER_RUNTIMES[:1], x_of(4, 5)],
        refused=[Refusal(dict(output_params=0.5), "output_params must be QuantizationParams")],
    ),
    Layer(lite.dequantize, x_of(4, 5), empty=x_of(0), refused=[NOT_QUANTIZED]),
]
