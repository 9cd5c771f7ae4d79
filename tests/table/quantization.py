import jax.numpy as jnp
import numpy as np

from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

f32 = np.float32
MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")
SMALL_TYPES = [np.dtype(name) for name in ("int8", "uint8", "int16", "uint16")]


def _fake_quant(name, ends, refused, variants=()):
    names = ("gradients", "inputs") if name.endswith("Gradient") else ("inputs",)

    def tensors(*shape, dtype=f32):
        return lambda d: {key: (d.normal(*shape) * 2).astype(dtype) for key in names}

    return Entry(
        name,
        lambda d: tensors(5, 3)(d) | ends(d),
        empty=tensors(0, 3),
        variants=[
            dict(num_bits=2),
            dict(num_bits=16, narrow_range=True),
            tensors(2, 2, 3),
            *variants,
        ],
        beyond=[tensors(5, 3, dtype=jnp.bfloat16), dict(num_bits=np.int32(4))],
        refused=[
            Refusal(dict(num_bits=np.int32(17)), "num_bits must be from 2 to 16", by_value=True),
            Refusal(dict(num_bits=1), "num_bits must be from 2 to 16, got 1"),
            Refusal(dict(narrow_range="yes"), "narrow_range must be True or False"),
            Refusal(tensors(5, 3, dtype=np.int32), "must be of a real floating-point type"),
            *refused,
        ],
        exact=len(names) == 1,
        straight_through=len(names) == 1,
    )


def _range(low, high, *shape):
    return lambda d: {low: d.uniform(-2, -0.5, *shape), high: d.uniform(0.5, 2, *shape)}


def _reversed(low, high):
    return Refusal({low: f32(1), high: f32(-1)}, f"{low} must not exceed {high}", by_value=True)


def _levels(dtype, *shape):
    limits = np.iinfo(dtype)
    return lambda d: dict(input=d.integers(limits.min, limits.max + 1, *shape, dtype=dtype))


def _with(changes, **more):
    return lambda d: changes(d) | more


def _sums(name, refused=(), variants=(), **more):
    return Entry(
        name,
        lambda d: _levels(np.int32, 4, 3)(d) | _range("input_min", "input_max")(d) | more,
        empty=_levels(np.int32, 0),
        empty_differs=name != "Requantize",
        variants=[
            lambda d: dict(
                input=d.integers(-50, 50, 9, dtype=np.int32), input_min=-1e3, input_max=1e3
            ),
            dict(input=np.int32([2**31 - 1, 2**30])),
            dict(input_min=f32(1), input_max=f32(1)),
            *variants,
        ],
        refused=[
            _reversed("input_min", "input_max"),
            Refusal(_levels(np.int16, 2), "input must be of type int32, got int16"),
            Refusal(dict(input_min=f32([0, 1])), "input_min must be a scalar"),
            *refused,
        ],
        exact=True,
        quantized=True,
        float32_inside=True,
    )


ROUND_TRIP = Entry(
    "QuantizeAndDequantizeV3",
    lambda d: (
        dict(input=d.normal(4, 3), num_bits=np.int32(8)) | _range("input_min", "input_max")(d)
    ),
    empty=lambda d: dict(input=d.normal(0, 3)),
    variants=[
        dict(num_bits=3, narrow_range=True),
        dict(num_bits=40, signed_input=False),
        dict(range_given=False),
        dict(input=f32([0, 0]), range_given=False),
        lambda d: dict(
            input=d.normal(4, dtype=float), input_min=np.float64(-1), input_max=np.float64(2)
        ),
        _with(_range("input_min", "input_max", 4), axis=0),
        _with(_range("input_min", "input_max", 3), axis=1, range_given=False),
    ],
    refused=[
        _reversed("input_min", "input_max"),
        Refusal(dict(num_bits=np.int32(62)), "num_bits must be from 1 to 61", by_value=True),
    ],
    exact=True,
    straight_through=True,
)


def _with_round_mode(op):
    ties = dict(input=f32([-2.5, -0.5, 0.5, 1.5]), input_min=f32(-128), input_max=f32(127))
    return ROUND_TRIP.of_version(
        op,
        sample=lambda d: ROUND_TRIP.sample(d) | dict(num_bits=8, range_given=True),
        variants=[dict(ties, round_mode="HALF_UP"), dict(axis=1, range_given=False)],
        refused=[Refusal(dict(round_mode="UP"), "round_mode must be one of")],
    )


