"""Cases of the builtins that have weights. A kind is `inputs`, or `inputs/weights/bias`."""

import math

import numpy as np

from tests.lite.builtins.drawing import case, ints, operator

_INTEGERS = "quint8 qint8 qint8/qint4 qint16/qint8/int64"


def _operands(draw, kind, x_shape, shape, axis):
    kind, *others = kind.split("/")
    weights_kind, bias_kind = (*others, *(kind, "int32" if kind[0] == "q" else kind)[len(others) :])
    is_always_by_channel = kind == "float32" and axis == 3
    x = draw.input(x_shape, kind)
    weights = draw.weights(
        shape, weights_kind, axis if is_always_by_channel or draw.flag() else None
    )
    scale = x.info.params.scale * weights.info.params.scale if kind[0] == "q" else None
    bias = None if bias_kind == "none" else draw.bias(shape[axis], bias_kind, scale)
    terms = math.prod(shape) // shape[axis]
    return [x, weights, bias], draw.output(kind, 100 * x.scale * weights.scale * terms**0.5)


@case("fully_connected", "float32/qint8 float32/qint4", hybrid=True)
@case(
    "fully_connected",
    "qint16/qint8/none qint16/qint8 qint16/qint4",
    "qint16/qint8/none qint16/qint8",
)
@case("fully_connected", f"float32 {_INTEGERS}", "qint8 qint16/qint8/int64")
def fully_connected(draw, kind):
    inputs = draw.choice(7, 64, 90)
    operands, output = _operands(
        draw, kind, (*draw.sizes(2, 3, 9), inputs), (draw.size(2, 40), inputs), 0
    )
    options = dict(
        keep_num_dims=draw.flag(), asymmetric_quantize_inputs=kind[0] == "f" and draw.flag()
    )
    return operator(operands, output, activation=draw.fused(), **options)


@case("fully_connected", "qint8")
def computed_weights(draw, kind):
    x, weights = draw.input((30, 20), kind), draw.input((17, 20), kind, zero=draw.choice(0, 5))
    return operator([x, weights], draw.output(kind, 500 * x.scale * weights.scale))


@case("fully_connected", "quint8")
def wider_output(draw, kind):
    operands, _ = _operands(draw, kind, (9, 20), (12, 20), 0)
    return operator(operands, draw.output("qint16", 0.2))


def _window(draw):
    dilations = draw.choice((1, 1), (1, 1), draw.sizes(2, 1, 2))
    options = dict(strides=draw.sizes(2, 1, 3), dilations=dilations, activation=draw.fused())
    return options | dict(padding=draw.choice("SAME", "VALID"))


@case("conv_2d", "float32/qint8 float32/qint4", hybrid=True)
@case(
    "conv_2d",
    f"float32 {_INTEGERS} qint16/qint8 qint16/qint4",
    "qint8 qint8/qint4 qint16/qint8/int64",
)
def conv_2d(draw, kind):
    groups = draw.choice(1, 1, 2) if kind in ("float32", "qint8", "qint16/qint8/int64") else 1
    channels, size = (
        draw.choice(1, 3, 8),
        draw.choice((1, 1), draw.sizes(2, 1, 4), draw.sizes(2, 1, 4)),
    )
    shape = (groups * draw.choice(2, 5, 16, 37), *size, channels)
    image = (draw.size(1, 2), *draw.sizes(2, 7, 12), groups * channels)
    return operator(*_operands(draw, kind, image, shape, 0), **_window(draw))


@case("conv_2d", "float32/qint8", hybrid=True)
def pointwise(draw, kind):
    return operator(*_operands(draw, kind, (2, 3, 4, 9), (6, 1, 1, 9), 0), strides=(1, 1))


@case("depthwise_conv_2d", "float32/qint8", hybrid=True)
@case("depthwise_conv_2d", f"float32 {_INTEGERS}", "qint8 qint8/qint4 qint16/qint8/int64")
def depthwise_conv_2d(draw, kind):
    channels, multiplier = draw.size(2, 19), draw.size(1, 2)
    image, shape = (
        (2, *draw.sizes(2, 7, 12), channels),
        (1, *draw.sizes(2, 1, 4), channels * multiplier),
    )
    return operator(
        *_operands(draw, kind, image, shape, 3), **_window(draw), depth_multiplier=multiplier
    )


