import jax.numpy as jnp
import numpy as np

import jaxops as ops
from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, 1, -2])
WORDS = np.array([b"a", b"", b"a\0"], object)
MISFIT = r"broadcast, got \w+: \(2, 3\) and \w+: \(2,\)"
OWN_PRECISION = dict(dtype=None)


def normal(dtype=np.float32):
    return lambda d, *shape: d.normal(*shape, dtype=dtype)


def between(low, high):
    return lambda d, *shape: d.uniform(low, high, *shape)


def integers(low, high, dtype=np.int32):
    return lambda d, *shape: d.integers(low, high, *shape, dtype=dtype)


def bools(d, *shape):
    return d.normal(*shape) > 0


REAL, COMPLEX, POSITIVE = normal(), normal(np.complex64), between(0.5, 3)


def unary(op, draw=REAL, *, name="x", also=(), **options):
    """`also` holds further inputs, as arrays or as ways to draw them."""
    wrong = np.float32(1) if draw is bools else np.array(b"1", object)
    return Entry(
        op,
        lambda d: {name: draw(d, 6)},
        empty=lambda d: {name: draw(d, 0)},
        variants=[lambda d, v=v: {name: v(d, 6) if callable(v) else v} for v in also],
        refused=[Refusal({name: wrong}, f"{name} must be of")],
        **options,
    )


def analytic(op, draw=REAL):
    return unary(op, draw, also=[SPECIAL, COMPLEX])


def binary(op, first=REAL, second=None, *, names=("x", "y"), variants=(), refused=(), **options):
    x, y = names
    second = second or first
    return Entry(
        op,
        lambda d: {x: first(d, 2, 3), y: second(d, 3)},
        empty=lambda d: {x: first(d, 0, 3)},
        variants=variants,
        refused=[
            Refusal({y: np.ones(3, np.float16)}, "(one dtype|must be of)"),
            Refusal(lambda d: {y: second(d, 2)}, MISFIT),
            *refused,
        ],
        **options,
    )


def of_type(dtype):
    return lambda d: dict(x=d.normal(2, 1, dtype=dtype), y=d.normal(3, dtype=dtype))


def all_pairs(values, names=("x", "y")):
    return dict(zip(names, (values[:, None], values), strict=True))


SPECIAL_PAIRS = all_pairs(SPECIAL)
SIGNED_PAIRS = all_pairs(np.int32([7, -7, 2, -2]))


def division(op, **options):
    by_zero = dict(x=np.int32([1, 2]), y=np.int32([1, 0]))
    return binary(
        op,
        second=POSITIVE,
        variants=[SPECIAL_PAIRS, SIGNED_PAIRS],
        refused=[Refusal(by_zero, "integer division by zero", by_value=True)],
        **options,
    )


def comparison(op, **options):
    return binary(op, integers(0, 3), variants=[SPECIAL_PAIRS], differentiable=False, **options)


def equality(op):
    misfit = dict(y=np.int32([1, 2]), incompatible_shape_error=False)
    return comparison(op, on_host=[all_pairs(WORDS), misfit])


def bitwise(op, *variants):
    return binary(op, integers(-9, 9), variants=variants, differentiable=False)


def shift(op):
    return bitwise(
        op, all_pairs(np.int8([-128, -1, 1, 7, 8, 127])), all_pairs(np.uint8([1, 8, 255]))
    )


def part(op, name="input"):
    return unary(op, COMPLEX, name=name, static=OWN_PRECISION)


def sum_of_list(op, *refused, reference=None, **arguments):
    return Entry(
        op,
        lambda d: dict(inputs=[d.normal(2, 3) for _ in range(3)], **arguments),
        empty=dict(inputs=[np.zeros((0, 3), np.int32)]),
        refused=[
            Refusal(dict(inputs=[]), "at least one tensor"),
            Refusal(lambda d: dict(inputs=d.normal(2, 3)), "must be a list of tensors"),
            Refusal(lambda d: dict(inputs=[d.normal(3), d.normal(1)]), "equal shapes"),
            *refused,
        ],
        reference=reference,
    )


