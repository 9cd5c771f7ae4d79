import jax.numpy as jnp
import numpy as np

from tests.table.entry import Entry, Refusal

f32 = np.float32
KINKS = f32([-np.inf, -1, 0, 6, 7, np.inf, np.nan])
BAD_FORMAT = Refusal(dict(data_format="HWCN"), "data_format must be one of")


def _normal(dtype=f32, **shapes):
    return lambda d: {name: d.normal(*shape, dtype=dtype) for name, shape in shapes.items()}


def _activation(op, *variants):
    return Entry(
        op,
        lambda d: dict(features=d.uniform(0.1, 4, 6) * f32([1, -1] * 3)),
        _normal(features=[0, 2]),
        [Refusal(dict(features=np.array([True])), "features must be of")],
        variants,
        on_host=[dict(features=KINKS)],
    )


def _activation_gradient(op, name="features", *others):
    return Entry(
        op,
        lambda d: {"gradients": d.normal(4), name: d.uniform(0.1, 1, 4) * f32([1, -1, 9, -1])},
        _normal(**{"gradients": [0], name: [0]}),
        [Refusal(_normal(gradients=[1]), "expected equal shapes")],
        on_host=[{"gradients": np.ones(7, f32), name: KINKS}, dict(gradients=KINKS[3:]), *others],
    )


def _softmax(op):
    return Entry(
        op,
        _normal(logits=[2, 3]),
        _normal(logits=[2, 0]),
        [
            Refusal(dict(logits=f32(1)), "logits must have rank 1 or more"),
            Refusal(dict(logits=np.int32([1])), "logits must be of a real floating"),
        ],
        on_host=[dict(logits=f32([[900, -np.inf, 890], [np.inf, 0, 0]]))],
        variants=[_normal(jnp.bfloat16, logits=[2, 1, 3])],
    )


def _distributions(d):
    labels = d.uniform(0, 1, 2, 3)
    return dict(features=d.normal(2, 3), labels=labels / labels.sum(1, keepdims=True))


def _cross_entropy(tf, features, labels):
    """TensorFlow drops what flows from `backprop` to the labels."""
    result = tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=features, labels=labels)
    return result._replace(backprop=result.backprop + (tf.stop_gradient(labels) - labels))


def _blocks(op, shape, refusal):
    batch, height, width, depth = shape

    def in_channels_last(tf, input, block_size, data_format="NHWC"):
        move = getattr(tf.raw_ops, op)
        if data_format == "NHWC":
            return move(input=input, block_size=block_size)
        moved = move(input=tf.transpose(input, [0, 2, 3, 1]), block_size=block_size)
        return tf.transpose(moved, [0, 3, 1, 2])

    return Entry(
        op,
        lambda d: dict(input=d.normal(*shape), block_size=2),
        _normal(input=[0, height, width, depth]),
        [
            refusal,
            BAD_FORMAT,
            Refusal(dict(block_size=1), "block_size must be at least 2"),
            Refusal(dict(data_format="NCHW_VECT_C"), "input must have rank 5"),
        ],
        [lambda d: dict(input=d.normal(batch, depth, height, width), data_format="NCHW")],
        on_host=[lambda d: dict(input=d.values(np.prod(shape), object).reshape(shape))],
        reference=in_channels_last,
    )


BAD_FORMATS = [
    Refusal(dict(src_format="NHHC"), "src_format must be 4 or 5 different letters"),
    Refusal(dict(dst_format="NCDHW"), "dst_format must be a permutation of NHWC"),
]
VOLUMES = dict(src_format="NDHWC", dst_format="NCWDH")
BIAS_ADD = Entry(
    "BiasAdd",
    _normal(value=[2, 3], bias=[3]),
    _normal(value=[0, 3]),
    [
        BAD_FORMAT,
        Refusal(_normal(bias=[1]), r"bias must have shape \(3,\)"),
        Refusal(_normal(value=[3]), "value must have rank 2 or more"),
    ],
    [lambda d: _normal(np.int8, value=[2, 3, 4], bias=[3])(d) | dict(data_format="NCHW")],
)
TOP_K = Entry(
    "TopKV2",
    lambda d: dict(input=d.normal(2, 5), k=3),
    _normal(input=[0, 5]),
    [
        Refusal(dict(k=6), "k must be from 0 to 5"),
        Refusal(dict(input=f32(1)), "input must have rank 1 or more"),
        Refusal(dict(input=np.zeros(40000), index_type=np.int16), "do not fit int16"),
    ],
    [dict(input=np.uint8([3, 255, 3, 0, 3]), index_type=np.dtype(np.int16))],
    on_host=[dict(k=0), dict(input=f32([-0.0, 0, -np.inf, -0.0, 0]))],
)
IN_TOP_K = Entry(
    "InTopKV2",
    lambda d: dict(predictions=d.normal(4, 3), targets=d.integers(0, 3, 4), k=np.int64(2)),
    lambda d: dict(predictions=d.normal(4, 0)),
    [
        Refusal(dict(targets=[1]), r"targets must have shape \(4,\)"),
        Refusal(dict(k=[1]), "k must be a scalar"),
    ],
    [
        dict(
            predictions=f32([[1, 1, 1], [3, -np.inf, 1], [1, 2, 3], [1, 2, 3]]),
            targets=np.int64([2, 0, -1, 3]),
        )
    ],
    differentiable=False,
)