def _transposed(draw, kind, padding):
    size, strides, channels = draw.sizes(2, 2, 4), draw.sizes(2, 1, 2), draw.size(1, 9)
    image, shape = (2, *draw.sizes(2, 2, 6), channels), (draw.size(2, 19), *size, channels)
    (x, weights, bias), output = _operands(draw, kind, image, shape, 0)
    spans = strides if padding == "SAME" else size
    result = [
        (n - 1) * step + span for n, step, span in zip(image[1:3], strides, spans, strict=True)
    ]
    return ints([2, *result, shape[0]]), x, weights, bias, output, strides


@case("transpose_conv", "float32/qint8", hybrid=True)
@case("transpose_conv", "qint16/qint8 qint16/qint8/none qint8/qint8/none")
@case("transpose_conv", "float32 quint8 qint8 qint16/qint8/int64", "qint8 qint16/qint8/int64")
def transpose_conv(draw, kind):
    padding = draw.choice("SAME", "VALID")
    shape, x, weights, bias, output, strides = _transposed(draw, kind, padding)
    operands = [shape, weights, x] + [bias] * (bias is not None)
    return operator(operands, output, strides=strides, padding=padding, activation=draw.fused())


@case("Convolution2DTransposeBias", "float32 float32")
def mediapipe_transposed(draw, kind):
    padding = draw.choice("SAME", "VALID")
    _, x, weights, bias, output, (rows, columns) = _transposed(draw, kind, padding)
    options = dict(padding=1 + (padding == "VALID"), stride_h=rows, stride_w=columns)
    return operator([x, weights, bias], output, **options)


@case("conv_3d conv_3d_transpose", "float32")
def volumes(draw, kind):
    options = dict(strides=draw.sizes(3, 1, 2), padding="SAME", activation=draw.fused())
    x, weights = draw.input((1, 3, 4, 5, 2), kind), draw.weights((*draw.sizes(3, 2, 3), 2, 2), kind)
    operands = [x, weights, draw.bias(2, kind)]
    if draw.name == "conv_3d_transpose":
        operands[:2] = ints([1, *np.multiply((3, 4, 5), options["strides"]), 2]), weights, x
    return operator(operands, draw.output(kind), **options)


@case("batch_matmul", "float32/qint8", hybrid=True)
@case("batch_matmul", "float32 qint8 qint8/symmetric qint16", "qint8 qint16")
def batch_matmul(draw, kind):
    kind, _, second = kind.partition("/")
    flips, (rows, inner, columns) = (draw.flag(), draw.flag()), draw.sizes(3, 5, 20)
    batch = (3,) if second == "qint8" else (2, 3)  # Beyond that, the reference mixes up its scales.
    a = draw.input((*batch, *(rows, inner)[:: -1 if flips[0] else 1]), kind)
    shape = (*draw.choice((), (3,), (2, 1)), *(inner, columns)[:: -1 if flips[1] else 1])
    b = (
        draw.weights(shape[-2:], second)
        if second == "qint8"
        else draw.input(shape, kind, zero=0 if second else None)
    )
    options = dict(
        adj_x=flips[0], adj_y=flips[1], asymmetric_quantize_inputs=second == "qint8" and draw.flag()
    )
    return operator([a, b], draw.output(kind, 100 * a.scale * b.scale * inner**0.5), **options)


def _recurrence(draw, kind):
    """A sequence, or a single step, and the options that all recurrent builtins have."""
    options = dict(activation=draw.choice("TANH", "TANH", "RELU6"))
    options["asymmetric_quantize_inputs"] = kind == "float32/qint8" and draw.flag()
    shape = (3, 5)
    if "sequence" in draw.name:
        # This one kernel runs a time-major sequence once for each of its steps.
        is_faulty = (draw.name, kind) == ("bidirectional_sequence_rnn", "float32/qint8")
        options["time_major"] = draw.flag() and not is_faulty
        shape = (4, 3, 5) if options["time_major"] else (3, 4, 5)
    if "bidirectional" in draw.name:
        options["merge_outputs"] = draw.flag()
    count = 1 + (not options.get("merge_outputs", True))
    return draw.input(shape, kind.split("/")[0]), [draw.output("float32")] * count, options


@case("rnn unidirectional_sequence_rnn bidirectional_sequence_rnn", "float32 float32/qint8")
def rnn(draw, kind):
    x, outputs, options = _recurrence(draw, kind)

    def direction():
        weights = [draw.weights((6, n), kind.split("/")[-1]) for n in (5, 6)]
        return [*weights, draw.bias(6, "float32"), draw.input((3, 6), "float32").variable()]

    others = [*direction(), None, None, None] * ("bidirectional" in draw.name)
    return operator([x, *direction(), *others], outputs, **options)