def bessel_pair(name, draw=REAL, special=SPECIAL):
    shared = dict(transformed="the same code gives it as the derivative of order 0")
    return [
        unary(f"Bessel{name.format(order)}", draw, also=[special], exempt=shared if order else {})
        for order in (0, 1)
    ]


def gradient(op):
    return Entry(
        op,
        lambda d: dict(y=POSITIVE(d, 6), dy=d.normal(6)),
        empty=lambda d: dict(y=d.normal(0), dy=d.normal(0)),
        variants=[lambda d: dict(y=COMPLEX(d, 6), dy=COMPLEX(d, 6))],
        on_host=[dict(y=SPECIAL, dy=np.full(6, dy, np.float32)) for dy in (0, 1)],
        refused=[Refusal(lambda d: dict(dy=d.normal(1)), "equal shapes")],
    )


def pack_with_tensorflow(tf, input, threshold):
    return tf.constant(np.packbits(input.numpy() > threshold.numpy(), axis=-1))


def casting(source, target, **options):
    return lambda d: dict(x=source(d, 6), DstT=np.dtype(target), **options)


def bitcasting(source, shape, target):
    return lambda d: dict(input=d.normal(*shape, dtype=source), type=np.dtype(target))


ADD = binary(
    "Add",
    variants=[of_type(dtype) for dtype in (np.int8, np.int64, jnp.bfloat16, np.complex64)],
    on_host=[all_pairs(WORDS)],
    refused=[Refusal(dict(y=np.int32(1)), "one dtype, got x: float32 and y: int32")],
)
MOD = division("Mod")
RECIPROCAL = analytic("Reciprocal", POSITIVE)

ARITHMETIC = [
    ADD,
    ADD.of_version("AddV2", on_host=[]),
    sum_of_list("AddN"),
    sum_of_list(
        "AccumulateNV2",
        Refusal(dict(shape=[2, 2]), r"must have shape \(2, 2\), got \(2, 3\)"),
        Refusal(dict(shape=[2]), r"must have shape \(2,\)"),
        reference=lambda tf, inputs, **_: tf.add_n(inputs),
        shape=[-1, 3],
    ),
    binary("Sub", variants=[of_type(np.uint8)]),
    binary("Mul", variants=[of_type(np.int8)]),
    binary("MulNoNan", variants=[SPECIAL_PAIRS, of_type(np.complex64)]),
    binary("SquaredDifference", variants=[of_type(np.complex64)]),
    unary("Neg", also=[np.int8([-128, 1])]),
    unary("Square", also=[COMPLEX]),
    binary(
        "Pow",
        POSITIVE,
        REAL,
        variants=[SPECIAL_PAIRS, dict(x=np.int32([[-3], [0], [2]]), y=np.int32([0, 31, 64, 1001]))],
        refused=[Refusal(SIGNED_PAIRS, "must not be negative, got -7", by_value=True)],
    ),
    division("Div"),
    division("FloorDiv", differentiable=False),
    division("TruncateDiv", differentiable=False),
    division("FloorMod"),
    MOD,
    MOD.of_version("TruncateMod"),
    binary("RealDiv", second=POSITIVE, variants=[of_type(np.complex64)]),
    binary("DivNoNan", second=POSITIVE, variants=[SPECIAL_PAIRS, of_type(np.complex64)]),
    binary("Xdivy", second=POSITIVE, variants=[SPECIAL_PAIRS]),
    binary(
        ops.math.truediv,
        second=POSITIVE,
        variants=[SIGNED_PAIRS, all_pairs(np.int16([0, 3]))],
        reference=lambda tf, x, y: tf.truediv(x, y),
    ),
    binary(
        ops.math.divide_no_nan,
        second=POSITIVE,
        variants=[all_pairs(np.int32([0, 3, -2]))],
        reference=lambda tf, x, y: tf.math.divide_no_nan(x, y),
    ),
    RECIPROCAL,
    RECIPROCAL.of_version("Inv", variants=[]),
]

