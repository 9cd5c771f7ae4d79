"""Cases of the builtins that calculate without weights."""

import numpy as np

from tests.lite.builtins.drawing import case, ints, operator

_BYTES = "quint8 qint8"
_SIGNED = "qint8 qint16"
_ALL = f"{_BYTES} qint16"


def _pair(draw, kind):
    shape = draw.sizes(draw.size(2, 4), 4, 9)
    other = draw.choice(shape, shape, shape[-1:], (*shape[:-1], 1), (1,))
    return [draw.input(each, kind) for each in draw.choice((shape, other), (other, shape))]


def _without_zero(x):
    zero = x.info.params.zero_point if x.info.params else 0
    return x.replaced(np.where(x.values == zero, zero + 3, x.values))


@case("add sub", f"float32 int32 int64 {_ALL}", _SIGNED)
@case("add", "int16")
def sums(draw, kind):
    a, b = _pair(draw, kind)
    activation = "NONE" if kind == "int16" else draw.fused()
    options = dict(activation=activation, pot_scale_int16=False)
    return operator([a, b], draw.output(kind, a.scale + b.scale), **options)


@case("add sub", "qint16")
def sums_by_shifts(draw, kind):
    coarse, fine = draw.exactly(kind, 2**-9), draw.exactly(kind, 2**-11)
    operands = [
        draw.input((40, 9), kind, like=each) for each in draw.choice((coarse, fine), (fine, coarse))
    ]
    return operator(operands, coarse, pot_scale_int16=True)


@case("mul", f"float32 int32 int64 int16 uint32 complex64 {_ALL}", _SIGNED)
def products(draw, kind):
    a, b = _pair(draw, kind)
    activation = draw.fused() if kind[0] in "fq" else "NONE"
    return operator([a, b], draw.output(kind, 100 * a.scale * b.scale), activation=activation)


@case("div", f"float32 int32 {_ALL}", "qint8")
@case("floor_div floor_mod", "float32 int32 int8 int16")
def quotients(draw, kind):
    a, b = _pair(draw, kind)
    if kind[0] == "q":  # For a quotient below half a step, the kernels shift by more than 31 bits.
        a = a.replaced(
            np.where(
                abs(a.values - a.info.params.zero_point) < a.scale / a.info.params.scale * 50,
                a.info.params.limits[1],
                a.values,
            )
        )
    return operator([a, _without_zero(b)], draw.output(kind, a.scale / b.scale / 20))


@case("squared_difference", "float32 int32 qint8", "qint8")
def squared_difference(draw, kind):
    a, b = _pair(draw, kind)
    return operator([a, b], draw.output(kind, 60 * (a.scale + b.scale) ** 2))


@case("maximum minimum", f"float32 int32 int64 {_ALL}", alike=True)
@case("logical_and logical_or", "bool")
@case("bitwise_xor", "int8 uint16 int32")
def of_two(draw, kind):
    a, b = _pair(draw, kind)
    return operator([a, draw.input(b.shape, kind, like=a)], a.like())


@case("pow", "float32 int32")
@case("right_shift", "int8 uint32")
@case("atan2", "float32")
@case("add_n", "float32 int32")
def of_one_shape(draw, kind):
    operands = [draw.input((3, 7), kind) for _ in range(2 + (draw.name == "add_n"))]
    if draw.name in ("pow", "right_shift"):
        operands = [x.replaced(abs(x.values) % 6) for x in operands]
    return operator(operands, operands[0].like())