def _cell(draw, kind, scale, is_plain):
    """The 17 inputs of one direction, the size of its output, and which gates it has."""
    is_integer, weights_kind = kind[0] == "q", kind.split("/")[-1]
    gates = [is_plain or draw.flag(), True, True, True]
    has_peepholes, has_projection = (not is_plain and draw.flag() for _ in range(2))
    # The integer kernel takes the size of the output for that of the peepholes.
    size = 6 if has_projection and not (is_integer and has_peepholes) else 8

    def each(make, present=gates):
        return [make() if is_there else None for is_there in present]

    first, second = (each(lambda n=n: draw.weights((8, n), weights_kind)) for n in (5, size))
    peepholes = each(
        lambda: draw.weights((8,), "qint16" if is_integer else weights_kind),
        [has_peepholes and gates[0], has_peepholes, has_peepholes],
    )
    bias_kind = "int32" if is_integer else "float32"
    biases = [weights and draw.bias(8, bias_kind, scale * weights.scale) for weights in first]
    projection = each(lambda: draw.weights((size, 8), weights_kind), [has_projection])
    projection += each(lambda: draw.bias(size, bias_kind, 0.0001), [has_projection and draw.flag()])
    return [*first, *second, *peepholes, *biases, *projection], size, gates


@case("lstm unidirectional_sequence_lstm", "float32 float32/qint8 qint8 qint8")
@case("bidirectional_sequence_lstm", "float32 float32/qint8")
def lstm(draw, kind, is_plain=False):
    x, outputs, options = _recurrence(draw, kind)
    options |= dict(cell_clip=draw.choice(0.0, 1.5), proj_clip=draw.choice(0.0, 0.4))
    cell, size, gates = _cell(draw, kind, x.scale, is_plain)
    states = [draw.input((3, n), "float32").variable() for n in (size, 8)]
    if "bidirectional" in draw.name:
        other = [each and each.replaced(each.values[::-1]).constant() for each in cell]
        return operator([x, *cell, *other, *states, *states, *[None] * 9], outputs, **options)
    has_norms, is_integer = not is_plain and draw.flag(), kind == "qint8"
    norms = [
        draw.weights((8,), "qint16" if is_integer else "float32") if has_norms and each else None
        for each in gates
    ]
    if not is_integer:
        return operator([x, *cell, *states, *norms], outputs, **options)
    output = draw.exactly(kind, 1 / 120, draw.size(-5, 5)) if is_plain else draw.output(kind, 0.008)
    states = [
        draw.input((3, size), kind, like=output).variable(),
        draw.exactly("qint16", 2.0 ** -draw.size(10, 13), 0, (3, 8)).variable(),
    ]
    hidden = output if cell[15] is None else draw.output(kind, 0.008)
    between = [*(draw.exactly("qint16", draw.scale(3e-4)) for _ in gates), hidden]
    between = [each.replaced(np.zeros(0)).like()._replace(values=None) for each in between]
    return operator(
        [x, *cell, *states, *norms], output, between, **options | dict(activation="TANH")
    )


@case("unidirectional_sequence_lstm", "qint8", micro="qint8")
def plain_lstm(draw, kind):
    return lstm(draw, kind, is_plain=True)


@case("svdf", "float32 float32/qint8 qint8/qint16", micro="qint8/qint16")
def svdf(draw, kind):
    rank, memory, (kind, *other) = draw.size(1, 3), draw.size(2, 5), kind.split("/")
    x, is_integer = draw.input((3, 9), kind), kind == "qint8"
    features = draw.weights((7 * rank, 9), "qint8" if other else kind)
    times = draw.weights((7 * rank, memory), other[0] if other else kind, near=0.001)
    state = draw.output(other[0] if is_integer else kind, 0.15, shape=(3, 7 * rank * memory))
    scale = state.info.params.scale * times.info.params.scale if is_integer else None
    bias = draw.bias(7, "int32" if is_integer else kind, scale)
    options = dict(
        rank=rank, activation="RELU", asymmetric_quantize_inputs=other == ["qint8"] and draw.flag()
    )
    return operator(
        [x, features, times, bias, state.variable()], draw.output(kind, 0.02), **options
    )