FUNCTIONS = [
    *(analytic(op, POSITIVE) for op in ("Sqrt", "Rsqrt", "Log", "Log1p")),
    *(analytic(op) for op in ("Exp", "Expm1", "Sigmoid", "Sin", "Cos", "Atan")),
    *(analytic(op) for op in ("Sinh", "Cosh", "Tanh", "Asinh")),
    *(analytic(op, between(-0.9, 0.9)) for op in ("Tan", "Asin", "Acos", "Atanh")),
    analytic("Acosh", between(1.5, 4)),
    binary("Atan2", names=("y", "x"), variants=[SPECIAL_PAIRS]),
    *(
        binary(op, second=POSITIVE, variants=[SPECIAL_PAIRS, of_type(np.complex64)])
        for op in ("Xlogy", "Xlog1py")
    ),
    unary("Softplus", name="features", also=[SPECIAL]),
    *(unary(op, also=[SPECIAL]) for op in ("Erf", "Erfc", "BesselI0e", "BesselI1e")),
    unary("Erfinv", between(-0.9, 0.9), also=[SPECIAL]),
    unary("Ndtri", between(0.1, 0.9), also=[SPECIAL]),
    *bessel_pair("I{}"),
    *bessel_pair("J{}"),
    *bessel_pair("K{}", POSITIVE),
    *bessel_pair("K{}e", POSITIVE),
    *bessel_pair("Y{}", POSITIVE, np.where(SPECIAL == 0, 2, SPECIAL)),  # TensorFlow's Y1(0) is NaN.
    *(unary(op, also=[SPECIAL]) for op in ("Dawsn", "FresnelCos", "FresnelSin")),
    *(unary(op, POSITIVE, also=[SPECIAL]) for op in ("Expint", "Spence")),
    unary("Lgamma", between(0.2, 8), also=[SPECIAL]),
    unary("Digamma", POSITIVE, also=[SPECIAL]),
    Entry(
        "Polygamma",
        lambda d: dict(a=2.0, x=POSITIVE(d, 6)),
        empty=lambda d: dict(x=d.normal(0)),
        variants=[all_pairs(np.float32([-1, 0, 0.5, 1, 2]), ("a", "x"))],
        refused=[Refusal(dict(x=np.int32(1)), "x must be of a real floating-point type")],
    ),
    binary(
        "Zeta",
        between(1.5, 4),
        POSITIVE,
        names=("x", "q"),
        variants=[all_pairs(np.float32([-1.25, 0, 1, 2, 2.5, 3]), ("x", "q"))],
    ),
    *(
        binary(op, POSITIVE, names=("a", "x"), variants=[all_pairs(SPECIAL[3:], ("a", "x"))])
        for op in ("Igamma", "Igammac")
    ),
    Entry(
        "Betainc",
        lambda d: dict(a=POSITIVE(d, 3), b=POSITIVE(d), x=d.uniform(0.1, 0.9, 3)),
        empty=lambda d: dict(a=d.normal(0), x=d.normal(0)),
        variants=[
            dict(a=np.float32([0, -1, 1]), x=np.float32([0.5, 0.5, 1.5])),
            dict(x=np.float32([0, 1, np.nan])),
        ],
        refused=[Refusal(lambda d: dict(x=d.normal(2)), "shapes that broadcast")],
    ),
]

RECIPROCAL_GRAD = gradient("ReciprocalGrad")

GRADIENTS = [
    *map(gradient, ("SigmoidGrad", "TanhGrad", "SqrtGrad", "RsqrtGrad")),
    RECIPROCAL_GRAD,
    RECIPROCAL_GRAD.of_version("InvGrad", variants=[]),
]

CHECK_NUMERICS = Entry(
    "CheckNumerics",
    lambda d: dict(tensor=d.normal(6), message="in {layer}"),
    empty=lambda d: dict(tensor=d.normal(0)),
    variants=[lambda d: dict(tensor=d.normal(2, dtype=jnp.bfloat16))],
    refused=[
        Refusal(dict(tensor=SPECIAL), "in {layer}: .* finite, got nan", by_value=True),
        Refusal(dict(tensor=SPECIAL[2:]), "finite, got -inf", by_value=True),
        Refusal(dict(message=3), "message must hold strings"),
    ],
)

