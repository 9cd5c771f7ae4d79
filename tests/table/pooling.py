import numpy as np

from jaxops import nn
from tests.table.convolution import BAD_WINDOW, also, normal, quantized_images
from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

IMAGES, POOLED_IMAGES = [2, 5, 4, 2], [2, 3, 4, 2]
VOLUMES, POOLED_VOLUMES = [1, 3, 2, 4, 2], [1, 3, 2, 2, 2]
WINDOWS = {
    4: dict(ksize=[1, 3, 2, 1], strides=[1, 2, 1, 1], padding="SAME"),
    5: dict(ksize=[1, 2, 1, 2, 1], strides=[1, 1, 1, 2, 1], padding="SAME"),
}
EXPLICIT = dict(padding="EXPLICIT", explicit_paddings=[0, 0, 2, 1, 1, 0, 0, 0])
OF_CHANNELS = dict(ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2])


def _none_of(shape):
    return [0, *shape[1:]]


def _pool(op, name, shape, refused=(), **fields):
    return Entry(
        op,
        also(normal(**{name: shape}), **WINDOWS[len(shape)]),
        normal(**{name: _none_of(shape)}),
        [Refusal(normal(**{name: shape[1:]}), f"{name} must have rank"), *BAD_WINDOW, *refused],
        **fields,
    )


def _average_gradient(op, shape, pooled):
    return Entry(
        op,
        also(normal(grad=pooled), orig_input_shape=shape, **WINDOWS[len(shape)]),
        also(normal(grad=_none_of(pooled)), orig_input_shape=_none_of(shape)),
        [
            Refusal(normal(grad=shape), "grad must have shape"),
            Refusal(dict(orig_input_shape=shape[1:]), "orig_input_shape must have . entries"),
        ],
        batch=("grad", "orig_input_shape"),
    )


def _max_gradient(op, shape, pooled, grad, **fields):
    def sample(d):
        """TensorFlow's own gradient of the op is right only for true maxima without ties."""
        x, window = d.normal(*shape), WINDOWS[len(shape)]
        y = np.asarray((nn.max_pool if len(shape) == 4 else nn.max_pool3d)(x, **window))
        return dict(orig_input=x, orig_output=y, grad=d.normal(*grad), **window)

    def tied(d):
        """Few values, so that there are ties."""
        x, y = (d.integers(0, 3, *each, dtype=np.float32) for each in (shape, pooled))
        return dict(orig_input=x, orig_output=y, grad=d.normal(*grad))

    return Entry(
        op,
        sample,
        normal(orig_input=_none_of(shape), orig_output=_none_of(pooled), grad=_none_of(grad)),
        [
            Refusal(normal(orig_output=shape), "orig_output must have shape"),
            Refusal(normal(grad=_none_of(grad)), "expected equal shapes"),
        ],
        on_host=[tied],
        # The second gradients look for equal values, which any difference would part.
        straight_through="GradGrad" in op,
        **fields,
    )


def _argmax_sample(d):
    argmax = d.integers(0, 40, *POOLED_IMAGES)
    return dict(normal(input=IMAGES, grad=IMAGES)(d), argmax=argmax, **WINDOWS[4])


def _gathered(tf, grad, argmax, include_batch_in_index=False, **_):
    """TensorFlow has this kernel only for a GPU."""
    if include_batch_in_index:
        return tf.gather(tf.reshape(grad, [-1]), argmax)
    return tf.gather(tf.reshape(grad, [len(grad), 40]), argmax, batch_dims=1)


def _quantized(op, **fields):
    return Entry(
        op,
        also(quantized_images, **WINDOWS[4]),
        dict(input=np.zeros(_none_of(IMAGES), np.uint8)),
        [
            Refusal(dict(min_input=np.float32(3)), "must not exceed", by_value=True),
            Refusal(normal(input=IMAGES), "must be of uint8 or int8"),
        ],
        exact=True,
        quantized=True,
        differentiable=False,
        **fields,
    )


def _fractional(op):
    return Entry(
        op,
        lambda d: dict(
            key=d.integers(0, 2**32, 2, dtype=np.uint32),
            value=d.normal(2, 5, 3, 2),
            pooling_ratio=[1, 1.5, 1.1, 1],
            pseudo_random=True,
        ),
        normal(value=[0, 5, 3, 2]),
        [
            Refusal(dict(key=0), "key must be a JAX key"),
            Refusal(dict(pooling_ratio=[1, 1, 1, 2]), r"must be a number or \[1, rows"),
            Refusal(dict(pooling_ratio=[1, 0.5, 1, 1]), "must be from 1 to the sizes"),
            Refusal(dict(pooling_ratio=[1, 1, 4, 1]), "must be from 1 to the sizes"),
        ],
        role="random",
        empty_differs=True,
        differentiable=False,
    )