@case(
    "equal not_equal less less_equal greater greater_equal", f"float32 int32 int64 {_ALL}", "qint8"
)
def comparisons(draw, kind):
    a, b = (x.replaced(x.values // 1 % 5) for x in _pair(draw, kind))
    return operator(
        [a, b] if kind[0] != "q" else [a, draw.input(b.shape, kind, like=draw.choice(a, b))],
        draw.output("bool"),
    )


@case("select select_v2", "float32 int32 qint8", alike=True)
def select(draw, kind):
    a = draw.input((4, 3, 4), kind)
    shape = draw.choice(a.shape, (4,)) if draw.name == "select" else draw.choice((3, 1), (4,))
    return operator([draw.input(shape, "bool"), a, draw.input(a.shape, kind, like=a)], a.like())


def _every_level(draw, kind, near=0.03, like=None):
    x = draw.input((256 if kind != "qint16" else 4000,), kind, near, like=like)
    if kind in _BYTES:
        x = x.replaced(np.arange(256) + x.info.params.limits[0])
    if draw.name in ("sqrt", "rsqrt") or (draw.name == "log" and kind == "float32"):
        zero = x.info.params.zero_point if x.info.params else 0.1
        x = x.replaced(np.maximum(x.values, zero))
    return x


@case("ceil floor round sin cos square", "float32")
@case("sign", "float32 int32")
@case("logical_not", "bool")
@case("neg", f"float32 int32 int64 {_SIGNED}")
@case("abs", f"float32 int32 int16 {_SIGNED}", _SIGNED)
@case("exp log sqrt", f"float32 {_SIGNED}")
@case("rsqrt", f"float32 {_SIGNED}", _SIGNED)
@case("relu relu6", f"float32 {_ALL}", _SIGNED)
@case("relu_n1_to_1 relu_0_to_1", f"float32 {_BYTES}")
@case("hard_swish", f"float32 {_BYTES}", "qint8")
@case("elu", "float32 qint8", "qint8")
def of_one(draw, kind):
    return operator([_every_level(draw, kind)], draw.output(kind, 0.03))


@case("leaky_relu", f"float32 {_ALL} qint8", _SIGNED)
def leaky_relu(draw, kind):
    alpha = draw.choice(0.2, 0.3, 0.001, -0.5, 1.7)
    return operator([_every_level(draw, kind)], draw.output(kind, 0.03), alpha=alpha)


@case("gelu", f"float32 float32 {_ALL}")
def gelu(draw, kind):
    return operator([_every_level(draw, kind)], draw.output(kind, 0.02), approximate=draw.flag())


@case("prelu", f"float32 {_ALL}", _SIGNED)
def prelu(draw, kind):
    x = draw.input((2, 5, 4, 7), kind)
    alpha = draw.input(draw.choice((1, 1, 7), (5, 4, 7)), kind.replace("16", "8"), 0.005)
    return operator([x, alpha.constant()], draw.output(kind, x.scale))


@case("logistic tanh", f"float32 {_ALL} qint16/-12 qint16/-11", f"{_SIGNED} qint16/-12 qint16/-11")
def squashing(draw, kind):
    kind, _, power = kind.partition("/")
    x = _every_level(draw, kind, 0.05, draw.exactly(kind, 2.0 ** int(power)) if power else None)
    scale, zero = (1 / 256, -128) if draw.name == "logistic" else (1 / 128, 0)
    scale, zero = (2**-15, 0) if kind == "qint16" else (scale, zero + 128 * (kind == "quint8"))
    return operator([x], draw.exactly(kind, scale, zero))


@case("softmax", f"float32 {_ALL} qint8/qint16", f"{_SIGNED} qint8/qint16")
def softmax(draw, kind):
    x = draw.input((150, draw.choice(2, 10, 100)), kind.split("/")[0], draw.choice(0.01, 0.1))
    grids = {"quint8": (2**-8, 0), "qint8": (2**-8, -128), "qint16": (2**-15, 0)}
    output = draw.exactly(kind.split("/")[-1], *grids.get(kind, (2**-16, -(2**15))))
    return operator([x], output, beta=draw.choice(1.0, 0.3, 2.5))


@case("log_softmax", f"float32 {_BYTES}", "qint8")
@case("l2_normalization", f"float32 {_BYTES}", "qint8")
def normalizations(draw, kind):
    x = draw.input((150, draw.choice(2, 10, 50)), kind, draw.choice(0.02, 0.2))
    scale, zero = (1 / 16, 127) if draw.name == "log_softmax" else (1 / 128, 0)
    return operator([x], draw.exactly(kind, scale, zero + 128 * (kind == "quint8")))


@case("local_response_normalization", "float32")
def local_response(draw, kind):
    options = dict(radius=draw.size(0, 3), bias=1.5, alpha=0.3, beta=draw.choice(0.5, 0.75))
    return operator([draw.input((1, 2, 3, 7), kind)], draw.output(kind), **options)


@case("mean sum", f"float32 int32 {_ALL}", _SIGNED)
@case("reduce_prod", "float32 int32")
@case("reduce_max reduce_min", f"float32 int32 {_ALL}")
@case("reduce_any reduce_all", "bool")
def reductions(draw, kind):
    x = draw.input(
        (2, *draw.sizes(2, 1, 3), 4 if kind in ("bool", "int32", "float32") else 40), kind
    )
    output = (
        draw.output(kind, x.scale) if draw.name in ("mean", "sum") and draw.flag() else x.like()
    )
    axes = draw.choice([1, 2], [1, 2], -1 if kind[0] == "q" else 0, [0, 2], [1, -3])
    return operator([x, ints(axes)], output, keep_dims=draw.flag())


@case("arg_max arg_min", "float32 int32 quint8 qint8 bool", alike=True)
def arg_extreme(draw, kind):
    result = draw.choice("int32", "int64")
    operands = [draw.input((3, 20, 17), kind), ints(draw.choice(1, -1, [0]))]
    return operator(operands, draw.output(result), output_type=result.upper())


@case("topk_v2", "float32 int32 qint8 qint16", alike=True)
def top_k(draw, kind):
    x = draw.input((3, 40), kind)
    return operator([x, ints(draw.size(1, 9))], [x.like(), draw.output("int32")])


@case("cumsum", "float32 int32")
def cumsum(draw, kind):
    operands = [draw.input((3, 4, 5), kind), ints(draw.size(-3, 2))]
    return operator(operands, draw.output(kind), exclusive=draw.flag(), reverse=draw.flag())


@case("average_pool_2d max_pool_2d", f"float32 {_ALL}", _SIGNED)
@case("l2_pool_2d", "float32")
def pools(draw, kind):
    x = draw.input((2, *draw.sizes(2, 6, 11), draw.size(1, 19)), kind)
    options = dict(
        filter_size=draw.sizes(2, 1, 5), strides=draw.sizes(2, 1, 3), activation=draw.fused()
    )
    return operator([x], x.like(), padding=draw.choice("SAME", "VALID"), **options)


@case("segment_sum", "float32 int32")
@case(
    "unsorted_segment_sum unsorted_segment_prod unsorted_segment_max unsorted_segment_min",
    "float32 int32",
)
def segments(draw, kind):
    x, ids = draw.input((6, 3), kind), draw.input((6,), "int32")
    if draw.name == "segment_sum":
        return operator([x, ints([0, 0, 1, 2, 2, 2])], x.like())
    return operator([x, ids.replaced(np.int32([3, 0, -1, 3, 1, 0])), ints(5)], x.like())


@case("resize_bilinear", f"float32 {_ALL} {_ALL}", "qint8")
def resize(draw, kind):
    x = draw.input((2, *draw.sizes(2, 1, 8), 5), kind)
    option = draw.choice({}, dict(align_corners=True), dict(half_pixel_centers=True))
    size = draw.choice(draw.sizes(2, 1, 19), draw.sizes(2, 1, 19), np.multiply(x.shape[1:3], 2))
    return operator([x, ints(size)], x.like(), **option)


@case("resize_nearest_neighbor", f"float32 {_ALL}", _SIGNED, alike=True)
def nearest(draw, kind):
    return resize(draw, kind)


@case("quantize", "qfloat/quint8 qfloat/qint8 qfloat/qint16", "qfloat/qint8 qfloat/qint16")
def quantize(draw, kind):
    output = draw.output(kind.split("/")[1])
    halves = draw.rng.integers(-300, 300, draw.size(100, 120)) / 2 * output.info.params.scale
    return operator([draw.input((), "float32").replaced(halves)], output)


_SIGNED_PAIRS = "qint8/qint8 qint8/qint16 qint16/qint8 qint16/qint16 qint16/qint32"


@case(
    "quantize",
    f"{_SIGNED_PAIRS} quint8/quint8 quint8/qint8 qint8/quint8 quint8/qint16",
    _SIGNED_PAIRS,
)
def requantize(draw, kind):
    first, second = kind.split("/")
    return operator(
        [draw.input((9, 31), first)], draw.output(second, 1e-5 if second == "qint32" else 0.05)
    )


@case("dequantize", f"float16 {_ALL}", alike=True)
def dequantize(draw, kind):
    return operator([draw.input((3, 7), kind)], draw.output("float32"))


@case("fake_quant", "float32")
def fake_quant(draw, kind):
    options = dict(min=-1.3, max=2.0, num_bits=draw.choice(4, 8))
    return operator([draw.input((9, 7), kind)], draw.output(kind), **options)


@case(
    "cast",
    "float32/int32 float32/bool int64/float32 quint8/float32 bool/uint8 int32/int16 "
    "complex64/float32 float32/complex64 int8/float16",
    alike=True,
)
@case("bitcast", "float32/int32 int32/uint8")
def cast(draw, kind):
    first, second = kind.split("/")
    return operator([draw.input((3, 7), first)], draw.output(second))


@case("bucketize", "float32 int32")
def bucketize(draw, kind):
    return operator([draw.input((3, 7), kind)], draw.output("int32"), boundaries=[-1.0, 0.0, 2.5])


@case("real imag complex_abs", "complex64")
def parts(draw, kind):
    return operator([draw.input((3, 7), kind)], draw.output("float32"))


@case("rfft2d", "float32 float32")
def rfft2d(draw, kind):
    lengths = draw.choice(1, 4), draw.choice(8, 32)
    return operator([draw.input((2, 3, 20), kind), ints(lengths)], draw.output("complex64"))


@case("AudioSpectrogram", "float32")
def spectrogram(draw, kind):
    options = dict(
        window_size=draw.size(20, 40), stride=draw.size(5, 30), magnitude_squared=draw.flag()
    )
    return operator([draw.input((200, 2), kind)], draw.output(kind), **options)


@case("Mfcc", "float32")
def mfcc(draw, kind):
    x = draw.input((1, 3, 129), kind)
    options = dict(upper_frequency_limit=4000, lower_frequency_limit=20)
    options |= dict(
        filterbank_channel_count=draw.size(15, 20), dct_coefficient_count=draw.size(5, 13)
    )
    return operator([x.replaced(x.values**2), ints([16000])], draw.output(kind), **options)


@case(
    "TFLite_Detection_PostProcess",
    "float32/fast float32/regular quint8/fast quint8/regular",
    alike=True,
)
def post_process(draw, kind):
    kind, method = kind.split("/")
    classes, count = draw.size(2, 4), 60
    scores = draw.input((1, count, classes + draw.size(0, 1)), kind, 0.004)
    anchors = draw.input((count, 4), kind, 0.004, zero=0)
    operands = [
        draw.input((1, count, 4), kind),
        scores,
        anchors.replaced(abs(anchors.values)).constant(),
    ]
    options = dict(max_detections=draw.size(3, 9), max_classes_per_detection=1, num_classes=classes)
    options |= dict(use_regular_nms=method == "regular", detections_per_class=draw.size(2, 9))
    options |= dict(nms_score_threshold=0.0, nms_iou_threshold=draw.choice(0.1, 0.5))
    options |= dict(y_scale=10.0, x_scale=9.0, h_scale=5.0, w_scale=6.0)
    return operator(operands, [draw.output("float32")] * 4, **options)


@case("non_max_suppression_v4 non_max_suppression_v5", "float32 float32")
def suppression(draw, kind):
    sigma = draw.choice(0.0, 0.5) if draw.name.endswith("5") else None
    limits = [1.0 if sigma else 0.2, 0.1] + [sigma] * (sigma is not None)
    operands = [draw.input((20, 4), kind), draw.input((20,), kind), ints(draw.size(3, 15))]
    kinds = ["int32", *["float32"] * (sigma is not None), "int32"]
    return operator(operands + [ints(x, np.float32) for x in limits], list(map(draw.output, kinds)))