FLOATS = [
    *(
        unary(op, also=[np.float32([-2.5, -0.5, 0.5, 1.5, np.inf, np.nan])], differentiable=False)
        for op in ("Floor", "Ceil", "Rint", "IsFinite", "IsInf", "IsNan")
    ),
    unary("Round", also=[np.float32([-2.5, 0.5, 1.5]), integers(-9, 9)], differentiable=False),
    binary(
        "NextAfter", names=("x1", "x2"), variants=[all_pairs(SPECIAL, ("x1", "x2"))], exact=True
    ),
    CHECK_NUMERICS,
    CHECK_NUMERICS.of_version("CheckNumericsV2", variants=[]),
]

COMPARISONS = [
    *map(equality, ("Equal", "NotEqual")),
    *map(comparison, ("Less", "LessEqual", "Greater", "GreaterEqual")),
    *(binary(op, bools, differentiable=False) for op in ("LogicalAnd", "LogicalOr")),
    unary("LogicalNot", bools, differentiable=False),
    Entry(
        "ApproximateEqual",
        lambda d: dict(x=d.normal(6), y=d.normal(6), tolerance=1.0),
        empty=lambda d: dict(x=d.normal(0), y=d.normal(0)),
        variants=[dict(x=SPECIAL, y=SPECIAL + 1)],
        refused=[Refusal(lambda d: dict(y=d.normal(1)), "equal shapes")],
        differentiable=False,
    ),
    Entry(
        ops.math.compare_and_bitpack,
        lambda d: dict(input=d.normal(2, 16), threshold=d.normal()),
        empty=lambda d: dict(input=d.normal(0, 8)),
        variants=[lambda d: dict(input=bools(d, 8), threshold=np.False_)],
        refused=[
            Refusal(lambda d: dict(input=d.normal(8, 3)), "a multiple of 8"),
            Refusal(lambda d: dict(input=d.normal()), "rank 1 or more"),
            Refusal(lambda d: dict(threshold=d.normal(16)), "threshold must be a scalar"),
        ],
        reference=pack_with_tensorflow,
        differentiable=False,
    ),
    Entry(
        "Bucketize",
        lambda d: dict(input=d.normal(2, 3), boundaries=[-2.0, 0.0, 0.0, 0.1, 1.0]),
        empty=dict(boundaries=[]),
        variants=[dict(input=v) for v in (SPECIAL, np.int32([0, 1]), np.float64([0.1, -0.0]))],
        refused=[
            Refusal(dict(boundaries=np.float32([1, 0])), "must ascend", by_value=True),
            Refusal(dict(boundaries=1.0), "boundaries must have rank 1"),
        ],
        differentiable=False,
    ),
]

SELECTIONS = [
    *(binary(op, variants=[SPECIAL_PAIRS, SIGNED_PAIRS]) for op in ("Maximum", "Minimum")),
    Entry(
        "ClipByValue",
        lambda d: dict(
            t=d.normal(6), clip_value_min=d.uniform(-0.5, 0), clip_value_max=d.uniform(0, 1, 6)
        ),
        empty=lambda d: dict(t=d.normal(0), clip_value_max=np.float32(1)),
        variants=[
            dict(t=SPECIAL),
            lambda d: dict(
                t=COMPLEX(d, 6), clip_value_min=np.complex64(0), clip_value_max=np.complex64(1 + 1j)
            ),
        ],
        on_host=[dict(clip_value_min=np.float32(2))],
        refused=[Refusal(lambda d: dict(t=d.normal(1)), "must broadcast to the shape of t")],
    ),
    Entry(
        "SelectV2",
        lambda d: dict(condition=bools(d, 2, 3), t=d.normal(3), e=d.normal(2, 1)),
        empty=lambda d: dict(condition=bools(d, 0, 1, 1)),
        on_host=[dict(t=WORDS, e=WORDS[::-1])],
        refused=[
            Refusal(lambda d: dict(condition=d.normal(3)), "condition must be of bool"),
            Refusal(lambda d: dict(t=d.normal(2)), "shapes that broadcast"),
        ],
    ),
    Entry(
        "Select",
        lambda d: dict(condition=np.bool_([1, 0, 1]), x=d.normal(3, 3), y=d.normal(3, 3)),
        empty=lambda d: dict(x=d.normal(3, 0), y=d.normal(3, 0)),
        variants=[dict(condition=np.True_), lambda d: dict(condition=bools(d, 3, 3))],
        on_host=[dict(x=WORDS, y=WORDS[::-1])],
        refused=[
            Refusal(lambda d: dict(condition=bools(d, 1)), "one element for each row"),
            Refusal(lambda d: dict(y=d.normal(3)), "equal shapes"),
        ],
    ),
]