ENTRIES = [
    _activation("Relu", _normal(np.int8, features=[4])),
    _activation("Relu6", _normal(np.int8, features=[4])),
    _activation("LeakyRelu", lambda d: dict(features=d.normal(4, dtype=np.float16), alpha=2.0)),
    _activation("Elu"),
    _activation("Selu"),
    _activation("Softsign"),
    _activation_gradient("ReluGrad", "features", _normal(np.int8, gradients=[4], features=[4])),
    _activation_gradient("Relu6Grad"),
    _activation_gradient("LeakyReluGrad", "features", dict(alpha=2.0)),
    _activation_gradient("SoftplusGrad"),
    _activation_gradient("SoftsignGrad"),
    _activation_gradient("EluGrad", "outputs"),
    _activation_gradient("SeluGrad", "outputs"),
    _softmax("Softmax"),
    _softmax("LogSoftmax"),
    Entry(
        "SoftmaxCrossEntropyWithLogits",
        _distributions,
        _normal(features=[2, 0], labels=[2, 0]),
        [
            Refusal(_normal(labels=[2, 2]), "expected shapes that broadcast"),
            Refusal(_normal(features=[3], labels=[3]), "must broadcast to rank 2 or more"),
        ],
        [_normal(features=[3], labels=[2, 1])],
        reference=_cross_entropy,
    ),
    Entry(
        "L2Loss",
        _normal(t=[2, 3]),
        _normal(t=[0]),
        [Refusal(dict(t=np.int32([1])), "t must be of a real floating")],
    ),
    BIAS_ADD,
    BIAS_ADD.of_version("BiasAddV1", refused=BIAS_ADD.refused[1:], variants=[]),
    Entry(
        "BiasAddGrad",
        _normal(out_backprop=[2, 3, 4]),
        _normal(out_backprop=[0, 3]),
        [BAD_FORMAT, Refusal(_normal(out_backprop=[3]), "must have rank 2 or more")],
        [dict(data_format="NCHW")],
    ),
    TOP_K,
    TOP_K.of_version(
        "TopK",
        refused=TOP_K.refused[:2],
        variants=[],
        on_host=[],
        reference=lambda tf, **given: tf.raw_ops.TopKV2(**given),  # TensorFlow retired it.
    ),
    IN_TOP_K,
    IN_TOP_K.of_version("InTopK", sample=lambda d: IN_TOP_K.sample(d) | dict(k=2), variants=[]),
    Entry(
        "NthElement",
        lambda d: dict(input=d.normal(2, 5), n=np.int32(1)),
        _normal(input=[0, 5]),
        [
            Refusal(dict(n=np.int32(5)), "n must be from 0 to 4", by_value=True),
            Refusal(_normal(input=[2, 0]), "must not be empty"),
        ],
        [lambda d: dict(input=d.normal(5, dtype=np.int8), reverse=True)],
    ),
    Entry(
        "DataFormatDimMap",
        lambda d: dict(x=d.integers(-4, 4, 2, 3)),
        dict(x=np.int32([])),
        [Refusal(dict(x=np.int32([-5])), "axis -5 is out of range", by_value=True), *BAD_FORMATS],
        on_host=[dict(x=np.arange(-5, 7), **VOLUMES)],
        differentiable=False,
    ),
    Entry(
        "DataFormatVecPermute",
        lambda d: dict(x=d.integers(0, 99, 4)),
        dict(x=np.int32([[1, 2], [3, 4], [5, 6]]), **VOLUMES),
        [
            Refusal(dict(x=[1, 2, 3]), "x must hold 4 or 2 numbers or pairs"),
            Refusal(dict(x=[1, 2], src_format="abcd", dst_format="dcba"), "a format with HW"),
            *BAD_FORMATS,
        ],
        differentiable=False,
    ),
    _blocks("SpaceToDepth", (1, 2, 4, 3), Refusal(dict(block_size=4), "does not divide")),
    _blocks("DepthToSpace", (1, 2, 3, 8), Refusal(dict(block_size=3), "do not divide the depth")),
]