MAX_POOL = _pool(
    "MaxPoolV2",
    "input",
    IMAGES,
    [Refusal(dict(ksize=[1, 1, 1, 2]), "a window of channels must")],
    on_host=[OF_CHANNELS, normal(np.int8, input=IMAGES)],
)
MAX_POOL_GRAD = _max_gradient("MaxPoolGradV2", IMAGES, POOLED_IMAGES, POOLED_IMAGES)
MAX_POOL_GRAD_GRAD = _max_gradient("MaxPoolGradGradV2", IMAGES, POOLED_IMAGES, IMAGES)

ENTRIES = [
    _pool("AvgPool", "value", IMAGES, on_host=[normal(np.float16, value=IMAGES)]),
    _pool("AvgPool3D", "input", VOLUMES),
    _average_gradient("AvgPoolGrad", IMAGES, POOLED_IMAGES),
    _average_gradient("AvgPool3DGrad", VOLUMES, POOLED_VOLUMES),
    MAX_POOL,
    MAX_POOL.of_version(
        "MaxPool",
        on_host=[EXPLICIT],
        refused=[Refusal(EXPLICIT | dict(ksize=2), "padding must be smaller than the window")],
    ),
    _pool("MaxPool3D", "input", VOLUMES),
    _pool(
        "MaxPoolWithArgmax",
        "input",
        IMAGES,
        [Refusal(dict(Targmax=np.dtype(np.int8)), "dtype must be int32 or int64")],
        on_host=[dict(include_batch_in_index=True, Targmax=np.dtype(np.int32))],
        empty_differs=True,
    ),
    MAX_POOL_GRAD,
    MAX_POOL_GRAD.of_version(
        "MaxPoolGrad",
        on_host=[lambda d: MAX_POOL_GRAD.on_host[0](d) | EXPLICIT, *MAX_POOL_GRAD.on_host],
    ),
    _max_gradient("MaxPool3DGrad", VOLUMES, POOLED_VOLUMES, POOLED_VOLUMES),
    MAX_POOL_GRAD_GRAD,
    MAX_POOL_GRAD_GRAD.of_version("MaxPoolGradGrad", on_host=[]),
    _max_gradient("MaxPool3DGradGrad", VOLUMES, POOLED_VOLUMES, VOLUMES, empty_differs=True),
    Entry(
        "MaxPoolGradWithArgmax",
        lambda d: _argmax_sample(d) | dict(grad=d.normal(*POOLED_IMAGES)),
        also(
            normal(input=_none_of(IMAGES), grad=_none_of(POOLED_IMAGES)),
            argmax=np.zeros(_none_of(POOLED_IMAGES), np.int64),
        ),
        [
            Refusal(dict(argmax=np.full(POOLED_IMAGES, 40)), "argmax 40 is out of", by_value=True),
            Refusal(normal(grad=IMAGES), "expected equal shapes"),
        ],
        on_host=[
            lambda d: dict(
                argmax=d.integers(0, 40, *POOLED_IMAGES) + np.reshape([0, 40], (2, 1, 1, 1)),
                include_batch_in_index=True,
            )
        ],
    ),
    Entry(
        "MaxPoolGradGradWithArgmax",
        _argmax_sample,
        also(
            normal(input=_none_of(IMAGES), grad=_none_of(IMAGES)),
            argmax=np.zeros(_none_of(POOLED_IMAGES), np.int64),
        ),
        [
            Refusal(dict(argmax=np.full(POOLED_IMAGES, 40)), "argmax 40 is out of", by_value=True),
            Refusal(dict(argmax=np.zeros(IMAGES, int)), "argmax must have shape"),
        ],
        on_host=[dict(include_batch_in_index=True)],
        reference=_gathered,
    ),
    _quantized("QuantizedAvgPool"),
    _quantized("QuantizedMaxPool", on_host=[OF_CHANNELS]),
    _fractional("FractionalAvgPool"),
    _fractional("FractionalMaxPool"),
]
ENTRIES = without_tensorflow_gradient(ENTRIES, "MaxPoolGradWithArgmax", "MaxPoolGradGradV2")
