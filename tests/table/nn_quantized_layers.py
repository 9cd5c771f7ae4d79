import numpy as np

from tests.table.entry import Entry, Refusal

f32 = np.float32
INT32 = np.dtype(np.int32)


def _levels(d, *shape, dtype=np.uint8):
    limits = np.iinfo(dtype)
    return d.integers(limits.min, limits.max + 1, *shape, dtype=dtype)


def _operand(d, name, shape, ends="{1}_{0}", low=(-2, -0.5)):
    return {
        name: _levels(d, *shape),
        ends.format(name, "min"): d.uniform(*low),
        ends.format(name, "max"): d.uniform(7, 9),
    }


def _entry(op, sample, empty, refused, **fields):
    fields = dict(exact=True, quantized=True, differentiable=False) | fields
    return Entry(op, sample, empty, refused, **fields)


def _rectifier(op, refused=(), options=(), **fields):
    return _entry(
        op,
        lambda d: _operand(d, "features", [4, 8]) | dict(options),
        lambda d: dict(features=_levels(d, 0)),
        [
            Refusal(dict(min_features=f32(99)), "must not exceed", by_value=True),
            Refusal(dict(out_type=INT32), "dtype must be the type of features, uint8"),
            *refused,
        ],
        **fields,
    )


def _relu_x(tf, max_value, **arguments):
    """TensorFlow has no kernel for it, but a range twice as wide makes a 6 of a 3."""
    ends = {name: arguments[name] * (6 / max_value) for name in ("min_features", "max_features")}
    result = tf.raw_ops.QuantizedRelu6(**arguments | ends)
    return type(result)(result.activations, *(arguments[name] for name in ends))


def _batch_norm(d):
    arguments = dict(out_type=INT32, variance_epsilon=0.01, scale_after_normalization=True)
    for name in ("m", "beta", "gamma"):
        arguments |= _operand(d, name, [3], "{}_{}")
    arguments |= _operand(d, "v", [3], "{}_{}", low=(0.5, 1))
    return arguments | _operand(d, "t", [1, 2, 2, 3], "{}_{}")


ENTRIES = [
    _rectifier("QuantizedRelu"),
    _rectifier(
        "QuantizedRelu6",
        on_host=[
            dict(min_features=f32(1), max_features=f32(1)),
            dict(min_features=f32(-1e-9), max_features=f32(1e-9)),
        ],
    ),
    _rectifier(
        "QuantizedReluX",
        [Refusal(dict(max_value=f32(-1)), "max_value must be at least 0")],
        dict(max_value=f32(3)),
        reference=_relu_x,
    ),
    _entry(
        "QuantizedBiasAdd",
        lambda d: _operand(d, "input", [2, 3]) | _operand(d, "bias", [3]) | dict(out_type=INT32),
        lambda d: dict(input=_levels(d, 0, 3)),
        [
            Refusal(lambda d: dict(bias=_levels(d, 2)), r"bias must have shape \(3,\)"),
            Refusal(dict(min_bias=f32(99)), "must not exceed"),
            Refusal(dict(out_type=np.dtype(np.uint8)), "dtype must be int32"),
        ],
        on_host=[dict(min_bias=f32(0), max_bias=f32(0))],
    ),
    _entry(
        "QuantizedBatchNormWithGlobalNormalization",
        _batch_norm,
        lambda d: dict(t=_levels(d, 0, 2, 2, 3)),
        [
            Refusal(lambda d: dict(v=_levels(d, 2)), r"v must have shape \(3,\)"),
            Refusal(lambda d: dict(t=_levels(d, 3)), "t must have rank 4"),
            Refusal(dict(m_min=f32(99)), "m_min must not exceed m_max"),
        ],
    ),
    _entry(
        "QuantizedInstanceNorm",
        lambda d: _operand(d, "x", [2, 2, 3, 2], "{}_{}"),
        lambda d: dict(x=_levels(d, 0, 2, 3, 2)),
        [
            Refusal(dict(x_min=f32(99)), "x_min must be less than x_max", by_value=True),
            Refusal(dict(output_range_given=True), "given_y_min must be less than given_y_max"),
            Refusal(lambda d: dict(x=_levels(d, 3)), "x must have rank 4"),
        ],
        on_host=[
            dict(output_range_given=True, given_y_min=-1.0, given_y_max=0.5, min_separation=2)
        ],
        empty_differs=True,
        exact=False,
    ),
]