ENTRIES = [
    *(
        _fake_quant(
            f"FakeQuantWithMinMaxArgs{suffix}",
            lambda _: dict(min=-1.3, max=2.0),
            [Refusal(dict(min=f32(1), max=f32(1)), "min must be below max", by_value=True)],
            [dict(min=0.5, max=3.0), dict(min=-3.0, max=-0.5)],
        )
        for suffix in ("", "Gradient")
    ),
    *(
        _fake_quant(
            f"FakeQuantWithMinMaxVars{suffix}",
            _range("min", "max"),
            [_reversed("min", "max"), Refusal(dict(min=f32([0, 0])), "min must be a scalar")],
            [dict(min=f32(0), max=f32(0)), dict(min=f32(2), max=f32(5))],
        )
        for suffix in ("", "Gradient")
    ),
    *(
        _fake_quant(
            f"FakeQuantWithMinMaxVarsPerChannel{suffix}",
            _range("min", "max", 3),
            [
                Refusal(dict(min=f32([0, 9, 0])), "min must not exceed max, got 9", by_value=True),
                Refusal(_range("min", "max", 5), "one entry for each position along the last axis"),
            ],
            [dict(min=f32([0, -1, 1]), max=f32([0, 1, 2]))],
        )
        for suffix in ("", "Gradient")
    ),
    Entry(
        "QuantizeV2",
        lambda d: (
            dict(input=d.normal(4, 3), T=SMALL_TYPES[0]) | _range("min_range", "max_range")(d)
        ),
        empty=lambda d: dict(input=d.normal(0, 3)),
        variants=[
            *(dict(T=dtype, mode=mode) for dtype in SMALL_TYPES[:2] for mode in MODES),
            dict(T=np.dtype("int32"), mode="MIN_FIRST"),
            dict(mode="SCALED", round_mode="HALF_TO_EVEN", narrow_range=True),
            dict(min_range=f32(0.001), max_range=f32(0.002), ensure_minimum_range=0.5),
            _with(_range("min_range", "max_range", 4), axis=0, mode="SCALED"),
            lambda d: _range("min_range", "max_range", 1)(d) | dict(input=d.normal(3, 1), axis=1),
        ],
        beyond=[_with(_range("min_range", "max_range", 3), axis=1, mode="MIN_FIRST")],
        refused=[
            _reversed("min_range", "max_range"),
            Refusal(dict(mode="ROUND"), "mode must be one of MIN_COMBINED, MIN_FIRST, SCALED"),
            Refusal(dict(round_mode="HALF_TO_EVEN"), "HALF_TO_EVEN needs mode SCALED"),
            Refusal(dict(T=np.dtype("float32")), "dtype must be a quantized type"),
            Refusal(dict(axis=2), "axis 2 is out of range for rank 2"),
            Refusal(dict(axis=1), r"min_range must have shape \(3,\)"),
        ],
        exact=True,
        quantized=True,
        float32_inside=True,
    ),
    Entry(
        "Dequantize",
        lambda d: _levels(np.int8, 4, 3)(d) | _range("min_range", "max_range")(d),
        empty=_levels(np.int8, 0, 3),
        variants=[
            *(_with(_levels(t, 7), mode=mode) for t in (np.uint8, np.int32) for mode in MODES),
            dict(mode="SCALED", narrow_range=True),
            dict(mode="MIN_FIRST", min_range=f32(2), max_range=f32(2)),
            dict(dtype=np.dtype(jnp.bfloat16)),
            _with(_range("min_range", "max_range", 4), axis=0),
        ],
        beyond=[_with(_range("min_range", "max_range", 3), axis=1, mode="MIN_FIRST")],
        refused=[
            _reversed("min_range", "max_range"),
            Refusal(dict(input=[1, 2]), "input must be an array of a quantized type"),
            Refusal(dict(dtype=np.dtype("int8")), "dtype must be a real floating-point type"),
        ],
        exact=True,
        quantized=True,
        float32_inside=True,
    ),
    ROUND_TRIP,
    ROUND_TRIP.of_version(
        "QuantizeAndDequantize",
        sample=lambda d: dict(input=d.normal(4, 3), input_min=-1.0, input_max=0.5),
        variants=[dict(range_given=True)],
        refused=[Refusal(dict(num_bits=62), "num_bits must be from 1 to 61")],
        # TensorFlow retired it.
        reference=lambda tf, **given: tf.raw_ops.QuantizeAndDequantizeV2(**given),
    ),
    _with_round_mode("QuantizeAndDequantizeV2"),
    _with_round_mode("QuantizeAndDequantizeV4"),
    Entry(
        "QuantizeAndDequantizeV4Grad",
        lambda d: (
            dict(gradients=d.normal(4, 3), input=d.normal(4, 3) * 2)
            | _range("input_min", "input_max")(d)
        ),
        empty=lambda d: dict(gradients=d.normal(0, 3), input=d.normal(0, 3)),
        on_host=[_with(_range("input_min", "input_max", 3), axis=1)],
        refused=[
            Refusal(dict(gradients=f32([1])), "expected equal shapes"),
            Refusal(dict(axis=0), r"input_min must have shape \(4,\)"),
        ],
        exact=True,
        exempt=dict(tensorflow_gradient="TensorFlow's fails on the op's three outputs"),
    ),
    _sums("RequantizationRange"),
    _sums("QuantizeDownAndShrinkRange", out_type=np.dtype("uint8")),
    _sums(
        "Requantize",
        requested_output_min=f32(-0.3),
        requested_output_max=f32(0.4),
        out_type=np.dtype("uint8"),
        variants=[dict(requested_output_min=f32(0), requested_output_max=f32(0))],
        refused=[
            Refusal(dict(requested_output_min=f32(0.1)), "must not exceed 0", by_value=True),
            Refusal(dict(out_type=np.dtype("int16")), "dtype must be uint8 or int8"),
        ],
    ),
]
ENTRIES = without_tensorflow_gradient(
    ENTRIES,
    "FakeQuantWithMinMaxArgsGradient",
    "FakeQuantWithMinMaxVarsGradient",
    "FakeQuantWithMinMaxVarsPerChannelGradient",
    "QuantizeV2",
    "Dequantize",
    "RequantizationRange",
    "QuantizeDownAndShrinkRange",
    "Requantize",
)
