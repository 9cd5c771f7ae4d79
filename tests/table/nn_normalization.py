import numpy as np

from jaxops.nn import GlobalNormalizationGradients
from tests.table.entry import NO_TENSORFLOW_GRADIENT, Entry, Refusal

f32 = np.float32
SHAPE = (2, 1, 3, 2)


def _images(*names, shape=SHAPE, dtype=f32):
    return lambda d: {name: d.normal(*shape, dtype=dtype) for name in names}


def _sample(images, vectors, **options):
    def sample(d):
        return _images(*images)(d) | {name: d.uniform(0.5, 2, 2) for name in vectors} | options

    return sample


def _global(tf, t, m, v, beta, gamma, variance_epsilon, scale_after_normalization):
    gamma = gamma if scale_after_normalization else None
    return tf.nn.batch_normalization(t, m, v, beta, gamma, variance_epsilon)


def _global_grad(tf, t, m, v, gamma, backprop, **options):
    sources = [t, m, v, tf.zeros_like(m), gamma]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        result = _global(tf, *sources, **options)
    gradients = tape.gradient(result, sources, backprop, unconnected_gradients="zero")
    return GlobalNormalizationGradients(*gradients)


def _with_reserve(op):
    """In inference and for an empty batch, TensorFlow leaves the reserve spaces uninitialized."""

    def reference(tf, **arguments):
        result = getattr(tf.raw_ops, op)(**arguments)
        if arguments.get("is_training", True) and 0 not in arguments["x"].shape:
            return result
        return result._replace(reserve_space_1=result[1], reserve_space_2=result[2])

    return reference


def _with_differentiable_statistics(tf, **arguments):
    result = tf.raw_ops.FusedBatchNormV2(**arguments)
    mean, variance = tf.nn.moments(arguments["x"], [0, 1, 2])
    return type(result)(result.y, mean, variance * (6 / 5), mean, variance)


GLOBAL = dict(variance_epsilon=0.01, scale_after_normalization=True)
BAD_GLOBAL = [
    Refusal(dict(m=f32([1])), r"m must have shape \(2,\), one for each channel"),
    Refusal(dict(t=f32([[1, 2]])), "t must have rank 4"),
]
BAD_FUSED = [
    Refusal(dict(scale=f32([1])), r"scale must have shape \(2,\)"),
    Refusal(dict(scale=np.float16([1, 1])), "scale must be of type float32"),
    Refusal(dict(data_format="HWCN"), "data_format must be one of"),
]
LOCAL = ("input_grads", "input_image", "output_image")
NO_STATISTICS = dict(mean=f32([]), variance=f32([]))
BATCH_NORM = Entry(
    "FusedBatchNormV2",
    _sample(["x"], ["scale", "offset"], **NO_STATISTICS),
    _images("x", shape=(0, 1, 3, 2)),
    [
        *BAD_FUSED,
        Refusal(dict(x=f32([[1, 2]])), "x must have rank 4 or 5"),
        Refusal(dict(is_training=False), r"mean must have shape \(2,\)"),
        Refusal(dict(mean=None, exponential_avg_factor=0.5), "mean and variance are needed"),
    ],
    reference=_with_differentiable_statistics,
    empty_differs=True,
)
RUNNING = dict(mean=f32([1, -1]), variance=f32([2, 3]), exponential_avg_factor=0.25)
GRADIENT = Entry(
    "FusedBatchNormGradV2",
    _sample(["y_backprop", "x"], ["scale", "reserve_space_1", "reserve_space_2"]),
    _images("y_backprop", "x", shape=(0, 1, 3, 2)),
    [*BAD_FUSED, Refusal(_images("x", shape=(1, 1, 3, 2)), "expected equal shapes")],
    [
        dict(is_training=False),
        lambda d: dict(
            _images("y_backprop", "x", shape=(2, 2, 1, 3), dtype=np.float16)(d), data_format="NCHW"
        ),
    ],
    exempt=dict(tensorflow_gradient="TensorFlow's works out the reserve spaces from x again"),
)

ENTRIES = [
    Entry(
        "BatchNormWithGlobalNormalization",
        _sample(["t"], ["m", "v", "beta", "gamma"], **GLOBAL),
        _images("t", shape=(0, 1, 3, 2)),
        BAD_GLOBAL,
        on_host=[dict(scale_after_normalization=False)],
        reference=_global,
    ),
    Entry(
        "BatchNormWithGlobalNormalizationGrad",
        _sample(["t", "backprop"], ["m", "v", "gamma"], **GLOBAL),
        _images("t", "backprop", shape=(0, 1, 3, 2)),
        [*BAD_GLOBAL, Refusal(dict(backprop=f32([1])), "expected equal shapes")],
        [dict(scale_after_normalization=False)],
        reference=_global_grad,
    ),
    BATCH_NORM,
    BATCH_NORM.of_version("FusedBatchNorm"),
    BATCH_NORM.of_version(
        "FusedBatchNormV3",
        variants=[
            dict(RUNNING, is_training=False),
            lambda d: dict(
                RUNNING, x=d.normal(2, 2, 1, 3, 2, dtype=np.float16), data_format="NCDHW"
            ),
        ],
        reference=_with_reserve("FusedBatchNormV3"),
        empty_differs=False,
        exempt=dict(tensorflow_gradient="TensorFlow's ignores all outputs but y"),
    ),
    GRADIENT,
    GRADIENT.of_version("FusedBatchNormGrad", variants=[]),
    GRADIENT.of_version(
        "FusedBatchNormGradV3",
        sample=lambda d: GRADIENT.sample(d) | dict(reserve_space_3=f32(0)),
        variants=[],
    ),
    Entry(
        "LRN",
        lambda d: dict(input=d.normal(1, 2, 1, 5), depth_radius=1, bias=2.0, alpha=0.5, beta=0.75),
        _images("input", shape=(0, 1, 3, 2)),
        [
            Refusal(dict(depth_radius=-1), "depth_radius must be at least 0"),
            Refusal(dict(input=f32([[1]])), "input must have rank 4"),
        ],
        on_host=[dict(depth_radius=9, beta=1.0)],
    ),
    Entry(
        "LRNGrad",
        lambda d: (
            _images(*LOCAL, shape=(1, 2, 1, 3))(d)
            | dict(depth_radius=1, bias=2.0, alpha=0.5, beta=0.75)
        ),
        _images(*LOCAL, shape=(0, 1, 3, 2)),
        [
            Refusal(dict(output_image=f32([1])), "expected equal shapes"),
            Refusal(dict(input_image=f32([[1]])), "input_image must have rank 4"),
        ],
        exempt=NO_TENSORFLOW_GRADIENT,
    ),
]