BITS = [
    *map(bitwise, ("BitwiseAnd", "BitwiseOr", "BitwiseXor")),
    *map(shift, ("LeftShift", "RightShift")),
    *(
        unary(op, integers(-99, 99), also=[np.int8([-1, 3])], differentiable=False)
        for op in ("Invert", "PopulationCount")
    ),
]

CONVERSIONS = [
    binary("Complex", names=("real", "imag"), static=OWN_PRECISION),
    *map(part, ("Real", "Imag", "Angle")),
    part("ComplexAbs", "x"),
    unary("Conj", COMPLEX, name="input"),
    unary("Abs", also=[SPECIAL, np.int8([-128, -1])]),
    unary("Sign", also=[SPECIAL, np.complex64([0, 3 - 4j]), integers(-2, 3)], differentiable=False),
    Entry(
        "Cast",
        casting(REAL, np.float64),
        empty=lambda d: dict(x=d.normal(0)),
        variants=[
            casting(COMPLEX, np.float32),
            casting(integers(-999, 999), np.uint8),
            dict(x=np.complex64([1j, 0, 2, np.nan]), DstT=np.dtype(bool)),
        ],
        refused=[Refusal(dict(DstT=np.dtype(object)), "dtype must be a numeric type or bool")],
    ),
    Entry(
        "ToBool",
        lambda d: dict(input=d.normal()),
        empty=lambda d: dict(input=d.normal(2, 0)),
        on_host=[
            dict(input=x)
            for x in (SPECIAL[0], SPECIAL[3], SPECIAL[3:4], np.int64(2**32), WORDS[0], WORDS[1])
        ],
        refused=[Refusal(dict(input=np.complex64(1)), "input must be of a real numeric type")],
        differentiable=False,
    ),
    Entry(
        "Bitcast",
        bitcasting(np.float32, [3], np.uint8),
        exempt=dict(
            int64="it refuses 64-bit types unless they are on",
            halves="it adds nothing, and its shapes depend on the width",
        ),
        empty=lambda d: dict(input=d.normal(0)),
        variants=[
            bitcasting(np.int8, [2, 4], np.int32),
            bitcasting(np.float32, [], np.int32),
            bitcasting(np.complex64, [2], np.uint16),
            dict(input=SPECIAL.reshape(3, 2), type=np.dtype(np.complex64)),
        ],
        refused=[
            Refusal(bitcasting(np.int8, [3], np.int32), "the last size of input must be 4"),
            Refusal(dict(input=np.float64([1])), "bits of float64 need jax_enable_x64"),
            Refusal(dict(type=np.dtype(bool)), "dtype must be a numeric type"),
        ],
        differentiable=False,
    ),
]

ENTRIES = [
    *ARITHMETIC,
    *FUNCTIONS,
    *GRADIENTS,
    *FLOATS,
    *COMPARISONS,
    *SELECTIONS,
    *BITS,
    *CONVERSIONS,
]
ENTRIES = without_tensorflow_gradient(ENTRIES, "Mod")
